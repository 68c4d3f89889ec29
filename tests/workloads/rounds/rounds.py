"""Prints a number and a sum after each pause, until its standard input ends."""
import itertools
import select
import sys


def python_fibonacci(n: int) -> int:
    return n if n < 2 else python_fibonacci(n - 1) + python_fibonacci(n - 2)


depth, pause_ms = map(int, sys.argv[1:])
for number in itertools.count():
    print(f"{number} {number + python_fibonacci(depth)}", flush=True)
    if select.select([sys.stdin], [], [], pause_ms / 1000)[0]:
        break
