import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;

/**
 * A program of steady size that keeps its collector just busy enough. Properties give the numbers
 * of `entries` in a map and of `blocks` of 1 kB, and the megabytes a second of `garbage`, of
 * `replaced` blocks, and of short-lived humongous `arrays` of references and `buffers` of bytes.
 * It says `ready`, and then obeys `gc`, `faster` and `slower` with `ok` until its input ends. With `leak` it
 * fills its heap instead.
 */
public class Busy {
    static class Item {
        final String name;
        final long[] values = new long[2];

        Item(long key) {
            name = Long.toString(key);
        }
    }

    static final Map<Long, Item> MAP = new HashMap<>();
    static final byte[][] BLOCKS = new byte[Integer.getInteger("blocks", 0)][];
    static volatile Object sink;
    static volatile double speed = 1;

    /** Does `work`, which makes that many bytes, as often as the property `name` calls for. */
    static class Flow {
        final double rate;
        final int bytes;
        final Runnable work;
        long made;

        Flow(String name, int bytes, Runnable work) {
            this.rate = Integer.getInteger(name, 0) * 1e6;
            this.bytes = bytes;
            this.work = work;
        }

        /** After a pause it catches up on a tenth of a second, but not all at once. */
        void run(double seconds) {
            for (long limit = Math.min((long) (seconds * rate), made + 2_000_000); made < limit; made += bytes) {
                work.run();
            }
            made = Math.max(made, (long) ((seconds - 0.1) * rate));
        }
    }

    static void work() {
        Random random = new Random(1);
        Flow[] flows = {
            new Flow("garbage", 1_016, () -> sink = new byte[1_000]),
            new Flow("replaced", 1_016, () -> BLOCKS[random.nextInt(BLOCKS.length)] = new byte[1_000]),
            new Flow("arrays", 2_000_000, () -> sink = new Object[500_000]),
            new Flow("buffers", 2_000_000, () -> sink = new byte[2_000_000]),
        };
        double seconds = 0;
        for (long last = System.nanoTime(), now; ; last = now) {
            LockSupport.parkNanos(1_000_000);
            now = System.nanoTime();
            seconds += (now - last) / 1e9 * speed;
            for (Flow flow : flows) flow.run(seconds);
        }
    }

    /** Says `ready` when the heap has run out, and keeps trying for more. */
    static void leak() throws InterruptedException {
        byte[] ready = "ready\n".getBytes();
        for (System.out.write(ready, 0, 0), Thread.sleep(1); ; Thread.sleep(200)) {
            try {
                while (true) sink = new Object[] {sink, null, null, null, null, null, null, null};
            } catch (OutOfMemoryError expected) {
                System.out.write(ready, 0, ready.length);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        if (Boolean.getBoolean("leak")) leak();
        for (long i = 0; i < Integer.getInteger("entries", 0); i++) {
            MAP.put(i * 0x9e3779b97f4a7c15L >>> 20, new Item(i));
        }
        for (int i = 0; i < BLOCKS.length; i++) BLOCKS[i] = new byte[1_000];
        System.gc();
        Thread worker = new Thread(Busy::work);
        worker.setDaemon(true);
        worker.start();
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String command; (command = input.readLine()) != null; System.out.println("ok")) {
            if (command.equals("gc")) System.gc();
            else speed *= command.equals("faster") ? 1.3 : 0.85;
        }
    }
}
