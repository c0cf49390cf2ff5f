import java.io.File;
import java.util.*;
import org.graalvm.visualvm.lib.jfluid.heap.*;

/** Prints what VisualVM's heap library finds in a heap dump of `Estate`. */
public class Retained {
    public static void main(String[] arguments) throws Exception {
        Heap heap = HeapFactory.createHeap(new File(arguments[0]));
        System.out.println("objects " + heap.getSummary().getTotalLiveInstances());
        heap.getSystemProperties();
        for (String name : Arrays.asList("Estate$Ledger", "Estate$Archive", "Estate$Mailbox", "Estate$Scratch")) {
            System.out.println("retained " + name + " " + heap.getJavaClassByName(name).getInstances().get(0).getRetainedSize());
        }
        Instance scratch = heap.getJavaClassByName("Estate$Scratch").getInstances().get(0);
        for (GCRoot root : heap.getGCRoots(scratch)) {
            if (!(root instanceof JavaFrameGCRoot)) continue;
            ThreadObjectGCRoot thread = ((JavaFrameGCRoot) root).getThreadGCRoot();
            int depth = ((JavaFrameGCRoot) root).getFrameNumber();
            Instance name = (Instance) thread.getInstance().getValueOfField("name");
            StringBuilder text = new StringBuilder();
            for (String unit : ((PrimitiveArrayInstance) name.getValueOfField("value")).getValues()) {
                text.append(unit.length() == 1 ? unit.charAt(0) : (char) Integer.parseInt(unit));
            }
            System.out.println("local " + text + " " + (depth < 0 ? "?" : thread.getStackTrace()[depth].getMethodName()));
        }
        System.out.println("done");
    }
}
