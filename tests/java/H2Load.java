import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Random;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Load for an H2 server. `load CONNECTIONS TRANSACTIONS` starts a round and `stop` cuts it short.
 * Each round ends with `done TRANSACTIONS NANOSECONDS CHECKSUM`.
 */
public class H2Load {
    static final int ROWS = 2000;
    static final int RANGE = 50;
    static String url;
    static volatile boolean stopped;

    public static void main(String[] args) throws Exception {
        url = "jdbc:h2:tcp://127.0.0.1:" + args[0] + "/mem:load;DB_CLOSE_DELAY=-1";
        Class.forName("org.h2.Driver");
        DriverManager.getConnection(url).close();
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            stopped = words[0].equals("stop");
            if (!stopped) {
                round(Integer.parseInt(words[1]), Integer.parseInt(words[2]));
            }
        }
        System.exit(0);
    }

    static void round(int connections, int transactions) {
        AtomicInteger running = new AtomicInteger(connections);
        AtomicLong done = new AtomicLong();
        AtomicLong checksum = new AtomicLong();
        long start = System.nanoTime();
        for (int i = 0; i < connections; i++) {
            int table = i;
            new Thread(() -> {
                try (Connection connection = DriverManager.getConnection(url)) {
                    checksum.addAndGet(work(connection, table, transactions, done));
                } catch (SQLException | RuntimeException e) {
                    e.printStackTrace();
                    System.exit(1);
                }
                if (running.decrementAndGet() == 0) {
                    System.out.println("done " + done + " " + (System.nanoTime() - start) + " " + checksum);
                }
            }).start();
        }
    }

    /** Each connection has a table of its own, so what it reads does not depend on timing. */
    static long work(Connection connection, int table, int transactions, AtomicLong done) throws SQLException {
        String name = "orders" + table;
        connection.createStatement().execute("create table if not exists " + name
                + "(id int primary key, amount bigint, note varchar(100))");
        connection.setAutoCommit(false);
        PreparedStatement write = connection.prepareStatement("merge into " + name + " values (?, ?, ?)");
        PreparedStatement read = connection.prepareStatement(
                "select amount, note from " + name + " where id between ? and ? order by note, id");
        Random random = new Random(table);
        long checksum = 0;
        for (int i = 0; i < transactions && !stopped; i++) {
            int id = random.nextInt(ROWS);
            long amount = random.nextInt(1_000_000);
            write.setInt(1, id);
            write.setLong(2, amount);
            write.setString(3, note(amount));
            write.executeUpdate();
            read.setInt(1, id - RANGE);
            read.setInt(2, id);
            try (ResultSet rows = read.executeQuery()) {
                while (rows.next()) {
                    if (!rows.getString(2).equals(note(rows.getLong(1)))) {
                        throw new IllegalStateException("a row of " + name + " is damaged");
                    }
                    checksum = checksum * 31 + rows.getLong(1);
                }
            }
            connection.commit();
            done.incrementAndGet();
        }
        return checksum;
    }

    static String note(long amount) {
        return "an order worth " + amount;
    }
}
