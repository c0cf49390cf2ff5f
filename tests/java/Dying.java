import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Runs out of heap at once. Argument: the size of the arrays that it keeps, or 0 for one that doubles. */
public class Dying {
    static final List<byte[]> kept = new ArrayList<>();
    static byte[] buffer = new byte[1 << 20];

    public static void main(String[] arguments) {
        int size = Integer.parseInt(arguments[0]);
        try {
            while (size > 0) kept.add(new byte[size]);
            while (true) buffer = Arrays.copyOf(buffer, 2 * buffer.length);
        } catch (OutOfMemoryError e) {
            kept.clear();
            System.out.println("out of memory");
        }
    }
}
