import java.util.Random;

/** Has so many references that its graph is large. After a line of input it runs one full GC. */
public class Crowd {
    static final Object[][] members = new Object[200_000][24];

    public static void main(String[] arguments) throws Exception {
        Random random = new Random(1);
        for (Object[] member : members) {
            for (int i = 0; i < member.length; i++) member[i] = members[random.nextInt(members.length)];
        }
        System.out.println("ready");
        System.in.read();
        System.out.println("collecting");
        System.gc();
        System.out.println("ok");
        while (System.in.read() >= 0) {}
    }
}
