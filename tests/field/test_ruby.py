"""RDoc, as it documents some of Ruby's library, against rbspy, which samples the same process."""
import re
from collections import Counter
from pathlib import Path

import pytest

from field.sandbox import Sandbox
from field.tracing import Trace
from harness import conda, runtimes
from harness.debian import output_of
from harness.paths import TRACECTL

LIBRARY = Path("/usr/lib/ruby/3.1.0")
SOURCES = ("optparse.rb", "set.rb", "net", "uri", "fileutils.rb", "pathname.rb", "logger.rb")
TOP = 10
SECONDS = 25


def ours(trace: Trace) -> Counter[str]:
    """Samples by their innermost frame of Ruby code, without its class.

    In a stripped interpreter rbspy has no names for C methods, so those count for their callers.
    """
    rows = trace.query("report", "--top", 0, "--raw-frames")["sampling"]["functions"]
    ruby = {row["name"] for row in rows if re.search(r"\.rb$|^<|^\(|^-e$", row["object"])}
    counts: Counter[str] = Counter()
    for line in output_of(TRACECTL, "export", "--format", "folded", trace.path).splitlines():
        stack, count = line.rsplit(" ", 1)
        if frames := [frame for frame in stack.split(";") if frame in ruby]:
            counts[plain(frames[-1])] += int(count)
    return counts


def theirs(collapsed: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in collapsed.read_text().splitlines():
        stack, count = line.rsplit(" ", 1)
        if frames := [frame for frame in stack.split(";") if "[c function]" not in frame]:
            counts[plain(frames[-1].split(" - ")[0])] += int(count)
    return counts


def plain(label: str) -> str:
    return re.sub(r"[\w:]+[#.](?=\S+$)| \(\d+ levels\)", "", label)


def test_the_hottest_methods_are_those_of_rbspy(sandbox: Sandbox) -> None:
    rbspy = conda.prefix("rbspy") / "bin" / "rbspy"
    trace, collapsed = Trace(sandbox), sandbox.folder / "collapsed"
    rdoc = sandbox.start(runtimes.ruby("3.1"), "-rrdoc/rdoc", "-e",
                         "puts :ready; $stdout.flush; loop { RDoc::RDoc.new.document(ARGV.dup) }",
                         "--", "--quiet", "--force-update", "--dry-run", "--op", "html",
                         *(LIBRARY / name for name in SOURCES))
    rdoc.wait_until(lambda: "ready" in rdoc.log(), "its start")
    peer = sandbox.start(rbspy, "record", "--pid", rdoc.process.pid, "--rate", 199, "--silent",
                         "--format", "collapsed", "--file", collapsed, "--raw-file", "raw",
                         "--duration", SECONDS, as_root=True)
    # rbspy samples by the wall clock, which on a busy machine gives other shares than CPU time.
    sandbox.run(TRACECTL, "record", "-o", trace.path, "--pid", rdoc.process.pid, "--frequency", 999,
                "--clock", "wall", "--symbols", "names", "--duration", f"{SECONDS}s",
                as_root=True)
    assert peer.process.wait(SECONDS) == 0, peer.log()
    assert rdoc.process.poll() is None, rdoc.log()

    own, other = ours(trace), theirs(collapsed)
    names = dict(own.most_common(TOP)) | dict(other.most_common(TOP))
    shares = {name: (own[name] / own.total(), other[name] / other.total()) for name in names}
    print(f"RDoc: {own.total()} samples, and {other.total()} of rbspy's")
    for name, (share, peers) in shares.items():
        print(f"  {share:6.1%} {peers:6.1%}  {name}")
    assert min(own.total(), other.total()) > 1000
    for name, (share, peers) in shares.items():
        assert share == pytest.approx(peers, abs=0.03), name
