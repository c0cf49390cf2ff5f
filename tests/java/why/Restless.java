import java.util.*;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.LockSupport;

/**
 * Keeps `items` objects that retain 128 bytes each, in `one` or in `one` and `other`, and only rearranges or
 * replaces them. So those fields retain the same at every instant, and share nothing.
 *
 * `make KIND` builds them in old space and `make KIND young` wherever they fall, and `rate N` makes so many changes a second: 0 for none, -1 for as many as it can.
 */
public class Restless {
    static final class Item {
        final byte[] data = new byte[88];
        int key;
        Item(int key) { this.key = key; }
    }

    static final int ITEMS = Integer.getInteger("items", 400_000);
    static final Random random = new Random(1);
    static Object one, other;
    static Runnable change;
    static volatile long rate;
    static Thread worker;

    @SuppressWarnings("unchecked")
    static <T> T as(Object object) { return (T) object; }
    static List<Item> list() { return as(one); }
    static int anyIndex() { return random.nextInt(ITEMS); }

    static ArrayList<Item> items(int count) {
        ArrayList<Item> items = new ArrayList<>(count);
        while (items.size() < count) items.add(new Item(items.size()));
        return items;
    }

    static <M extends Map<Integer, Item>> M filled(M map, int from, int to) {
        for (int key = from; key < to; key++) map.put(key, new Item(key));
        return map;
    }

    /** No local variable of a change may keep the structure, so each starts from the fields. */
    static Runnable make(String kind) {
        one = items(ITEMS);
        other = null;
        switch (kind) {
            case "shuffle": return () -> Collections.swap(list(), anyIndex(), anyIndex());
            case "neighbours": return () -> { int at = random.nextInt(ITEMS - 1); Collections.swap(list(), at, at + 1); };
            case "rotate": return () -> Collections.rotate(list(), 1000);
            case "sort": return () -> { int by = random.nextInt() | 1; list().sort(Comparator.comparingInt(it -> it.key * by)); };
            case "copy": return () -> one = new ArrayList<>(list());
            case "replace": return () -> list().set(anyIndex(), new Item(0));
            case "priority":
                PriorityQueue<Item> sorted = new PriorityQueue<>(ITEMS + 1, Comparator.comparingInt(it -> it.key));
                sorted.addAll(list());
                one = sorted;
                return () -> { Queue<Item> queue = as(one); Item first = queue.poll(); first.key += anyIndex(); queue.add(first); };
            case "queue":
                one = new LinkedBlockingQueue<>(list());
                return () -> { Queue<Item> queue = as(one); queue.poll(); queue.add(new Item(0)); };
            case "requeue":
                one = new LinkedList<>(list());
                return () -> { Queue<Item> queue = as(one); queue.add(queue.poll()); };
            case "batch":
                ArrayDeque<Item> left = new ArrayDeque<>(ITEMS + 1), right = new ArrayDeque<>(ITEMS + 1);
                for (Item item : list()) (item.key % 2 == 0 ? left : right).add(item);
                one = left;
                other = right;
                return () -> { Queue<Item> from = as(one), to = as(other); to.add(from.poll()); from.add(to.poll()); };
            case "move":
                one = filled(new HashMap<>(2 * ITEMS), 0, ITEMS / 2);
                other = filled(new HashMap<>(2 * ITEMS), ITEMS / 2, ITEMS);
                return () -> {
                    Integer key = anyIndex();
                    Map<Integer, Item> from = as(one), to = as(other);
                    if (from.containsKey(key)) to.put(key, from.remove(key));
                    else from.put(key, to.remove(key));
                };
            case "tree":
                one = filled(new TreeMap<>(), 0, ITEMS);
                return () -> { Map<Integer, Item> map = as(one); Integer key = anyIndex(); map.put(key, map.remove(key)); };
            case "hits":
            case "evict":
                one = filled(new LinkedHashMap<Integer, Item>(2 * ITEMS, 0.75f, true) {
                    protected boolean removeEldestEntry(Map.Entry<Integer, Item> eldest) { return size() > ITEMS; }
                }, 0, ITEMS);
                int keys = kind.equals("hits") ? ITEMS : 2 * ITEMS;
                return () -> { Map<Integer, Item> map = as(one); int key = random.nextInt(keys); if (map.get(key) == null) map.put(key, new Item(key)); };
            default: throw new IllegalArgumentException(kind);
        }
    }

    static void work() {
        long start = System.nanoTime();
        for (long done = 0, perSecond; (perSecond = rate) != 0; ) {
            long due = (long) ((System.nanoTime() - start) / 1e9 * perSecond);
            // What a pause has delayed by more than a moment is not made up for.
            done = Math.max(done, due - perSecond / 100);
            if (perSecond > 0 && done >= due) LockSupport.parkNanos(500_000);
            else { change.run(); done++; }
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); System.out.println("ok")) {
            String[] words = input.nextLine().split(" ");
            rate = 0;
            if (worker != null) worker.join();
            if (words[0].equals("make")) {
                change = make(words[1]);
                if (words.length == 2) System.gc();
            } else {
                rate = Long.parseLong(words[1]);
                (worker = new Thread(Restless::work, "worker")).start();
            }
        }
        Runtime.getRuntime().halt(0);
    }
}
