import os
import subprocess
import sys

import pytest

from tests.support.samples import PROJECT_ROOT

pytestmark = pytest.mark.slow


def run_program(source, **variables):
    """Run Python `source` without a display, apart from what `variables` set."""
    environment = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and key != "QT_QPA_PLATFORM"}
    command = [sys.executable, "-c", source]
    return subprocess.run(
        command, env=environment | variables, capture_output=True, text=True, cwd=PROJECT_ROOT, timeout=120
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has Wayland")
@pytest.mark.parametrize(("display", "variables"), [("missing", {}), ("stale", {"QT_QPA_PLATFORM": "wayland"})])
def test_unusable_wayland_display_exits_with_one_line(tmp_path, display, variables):
    (tmp_path / "stale").touch()
    source = "from nbgui.ui.application import main; main()"
    process = run_program(source, WAYLAND_DISPLAY=display, XDG_RUNTIME_DIR=str(tmp_path), **variables)
    assert (process.returncode, process.stderr.count("\n"), "wayland" in process.stderr.lower()) == (2, 1, True)


def test_window_starts_without_console_or_heavy_libraries():
    source = """
import sys
from PySide6.QtWidgets import QApplication
from nbgui.ui.application import main
QApplication.exec = lambda _: print("started", flush=True) or sys.stderr.write("")
sys.stdout = sys.stderr = None
main()
print(sorted({"pyqtgraph", "polars", "scipy", "sklearn"} & set(sys.modules)), file=sys.__stdout__)
"""
    assert run_program(source, QT_QPA_PLATFORM="offscreen").stdout == "[]\n"
