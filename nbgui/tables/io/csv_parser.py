"""Split delimited text into rows of cells.

A quote opens a cell only if a matching quote closes it, so a stray quote is an ordinary character. The standard
library's `csv.reader` would join all the rows after it into one cell.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

WHITESPACE_SEPARATOR = " "  # any run of spaces and tabs
NO_SEPARATOR = "\x1f"  # for a table of one column
MIN_PARTIAL_HEAD_LENGTH = 2**14  # characters; a shorter head is the whole file

type Row = list[str]


class ParsedRow(NamedTuple):
    """The cells of a row, and where it is in the file."""

    line_number: int  # of its first line, counted from 1
    cells: Row
    has_stray_quote: bool = False  # a quote at the start of a cell was read as an ordinary character


class UnterminatedCellError(Exception):
    """The text ends inside a quoted cell, in the row that starts at `offset` and on `line_number`."""

    def __init__(self, offset: int, line_number: int) -> None:
        self.offset = offset
        self.line_number = line_number


@dataclass(frozen=True)
class Dialect:
    """A separator and a quote character."""

    separator: str
    quote: str = '"'  # empty if quotes are ordinary characters

    def parse_rows(
        self,
        text: str,
        line_number: int = 1,
        *,
        is_final: bool = True,
        is_table_row: Callable[[Row], bool] | None = None,
    ) -> Iterator[ParsedRow]:
        """Yield the rows of `text`, which starts on `line_number` and ends with a line feed.

        Unless `is_final`, an open quote raises `UnterminatedCellError`. Quotes around several lines for which
        `is_table_row` holds are stray quotes, and do not make those lines one cell.
        """
        start = 0
        while start < len(text):
            end = text.index("\n", start)
            line = text[start:end]
            if not self.quote or self.quote not in line:
                cells = (line.split() or [""]) if self.separator == WHITESPACE_SEPARATOR else line.split(self.separator)
                yield ParsedRow(line_number, cells)
            else:
                cells, has_stray_quote, stop = self._scan_row(text, start, len(text), None if is_final else line_number)
                if stop > end and is_table_row is not None and self._are_table_rows(text[start:stop], is_table_row):
                    cells, has_stray_quote, stop = self._scan_row(text, start, end + 1, None)
                yield ParsedRow(line_number, cells, has_stray_quote)
                line_number += text.count("\n", start, stop)
                end = stop
            start = end + 1
            line_number += 1

    def sample_rows(self, head: str, max_count: int, line_number: int = 1) -> list[ParsedRow]:
        """Return the first `max_count` nonempty rows of the head of a file, which may end inside a quoted cell."""

        def iter_nonempty_rows(*, is_final: bool) -> Iterator[ParsedRow]:
            rows = self.parse_rows(head, line_number, is_final=is_final)
            return islice((row for row in rows if get_used_length(row.cells)), max_count)

        rows: list[ParsedRow] = []
        with suppress(UnterminatedCellError):
            rows.extend(
                iter_nonempty_rows(is_final=len(head) < MIN_PARTIAL_HEAD_LENGTH)
            )  # keeps those before the error
        return rows or list(iter_nonempty_rows(is_final=True))

    def _are_table_rows(self, text: str, is_table_row: Callable[[Row], bool]) -> bool:
        """Return whether the first line of `text` is a whole row by itself, and so are most of the others."""
        is_first_row, *flags = (is_table_row(self._split_line(line)) for line in text.split("\n") if line.strip())
        return is_first_row and sum(flags) > len(flags) / 2

    def _split_line(self, line: str) -> Row:
        return [cell.strip(self.quote) for cell in self._scan_row(line + "\n", 0, len(line) + 1, None)[0]]

    def _scan_row(self, text: str, start: int, limit: int, open_line_number: int | None) -> tuple[Row, bool, int]:
        """Return the cells of the row at `start`, whether it has a stray quote, and the offset of its line feed.

        With `open_line_number`, more text follows, so a cell that is still open raises `UnterminatedCellError`.
        """
        cells = []
        has_stray_quote = False
        offset = start
        while True:
            match = self._cell_pattern.match(text, offset, limit)
            assert match is not None  # an unquoted cell always matches
            if match["quoted"] is not None:
                cells.append(match["quoted"].replace(self.quote * 2, self.quote))
            elif match["escaped"] is not None:
                cells.append(match["escaped"].replace("\\" + self.quote, self.quote))
            else:
                cells.append(match["unquoted"])
                if match["unquoted"].lstrip().startswith(self.quote):
                    if open_line_number is not None and self._open_cell_pattern.match(text, offset):
                        raise UnterminatedCellError(start, open_line_number)
                    has_stray_quote |= match["unquoted"].count(self.quote) == 1
            if match["end"] is not None:
                return cells, has_stray_quote, match.end() - 1
            offset = match.end()

    @cached_property
    def _cell_pattern(self) -> re.Pattern[str]:
        quote = self.quote
        quoted = f"{quote}(?P<quoted>(?:[^{quote}]++|{quote}{quote})*+){quote}"
        escaped = f"{quote}(?P<escaped>(?:[^{quote}\\\\\\n]++|\\\\.)*+){quote}"  # as R and MySQL write quotes
        if self.separator == WHITESPACE_SEPARATOR:
            terminator = r"(?:[^\S\n]*+(?P<end>\n)|[^\S\n]++)"
            return re.compile(rf"[^\S\n]*+(?:{quoted}|{escaped}|(?P<unquoted>\S*+)){terminator}")
        separator = re.escape(self.separator)
        terminator = rf"(?:{separator}|(?P<end>\n))"
        return re.compile(rf"(?: *+(?:{quoted}|{escaped}) *+|(?P<unquoted>[^{separator}\n]*+)){terminator}")

    @cached_property
    def _open_cell_pattern(self) -> re.Pattern[str]:
        return re.compile(rf"\s*+{self.quote}(?:[^{self.quote}]++|{self.quote}{self.quote})*+\Z")


def get_used_length(row: Sequence[str]) -> int:
    """Return the length of `row` without its empty last cells."""
    length = len(row)
    while length and not row[length - 1].strip():
        length -= 1
    return length


def count_filled_cells(row: Row) -> int:
    """Return the number of cells in `row` that are not blank."""
    return len(row) - list(map(str.strip, row)).count("")
