import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.util.*;
import javax.tools.ToolProvider;

/** Has javac compile many classes that are all alike, so that its heap grows steadily until it is done. */
public class Compiling {
    public static void main(String[] none) throws Exception {
        List<String> arguments = new ArrayList<>(Arrays.asList("-proc:none", "-d", "."));
        for (int file = 0; file < 500; file++) {
            StringBuilder source = new StringBuilder("import java.util.*; class C" + file + " {\n");
            for (int i = 0; i < 40; i++) {
                source.append("int m" + i + "(List<String> all, int n) { for (String it : all) n += it.length() * " + i + "; return n; }\n");
            }
            arguments.add(Files.write(Paths.get("C" + file + ".java"), (source + "}").getBytes(StandardCharsets.UTF_8)).toString());
        }
        System.exit(ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments.toArray(new String[0])));
    }
}
