import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;

/**
 * A server under load. It makes 60 MB of garbage a second, and 1 MB a second passes through a cache of
 * 10 MB, long enough to grow old. `leak N` has it keep 2 MB a second until it has N MB. `tooth N` has it
 * do the same ten times as fast, drop them all, and begin again. `kept` says how many bytes it has.
 */
public class Rising {
    /** With its array, it takes about 1,000 bytes. */
    static class Order {
        final byte[] text = new byte[960];
    }

    static final List<Order> ORDERS = new ArrayList<>();
    static final byte[][] CACHE = new byte[10_000][];
    static volatile Object sink;
    static volatile int goal, kept;
    static volatile boolean isSawtooth;

    static void serve() {
        Random random = new Random(1);
        for (long next = System.nanoTime(); ; ) {
            next = Math.max(next + 10_000_000, System.nanoTime() - 100_000_000);
            LockSupport.parkNanos(next - System.nanoTime());
            for (int i = 0; i < 600; i++) sink = new byte[984];
            for (int i = 0; i < 10; i++) CACHE[random.nextInt(CACHE.length)] = new byte[984];
            for (int i = 0; i < (isSawtooth ? 200 : 20) && ORDERS.size() < goal; i++) ORDERS.add(new Order());
            if (isSawtooth && ORDERS.size() == goal) ORDERS.clear();
            kept = ORDERS.size();
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < CACHE.length; i++) CACHE[i] = new byte[984];
        Thread server = new Thread(Rising::serve);
        server.setDaemon(true);
        server.start();
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String command; (command = input.readLine()) != null; ) {
            String[] words = command.split(" ");
            if (words.length > 1) {
                isSawtooth = words[0].equals("tooth");
                goal = 1000 * Integer.parseInt(words[1]);
            }
            System.out.println("ok " + 1000L * kept);
        }
    }
}
