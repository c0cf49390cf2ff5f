import java.io.BufferedReader;
import java.io.InputStreamReader;

/** H2's TCP server on a free port of loopback. It answers `gc`, and ends with its input. */
public class H2Server {
    public static void main(String[] args) throws Exception {
        System.setProperty("h2.bindAddress", "127.0.0.1");
        Class<?> tool = Class.forName("org.h2.tools.Server");
        Object options = new String[] {"-tcpPort", "0", "-tcpDaemon", "-ifNotExists"};
        Object server = tool.getMethod("createTcpServer", String[].class).invoke(null, options);
        tool.getMethod("start").invoke(server);
        System.out.println("ready " + tool.getMethod("getPort").invoke(server));

        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            if (line.equals("gc")) {
                System.gc();
            }
            System.out.println("ok");
        }
    }
}
