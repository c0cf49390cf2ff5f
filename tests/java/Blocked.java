import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.DatagramPacket;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketAddress;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;

/** Threads that block for an hour on the program's own sockets. Each line of input lists those that ended. */
public class Blocked {
    static final int HOUR = 3_600_000;
    static final List<Object> kept = new ArrayList<>();
    static final List<Thread> threads = new ArrayList<>();
    static final List<String> ended = new CopyOnWriteArrayList<>();

    static void block(String name, Callable<?> call) {
        Thread thread = new Thread(() -> {
            try {
                ended.add(name + " returned " + call.call());
            } catch (Exception e) {
                ended.add(name + " threw " + e);
            }
        });
        thread.setDaemon(true);
        thread.start();
        threads.add(thread);
    }

    static SocketChannel connecting(SocketAddress address) throws Exception {
        SocketChannel channel = SocketChannel.open();
        channel.configureBlocking(false);
        channel.connect(address);
        channel.configureBlocking(true);
        return channel;
    }

    public static void main(String[] args) throws Exception {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        ServerSocket full = new ServerSocket(0, 1, loopback), silent = new ServerSocket(0, 50, loopback);
        kept.add(full);
        kept.add(silent);
        SocketAddress busy = full.getLocalSocketAddress();
        // With its backlog filled, a server answers no further connection.
        for (int i = 0; i < 4; i++) {
            kept.add(connecting(busy));
        }

        block("finishConnect", () -> connecting(busy).finishConnect());
        block("connect", () -> SocketChannel.open(busy));
        block("select", () -> Selector.open().select());
        block("timed select", () -> Selector.open().select(HOUR));
        block("read", () -> {
            Socket socket = SocketChannel.open(silent.getLocalSocketAddress()).socket();
            socket.setSoTimeout(HOUR);
            return socket.getInputStream().read();
        });
        block("receive", () -> {
            DatagramSocket socket = new DatagramSocket(0, loopback);
            socket.setSoTimeout(HOUR);
            socket.receive(new DatagramPacket(new byte[1], 1));
            return null;
        });
        Thread.sleep(300);
        System.out.println("ready");

        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (input.readLine() != null) {
            for (Thread thread : threads) {
                thread.join(20);
            }
            System.out.println("ok " + ended);
        }
    }
}
