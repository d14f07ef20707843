"""Reading, validating and writing versioned JSON, with errors that name the invalid field."""

import codecs
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from nbgui.errors import UserError

HEAD_BYTES = 4096

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
NonNegativeFloat = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base class of stored data. An unknown key is an error, so that a typo never selects a default."""


class _FormatHeader(msgspec.Struct):
    format: str
    version: Annotated[int, msgspec.Meta(ge=1)]


def make_corrupt_file_error(file_name: str, reason: object) -> UserError:
    """Return the error for a corrupt file. `reason` says which field is invalid, and why."""
    return UserError(f"{file_name} is damaged: {str(reason).rstrip('.')}.")


def validate_content[T](file_name: str, content: object, record_type: type[T]) -> T:
    """Convert a file's parsed `content` to `record_type`, or raise UserError."""
    try:
        return msgspec.convert(content, record_type)
    except msgspec.ValidationError as error:
        raise make_corrupt_file_error(file_name, error) from None


def get_format_version(file_name: str, content: object, format_name: str, max_version: int) -> int:
    """Return the version of a file's parsed `content`. Another format, or one above `max_version`, raises UserError."""
    if not isinstance(content, dict) or content.get("format") != format_name:
        raise UserError(f"{file_name} is damaged, or is not an {format_name}.")
    version = validate_content(file_name, content, _FormatHeader).version
    if version > max_version:
        raise UserError(f"{file_name} was saved by a newer nbgui, in format {version}. Update nbgui to open it.")
    return version


def detect_format(path: Path) -> str | None:
    """Return the `format` field near the start of an nbgui JSON file, whatever its suffix, or None for any other."""
    if not path.is_file():  # a pipe can be read only once
        return None
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    match = re.match(rb'\s*\{.*?"format"\s*:\s*"(nbgui [a-z ]+)"', head, re.DOTALL)
    return match[1].decode() if match else None


def read_json(path: Path, format_name: str, max_bytes: int) -> Any:
    """Parse the JSON file at `path`. Invalid JSON, or a file larger than `max_bytes`, raises UserError."""
    if path.stat().st_size > max_bytes:
        raise UserError(f"{path.name} is larger than {max_bytes >> 20:,} MiB, the limit for an {format_name}.")
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8))  # Notepad may add the mark
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path.name} is damaged, or is not an {format_name}: {error}.") from None


def write_json(path: Path, record: Record, indent: int = 2) -> None:
    """Write `record` as UTF-8 JSON. An `indent` of 0 puts it on one line."""
    path.write_bytes(msgspec.json.format(msgspec.json.encode(record), indent=indent) + b"\n")
