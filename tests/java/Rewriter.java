import java.io.DataInputStream;
import java.io.InputStream;
import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;

/** A Java agent that keeps redefining the classes of `Planted`, as a profiler might. */
public class Rewriter {
    public static void premain(String options, Instrumentation instrumentation) throws Exception {
        ClassDefinition[] classes = {definition(Planted.class), definition(Planted.Seed.class)};
        Runnable redefine = () -> {
            try {
                instrumentation.redefineClasses(classes);
            } catch (Exception failure) {
                failure.printStackTrace();
                Runtime.getRuntime().halt(70);
            }
        };
        redefine.run();
        Planted.repeat(50, redefine);
        System.out.println("redefining");
    }

    static ClassDefinition definition(Class<?> type) throws Exception {
        try (InputStream input = type.getResourceAsStream(type.getName() + ".class")) {
            byte[] code = new byte[input.available()];
            new DataInputStream(input).readFully(code);
            return new ClassDefinition(type, code);
        }
    }
}
