import java.util.*;

/**
 * Keeps so many map entries of about 96 bytes, and says `ready`. Until its input ends, it then makes garbage
 * and leaks 300 kB a second. With `scattered` the order of the table is not that of the entries.
 */
public class Cramped {
    static final Map<Integer, byte[]> steady = new HashMap<>();
    static final Map<Integer, byte[]> leaked = new HashMap<>();
    static volatile Object sink, chain;

    /** A chain whose links lie in no order. */
    static void tangle() {
        List<Object[]> links = new ArrayList<>();
        while (links.size() < 5_000_000) links.add(new Object[1]);
        System.gc();
        Collections.shuffle(links);
        for (Object[] link : links) {
            link[0] = chain;
            chain = link;
        }
    }

    static void work() {
        for (long start = System.nanoTime(); ; java.util.concurrent.locks.LockSupport.parkNanos(10_000_000)) {
            while (leaked.size() < (System.nanoTime() - start) / 3_333_333) leaked.put(leaked.size(), new byte[936]);
            for (int i = 0; i < 100; i++) sink = new byte[1000];
        }
    }

    public static void main(String[] arguments) throws Exception {
        int factor = Boolean.getBoolean("scattered") ? 0x9e3779b1 : 1;
        for (int key = Integer.parseInt(arguments[0]); key > 0; key--) {
            steady.put(key * factor, new byte[24]);
            sink = new byte[1000];
        }
        if (Boolean.getBoolean("tangled")) tangle();
        Thread worker = new Thread(Cramped::work);
        worker.setDaemon(true);
        worker.start();
        System.out.println("ready");
        System.in.read();
    }
}
