// Prints a number and a sum after each pause, until its standard input ends.
const [depth, pauseMs] = process.argv.slice(2).map(Number);
let round = 0;

function node_fibonacci(n) {
  return n < 2 ? n : node_fibonacci(n - 1) + node_fibonacci(n - 2);
}

const timer = setInterval(() => {
  console.log(`${round} ${round + node_fibonacci(depth)}`);
  round++;
}, pauseMs);

process.stdin.on("end", () => clearInterval(timer)).resume();
