import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The program behind `hookspot demo`. It serves some visitors for each line of its input.
 *
 * The class files beside this one are built into hookspot, as a JRE has no compiler. After a
 * change, remake them with JDK 8's `javac Shop.java`.
 */
public class Shop {
    static class Session {
        final String user;
        final byte[] basket = new byte[400];

        Session(String user) {
            this.user = user;
        }
    }

    /** Larger than the leak, and innocent. */
    static final List<long[]> catalogue = new ArrayList<>();
    /** The leak: nothing removes a session that is not logged out. */
    static final Map<String, Session> sessions = new HashMap<>();

    public static void main(String[] args) throws Exception {
        for (int product = 0; product < 20_000; product++) {
            catalogue.add(new long[100]);
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        int visitor = 0;
        do {
            for (int end = visitor + 10_000; visitor < end; visitor++) {
                String user = "visitor-" + visitor;
                sessions.put(user, new Session(user));
                if (visitor % 4 != 0) {
                    sessions.remove(user);
                }
            }
            System.out.println("served");
        } while (input.readLine() != null);
    }
}
