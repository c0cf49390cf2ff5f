import java.lang.reflect.Field;
import java.util.Random;

/** Fills so many MB of native blocks of a size, each with so many pointers: to the last one, and to recent ones. */
public class Filled {
    static long last;

    public static void main(String[] arguments) throws Exception {
        Field field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        sun.misc.Unsafe unsafe = (sun.misc.Unsafe) field.get(null);
        int size = Integer.parseInt(arguments[1]), pointers = Integer.parseInt(arguments[2]);
        long[] recent = new long[1000];
        Random random = new Random(1);
        for (long i = 0, count = Long.parseLong(arguments[0]) * 1_000_000 / size; i < count; i++) {
            long block = unsafe.allocateMemory(size);
            unsafe.setMemory(block, size, (byte) 7);
            for (int at = 0; at < pointers; at++) unsafe.putLong(block + 8 * at, at == 0 ? last : recent[random.nextInt(1000)]);
            last = recent[(int) (i % 1000)] = block;
        }
        System.out.println("ready");
        while (System.in.read() >= 0) {}
    }
}
