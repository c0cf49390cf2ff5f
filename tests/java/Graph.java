import java.io.*;
import java.lang.ref.*;
import java.util.*;
import java.util.concurrent.*;

/** A known graph of references. Obeys standard input. */
public class Graph {
    static class Base { Object inherited; long filler; }
    static class Session extends Base { byte[] payload = new byte[100]; Shared shared; Session peer; List<String> generic; int number; }
    static class Shared {}
    static class Other {}
    static class Repeated {}
    static class Queued {}
    static class Listed {}
    static class Local {}
    static class OnStack {}
    static class Referent {}
    static class Service { Queue<Queued> queue = new ConcurrentLinkedQueue<>(); }

    static Map<Integer, Session> sessions = new HashMap<>();
    static Map<Integer, Other> others = new HashMap<>();
    static Repeated[] array = new Repeated[1_000];
    static Service service = new Service();
    static List<Listed> deep = new LinkedList<>();
    static ThreadLocal<List<Local>> local = ThreadLocal.withInitial(ArrayList::new);
    static Referent referent = new Referent();
    static Object[] references = {
        new WeakReference<>(referent), new WeakReference<>(referent), new SoftReference<>(referent),
        new PhantomReference<>(referent, null),
    };
    static volatile Object sink;

    public static void main(String[] arguments) throws Exception {
        Shared shared = new Shared();
        for (int i = 0; i < 5_000; i++) {
            Session session = new Session();
            session.shared = shared;
            if (i % 2 == 0) session.inherited = session;
            sessions.put(1_000 + i, session);
        }
        for (int i = 0; i < 3_000; i++) others.put(100_000 + i, new Other());
        Arrays.fill(array, 0, 700, new Repeated());
        for (int i = 0; i < 2_000; i++) service.queue.add(new Queued());
        for (int i = Integer.parseInt(arguments[0]); i > 0; i--) deep.add(new Listed());
        for (int i = 0; i < 400; i++) local.get().add(new Local());
        List<OnStack> onStack = new ArrayList<>();
        for (int i = 0; i < 300; i++) onStack.add(new OnStack());

        System.out.println("ready");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String command; (command = in.readLine()) != null; System.out.println("ok")) {
            if (command.equals("gc")) System.gc();
            if (command.equals("churn")) {
                Thread churner = new Thread(Graph::churn);
                churner.setDaemon(true);
                churner.start();
            }
        }
        sink = onStack;
    }

    /** Keeps the head of the deep list young, and young GCs coming. */
    static void churn() {
        while (true) {
            deep.add(0, deep.remove(0));
            deep.add(deep.remove(deep.size() - 1));
            for (int i = 0; i < 200; i++) sink = new byte[1_000];
        }
    }
}
