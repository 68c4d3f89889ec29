"""The released programs, built from the repository's history, and the present ones."""
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.daemon import PATIENCE
from harness.debian import output_of
from harness.paths import BUILD, CACHE, ROOT, Unavailable, filling, tool

COMMIT = "e9a75f7"
SOURCE = CACHE / "release" / COMMIT


@dataclass(frozen=True)
class Version:
    build: Path

    @property
    def tracectl(self) -> Path:
        return self.build / "tracectl"

    @property
    def tracectld(self) -> Path:
        return self.build / "tracectld"

    def attempt(self, *arguments: object) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([self.tracectl, *map(str, arguments)], stdin=subprocess.DEVNULL,
                              capture_output=True, errors="replace", timeout=PATIENCE)

    def run(self, *arguments: object) -> str:
        result = self.attempt(*arguments)
        assert result.returncode == 0, result
        return result.stdout

    def query(self, *arguments: object) -> Any:
        return json.loads(self.run(*arguments, "--json"))


PRESENT = Version(BUILD)


def released() -> Version:
    with filling(SOURCE) as needed, tempfile.NamedTemporaryFile() as archive:
        if needed:
            try:
                # Under sudo the checkout is another user's.
                output_of(tool("git"), "-c", f"safe.directory={ROOT}", "archive", "--format=tar",
                          "--output", archive.name, COMMIT, cwd=ROOT)
            except RuntimeError as error:
                raise Unavailable(f"the history lacks the released commit: {error}") from error
            SOURCE.mkdir()
            output_of("tar", "--extract", "--file", archive.name, cwd=SOURCE)
            # The variables of the make that runs us are not for this build.
            output_of("env", "--ignore-environment", f"PATH={os.environ['PATH']}", "make",
                      f"-j{os.cpu_count()}", cwd=SOURCE)
    return Version(SOURCE / "build")
