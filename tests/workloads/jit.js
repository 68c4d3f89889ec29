// Computes for the given number of milliseconds of CPU time, in functions that V8 compiles as it goes.
function fibonacci(n) {
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

// Goes through V8's own C++ and back, so that a walk must cross in both directions.
function throughNative() {
	return JSON.parse("[22]", function revive(key, value) {
		return typeof value === "number" ? fibonacci(value) : value;
	});
}

const start = process.cpuUsage();
while (process.cpuUsage(start).user < 1000 * Number(process.argv.at(-1)))
	throughNative();
