"""Run nbgui from a checkout, installing its dependencies in `.venv` when they are missing.

python app.py [ARGUMENT ...]         open the window, or run an nbgui command
python app.py test [ARGUMENT ...]    run pytest
python app.py install datasets|dev   add torchvision, or the development tools
"""

import contextlib
import hashlib
import importlib.metadata
import json
import os
import re
import runpy
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from typing import NoReturn

if sys.version_info < (3, 15):  # noqa: UP036
    sys.exit(f"nbgui needs Python 3.15 or newer, but this is Python {sys.version.split()[0]}.")

PROJECT_ROOT = Path(__file__).resolve().parent
PYPROJECT_PATH = PROJECT_ROOT / "pyproject.toml"
VENV_DIRECTORY = PROJECT_ROOT / ".venv"
VENV_PYTHON = VENV_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
MARKER_PATH = VENV_DIRECTORY / "nbgui-install.json"
# The pip arguments that add each optional component.
COMPONENTS = {"datasets": ["-e", ".[datasets]"], "dev": ["--group", "dev"], "test": ["--group", "test"]}


def parse_version(text: str) -> tuple[int, ...]:
    """Return the first three numbers of the version `text`."""
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def is_requirement_met(requirement: str) -> bool:
    """Return whether this interpreter satisfies `requirement`, of the form `name` or `name>=version`."""
    name, _, min_version = requirement.partition(">=")
    try:
        return parse_version(importlib.metadata.version(name)) >= parse_version(min_version)
    except importlib.metadata.PackageNotFoundError:
        return False


def list_requirements(is_testing: bool, has_datasets: bool) -> list[str]:
    """Return the requirements in pyproject.toml that this run needs."""
    pyproject = tomllib.loads(PYPROJECT_PATH.read_text("utf-8"))
    requirements: list[str] = pyproject["project"]["dependencies"]
    if has_datasets:
        requirements += pyproject["project"]["optional-dependencies"]["datasets"]
    if is_testing:
        requirements += pyproject["dependency-groups"]["test"]
    return requirements


def read_marker() -> tuple[str, set[str]]:
    """Return the digest of the pyproject.toml that was last installed to completion, and the installed components."""
    with contextlib.suppress(OSError, ValueError):
        marker = json.loads(MARKER_PATH.read_text("utf-8"))
        return marker["digest"], set(marker["components"])
    return "", set()


def write_marker(digest: str, components: set[str]) -> None:
    """Record the state of `.venv`. An empty `digest` marks an installation as unfinished."""
    MARKER_PATH.write_text(json.dumps({"version": 1, "digest": digest, "components": sorted(components)}), "utf-8")


def is_venv_usable() -> bool:
    """Return whether `.venv` has pip and a supported Python."""
    probe = "import sys, pip; sys.exit(sys.version_info < (3, 15))"
    return VENV_PYTHON.exists() and not subprocess.run([VENV_PYTHON, "-c", probe], capture_output=True).returncode


def update_venv(required_components: set[str]) -> None:
    """Create `.venv` and install the project with `required_components`, unless that has been done."""
    digest = hashlib.sha256(PYPROJECT_PATH.read_bytes()).hexdigest()
    installed_digest, installed_components = read_marker()
    if installed_digest == digest and required_components <= installed_components and VENV_PYTHON.exists():
        return
    if not is_venv_usable():
        print(f"Creating {VENV_DIRECTORY}", file=sys.stderr)
        venv.create(VENV_DIRECTORY, clear=True, symlinks=os.name != "nt", with_pip=True)

    write_marker("", installed_components)
    components = installed_components | required_components
    command = [str(VENV_PYTHON), "-m", "pip", "install", "-e", "."]
    for component in sorted(components):
        command += COMPONENTS[component]
    # Progress goes to standard error, because standard output belongs to the command that follows.
    if subprocess.run(command, cwd=PROJECT_ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
        sys.exit("The installation failed; pip's message is above. Run the same command to try again.")
    write_marker(digest, components)


def restart_in_venv() -> NoReturn:
    """Run this script again with the interpreter of `.venv`."""
    command = [str(VENV_PYTHON), __file__, *sys.argv[1:]]
    if os.name == "nt":  # Windows has no exec: os.execv would return to the prompt at once
        sys.exit(subprocess.call(command))
    os.execv(VENV_PYTHON, command)


def main() -> None:
    """Run the command in `sys.argv`."""
    command = sys.argv[1] if len(sys.argv) > 1 else None
    if command == "install":
        components = set(sys.argv[2:])
        if not components <= COMPONENTS.keys():
            print(f"install takes {', '.join(COMPONENTS)}, got {' '.join(sys.argv[2:])}.", file=sys.stderr)
            sys.exit(2)
        update_venv(components)
        return

    is_testing = command == "test"
    requirements = list_requirements(is_testing, has_datasets="datasets" in read_marker()[1])
    if not all(map(is_requirement_met, requirements)):
        update_venv({"test"} if is_testing else set())
        if Path(sys.prefix).resolve() != VENV_DIRECTORY.resolve():
            restart_in_venv()

    if is_testing:
        sys.exit(subprocess.call([sys.executable, "-m", "pytest", "-n", "auto", *sys.argv[2:]], cwd=PROJECT_ROOT))
    runpy.run_module("nbgui", run_name="__main__")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
