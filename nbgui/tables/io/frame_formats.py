"""Read the formats whose columns are typed as data frames: Parquet, JSON, SPSS, Stata and text directories."""

import codecs
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

lazy import polars as pl
lazy import pyreadstat

from nbgui.errors import UserError
from nbgui.formatting import format_count, get_natural_sort_key
from nbgui.tables.io import limits
from nbgui.tables.io.decoding import Decoder
from nbgui.tables.naming import format_names, format_shortest, quote_text
from nbgui.tables.read_options import ColumnSettings, ColumnType

BYTES_PER_CELL = 8
TEXT_FILE_SUFFIXES = ("", ".txt", ".text", ".md", ".rst", ".eml")
_JSON_STRING_OR_NAN_PATTERN = re.compile(rb'("(?:[^"\\]++|\\.)*+")|NaN|-?Infinity')

type DataFrame = pl.DataFrame  # an alias is evaluated lazily


@dataclass(frozen=True)
class FrameSource:
    """A table that a library has read, and what its format declares about the columns."""

    frame: DataFrame
    notes: tuple[str, ...] = ()
    label: str | None = None
    ignored: Mapping[str, str] = field(default_factory=dict)  # the reason, by column name
    settings: Mapping[str, ColumnSettings] = field(default_factory=dict)


def read_frame(file: IO[bytes], format_name: str, encoding: str | None) -> FrameSource:
    """Read a file in the format "Parquet", "JSON", "JSON Lines", "SPSS" or "Stata"."""
    try:
        if format_name == "Parquet":
            source = FrameSource(_flatten_columns(_read_parquet(file)))
        elif format_name in ("JSON", "JSON Lines"):
            source = _read_json(file.read(), has_lines=format_name == "JSON Lines")
        else:
            source = _read_statistics_file(file, format_name, encoding)
    except UserError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError, OverflowError, OSError) as error:
        raise _make_format_error(format_name, error) from None
    limits.check_column_count(source.frame.width)
    if source.frame.is_empty():
        raise UserError(f"This {format_name} file has no rows.")
    return source


def _make_format_error(format_name: str, error: BaseException) -> UserError:
    return UserError(f"This {format_name} file is damaged or not supported: {quote_text(str(error))}.")


def _read_parquet(file: IO[bytes]) -> pl.DataFrame:
    """Check the size in the metadata first, because a small file can hold billions of cells."""
    query = pl.scan_parquet(file)
    limits.check_byte_count(query.select(pl.len()).collect().item() * len(query.collect_schema()) * BYTES_PER_CELL)
    return query.collect()


def _read_json(data: bytes, *, has_lines: bool) -> FrameSource:
    """Read records. JSON has no column types, so strings that spell numbers are numbers, as in delimited text."""
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"NaN" in data or b"Infinity" in data:  # Python's json module writes these, although they are not JSON
        data = _JSON_STRING_OR_NAN_PATTERN.sub(lambda match: match[1] or b"null", data)
    frame = _flatten_columns((pl.read_ndjson if has_lines else pl.read_json)(data, infer_schema_length=None))
    return FrameSource(
        frame, settings={name: ColumnSettings() for name, dtype in frame.schema.items() if dtype == pl.String}
    )


def _flatten_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Expand nested records to columns, and join lists of values into multiple-response cells."""
    while names := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(names, separator=".")
    for name, dtype in frame.schema.items():
        if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
            frame = frame.with_columns(frame[name].cast(pl.List(pl.String)).list.join(";"))
        elif dtype.is_nested() or dtype == pl.Binary:
            cells = [None if value is None else str(value) for value in frame[name].to_list()]
            frame = frame.with_columns(pl.Series(name, cells, pl.String))
    return frame


def _read_statistics_file(file: IO[bytes], format_name: str, encoding: str | None) -> FrameSource:
    """Read an SPSS or Stata file. The values that it declares as missing become null."""
    read_file = pyreadstat.read_sav if format_name == "SPSS" else pyreadstat.read_dta
    try:
        frame, metadata = read_file(file, output_format="polars", encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise _make_format_error(format_name, error) from None
    assert isinstance(frame, pl.DataFrame)
    labeled_names = []
    for name, labels in metadata.variable_value_labels.items():
        codes = frame[name].drop_nulls().unique().to_list()
        # Labels for only the ends of a scale, or for a few special codes, leave the column numeric.
        is_nominal = metadata.variable_measure.get(name) == "nominal" and len(codes) <= 2 * len(labels)
        if codes and (is_nominal or all(code in labels for code in codes)):
            frame = frame.with_columns(_apply_value_labels(frame[name], codes, labels))
            labeled_names.append(name)
    notes = [f"Read the value labels of {format_names(labeled_names, 3)} as categories."] if labeled_names else []
    return FrameSource(frame, tuple(notes))


def _apply_value_labels(series: pl.Series, codes: list[Any], labels: Mapping[Any, str]) -> pl.Series:
    """Replace each code with its label. Codes that have the same label stay distinct."""
    code_texts = {code: code if isinstance(code, str) else format_shortest(code) for code in codes}
    texts = [labels.get(code, "").strip() or code_texts[code] for code in codes]
    categories = [
        text if texts.count(text) == 1 else f"{text} ({code_texts[code]})"
        for code, text in zip(codes, texts, strict=True)
    ]
    return series.replace_strict(codes, categories, default=None, return_dtype=pl.String).cast(pl.Categorical)


def is_text_directory(path: Path) -> bool:
    """Return whether `path` is a directory whose subdirectories hold mostly text files."""
    if not path.is_dir():
        return False
    paths = [file_path for directory in _list_directory(path)[0] for file_path in _list_directory(directory)[1]]
    return sum(map(_is_text_file, paths)) > len(paths) / 2


def read_text_directory(path: Path, encoding: str | None) -> FrameSource:
    """Read a directory as the columns "file", "text" and "class", in which each subdirectory names a class.

    A directory without subdirectories has no class column, which suits prediction.
    """
    class_directories, loose_paths = _list_directory(path)
    paths = [] if class_directories else loose_paths
    for directory in class_directories:
        subdirectories, file_paths = _list_directory(directory)
        if subdirectories:
            raise UserError(
                f"{quote_text(directory.name)} has subdirectories, such as {quote_text(subdirectories[0].name)}. "
                "Open the directory that has one subdirectory of text files for each class."
            )
        paths += file_paths
    text_paths = list(filter(_is_text_file, paths))
    if not text_paths:
        raise UserError("This directory has no subdirectories of text files, one for each class.")
    limits.check_byte_count(sum(text_path.stat().st_size for text_path in text_paths))
    names = {text_path: text_path.relative_to(path).as_posix() for text_path in text_paths}
    decoders = {text_path: Decoder(encoding) for text_path in text_paths}
    columns = {
        "file": [_make_printable(name) for name in names.values()],
        "text": [_read_text(text_path, names[text_path], decoder) for text_path, decoder in decoders.items()],
    }
    if class_directories:
        columns["class"] = [_make_printable(text_path.parent.name) for text_path in text_paths]

    notes = []
    if skipped_paths := [other for other in dict.fromkeys([*paths, *loose_paths]) if other not in names]:
        example = quote_text(_make_printable(skipped_paths[0].relative_to(path).as_posix()))
        notes.append(
            f"Skipped {format_count(len(skipped_paths), 'file')} without a class or not text, such as {example}."
        )
    if encoding is None and (code_pages := {str(item.encoding) for item in decoders.values() if not item.is_unicode}):
        notes.append(
            f"Read some files in the encoding {', '.join(sorted(code_pages))}. Set another if letters look wrong."
        )
    settings = {"text": ColumnSettings(ColumnType.TEXT)}
    label = "class" if class_directories else None
    return FrameSource(pl.DataFrame(columns), tuple(notes), label, {"file": "file names"}, settings)


def _list_directory(path: Path) -> tuple[list[Path], list[Path]]:
    """Return the subdirectories and the files of `path` in natural order, without hidden ones."""
    with os.scandir(path) as iterator:
        entries = [entry for entry in iterator if not entry.name.startswith((".", "__"))]
    entries.sort(key=lambda entry: get_natural_sort_key(entry.name))
    return [Path(entry) for entry in entries if entry.is_dir()], [Path(entry) for entry in entries if entry.is_file()]


def _is_text_file(path: Path) -> bool:
    """Mail corpora name their files by number or hash, as in `00001.7848dde1`, which is no real suffix."""
    return path.suffix.lower() in TEXT_FILE_SUFFIXES or len(path.suffix) > 8 or path.suffix[1:].isdigit()


def _make_printable(name: str) -> str:
    """Replace the surrogates with which Python represents undecodable bytes in a file name."""
    return name.encode(errors="replace").decode()


def _read_text(path: Path, name: str, decoder: Decoder) -> str:
    try:
        return decoder.convert_to_utf8(path.read_bytes(), is_final=True).decode().replace("\r\n", "\n").strip()
    except UserError as error:
        error.args = (f"{_make_printable(name)}: {error}",)
        raise
