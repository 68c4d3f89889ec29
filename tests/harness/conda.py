"""Programs that Debian 12 does not package, from conda-forge."""
import re
import subprocess
from pathlib import Path

from harness.paths import CACHE, Unavailable, filling, locked, tool

# All prefixes share its downloads and unpacked packages.
SHARED = CACHE / "conda" / "root"


def prefix(package: str, dependencies: bool = True) -> Path:
    """The folder where a package such as "python=3.12" is installed, on first use."""
    folder = CACHE / "conda" / re.sub(r"[^\w.]+", "-", package + ("" if dependencies else " bare"))
    with filling(folder) as needed:
        if needed:
            command = [tool("micromamba"), "create", "--yes", "--quiet", "--prefix", str(folder),
                       "--root-prefix", str(SHARED), "--override-channels",
                       "--channel", "conda-forge", *([] if dependencies else ["--no-deps"]),
                       package]
            with locked(SHARED):
                result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                raise Unavailable(f"cannot install {package} from conda-forge: {result.stderr}")
    return folder
