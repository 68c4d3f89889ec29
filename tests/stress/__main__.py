"""Wears a daemon out, and fails if it grows, leaks, or harms a target. Run by `make stress`."""
import argparse

from stress import wear


def main() -> None:
    parser = argparse.ArgumentParser(prog="stress", description=__doc__)
    parser.add_argument("--cycles", type=int, default=1000, help="starts and stops")
    parser.add_argument("--at-once", type=int, default=32, help="captures at the same time")
    parser.add_argument("--soak", type=int, default=1800, help="seconds of mixed captures")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    with wear.wearing(options.seed) as worn:
        worn.cycle(options.cycles)
        if options.at_once:
            worn.crowd(options.at_once)
        if options.soak:
            worn.soak(options.soak)


main()
