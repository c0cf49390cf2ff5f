import java.lang.management.ManagementFactory;
import javax.management.ObjectName;

/**
 * The population of `hookspot doctor --self-test`. It prints the JVM's own class histogram and `ready`,
 * and then keeps the collector busy until its input ends.
 *
 * The class files beside this one are from JDK 8: javac -g:none Trial.java
 */
public class Trial {
    static class Item {
        Object next;
        long number;
    }

    /** An array of them is humongous, and so is freed and counted in ways of its own. */
    static final Item[] ITEMS = new Item[300_000];
    /** A JVM with value classes may store these in another way. */
    static final Integer[] BOXES = new Integer[1_000];
    static volatile Object sink;

    /** Keeps young objects hanging from the items, and garbage of every size coming. */
    static void churn() {
        try {
            for (int round = 0; ; round++) {
                for (int i = 0; i < 1_000; i++) sink = new byte[i];
                sink = round % 16 == 0 ? new Object[300_000] : new long[round % 16 * 10_000];
                ITEMS[round % 1_000].next = new byte[100];
                Thread.sleep(2);
            }
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < ITEMS.length; i++) {
            ITEMS[i] = new Item();
            ITEMS[i].next = i % 100 == 0 && i >= 1_000 ? new Item[i % 7] : null;
            sink = new Item();
        }
        for (int i = 0; i < BOXES.length; i++) BOXES[i] = 1_000 + i;
        sink = null;
        System.out.println(ManagementFactory.getPlatformMBeanServer().invoke(
            new ObjectName("com.sun.management:type=DiagnosticCommand"), "gcClassHistogram",
            new Object[] {null}, new String[] {String[].class.getName()}));
        System.out.println("ready");
        Thread churner = new Thread(Trial::churn);
        churner.setDaemon(true);
        churner.start();
        while (System.in.read() >= 0) {}
    }
}
