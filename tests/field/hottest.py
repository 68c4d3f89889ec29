"""Comparing our profile of a script with another profiler's, by the hottest functions."""
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from field.tracing import Trace
from harness.debian import output_of
from harness.paths import TRACECTL


def our_stacks(trace: Trace) -> list[tuple[list[str], int]]:
    return parse_folded(output_of(TRACECTL, "export", trace.path, "--format", "folded"))


def parse_folded(text: str) -> list[tuple[list[str], int]]:
    pairs = (line.rsplit(" ", 1) for line in text.splitlines())
    return [(stack.split(";"), int(count)) for stack, count in pairs]


def functions_in(trace: Trace, suffix: str) -> set[str]:
    """The names of the functions whose objects end so."""
    rows = trace.query("report", "--top", 0)["sampling"]["functions"]
    return {row["name"] for row in rows if row["object"].endswith(suffix)}


def innermost(stacks: Iterable[tuple[Sequence[str], int]],
              name_of: Callable[[str], str | None]) -> Counter[str]:
    """Gives each sample to the innermost of its frames that has a name by `name_of`."""
    counts: Counter[str] = Counter()
    for frames, count in stacks:
        if name := next(filter(None, map(name_of, reversed(frames))), None):
            counts[name] += count
    return counts


def assert_agreement(ours: Counter[str], theirs: Counter[str], bias: float) -> None:
    """The ten hottest of each have the same share in both, but for chance and the peer's bias."""
    assert min(ours.total(), theirs.total()) >= 500
    names = [name for name, _ in (*ours.most_common(10), *theirs.most_common(10))]
    wrong = []
    for name in dict.fromkeys(names):
        our, their = ours[name] / ours.total(), theirs[name] / theirs.total()
        chance = 5 * math.sqrt(max(our, their) * (1 / ours.total() + 1 / theirs.total()))
        print(f"{our:6.1%} {their:6.1%}  {name}")
        if abs(our - their) > chance + bias:
            wrong.append(name)
    assert not wrong
