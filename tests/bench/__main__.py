"""Runs the benchmarks. A missed target is reported; only a topic that breaks fails the run."""
import argparse
import contextlib
import importlib
import sys
import tempfile
import traceback
from pathlib import Path

from bench.measure import Bench
from harness.paths import Unavailable


def run_topic(topic: str, bench: Bench) -> bool:
    print(f"\n{topic}", flush=True)
    try:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            importlib.import_module(f"bench.bench_{topic}").run(bench)
    except Unavailable as reason:
        print(f"  skipped: {reason}")
    except Exception:
        traceback.print_exc()
        return False
    return True


def main() -> int:
    known = sorted(path.stem.removeprefix("bench_")
                   for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="runs behind each median")
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(known)}; all by default")
    arguments = parser.parse_args()
    for topic in set(arguments.topics) - set(known):
        parser.error(f"no topic '{topic}'; choose from {', '.join(known)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")

    bench = Bench(arguments.runs)
    broken = [topic for topic in arguments.topics or known if not run_topic(topic, bench)]
    missed = [figure for figure in bench.figures if figure.met is False]
    print(f"\n{sum(figure.met is True for figure in bench.figures)} targets met, "
          f"{len(missed)} missed", *missed, sep="\n")
    if broken:
        print(f"broken: {', '.join(broken)}", file=sys.stderr)
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
