import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;

/** Known work for the JIT probes. It takes commands as arguments, and then from its input. */
public class JitSubject {
    static volatile int sink;
    static volatile boolean churning;
    static Thread churner;

    public static void main(String[] args) throws Exception {
        for (String command : args) {
            run(command);
        }
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            run(line);
            System.out.println("ok");
        }
    }

    static void run(String command) throws Exception {
        switch (command) {
            case "first": Known.first(); break;
            case "second": Known.second(); break;
            case "third": Known.third(); break;
            case "loop": sink += Hot.loop(); break;
            case "guarded": for (int i = 0; i < 30_000; i++) sink += Hot.guarded(i); break;
            case "square": call(new Square()); break;
            case "circle": call(new Circle()); break;
            case "library": library(); break;
            case "unload": unload(); break;
            case "churn": churn(); break;
            case "calm": churning = false; churner.join(); break;
            default: throw new IllegalArgumentException(command);
        }
    }

    /** Methods whose names start with `dead` never run, and nothing that is compiled calls them. */
    static class Known {
        static int field = sink;

        Known() {}
        Known(int dead) {}

        static void first() { empty(); new Known().getter(); overloaded(1); größe𝔘(); }
        static void second() {}
        static void third() {}
        static void empty() {}
        int getter() { return 1; }
        static void overloaded(int live) {}
        static void overloaded(long dead) {}
        static void größe𝔘() {}
        static void dead() {}
        static native void deadNative();
    }

    static class Hot {
        static int loop() {
            int sum = 0;
            for (int i = 0; i < 300_000; i++) {
                sum += step(i);
            }
            return sum;
        }

        static int step(int i) { return i * 3; }

        static synchronized int guarded(int i) {
            try {
                return 1000 / i;
            } catch (ArithmeticException e) {
                return 0;
            }
        }
    }

    interface Shape { int area(); }
    static class Square implements Shape { public int area() { return 4; } }
    static class Circle implements Shape { public int area() { return 3; } }

    // Both are loaded before anything is compiled, so that no call of `area` can be bound for good.
    static final Shape[] SHAPES = {new Square(), new Circle()};

    static void call(Shape shape) {
        for (int i = 0; i < 5_000; i++) {
            sink += site(shape, i);
        }
    }

    static int site(Shape shape, int i) {
        // The last calls come long after this method is compiled, and get their callee compiled.
        return shape.area() + (i >= 2_000 ? late() : 0);
    }

    static int late() { return 1; }

    /** Keeps the compilers busy with the JDK's own code. */
    static void library() {
        TreeMap<String, List<Integer>> map = new TreeMap<>();
        for (int i = 0; i < 3_000; i++) {
            String key = String.format("%x-%s", i % 200, i % 3 == 0 ? "a" : 1.5).replaceAll("[a-c]+", "_");
            map.computeIfAbsent(key, any -> new ArrayList<>()).add(i);
        }
        sink += map.toString().length();
    }

    /** Loaded afresh by each `Isolated`. */
    public static class Passing implements Runnable {
        public void run() {
            for (int i = 0; i < 3_000; i++) {
                work(i % 2 == 0 ? "text" : this);
            }
        }

        static int work(Object any) { return any.hashCode(); }

        @Override public int hashCode() { return 7; }
    }

    static class Isolated extends ClassLoader {
        Runnable define() throws Exception {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            try (InputStream in = JitSubject.class.getResourceAsStream("JitSubject$Passing.class")) {
                byte[] buffer = new byte[4096];
                for (int length; (length = in.read(buffer)) > 0; ) {
                    bytes.write(buffer, 0, length);
                }
            }
            Class<?> type = defineClass(null, bytes.toByteArray(), 0, bytes.size());
            return (Runnable) type.getConstructor().newInstance();
        }
    }

    static WeakReference<Object> pass() throws Exception {
        Isolated loader = new Isolated();
        Runnable passing = loader.define();
        passing.run();
        for (int i = 0; i < 500; i++) {
            sink += hash(passing);
        }
        return new WeakReference<>(loader);
    }

    /** A site that stays while its callees are unloaded. */
    static int hash(Object any) { return any.hashCode(); }

    static void unload() throws Exception {
        for (WeakReference<Object> loader = pass(); loader.get() != null; Thread.sleep(5)) {
            System.gc();
        }
    }

    static void churn() {
        churning = true;
        churner = new Thread(() -> {
            try {
                for (int round = 1; churning; round++) {
                    pass();
                    if (round % 10 == 0) {
                        System.gc();
                    }
                    Thread.sleep(1);
                }
            } catch (Exception e) {
                e.printStackTrace();
                System.exit(1);
            }
        });
        churner.setDaemon(true);
        churner.start();
    }
}
