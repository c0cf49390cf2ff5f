import java.util.*;

/** Maps of two arrays: more small ones than a sample has keys, and one whose keys share a few values. */
public class Tables {
    static final class Table {
        final long[] keys;
        final Object[] values;
        Table(int size) { keys = new long[size]; values = new Object[size]; }
    }

    static final class Session { final Table attributes = new Table(2); }

    static final List<Session> sessions = new ArrayList<>();
    static final Table shared = new Table(30_000);

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 50_000; i++) {
            Session session = new Session();
            session.attributes.keys[1] = 7;
            session.attributes.values[1] = new byte[200];
            sessions.add(session);
        }
        Object[] values = {new byte[2_000_000], new byte[2_000_000]};
        for (int i = 0; i < shared.keys.length; i++) {
            shared.keys[i] = i;
            shared.values[i] = values[i % 2];
        }
        values = null;
        System.out.println("ready");
        while (System.in.read() >= 0) {}
    }
}
