"""The entry point of the command line. Each command's modules are imported only when it runs."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, override

from nbgui import __version__
from nbgui.allocator import reuse_freed_memory
from nbgui.errors import EXPECTED_ERRORS, UserError, describe_error
lazy from nbgui.cli import digit_options, table_commands, table_options
lazy from nbgui.ui.application import run_application

COMMAND_NAMES = ("evaluate", "train", "predict", "report", "digits")
EXIT_USER_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141
GC_THRESHOLD = 200_000  # allocations between collections; the default costs a tenth of a short command, in imports


class RaisingArgumentParser(argparse.ArgumentParser):
    """A parser that raises `UserError` where the default one would exit."""

    @override
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def build_parser() -> argparse.ArgumentParser:
    """Create the parser of all commands."""
    parser: argparse.ArgumentParser = RaisingArgumentParser(
        prog="nbgui",
        usage="nbgui [FILE] | nbgui COMMAND ...",
        description="A workbench for naive Bayes. Alone, or with a table, model or image, it opens the window.",
    )
    parser.add_argument("--version", action="version", version=f"nbgui {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", prog="nbgui", required=True)

    table_options.add_table_commands(commands)
    digit_options.add_digit_commands(commands)
    return parser


def run_command(arguments: list[str]) -> int:
    """Run a command, or open the window if `arguments` is empty or one file. Returns the exit status."""
    if not arguments:
        return run_application(None)
    if len(arguments) == 1 and arguments[0] not in COMMAND_NAMES and not arguments[0].startswith("-"):
        if not Path(arguments[0]).exists():
            raise UserError(f"{arguments[0]} is neither a file nor a command ({', '.join(COMMAND_NAMES)}).")
        return run_application(Path(arguments[0]))
    options = build_parser().parse_args(arguments)
    reuse_freed_memory()
    gc.set_threshold(GC_THRESHOLD)
    status = (
        digit_options.run_digit_command(options)
        if options.command == "digits"
        else table_commands.run_table_command(options)
    )
    sys.stdout.flush()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `arguments`, by default those of the process, and turn expected errors into an exit status."""
    # OpenBLAS reads this when NumPy is imported. By default its idle threads spin, and take a core from the reader.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    atexit.register(gc.freeze)  # skips the final collection, which costs another tenth
    try:
        return run_command(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return EXIT_BROKEN_PIPE
    except EXPECTED_ERRORS as error:
        print(f"nbgui: {describe_error(error)}", file=sys.stderr)
        return EXIT_USER_ERROR
