import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.*;
import java.util.*;

/**
 * Allocates at known places, each of which makes a class of its own and is marked by a comment. It
 * answers each command with `ok`.
 */
public class Allocating {
    static final int ROUNDS = 400;

    static final class Small {
        Small next;
        long a, b;
    }

    static final class Doomed {
        Doomed next;
        long a, b;
    }

    static class Shape {
        int sides() {
            return 3;
        }
    }

    static final class Square extends Shape {
        int sides() {
            return 4;
        }
    }

    static Small smalls;
    static Doomed doomed;
    static final List<Object> kept = new ArrayList<>(20_000);
    static volatile Object garbage;
    static Shape shape = new Shape();

    static Small small() {
        return new Small(); // small
    }

    /** Keeps 40 kB of each kind, among garbage, in a pattern that repeats. */
    static void round() {
        for (int i = 0; i < 1250; i++) {
            Small small = small(); // calls small
            small.next = smalls;
            smalls = small;
            garbage = new byte[176]; // garbage
            Doomed next = new Doomed(); // doomed
            next.next = doomed;
            doomed = next;
            if (i % 125 == 0) {
                kept.add(new short[1992]); // medium
            }
        }
        kept.add(new float[9996]); // large
    }

    static void keep() {
        for (int i = 0; i < ROUNDS; i++) {
            round(); // calls round
            if (i % 100 == 0) {
                garbage = new double[499_998]; // huge garbage
                kept.add(new long[499_998]); // huge
            }
        }
        garbage = null;
    }

    static void deep(int depth) {
        if (depth > 0) {
            deep(depth - 1);
        } else {
            kept.add(new boolean[400_000]); // deep
        }
    }

    /** Compiled while `Shape` has no subclass, and deoptimized while it waits for `load`. */
    static int optimistic(boolean now) throws Exception {
        int sides = shape.sides();
        load(now); // calls load
        return sides + shape.sides();
    }

    static void load(boolean now) throws Exception {
        if (now) {
            shape = (Shape) Class.forName("Allocating$Square").getDeclaredConstructor().newInstance();
            kept.add(new Shape[100_000]); // deoptimized
        }
    }

    static void virtual() {
        Thread.yield();
        kept.add(new Doomed[100_000]); // virtual
    }

    /** Drops humongous arrays, and gives the old generation's bytes after the next young GC. */
    static long humongous() {
        for (int i = 0; i < 20; i++) {
            garbage = new byte[2_000_000];
        }
        GarbageCollectorMXBean young = ManagementFactory.getGarbageCollectorMXBeans().get(0);
        for (long count = young.getCollectionCount(); count == young.getCollectionCount(); ) {
            garbage = new byte[10_000];
        }
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getName().equals("G1 Old Gen")) {
                return pool.getUsage().getUsed();
            }
        }
        throw new AssertionError();
    }

    /** Short-lived threads make arrays of all sizes, and halt the JVM if one is not as they left it. */
    static void churn() {
        for (long seed = 0; ; seed++) {
            Random random = new Random(seed);
            Thread thread = new Thread(() -> {
                int[][] recent = new int[64][0];
                for (int i = 0; i < 3000; i++) {
                    int[] old = recent[i % 64];
                    for (int value : old) {
                        if (value != old.length) {
                            Runtime.getRuntime().halt(3);
                        }
                    }
                    int length = random.nextInt(i % 500 == 0 ? 300_000 : i % 20 == 0 ? 20_000 : 40);
                    Arrays.fill(recent[i % 64] = new int[length], length);
                    garbage = i % 2 == 0 ? old.clone() : String.valueOf(i);
                }
            });
            thread.start();
            try {
                thread.join();
                Thread.sleep(5);
            } catch (InterruptedException e) {
                return;
            }
        }
    }

    public static void main(String[] args) throws Exception {
        // Loading a class allocates too, on the line that first needs it.
        garbage = Arrays.asList(new Small(), new Doomed());
        // So does the compiler's first task for a class, which makes all its string constants.
        garbage = Arrays.asList(
            "Allocating$Square", "G1 Old Gen", "churn", "deep", "deoptimize", "drop", "gc", "humongous", "keep", "ok ",
            "startVirtualThread", "virtual");
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            long answer = 0;
            if (line.equals("keep")) {
                keep(); // calls keep
            } else if (line.equals("drop")) {
                doomed = null;
            } else if (line.equals("gc")) {
                System.gc();
            } else if (line.equals("deep")) {
                deep(2000);
            } else if (line.equals("deoptimize")) {
                for (int i = 0; i <= 30_000; i++) {
                    optimistic(i == 30_000);
                }
            } else if (line.equals("virtual")) {
                Runnable task = Allocating::virtual;
                ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
            } else if (line.equals("humongous")) {
                answer = humongous();
            } else if (line.equals("churn")) {
                Thread thread = new Thread(Allocating::churn);
                thread.setDaemon(true);
                thread.start();
            }
            System.out.println("ok " + answer);
        }
    }
}
