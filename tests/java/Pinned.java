import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.util.List;

/**
 * Has 1,000 `Pinned$Doomed` share a region with an array that JNI pins through a young GC. Then they
 * die, and it says `ready`. The argument is the library that pins.
 */
public class Pinned {
    static class Doomed {}

    static final List<GarbageCollectorMXBean> COLLECTORS = ManagementFactory.getGarbageCollectorMXBeans();
    static Doomed[] doomed;
    static volatile Object sink;

    /** Pins the array for good, and then sets its first element. */
    static native void pin(byte[] array);

    static long collections() {
        long count = 0;
        for (GarbageCollectorMXBean collector : COLLECTORS) count += collector.getCollectionCount();
        return count;
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        System.gc();
        byte[] array = new byte[16];
        doomed = new Doomed[1_000];
        for (int i = 0; i < doomed.length; i++) doomed[i] = new Doomed();
        Thread holder = new Thread(() -> pin(array));
        holder.setDaemon(true);
        holder.start();
        while (array[0] == 0) Thread.sleep(1);
        for (long before = collections(); collections() == before; ) sink = new long[128];
        doomed = null;
        System.out.println("ready");
        System.in.read();
    }
}
