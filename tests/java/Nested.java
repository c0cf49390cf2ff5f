import java.io.*;
import java.util.*;

/** A map of maps, and a trie whose two kinds of node hold each other. `step` adds to both, and runs a full GC. */
public class Nested {
    static final int LEAVES = 4000;

    static final Map<String, Map<Integer, long[]>> byRegion = new HashMap<>();
    static final Branch trie = new Branch();

    static class Branch {
        final Slot[] slots = new Slot[8];
    }

    static class Slot {
        final long[] leaf = new long[20];
        Branch below;
    }

    /** Each key is added after the keys that its octal digits start with. */
    static void insert(int key) {
        Branch branch = trie;
        String digits = Integer.toOctalString(key);
        for (char digit : digits.substring(0, digits.length() - 1).toCharArray()) {
            Slot slot = branch.slots[digit - '0'];
            if (slot.below == null) slot.below = new Branch();
            branch = slot.below;
        }
        branch.slots[key % 8] = new Slot();
    }

    public static void main(String[] arguments) throws IOException {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (int key = 0; in.readLine() != null; System.out.println("ok")) {
            for (int end = key + LEAVES; key < end; key++) {
                String region = "region-" + key / 100;
                if (!byRegion.containsKey(region)) byRegion.put(region, new HashMap<>());
                byRegion.get(region).put(key, new long[40]);
                insert(key);
            }
            System.gc();
        }
    }
}
