import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Keeps 12,345 `Churn$Seed` alive while it loads and drops classes and collects. It obeys one
 * command a line with `ok`. An exception on any thread ends it with code 70.
 */
public class Churn {
    static class Seed {
        long value;
    }

    /** Each loader has a copy of its own, which runs until it is compiled. */
    public static class Plugin implements Runnable {
        static volatile Object sink;

        public void run() {
            Object[] values = {"text", 1, 2L, this};
            for (int i = 0; i < 400; i++) {
                visit(values[i % values.length]);
            }
        }

        static void visit(Object value) {
            sink = new int[value.hashCode() & 15];
        }
    }

    static class Loader extends ClassLoader {
        Class<?> define(byte[] code) {
            return defineClass("Churn$Plugin", code, 0, code.length);
        }
    }

    static final Seed[] SEEDS = new Seed[12_345];
    static final AtomicLong LOADED = new AtomicLong();
    /** The latest plugins, so that censuses meet classes that are about to go. */
    static final Runnable[] RECENT = new Runnable[16];
    static byte[] plugin;

    public static void main(String[] args) throws Exception {
        plant();
        serve();
    }

    static void plant() throws Exception {
        for (int i = 0; i < SEEDS.length; i++) {
            SEEDS[i] = new Seed();
        }
        ByteArrayOutputStream code = new ByteArrayOutputStream();
        try (InputStream input = Churn.class.getResourceAsStream("Churn$Plugin.class")) {
            for (int next; (next = input.read()) >= 0; ) {
                code.write(next);
            }
        }
        plugin = code.toByteArray();
    }

    static void serve() throws Exception {
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            System.out.println("ok " + obey(line.split(" ")));
        }
    }

    static Object obey(String[] words) throws Exception {
        int number = words.length > 1 ? Integer.parseInt(words[1]) : 0;
        switch (words[0]) {
            case "gc":
                return collect();
            case "collect": // every so many milliseconds
                repeat(number, Churn::collect);
                return "";
            case "load": // so many classes
                for (int i = 0; i < number; i++) {
                    load();
                }
                return LOADED;
            case "churn": // on so many threads, every so many milliseconds
                for (int i = 0; i < number; i++) {
                    repeat(Integer.parseInt(words[2]), Churn::load);
                }
                return "";
            case "hash":
                return System.identityHashCode(SEEDS) + " " + SEEDS.hashCode();
            case "exit":
                System.exit(number);
                return "";
            case "halt":
                Runtime.getRuntime().halt(number);
                return "";
            default:
                throw new IllegalArgumentException(words[0]);
        }
    }

    static Object collect() {
        System.gc();
        return "";
    }

    static Object load() throws Exception {
        Runnable instance = (Runnable) new Loader().define(plugin).getConstructor().newInstance();
        instance.run();
        return RECENT[(int) (LOADED.incrementAndGet() % RECENT.length)] = instance;
    }

    static void repeat(int milliseconds, Callable<?> work) {
        Thread thread = new Thread(() -> {
            try {
                while (true) {
                    work.call();
                    Thread.sleep(milliseconds);
                }
            } catch (Throwable failure) {
                failure.printStackTrace();
                Runtime.getRuntime().halt(70);
            }
        });
        thread.setDaemon(true);
        thread.start();
    }
}
