"""Write predictions as CSV: plain on standard output, and in the input's dialect and encoding in a file."""

import codecs
import csv
import gzip
import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import polars as pl

from nbgui.errors import UserError
from nbgui.paths import FORMULA_PREFILTER_PATTERN, check_output_path, escape_formula, write_atomically
from nbgui.tables.io.reader import TableReader
from nbgui.tables.io.schema_reader import SchemaReader

STANDARD_OUTPUT_PATHS = {"-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"}
UNSUPPORTED_SUFFIXES = {
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".arff", ".json", ".jsonl", ".parquet", ".feather", ".html", ".pdf"),
    *(".sav", ".dta", ".zip", ".bz2", ".xz", ".zst", ".7z", ".tar", ".nbgui"),
}
COPY_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class CsvStyle:
    """The dialect of a CSV output."""

    separator: str = ","
    decimal_mark: str = "."
    declares_separator: bool = False  # in a first line such as `sep=;`


def is_standard_output(output: Path | None) -> bool:
    """Return whether `output` stands for standard output."""
    return output is None or str(output) in STANDARD_OUTPUT_PATHS


def is_workbook_path(output: Path | None) -> bool:
    """Return whether the name of `output` asks for an Excel workbook."""
    return output is not None and output.suffix.lower() == ".xlsx"


def check_destination(output: Path | None, inputs: Iterable[Path]) -> None:
    """Raise `UserError` if `output` has the suffix of a format that cannot be written, or is one of `inputs`."""
    if output is None or is_standard_output(output):
        return
    if not is_workbook_path(output) and _get_format_suffix(output) in UNSUPPORTED_SUFFIXES:
        raise UserError(f"Predictions cannot be saved as {output.name}. Use .csv, .xlsx, .tsv or .csv.gz.")
    check_output_path(output, inputs)


def get_decimal_mark(source: SchemaReader) -> str:
    """Return the decimal mark of the input's numbers, as far as they have been read."""
    marks = source.decimal_marks
    return "," if marks == {","} or (source.reader.layout.dialect.separator == ";" and not marks) else "."


class CsvWriter:
    """Writes `header` and then chunks of rows.

    Unless `raw_cells` is set, a cell that a spreadsheet would run as a formula gets an apostrophe.
    """

    def __init__(
        self, write_bytes: Callable[[bytes], object], style: CsvStyle, header: Sequence[str], *, raw_cells: bool
    ) -> None:
        self._write_bytes = write_bytes
        self._style = style
        self._raw_cells = raw_cells
        if style.declares_separator:
            write_bytes(f"sep={style.separator}\n".encode())
        line = io.StringIO()
        names = header if raw_cells else map(escape_formula, header)
        csv.writer(line, delimiter=style.separator, lineterminator="\n").writerow(names)
        write_bytes(line.getvalue().encode())

    def write_rows(self, columns: Sequence[pl.Series], safe_indices: Collection[int] = ()) -> None:
        """Write `columns`. Those at `safe_indices` are known to hold no formula."""
        frame = pl.DataFrame(
            [
                (cells if index in safe_indices else self._escape_formulas(cells)).alias(str(index))
                for index, cells in enumerate(columns)
            ]
        )
        buffer = io.BytesIO()  # unlike polars, Python's files tell a full disk from a closed pipe
        frame.write_csv(
            buffer, include_header=False, separator=self._style.separator, decimal_comma=self._style.decimal_mark == ","
        )
        self._write_bytes(buffer.getvalue())

    def _escape_formulas(self, cells: pl.Series) -> pl.Series:
        if self._raw_cells or cells.dtype != pl.String:
            return cells
        is_suspect = cells.str.contains(FORMULA_PREFILTER_PATTERN) & ~cells.str.contains(r"^[-+]?[0-9.,]+$")
        replacements = {
            cell: escaped for cell in cells.filter(is_suspect).unique() if (escaped := escape_formula(cell)) != cell
        }
        return cells.replace(replacements) if replacements else cells


@contextmanager
def open_csv_writer(
    output: Path | None, source: SchemaReader, header: Sequence[str], *, raw_cells: bool
) -> Generator[CsvWriter]:
    """Provide a writer to standard output, or to a file in the style of `source`, which has converted some rows.

    The rows are spooled to a file with no name, since the input's encoding is only certain once it has all been
    read. A run that is killed therefore leaves nothing behind.
    """
    if output is None or is_standard_output(output):
        sys.stdout.flush()
        yield CsvWriter(_write_to_standard_output, CsvStyle(), header, raw_cells=raw_cells)
        sys.stdout.flush()
        return
    try:
        spool = tempfile.TemporaryFile(dir=output.resolve().parent)  # noqa: SIM115
    except OSError as error:
        error.filename = str(output)
        raise
    with spool:
        yield CsvWriter(spool.write, _choose_csv_style(output, source), header, raw_cells=raw_cells)
        spool.seek(0)
        encoding = _choose_encoding(source.reader, header)
        with write_atomically(output) as temporary_path, temporary_path.open("wb") as file:
            if output.suffix.lower() == ".gz":
                with gzip.GzipFile(output.name, "wb", compresslevel=1, fileobj=file) as compressed_file:
                    _copy_encoded(spool, compressed_file, encoding)
            else:
                _copy_encoded(spool, file, encoding)


def _write_to_standard_output(data: bytes) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.buffer.write(data)
    else:  # redirected within Python, as to a StringIO
        sys.stdout.write(data.decode())


def _get_format_suffix(output: Path) -> str:
    return Path(output.name.lower().removesuffix(".gz")).suffix


def _choose_csv_style(output: Path, source: SchemaReader) -> CsvStyle:
    """Return the dialect that the spreadsheet program that saved the input expects."""
    layout = source.reader.layout
    separator = layout.dialect.separator
    suffix = _get_format_suffix(output)
    decimal_mark = get_decimal_mark(source)
    if suffix in (".tsv", ".tab") or (separator == "\t" and (suffix != ".csv" or _is_utf16(source.reader))):
        separator = "\t"
    elif separator not in ",;":
        separator = ";" if decimal_mark == "," else ","
    return CsvStyle(separator, decimal_mark, layout.declares_separator)


def _is_utf16(reader: TableReader) -> bool:
    return (reader.source.decoder.encoding or "").startswith("utf-16")


def _choose_encoding(reader: TableReader, header: Sequence[str]) -> str:
    """Choose the output's encoding. Excel needs a byte order mark, and UTF-8 input without one is not Excel's."""
    decoder = reader.source.decoder
    if _is_utf16(reader) and reader.layout.dialect.separator == "\t":
        return "utf-16"
    needs_bom = decoder.has_bom or not decoder.is_unicode or reader.source.sheet is not None
    return "utf-8-sig" if needs_bom or (decoder.encoding is None and not "".join(header).isascii()) else "utf-8"


def _copy_encoded(source: IO[bytes], target: IO[bytes] | gzip.GzipFile, encoding: str) -> None:
    """Copy the UTF-8 text in `source` to `target`, in `encoding`."""
    if encoding == "utf-8":
        shutil.copyfileobj(source, target, COPY_BLOCK_BYTES)
        return
    blocks = iter(lambda: source.read(COPY_BLOCK_BYTES), b"")
    target.writelines(codecs.iterencode(codecs.iterdecode(blocks, "utf-8"), encoding))
