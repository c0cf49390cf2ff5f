import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.locks.LockSupport;

/**
 * Keeps 12,345 `Planted$Seed` alive, and obeys one command a line with `ok`. With the argument
 * `gc` it collects before anything else can happen.
 */
public class Planted {
    /** 24 bytes, with a compact header too. */
    static class Seed {
        long value;
        int more;
    }

    /** A store and a virtual call, for the compilers. `Rewriter` leaves this class alone. */
    static class Hot {
        static void call(Object value) {
            sink = value.toString();
        }
    }

    static final Seed[] SEEDS = new Seed[12_345];
    static volatile Object sink;

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < SEEDS.length; i++) {
            SEEDS[i] = new Seed();
        }
        if (args.length > 0 && args[0].equals("gc")) {
            System.gc();
        }
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            System.out.println("ok " + obey(line.split(" ")));
        }
    }

    static Object obey(String[] words) throws Exception {
        switch (words[0]) {
            case "gc":
                System.gc();
                return "";
            case "humongous":
                for (int i = Integer.parseInt(words[1]); i > 0; i--) {
                    sink = new byte[4 << 20];
                }
                return "";
            case "hot":
                for (int i = 0; i < 20_000; i++) {
                    Hot.call(words[0]);
                }
                return "";
            case "busy":
                for (int i = Integer.parseInt(words[1]); i > 0; i--) {
                    repeat(5, () -> sink = new int[1 + (new Object().hashCode() & 1023)]);
                }
                repeat(20, System::gc);
                return "";
            case "env":
                return System.getenv(words[1]);
            case "child":
                String java = System.getProperty("java.home") + "/bin/java";
                String classes = System.getProperty("java.class.path");
                Process child = new ProcessBuilder(java, "-XX:+UseG1GC", "-cp", classes, "Planted", "gc").start();
                child.getOutputStream().close();
                return child.waitFor();
            case "exit":
                System.exit(Integer.parseInt(words[1]));
                return "";
            case "halt":
                Runtime.getRuntime().halt(Integer.parseInt(words[1]));
                return "";
            default:
                return "";
        }
    }

    static void repeat(int milliseconds, Runnable work) {
        Thread thread = new Thread(() -> {
            while (true) {
                work.run();
                LockSupport.parkNanos(milliseconds * 1_000_000L);
            }
        });
        thread.setDaemon(true);
        thread.start();
    }
}
