import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;

/**
 * Has young GCs come at the worst moments of a G1 cycle. It needs JDK 20 or later, and regions of 1 MB.
 * `arrays` makes humongous arrays of references, which are dropped just after the next Remark.
 * `survivors` replaces some young objects. `churn` keeps eden full from then on.
 */
public class Fleeting {
    static class Link { Link next; }
    static class Cell { int number; }
    static class Survivor { Survivor next; }

    static Link chain;
    static Survivor survivors;
    static volatile Cell[][] arrays;
    static volatile Object sink;

    static void arrays() {
        Cell[][] made = new Cell[24][];
        for (int i = 0; i < made.length; i++) {
            made[i] = new Cell[400_000];
            for (int j = 0; j < made[i].length; j += 400) made[i][j] = new Cell();
        }
        arrays = made;
    }

    /** It counts Remarks and Cleanups. */
    static GarbageCollectorMXBean pauses() {
        return ManagementFactory.getGarbageCollectorMXBeans().stream()
            .filter(bean -> bean.getName().equals("G1 Concurrent GC")).findAny().get();
    }

    /** Between Remark and Cleanup, fills the freed regions with what no walk could take for objects. */
    static void dropAfterRemark(GarbageCollectorMXBean pauses, long before, int delay) {
        try {
            while (pauses.getCollectionCount() == before) Thread.sleep(1);
            Thread.sleep(delay);
            // An old array keeps what it refers to from a young GC, even when it is dead itself.
            java.util.Arrays.fill(arrays, null);
            while (pauses.getCollectionCount() == before + 1) {
                for (int i = 0; i < 20; i++) {
                    long[] garbage = new long[8_000];
                    java.util.Arrays.fill(garbage, -1);
                    sink = garbage;
                }
                Thread.sleep(Integer.getInteger("nap", 1));
            }
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    static Thread start(Runnable work) {
        Thread thread = new Thread(work);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < Integer.getInteger("links"); i++) {
            Link link = new Link();
            link.next = chain;
            chain = link;
        }
        GarbageCollectorMXBean pauses = pauses();
        System.gc();
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        Thread dropper = null;
        for (String line; (line = input.readLine()) != null; System.out.println("ok")) {
            String[] words = line.split(" ");
            switch (words[0]) {
                case "arrays":
                    if (dropper != null) dropper.join();
                    arrays();
                    long before = pauses.getCollectionCount();
                    dropper = start(() -> dropAfterRemark(pauses, before, Integer.parseInt(words[1])));
                    break;
                case "survivors":
                    survivors = null;
                    for (int i = 0; i < 5_000; i++) {
                        Survivor survivor = new Survivor();
                        survivor.next = survivors;
                        survivors = survivor;
                    }
                    break;
                case "churn":
                    for (int i = 0; i < 2; i++) start(() -> { while (true) sink = new byte[300_000]; });
                    break;
                default: throw new IllegalArgumentException(line);
            }
        }
    }
}
