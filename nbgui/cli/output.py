"""Terminal output: progress bars, lines that are safe to print, and aligned tables."""

import sys
from collections.abc import Generator, Sequence
from contextlib import contextmanager

lazy from tqdm import tqdm

from nbgui.bayes.arrays import Array
from nbgui.progress import ProgressCallback, ignore_progress

MAX_MATRIX_CLASSES = 26
PROGRESS_DELAY_SECONDS = 0.3


@contextmanager
def show_progress(title: str) -> Generator[ProgressCallback]:
    """Provide a callback that draws a progress bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield ignore_progress
        return
    bar_format = "{l_bar}{bar}| {elapsed}"
    with tqdm(total=1.0, desc=title, delay=PROGRESS_DELAY_SECONDS, leave=False, bar_format=bar_format) as bar:

        def update_bar(fraction: float) -> None:
            bar.update(min(fraction, 1) - bar.n)

        yield update_bar


def print_line(text: str, *, to_stderr: bool = False) -> None:
    """Print `text`, replacing control characters, which may come from a user's file, and unencodable ones."""
    stream = sys.stderr if to_stderr else sys.stdout
    encoding = stream.encoding or "utf-8"  # a StringIO has none
    printable = "".join(character if character.isprintable() else "?" for character in text)
    print(printable.encode(encoding, "replace").decode(encoding), file=stream)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print an empty line and then `rows`, with the first column aligned left and the others right."""
    cells = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print_line("")
    for name, *values in cells:
        print_line("  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:], strict=True)]))


def print_confusion_matrix(classes: Sequence[str], confusion: Array) -> None:
    """Print the matrix with true classes as rows, unless it has more than `MAX_MATRIX_CLASSES` classes."""
    if len(classes) <= MAX_MATRIX_CLASSES:
        rows = ([name, *counts] for name, counts in zip(classes, confusion.tolist(), strict=True))
        print_table([["True \\ predicted", *classes], *rows])
