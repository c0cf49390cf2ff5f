import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.util.Arrays;
import java.util.Random;
import java.util.Scanner;
import java.util.concurrent.locks.LockSupport;

/**
 * A steady, healthy program. It keeps `lasting` MB for ever, and `young` kB of nodes that die young, of which it
 * makes `nodes` MB a second, besides `garbage` MB. They are in a `ring`, in a `chain`, or in a ring that only a
 * `local` variable has. A node of the chain that is promoted drags all later ones after it.
 *
 * With `litter` it instead stores all over some old cells as fast as it can, and fills eden with numbers that look like references.
 *
 * It answers any line with the bytes in the old generation.
 */
public class Youth {
    /** With its array it has 256 bytes, where references have 4 and headers 12. */
    static final class Node {
        final byte[] data = new byte[216];
        Node next;
    }

    static final class Cell {
        Object next, young;
    }

    static final int PER_MB = 4096;
    static Node[][] lasting, ring;
    static Node head, tail;
    static volatile Object sink;

    static void work(String shape, int count) {
        Node[][] slots = new Node[count / 1024 + 1][shape.equals("chain") ? 0 : 1024];
        if (shape.equals("ring")) ring = slots;
        double nodes = Integer.getInteger("nodes") * PER_MB / 1e9, garbage = Integer.getInteger("garbage") * 1024 / 1e9;
        long start = System.nanoTime();
        for (long made = 0, wasted = 0; ; LockSupport.parkNanos(500_000)) {
            long time = System.nanoTime() - start;
            for (long most = Math.min(made + PER_MB, (long) (time * nodes)); made < most; made++) {
                Node node = new Node();
                if (!shape.equals("chain")) {
                    slots[(int) (made % count) / 1024][(int) (made % count) % 1024] = node;
                } else {
                    if (tail == null) head = node;
                    else tail.next = node;
                    tail = node;
                    if (made >= count) head = head.next;
                }
                if (made == count) System.out.println("ready");
            }
            for (long most = Math.min(wasted + PER_MB, (long) (time * garbage)); wasted < most; wasted++) sink = new byte[1008];
        }
    }

    static void litter(Cell[] cells) {
        Random random = new Random(1);
        System.out.println("ready");
        while (true) {
            int[] numbers = new int[200];
            Arrays.fill(numbers, -8 * (1 + random.nextInt(1 << 25)));
            sink = numbers;
            cells[random.nextInt(cells.length)].next = cells[random.nextInt(cells.length)];
            if (random.nextInt(4) == 0) cells[random.nextInt(5000) * (cells.length / 5000)].young = new Object[] {new Cell()};
        }
    }

    static long oldBytes() {
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getName().contains("Old")) return pool.getUsage().getUsed();
        }
        return 0;
    }

    public static void main(String[] arguments) {
        Scanner input = new Scanner(System.in);
        oldBytes();
        lasting = new Node[Integer.getInteger("lasting")][];
        for (int i = 0; i < lasting.length; i++) {
            lasting[i] = new Node[PER_MB - 64];
            for (int j = 0; j < lasting[i].length; j++) lasting[i][j] = new Node();
        }
        Cell[] cells = new Cell[Integer.getInteger("cells", 0)];
        Arrays.setAll(cells, index -> new Cell());
        System.gc();
        Runnable work = () -> work(arguments[0], Integer.getInteger("young") * 4);
        new Thread(arguments[0].equals("litter") ? () -> litter(cells) : work, "worker").start();
        for (; input.hasNextLine(); input.nextLine()) System.out.println("ok " + oldBytes());
        Runtime.getRuntime().halt(0);
    }
}
