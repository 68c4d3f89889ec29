"""javac compiling part of the JDK's library, against the JVM's own Flight Recorder."""
import collections
import re
import zipfile

import pytest

from field.sandbox import Sandbox
from field.tracing import record_command
from harness import runtimes
from harness.debian import output_of
from harness.paths import TRACECTL

SOURCES = "java.base/java/util/"
JAVA_NAME = re.compile(r"[\w$]+(\.[\w$<>]+){2,}")
# Without this the JVM notes inlined methods only at safepoints, and JFR is no judge of their
# shares: it then gives Type.hasTag 4.5%, and with this 1.6%.
EVERY_INSTRUCTION = ("-J-XX:+UnlockDiagnosticVMOptions", "-J-XX:+DebugNonSafepoints")


def shares(counts: collections.Counter[str]) -> dict[str, float]:
    return {name: 100 * count / counts.total() for name, count in counts.most_common()}


@pytest.mark.parametrize("flags", [(), EVERY_INSTRUCTION], ids=["stock", "every instruction"])
def test_the_hottest_methods_agree_with_jfr(sandbox: Sandbox, flags: tuple[str, ...]) -> None:
    jdk, recording = runtimes.jdk("25"), sandbox.folder / "javac.jfr"
    with zipfile.ZipFile(jdk.parent / "lib" / "src.zip") as archive:
        names = [name for name in archive.namelist() if name.startswith(SOURCES)]
        archive.extractall(sandbox.folder, names)
    trace, _ = record_command(
        sandbox, ["--symbols", "names"], jdk / "javac", "-J-XX:-UsePerfData", *flags,
        f"-J-XX:StartFlightRecording:filename={recording},settings=none,"
        "+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=1ms",
        "-nowarn", "--patch-module", f"java.base={sandbox.folder}/java.base",
        "-d", sandbox.folder / "classes", *(sandbox.folder / name for name in names))

    printed = output_of(jdk / "jfr", "print", "--events", "jdk.ExecutionSample", "--stack-depth", 1,
                        recording)
    theirs = shares(collections.Counter(re.findall(r"stackTrace = \[\n\s*([^(\s]+)\(", printed)))

    # JFR samples only threads that run Java code, and has no frames for stubs.
    counts: collections.Counter[str] = collections.Counter()
    whole = partial = 0
    for line in output_of(TRACECTL, "export", "--format", "folded", trace.path).splitlines():
        stack, count = line.rsplit(" ", 1)
        frames = [frame for frame in stack.split(";") if not frame.startswith("[")]
        if ";[partial]" in stack:
            partial += int(count)
            continue
        whole += int(count)
        if JAVA_NAME.fullmatch(frames[-1]):
            counts[frames[-1]] += int(count)
    ours = shares(counts)

    print(f"\n{100 * whole / (whole + partial):.2f}% whole; {counts.total()} samples in Java code")
    hottest = list(dict.fromkeys([*list(ours)[:10], *list(theirs)[:10]]))
    for name in hottest:
        print(f"{ours.get(name, 0):5.2f}% {theirs.get(name, 0):5.2f}% by JFR  {name}")
    assert whole >= 0.99 * (whole + partial)
    # The profile is flat, so the order is not stable.
    assert len(set(list(ours)[:10]) & set(list(theirs)[:30])) >= 6
    for name in hottest if flags else ():
        assert ours.get(name, 0) == pytest.approx(theirs.get(name, 0), abs=1.5), name
