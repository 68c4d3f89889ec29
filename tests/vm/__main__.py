"""Runs the end-to-end tests that are marked guest or guest_only, on several kernels at once."""
import argparse
import os
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from harness.paths import ROOT
from vm import gpu, guest, kernel

PYTEST = ["/usr/bin/python3", "-m", "pytest"]
FOR_GUESTS = ["-m", "(guest or guest_only) and not costly"]
UNUSED_PLUGINS = ["doctest", "pastebin", "unittest", "nose", "stepwise", "logging", "legacypath"]


def collect(arguments: list[str]) -> list[str]:
    """Chooses the tests on the host, which also leaves their compiled form for the guest."""
    result = subprocess.run([*PYTEST, *FOR_GUESTS, "--collect-only", *arguments, "--verbosity=-1"],
                            cwd=ROOT, text=True, capture_output=True,
                            env={**os.environ, "PYTHONDONTWRITEBYTECODE": ""})
    if result.returncode:
        sys.exit(f"{result.stdout}{result.stderr}found no tests to run in the guest")
    return [line for line in result.stdout.splitlines() if ".py::" in line and line[0] != " "]


def script_for(chosen: kernel.Kernel, tests: list[str]) -> str:
    needs_gpu = any("/test_gpu" in test for test in tests)
    return shlex.join([
        "env", f"TRACECTL_GPU_MODULE={gpu.module(chosen) if needs_gpu else ''}",
        f"CI={os.environ.get('CI', '')}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1",
        "PYTHONDONTWRITEBYTECODE=1", *PYTEST, *(f"-pno:{name}" for name in UNUSED_PLUGINS), "-v",
        "--no-header", "--tb=short", "--durations=5", "--junitxml=/run/out/junit.xml", "-m", "",
        *tests])


def outcomes(report: Path) -> Counter[str]:
    def outcome(case: ElementTree.Element) -> str:
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            return "failed"
        return "skipped" if "skipped" in tags else "passed"

    if not report.exists():
        return Counter()
    return Counter(outcome(case) for case in ElementTree.parse(report).iter("testcase"))


def run_on(name: str, tests: list[str]) -> Counter[str]:
    out = ROOT / "build" / "vm" / name
    shutil.rmtree(out, ignore_errors=True)
    chosen = kernel.fetch(name)
    print(f"Running {len(tests)} tests on {chosen.release}; follow {out / 'output'}", flush=True)
    result = guest.run(chosen, script_for(chosen, tests), out)
    counts = outcomes(out / "junit.xml")
    text = f"\n##### {chosen.release}\n{result.output}"
    if result.status is None:
        text += f"\nThe guest did not end well. Its console:\n{result.console}"
    # Tests that were never reached have failed, and so has a run that broke after its last test.
    counts["failed"] = max(len(tests) - counts["passed"] - counts["skipped"], result.status != 0)
    print(text, flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(prog="vm", description=__doc__)
    parser.add_argument("--kernels", required=True, help=f"any of {' '.join(kernel.KERNELS)}")
    parser.add_argument("pytest", nargs="*", help="files, tests or -k EXPRESSION, after --")
    arguments = parser.parse_args()
    names = list(dict.fromkeys(arguments.kernels.split()))
    if not names or not set(names) <= set(kernel.KERNELS):
        parser.error(f"choose kernels from {' '.join(kernel.KERNELS)}")

    tests = collect(arguments.pytest)
    with ThreadPoolExecutor() as pool:
        total = sum(pool.map(lambda name: run_on(name, tests), names), Counter[str]())
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return total["failed"] > 0


if __name__ == "__main__":
    sys.exit(main())
