import java.sql.Connection;
import java.sql.DriverManager;

/** Runs a query on H2's server that keeps a row for each of endless groups. Argument: the port. */
public class Grouping {
    public static void main(String[] arguments) throws Exception {
        String url = "jdbc:h2:tcp://127.0.0.1:" + arguments[0] + "/mem:groups";
        try (Connection connection = DriverManager.getConnection(url)) {
            connection.createStatement().execute(
                "SELECT X, COUNT(*), MAX(X), SUM(X) FROM SYSTEM_RANGE(1, 1000000000) GROUP BY X * 7, X");
        } catch (Exception | Error expected) {
            System.out.println("failed " + expected.getClass());
        }
    }
}
