"""Find the title lines, the header rows and the column names of a table, by comparing rows with the data below."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise, zip_longest

from nbgui.tables.io.cell_parser import (
    PHRASE_WORD_COUNT,
    are_plain_numbers,
    compute_mean_word_count,
    is_missing_number,
    is_number,
    is_word,
    parse_number,
)
from nbgui.tables.io.csv_parser import Row, count_filled_cells, get_used_length
from nbgui.tables.io.layout import SchemaHints

MAX_SAMPLE_CELL_COUNT = 1500  # keeps a very wide table fast
MIN_SAMPLE_ROW_COUNT = 12
TOP_ROW_COUNT = 8  # the rows among which there may be headers
MAX_HEADER_ROW_COUNT = 4
MIN_SERIES_LENGTH = 8  # so many ascending numbers in a row are wavelengths or years, even if unevenly spaced
_COMMON_NAMES = {"text", "message", "review", "class", "label", "target", "category", "id", "name", "date"}
_SURVEY_MONKEY_CELLS = {"Response", "Open-Ended Response"}
_UNIT_PATTERN = re.compile(
    r"[(\[].*|[-–%°$€£].{0,2}|[kcmµn]?[gmlsv]|\w{1,4}/\w{1,4}|years?|days?|min|h|units?", re.IGNORECASE
)


class CellEvidence(Enum):
    """What one cell suggests about its row."""

    WORD_OVER_NUMBERS = auto()
    NAME = auto()
    COMMON_NAME = auto()
    NUMBER = auto()
    VALUE = auto()


@dataclass(frozen=True)
class HeaderVotes:
    """How many cells of a row suggest that it is a header, and how many that it is data."""

    words_over_numbers: int = 0
    other_names: int = 0
    numbers: int = 0
    values: int = 0  # words that recur below, or have the same form as those below

    @property
    def for_header(self) -> int:
        """The votes for a header."""
        return self.words_over_numbers + self.other_names

    @property
    def for_data(self) -> int:
        """The votes for a data row."""
        return self.numbers + self.values

    @property
    def is_header(self) -> bool:
        """Whether the row is more likely a header."""
        if self.for_header == self.for_data:
            return self.words_over_numbers > 0 and not self.values
        return self.for_header > self.for_data


class RowSample:
    """The first rows of a table, against which another row is judged to be data, a header or shifted.

    Every row has `column_count` cells. The first few may still be headers.
    """

    def __init__(self, rows: Sequence[Row], column_count: int) -> None:
        self.column_count = column_count
        self._value_counts: dict[int, Counter[str]] = {}
        # Later rows are the most certain to be data.
        max_row_count = max(MAX_SAMPLE_CELL_COUNT // max(column_count, 1), MIN_SAMPLE_ROW_COUNT)
        self._data_rows = (rows[max(len(rows) // 3, 1) :] or rows)[-max_row_count:]
        self._rows = [row for row in rows[:TOP_ROW_COUNT] if not self._has_only_words(row)] + list(rows[TOP_ROW_COUNT:])

    @cached_property
    def numeric_columns(self) -> set[int]:
        """The indices of the columns that hold mostly numbers."""
        return {
            index
            for index, cells in enumerate(zip(*self._data_rows, strict=False))
            if are_plain_numbers(cells) or sum(map(is_number, cells)) > 2 * sum(map(is_word, cells))
        }

    @cached_property
    def has_row_names(self) -> bool:
        """Whether the first column could name the rows: it holds distinct integers or words."""
        cells = [row[0].strip() for row in self._data_rows]
        are_labels = all(cell.isdecimal() or is_word(cell) for cell in cells)
        return bool(cells) and are_labels and len(set(cells)) == len(cells)

    def count_values(self, column_index: int) -> Counter[str]:
        """Count the nonempty cells of a column, stripped and case-folded."""
        if column_index not in self._value_counts:
            cells = (row[column_index].strip().casefold() for row in self._rows)
            self._value_counts[column_index] = Counter(cell for cell in cells if cell)
        return self._value_counts[column_index]

    def has_repeats(self, column_index: int) -> bool:
        """Return whether the values of a column repeat, as categories do."""
        counts = self.count_values(column_index)
        return 0 < len(counts) <= 0.6 * counts.total()

    def has_value(self, column_index: int, cell: str) -> bool:
        """Return whether `cell` occurs in a column."""
        return self.count_values(column_index)[cell.strip().casefold()] > 0

    def count_votes(self, row: Row) -> HeaderVotes:
        """Count the cells of `row` that suggest a header, and those that suggest data."""
        copy_count = self._count_copies(row)
        evidence = Counter(
            self._classify_cell(index, cell.strip(), copy_count)
            for index, cell in enumerate(row[: self.column_count])
            if not is_missing_number(cell)
        )
        # R and pandas leave the first name empty, above their row names.
        has_unnamed_index = not row[0].strip() and all(row[1:]) and self.has_row_names
        return HeaderVotes(
            evidence[CellEvidence.WORD_OVER_NUMBERS],
            evidence[CellEvidence.NAME] + 2 * evidence[CellEvidence.COMMON_NAME] + has_unnamed_index,
            evidence[CellEvidence.NUMBER],
            evidence[CellEvidence.VALUE],
        )

    def is_aligned(self, row: Row) -> bool:
        """Return whether each cell suits its column, as it would not if a cell before it were absent."""
        for index, cell in enumerate(row[: self.column_count]):
            if is_missing_number(cell):
                continue
            if index in self.numeric_columns:
                if is_word(cell):
                    return False
            elif not self.has_value(index, cell) and self._suits_column(index + 1, cell):
                return False
        return True

    def is_table_row(self, row: Row) -> bool:
        """Return whether a line inside quotes is in fact a row of the table."""
        if len(row) < self.column_count or self.column_count < 2:
            return False
        if self.numeric_columns:
            return sum(is_number(row[index]) for index in self.numeric_columns) > len(self.numeric_columns) / 2
        return any(self.has_repeats(index) and self.has_value(index, row[index]) for index in range(self.column_count))

    def _suits_column(self, column_index: int, cell: str) -> bool:
        if column_index >= self.column_count:
            return False
        return is_number(cell) if column_index in self.numeric_columns else self.has_value(column_index, cell)

    def _has_only_words(self, row: Row) -> bool:
        """Return whether `row` has words and no numbers in the numeric columns."""
        cells = [row[index] for index in self.numeric_columns]
        return not any(map(is_number, cells)) and any(map(is_word, cells))

    def _count_copies(self, row: Row) -> int:
        """Return how often `row` itself is in the counts: once, or a few times as the header of stacked tables."""
        copy_count = sum(other_row == row for other_row in self._rows)
        has_numbers = any(is_number(row[index]) for index in self.numeric_columns if index < len(row))
        return min(copy_count, 1) if has_numbers or copy_count > max(2, len(self._rows) // 10) else copy_count

    def _classify_cell(self, column_index: int, cell: str, copy_count: int) -> CellEvidence | None:
        is_numeric = column_index in self.numeric_columns
        is_common_name = cell.casefold() in _COMMON_NAMES
        if is_numeric and is_number(cell):
            return CellEvidence.NUMBER
        if self.count_values(column_index)[cell.casefold()] > copy_count:
            return None if is_common_name else CellEvidence.VALUE
        if is_numeric:
            return CellEvidence.WORD_OVER_NUMBERS
        if is_common_name:
            return CellEvidence.COMMON_NAME
        if self.has_repeats(column_index):
            return CellEvidence.NAME
        other_cells = [row[column_index] for row in self._data_rows if row[column_index].strip() not in ("", cell)]
        usual_word_count = compute_mean_word_count(other_cells)
        if usual_word_count >= PHRASE_WORD_COUNT:
            word_count = compute_mean_word_count([cell])
            if " " not in cell and word_count < PHRASE_WORD_COUNT:
                return CellEvidence.NAME
            return CellEvidence.VALUE if word_count >= usual_word_count / 2 else None
        if other_cells and all(map(_has_digit, other_cells)):  # dates and identifiers
            return CellEvidence.VALUE if _has_digit(cell) else CellEvidence.NAME
        return None


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


@dataclass(frozen=True)
class HeaderPosition:
    """Where the header is among the nonempty rows."""

    row_index: int  # of the first header row, or of the first data row if there is no header
    row_count: int


def find_header(rows: Sequence[Row], sample: RowSample, hints: SchemaHints | None) -> HeaderPosition:
    """Find the header among the first nonempty `rows`."""
    candidates = _find_full_rows(rows, sample.column_count)
    names_index = next((index for index, row in enumerate(rows) if hints and hints.is_header(row)), None)
    if names_index is None:
        names_index = _find_names_row(rows, candidates, sample, hints)
    if names_index is None:
        return HeaderPosition(_find_first_data_row(rows, candidates[0], sample), 0)
    has_groups = names_index > 0 and _needs_group_names(rows[names_index - 1], rows[names_index])
    start = names_index - has_groups
    stop = names_index + 1
    while stop < min(len(rows) - 1, start + MAX_HEADER_ROW_COUNT) and _is_subheader(rows, stop, sample):
        stop += 1
    return HeaderPosition(start, stop - start)


def extract_names(header_rows: Sequence[Row]) -> Row:
    """Return the column names from one or more header rows."""
    if len(header_rows) > 1 and _needs_group_names(header_rows[0], header_rows[1]):
        return _join_group_names(header_rows[0], header_rows[1])
    return header_rows[0]


def pad_row_name(row: Row, sample: RowSample) -> Row:
    """Prepend an empty cell to a header that is one cell short, as R's `write.table` writes it above row names."""
    last_index = sample.column_count - 1
    return ["", *row] if len(row) == last_index and sample.has_row_names and sample.count_values(last_index) else row


def _find_full_rows(rows: Sequence[Row], column_count: int) -> list[int]:
    """Return the indices of the rows that are too long and too full to be titles."""
    filled_counts = list(map(count_filled_cells, rows))
    usual_counts = sorted(count for row, count in zip(rows, filled_counts, strict=True) if len(row) == column_count)
    median = usual_counts[len(usual_counts) // 2] if usual_counts else column_count
    return [
        index
        for index, (row, count) in enumerate(zip(rows, filled_counts, strict=True))
        if count > median / 2 and len(row) >= min(column_count - 1, median) and not _is_title(row, column_count)
    ] or [0]


def _is_title(row: Row, column_count: int) -> bool:
    """Detect a comment, or the counts and class names that scikit-learn puts above its tables."""
    if row[0].startswith(("# ", "% ", "//", "```")):
        return len(row) != column_count or len(row[0].split()) > 3  # NumPy's savetxt writes `# x,y`
    return len(row) > 3 and row[0].isdigit() and row[1] == str(column_count - 1) and all(map(is_word, row[2:]))


def _find_names_row(
    rows: Sequence[Row], candidates: list[int], sample: RowSample, hints: SchemaHints | None
) -> int | None:
    first_row = rows[candidates[0]]
    if len(rows) == 1:
        return 0 if hints is None and all(map(is_word, first_row)) else None
    if hints and any(map(hints.is_known_value, first_row)) and not sample.count_votes(first_row).words_over_numbers:
        return None
    if _is_numbered_header(first_row, sample):
        return candidates[0]
    if not sample.numeric_columns:
        return _find_names_above_words(rows, candidates, sample, hints)
    header_indices = []
    for index in candidates:
        if sample.count_votes(pad_row_name(rows[index], sample)).is_header:
            header_indices.append(index)
        elif len(rows[index]) >= sample.column_count or header_indices:
            break
    return max(header_indices, key=lambda index: _score_as_names(rows[index]), default=None)


def _find_names_above_words(
    rows: Sequence[Row], candidates: list[int], sample: RowSample, hints: SchemaHints | None
) -> int | None:
    """Without numbers, only the first full row can be the header. In training it is, unless its cells recur."""
    names_index = candidates[0]
    if len(candidates) > 1 and len(pad_row_name(rows[names_index], sample)) < sample.column_count:
        full_indices = (index for index in candidates if len(rows[index]) >= sample.column_count)
        names_index = next((index for index in full_indices if sample.count_votes(rows[index]).is_header), names_index)
    votes = sample.count_votes(pad_row_name(rows[names_index], sample))
    return names_index if votes.is_header or (hints is None and not votes.for_data) else None


def _score_as_names(row: Row) -> tuple[int, int]:
    """Prefer distinct cells that are not units, and then short cells: titles and questions are longer than names."""
    names = set(row) - {""}
    if _is_unit_row(row):
        names = {name for name in names if not _UNIT_PATTERN.fullmatch(name)}
    return len(names), -sum(map(len, row))


def _is_unit_row(row: Row) -> bool:
    return sum(bool(_UNIT_PATTERN.fullmatch(cell)) for cell in row) >= count_filled_cells(row) / 2


def _is_numbered_header(row: Row, sample: RowSample) -> bool:
    """Return whether the numbers in `row` name columns: pandas' 0, 1, 2, or years and wavelengths beside names."""
    numbers = [number.value for cell in row if (number := parse_number(cell))]
    steps = {round(second - first, 6) for first, second in pairwise(numbers)}
    if len(numbers) < 3 or min(steps) <= 0:
        return False
    if steps == {1} and numbers[0] in (0, 1) and len(numbers) == count_filled_cells(row):
        return numbers[0] == 0 or len(numbers) > 3 or not sample.is_aligned(row)
    votes = sample.count_votes(row)
    return votes.for_header > 0 and not votes.values and (len(steps) == 1 or len(numbers) >= MIN_SERIES_LENGTH)


def _is_subheader(rows: Sequence[Row], row_index: int, sample: RowSample) -> bool:
    """Detect a row of units, or the questions and identifiers that survey tools put below the names."""
    row = rows[row_index]
    votes = sample.count_votes(row)
    is_qualtrics = any(next_row[0].startswith('{"ImportId"') for next_row in rows[row_index : row_index + 2])
    if is_qualtrics or set(row) & _SURVEY_MONKEY_CELLS:
        return not votes.numbers
    # Below two rows of names, pandas writes the name of its index on a separate row.
    is_single_word = get_used_length(row) == 1 and is_word(row[0])
    if is_single_word and row_index >= 2 and _needs_group_names(rows[row_index - 2], rows[row_index - 1]):
        return True
    if votes.for_data:
        return False
    has_words = votes.words_over_numbers > len(sample.numeric_columns) / 2
    has_enough_cells = count_filled_cells(row) > 1 or votes.words_over_numbers > 0
    return has_words or (has_enough_cells and _is_unit_row(row) and bool(sample.numeric_columns))


def _needs_group_names(groups: Row, names: Row) -> bool:
    """Return whether two rows name the columns only together, as Sepal and Petal do above length and width."""
    if set(names) & _SURVEY_MONKEY_CELLS:
        return True
    column_count = max(get_used_length(groups), get_used_length(names))
    if count_filled_cells(groups) < 2 or _are_distinct(groups, column_count) or _are_distinct(names, column_count):
        return False
    return not _is_unit_row(names) and _are_distinct(_join_group_names(groups, names), column_count)


def _are_distinct(names: Row, column_count: int) -> bool:
    """Return whether `names` identifies every column. The first name may be empty, as it is above row names."""
    return len(set(names[:column_count]) - {""}) >= column_count - (not names[0])


def _join_group_names(groups: Row, names: Row) -> Row:
    joined_names = []
    group = ""
    for group_cell, name in zip_longest(groups, names, fillvalue=""):
        group = group_cell or (group if name else "")  # a merged cell holds its value only in its first column
        joined_names.append(group if name == group or name in _SURVEY_MONKEY_CELLS else f"{group} {name}".strip())
    return joined_names


def _find_first_data_row(rows: Sequence[Row], first_full_index: int, sample: RowSample) -> int:
    """Include the rows of mostly missing values that precede the first full row."""
    index = first_full_index
    while index and (votes := sample.count_votes(rows[index - 1])).for_data and not votes.words_over_numbers:
        if _is_title(rows[index - 1], sample.column_count):
            break
        index -= 1
    return index
