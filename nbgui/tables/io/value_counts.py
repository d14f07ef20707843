"""The distinct values of a column, and the rules for which spellings are one value."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property

import numpy as np
lazy import polars as pl

from nbgui.bayes.arrays import IntArray
from nbgui.formatting import fold_text
from nbgui.tables.dataset import sample_evenly
from nbgui.tables.io.cell_parser import parse_number
from nbgui.tables.naming import format_names, quote_text

MIN_POLARS_ROW_COUNT = 2000  # for fewer rows, a dictionary is faster than calls to polars
MAX_TYPO_FRACTION = 0.1  # a spelling that is this much rarer than the commonest one is a typo
MAX_FLOAT_DIGIT_COUNT = 15  # a float rounds longer integers
_SHORT_WORDS = {"y", "n", "m", "f", "t", "x", "no", "ok", "ja", "si", "sí", "da", "up", "on", "us", "uk"}


class ValueCounts:
    """A column of strings as its distinct values, computed on demand, so that a rule examines each value once.

    The values are stripped of surrounding whitespace, and null is the empty string.
    """

    def __init__(self, cells: pl.Series) -> None:
        self.cells = cells

    @property
    def values(self) -> list[str]:
        """The distinct values."""
        return self._encoding[0]

    @property
    def codes(self) -> IntArray:
        """The index of each row's value in `values`."""
        return self._encoding[1]

    @cached_property
    def counts(self) -> IntArray:
        """The number of rows with each value."""
        return np.bincount(self.codes, minlength=len(self.values))

    @property
    def distinct_count(self) -> int:
        """The approximate number of distinct values, which a long column gives without listing them."""
        return len(self.values if len(self.cells) < MIN_POLARS_ROW_COUNT else self._distinct_cells)

    def compress_cells(self) -> tuple[pl.Series, IntArray | slice]:
        """Return the distinct cells if they repeat often, or else all of them, and the index that restores the rows."""
        sample = self.sample_rows(MIN_POLARS_ROW_COUNT)
        if len(self.cells) > MIN_POLARS_ROW_COUNT and sample.distinct_count < 0.95 * len(sample.cells):
            return pl.Series([value or None for value in self.values], dtype=pl.String), self.codes
        return self.cells, slice(None)

    def to_dict(self) -> dict[str, int]:
        """Map each value to its count."""
        return dict(zip(self.values, self.counts.tolist(), strict=True))

    def sample_rows(self, max_count: int) -> ValueCounts:
        """Count up to `max_count` rows that are evenly spaced over the column."""
        if len(self.cells) <= max_count:
            return self
        return ValueCounts(self.cells.gather(sample_evenly(len(self.cells), max_count)))

    def sample_values(self, max_count: int) -> list[str]:
        """Return up to `max_count` distinct values from all over the column."""
        return ValueCounts(self._distinct_cells.gather(sample_evenly(len(self._distinct_cells), max_count))).values

    @cached_property
    def _distinct_cells(self) -> pl.Series:
        return self.cells.unique(maintain_order=True)

    @cached_property
    def _encoding(self) -> tuple[list[str], IntArray]:
        if len(self.cells) < MIN_POLARS_ROW_COUNT:
            cells = self.cells.to_list()
            raw_values = list(dict.fromkeys(cells))
            raw_indices = {cell: index for index, cell in enumerate(raw_values)}
            raw_codes = np.array([raw_indices[cell] for cell in cells], np.int32)
        else:
            distinct_cells = self._distinct_cells.drop_nulls()
            raw_values = distinct_cells.to_list() + [None] * self.cells.has_nulls()
            enum_codes = self.cells.cast(pl.Enum(distinct_cells)).to_physical().cast(pl.UInt32)
            raw_codes = enum_codes.fill_null(len(distinct_cells)).to_numpy()
        indices: dict[str, int] = {}
        codes = np.array([indices.setdefault((cell or "").strip(), len(indices)) for cell in raw_values], np.int32)
        return list(indices), codes[raw_codes]


def merge_word_spellings(counts: Mapping[str, int], *, ignore_case: bool = False) -> dict[str, str]:
    """Map each spelling to the one that it counts as: `Setosa` is `setosa`, but `AA` is not `Aa`.

    With `ignore_case`, case never distinguishes two values.
    """
    aliases: dict[str, str] = {}
    for group in _group_spellings(counts, fold_text):
        commonest = group[0]
        if ignore_case or len(group) == 1 or not _is_case_significant(commonest):
            aliases |= dict.fromkeys(group, commonest)
            continue
        case_variants: dict[str, str] = {}
        for spelling in group:
            is_typo = not _is_genotype(spelling) and counts[spelling] <= MAX_TYPO_FRACTION * counts[commonest]
            aliases[spelling] = commonest if is_typo else case_variants.setdefault(_normalize_form(spelling), spelling)
    return aliases


def merge_number_spellings(counts: Mapping[str, int], thousands: str) -> dict[str, str]:
    """Map each spelling of a numeric label to the one that it counts as: 1.0 is 1, but section 1.10 is not 1.1."""

    def get_key(spelling: str) -> Hashable:
        number = parse_number(spelling)
        if number is None or number.is_code_like or number.ledger_suffix:
            return fold_text(spelling)
        value = number.get_value(thousands)
        if value.is_integer():
            return (value, number.unit) if len(spelling) <= MAX_FLOAT_DIGIT_COUNT else spelling
        return value, number.unit, sum(map(str.isdigit, spelling.lstrip("0")))

    return {spelling: group[0] for group in _group_spellings(counts, get_key) for spelling in group}


def merge_punctuation_variants(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each spelling to the commonest one that differs only in whitespace, Unicode form or a final period."""
    groups = _group_spellings(counts, lambda spelling: _normalize_form(spelling).removesuffix("."))
    return {spelling: group[0] for group in groups for spelling in group}


def describe_merged_spellings(column_name: str, aliases: Mapping[str, str]) -> list[str]:
    """Return a note on the spellings that `aliases` replaces, unless no reader could see the difference."""
    variants = sorted(
        spelling
        for spelling, alias in aliases.items()
        if spelling != alias
        and unicodedata.normalize("NFC", spelling).split() != unicodedata.normalize("NFC", alias).split()
    )
    if not variants:
        return []
    replacements = format_names(list(dict.fromkeys(aliases[spelling] for spelling in variants[:3])))
    return [f"In {quote_text(column_name)}, read {format_names(variants, 3)} as the commoner spelling {replacements}."]


def _group_spellings(counts: Mapping[str, int], get_key: Callable[[str], Hashable]) -> list[list[str]]:
    """Group the spellings by their key, with the commonest first in each group."""
    groups = defaultdict(list)
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        groups[get_key(spelling)].append(spelling)
    return list(groups.values())


def _is_case_significant(spelling: str) -> bool:
    """Case distinguishes genotypes and codes of one or two letters, but not words."""
    key = fold_text(spelling)
    is_code = sum(map(str.isalpha, key)) <= 2 and key not in _SHORT_WORDS
    return is_code or _is_genotype(key)


def _is_genotype(spelling: str) -> bool:
    """Return whether `spelling` consists of pairs of one letter, as Aa, A/a and AaBb do."""
    return bool(re.fullmatch(r"(?:([a-z])[/|]?\1[ ;]?)+", spelling.lower()))


def _normalize_form(spelling: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", spelling).split())
