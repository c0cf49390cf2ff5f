import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.locks.LockSupport;

/**
 * A map that is one entry short of being resized, and a list. With `busy` it makes 160 MB of garbage a
 * second and copies the list all the time. `grow MILLISECONDS` has the map grow from then on, and
 * `reset` makes it anew.
 */
public class Changing {
    static class Entry { long a, b; }
    static class Listener { final byte[] state = new byte[40]; }

    static final int ENTRIES = 3 << 17;
    static Map<Integer, Entry> map;
    static final List<Listener> listeners = new CopyOnWriteArrayList<>();
    static volatile long growFrom = Long.MAX_VALUE;
    static volatile Object sink;

    static synchronized void reset() {
        growFrom = Long.MAX_VALUE;
        map = new HashMap<>();
        while (map.size() < ENTRIES) map.put(map.size() * 31, new Entry());
    }

    static synchronized void grow() {
        for (int i = 0; i < 50 && System.currentTimeMillis() >= growFrom; i++) map.put(map.size() * 31, new Entry());
    }

    static void repeat(Runnable work) {
        Thread thread = new Thread(() -> {
            for (; ; LockSupport.parkNanos(1_000_000)) work.run();
        });
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] arguments) throws Exception {
        reset();
        List<Listener> first = new ArrayList<>();
        while (first.size() < 60_000) first.add(new Listener());
        listeners.addAll(first);
        first = null;
        if (Boolean.getBoolean("busy")) {
            repeat(Changing::grow);
            repeat(() -> listeners.add(listeners.remove(0)));
            repeat(() -> {
                for (int i = 0; i < 160; i++) sink = new byte[1_000];
            });
        }
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; System.out.println("ok")) {
            if (line.equals("reset")) reset();
            else growFrom = System.currentTimeMillis() + Long.parseLong(line.split(" ")[1]);
        }
    }
}
