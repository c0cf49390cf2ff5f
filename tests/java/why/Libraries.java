import java.util.*;

/** Fills collections of Caffeine, Scala and Clojure, each under a field of its own. */
public class Libraries {
    static class Order { final byte[] data = new byte[100]; }

    static class Shop {
        Object caffeine, boundedCaffeine, scalaMap, scalaMutableMap, scalaList, scalaVector, clojureMap, clojureVector;
    }

    static final Shop shop = new Shop();
    static final int ORDERS = 20_000;

    public static void main(String[] arguments) throws Exception {
        Class<?> caffeine = Class.forName("com.github.benmanes.caffeine.cache.Caffeine");
        shop.caffeine = cache(Reflect.call(caffeine, "newBuilder"));
        shop.boundedCaffeine = cache(Reflect.call(Reflect.call(caffeine, "newBuilder"), "maximumSize", 1_000_000L));

        shop.scalaMap = grow(Reflect.call(module("immutable.HashMap"), "empty"), "updated", true);
        shop.scalaList = grow(module("immutable.Nil"), "$colon$colon", false);
        shop.scalaVector = grow(Reflect.call(module("immutable.Vector"), "empty"), "appendBack", false);
        shop.scalaMutableMap = Reflect.make("scala.collection.mutable.HashMap");
        for (int i = 0; i < ORDERS; i++) Reflect.call(shop.scalaMutableMap, "put", "order-" + i, new Order());

        Object read = Reflect.call(Class.forName("clojure.java.api.Clojure"), "var", "clojure.core", "load-string");
        shop.clojureMap = grow(Reflect.call(read, "invoke", "{}"), "assoc", true);
        shop.clojureVector = grow(Reflect.call(read, "invoke", "[]"), "cons", false);
        Reflect.call(read, "invoke", "(def visits (atom {})) (dotimes [i 60000] (swap! visits assoc i {:page (str i)}))");
        Background.serve();
    }

    static Object module(String name) throws Exception {
        return Class.forName("scala.collection." + name + "$").getField("MODULE$").get(null);
    }

    @SuppressWarnings("unchecked")
    static Object cache(Object builder) throws Exception {
        Object cache = Reflect.call(builder, "build");
        Map<String, Order> map = (Map<String, Order>) Reflect.call(cache, "asMap");
        for (int i = 0; i < ORDERS; i++) map.put("order-" + i, new Order());
        Reflect.call(cache, "cleanUp");
        return cache;
    }

    /** Adds the orders to a persistent collection. */
    static Object grow(Object collection, String method, boolean hasKeys) throws Exception {
        for (int i = 0; i < ORDERS; i++) {
            collection = hasKeys ? Reflect.call(collection, method, "order-" + i, new Order())
                : Reflect.call(collection, method, new Order());
        }
        return collection;
    }
}
