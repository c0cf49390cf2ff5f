import java.util.*;
import java.util.concurrent.locks.LockSupport;

/** What a program has beside its leak: a table that does not grow, and with -Dbusy=true, garbage. */
final class Background {
    interface Work { void run() throws Exception; }

    /** With -Dscale=N, a server's sessions or messages are so many times as large. */
    static final int SCALE = Integer.getInteger("scale", 1);
    static final Map<String, byte[]> catalogue = new HashMap<>();
    static final Deque<String> recent = new ArrayDeque<>();
    static volatile Object sink;

    private Background() {}

    static Thread start(String name, Work work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    /** If the program is to be busy, does the work over and over. */
    static void whenBusy(String name, Work work) {
        if (!Boolean.getBoolean("busy")) return;
        start(name, () -> {
            for (;; LockSupport.parkNanos(2_000_000)) work.run();
        });
    }

    /** Prints "ready", and ends the program with its input. */
    static void serve() throws Exception {
        for (int i = 0; i < 1000; i++) catalogue.put("item-" + i, new byte[200]);
        whenBusy("garbage", () -> {
            for (int i = 0; i < 500; i++) {
                recent.add("request-" + i);
                if (recent.size() > 1000) recent.remove();
                sink = new byte[1000];
            }
        });
        System.out.println("ready");
        while (System.in.read() >= 0) {}
        Runtime.getRuntime().halt(0);
    }
}
