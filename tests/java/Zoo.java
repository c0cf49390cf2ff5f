import java.io.*;
import java.lang.invoke.*;
import java.lang.ref.*;
import java.lang.reflect.*;
import java.util.*;
import java.util.concurrent.locks.LockSupport;
import java.util.function.*;

/** A known population of every kind of object that a census could miss. Obeys standard input. */
public class Zoo {
    static class Plain { int number; }
    static class Wide { long a, b, c; Object next; }
    static class Finalizable { @Override protected void finalize() { keep.size(); } }
    static class Weak extends WeakReference<Object> { Weak(Object target) { super(target); } }
    static class Soft extends SoftReference<Object> { Soft(Object target) { super(target); } }
    static class Phantom extends PhantomReference<Object> { Phantom(Object target) { super(target, null); } }
    static class Young { int number; }
    static class Doomed { int number; }
    static class Parked { int number; }
    static class Garbage { Object next; long a, b; }
    public static class Twin { static long a, b, c; public Twin() {} }
    public static class Hidden { public Hidden() {} }

    /** Defines `Twin` itself. */
    static class Own extends ClassLoader {
        Object twin() throws Exception {
            byte[] code = code("Zoo$Twin");
            return defineClass("Zoo$Twin", code, 0, code.length).getConstructor().newInstance();
        }

        /** `Twin` under a name that needs modified UTF-8, and has as many bytes. */
        Object foreign() throws Exception {
            String renamed = "\0\10\u00c3\u00a9\u00ed\u00a0\u00b5\u00ed\u00b2\u00b3";
            byte[] code = new String(code("Zoo$Twin"), "ISO-8859-1").replace("\0\10Zoo$Twin", renamed).getBytes("ISO-8859-1");
            return defineClass(null, code, 0, code.length).getConstructor().newInstance();
        }
    }

    static final List<Object> keep = new ArrayList<>();
    static Object doomed, young;
    static volatile Object sink;
    static volatile boolean churning;

    static byte[] code(String name) throws IOException {
        try (InputStream in = Zoo.class.getResourceAsStream(name + ".class")) {
            byte[] code = new byte[in.available()];
            new DataInputStream(in).readFully(code);
            return code;
        }
    }

    static <T> T[] fill(T[] array, Supplier<T> maker) {
        for (int i = 0; i < array.length; i++) array[i] = maker.get();
        return array;
    }

    static void populate() throws Exception {
        keep.add(fill(new Plain[300_000], Plain::new));      // humongous, over several regions
        keep.add(fill(new Plain[20_000], Plain::new));       // large: marked in slices
        keep.add(fill(new Plain[3], Plain::new));
        keep.add(new Plain[0]);
        keep.add(new Finalizable[160_000]);                  // humongous, within one region
        keep.add(fill(new Finalizable[7], Finalizable::new));
        for (int length : new int[] {0, 1, 5, 9_000, 70_000, 400_000}) keep.add(new double[length]);
        for (int length : new int[] {0, 1, 7, 100_001, 600_001, 3_000_001}) keep.add(new boolean[length]);
        Wide chain = null;
        for (int i = 0; i < 50_000; i++) {
            Wide link = new Wide();
            link.next = chain;
            chain = link;
        }
        keep.add(chain);
        keep.add(fill(new Weak[11], () -> new Weak(keep)));
        keep.add(fill(new Soft[12], () -> new Soft(keep)));
        keep.add(fill(new Phantom[13], () -> new Phantom(keep)));
        keep.add(new Own().foreign());
        keep.add(new Twin());
        keep.add(new Own().twin());
        keep.add(new Own().twin());
        for (int i = 0; i < 17; i++) {
            int captured = i;
            keep.add((IntSupplier) () -> captured);
        }
        doomed = fill(new Object[5_000], Doomed::new);
        if (!System.getProperty("java.specification.version").matches("1\\.8|9|1[0-4]")) hide();
        if (System.getProperty("java.specification.version").matches("2[1-9]")) park();
    }

    static void hide() throws Exception {
        Object options = Array.newInstance(Class.forName("java.lang.invoke.MethodHandles$Lookup$ClassOption"), 0);
        Method define = MethodHandles.Lookup.class.getMethod("defineHiddenClass", byte[].class, boolean.class, options.getClass());
        for (int i = 0; i < 2; i++) {
            Class<?> hidden = ((MethodHandles.Lookup) define.invoke(MethodHandles.lookup(), code("Zoo$Hidden"), true, options)).lookupClass();
            keep.add(hidden.getConstructor().newInstance());
            keep.add(Array.newInstance(hidden, 2));
        }
    }

    static int descend(int depth) {
        Parked onStack = new Parked();
        sink = onStack;
        while (depth == 0) LockSupport.park();
        return descend(depth - 1) + onStack.number;
    }

    static void park() throws Exception {
        for (int i = 0; i < 20; i++) {
            int depth = i;
            Runnable body = () -> descend(depth);
            Thread thread = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, body);
            while (thread.getState() != Thread.State.WAITING) Thread.yield();
            keep.add(thread);
        }
        sink = null;
    }

    /** Keeps young, mixed and humongous collections and class unloading busy. */
    static void churn() {
        Garbage[] aging = new Garbage[8_000];
        Random random = new Random(1);
        try {
            for (int round = 0; churning; round++) {
                for (int i = 0; i < 4_000; i++) {
                    Garbage garbage = new Garbage();
                    garbage.next = new int[random.nextInt(60)];
                    if (i % 40 == 0) aging[random.nextInt(aging.length)] = garbage;
                    else sink = garbage;
                }
                if (round % 8 == 0) sink = round % 128 != 0 ? new byte[700_000] : new Object[150_000];
                if (round % 4 == 0) sink = new Own().twin();
                Thread.sleep(Integer.getInteger("nap", 0));
            }
        } catch (Exception e) {
            throw new AssertionError(e);
        }
    }

    static void nap(long milliseconds) {
        if (milliseconds > 0) LockSupport.parkNanos(milliseconds * 1_000_000);
    }

    /** C2 keeps a reference that is only compared in its compressed form, if `nap` is not inlined. */
    static boolean keeps(Wide wide, long milliseconds) {
        Object before = wide.next;
        nap(milliseconds);
        return before == wide.next;
    }

    /** Naps for ever, mostly in a compiled frame. */
    static void hold() {
        Wide wide = new Wide();
        wide.next = new Plain();
        for (int i = 0; keeps(wide, i % 50_000 == 0 ? 50 : 0); i++) {}
    }

    /** A chain that runs from high addresses to low, with side branches that pile up on a mark stack. */
    static void deepen() {
        Object[] chain = null;
        for (int i = 0; i < 60_000; i++) {
            Object[] link = new Object[12];
            for (int side = 0; side < link.length - 1; side++) link[side] = new Object[0];
            link[link.length - 1] = chain;
            chain = link;
        }
        keep.add(chain);
    }

    /** Allocates until the heap or metaspace is full, which takes full GCs. */
    static void exhaust(boolean metaspace) throws Exception {
        List<Object> hoard = new ArrayList<>();
        try {
            while (true) hoard.add(metaspace ? new Own().twin() : new long[4_000]);
        } catch (OutOfMemoryError expected) {
            hoard.clear();
        }
    }

    public static void main(String[] arguments) throws Exception {
        populate();
        System.out.println("ready");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        Thread churner = null;
        for (String command; (command = in.readLine()) != null; System.out.println("ok")) {
            switch (command) {
                case "gc": System.gc(); break;
                case "young": young = fill(new Young[1_000], Young::new); break;
                case "doom": doomed = null; break;
                case "deepen": deepen(); break;
                case "exhaust": exhaust(false); break;
                case "exhaust-metaspace": exhaust(true); break;
                case "load":
                    for (int i = 0; i < 50; i++) sink = new Own().twin();
                    sink = null;
                    break;
                case "churn":
                    churning = true;
                    churner = new Thread(Zoo::churn);
                    churner.setDaemon(true);
                    churner.start();
                    break;
                case "hold":
                    Thread holder = new Thread(Zoo::hold);
                    holder.setDaemon(true);
                    holder.start();
                    break;
                case "rest":
                    churning = false;
                    churner.join();
                    break;
                default: throw new IllegalArgumentException(command);
            }
        }
    }
}
