"""A project, which holds a table's path and every choice about it: as a file, a command or a Python program."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from nbgui.paths import write_atomically
from nbgui.reports.shell import join_arguments
from nbgui.serialization import Count, Record, get_format_version, read_json, validate_content, write_json
from nbgui.tables.spec import TableSpec

PROJECT_FORMAT = "nbgui project"
PROJECT_VERSION = 2  # version 1 is a subset, without `row_index` and the spec's newer keys
PROJECT_SUFFIX = ".nbgui"
MAX_PROJECT_BYTES = 2**26

# The options that each give one entry of a mapping.
SINGULAR_OPTIONS = {"types": "type", "costs": "cost", "priors": "prior", "parents": "parent"}
SEPARATOR_WORDS = {"\t": "tab", " ": "blanks"}
TYPE_NAMES = {"reading": "ReadOptions", "splits": "Splits"}


@dataclass(frozen=True)
class Project:
    """A table and the choices about it.

    Attributes
    ----------
    test_path
        A file with the class column to score on, in place of cross-validation.
    sample
        The feature values that the user entered for the row being explained.
    row_index
        The table's row that `sample` is laid over, counted from 0. A project holds none of that row's own values.
    """

    table_path: Path
    spec: TableSpec = field(default_factory=TableSpec)
    test_path: Path | None = None
    sample: Mapping[str, float | str | None] = field(default_factory=dict)
    row_index: int | None = None


class StoredProject(Record, frozen=True, omit_defaults=True):
    """The content of a project file. Paths are relative to its directory, with forward slashes."""

    format: str
    version: int
    table: str
    spec: TableSpec
    test: str | None = None
    sample: dict[str, float | str | None] = {}
    row_index: Count | None = None


def save_project(project: Project, path: Path) -> None:
    """Write `project` to `path`, which must be neither its table nor its test file."""
    directory = path.resolve().parent
    stored = StoredProject(
        PROJECT_FORMAT,
        PROJECT_VERSION,
        table=_make_relative(project.table_path, directory),
        spec=project.spec,
        test=_make_relative(project.test_path, directory) if project.test_path else None,
        sample=dict(project.sample),
        row_index=project.row_index,
    )
    with write_atomically(path, inputs=filter(None, [project.table_path, project.test_path])) as temporary_path:
        write_json(temporary_path, stored)


def load_project(path: Path) -> Project:
    """Read a project file of any released version."""
    content = read_json(path, PROJECT_FORMAT, MAX_PROJECT_BYTES)
    get_format_version(path.name, content, PROJECT_FORMAT, PROJECT_VERSION)
    stored = validate_content(path.name, content, StoredProject)
    directory = path.resolve().parent
    test_path = _make_absolute(stored.test, directory) if stored.test else None
    return Project(_make_absolute(stored.table, directory), stored.spec, test_path, stored.sample, stored.row_index)


def _make_relative(path: Path, directory: Path) -> str:
    path = path.resolve()
    if path.drive != directory.drive:  # on Windows, no relative path leads to another drive
        return path.as_posix()
    return Path(os.path.relpath(path, directory)).as_posix()


def _make_absolute(path: str, directory: Path) -> Path:
    return Path(os.path.normpath(directory / path))


def format_arguments(spec: TableSpec) -> list[str]:
    """Return the command-line options for every field of `spec` that differs from its default."""
    fields = _get_non_default_fields(spec)
    reading = fields.pop("reading", {})
    splits = fields.pop("splits", {})
    if "separator" in reading:
        reading["separator"] = SEPARATOR_WORDS.get(reading["separator"], reading["separator"])
    if "holdout" in splits:
        splits.pop("folds", None)
    return [argument for name, value in (fields | reading | splits).items() for argument in _format_option(name, value)]


def format_command(project: Project, *, short_paths: bool = False) -> str:
    """Return the command that evaluates `project`. With `short_paths`, it must run in the table's directory."""

    def format_path(path: Path) -> str:
        text = path.name if short_paths else str(path.absolute())
        return f"./{text}" if text.startswith("-") else text

    arguments = ["nbgui", "evaluate", format_path(project.table_path), *format_arguments(_get_effective_spec(project))]
    if project.test_path:
        arguments += ["--test", format_path(project.test_path)]
    return join_arguments(arguments)


def format_python(project: Project) -> str:
    """Return a Python program that evaluates `project`."""
    fields = _get_non_default_fields(_get_effective_spec(project))
    lines = ["import nbgui", "", "spec = nbgui.TableSpec("]
    lines += [f"    {name}={_format_python_value(name, value)}," for name, value in fields.items()]
    lines += [")", f"table = nbgui.read_dataset({str(project.table_path.absolute())!r}, spec.reading)"]
    lines.append("model = nbgui.fit(table, spec)")
    if project.test_path:
        lines.append(f"evaluation = nbgui.evaluate_on(model, {str(project.test_path.absolute())!r})")
    else:
        lines.append("evaluation = nbgui.evaluate(table, spec)")
    lines.append("print(model.title, evaluation.accuracy, evaluation.log_loss, evaluation.auc)")
    return "\n".join(lines) + "\n"


def _get_non_default_fields(record: Record) -> dict[str, Any]:
    """Return the fields that differ from their defaults as plain data, by their stored keys."""
    defaults = type(record)()
    fields = {}
    for info in msgspec.structs.fields(record):
        value = getattr(record, info.name)
        if value != getattr(defaults, info.name):
            is_nested = isinstance(value, Record)
            fields[info.encode_name] = _get_non_default_fields(value) if is_nested else msgspec.to_builtins(value)
    return fields


def _get_effective_spec(project: Project) -> TableSpec:
    """Return the project's spec, with the default splits if a test file replaces them."""
    return project.spec.replace_fields(splits=TableSpec().splits) if project.test_path else project.spec


def _format_option(name: str, value: Any) -> Iterator[str]:
    flag = name.replace("_", "-")
    if isinstance(value, Mapping):
        for key, entry in value.items():
            if isinstance(entry, list | tuple):
                yield from _format_option(name, [f"{key}={marker}" for marker in entry] or [key])
            else:
                yield from _format_option(SINGULAR_OPTIONS[name], f"{key}={entry}")
    elif value is True:
        yield f"--{flag}"
    elif value is False or value in ((), []):
        yield f"--no-{flag}"
    elif isinstance(value, list | tuple):
        for entry in value:
            yield from _format_option(name, entry)
    elif str(value).startswith("-") or value == "":  # argparse would see an option, and PowerShell drops ""
        yield f"--{flag}={value}"
    else:
        yield from (f"--{flag}", str(value))


def _format_python_value(name: str, value: Any) -> str:
    if name not in TYPE_NAMES:
        return repr(value)
    arguments = ", ".join(f"{key}={entry!r}" for key, entry in value.items())
    return f"nbgui.{TYPE_NAMES[name]}({arguments})"
