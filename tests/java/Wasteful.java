import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.*;
import java.util.concurrent.*;

/**
 * Has waste of each kind, and a `Frugal` part that has none. It says `ready`, and then takes the name
 * of a plant, applies the cure that `hookspot waste` gives for it, and says `ok`.
 */
public class Wasteful {
    static final int COUNT = 20_000;
    static final String SECRET = "the customer's country is ";

    static class Customer { String country; }
    static class Image { byte[] pixels; }
    static class Order { Map<String, String> notes; Collection<Object> tags; }
    static class Basket { ArrayList<Object> items; }
    static class Shelf { Map<Object, Object> places; }
    static class Row { Object[] cells; }
    static class Socket { byte[] bytes; }
    static class Reading { Long value; Double level; }
    static class PlainReading { long value; double level; }
    static class Route { List<Object> stops; }

    /** Its collections are full or shared, its boxes are the JDK's, and no two values are equal. */
    static class Frugal {
        String name;
        int[] numbers;
        Integer small;
        java.lang.reflect.Executable method;
        List<Object> full, one, none = Collections.emptyList();
        Map<Object, Object> large = new HashMap<>(2);
    }

    static final Object[] THINGS = new Object[10 * COUNT];
    static Customer[] customers = new Customer[5 * COUNT];
    static Image[] images = new Image[COUNT];
    static Order[] orders = new Order[COUNT];
    static Basket[] baskets = new Basket[COUNT];
    static Shelf[] shelves = new Shelf[COUNT];
    static Row[] rows = new Row[COUNT];
    static Socket[] sockets = new Socket[500];
    static Object[] readings = new Object[5 * COUNT];
    static Route[] routes = new Route[COUNT];
    static Frugal[] frugals = new Frugal[COUNT / 4];
    /** These two are humongous. */
    static long[] slab = new long[1 << 20], scattered = new long[1 << 19];
    static final ThreadLocal<char[]> SCRATCH = new ThreadLocal<>();
    static Object numbers, counts, seen;

    static void plant() throws Exception {
        for (int i = 0; i < THINGS.length; i++) THINGS[i] = new Object();
        for (int i = 0; i < customers.length; i++) (customers[i] = new Customer()).country = SECRET + i % 10;
        for (int i = 0; i < sockets.length; i++) Arrays.fill((sockets[i] = new Socket()).bytes = new byte[8192], 0, 100, (byte) (i | 1));
        for (int i = 0; i < readings.length; i++) {
            Reading reading = new Reading();
            reading.value = 1000L + i;
            reading.level = i / 2.0;
            readings[i] = reading;
        }
        for (int i = 0; i < COUNT; i++) {
            List<Object> three = Arrays.asList(THINGS).subList(i, i + 3);
            Arrays.fill((images[i] = new Image()).pixels = new byte[200], (byte) (1 + i % 5));
            (orders[i] = new Order()).notes = i % 2 == 0 ? new HashMap<>() : new ConcurrentHashMap<>();
            orders[i].tags = i % 4 == 0 ? new ArrayList<>(10) : i % 4 == 1 ? new HashSet<>() : i % 4 == 2 ? new LinkedList<>() : new LinkedBlockingQueue<>();
            ((baskets[i] = new Basket()).items = new ArrayList<>(50)).addAll(three);
            (shelves[i] = new Shelf()).places = new HashMap<>(64);
            for (Object thing : three) shelves[i].places.put(thing, thing);
            (rows[i] = new Row()).cells = three.toArray(new Object[50]);
            (routes[i] = new Route()).stops = new LinkedList<>(Arrays.asList(THINGS).subList(i, i + 8));
        }
        for (int i = 0; i < scattered.length; i += 1000) scattered[i] = 1;
        List<Long> list = new ArrayList<>(THINGS.length);
        Map<Integer, Long> map = new HashMap<>();
        for (int i = 0; i < THINGS.length; i++) list.add(1000L + i);
        for (int i = 0; i < 3 * COUNT; i++) map.put(1000 + i, 1000L + i);
        SCRATCH.set(new char[200_000]);
        numbers = list;
        counts = map;
        seen = new HashSet<>(Arrays.asList(THINGS).subList(0, 4 * COUNT));

        for (int i = 0; i < frugals.length; i++) {
            Frugal frugal = frugals[i] = new Frugal();
            frugal.name = "name " + i;
            frugal.numbers = new int[] {i + 1, 7, 7, 7};
            frugal.method = Object.class.getMethod("toString");
            frugal.small = i % 100;
            frugal.full = new ArrayList<>(Arrays.asList(THINGS).subList(i, i + 5));
            frugal.one = Collections.singletonList(THINGS[i]);
            frugal.large.put(THINGS[i], "a value that outweighs its node and its table, " + i);
        }
    }

    static void cure(String plant) {
        Map<Byte, byte[]> shared = new HashMap<>();
        switch (plant) {
            case "country": for (Customer it : customers) it.country = it.country.intern(); break;
            case "pixels": for (Image it : images) it.pixels = shared.merge(it.pixels[0], it.pixels, (first, other) -> first); break;
            case "notes": for (Order it : orders) it.notes = null; break;
            case "tags": for (Order it : orders) it.tags = null; break;
            case "items": for (Basket it : baskets) it.items.trimToSize(); break;
            case "places":
                for (Shelf it : shelves) {
                    Map<Object, Object> small = new HashMap<>(4);
                    it.places.forEach(small::put);
                    it.places = small;
                }
                break;
            case "cells": for (Row it : rows) it.cells = Arrays.copyOf(it.cells, 3); break;
            case "bytes": for (Socket it : sockets) it.bytes = Arrays.copyOf(it.bytes, 100); break;
            case "scratch": SCRATCH.set(null); break;
            case "slab": slab = null; break;
            case "scattered": scattered = new long[2 * (scattered.length / 1000 + 1)]; break;
            case "readings": for (int i = 0; i < readings.length; i++) readings[i] = new PlainReading(); break;
            case "stops": for (Route it : routes) it.stops = new ArrayList<>(it.stops); break;
            // These are the arrays that collections with open addressing have.
            case "numbers": numbers = new long[THINGS.length]; break;
            case "counts": counts = new Object[] {new int[1 << 17], new long[1 << 17]}; break;
            case "seen": seen = new Object[1 << 17]; break;
            default: throw new IllegalArgumentException(plant);
        }
    }

    public static void main(String[] arguments) throws Exception {
        plant();
        // The first lambda loads classes, which no cure should be charged with.
        Runnable first = () -> {};
        first.run();
        System.out.println("ready");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            cure(line);
            System.out.println("ok");
        }
    }
}
