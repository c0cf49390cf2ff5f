/** Runs out of heap in tests/native/critical.cpp, whose path is its argument. */
public class Critical {
    static native void allocate(byte[] pinned);

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        try {
            allocate(new byte[16]);
        } catch (OutOfMemoryError error) {
            System.out.println("caught");
        }
    }
}
