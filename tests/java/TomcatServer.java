import java.io.File;

/** Tomcat on a free port of loopback, serving its working directory. It ends with its input. */
public class TomcatServer {
    public static void main(String[] args) throws Exception {
        System.out.println("ready " + start());
        while (System.in.read() >= 0) {}
        System.exit(0);
    }

    /** Gives the port. */
    static Object start() throws Exception {
        String here = new File("").getAbsolutePath();
        Object tomcat = Class.forName("org.apache.catalina.startup.Tomcat").getConstructor().newInstance();
        call(tomcat, "setBaseDir", here);
        tomcat.getClass().getMethod("setPort", int.class).invoke(tomcat, 0);
        Object connector = call(tomcat, "getConnector");
        call(connector, "setProperty", "address", "127.0.0.1");
        call(tomcat, "addWebapp", "", here);
        call(tomcat, "start");
        return call(connector, "getLocalPort");
    }

    static Object call(Object target, String method, String... args) throws Exception {
        Class<?>[] types = new Class<?>[args.length];
        java.util.Arrays.fill(types, String.class);
        return target.getClass().getMethod(method, types).invoke(target, (Object[]) args);
    }
}
