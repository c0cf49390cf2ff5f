import java.io.*;
import java.util.*;

/** A map of small records, five objects an entry. Arguments: objects, order, extra classes. */
public class Population {
    static class Record { String name; long number; }
    public static class Template { public Object field = this; }

    static class Many extends ClassLoader {
        Object define(byte[] code) throws Exception {
            return defineClass(null, code, 0, code.length).getConstructor().newInstance();
        }
    }

    static Map<Integer, Record> map;
    static List<Object> classes = new ArrayList<>();

    static Record record(int number, String name) {
        Record record = new Record();
        record.number = number;
        record.name = name;
        return record;
    }

    /** Each part is made in an order of its own, so that every reference leads far away. */
    static void shuffled(int entries) {
        Random random = new Random(1);
        Integer[] keys = new Integer[entries];
        String[] names = new String[entries];
        Record[] records = new Record[entries];
        for (int k = 0, n = 0, r = 0; k + n + r < 3 * entries; ) {
            int part = random.nextInt(3);
            if (part == 0 && k < entries) keys[k] = 1_000 + k++;
            if (part == 1 && n < entries) names[n] = Integer.toString(n++);
            if (part == 2 && r < entries) records[r] = record(r++, null);
        }
        for (int i = 0; i < 3; i++) System.gc();
        for (Object[] part : new Object[][] {keys, names, records}) Collections.shuffle(Arrays.asList(part), random);
        for (int i = 0; i < entries; i++) {
            records[i].name = names[i];
            map.put(keys[i], records[i]);
        }
    }

    static void defineClasses(int count) throws Exception {
        byte[] bytes;
        try (InputStream in = Population.class.getResourceAsStream("Population$Template.class")) {
            new DataInputStream(in).readFully(bytes = new byte[in.available()]);
        }
        Many loader = new Many();
        for (int i = 0; i < count; i++) {
            String name = String.format("com/example/gen/Service%018d", i);
            String code = new String(bytes, "ISO-8859-1").replace("\0\23Population$Template", "\0" + (char) name.length() + name);
            classes.add(loader.define(code.getBytes("ISO-8859-1")));
        }
    }

    static volatile int spinners;

    /** Keeps so many threads busy. */
    static void spin(int count) {
        spinners = count;
        for (int i = 0; i < count; i++) new Thread(() -> { while (spinners > 0) {} }).start();
    }

    public static void main(String[] arguments) throws Exception {
        int entries = Integer.parseInt(arguments[0]) / 5;
        map = new HashMap<>(entries * 4 / 3 + 1);
        if (arguments[1].equals("shuffled")) shuffled(entries);
        else for (int i = 0; i < entries; i++) map.put(1_000 + i, record(i, Integer.toString(i)));
        defineClasses(Integer.parseInt(arguments[2]));
        System.out.println("ready");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            if (line.equals("gc")) System.gc();
            else spin(Integer.parseInt(line));
            System.out.println("ok");
        }
    }
}
