"""The keys and types of JSON, without its values."""
from collections.abc import Iterator
from typing import Any

Place = tuple[str, ...]


def _walk(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    yield place, type(value).__name__
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _walk(inner, (*place, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _walk(inner, (*place, "[]"))


def _shape(value: Any) -> dict[Place, set[str]]:
    """The items of a list are taken together."""
    types: dict[Place, set[str]] = {}
    for place, name in _walk(value, ()):
        types.setdefault(place, set()).add(name)
    return types


def changes(old: Any, new: Any, by_chance: frozenset[str] = frozenset()) -> list[str]:
    """Each key of `old` that `new` lacks, or has with another type.

    Two recordings may differ in whether the keys of `by_chance` are there, or hold anything.
    """
    before, after = _shape(old), _shape(new)
    assert len(before) > 1, f"there is nothing to compare in {old}"
    found = []
    for place, types in before.items():
        if place not in after:
            if not by_chance & set(place):
                found.append(f"{'.'.join(place)} is missing")
        elif types != {"NoneType"} and not after[place] <= types and not by_chance & set(place):
            found.append(f"{'.'.join(place)} was {sorted(types)} and is {sorted(after[place])}")
    return found
