import java.io.*;
import java.lang.reflect.*;
import java.nio.ByteBuffer;
import java.sql.*;
import java.util.*;
import java.util.zip.*;

/**
 * Keeps native memory in the static fields that its arguments name, and loses some for `nothing`. Each is filled
 * by a thread of its own, all at once, and that thread has the argument's place as its mark in `ledger.c`.
 * Libraries are called by reflection, so that it compiles without them.
 */
public class Keepers {
    static final class Handle {
        final long address;
        Handle(long address) { this.address = address; }
    }

    static final class Closed {
        final long address;
        Closed(long address) { this.address = address; }
    }

    static final List<Object> writers = list(), readers = list(), handles = list(), closed = list(), boxed = list(),
        aligned = list(), tagged = list(), buffers = list(), segments = list(), streams = list(), statements = list(),
        database = list(), memories = list(), solvers = list(), pooled = list(), batches = list(), rocks = list(),
        levels = list(), images = list(), millions = list(), warm = list();
    static long[] table;
    static long chain;

    static final int MARK = 77770000;
    static final byte[] TEXT = new byte[1000];
    static final sun.misc.Unsafe UNSAFE = unsafe();

    static List<Object> list() { return Collections.synchronizedList(new ArrayList<>()); }

    static long block(int size) {
        long address = UNSAFE.allocateMemory(size);
        UNSAFE.setMemory(address, size / 4, (byte) 7);
        return address;
    }

    /** Leaves old pointers in memory that the next blocks get. */
    static void litter(Random random) {
        long list = UNSAFE.allocateMemory(4000);
        for (int i = 0; i < 500; i += 50) UNSAFE.putLong(list + 8 * i, block(64 + random.nextInt(6000)));
        for (int i = 0; i < 500; i += 50) UNSAFE.freeMemory(UNSAFE.getLong(list + 8 * i));
        UNSAFE.freeMemory(list);
    }

    static byte[] zipped() throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (OutputStream out = new GZIPOutputStream(bytes)) { out.write(TEXT); }
        return bytes.toByteArray();
    }

    /** `size` is 1 for a first use, which loads classes and has libraries set themselves up, and else 100. */
    static void plant(String name, List<Object> kept, int size) throws Exception {
        Random random = new Random(1);
        switch (name) {
            case "writers":
                for (int i = 0; i < size; i++, zipped()) kept.add(written(new GZIPOutputStream(new ByteArrayOutputStream())));
                break;
            case "readers":
                for (int i = 0; i < 4 * size; i++) {
                    InputStream in = new GZIPInputStream(new ByteArrayInputStream(zipped()));
                    in.read(new byte[100]);
                    kept.add(in);
                }
                break;
            case "handles":
                for (int i = 0; i < 3 * size; i++) closed.add(new Closed(block(9000)));
                for (Object old : closed.subList(closed.size() - 3 * size, closed.size())) UNSAFE.freeMemory(((Closed) old).address);
                for (int i = 0; i < 10 * size; i++, litter(random)) kept.add(new Handle(block(9000)));
                break;
            case "boxed":
                for (int i = 0; i < size; i += 10) kept.add(block(1_000_000));
                break;
            case "aligned":
                for (int i = 0; i < 10 * size; i++) kept.add(new Handle(block(10_000) + 64 & -64));
                break;
            case "tagged":
                for (int i = 0; i < 10 * size; i++) kept.add(new Handle(block(11_000) | 5L << 56));
                break;
            case "table":
                table = new long[size * 3000];
                for (int i = 7; size > 1 && i < table.length; i += 100) table[i] = block(3000);
                break;
            case "millions":
                table = new long[size * 20_000];
                for (int i = 0; i < table.length; i++) table[(int) (i * 1_000_003L % table.length)] = block(24);
                break;
            case "chain":
                for (int i = 0; size > 1 && i < 40_000; i++) {
                    long link = block(200);
                    UNSAFE.putLong(link, chain);
                    chain = link;
                }
                break;
            case "nothing":
                for (int i = 0; size > 1 && i < 2000; i++, litter(random)) block(5000);
                break;
            case "buffers":
                for (int i = 0; i < size; i++) kept.add(ByteBuffer.allocateDirect(100_000).slice());
                break;
            case "segments":
                for (int i = 0; i < size; i++) {
                    Object arena = call("java.lang.foreign.Arena", i % 2 == 0 ? "ofShared" : "ofAuto");
                    kept.add(Class.forName("java.lang.foreign.Arena").getMethod("allocate", long.class).invoke(arena, 100_000));
                }
                break;
            case "streams":
                for (int i = 0; i < size; i += 10) kept.add(written(make("com.github.luben.zstd.ZstdOutputStream", new ByteArrayOutputStream())));
                break;
            case "statements":
                Connection connection = DriverManager.getConnection("jdbc:sqlite::memory:");
                for (int i = 0; i < 40 * size; i++) kept.add(connection.prepareStatement("select " + i + ", upper(?), ? + 1"));
                break;
            case "database":
                Connection memory = DriverManager.getConnection("jdbc:sqlite::memory:");
                try (Statement create = memory.createStatement()) { create.execute("create table t(v)"); }
                try (PreparedStatement insert = memory.prepareStatement("insert into t values(?)")) {
                    for (int i = 0; i < 100 * size; i++, insert.execute()) insert.setBytes(1, TEXT);
                }
                kept.add(memory);
                break;
            case "memories":
                for (int i = 0; i < size; i++) kept.add(call(make("com.sun.jna.Memory", 80_000L), "share", 0L));
                break;
            case "solvers":
                for (int i = 0; i < size; i += 50) {
                    Object context = make("com.microsoft.z3.Context");
                    for (int j = 0; j < 20 * size; j++) kept.add(call(context, "mkIntConst", "x" + j));
                }
                break;
            case "images":
                for (int i = 0; i < 5 * size; i++) kept.add(javax.imageio.ImageIO.getImageWritersByFormatName("jpeg").next());
                break;
            case "pooled":
                Object pool = Class.forName("io.netty.buffer.PooledByteBufAllocator").getField("DEFAULT").get(null);
                for (int i = 0; size > 1 && i < 1000; i++) {
                    Object buffer = call(call(pool, "directBuffer", 65536), "writeZero", 65536);
                    if (i % 4 == 0) kept.add(buffer);
                }
                break;
            case "batches":
                call("org.rocksdb.RocksDB", "loadLibrary");
                for (int i = 0; i < 2 * size; i++) kept.add(filled(make("org.rocksdb.WriteBatch"), 60));
                break;
            case "rocks":
                call("org.rocksdb.RocksDB", "loadLibrary");
                kept.add(filled(call("org.rocksdb.RocksDB", "open", "rocks" + size), 200 * size));
                break;
            case "levels":
                Object options = call(call(make("org.iq80.leveldb.Options"), "createIfMissing", true), "writeBufferSize", 64 << 20);
                kept.add(filled(call(make("org.fusesource.leveldbjni.JniDBFactory"), "open", new File("levels" + size), options), 200 * size));
                break;
            default:
                throw new IllegalArgumentException(name);
        }
    }

    static OutputStream written(OutputStream out) throws IOException {
        out.write(TEXT);
        out.flush();
        return out;
    }

    static Object filled(Object store, int entries) throws Exception {
        Method put = store.getClass().getMethod("put", byte[].class, byte[].class);
        for (int i = 0; i < entries; i++) put.invoke(store, ("key" + i).getBytes(), TEXT);
        return store;
    }

    @SuppressWarnings("unchecked")
    static <T> T make(String name, Object... arguments) throws Exception {
        for (Constructor<?> constructor : Class.forName(name).getConstructors()) {
            try { return (T) constructor.newInstance(arguments); } catch (IllegalArgumentException other) {}
        }
        throw new NoSuchMethodException(name);
    }

    /** `target` is an object, or the name of a class. */
    static Object call(Object target, String name, Object... arguments) throws Exception {
        for (Method method : (target instanceof String ? Class.forName((String) target) : target.getClass()).getMethods()) {
            if (!method.getName().equals(name)) continue;
            method.setAccessible(true);
            try { return method.invoke(target, arguments); } catch (IllegalArgumentException other) {}
        }
        throw new NoSuchMethodException(name);
    }

    static sun.misc.Unsafe unsafe() {
        try {
            Field field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            return (sun.misc.Unsafe) field.get(null);
        } catch (ReflectiveOperationException e) { throw new Error(e); }
    }

    @SuppressWarnings("unchecked")
    public static void main(String[] names) throws Exception {
        new Random(1).nextBytes(TEXT);
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> { error.printStackTrace(); Runtime.getRuntime().halt(1); });
        List<Thread> planters = new ArrayList<>();
        for (String name : names) {
            plant(name, warm, 1);
            Object field = name.equals("nothing") ? null : Keepers.class.getDeclaredField(name).get(null);
            int mark = planters.size() + 1;
            planters.add(new Thread(() -> {
                UNSAFE.freeMemory(UNSAFE.allocateMemory(MARK + 64 * mark));
                try { plant(name, field instanceof List ? (List<Object>) field : null, 100); } catch (Exception e) { throw new Error(e); }
            }));
        }
        for (Thread planter : planters) planter.start();
        for (Thread planter : planters) planter.join();
        System.out.println("ready");
        while (System.in.read() >= 0) {}
    }
}
