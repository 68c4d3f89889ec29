// Prints "ready", and writes to a bad address once it has read a byte.
import sun.misc.Unsafe;

public class JavaFault {
    static void scribble(Unsafe unsafe) {
        unsafe.putLong(8, 0);
    }

    public static void main(String[] arguments) throws Exception {
        var field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        System.out.println("ready");
        System.in.read();
        scribble((Unsafe) field.get(null));
    }
}
