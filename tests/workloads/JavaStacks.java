// Known shapes of stack for test_hotspot.py: java JavaStacks MODE [MILLISECONDS]
// Each prints "ready" once it is warm, and runs until killed or for that much of its CPU time.
import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.util.function.LongSupplier;
import java.util.zip.Deflater;

public class JavaStacks {
    static volatile long sink;

    // A loop over a long keeps its safepoint, by which an inlined method is known.
    static long spin(long state, long rounds) {
        for (long left = rounds; left != 0; left -= state == 0 ? 2 : 1)
            state = state * state * state * 31 | 1;
        return state;
    }

    // Three of the same calls: the interpreter's speed varies with a loop's place and length.
    static long heavy(long state, long rounds) {
        return spin(spin(spin(state, rounds), rounds), rounds);
    }
    static long light(long state, long rounds) { return spin(state, rounds); }

    static long middle(long rounds) {
        return light(heavy(sink, rounds), rounds); // with a sum, their frames would lie apart
    }

    static long split() {
        return middle(500 + (sink >>> 20 & 1023));
    }

    static long deep(int depth) {
        return depth == 0 ? spin(sink, 2000) : deep(depth - 1) + 1;
    }

    interface Shape { int sides(); }
    static class Line implements Shape { public int sides() { return 1; } }
    static class Corner implements Shape { public int sides() { return 2; } }
    static class Triangle implements Shape { public int sides() { return 3; } }

    static final Shape[] SHAPES = { new Line(), new Corner(), new Triangle() };
    static final byte[] FROM = new byte[512], TO = new byte[512];

    // Spends its time in prologues, epilogues, stubs, and native code that is called as a leaf.
    static long edges() {
        long sum = System.nanoTime();
        for (int i = 0; i < 30; i++)
            sum += SHAPES[i % 3].sides();
        System.arraycopy(FROM, 0, TO, 0, 256 + (int) (sum & 255));
        return sum + (long) Math.sin(sum & 1023);
    }

    static long squeeze() {
        Deflater deflater = new Deflater();
        deflater.setInput(new byte[100000]);
        deflater.finish();
        long size = deflater.deflate(TO);
        deflater.end();
        return size;
    }

    // Loaded again and again with other digits in its names. Both of its methods get the same.
    public static class Plugin0000 {
        public static long outer0000(long state) {
            for (int i = 0; i < 300; i++)
                state = inner0000(state);
            return state;
        }

        static long inner0000(long state) {
            for (int i = 0; i < 100; i++)
                state = state * state * 31 | 1;
            return state;
        }
    }

    static class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) { return defineClass(null, bytes, 0, bytes.length); }
    }

    static int generation;

    static long even(Method method) throws Exception { return exercise(method); }
    static long odd(Method method) throws Exception { return exercise(method); }

    static long exercise(Method method) throws Exception {
        long sum = 0;
        for (int i = 0; i < 100; i++)
            sum += (Long) method.invoke(null, sink);
        return sum;
    }

    static long churn() {
        String digits = String.valueOf(1000 + generation++ % 9000);
        System.gc();
        try (InputStream in = JavaStacks.class.getResourceAsStream("JavaStacks$Plugin0000.class")) {
            String text = new String(in.readAllBytes(), StandardCharsets.ISO_8859_1);
            Method method = new Loader()
                .define(text.replace("0000", digits).getBytes(StandardCharsets.ISO_8859_1))
                .getMethod("outer".concat(digits), long.class);
            return generation % 2 == 1 ? even(method) : odd(method);
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    // The JVM runs an initialiser, so native frames lie between two runs of Java frames.
    static class Größe {
        static final int VALUE = listen();
    }

    static int listen() {
        try {
            System.out.println("ready");
            return System.in.read();
        } catch (java.io.IOException e) {
            return -1;
        }
    }

    static long pose() {
        return Größe.VALUE;
    }

    static void repeat(LongSupplier work, long milliseconds) {
        var clock = ManagementFactory.getThreadMXBean();
        long end = clock.getCurrentThreadCpuTime() + milliseconds * 1000000;
        while (clock.getCurrentThreadCpuTime() < end)
            for (long start = System.nanoTime(); System.nanoTime() - start < 20000000;)
                sink = work.getAsLong();
    }

    public static void main(String[] arguments) {
        LongSupplier work = switch (arguments[0]) {
            case "split" -> JavaStacks::split;
            case "deep" -> () -> deep(26);
            case "abyss" -> () -> deep(1500);
            case "edges" -> JavaStacks::edges;
            case "squeeze" -> JavaStacks::squeeze;
            case "churn" -> JavaStacks::churn;
            default -> null;
        };
        if (work == null) {
            pose();
            return;
        }
        repeat(work, 300);
        System.out.println("ready");
        repeat(work, arguments.length > 1 ? Long.parseLong(arguments[1]) : 1000000);
    }
}
