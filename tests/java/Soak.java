/** Tomcat and `Churn` in one JVM. */
public class Soak {
    public static void main(String[] args) throws Exception {
        Churn.plant();
        System.out.println("port " + TomcatServer.start());
        Churn.serve();
        System.exit(0);
    }
}
