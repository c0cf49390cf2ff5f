import java.util.*;
import java.util.concurrent.*;

/** A search server in small, whose owners each raise the question "which one?". A block has 10,016 bytes. */
public class Tenants {
    static final class LongMap<V> { final Map<Long, V> map = new ConcurrentHashMap<>(); }
    static final class Scroll { final byte[] request = block(); }
    static final class Segment { final String name = "_0"; final List<byte[]> blocks = new ArrayList<>(); }
    static final class Grouping { final Map<Integer, byte[]> groups = new HashMap<>(); }

    static final class Index {
        final int id;
        final String indexName, nodeName = "n1";
        final List<Segment> writing = new ArrayList<>(Collections.singleton(new Segment()));

        Index(int id, String name, int blocks) {
            this.id = id;
            indexName = name;
            for (int i = 0; i < blocks; i++) writing.get(0).blocks.add(block());
        }
    }

    static final class Column {
        final Index index;
        final byte[] values = block();

        Column(Index index) { this.index = index; }
    }

    /** Only a number ties it to its index. */
    static final class Query {
        final int indexId;

        Query(int indexId) { this.indexId = indexId; }
    }

    static final class Search {
        final LongMap<Scroll> scrolls = new LongMap<>();
        final Map<String, Index> indices = new HashMap<>();
        final Map<String, Column> fieldCache = new HashMap<>();
        final Map<Query, byte[]> results = new HashMap<>();
        final Set<Grouping> running = ConcurrentHashMap.newKeySet();
    }

    static final Search search = new Search();

    static byte[] block() { return new byte[10_000]; }

    static void groupBy(CountDownLatch filled) throws InterruptedException {
        Grouping grouping = new Grouping();
        search.running.add(grouping);
        for (int i = 0; i < 500; i++) grouping.groups.put(i, block());
        filled.countDown();
        Thread.sleep(Long.MAX_VALUE);
        search.running.remove(grouping);
    }

    static void serve(CountDownLatch filled) throws InterruptedException {
        groupBy(filled);
        filled.countDown();
    }

    static void fill() {
        Index big = new Index(3, "orders-big", 0), small = new Index(4, "orders-small", 0);
        for (Index index : Arrays.asList(new Index(1, "logs-east", 600), new Index(2, "logs-west", 300), big, small)) {
            search.indices.put(index.indexName, index);
        }
        for (long i = 0; i < 400; i++) search.scrolls.map.put(i, new Scroll());
        for (int i = 0; i < 800; i++) search.fieldCache.put("field" + i, new Column(i % 4 == 0 ? small : big));
        for (int i = 0; i < 200; i++) search.results.put(new Query(i % 5 == 0 ? 1 : 4), block());
    }

    public static void main(String[] arguments) throws Exception {
        fill();
        CountDownLatch filled = new CountDownLatch(1);
        Background.start("query-7", () -> serve(filled));
        filled.await();
        Background.serve();
    }
}
