import java.lang.reflect.*;

/** Calls libraries that are not on the class path when the tests are compiled. */
final class Reflect {
    private Reflect() {}

    static Object make(String name, Object... arguments) throws Exception {
        for (Constructor<?> constructor : Class.forName(name).getConstructors()) {
            if (fits(constructor, arguments)) return constructor.newInstance(arguments);
        }
        throw new NoSuchMethodException(name);
    }

    /** A class as the target stands for its static methods. */
    static Object call(Object target, String name, Object... arguments) throws Exception {
        Class<?> type = target instanceof Class ? (Class<?>) target : target.getClass();
        for (Method method : type.getMethods()) {
            if (!method.getName().equals(name) || !fits(method, arguments)) continue;
            method.setAccessible(true);
            return method.invoke(target, arguments);
        }
        throw new NoSuchMethodException(name);
    }

    private static boolean fits(Executable executable, Object[] arguments) {
        Class<?>[] types = executable.getParameterTypes();
        if (types.length != arguments.length) return false;
        for (int i = 0; i < types.length; i++) {
            Class<?> boxed = java.lang.invoke.MethodType.methodType(types[i]).wrap().returnType();
            if (!boxed.isInstance(arguments[i])) return false;
        }
        return true;
    }
}
