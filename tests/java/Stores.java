import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.lang.ref.WeakReference;
import java.lang.reflect.Field;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import sun.misc.Unsafe;

/**
 * Loops with a known number of reference stores. `KIND THREADS COUNT` starts threads and warms them
 * up; an empty line then runs the loop once on each. Both are answered with `ok`. From the first
 * answer until the next command after the second, the program stores no other reference.
 */
public class Stores implements Runnable {
    /** Elements from one card to the next, or to the one after it. */
    static final int CARD = 128;
    static final int COPIED = 37;
    static final byte[] OK = {'o', 'k', '\n'};
    static final FileInputStream IN = new FileInputStream(FileDescriptor.in);
    static final FileOutputStream OUT = new FileOutputStream(FileDescriptor.out);
    static final Unsafe UNSAFE;
    static final long NEXT;

    // Main makes these old with a full collection.
    static final Object OLD = new Object();
    static final Object[] BIG = new Object[4 << 20];
    static final Cell[] OLD_CELLS = new Cell[4096];
    /** The parts of those that no loop has touched yet, so that their cards are clean. */
    static int freshElement, freshCell;

    static final AtomicInteger arrived = new AtomicInteger();
    static volatile int stage;
    /** Reading this in each round keeps C2 from merging the stores of a loop into one. */
    static volatile boolean running = true;
    static volatile long sink;
    static Object nothing, garbage;

    static {
        try {
            Field field = Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            UNSAFE = (Unsafe) field.get(null);
            NEXT = UNSAFE.objectFieldOffset(Cell.class.getDeclaredField("next"));
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static class Cell {
        Object next;
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < OLD_CELLS.length; i++) {
            OLD_CELLS[i] = new Cell();
        }
        System.gc();
        OUT.write(OK);
        byte[] line = new byte[100];
        Thread[] threads = {};
        for (int length; (length = readLine(line)) >= 0; OUT.write(OK)) {
            if (length == 0) {
                advance(1, 2 * threads.length);
                continue;
            }
            stage = 2;
            for (Thread thread : threads) {
                thread.join();
            }
            String[] words = new String(line, 0, length).split(" ");
            threads = new Thread[Integer.parseInt(words[1])];
            arrived.set(stage = 0);
            for (int i = 0; i < threads.length; i++) {
                threads[i] = start(new Stores(words[0], Integer.parseInt(words[2])));
            }
            advance(0, threads.length);
            if (words[0].equals("survivor")) {
                for (WeakReference<Object> canary = new WeakReference<>(new Object()); canary.get() != null; ) {
                    garbage = new byte[8000];
                }
            }
        }
        System.exit(0);
    }

    static Thread start(Stores work) throws Exception {
        if (work.kind.equals("virtual")) {
            return (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work);
        }
        Thread thread = new Thread(work);
        thread.start();
        return thread;
    }

    static int readLine(byte[] line) throws Exception {
        for (int length = 0, next; (next = IN.read()) >= 0; line[length++] = (byte) next) {
            if (next == '\n') {
                return length;
            }
        }
        return -1;
    }

    static void advance(int to, int arrivals) {
        for (stage = to; arrived.get() < arrivals; ) {
            LockSupport.parkNanos(1_000_000);
        }
    }

    static void arriveAndAwait(int next) {
        for (arrived.incrementAndGet(); stage < next; ) {
            LockSupport.parkNanos(2_000_000);
        }
    }

    final String kind;
    final int count;
    final int element;
    final Cell oldCell = OLD_CELLS[freshCell += 64];
    Cell young, neighbour;
    Object[] objects;
    String[] strings;

    Stores(String kind, int count) {
        this.kind = kind;
        this.count = count;
        element = freshElement + CARD;
        freshElement += CARD * (kind.endsWith("card") ? count + 3 : 3);
    }

    @Override
    public void run() {
        young = new Cell();
        neighbour = new Cell();
        objects = new Object[2 * COPIED];
        strings = new String[COPIED];
        java.util.Arrays.fill(objects, "text");
        loop(4, true);
        arriveAndAwait(1);
        loop(count, false);
        arriveAndAwait(2);
    }

    void loop(int n, boolean warmUp) {
        switch (kind) {
            case "young-near": field(young, neighbour, n); break;
            case "young-far": case "survivor": field(young, OLD, n); break;
            case "young-null": field(young, nothing, n); break;
            case "young-element": elements(objects, 0, 0, OLD, n); break;
            case "old-near": elements(BIG, 0, 0, BIG, n); break;
            // The interpreter marks the field's card, and compilers the object's.
            case "old-field": field(oldCell, young, count); break;
            case "old-null": field(oldCell, nothing, n); break;
            case "old-element": elements(BIG, element, 0, young, n); break;
            case "clean-card": elements(BIG, element + (warmUp ? 0 : CARD), warmUp ? 0 : CARD, young, n); break;
            case "dirty-card": elements(BIG, element, CARD, young, count); break;
            case "crowded": sink = crowded(young, OLD, BIG, element, n); break;
            case "copy": copy(objects, 0, objects, COPIED, n); break;
            case "overlapping-copy": copy(objects, 0, objects, 1, n); break;
            case "checked-copy": copy(objects, 0, strings, 0, n); break;
            case "constant-null": constantNull(young, n); break;
            case "null-element": elements(objects, 0, 0, nothing, n); break;
            case "atomic": atomic(young, OLD, n); break;
            case "unescaped": sink = unescaped(OLD, n); break;
            case "virtual":
                for (int part = 0; part < 4; part++) {
                    elements(BIG, element, 0, young, n / 4);
                    Thread.yield();
                }
                break;
            default: throw new AssertionError(kind);
        }
    }

    static void field(Cell cell, Object value, int n) {
        for (int i = 0; i < n && running; i++) {
            cell.next = value;
        }
    }

    static void elements(Object[] array, int first, int step, Object value, int n) {
        for (int i = 0; i < n && running; i++) {
            array[first + i * step] = value;
        }
    }

    /** A quarter of its stores are young. It has more live values than registers, and xors of its own. */
    static long crowded(Cell young, Object old, Object[] array, int at, int n) {
        long a = n, b = at, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, j = 9, k = 10, l = 11, m = 12, p = 13, q = 14;
        for (int i = 0; i < n && running; i++) {
            a ^= b + i; b ^= c + a; c ^= d + b; d ^= e + c; e ^= f + d; f ^= g + e; g ^= h + f;
            if (i % 4 == 0) {
                young.next = old;
            } else {
                array[at] = young;
            }
            h ^= j + g; j ^= k + h; k ^= l + j; l ^= m + k; m ^= p + l; p ^= q + m; q ^= a + p;
        }
        return a + b + c + d + e + f + g + h + j + k + l + m + p + q;
    }

    static void copy(Object[] from, int start, Object[] to, int at, int n) {
        for (int i = 0; i < n && running; i++) {
            System.arraycopy(from, start, to, at, COPIED);
        }
    }

    static void constantNull(Cell cell, int n) {
        for (int i = 0; i < n && running; i++) {
            cell.next = null;
        }
    }

    static void atomic(Cell cell, Object value, int n) {
        for (int i = 0; i < n; i += 2) {
            UNSAFE.getAndSetObject(cell, NEXT, value);
            UNSAFE.compareAndSwapObject(cell, NEXT, value, value);
        }
    }

    static long unescaped(Object value, int n) {
        long same = 0;
        for (int i = 0; i < n && running; i++) {
            Cell cell = new Cell();
            if (i % 3 == 0) {
                cell.next = value;
            }
            same += cell.next == value ? 1 : 0;
        }
        return same;
    }
}
