import java.io.*;
import java.net.*;
import java.nio.file.*;
import java.util.*;

/**
 * Tomcat on a free port of loopback, under steady load, with an application that has its own loader.
 * Arguments: `reload` reloads that every second, and `pin` has each deployment leave a shutdown hook.
 */
public class Webapp {
    /** Loaded from WEB-INF/classes, anew for each deployment. */
    public static class App implements Runnable {
        static final List<byte[]> templates = new ArrayList<>();

        public void run() {
            for (int i = 0; i < 200; i++) templates.add(new byte[2000]);
            if (Boolean.getBoolean("pin")) Runtime.getRuntime().addShutdownHook(new Thread(this, "flush-on-exit"));
        }
    }

    public static void main(String[] arguments) throws Exception {
        List<String> modes = Arrays.asList(arguments);
        System.setProperty("pin", "" + modes.contains("pin"));
        java.util.logging.LogManager.getLogManager().reset();
        Path app = Paths.get("app").toAbsolutePath();
        try (InputStream in = Webapp.class.getResourceAsStream("Webapp$App.class")) {
            Files.copy(in, Files.createDirectories(app.resolve("WEB-INF/classes")).resolve("Webapp$App.class"));
        }
        Files.write(app.resolve("index.html"), new byte[3000]);
        Files.write(app.resolve("WEB-INF/web.xml"), Arrays.asList("<web-app>",
            "<servlet><servlet-name>files</servlet-name>",
            "<servlet-class>org.apache.catalina.servlets.DefaultServlet</servlet-class></servlet>",
            "<servlet-mapping><servlet-name>files</servlet-name><url-pattern>/</url-pattern></servlet-mapping>",
            "</web-app>"));
        System.setProperty("tomcat.util.scan.StandardJarScanFilter.jarsToSkip", "*.jar");

        Object tomcat = Reflect.make("org.apache.catalina.startup.Tomcat");
        Reflect.call(tomcat, "setBaseDir", app.getParent().toString());
        Reflect.call(tomcat, "setPort", 0);
        Object connector = Reflect.call(tomcat, "getConnector");
        Reflect.call(connector, "setProperty", "address", "127.0.0.1");
        Reflect.call(tomcat, "setAddDefaultWebXmlToWebapp", false);
        Object context = Reflect.call(tomcat, "addWebapp", "/shop", app.toString());
        Reflect.call(tomcat, "start");

        URL url = new URL("http://127.0.0.1:" + Reflect.call(connector, "getLocalPort") + "/shop/index.html");
        Background.Work visit = () -> {
            try (InputStream in = url.openConnection(Proxy.NO_PROXY).getInputStream()) {
                while (in.read() >= 0) {}
            }
        };
        visit.run();
        Background.start("visitor", () -> {
            for (int round = 1; ; round++, Thread.sleep(20)) {
                visit.run();
                if (round % 50 != 0 || !modes.contains("reload")) continue;
                Reflect.call(context, "reload");
                ClassLoader loader = (ClassLoader) Reflect.call(Reflect.call(context, "getLoader"), "getClassLoader");
                ((Runnable) loader.loadClass("Webapp$App").getConstructor().newInstance()).run();
            }
        });
        Background.serve();
    }
}
