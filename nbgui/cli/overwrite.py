"""The guard that keeps a command's output from destroying a file."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from nbgui.errors import UserError
from nbgui.paths import check_output_path


def add_force_option(command: argparse.ArgumentParser) -> None:
    """Add `--force` to a command that writes a file."""
    command.add_argument("--force", action="store_true", help="replace an existing output file of any kind")


def check_overwrite(
    output_path: Path, input_paths: Iterable[Path], *, force: bool, kind: str, is_same_kind: Callable[[Path], bool]
) -> None:
    """Raise `UserError` unless a command may write to `output_path`.

    An input is never replaced, even with `force`. That includes the file redirected to standard input, if one of
    `input_paths` is `-`. Without `force`, an existing file is replaced only if it is empty or `is_same_kind` accepts
    it. `kind` describes such a file in the error message, as in "a table model".
    """
    input_paths = list(input_paths)
    check_output_path(output_path, input_paths)
    if not output_path.exists():
        return
    if Path("-") in input_paths and _is_standard_input(output_path):
        raise UserError(f"{output_path.name} is the input. Choose another name for the output.")
    if not force and output_path.stat().st_size > 0 and not is_same_kind(output_path):
        raise UserError(
            f"{output_path} exists and is not {kind}. Choose another name for the output, or replace it with --force."
        )


def _is_standard_input(path: Path) -> bool:
    with suppress(OSError):  # standard input may have no file descriptor
        return os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
    return False
