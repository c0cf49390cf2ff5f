import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Phaser;
import java.util.concurrent.locks.LockSupport;

/** Runs short of memory in the way that its argument names, beside an innocent catalogue. It needs -Xmx64m. */
public class Deaths {
    public static class Guest {}

    static final class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    static final List<Object> catalogue = new ArrayList<>();
    static final List<Object> hoard = new LinkedList<>(), importing = new LinkedList<>();
    static volatile Object sink;

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 14_000; i++) catalogue.add(new byte[1000]);
        // For the first moments, only the heap's errors are seen.
        awaitHooks();
        switch (arguments[0]) {
            case "leak": for (;;) hoard.add(new byte[1000]);
            case "local": load(); break;
            case "big": for (;;) hoard.add(new byte[600_000]);
            case "grow": grow(); break;
            case "huge": hoard.add(new long[100_000_000]); break;
            case "long": hoard.add(new long[Integer.MAX_VALUE]); break;
            case "meta": defineClasses(); break;
            case "threads": startThreads(); break;
            case "direct": for (;;) hoard.add(ByteBuffer.allocateDirect(100_000));
            case "made": sink = new OutOfMemoryError("never thrown"); System.gc(); break;
            case "again": failAgainAndAgain(); break;
            case "crowd": crowd(); break;
            default: obey();
        }
    }

    static void load() {
        List<Object> rows = new ArrayList<>();
        while (rows.add(new byte[1000])) {}
        sink = rows;
    }

    static void grow() throws Exception {
        ByteArrayOutputStream buffer = new ByteArrayOutputStream();
        hoard.add(buffer);
        for (byte[] piece = new byte[100_000]; ; ) buffer.write(piece);
    }

    static void defineClasses() throws Exception {
        InputStream input = Deaths.class.getResourceAsStream("Deaths$Guest.class");
        byte[] bytes = new byte[input.available()];
        new DataInputStream(input).readFully(bytes);
        for (;;) hoard.add(new Loader().define(bytes));
    }

    /** The last one wants a stack that is larger than any address space. */
    static void startThreads() {
        for (int i = 0; i <= 60; i++) {
            hoard.add(daemon("stuck-" + i, i < 60 ? 0 : 1L << 60, () -> { for (;;) LockSupport.park(); }));
        }
    }

    static Thread daemon(String name, long stack, Runnable work) {
        Thread thread = new Thread(null, work, name, stack);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void failAgainAndAgain() throws Exception {
        int errors = 0;
        for (long end = System.nanoTime() + 2_500_000_000L; System.nanoTime() < end || errors < 40; Thread.sleep(20)) {
            try {
                sink = new long[Integer.MAX_VALUE];
            } catch (OutOfMemoryError expected) {
                errors++;
            }
        }
        System.out.println("errors " + errors);
    }

    /** Busy threads share a nearly full heap. Each has a permit, and half are interrupted, as they fail. */
    static void crowd() throws Exception {
        for (int i = 0; i < 30_000; i++) hoard.add(new byte[1000]);
        int[] intact = new int[6];
        Phaser together = new Phaser(intact.length);
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < intact.length; i++) {
            int number = i;
            threads.add(daemon("worker-" + i, 0, () -> {
                for (int round = 0; round < 3; round++) {
                    for (int k = 0; k < 10_000; k++) sink = new byte[1000];
                    // ZGC fails a small allocation too, if it waits behind one that cannot succeed.
                    if (round == 2) together.arriveAndAwaitAdvance();
                    if (number % 2 == 1) Thread.currentThread().interrupt();
                    LockSupport.unpark(Thread.currentThread());
                    try {
                        sink = round == 0 ? ByteBuffer.allocateDirect(1 << 30) : new long[round == 1 ? Integer.MAX_VALUE : 1 << 27];
                    } catch (OutOfMemoryError expected) {
                        if (Thread.interrupted() == (number % 2 == 1)) intact[number]++;
                        if (round > 0) LockSupport.park();
                    }
                }
            }));
        }
        for (Thread thread : threads) thread.join();
        System.out.println(java.util.Arrays.toString(intact));
    }

    static int aggregate() throws Exception {
        Map<Integer, long[]> buckets = new HashMap<>();
        for (int i = 0; i < 30_000; i++) buckets.put(i, new long[120]);
        Thread.sleep(3000);
        return buckets.size();
    }

    /** With `waits` it says `ready` after the delay, and goes on when its input ends. */
    static void awaitHooks() throws Exception {
        Thread.sleep(Long.getLong("delay", 0));
        if (!Boolean.getBoolean("waits")) return;
        System.out.println("ready");
        System.in.read();
    }

    static void obey() throws Exception {
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; System.out.println("ok")) {
            String[] words = line.split(" ");
            switch (words[0]) {
                case "import": for (int i = Integer.parseInt(words[1]); i > 0; i--) importing.add(new byte[1000]); break;
                case "hoard": for (int i = Integer.parseInt(words[1]); i > 0; i--) hoard.add(new byte[1000]); break;
                case "clear": importing.clear(); break;
                case "gc": System.gc(); break;
                case "garbage": for (int i = 0; i < 40_000; i++) sink = new byte[1000]; break;
                case "fail": try { load(); } catch (OutOfMemoryError expected) {} break;
                case "spike":
                    daemon("search", 0, () -> { try { aggregate(); } catch (Exception e) { throw new Error(e); } }).join();
                    break;
                case "thrash": daemon("churn", 0, Deaths::thrash); break;
            }
        }
    }

    /** What it makes lives just long enough to need a full GC, in a heap that has little room left. */
    static void thrash() {
        for (Object[] ring = new Object[2000]; ; LockSupport.parkNanos(30_000_000)) {
            for (int i = 0; i < ring.length; i++) ring[i] = new byte[1000];
        }
    }
}
