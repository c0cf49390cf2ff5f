import java.io.*;
import java.net.Socket;
import java.sql.*;
import java.util.Arrays;
import java.util.Scanner;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/**
 * Clients of H2Server or WebShop. Arguments: H2 or Tomcat, and the port.
 *
 * They first fill the server, and then go as fast as they can, until `rate N` gives each request a time
 * at which it is due. Latency counts from then, so a stall is charged to every request that it held up.
 * `end` answers with the requests a second since `begin`, and the 99.9th percentile in milliseconds.
 */
public class Load {
    static final int CLIENTS = 4, ROWS = 100_000, SESSIONS = 10_000;
    static final int[] microseconds = new int[1 << 20];
    static final AtomicInteger answered = new AtomicInteger();
    static volatile long gap;

    interface Client {
        void request() throws Exception;
    }

    public static void main(String[] arguments) throws Exception {
        int port = Integer.parseInt(arguments[1]);
        for (int i = 0; i < CLIENTS; i++) {
            Client client = arguments[0].equals("H2") ? database(port, i) : new Visitor(port);
            int number = i;
            new Thread(() -> run(client, number)).start();
        }
        System.out.println("ready");
        long begin = 0;
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
            String[] words = input.nextLine().split(" ");
            String answer = "ok";
            if (words[0].equals("rate")) {
                gap = CLIENTS * 1_000_000_000L / Integer.parseInt(words[1]);
            } else if (words[0].equals("begin")) {
                answered.set(0);
                begin = System.nanoTime();
            } else {
                int count = answered.get();
                answer += " " + count * 1e9 / (System.nanoTime() - begin) + " " + (gap == 0 ? 0 : percentile(count));
            }
            System.out.println(answer);
        }
        Runtime.getRuntime().halt(0);
    }

    static double percentile(int count) {
        int[] sorted = Arrays.copyOf(microseconds, count);
        Arrays.sort(sorted);
        return sorted[(int) Math.ceil(count * 0.999) - 1] / 1e3;
    }

    static void run(Client client, int number) {
        try {
            while (gap == 0) {
                client.request();
                answered.incrementAndGet();
            }
            for (long due = (System.nanoTime() / gap + 1) * gap + gap * number / CLIENTS; ; due += gap) {
                while (System.nanoTime() < due) LockSupport.parkNanos(due - System.nanoTime());
                client.request();
                microseconds[answered.getAndIncrement() % microseconds.length] = (int) ((System.nanoTime() - due) / 1000);
            }
        } catch (Exception e) {
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    static int random(int bound) {
        return ThreadLocalRandom.current().nextInt(bound);
    }

    /** A request changes a row of the client's own table, and reads the twenty before it. */
    static Client database(int port, int number) throws SQLException {
        Connection connection = DriverManager.getConnection("jdbc:h2:tcp://127.0.0.1:" + port + "/mem:load");
        String table = "orders" + number;
        connection.createStatement().execute("create table " + table + "(id int primary key, amount bigint, note varchar(100))"
                + " as select x, x, 'an order worth ' || x from system_range(0, " + ROWS / CLIENTS + ")");
        PreparedStatement write = connection.prepareStatement("update " + table + " set amount = ?1, note = 'an order worth ' || ?1 where id = ?2");
        PreparedStatement read = connection.prepareStatement("select * from " + table + " where id between ?1 - 20 and ?1 order by note");
        return () -> {
            int id = random(ROWS / CLIENTS);
            write.setLong(1, random(1_000_000));
            write.setInt(2, id);
            write.executeUpdate();
            read.setInt(1, id);
            try (ResultSet rows = read.executeQuery()) {
                if (!rows.next()) throw new IllegalStateException("row " + id + " is gone");
            }
        };
    }

    /** A request fetches a page in one of the visitor's sessions, which replaces the cart there. */
    static class Visitor implements Client {
        final int port;
        final String[] sessions = new String[SESSIONS / CLIENTS];
        final byte[] page = new byte[1 << 14];
        Socket socket;

        Visitor(int port) throws IOException {
            this.port = port;
            for (int i = 0; i < sessions.length; i++) sessions[i] = field(get("none"), "JSESSIONID=", ';');
        }

        public void request() throws IOException {
            get(sessions[random(sessions.length)]);
        }

        /** Gives the head of the response. */
        String get(String session) throws IOException {
            if (socket == null) socket = new Socket("127.0.0.1", port);
            socket.getOutputStream().write(("GET /shop/ HTTP/1.1\r\nHost: shop\r\nCookie: JSESSIONID=" + session + "\r\n\r\n").getBytes());
            int read = socket.getInputStream().read(page);
            String head = new String(page, 0, Math.min(read, 300), "ISO-8859-1");
            if (!head.startsWith("HTTP/1.1 200")) throw new IOException(head);
            int length = head.indexOf("\r\n\r\n") + 4 + Integer.parseInt(field(head, "Content-Length: ", '\r'));
            new DataInputStream(socket.getInputStream()).readFully(page, read, length - read);
            if (head.contains("Connection: close")) {
                socket.close();
                socket = null;
            }
            return head;
        }

        static String field(String head, String label, char end) {
            int start = head.indexOf(label) + label.length();
            return head.substring(start, head.indexOf(end, start));
        }
    }
}
