import java.io.*;
import java.lang.ref.SoftReference;
import java.nio.ByteBuffer;
import java.util.*;
import java.util.concurrent.*;

/** Leaks in each of the ways that its arguments name. Each leak is a class with a method leak(). */
public class Leaking {
    public static void main(String[] names) throws Exception {
        for (String name : names) Class.forName(name).getDeclaredMethod("leak").invoke(null);
        Background.serve();
    }
}

/** Two caches of one library, of which one has no bound. Needs Guava. */
class TwoCaches {
    static class User { final byte[] data = new byte[200]; }
    static class Quote { final byte[] data = new byte[200]; }

    static Object users, quotes;

    static Object builder() throws Exception {
        Object builder = Reflect.call(Class.forName("com.google.common.cache.CacheBuilder"), "newBuilder");
        return Reflect.call(builder, "expireAfterAccess", 1L, TimeUnit.DAYS);
    }

    @SuppressWarnings("unchecked")
    static void leak() throws Exception {
        users = Reflect.call(Reflect.call(builder(), "maximumSize", 3000L), "build");
        quotes = Reflect.call(builder(), "build");
        Map<String, Object> userMap = (Map<String, Object>) Reflect.call(users, "asMap");
        Map<String, Object> quoteMap = (Map<String, Object>) Reflect.call(quotes, "asMap");
        for (int i = 0; i < 20_000; i++) {
            userMap.put("u" + i, new User());
            quoteMap.put("q" + i, new Quote());
        }
        Background.whenBusy("reader", () -> {
            Map<?, ?> map = (Map<?, ?>) Reflect.call(quotes, "asMap");
            for (int i = 0; i < 2000; i++) map.get("q" + i);
        });
    }
}

/** The workers of one pool are stuck, and its queue fills. */
class StuckPool {
    static class Watcher {
        final ExecutorService polls = Executors.newFixedThreadPool(2);
        final ExecutorService mails = Executors.newFixedThreadPool(2);
        final Semaphore never = new Semaphore(0);
    }

    static final Watcher watcher = new Watcher();

    static void leak() throws Exception {
        for (int i = 0; i < 40_000; i++) {
            String url = "/jobs/" + i;
            watcher.polls.submit(() -> {
                watcher.never.acquireUninterruptibly();
                return url.length();
            });
        }
        watcher.mails.submit(() -> {}).get();
        Background.whenBusy("mailer", () -> watcher.mails.submit(() -> {}).get());
    }
}

/** Each deployment adds a shutdown hook, whose thread has that deployment's loader as its context. */
class RedeployHook {
    static class AppLoader extends ClassLoader {
        Class<?> define(byte[] code) { return defineClass(null, code, 0, code.length); }
    }

    public static class App implements Runnable {
        static final List<byte[]> templates = new ArrayList<>();

        public void run() {
            for (int i = 0; i < 100; i++) templates.add(new byte[2000]);
            Runtime.getRuntime().addShutdownHook(new Thread("flush-on-exit"));
        }
    }

    static void leak() throws Exception {
        byte[] code;
        try (InputStream in = RedeployHook.class.getResourceAsStream("RedeployHook$App.class")) {
            new DataInputStream(in).readFully(code = new byte[in.available()]);
        }
        ClassLoader before = Thread.currentThread().getContextClassLoader();
        for (int i = 0; i < 25; i++) {
            AppLoader loader = new AppLoader();
            Thread.currentThread().setContextClassLoader(loader);
            ((Runnable) loader.define(code).getConstructor().newInstance()).run();
        }
        Thread.currentThread().setContextClassLoader(before);
    }
}

/** Nothing shuts down the pools of clients that are gone, so their threads pile up. */
class UnclosedPools {
    static final ThreadLocal<byte[]> scratch = ThreadLocal.withInitial(() -> new byte[8000]);

    static void leak() throws Exception {
        for (int client = 0; client < 150; client++) {
            ExecutorService workers = Executors.newFixedThreadPool(2);
            for (int i = 0; i < 2; i++) workers.submit(() -> scratch.get().length).get();
        }
    }
}

/** Only a local variable holds a list. */
class LocalRows {
    static class Row { final byte[] cells = new byte[300]; }

    static void drain(CountDownLatch full) {
        List<Row> seen = new ArrayList<>();
        for (int i = 0; i < 15_000; i++) seen.add(new Row());
        full.countDown();
        new Semaphore(0).acquireUninterruptibly();
        System.out.println(seen.size());
    }

    static void leak() throws Exception {
        CountDownLatch full = new CountDownLatch(1);
        Background.start("importer", () -> drain(full));
        full.await();
    }
}

/** Native code makes a global reference to each callback. Needs tests/native/global.c. */
class JniGlobal {
    static class Callback { final byte[] state = new byte[300]; }

    static native void register(Object callback);

    static void leak() {
        System.load(new File("libglobal.so").getAbsolutePath());
        for (int i = 0; i < 12_000; i++) register(new Callback());
    }
}

/** All of a child's output goes to one buffer. */
class OneBuffer {
    static class Child { final ByteArrayOutputStream output = new ByteArrayOutputStream(); }

    static final Child child = new Child();

    static void leak() {
        for (int i = 0; i < 30_000; i++) child.output.write(new byte[128], 0, 128);
    }
}

/** A finalizer waits for ever, so nothing that has one is freed. */
class StuckFinalizer {
    static final Semaphore connection = new Semaphore(0);

    static class Statement {
        final byte[] rows = new byte[500];

        @Override protected void finalize() {
            connection.acquireUninterruptibly();
            rows[0] = 0;
        }
    }

    static void leak() {
        for (int i = 0; i < 9000; i++) Background.sink = new Statement();
        System.gc();
    }
}

/** A native thread has the only reference to some rows, which it replaces five times a second. */
class JniLocal {
    static class Row { final byte[] data = new byte[200]; }

    /** By the second call of `make`, the thread holds the rows of the first. */
    static final CountDownLatch calls = new CountDownLatch(2);

    static native void start();

    static Object make() {
        calls.countDown();
        Row[] rows = new Row[5000];
        for (int i = 0; i < rows.length; i++) rows[i] = new Row();
        return rows;
    }

    static void leak() throws Exception {
        System.load(new File("libglobal.so").getAbsolutePath());
        start();
        calls.await();
    }
}

/** A worker stands in the middle of a static list, which is none the less the field's. */
class HalfWay {
    static class Link {
        Link next;
        final byte[] data = new byte[100];
    }

    static Link head;

    static void leak() throws Exception {
        for (int i = 0; i < 25_000; i++) {
            Link link = new Link();
            link.next = head;
            head = link;
        }
        CountDownLatch there = new CountDownLatch(1);
        Background.start("walker", () -> {
            Link link = head;
            for (int i = 0; i < 10_000; i++) link = link.next;
            there.countDown();
            new Semaphore(0).acquireUninterruptibly();
            System.out.println(link);
        });
        there.await();
    }
}

/** Only soft references keep the pictures. */
class SoftPictures {
    static class Picture { final int[] pixels = new int[10_000]; }

    static final List<SoftReference<Picture>> pictures = new ArrayList<>();

    static void leak() {
        for (int i = 0; i < 80; i++) pictures.add(new SoftReference<>(new Picture()));
    }
}

/** Little in the heap, and much outside it. */
class DirectFrames {
    static final List<ByteBuffer> frames = new ArrayList<>();

    static void leak() {
        for (int i = 0; i < 20; i++) frames.add(ByteBuffer.allocateDirect(1_000_000));
        frames.add(frames.get(0).slice());
    }
}
