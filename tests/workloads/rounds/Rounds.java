/** Prints a number and a sum after each pause, until its standard input ends. */
public class Rounds {
	static long java_fibonacci(int n) {
		return n < 2 ? n : java_fibonacci(n - 1) + java_fibonacci(n - 2);
	}

	static void work(int depth, int pauseMs) {
		try {
			for (long round = 0;; round++) {
				System.out.println(round + " " + (round + java_fibonacci(depth)));
				Thread.sleep(pauseMs);
			}
		} catch (InterruptedException end) {
			System.out.flush();
		}
	}

	public static void main(String[] arguments) throws Exception {
		Thread worker = new Thread(
			() -> work(Integer.parseInt(arguments[0]), Integer.parseInt(arguments[1])));

		worker.start();
		System.in.readAllBytes();
		worker.interrupt();
	}
}
