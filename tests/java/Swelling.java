import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Keeps as many map entries as its argument says, and says `ready`. Then it obeys each line with `ok`:
 * `gc`, or `take N`, which keeps N megabytes more at about 600 MB a second.
 */
public class Swelling {
    static final Map<Integer, byte[]> MAP = new HashMap<>();
    static final List<byte[]> TAKEN = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        for (int key = Integer.parseInt(args[0]); key > 0; key--) {
            MAP.put(key, new byte[40]);
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; System.out.println("ok")) {
            if (line.equals("gc")) {
                System.gc();
                continue;
            }
            for (int megabytes = Integer.parseInt(line.substring(5)); megabytes > 0; megabytes--) {
                for (int block = 0; block < 100; block++) {
                    TAKEN.add(new byte[10_000]);
                }
                Thread.sleep(1);
            }
        }
    }
}
