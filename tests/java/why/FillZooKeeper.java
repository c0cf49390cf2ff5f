import java.util.*;
import org.apache.zookeeper.*;

/**
 * Fills the ZooKeeper at the address of the first argument with about as many nodes as the second says. It watches those under
 * /config, owns those under /members, prints the server's own counts, and stays connected.
 */
public class FillZooKeeper {
    static Op create(String path, int bytes, CreateMode mode) {
        return Op.create(path, new byte[bytes], ZooDefs.Ids.OPEN_ACL_UNSAFE, mode);
    }

    public static void main(String[] args) throws Exception {
        int all = Integer.parseInt(args[1]);
        ZooKeeper zk = new ZooKeeper(args[0], 40_000, event -> {});
        String[] trees = {"/jobs/export", "/jobs/import", "/config", "/members"};
        int[] percent = {70, 10, 12, 8};
        zk.multi(List.of(create("/jobs", 0, CreateMode.PERSISTENT)));
        Random random = new Random(26);
        for (int t = 0; t < trees.length; t++) {
            List<Op> ops = new ArrayList<>(List.of(create(trees[t], 0, CreateMode.PERSISTENT)));
            CreateMode mode = t == 3 ? CreateMode.EPHEMERAL : CreateMode.PERSISTENT;
            for (int made = 0; made < all * percent[t] / 100; made += 50) {
                String parent = trees[t] + "/" + new UUID(random.nextLong(), random.nextLong());
                ops.add(create(parent, 0, CreateMode.PERSISTENT));
                for (int i = 0; i < 49; i++) ops.add(create(parent + "/task-" + i, 50 + random.nextInt(300), mode));
                zk.multi(ops);
                ops.clear();
                if (t == 2) for (int i = 0; i < 49; i++) zk.getData(parent + "/task-" + i, true, null, null);
            }
        }
        System.out.println("/ " + zk.getAllChildrenNumber("/"));
        for (String tree : trees) System.out.println(tree + " " + zk.getAllChildrenNumber(tree));
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
