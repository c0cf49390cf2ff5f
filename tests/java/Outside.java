import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.Deflater;
import sun.misc.Unsafe;

/** Allocates outside the heap, with tests/native/outside.cpp. Tests find lines by the comments at their ends. */
public class Outside {
    enum Way { MALLOC, CALLOC, REALLOC, MEMALIGN, STRDUP, NEW, NEW_ARRAY, NEW_ALIGNED }

    /** Of 1,000 bytes each. */
    static final int BLOCKS = 8000;
    static final List<Deflater> deflaters = new ArrayList<>();
    static final AtomicLong rounds = new AtomicLong();
    static volatile String failure = "none";

    static native void leak(int way, int count);
    static native void leakOnThread(int count);
    static native void borrow(int way, int count);
    static native void freeUnseen(int count);
    static native void map();
    static native void chars(String text);
    static native int hazards();
    static native long stackUse();
    static native boolean reload(int round);
    static native double time(int count, int size);

    static void leakAll() throws Exception {
        leak(0, BLOCKS); // malloc
        leak(1, BLOCKS); // calloc
        leak(2, BLOCKS); // realloc
        leak(3, BLOCKS); // memalign
        leak(4, BLOCKS); // strdup
        leak(5, BLOCKS); // new
        leak(6, BLOCKS); // new array
        leak(7, BLOCKS); // new aligned
        leakOnThread(BLOCKS);
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Unsafe unsafe = (Unsafe) field.get(null);
        for (int at = 0; at < BLOCKS; at++) unsafe.allocateMemory(1000); // unsafe
        for (int at = 0; at < 30; at++) deflaters.add(new Deflater()); // deflater
        for (int at = 0; at < 4; at++) map(); // map
        String text = new String(new char[999]).replace('\0', 'x');
        for (int at = 0; at < BLOCKS; at++) chars(text); // chars
        freeUnseen(BLOCKS); // unseen
        for (Way way : Way.values()) borrow(way.ordinal(), BLOCKS); // borrowed
    }

    interface Job { void run(int round) throws Exception; }

    static void repeat(int pauseMs, Job job) {
        Thread thread = new Thread(() -> {
            try {
                for (int round = 0; ; round++, rounds.incrementAndGet()) {
                    job.run(round);
                    Thread.sleep(pauseMs);
                }
            } catch (Throwable thrown) {
                failure = thrown.toString();
            }
        });
        thread.setDaemon(true);
        thread.start();
    }

    static void check(boolean holds, String what) {
        if (!holds) throw new IllegalStateException(what);
    }

    static void storm() {
        repeat(1, round -> borrow(round % Way.values().length, 100));
        repeat(1, round -> check(reload(round), "a library was not unloaded"));
        repeat(50, round -> { int wrong = hazards(); check(wrong == 0, "hazard " + wrong); });
        repeat(50, round -> check(new ProcessBuilder("true").start().waitFor() == 0, "a child failed"));
        repeat(5, round -> {
            Thread brief = new Thread(() -> new Deflater().end());
            brief.start();
            brief.join();
            if (round % 50 == 0) System.gc();
        });
    }

    /** The first calls show how lazily bound libraries bind. */
    static void load() {
        System.load(new File("liboutside.so").getAbsolutePath());
        borrow(0, 1);
        new Deflater().end();
    }

    public static void main(String[] args) throws Exception {
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            Object answer = "";
            switch (words[0]) {
                case "load": load(); break;
                case "leak": leakAll(); break; // leak
                case "drip": repeat(10, round -> leak(0, 80)); break; // drip
                case "copy": repeat(10, round -> leak(4, 80)); break;
                case "deflate": repeat(50, round -> deflaters.add(new Deflater())); break; // deflate
                case "storm": storm(); break;
                case "rounds": answer = rounds.get(); break;
                case "failure": answer = failure; break;
                case "stack": answer = stackUse(); break;
                case "time": answer = time(Integer.parseInt(words[1]), Integer.parseInt(words[2])); break;
            }
            System.out.println("ok " + answer);
        }
    }
}
