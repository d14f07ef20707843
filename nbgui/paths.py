"""Locations of shipped and user files, atomic writes, and CSV output that spreadsheets cannot execute."""

import csv
import os
import re
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from platformdirs import PlatformDirs

from nbgui.errors import UserError

USER_DIRECTORIES = PlatformDirs("nbgui", appauthor=False)
# A spreadsheet evaluates a cell that matches this, unless it is a plain number.
FORMULA_PATTERN = r"^(\s*[=+\-@\uff1d\uff0b\uff0d\uff20][\s\S]|[\t\r])"
PLAIN_NUMBER_PATTERN = r"^\s*[+-]?[0-9.,]+([eE][+-]?[0-9]+)?%?\s*$"
# A fast superset of the cells that need escaping, in syntax that polars accepts too.
FORMULA_PREFILTER_PATTERN = r"(^|[;,\t\r\n])[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20]|^[\t\r]"
# A spreadsheet that expects another separator splits the cell there, and evaluates what follows.
_INNER_FORMULA_PATTERN = re.compile(
    r'(?<=[;,\t\r\n])("?)(?= *[=\uff1d]|[+\-@\uff0b\uff0d\uff20][\w(])(?![+-][0-9.]+(?:$|[;,\s]))'
)
_TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def get_resource_path(name: str) -> Path:
    """Return the path of a shipped file, which is inside an installed package or beside the package in a checkout."""
    package = Path(__file__).parent
    return (package if (package / "resources").is_dir() else package.parent) / "resources" / name


def check_output_path(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise UserError if `path` is one of `inputs`, or exists and is not a regular file."""
    try:
        path.stat()  # a link that loops raises OSError here
    except FileNotFoundError:
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise UserError(f"{path.name} is the input. Choose another name for the output.")
    if not path.is_file():
        raise UserError(f"{path} is not a file. Choose another name for the output.")


@contextmanager
def write_atomically(path: Path, *, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, so that a failure leaves the old file."""
    check_output_path(path, inputs)
    target = path.resolve()
    temporary_path = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        with _delete_on_termination(temporary_path):
            temporary_path.touch()
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(target)
    except OSError as error:
        if error.filename in (None, str(temporary_path)):
            error.filename = str(path)
        raise
    finally:
        if temporary_path.exists():
            temporary_path.chmod(0o600)  # Windows cannot delete a read-only file
            temporary_path.unlink()


@contextmanager
def _delete_on_termination(temporary_path: Path) -> Iterator[None]:
    """Delete `temporary_path` on SIGTERM or SIGHUP, which skip `finally`. Only the main thread can catch a signal."""

    def handle_signal(signal_number: int, _frame: object) -> None:
        temporary_path.unlink(missing_ok=True)
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    handled_signals = [
        signal_number
        for signal_number in _TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(signal_number) == signal.SIG_DFL
    ]
    for signal_number in handled_signals:
        signal.signal(signal_number, handle_signal)
    try:
        yield
    finally:
        for signal_number in handled_signals:
            signal.signal(signal_number, signal.SIG_DFL)


def escape_formula(cell: object) -> object:
    """Return `cell` with an apostrophe before anything that a spreadsheet would evaluate, under any separator."""
    if not isinstance(cell, str) or re.search(PLAIN_NUMBER_PATTERN, cell):
        return cell
    cell = _INNER_FORMULA_PATTERN.sub(r"\1'", cell)
    return f"'{cell}" if re.search(FORMULA_PATTERN, cell) else cell


def write_csv(path: Path, rows: Iterable[Sequence[object]], *, inputs: Iterable[Path] = ()) -> None:
    """Write `rows` atomically as UTF-8 with a byte order mark, escaping formulas."""
    with (
        write_atomically(path, inputs=inputs) as temporary_path,
        temporary_path.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        csv.writer(file).writerows(map(escape_formula, row) for row in rows)
