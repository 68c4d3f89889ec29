"""javac compiling part of the JDK's library, against the JVM's own Flight Recorder."""
import collections
import re
import zipfile
from pathlib import Path

import pytest

from field.sandbox import Sandbox
from field.tracing import record_command
from harness import runtimes
from harness.debian import output_of
from harness.paths import TRACECTL

SOURCES = "java.base/java/util/"
JAVA_NAME = re.compile(r"[\w$]+(\.[\w$<>]+){2,}")
# Without this the JVM notes inlined methods only at safepoints, and JFR then gives Type.hasTag
# 4.5% in place of 1.6%. That leaves little of the tolerance to chance, so it takes several runs.
EVERY_INSTRUCTION = ("-J-XX:+UnlockDiagnosticVMOptions", "-J-XX:+DebugNonSafepoints")


def shares(counts: collections.Counter[str]) -> dict[str, float]:
    return {name: 100 * count / counts.total() for name, count in counts.most_common()}


def profile_javac(sandbox: Sandbox, jdk: Path, arguments: list[object]) -> tuple[str, list[str]]:
    """Our folded stacks, and the innermost method of each of JFR's samples."""
    recording = sandbox.folder / "javac.jfr"
    trace, _ = record_command(
        sandbox, ["--symbols", "names"], jdk / "javac", "-J-XX:-UsePerfData",
        f"-J-XX:StartFlightRecording:filename={recording},settings=none,"
        "+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=1ms", *arguments)
    printed = output_of(jdk / "jfr", "print", "--events", "jdk.ExecutionSample", "--stack-depth", 1,
                        recording)
    folded = output_of(TRACECTL, "export", "--format", "folded", trace.path)
    trace.path.unlink()
    recording.unlink()
    return folded, re.findall(r"stackTrace = \[\n\s*([^(\s]+)\(", printed)


@pytest.mark.parametrize("flags, runs, points", [((), 3, 3), (EVERY_INSTRUCTION, 1, 1.5)],
                         ids=["stock", "every instruction"])
def test_the_hottest_methods_agree_with_jfr(sandbox: Sandbox, flags: tuple[str, ...], runs: int,
                                            points: float) -> None:
    jdk = runtimes.jdk("25")
    with zipfile.ZipFile(jdk.parent / "lib" / "src.zip") as archive:
        names = [name for name in archive.namelist() if name.startswith(SOURCES)]
        archive.extractall(sandbox.folder, names)
    profiles = [profile_javac(sandbox, jdk, [
        *flags, "-nowarn", "--patch-module", f"java.base={sandbox.folder}/java.base",
        "-d", sandbox.folder / "classes", *(sandbox.folder / name for name in names)])
        for _ in range(runs)]
    theirs = shares(collections.Counter(name for _, methods in profiles for name in methods))

    # JFR samples only threads that run Java code, and has no frames for stubs.
    counts: collections.Counter[str] = collections.Counter()
    whole = partial = 0
    for line in (line for folded, _ in profiles for line in folded.splitlines()):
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
    for name in hottest:
        assert ours.get(name, 0) == pytest.approx(theirs.get(name, 0), abs=points), name
