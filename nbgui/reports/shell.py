"""Quote a command for the user's shell: PowerShell on Windows, and a POSIX shell elsewhere."""

import re
import shlex
import sys
from collections.abc import Sequence

# PowerShell passes these on unchanged. It would rewrite a number such as 007 or 1e3, and split -a.b at the dot.
POWERSHELL_LITERAL_PATTERN = re.compile(r"--[a-z-]+=?|-[a-z]|[^\W\d][\w.:/\\=-]*|(0|[1-9]\d*)(\.\d+)?")
POWERSHELL_QUOTE_PATTERN = re.compile("['\u2018\u2019\u201a\u201b]")  # it takes each for a single quote


def join_arguments(arguments: Sequence[str], platform: str = sys.platform) -> str:
    """Return the command line that gives a program exactly `arguments`."""
    if platform != "win32":
        return shlex.join(arguments)
    return " ".join(map(_quote_for_powershell, arguments))


def _quote_for_powershell(argument: str) -> str:
    if POWERSHELL_LITERAL_PATTERN.fullmatch(argument):
        return argument
    return "'" + POWERSHELL_QUOTE_PATTERN.sub(r"\g<0>\g<0>", argument) + "'"
