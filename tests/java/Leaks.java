import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.*;

/** Leaks, and things that look like them. The arguments name the scenarios; `step` advances each. */
public class Leaks {
    static int step;

    static class Session {
        final byte[] payload;
        final String user;

        Session(int id, int size) {
            payload = new byte[size];
            user = "user-" + id;
        }
    }

    static class Registry {
        static final Map<Integer, Session> sessions = new HashMap<>();
    }

    static class Twins {
        static final Map<String, long[]> steady = new HashMap<>();
        static final Map<String, long[]> leaking = new HashMap<>();
    }

    static class Bus {
        static final Bus INSTANCE = new Bus();
        final List<Runnable> listeners = new CopyOnWriteArrayList<>();
    }

    static class Window {
        final int[] pixels = new int[500];

        Window() {
            Bus.INSTANCE.listeners.add(() -> Arrays.fill(pixels, 0));
        }
    }

    static class Audit {
        static final ThreadLocal<List<String>> trail = ThreadLocal.withInitial(ArrayList::new);
        static final ExecutorService pool = Executors.newFixedThreadPool(4);
    }

    static class Job {
        final long[] arguments = new long[30];
    }

    static class Dispatcher {
        static final Dispatcher MAIN = new Dispatcher();
        final Queue<Job> queue = new LinkedBlockingQueue<>();
    }

    public static class Plugin implements Runnable {
        static final byte[] TABLE = new byte[50_000];

        public void run() {}
    }

    static class PluginLoader extends ClassLoader {
        Class<?> define() throws IOException {
            ByteArrayOutputStream code = new ByteArrayOutputStream();
            try (InputStream in = Leaks.class.getResourceAsStream("Leaks$Plugin.class")) {
                for (int b; (b = in.read()) >= 0; ) code.write(b);
            }
            return defineClass("Leaks$Plugin", code.toByteArray(), 0, code.size());
        }
    }

    static class Host {
        static final List<Object> hooks = new ArrayList<>();
        static final List<Class<?>> types = new ArrayList<>();
        static final List<ClassLoader> loaders = new ArrayList<>();
    }

    static class Catalog {
        static final List<Session> steady = new ArrayList<>();
        static final List<Session> recent = new ArrayList<>();
    }

    static class Entry {
        static Entry newest;
        final Entry previous = newest;
        final char[] text = new char[100];
    }

    static class Benign {
        static final Map<Integer, Session> cache = new LinkedHashMap<Integer, Session>() {
            protected boolean removeEldestEntry(Map.Entry<Integer, Session> eldest) {
                return size() > 5000;
            }
        };
        static final Map<Integer, Session> warm = new HashMap<>();
        static final List<Session> batch = new ArrayList<>();
        static final Random random = new Random(1);
    }

    static void advance(String scenario) throws Exception {
        int first = step * 1000;
        switch (scenario) {
            case "map":
                for (int i = first; i < first + 1000; i++) Registry.sessions.put(i, new Session(i, 200));
                break;
            case "twins":
                for (int i = 0; i < 20_000; i++) Twins.steady.put("key" + i, new long[40]);
                for (int i = first; i < first + 1000; i++) Twins.leaking.put("key" + i, new long[40]);
                break;
            case "listeners":
                for (int i = 0; i < 100; i++) new Window();
                break;
            case "thread-local":
                for (int i = first; i < first + 1000; i++) {
                    String line = String.format("%200d", i);
                    Audit.pool.submit(() -> Audit.trail.get().add(line)).get();
                }
                break;
            case "queue":
                for (int i = 0; i < 1500; i++) Dispatcher.MAIN.queue.add(new Job());
                for (int i = 0; i < 500; i++) Dispatcher.MAIN.queue.poll();
                break;
            case "loader-by-instance":
            case "loader-by-class":
            case "loader-by-itself":
                for (int i = 0; i < 6; i++) {
                    Class<?> plugin = new PluginLoader().define();
                    Object instance = plugin.getConstructor().newInstance();
                    if (i % 2 == 0) continue;
                    if (scenario.endsWith("instance")) Host.hooks.add(instance);
                    if (scenario.endsWith("class")) Host.types.add(plugin);
                    if (scenario.endsWith("itself")) Host.loaders.add(plugin.getClassLoader());
                }
                break;
            case "beside":
                while (Catalog.steady.size() < 150_000) Catalog.steady.add(new Session(0, 900));
                for (int i = 0; i < 500; i++) Catalog.recent.add(new Session(0, 900));
                break;
            case "chain":
                for (int i = 0; i < 1000; i++) Entry.newest = new Entry();
                break;
            case "cache":
                for (int i = first; i < first + 1000; i++) Benign.cache.put(i, new Session(i, 1000));
                break;
            case "warm-up":
                for (int i = 0; i < 5000; i++) {
                    Benign.warm.computeIfAbsent(Benign.random.nextInt(10_000), id -> new Session(id, 1000));
                }
                break;
            case "sawtooth":
                if (step % 4 == 0) Benign.batch.clear();
                for (int i = 0; i < 2000; i++) Benign.batch.add(new Session(i, 1000));
                break;
            default:
                throw new IllegalArgumentException(scenario);
        }
    }

    public static void main(String[] scenarios) throws Exception {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        System.out.println("ready");
        for (String line; (line = in.readLine()) != null; System.out.println("ok")) {
            if (line.equals("gc")) {
                System.gc();
                continue;
            }
            for (String scenario : scenarios) advance(scenario);
            step++;
        }
        System.exit(0);
    }
}
