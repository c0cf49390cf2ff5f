import java.io.*;
import java.lang.ref.*;
import java.nio.ByteBuffer;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.LockSupport;

/** A quiet heap with a few large owners, for heap dumps. With an argument, it runs out of memory. */
public class Estate {
    static class Order { long number; String customer; int[] lines; Order previous; }
    static class Ledger { final Map<Long, Order> orders = new HashMap<>(); }
    static class Archive { final TreeMap<String, List<long[]>> shelves = new TreeMap<>(); }
    static class Mailbox { String queueName, password; final Deque<Object> letters = new LinkedList<>(); }
    static class Scratch { final byte[][] pages = new byte[300][10_000]; }
    static class Parked { final byte[] page = new byte[200_000]; }
    static class Plugins extends ClassLoader {}

    // Each is packed in another way before and since JDK 15, or with another header.
    static class A { byte a; }
    static class B extends A { byte b; }
    static class C extends B { short c; long d; }
    static class D extends C { byte e; Object f; }
    static class E { long a; }
    static class F extends E { int b; }
    static class G extends F { long c; Object d; }
    static class H { long a; Object b; }
    static class I extends H { boolean c; char d; double e; }

    static final Ledger ledger = new Ledger();
    static final Archive archive = new Archive();
    static final Mailbox mailbox = new Mailbox();
    static final ByteBuffer buffer = ByteBuffer.allocateDirect(1_234_567), slice = buffer.slice();
    static final SoftReference<Object> soft = new SoftReference<>(new short[400_000]);
    static final Object[] others = {
        new A(), new B(), new C(), new D(), new E(), new F(), new G(), new H(), new I(), new Plugins(), ForkJoinPool.commonPool(),
    };
    static final List<Object> hoard = new ArrayList<>();
    static final CountDownLatch holding = new CountDownLatch(1);

    static void hold() {
        Scratch scratch = new Scratch();
        holding.countDown();
        while (scratch.pages.length > 0) LockSupport.park();
    }

    static void linger() {
        Parked parked = new Parked();
        while (parked.page.length > 0) LockSupport.park();
    }

    static void populate() throws Exception {
        Order previous = null;
        for (long number = 0; number < 40_000; number++) {
            Order order = new Order();
            order.customer = "customer " + number;
            order.lines = new int[(int) number % 9];
            order.previous = number % 10 == 0 ? null : previous;
            ledger.orders.put(1_000 + number, previous = order);
        }
        for (int i = 0; i < 30_000; i++) {
            archive.shelves.computeIfAbsent("shelf " + i % 700, key -> new ArrayList<>()).add(new long[i % 30]);
        }
        for (int i = 0; i < 10_000; i++) mailbox.letters.add(new char[i % 200]);
        mailbox.queueName = "dead-letters-\u03a9";
        mailbox.password = "correct horse battery staple";
        mailbox.letters.add(mailbox.password.getBytes("UTF-8"));

        Thread keeper = new Thread(Estate::hold, "keeper-1");
        keeper.setDaemon(true);
        keeper.start();
        holding.await();
        if (System.getProperty("java.specification.version").matches("2[1-9]")) {
            Runnable body = Estate::linger;
            Thread virtual = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, body);
            virtual.setName("lingerer");
            while (virtual.getState() != Thread.State.WAITING) Thread.yield();
        }
    }

    public static void main(String[] arguments) throws Exception {
        populate();
        System.out.println("ready");
        while (arguments.length > 0) hoard.add(new long[1_000]);
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (; in.readLine() != null; System.out.println("ok")) System.gc();
    }
}
