import java.util.*;
import java.util.zip.Deflater;

/** Each line has it drop so many `deflaters` or HTTP `clients` without closing them, or keep some that it is `using`. */
public class Unclosed {
    static Deflater used() {
        Deflater deflater = new Deflater();
        deflater.setInput(new byte[70_000]);
        deflater.deflate(new byte[1000]);
        return deflater;
    }

    /** They are in use and are ended, all the time. */
    static void use(int count) {
        Deque<Deflater> open = new ArrayDeque<>();
        for (int i = 0; i < count; i++) open.add(used());
        Thread user = new Thread(() -> {
            for (;; java.util.concurrent.locks.LockSupport.parkNanos(5_000_000)) {
                open.add(used());
                open.remove().end();
            }
        });
        user.setDaemon(true);
        user.start();
    }

    public static void main(String[] arguments) throws Exception {
        for (Scanner input = new Scanner(System.in); input.hasNext(); System.out.println("ok")) {
            String what = input.next();
            int count = input.nextInt();
            if (what.equals("using")) use(count);
            for (int i = 0; what.equals("deflaters") && i < count; i++) used();
            for (int i = 0; what.equals("clients") && i < count; i++) Class.forName("java.net.http.HttpClient").getMethod("newHttpClient").invoke(null);
        }
    }
}
