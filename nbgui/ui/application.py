"""Starts the application, or explains why it cannot start where Qt itself would abort."""

import ctypes
import os
import re
import signal
import sys
from functools import partial
from pathlib import Path

lazy from PySide6.QtCore import QLibraryInfo, QtMsgType, qInstallMessageHandler
lazy from PySide6.QtWidgets import QApplication

from nbgui.allocator import use_one_arena
from nbgui.errors import UserError
lazy from nbgui.ui.dialogs import report_exception
lazy from nbgui.ui.window import MainWindow

DEBIAN_PACKAGES = (
    "libegl1 libgl1 libdbus-1-3 libfontconfig1 libglib2.0-0 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 "
    "libxcb-keysyms1 libxcb-shape0 libxcb-xkb1 libxcb-render-util0 libxcb-image0"
)
DEBIAN_WAYLAND_PACKAGES = "libwayland-client0 libwayland-cursor0"
DISPLAY_HINT = "Start nbgui from a desktop, connect with `ssh -X`, or install xvfb and run `xvfb-run nbgui`."
USER_ERROR_STATUS = 2


def main() -> int:
    """Run `nbgui-window [FILE]`, which on Windows has no console and so no standard streams."""
    for stream_name in ("stdout", "stderr"):
        if getattr(sys, stream_name) is None:
            setattr(sys, stream_name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
    try:
        return run_application(Path(sys.argv[1]) if sys.argv[1:] else None)
    except UserError as error:
        print(f"nbgui: {error}", file=sys.stderr)
        return USER_ERROR_STATUS


def run_application(path: Path | None) -> int:
    """Show the window, open `path` if it is given, and return the exit status once the window has closed."""
    use_one_arena()
    application = _create_application()
    window = MainWindow()
    sys.excepthook = partial(report_exception, window)
    signal.signal(signal.SIGINT, lambda *_: window.close())
    window.show()
    if path:
        window.open_file(path)
    status = application.exec()
    if not window.isVisible() and window.jobs.has_active_tasks:
        os._exit(status)  # the interpreter would wait indefinitely for a task that is blocked on a read
    return status


def _create_application() -> QApplication:
    try:
        application_class = QApplication  # resolves the lazy import, which loads Qt's libraries
    except ImportError as error:
        raise UserError(_describe_missing_library(str(error))) from None

    def exit_if_fatal(message_type: QtMsgType, context: object, text: str) -> None:
        if message_type == QtMsgType.QtFatalMsg:  # Qt aborts as soon as this returns, so no exception could propagate
            print(f"nbgui: {_diagnose_display() or text}", file=sys.stderr, flush=True)
            os._exit(USER_ERROR_STATUS)

    qInstallMessageHandler(exit_if_fatal)
    application = application_class(["nbgui", "-style", "Fusion"])
    qInstallMessageHandler(None)
    return application


def _diagnose_display() -> str:
    """Return why Qt found no usable display. Qt's own hint is the same whatever the cause."""
    if sys.platform != "linux":
        return ""
    platform = os.environ.get("QT_QPA_PLATFORM", "")
    x11_display = os.environ.get("DISPLAY", "")
    wayland_display = os.environ.get("WAYLAND_DISPLAY", "")
    if platform and not platform.startswith(("xcb", "wayland")):
        return f"Qt cannot use the platform {platform}. Unset QT_QPA_PLATFORM."
    if x11_display and not platform.startswith("wayland"):
        return _diagnose_plugin("libqxcb.so") or f"The display {x11_display} does not answer. {DISPLAY_HINT}"
    if wayland_display and not platform.startswith("xcb"):
        has_socket = Path(os.environ.get("XDG_RUNTIME_DIR", ""), wayland_display).exists()
        plugin_error = _diagnose_plugin("libqwayland*.so") if has_socket else ""
        return plugin_error or f"The Wayland display {wayland_display} does not answer. {DISPLAY_HINT}"
    if x11_display or wayland_display:
        return f"There is no display for the platform {platform}. Unset QT_QPA_PLATFORM."
    return f"There is no display for the window. {DISPLAY_HINT}"


def _diagnose_plugin(pattern: str) -> str:
    """Return why a platform plugin that matches `pattern` cannot be loaded, or an empty string."""
    for plugin_path in Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath), "platforms").glob(pattern):
        try:
            ctypes.CDLL(str(plugin_path))
        except OSError as error:
            return _describe_missing_library(str(error))
    return ""


def _describe_missing_library(loader_error: str) -> str:
    match = re.search(r"(lib[\w.+-]+): cannot open", loader_error)
    packages = DEBIAN_WAYLAND_PACKAGES if match and "wayland" in match[1] else DEBIAN_PACKAGES
    return (
        f"Qt needs a system library that is missing: {match[1] if match else loader_error}. "
        f"On Debian or Ubuntu, run: sudo apt install {packages}"
    )
