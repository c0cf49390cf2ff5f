import java.io.*;
import java.net.*;
import java.util.*;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/**
 * The manual's server: Tomcat on -Dport of loopback, or a free one, with visitors in threads of its own JVM.
 *
 * It starts with -Dcustomers sessions, and gets -Drate requests a second. Each request of a customer
 * replaces that customer's cart of -Ditems. -Dcrawling percent come from crawlers, which send no cookie, and so
 * leave a new session each, unless -Dfixed=true. It answers a line with the number of requests so far,
 * after a collection if that line is `gc`, and ends -Dstay seconds after its input does.
 */
public class WebShop {
    static final int VISITORS = 4, ITEMS = Integer.getInteger("items", 20);
    static final Map<String, byte[]> thumbnails = new HashMap<>();
    static final AtomicLong served = new AtomicLong();

    static class Item {
        final String product;

        Item(String product) {
            this.product = product;
        }
    }

    static class Cart {
        final List<Item> suggestions = new ArrayList<>();

        Cart() {
            for (int i = 0; i < ITEMS; i++) suggestions.add(new Item("product-" + random(2000)));
        }
    }

    static void showPage(Object request, Object response) throws Exception {
        Object session = Reflect.call(request, "getSession", !Boolean.getBoolean("fixed"));
        if (session != null) Reflect.call(session, "setAttribute", "cart", new Cart());
        ((OutputStream) Reflect.call(response, "getOutputStream")).write(thumbnails.get("product-" + random(2000)));
        served.incrementAndGet();
    }

    public static void main(String[] arguments) throws Exception {
        java.util.logging.LogManager.getLogManager().reset();
        for (int i = 0; i < 2000; i++) thumbnails.put("product-" + i, new byte[4000]);
        String here = new File("").getAbsolutePath();
        Object tomcat = Reflect.make("org.apache.catalina.startup.Tomcat");
        Reflect.call(tomcat, "setBaseDir", here);
        Reflect.call(tomcat, "setPort", Integer.getInteger("port", 0));
        Object connector = Reflect.call(tomcat, "getConnector");
        Reflect.call(connector, "setProperty", "address", "127.0.0.1");
        Object shop = Reflect.call(tomcat, "addContext", "/shop", here);
        Reflect.call(tomcat, "addServlet", shop, "page", servlet());
        Reflect.call(shop, "addServletMappingDecoded", "/", "page");
        Reflect.call(tomcat, "start");

        String[] customers = customers(Reflect.call(shop, "getManager"), Integer.getInteger("customers", 10_000));
        URL url = new URL("http://127.0.0.1:" + Reflect.call(connector, "getLocalPort") + "/shop/");
        visit(url, customers[0]);
        long gap = VISITORS * 1_000_000_000L / Integer.getInteger("rate", 400);
        int crawling = Integer.getInteger("crawling", 50);
        for (int i = 0; i < VISITORS; i++) {
            Background.start("visitor-" + i, () -> {
                for (long due = System.nanoTime(); ; due += gap, LockSupport.parkNanos(due - System.nanoTime())) {
                    visit(url, random(100) < crawling ? null : customers[random(customers.length)]);
                }
            });
        }
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); System.out.println("ok " + served)) {
            if (input.nextLine().equals("gc")) System.gc();
        }
        Thread.sleep(1000L * Integer.getInteger("stay", 0));
        Runtime.getRuntime().halt(0);
    }

    /** Opens a session for each, and gives their ids. */
    static String[] customers(Object manager, int count) throws Exception {
        java.lang.reflect.Method create = manager.getClass().getMethod("createSession", String.class);
        String[] ids = new String[count];
        for (int i = 0; i < count; i++) {
            Object session = create.invoke(manager, (Object) null);
            session.getClass().getMethod("setAttribute", String.class, Object.class).invoke(session, "cart", new Cart());
            ids[i] = new String(((String) session.getClass().getMethod("getId").invoke(session)).toCharArray());
        }
        return ids;
    }

    static void visit(URL url, String session) throws IOException {
        URLConnection connection = url.openConnection(Proxy.NO_PROXY);
        if (session != null) connection.setRequestProperty("Cookie", "JSESSIONID=" + session);
        try (InputStream in = connection.getInputStream()) {
            for (byte[] buffer = new byte[8192]; in.read(buffer) >= 0; ) {}
        }
    }

    static Object servlet() throws Exception {
        Class<?>[] types = {Class.forName("javax.servlet.Servlet")};
        return java.lang.reflect.Proxy.newProxyInstance(WebShop.class.getClassLoader(), types, (self, method, arguments) -> {
            if (method.getName().equals("service")) showPage(arguments[0], arguments[1]);
            return method.getReturnType() == int.class ? (Object) 0 : method.getReturnType() == boolean.class ? false : null;
        });
    }

    static int random(int bound) {
        return ThreadLocalRandom.current().nextInt(bound);
    }
}
