import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.zip.Deflater;
import sun.misc.Unsafe;

/** Leaks outside the heap in the ways that its arguments name, each 50 times a second. */
public class Spilling {
    static class Image {
        final long pixels = touched(80_000);
    }

    static final List<Image> images = new ArrayList<>();
    static final byte[] page = new byte[70_000];
    static Unsafe unsafe;

    static long touched(int bytes) {
        long address = unsafe.allocateMemory(bytes);
        unsafe.setMemory(address, bytes, (byte) 1);
        return address;
    }

    static void kept() { images.add(new Image()); }

    static void lost() { touched(100_000); }

    static void honest() { unsafe.freeMemory(touched(100_000)); }

    static void unclosed() {
        Deflater deflater = new Deflater(1);
        deflater.setInput(page);
        deflater.deflate(new byte[100]);
    }

    public static void main(String[] ways) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        for (String way : ways) {
            for (int i = 0; way.equals("unclosed") && i < 400; i++) unclosed();
            Background.start(way, () -> {
                for (long next = System.nanoTime(); ; LockSupport.parkNanos((next += 20_000_000) - System.nanoTime())) {
                    if (way.equals("kept")) kept();
                    if (way.equals("lost")) lost();
                    if (way.equals("honest")) honest();
                    if (way.equals("unclosed")) unclosed();
                }
            });
        }
        Background.serve();
    }
}
