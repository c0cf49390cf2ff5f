import java.lang.ref.WeakReference;
import java.util.*;
import java.util.concurrent.*;

/** Maps of many kinds, whose bytes are under keys that are known. With -Dbusy=true one of them keeps changing. */
public class Keyed {
    enum Region { EU, US }

    static final class Account {
        final String tenant;
        final long id;
        final Region region;
        Account(String tenant, long id, Region region) { this.tenant = tenant; this.id = id; this.region = region; }
    }

    static final class Topic {
        final String text;
        Topic(String text) { this.text = text; }
    }

    /** Open addressing, as in Netty, HPPC and fastutil. */
    static final class LongTable {
        final long[] keys = new long[4096];
        final Object[] values = new Object[4096];
    }

    static final class Session { final Map<String, Object> attributes = new HashMap<>(); }
    static final class Ledger { final List<byte[]> pages = new ArrayList<>(); }
    static final class Watcher { final byte[] page; Watcher(byte[] page) { this.page = page; } }

    static final Map<String, Object> nodes = new ConcurrentHashMap<>();
    static final Map<Long, byte[]> byTime = new TreeMap<>();
    static final Map<Account, byte[]> accounts = new LinkedHashMap<>();
    static final Map<Topic, byte[]> topics = new WeakHashMap<>();
    static final List<Topic> subscribed = new ArrayList<>();
    static final LongTable table = new LongTable();
    static final List<Session> sessions = new ArrayList<>();
    static final Map<String, Map<String, byte[]>> tenants = new HashMap<>();
    static final Map<String, Ledger> ledgers = new HashMap<>();
    static final List<Object> watchers = new ArrayList<>();

    /** No class file has the result. */
    static String backwards(String text) { return new StringBuilder(text).reverse().toString(); }

    static String path(int i) { return (i % 10 < 7 ? "/app/jobs/" : i % 10 < 9 ? "/app/locks/" : "/tmp/") + i; }

    static void fill() {
        // Three times as many as a sample has, all of one size but for two.
        for (int i = 100_000; i < 160_000; i++) nodes.put(path(i), new byte[200]);
        nodes.put("/one/array", new byte[400_000]);
        LinkedList<byte[]> chain = new LinkedList<>();
        for (int i = 0; i < 3000; i++) chain.add(new byte[32]);
        nodes.put("/one/chain", chain);

        for (long i = 0; i < 1000; i++) byTime.put(1_700_000_000_000L + i, new byte[i >= 900 ? 30_000 : 100]);
        for (int i = 0; i < 1000; i++) accounts.put(new Account(i % 4 == 0 ? "initech" : "acme", i, Region.EU), new byte[4000]);
        for (int i = 0; i < 200; i++) subscribed.add(new Topic("\u6ce8\u6587.\u001b[2J" + i));
        for (Topic topic : subscribed) topics.put(topic, new byte[10_000]);
        for (int i = 0; i < 300; i++) {
            table.keys[13 * i] = i - 7;
            table.values[13 * i] = new byte[i == 0 ? 300_000 : 8000];
        }
        for (int i = 0; i < 200; i++) {
            Session session = new Session();
            session.attributes.put("cart", new byte[9000]);
            session.attributes.put("user", new byte[1000]);
            sessions.add(session);
        }
        tenants.put("small", new HashMap<>());
        tenants.put("large", new HashMap<>());
        for (int i = 0; i < 300; i++) tenants.get(i < 20 ? "small" : "large").put(i + (i % 5 == 0 ? ".css" : ".png"), new byte[8000]);
        tenants.get("small").put(backwards("yek-terces"), backwards("eulav-terces").getBytes());
        tenants.get("small").put(String.join("", Collections.nCopies(100, "long")), new byte[20_000]);

        for (String year : new String[] {"2025", "2026", "2027"}) ledgers.put(year, new Ledger());
        Ledger ledger = ledgers.get("2026");
        for (int i = 0; i < 500; i++) ledger.pages.add(new byte[10_000]);
        for (int i = 0; i < 7; i++) watchers.add(new WeakReference<>(ledger.pages));
    }

    public static void main(String[] args) throws Exception {
        fill();
        Thread reader = new Thread(() -> read(new Watcher(ledgers.get("2026").pages.get(0))), "reader");
        reader.setDaemon(true);
        reader.start();
        Thread writer = new Thread(Keyed::rewrite, "writer");
        writer.setDaemon(true);
        if (Boolean.getBoolean("busy")) writer.start();
        while (reader.getState() != Thread.State.TIMED_WAITING) Thread.sleep(1);
        System.out.println("ready");
        while (System.in.read() >= 0) {}
    }

    static void read(Watcher watcher) {
        try {
            while (watcher.page != null) Thread.sleep(Long.MAX_VALUE);
        } catch (InterruptedException e) {}
    }

    static void rewrite() {
        for (int i = 0; ; i = (i + 1) % 60_000) {
            nodes.remove(path(100_000 + i));
            nodes.put(path(100_000 + i), new byte[200]);
            if (i % 50 == 0) java.util.concurrent.locks.LockSupport.parkNanos(1_000_000);
        }
    }
}
