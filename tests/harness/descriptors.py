"""The descriptors of a running process, any of which may be closed while they are listed."""
import contextlib
import os
import re
from pathlib import Path


def links(pid: int) -> dict[int, str]:
    """What each refers to."""
    found = {}
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[int(entry.name)] = os.readlink(entry)
    return found


def details(pid: int) -> list[dict[str, str]]:
    """The fields of each one's fdinfo."""
    found = []
    for entry in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append(dict(re.findall(r"^(\w+):\s*(.*)", entry.read_text(), re.M)))
    return found
