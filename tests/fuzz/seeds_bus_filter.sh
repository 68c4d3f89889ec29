#!/bin/sh
# Fills the folder $1 with requests like those of the daemon's tests.
set -eu
PYTHONPATH=$(dirname "$0")/.. /usr/bin/python3 - "$1" <<'PYTHON'
import sys
from pathlib import Path
from harness import bus

snapshot = bytes(bus.Writer().text("x").number(0).text("file").data)
Path(sys.argv[1], "start").write_bytes(bus.start_message("x", {"pid": "1"}, 1))
Path(sys.argv[1], "snapshot").write_bytes(bus.message("Snapshot", "shs", snapshot, 1))
Path(sys.argv[1], "list").write_bytes(bus.message("List"))
PYTHON
