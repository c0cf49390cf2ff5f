import java.io.*;
import java.lang.invoke.*;
import java.lang.ref.SoftReference;
import java.nio.ByteBuffer;
import java.util.*;
import java.util.concurrent.*;
import java.util.function.Function;

/** Grows in each of the ways that its arguments name. Each is a class whose step() runs five times a second. */
public class Growing {
    public static void main(String[] names) throws Exception {
        for (String name : names) {
            Background.Work step = (Background.Work) Class.forName("Growing$" + name).getConstructor().newInstance();
            step.run();
            Background.start(name, () -> {
                // A machine that is busy delays a step, but drops none.
                for (long due = System.nanoTime(); ; step.run()) {
                    TimeUnit.NANOSECONDS.sleep((due += 200_000_000) - System.nanoTime());
                }
            });
        }
        Background.serve();
    }

    static class Order { final byte[] lines = new byte[1000]; }

    /** One of two maps of a kind grows, and it is by far the smaller. */
    public static class SmallMap implements Background.Work {
        static final Map<Integer, Order> archive = new HashMap<>(), open = new HashMap<>();

        public void run() {
            while (archive.size() < 30_000) archive.put(archive.size(), new Order());
            for (int i = 0; i < 150; i++) remember(new Order());
        }

        static void remember(Order order) { open.put(open.size(), order); }
    }

    /** Two indexes have each message, so that neither retains it. */
    public static class TwoIndexes implements Background.Work {
        static class Message { final long[] body = new long[100]; }

        static final Map<Integer, Message> byId = new ConcurrentHashMap<>();
        static final Deque<Message> byAge = new LinkedList<>();

        public void run() {
            for (int i = 0; i < 200; i++) {
                byAge.add(new Message());
                byId.put(byId.size(), byAge.getLast());
            }
        }
    }

    /** Each event points at the one before. */
    public static class Chain implements Background.Work {
        static class Event {
            Event cause;
            final char[] text = new char[200];
        }

        static Event latest;

        public void run() {
            for (int i = 0; i < 300; i++) {
                Event event = new Event();
                event.cause = latest;
                latest = event;
            }
        }
    }

    /** A thread's context is never cleared. */
    public static class Context implements Background.Work {
        static final ThreadLocal<List<int[]>> trail = ThreadLocal.withInitial(ArrayList::new);

        public void run() {
            for (int i = 0; i < 100; i++) trail.get().add(new int[200]);
        }
    }

    /** The worker of a pool is stuck, and its queue fills. */
    public static class StuckQueue implements Background.Work {
        static final ExecutorService polls = Executors.newSingleThreadExecutor();

        public void run() {
            for (int i = 0; i < 300; i++) {
                byte[] request = new byte[200];
                polls.submit(() -> new Semaphore(0).tryAcquire(request.length, TimeUnit.DAYS));
            }
        }
    }

    /** Nothing shuts down the pools. */
    public static class Pools implements Background.Work {
        public void run() throws Exception {
            for (int i = 0; i < 2; i++) Executors.newFixedThreadPool(1, it -> new Thread(it, "client-" + UUID.randomUUID())).submit(() -> {}).get();
        }
    }

    /** Each call spins a class, which from JDK 15 on lives as long as its loader. */
    public static class Lambdas implements Background.Work {
        public String name() { return "x"; }

        public void run() {
            try {
                MethodHandles.Lookup lookup = MethodHandles.lookup();
                MethodHandle name = lookup.findVirtual(Lambdas.class, "name", MethodType.methodType(String.class));
                for (int i = 0; i < 30; i++) {
                    LambdaMetafactory.metafactory(lookup, "apply", MethodType.methodType(Function.class),
                        MethodType.genericMethodType(1), name, name.type());
                }
            } catch (ReflectiveOperationException | LambdaConversionException e) {
                throw new IllegalStateException(e);
            }
        }
    }

    /** Little in the heap, and much outside it. */
    public static class Direct implements Background.Work {
        static final List<ByteBuffer> frames = new ArrayList<>();

        public void run() { frames.add(ByteBuffer.allocateDirect(100_000)); }
    }

    /** Fills the heap within seconds. */
    public static class Flood implements Background.Work {
        static final List<Order> backlog = new LinkedList<>();

        public void run() {
            for (int i = 0; i < 1000; i++) backlog.add(new Order());
        }
    }

    /** Fills the heap at once, when there is a file called `burst`. */
    public static class Burst implements Background.Work {
        static final List<Order> backlog = new LinkedList<>();

        public void run() {
            if (new File("burst").exists()) for (;;) backlog.add(new Order());
        }
    }

    /** Finished jobs are purged every four seconds, but for the one in eight that has failed. */
    public static class FailedJobs implements Background.Work {
        static class Job {
            final long[] counters = new long[1200];
            boolean isDone;
        }

        static final Map<Integer, Job> jobs = new ConcurrentHashMap<>();
        int steps, next;

        public void run() {
            if (++steps % 20 == 0) jobs.values().removeIf(it -> it.isDone);
            for (int i = 0; i < 100; i++) jobs.computeIfAbsent(next++, it -> new Job()).isDone = next % 8 != 0;
        }
    }

    /** A restart every seven seconds leaves the old context behind. */
    public static class Restarts implements Background.Work {
        static final List<List<Order>> listeners = new ArrayList<>();
        int steps;

        public void run() {
            if (steps++ % 35 != 0) return;
            List<Order> context = new ArrayList<>();
            while (context.size() < 3000) context.add(new Order());
            listeners.add(context);
        }
    }

    /** A folder lists all that were ever opened in it. It is reached only through a list that never grows. */
    public static class Folders implements Background.Work {
        static class Folder {
            final Folder parent;
            final List<Folder> opened = Collections.synchronizedList(new ArrayList<>());
            final int[] index = new int[500];

            Folder(Folder parent) {
                this.parent = parent;
                if (parent != null) parent.opened.add(this);
            }
        }

        static final List<Folder> favourites = new ArrayList<>();

        public void run() {
            Folder top = favourites.isEmpty() ? new Folder(null) : favourites.get(0).parent;
            while (favourites.size() < 100) favourites.add(new Folder(top));
            for (int i = 0; i < 50; i++) new Folder(top);
        }
    }

    // What follows is no leak.

    /** A batch is gathered for three seconds, and then dropped. */
    public static class Batches implements Background.Work {
        static final List<long[]> batch = new ArrayList<>();

        public void run() {
            if (batch.size() == 15_000) batch.clear();
            for (int i = 0; i < 1000; i++) batch.add(new long[100]);
        }
    }

    /** The same parcels go from one queue to another, for two minutes. */
    public static class Draining implements Background.Work {
        static class Parcel { final short[] contents = new short[400]; }

        static final Deque<Parcel> waiting = new LinkedList<>(), sent = new LinkedList<>();

        public void run() {
            while (waiting.size() + sent.size() < 60_000) waiting.add(new Parcel());
            for (int i = 0; i < 100 && !waiting.isEmpty(); i++) sent.add(waiting.remove());
        }
    }

    /** Fills for four seconds. */
    public static class FillingCache implements Background.Work {
        static final Deque<Order> recent = new ArrayDeque<>();

        public void run() {
            for (int i = 0; i < 200; i++) recent.add(new Order());
            while (recent.size() > 4000) recent.remove();
        }
    }

    /** Sessions come at an uneven rate, and each lasts two seconds. */
    public static class Expiring implements Background.Work {
        static final Deque<List<Order>> sessions = new ArrayDeque<>();
        final Random random = new Random();

        public void run() {
            sessions.add(new ArrayList<>());
            for (int i = 200 + random.nextInt(100); i > 0; i--) sessions.getLast().add(new Order());
            if (sessions.size() > 10) sessions.remove();
        }
    }

    /** Only soft references keep the pictures. */
    public static class Soft implements Background.Work {
        static final List<SoftReference<int[]>> pictures = new ArrayList<>();

        public void run() {
            for (int i = 0; i < 100; i++) pictures.add(new SoftReference<>(new int[200]));
        }
    }
}
