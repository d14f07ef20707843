"""Decide whether a column of strings is numeric, detect its notation, and parse its values."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy import polars as pl

from nbgui.bayes.arrays import FloatArray, IntArray
from nbgui.tables.dataset import Notation
from nbgui.tables.io.cell_parser import (
    MAX_MAGNITUDE,
    OPPOSITE_MARKS,
    ParsedNumber,
    get_unit_factor,
    is_missing_number,
    parse_number,
    split_multiplier,
)
from nbgui.tables.io.value_counts import MIN_POLARS_ROW_COUNT, ValueCounts
from nbgui.tables.naming import format_shortest, quote_text

MAX_LEVEL_COUNT = 8  # so few distinct numbers, beside a repeated word, are levels such as 2, 4 and "more"
MAX_CODE_COUNT = 40  # so few distinct integers, beside several words, are codes such as lifeboat numbers
MAX_PLACEHOLDER_COUNT = 3
MAX_INVALID_FRACTION = 0.05
MAX_MARK_EXAMPLE_COUNT = 50
_LEVEL_WORDS = frozenset({"none", "unknown"})  # beside a few numbers, these are levels and not missing values
_UNIT_LIKE_MULTIPLIERS = {"m", "b", "B", "t", "T"}  # alone, these are more often meters, bytes or tonnes


class NumberProfile:
    """What the distinct cells of a column show about its numbers. `counts` maps each cell to its frequency."""

    def __init__(self, counts: Mapping[str, int], missing_markers: Collection[str] = ()) -> None:
        self._counts = {
            cell: count for cell, count in counts.items() if cell not in missing_markers and not is_missing_number(cell)
        }
        self.missing_cells = [cell for cell in counts if cell not in self._counts]
        self._level_word_count = sum(
            counts[cell] for cell in self.missing_cells if cell.lower() in _LEVEL_WORDS and cell not in missing_markers
        )
        candidates = {cell: number for cell in self._counts if (number := parse_number(cell))}
        self.is_abbreviated = _has_multipliers(candidates.values())
        self.unit = self._find_unit(candidates)
        self.numbers = {
            cell: number
            for cell, number in candidates.items()
            if get_unit_factor(number.unit, self.unit, is_abbreviated=self.is_abbreviated)
        }
        self.words = [cell for cell in self._counts if cell not in self.numbers]

    def _find_unit(self, numbers: Mapping[str, ParsedNumber]) -> str:
        """Return the commonest unit, unless it is more likely a typo or a code."""
        unit_counts: Counter[str] = Counter()
        for cell, number in numbers.items():
            unit_counts[split_multiplier(number.unit)[0] if self.is_abbreviated else number.unit] += self._counts[cell]
        unitless_count = unit_counts.pop("", 0)
        if not unit_counts:
            return ""
        unit, count = unit_counts.most_common(1)[0]
        are_code_like = all(number.is_code_like for number in numbers.values() if number.unit == unit)
        return "" if count < unitless_count and are_code_like and not self.is_abbreviated else unit

    def is_numeric(self) -> bool:
        """Return whether the column holds amounts, rather than levels, codes or words."""
        if not self.numbers or self._are_levels() or self._are_codes():
            return False
        return self._are_words_typos() or self._are_words_placeholders()

    def _count_rows(self, cells: Collection[str]) -> int:
        return sum(self._counts[cell] for cell in cells)

    def _are_levels(self) -> bool:
        """Detect levels such as 0, 1, 2 and 3+; 1, 2 and "none"; or <=50K and >50K."""
        are_all_bounds = all(number.bound in ("<", ">") for number in self.numbers.values())
        if len(self.numbers) > (MAX_CODE_COUNT if are_all_bounds else MAX_LEVEL_COUNT):
            return False
        labels = self.words + [cell for cell, number in self.numbers.items() if number.is_code_like]
        do_numbers_repeat = self._count_rows(self.numbers) >= 1.5 * len(self.numbers)
        return do_numbers_repeat and (self._count_rows(labels) > len(labels) or self._level_word_count > 1)

    def _are_codes(self) -> bool:
        """Detect codes such as 1 to 16 beside A to D."""
        are_integers = all(number.value.is_integer() for number in self.numbers.values())
        repeated_word_count = sum(self._counts[word] > 1 for word in self.words)
        letter_count = sum(len(word) == 1 and word.isalpha() for word in self.words)
        return are_integers and len(self.numbers) <= MAX_CODE_COUNT and max(repeated_word_count, letter_count) >= 2

    def _are_words_typos(self) -> bool:
        word_count = self._count_rows(self.words)
        number_count = self._count_rows(self.numbers)
        if word_count <= MAX_INVALID_FRACTION * number_count or (word_count == 1 and number_count > 2):
            return True
        fraction_count = sum(not number.value.is_integer() for number in self.numbers.values())
        return fraction_count > max(len(self.words), len(self.numbers) / 2) and word_count < number_count

    def _are_words_placeholders(self) -> bool:
        """Detect many distinct numbers beside a few words such as "pending", however frequent."""
        if len(self.numbers) <= MAX_LEVEL_COUNT:
            return False
        if len(self.words) <= MAX_PLACEHOLDER_COUNT:
            return True
        are_words_rarer = self._count_rows(self.words) < self._count_rows(self.numbers)
        return len(self.words) <= len(self.numbers) // 10 and are_words_rarer

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The marks that some cell proves to be decimal marks."""
        return {number.decimal for number in self.numbers.values()} - {""}

    @cached_property
    def ambiguous_cells(self) -> dict[str, str]:
        """A cell such as 1,234 for each mark that could be read either way."""
        return {number.ambiguous_mark: cell for cell, number in self.numbers.items() if number.ambiguous_mark}

    @cached_property
    def likely_thousands_marks(self) -> set[str]:
        """The ambiguous marks that appear to group digits, as in 1.200 beside 854: no format pads only some cells."""
        numbers = self.numbers.values()
        if self.decimal_marks or all(number.ambiguous_mark for number in numbers):
            return set()
        return {mark for number in numbers if (mark := number.ambiguous_mark) and number.get_value(mark) % 10 == 0}

    def get_proven_marks(self, fixed_decimal: str | None) -> set[str]:
        """Return the decimal marks of this column in a format whose native numbers have the mark `fixed_decimal`."""
        return self.decimal_marks | ({fixed_decimal} if fixed_decimal in self.ambiguous_cells else set())

    def choose_decimal_mark(self, file_marks: Collection[str], separator: str, fixed_decimal: str | None) -> str:
        """Choose the decimal mark by this column, then by `file_marks`, then by convention. Empty means both."""
        column_marks = self.get_proven_marks(fixed_decimal)
        if len(column_marks) > 1:
            return ""
        for marks in (column_marks, file_marks):
            if len(marks) == 1:
                return next(iter(marks))
        return "," if separator == ";" and "," in self.ambiguous_cells else "."

    def build_notation(self, decimal: str) -> Notation:
        """Describe the column, given its decimal mark. If `decimal` is empty, both marks are decimal marks."""
        numbers = self.numbers.values()
        thousands_marks = {number.thousands for number in numbers} | (set(self.ambiguous_cells) if decimal else set())
        thousands = OPPOSITE_MARKS.get(decimal, "")
        has_decimals = decimal in self.ambiguous_cells or decimal in self.decimal_marks
        upper_bounds = [number.value for number in numbers if number.bound == "<"]
        lower_bounds = [number.value for number in numbers if number.bound == ">"]
        return Notation(
            decimal if has_decimals else "",
            thousands if thousands in thousands_marks else "",
            self.unit,
            "abbreviated" if self.is_abbreviated else "",
            negative_suffix="CR" if {number.ledger_suffix for number in numbers} == {"", "CR"} else "",
            separates_bounds=max(upper_bounds, default=-np.inf) >= min(lower_bounds, default=np.inf),
        )

    def describe_ambiguities(self, column_name: str, notation: Notation, separator: str) -> list[str]:
        """Return a note on how a cell such as 1,234 was read, unless the column proves it or it is a usual 1.234."""
        if self.decimal_marks:
            return []
        return [
            describe_decimal_guess(column_name, cell, self.numbers[cell].get_value(notation.thousands))
            for mark, cell in self.ambiguous_cells.items()
            if mark == "," or notation.thousands == "." or separator == ";"
        ]


def _has_multipliers(numbers: Collection[ParsedNumber]) -> bool:
    """Return whether suffixes such as K and M scale the numbers, rather than name units as in `300 K` or `5m`."""
    units = {number.unit for number in numbers} - {""}
    scaled_units = {unit for unit in units if split_multiplier(unit)[1] != 1}
    if not scaled_units or any(split_multiplier(unit)[0] or len(unit) > 1 for unit in scaled_units):
        return bool(scaled_units)
    if scaled_units <= _UNIT_LIKE_MULTIPLIERS:
        return False
    is_attached = any(number.is_code_like for number in numbers if number.unit in scaled_units)
    return is_attached or len({unit.lower() for unit in scaled_units}) > 1


def describe_decimal_guess(column_name: str, cell: str, value: float) -> str:
    """Return the note that an ambiguous `cell` was read as `value`."""
    return (
        f"In {quote_text(column_name)}, read {quote_text(cell)} as {format_shortest(value)}. "
        "Set the decimal mark if that is wrong."
    )


def find_mark_examples(cells: pl.Series) -> dict[str, int]:
    """Find, for each mark, some cells that could prove its meaning and one that could not. Each has the count 1."""
    examples = []
    for mark in OPPOSITE_MARKS:
        marked_cells = cells.filter(cells.str.contains(mark, literal=True))
        is_ambiguous = marked_cells.str.contains(rf"^[^0-9.,]*[1-9][0-9]{{0,2}}\{mark}[0-9]{{3}}[^0-9.,]*$")
        examples += marked_cells.filter(~is_ambiguous).head(MAX_MARK_EXAMPLE_COUNT).to_list()
        examples += marked_cells.filter(is_ambiguous).head(1).to_list()
    return {cell.strip(): 1 for cell in examples}


@dataclass
class ParseWarnings:
    """The cells of one column that were not plain values, accumulated over the chunks of a file."""

    column_name: str
    expected_kind: str = "number"
    invalid_count: int = 0
    first_invalid_row: int = 0
    first_invalid_cell: str = ""
    bound_count: int = 0
    first_bound: str = ""
    first_conversion: str = ""

    def add_invalid_cells(self, count: int, row_index: int, cell: str) -> None:
        """Record `count` invalid cells, of which the first is `cell` at `row_index`."""
        if not self.invalid_count:
            self.first_invalid_row = row_index
            self.first_invalid_cell = cell
        self.invalid_count += count

    @property
    def notes(self) -> list[str]:
        """A sentence for each kind of warning."""
        if not (self.invalid_count or self.first_conversion or self.bound_count):
            return []
        name = quote_text(self.column_name)
        notes = []
        if self.invalid_count:
            notes.append(
                f"In row {self.first_invalid_row + 1:,} of {name}, {quote_text(self.first_invalid_cell)} is no usable "
                f"{self.expected_kind}, and counts as missing{_describe_others(self.invalid_count)}."
            )
        if self.first_conversion:
            notes.append(f"In {name}, converted other units, such as {self.first_conversion}.")
        if self.bound_count:
            notes.append(f"In {name}, {self.first_bound}{_describe_others(self.bound_count)}.")
        return notes


def _describe_others(count: int) -> str:
    return f", like {count - 1:,} more there" if count > 1 else ""


def parse_numbers(
    cells: pl.Series, notation: Notation, missing_markers: Collection[str], warnings: ParseWarnings
) -> tuple[FloatArray, IntArray]:
    """Return the values of `cells`, with NaN for the missing and invalid ones, and the indices of the invalid ones."""
    is_long = len(cells) >= MIN_POLARS_ROW_COUNT
    values = _parse_regular_cells(cells, notation) if is_long else np.full(len(cells), np.nan)
    row_indices = np.flatnonzero(~(np.abs(values) <= MAX_MAGNITUDE))
    remainder = ValueCounts(cells if len(row_indices) == len(cells) else cells.gather(row_indices))
    distinct_values = np.full(len(remainder.values), np.nan)
    is_invalid = np.zeros(len(distinct_values), bool)
    for index, cell in enumerate(remainder.values):
        if cell not in missing_markers and not is_missing_number(cell):
            value = _parse_irregular_cell(cell, int(remainder.counts[index]), notation, warnings)
            distinct_values[index] = np.nan if value is None else value
            is_invalid[index] = value is None
    values[row_indices] = distinct_values[remainder.codes]
    return mask_missing_codes(values, missing_markers, notation.thousands), row_indices[is_invalid[remainder.codes]]


def _parse_irregular_cell(cell: str, count: int, notation: Notation, warnings: ParseWarnings) -> float | None:
    """Parse a cell that occurs `count` times, applying its unit, its ledger suffix and its bound."""
    number = parse_number(cell)
    factor = number and get_unit_factor(number.unit, notation.unit, is_abbreviated=notation.style == "abbreviated")
    if not number or not factor or abs(number.value * factor) > MAX_MAGNITUDE:
        return None
    if number.ledger_suffix == (notation.negative_suffix or "DR") and number.value > 0:
        factor = -factor
    value = number.get_value(notation.thousands) * factor
    if factor != 1 and not warnings.first_conversion:
        warnings.first_conversion = f"{quote_text(cell)} to {value:.12g} {notation.unit}".rstrip()
    if number.bound:
        meaning = "the number without its sign"
        if notation.separates_bounds and number.bound != "~":
            offset = abs(value) / 2 or 0.5
            value += offset if number.bound == ">" else -offset
            meaning = f"{value:g}, to distinguish it from the opposite bound"
        warnings.bound_count += count
        warnings.first_bound = warnings.first_bound or f"{quote_text(cell)} counts as {meaning}"
    return value


def mask_missing_codes(values: FloatArray, missing_markers: Collection[str], thousands: str = "") -> FloatArray:
    """Return `values` with NaN for those that equal a numeric marker, such as 0 or -999."""
    codes = [number.get_value(thousands) for marker in missing_markers if (number := parse_number(marker))]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def cast_to_floats(cells: pl.Series, decimal: str) -> pl.Series:
    """Cast the cells that are plain numbers with the mark `decimal`. The others become null."""
    if decimal == ",":
        has_point = cells.str.contains(".", literal=True)
        cells = (cells.set(has_point, None) if has_point.any() else cells).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _parse_regular_cells(cells: pl.Series, notation: Notation) -> FloatArray:
    """Parse the cells that follow `notation` exactly, with polars. The others become NaN."""
    decimal = notation.decimal or OPPOSITE_MARKS.get(notation.thousands, ".")
    if not notation.unit and not (notation.thousands and cells.str.contains(notation.thousands, literal=True).any()):
        return cast_to_floats(cells, decimal).to_numpy(writable=True)
    grouped = rf"|[1-9][0-9]{{0,2}}(\{notation.thousands}[0-9]{{3}})+" if notation.thousands else ""
    digits = rf"([0-9]+{grouped})(\{decimal}[0-9]+)?"
    unit = re.escape(notation.unit)
    prefixed = f"|{unit} ?{digits}" if parse_number(f"{notation.unit}1") else ""
    is_regular = cells.str.contains(f"^-?({digits}( ?{unit})?{prefixed})$").fill_null(False).to_numpy()
    replacements = {mark: "" for mark in (notation.unit, notation.thousands, " ") if mark} | {decimal: "."}
    values = cells.str.replace_many(replacements).cast(pl.Float64, strict=False).to_numpy()
    return np.where(is_regular, values, np.nan)
