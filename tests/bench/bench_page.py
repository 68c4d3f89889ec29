"""A profile of many distinct, deep stacks: its page in Chromium, its report and its diff."""
import time
from pathlib import Path

from bench.bench_reading import make_trace
from bench.measure import Bench, measure
from harness.browser import Browser
from harness.paths import TRACECTL

STACKS = 100_000
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
ZOOM = f"""(async () => {{
    const start = performance.now();
    document.querySelectorAll(".frame")[%d].click();
    await {PAINTED};
    return performance.now() - start;
}})()"""


def run(bench: Bench) -> None:
    trace, page = make_trace("stacks", STACKS), Path("page.html").resolve()
    made = measure(TRACECTL, "export", trace, "--format", "flamegraph", "-o", page)
    bench.figure("the page's size", page.stat().st_size / 1e6, "MB", at_most=10)
    bench.figure("making it: memory", made.peak_bytes / 1e6, "MB", at_most=200)
    bench.figure("report: memory", measure(TRACECTL, "report", trace).peak_bytes / 1e6, "MB",
                 at_most=100)
    bench.figure("diff: memory", measure(TRACECTL, "diff", trace, trace).peak_bytes / 1e6, "MB")
    browser = Browser(Path("chromium").resolve())

    def open_page() -> float:
        start = time.monotonic()
        browser.open(page.as_uri())
        browser.evaluate(PAINTED)
        assert f"{STACKS:,} samples" in browser.evaluate("document.body.innerText")
        return time.monotonic() - start

    try:
        times = bench.medians({
            "open": open_page,
            "zoom": lambda: max(float(browser.evaluate(ZOOM % n)) for n in (1, 2, 3, 0))})
    finally:
        browser.close()
    bench.figure("opening it", times["open"], "s", at_most=2)
    bench.figure("the slowest of four zooms", times["zoom"], "ms", at_most=100)
