import java.io.RandomAccessFile;
import java.lang.management.*;
import java.nio.*;
import java.nio.channels.FileChannel;
import java.util.*;
import java.util.concurrent.Semaphore;

/** Takes memory of the kind that each line asks for. Sizes are in MiB. */
public class Resident {
    static final int MIB = 1 << 20;
    static final sun.misc.Unsafe UNSAFE = unsafe();
    static final List<Object> kept = new ArrayList<>();
    static volatile Object garbage;

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNext(); ) {
            System.out.println("ok " + obey(input.next(), input));
        }
        System.exit(0);
    }

    static Object obey(String command, Scanner input) throws Exception {
        switch (command) {
            case "live":
                for (int left = input.nextInt() * 1024; left > 0; left--) kept.add(new byte[1008]);
                return "";
            case "garbage":
                for (int left = input.nextInt() * 1024; left > 0; left--) garbage = new byte[1008];
                return "";
            case "direct":
                kept.add(ByteBuffer.allocateDirect(input.nextInt() * MIB));
                return ManagementFactory.getPlatformMXBeans(BufferPoolMXBean.class).stream()
                    .filter(pool -> pool.getName().equals("direct")).findAny().get().getTotalCapacity();
            case "file":
                try (RandomAccessFile file = new RandomAccessFile("mapped", "rw")) {
                    MappedByteBuffer buffer = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, input.nextInt() * MIB);
                    for (int at = 0; at < buffer.capacity(); at += 4096) buffer.put(at, (byte) 1);
                    return kept.add(buffer);
                }
            case "fragments":
                return fragments(input.nextInt(), input.nextInt(), input.nextInt());
            case "arenas":
                return arenas(input.nextInt(), input.nextInt());
            case "leak":
                for (int rate = input.nextInt(); ; Thread.sleep(20)) allocate(rate * MIB / 50);
            default:
                throw new IllegalArgumentException(command);
        }
    }

    /** Fills `size` with blocks of so many bytes, and frees all but one in `every`. Gives the bytes that it freed. */
    static long fragments(int size, int bytes, int every) {
        long[] blocks = new long[(int) ((long) size * MIB / bytes)];
        for (int i = 0; i < blocks.length; i++) blocks[i] = allocate(bytes);
        Random random = new Random(1);
        long freed = 0;
        for (long block : blocks) {
            if (random.nextInt(every) != 0) {
                UNSAFE.freeMemory(block);
                freed += bytes;
            }
        }
        return freed;
    }

    /** Threads use `size` each in turn, and free it but for a block at the top of their arena. */
    static long arenas(int threads, int size) throws Exception {
        Semaphore done = new Semaphore(0);
        for (int i = 0; i < threads; i++) {
            new Thread(() -> {
                long[] blocks = new long[size * MIB / 60000];
                for (int at = 0; at < blocks.length; at++) blocks[at] = allocate(60000);
                allocate(60000);
                for (long block : blocks) UNSAFE.freeMemory(block);
                done.release();
                new Semaphore(0).acquireUninterruptibly();
            }).start();
            done.acquire();
        }
        return (long) threads * size * MIB;
    }

    static long allocate(int bytes) {
        long block = UNSAFE.allocateMemory(bytes);
        UNSAFE.setMemory(block, bytes, (byte) 7);
        return block;
    }

    static sun.misc.Unsafe unsafe() {
        try {
            java.lang.reflect.Field field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            return (sun.misc.Unsafe) field.get(null);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }
}
