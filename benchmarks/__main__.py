"""Run `python -m benchmarks` for all the timings, or add some of the names below."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

NAMES = [
    "peers",
    "commands",
    "table_models",
    "library",
    "reading",
    "images",
    "symbols",
    "drawing",
    "table_tab",
    "window",
]

with tempfile.TemporaryDirectory() as directory:
    os.environ.update(XDG_CONFIG_HOME=directory, XDG_DATA_HOME=directory)
    for name in sys.argv[1:] or NAMES:
        importlib.import_module(f"benchmarks.{name}").run(Path(directory))
