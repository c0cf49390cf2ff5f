import java.io.InputStream;
import java.lang.ref.SoftReference;
import java.util.ArrayList;
import java.util.List;

/**
 * Four class loaders, each with 6 MB in a static field. The first is `listed`. The second is kept only by the JVM,
 * because a class of a live loader has resolved one of its classes. The third is held softly, and the fourth, which
 * `drop` adds, not at all. It also leaves garbage between lasting objects, which a full GC may keep as fillers.
 */
public class Plugins {
    public static class Listed { static byte[] data = new byte[6_000_000]; }
    public static class Imported { public static byte[] data = new byte[6_000_000]; }
    public static class Cached { static byte[] data = new byte[6_000_000]; }
    public static class Dropped { static byte[] data = new byte[6_000_000]; }

    public static class Importer implements Runnable {
        public void run() { Imported.data[0] = 1; }
    }

    /** It defines one class, and asks its `exporter` for any other of these. */
    static class Loader extends ClassLoader {
        final String own;
        Loader exporter;

        Loader(String own) {
            super(null);
            this.own = "Plugins$" + own;
        }

        protected Class<?> findClass(String name) throws ClassNotFoundException {
            if (!name.equals(own)) return exporter.loadClass(name);
            try (InputStream in = Plugins.class.getResourceAsStream(name + ".class")) {
                byte[] bytes = new byte[4096];
                int length = 0;
                for (int read; (read = in.read(bytes, length, bytes.length - length)) > 0; ) length += read;
                return defineClass(name, bytes, 0, length);
            } catch (java.io.IOException cause) {
                throw new ClassNotFoundException(name, cause);
            }
        }

        Object instance() throws Exception { return Class.forName(own, true, this).getConstructor().newInstance(); }
    }

    static final List<Object> listed = new ArrayList<>();
    static Runnable importer;
    static SoftReference<Object> cached;
    static Object[] sparse = new Object[2000];

    static void load() throws Exception {
        listed.add(new Loader("Listed").instance());
        Loader importing = new Loader("Importer");
        importing.exporter = new Loader("Imported");
        importer = (Runnable) importing.instance();
        importer.run();
        importing.exporter = null;
        cached = new SoftReference<>(new Loader("Cached").instance().getClass());
        if (Boolean.getBoolean("drop")) new Loader("Dropped").instance();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < sparse.length; i++) sparse[i] = new long[i % 2 == 0 ? 2 : 125];
        System.gc();
        for (int i = 1; i < sparse.length; i += 2) sparse[i] = null;
        load();
        System.out.println("ready");
        System.in.read();
    }
}
