import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.locks.LockSupport;

/**
 * A program of steady size whose new objects all die young, unless something promotes one: a dead
 * parcel in the old generation keeps every later one alive. It has `stock` parcels for good, each with
 * `size` bytes. Each second it puts `parcels` more on a linked queue of constant length, and makes
 * `garbage` kilobytes. The queue starts out old, unless `young` is set. It says `ready`, and then obeys
 * `gc`, or a number of kilobytes to waste at once, with `ok`.
 */
public class Conveyor {
    static final int SIZE = Integer.getInteger("size", 200);
    static final int QUEUE_LENGTH = 400;

    static class Parcel {
        final byte[] content = new byte[SIZE];
        Parcel next;
    }

    static final Parcel[][] STOCK = new Parcel[Integer.getInteger("stock", 0) / 1_000][1_000];
    static Parcel first = new Parcel(), last = first;
    static volatile Object sink;

    static void load() {
        last = last.next = new Parcel();
    }

    static void waste(long kilobytes) {
        for (long i = 0; i < kilobytes; i++) sink = new byte[1_000];
    }

    /** Time that it has lost is not made up for, beyond a fiftieth of a second. */
    static void run() {
        int parcels = Integer.getInteger("parcels", 0), garbage = Integer.getInteger("garbage", 0);
        double seconds = 0;
        for (long before = System.nanoTime(), now; ; before = now) {
            LockSupport.parkNanos(1_000_000);
            now = System.nanoTime();
            double earlier = seconds;
            seconds += Math.min((now - before) / 1e9, 0.02);
            for (long i = (long) (earlier * parcels); i < (long) (seconds * parcels); i++) {
                load();
                first = first.next;
            }
            waste((long) (seconds * garbage) - (long) (earlier * garbage));
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (Parcel[] shelf : STOCK) {
            for (int i = 0; i < shelf.length; i++) shelf[i] = new Parcel();
        }
        for (int i = 0; i < QUEUE_LENGTH; i++) load();
        System.gc();
        if (Boolean.getBoolean("young")) {
            first = last = new Parcel();
            for (int i = 0; i < QUEUE_LENGTH; i++) load();
        }
        Thread belt = new Thread(Conveyor::run);
        belt.setDaemon(true);
        belt.start();
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; System.out.println("ok")) {
            if (line.equals("gc")) System.gc();
            else waste(Long.parseLong(line));
        }
    }
}
