import java.io.*;
import java.sql.*;
import java.util.*;

/**
 * A JDBC client that plants a leak in an H2 server: a stored function that the server runs, and
 * that remembers every argument. Each line of input calls it 2,000 times.
 */
public class LeakyFunction {
    static final Map<Long, Call> seen = new HashMap<>();

    static class Call {
        final String argument;

        Call(String argument) {
            this.argument = argument;
        }
    }

    public static synchronized int audit(String argument) {
        seen.put((long) seen.size(), new Call(argument));
        return seen.size();
    }

    public static void main(String[] port) throws Exception {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        String url = "jdbc:h2:tcp://127.0.0.1:" + port[0] + "/mem:audit";
        try (Connection connection = DriverManager.getConnection(url); Statement sql = connection.createStatement()) {
            sql.execute("CREATE ALIAS AUDIT FOR 'LeakyFunction.audit'");
            while (in.readLine() != null) {
                sql.executeQuery("SELECT MAX(AUDIT(REPEAT('x', 200) || X)) FROM SYSTEM_RANGE(1, 2000)").close();
                System.out.println("ok");
            }
        }
    }
}
