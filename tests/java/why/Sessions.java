import java.io.*;
import java.net.*;

/** Tomcat on a free port of loopback, where each request without a cookie leaves a session. Argument: how many. */
public class Sessions {
    public static void main(String[] arguments) throws Exception {
        String here = new File("").getAbsolutePath();
        Object tomcat = Reflect.make("org.apache.catalina.startup.Tomcat");
        Reflect.call(tomcat, "setBaseDir", here);
        Reflect.call(tomcat, "setPort", 0);
        Object connector = Reflect.call(tomcat, "getConnector");
        Reflect.call(connector, "setProperty", "address", "127.0.0.1");
        Reflect.call(tomcat, "addServlet", Reflect.call(tomcat, "addContext", "/idle", here), "none", servlet());
        Object shop = Reflect.call(tomcat, "addContext", "/shop", here);
        Reflect.call(tomcat, "addServlet", shop, "cart", servlet());
        Reflect.call(shop, "addServletMappingDecoded", "/", "cart");
        Reflect.call(tomcat, "start");

        URL url = new URL("http://127.0.0.1:" + Reflect.call(connector, "getLocalPort") + "/shop/");
        Background.Work visit = () -> url.openConnection(Proxy.NO_PROXY).getInputStream().close();
        for (int i = Integer.parseInt(arguments[0]); i > 0; i--) visit.run();
        Background.whenBusy("visitor", visit);
        Background.serve();
    }

    static Object servlet() throws Exception {
        Class<?>[] types = {Class.forName("javax.servlet.Servlet")};
        return java.lang.reflect.Proxy.newProxyInstance(Sessions.class.getClassLoader(), types, (self, method, arguments) -> {
            if (method.getName().equals("service")) {
                Reflect.call(Reflect.call(arguments[0], "getSession"), "setAttribute", "cart", new long[400 * Background.SCALE]);
            }
            return method.getReturnType() == int.class ? (Object) 0 : method.getReturnType() == boolean.class ? false : null;
        });
    }
}
