"""Read the rows of a text table in chunks of a few megabytes."""

import io
import re
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import msgspec
lazy import polars as pl

from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.tables.io import limits
from nbgui.tables.io.csv_parser import NO_SEPARATOR, ParsedRow, Row, UnterminatedCellError
from nbgui.tables.io.layout import SchemaHints
from nbgui.tables.io.layout_detection import detect_layout
from nbgui.tables.io.orange import ORANGE_SUFFIX
from nbgui.tables.io.polars_parser import NumericColumns, build_string_frame, parse_regular_chunk
from nbgui.tables.io.row_parser import RowValidator
from nbgui.tables.io.source import TextSource, open_source
from nbgui.tables.read_options import ColumnSettings, ColumnType, ReadOptions
lazy from nbgui.tables.io.arff import ArffRowParser, has_complete_header, parse_arff_header
lazy from nbgui.tables.io.dataframes import format_frame
lazy from nbgui.tables.io.excel import Sheet

HEAD_BYTES = 2**16  # parsed cell by cell, to detect the layout
HEAD_LINES = 30
CHUNK_BYTES = 2**22
NUMERIC_CHUNK_FACTOR = 4  # chunks are this much larger while the rows are regular and hold plain numbers
WIDE_COLUMN_COUNT = 1000  # for each so many columns a chunk grows by CHUNK_BYTES, as every column costs time per chunk
_ARFF_START_PATTERN = re.compile(r"(?:\s*+%.*+)*+\s*+@(relation|attribute)\s", re.IGNORECASE)  # after any comments
_ARFF_SYNTAX_PATTERN = re.compile(rb"['\"%{} \t]")


class TableReader:
    """A context manager that detects the layout of a text table and yields its rows.

    With `hints` the table is read for prediction. With `keep_all_rows`, empty rows and totals are rows too.

    Attributes
    ----------
    head : list of Row
        The first rows.
    numeric_columns : NumericColumns
        The columns to parse as numbers. The caller may replace this at any time.
    fraction_read : float
        The fraction of the file in the frames that have been yielded.
    """

    def __init__(
        self,
        source: TextSource,
        path: Path,
        options: ReadOptions,
        hints: SchemaHints | None = None,
        *,
        keep_all_rows: bool = False,
    ) -> None:
        self.source = source
        self.numeric_columns = NumericColumns()
        self.fraction_read = 0.0
        self._options = msgspec.structs.replace(options, separator=",", quote='"') if source.sheet else options
        self._pending_data = b""  # a row whose quoted cell continues in the next chunk
        self._executor = ThreadPoolExecutor(1)  # reads the next chunk while the caller processes one
        self._parser: RowValidator | ArffRowParser
        # Training needs enough rows to tell measurements from classes. Prediction needs only the layout.
        head = self._read_head(CHUNK_BYTES // 8 if hints and not options.skip_lines else CHUNK_BYTES)
        if _ARFF_START_PATTERN.match(head):
            while not has_complete_header(head) and len(head) < limits.MAX_LINE_BYTES and not source.is_finished:
                head += source.read_lines(CHUNK_BYTES).decode()
            self.layout, self._parser = parse_arff_header(head, reads_weights=hints is None)
        else:
            has_orange_suffix = path.name.lower().removesuffix(".gz").endswith(ORANGE_SUFFIX)
            self.layout, sample = detect_layout(head, self._options, hints, has_orange_suffix=has_orange_suffix)
            if source.sheet and source.sheet.duration_columns:
                durations = dict.fromkeys(source.sheet.duration_columns, ColumnSettings(ColumnType.NUMBER))
                self.layout = replace(self.layout, declared_settings={**durations, **self.layout.declared_settings})
            self._parser = RowValidator(self.layout, sample, options, keep_all_rows=keep_all_rows)
        skipped_count = self.layout.data_line_index
        self._line_number = skipped_count + 1
        text = "".join(head.split("\n", skipped_count)[skipped_count:])
        self.head = self._parse_rows(text)
        # A regular head is parsed again with the first chunk, which saves a frame with its cost for every column.
        has_notes = isinstance(self._parser, RowValidator) and self._parser.notes
        self._is_head_pending = 0 < len(self.head) == text.count("\n") and not (has_notes or source.is_finished)
        if self._is_head_pending:
            self._pending_data = text.encode()
            self._line_number = skipped_count + 1
        while not self.head and not source.is_finished:
            self.head = self._parse_rows(self._read_chunk(HEAD_BYTES).decode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._executor.shutdown()

    @property
    def fixed_decimal(self) -> str | None:
        """The decimal mark, if the format prescribes it."""
        return "." if self.source.sheet or not isinstance(self._parser, RowValidator) else None

    @property
    def notes(self) -> list[str]:
        """A sentence for each guess about the file and each kind of irregular line so far."""
        decoder = self.source.decoder
        notes = list(self.source.sheet.notes) if self.source.sheet else []
        if not decoder.is_unicode and self._options.encoding is None:
            notes.append(f"Read the text in the encoding {decoder.encoding}. Set another if letters look wrong.")
        return [*notes, *self.layout.notes, *(self._parser.notes if isinstance(self._parser, RowValidator) else ())]

    @property
    def detected_options(self) -> ReadOptions:
        """The options, with what was detected about the file as a whole filled in."""
        layout = self.layout
        changes: dict[str, object] = {
            "header": bool(layout.header),
            "encoding": self.source.decoder.encoding or "utf-8",
        }
        if isinstance(self._parser, RowValidator):
            changes |= {"skip_lines": layout.skipped_line_count, "header_rows": layout.header_row_count}
            if self.source.sheet:
                changes |= {"sheet": self.source.sheet.name or None, "separator": None, "quote": None, "encoding": None}
            else:
                changes["separator"] = None if layout.dialect.separator == NO_SEPARATOR else layout.dialect.separator
        return msgspec.structs.replace(self._options, **changes)

    def iter_frames(self, progress: ProgressCallback = ignore_progress) -> Iterator[pl.DataFrame]:
        """Yield all the rows, once, as strings with null for an empty cell, or as numbers for `numeric_columns`."""
        if not self.head:
            raise UserError("There is a header, but no rows.")
        self.fraction_read = self.source.fraction_read
        chunks = self._iter_chunks(progress)
        future = self._executor.submit(next, chunks, None)
        if not self._is_head_pending:
            yield build_string_frame(self.head, self.layout.column_count)
        while (frame := future.result()) is not None:
            self.fraction_read = self.source.fraction_read
            future = self._executor.submit(next, chunks, None)
            progress(self.fraction_read)
            if frame.height:
                yield frame

    def _read_head(self, max_byte_count: int) -> str:
        head = self.source.read_lines(HEAD_BYTES)
        line_count = HEAD_LINES + (self._options.skip_lines or 0)
        while head.count(b"\n") < line_count and len(head) < max_byte_count and not self.source.is_finished:
            head += self.source.read_lines(max(HEAD_BYTES, len(head) // 2))
        return head.decode()

    def _read_chunk(self, byte_count: int) -> bytes:
        data = self._pending_data + self.source.read_lines(byte_count)
        self._pending_data = b""
        return data

    def _iter_chunks(self, progress: ProgressCallback) -> Iterator[pl.DataFrame]:
        min_factor = max(self.layout.column_count // WIDE_COLUMN_COUNT, 1)
        factor = min_factor
        while data := self._read_chunk(CHUNK_BYTES * factor):
            self.source.check_uncompressed_size(progress)
            frame = None
            if isinstance(self._parser, RowValidator) or not _ARFF_SYNTAX_PATTERN.search(data):
                frame = parse_regular_chunk(data, self.layout, self.numeric_columns, is_final=self.source.is_finished)
            # Polars divides a large chunk among its threads better, but cells that stay strings take much memory.
            is_numeric = frame is not None and self.numeric_columns.missing_markers
            factor = max(NUMERIC_CHUNK_FACTOR, min_factor) if is_numeric else min_factor
            if frame is None:
                yield build_string_frame(self._parse_rows(data.decode()), self.layout.column_count)
            else:
                self._line_number += frame.height
                yield frame

    def _parse_rows(self, text: str) -> list[Row]:
        """Parse `text` row by row, which handles every irregularity."""
        line_number = self._line_number
        self._line_number += text.count("\n")
        if not isinstance(self._parser, RowValidator):
            return list(self._parser.parse_rows(text, line_number))
        parsed_rows = self.layout.dialect.parse_rows(
            text,
            line_number,
            is_final=self.source.is_finished or len(text) > limits.MAX_LINE_BYTES,
            is_table_row=self._parser.sample.is_table_row if self._options.quote is None else None,
        )
        rows: list[ParsedRow] = []
        try:
            rows.extend(self._parser.validate_rows(parsed_rows))  # keeps the rows before an error
        except UnterminatedCellError as error:
            self._pending_data = text[error.offset :].encode()
            self._line_number = error.line_number
        if self.source.is_finished:
            rows = self._parser.remove_summary_rows(rows)
        return [row.cells for row in rows]


@contextmanager
def open_table_reader(
    path: Path, options: ReadOptions, hints: SchemaHints | None = None, *, keep_all_rows: bool = False
) -> Generator[TableReader]:
    """Open a table in any format as rows of strings, which predictions repeat in their output."""
    with open_source(path, options, hints.input_names if hints else ()) as source:
        if not isinstance(source, TextSource):
            sheet = Sheet("", format_frame(source.frame), notes=source.notes)
            source = TextSource(io.BytesIO(sheet.text), "utf-8", sheet)
            options = msgspec.structs.replace(options, header=True, header_rows=1, skip_lines=0, keep_rows=True)
        with TableReader(source, path, options, hints, keep_all_rows=keep_all_rows) as reader:
            yield reader
