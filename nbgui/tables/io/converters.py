"""Convert cells to feature values. Training and prediction use the same converter, for files and for data frames."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace
lazy import polars as pl

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray
from nbgui.errors import UserError
from nbgui.formatting import fold_text
from nbgui.tables.dataset import UNSEEN, Notation, StringSeries, format_floats, make_date_order_error
from nbgui.tables.io.cell_parser import (
    BLANK_CATEGORY,
    MAX_MAGNITUDE,
    MISSING_MARKERS,
    OPPOSITE_MARKS,
    is_missing_number,
    is_number,
    parse_number,
)
from nbgui.tables.io.number_parser import (
    NumberProfile,
    ParseWarnings,
    cast_to_floats,
    describe_decimal_guess,
    find_mark_examples,
    mask_missing_codes,
    parse_numbers,
)
from nbgui.tables.io.value_counts import ValueCounts
from nbgui.tables.naming import format_names, format_shortest, quote_text
from nbgui.tables.read_options import DEFAULT_READ_OPTIONS, ColumnType, ReadOptionRequiredError, ReadOptions
from nbgui.tables.schema import Feature, compute_magnitude
lazy from nbgui.tables.io.temporal import CALENDAR_LEVELS, DateCells, DurationCells, compute_calendar_codes, parse_times

UNIT_SAMPLE_SIZE = 200
MAX_FRACTION = 3  # a number without a percent sign that is larger than this is not a fraction
MIN_SCALE_MARGIN = 0.5  # in powers of ten: how much better one scale must fit the training data than the other
_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}

type ColumnData = FloatArray | ValueCounts  # numbers that are already parsed, or strings


@dataclass(frozen=True)
class ConvertedCells:
    """The result of converting the cells of one column."""

    values: Sequence[FloatArray]  # (row_count,) for each feature of the column
    strings: StringSeries | None = None  # the cells of a text column
    invalid_rows: IntArray = field(default_factory=lambda: np.empty(0, np.intp))
    are_plain_floats: bool = False


class ColumnConverter:
    """Converts the cells of one column to the values of its `features`, one chunk at a time.

    In training, the features were just inferred from these cells, so their notation holds. In prediction they come
    from a `Schema` and the file may be written differently, so the converter adapts the notation: by what the cells
    prove, then by the other columns, then by what the schema records.

    Parameters
    ----------
    features : sequence of Feature
        The features that the column supplies, starting with its own if it has one.
    options : ReadOptions
        Its `decimal` and `date_order` override what the cells suggest.
    missing_markers : tuple of str, optional
        Overrides the features' markers.
    is_inferred : bool
        Whether the features were inferred from the cells to convert.
    aliases : mapping of str to str, optional
        The category of each cell, if inference has decided it. Any other cell is missing.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        options: ReadOptions = DEFAULT_READ_OPTIONS,
        missing_markers: tuple[str, ...] | None = None,
        *,
        is_inferred: bool = False,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self.features = features
        self.decimal_marks = {options.decimal} if options.decimal else set()  # those that are proven
        self._feature = features[0]
        self._missing_markers = self._feature.missing if missing_markers is None else missing_markers
        self._is_inferred = is_inferred
        self._aliases = aliases
        self._notation = self._feature.notation  # as adapted to the cells so far
        self._ambiguous_cells: dict[str, str] = {}  # a cell such as 1,125 for each mark
        self._assumed_decimal: str | None = None
        self._date_order = self._notation.date_order if is_inferred else options.date_order
        self._is_date_order_assumed = False
        self._percent_factor: float | None = None
        self._warnings = ParseWarnings(self._feature.column_name)
        if self._notation.is_temporal:
            self._warnings.expected_kind = self._notation.style
        self._unknown_options: dict[str, None] = {}
        self._notes: list[str] = []
        self._row_count = 0

    @property
    def notes(self) -> list[str]:
        """A sentence for each guess and each kind of invalid cell so far."""
        notes = self._notes + self._warnings.notes
        if self._unknown_options:
            options = format_names(list(self._unknown_options), 3)
            notes.append(f"In {self._quoted_name}, did not use {options}: rare or absent in the training data.")
        return notes

    @property
    def accepts_plain_floats(self) -> bool:
        """Whether a cell such as 1.5 needs no conversion beyond a cast."""
        return (
            self._feature.type is ColumnType.NUMBER
            and not (self._notation.is_temporal or self._notation.unit or self._missing_markers)
            and "," not in (*self.decimal_marks, self._assumed_decimal)
        )

    @property
    def _quoted_name(self) -> str:
        return quote_text(self._feature.column_name)

    def inspect_cells(self, cells: pl.Series, fixed_decimal: str | None) -> None:
        """Record what `cells` prove about the decimal mark. `fixed_decimal` is that of the format's native numbers."""
        if self.decimal_marks or self._feature.type is not ColumnType.NUMBER or self._notation.is_temporal:
            return
        profile = NumberProfile(find_mark_examples(cells))
        self.decimal_marks = profile.get_proven_marks(fixed_decimal)
        self._ambiguous_cells |= profile.ambiguous_cells
        if self._assumed_decimal and self.decimal_marks - {self._assumed_decimal}:
            raise ReadOptionRequiredError(
                f"The numbers in {self._quoted_name} show their decimal mark only late in the file, "
                "after others were read the other way.",
                "decimal",
                (".", ","),
            )

    def skip_plain_floats(self, row_count: int, *, has_point: bool) -> None:
        """Account for rows that the caller has cast itself. `has_point` is whether they prove the decimal point."""
        self._row_count += row_count
        if has_point:
            self.decimal_marks.add(".")

    def convert_cells(self, data: ColumnData, file_marks: Collection[str] = ()) -> ConvertedCells:
        """Convert the next rows. `file_marks` holds the decimal marks that the file's columns have proven."""
        if self._feature.type is ColumnType.NUMBER and not self._notation.is_temporal:
            result = self._convert_numbers(data, file_marks)
        else:
            strings = data if isinstance(data, ValueCounts) else ValueCounts(format_floats(data))
            if self._notation.delimiter:
                result = self._convert_choices(strings)
            elif self._notation.is_temporal:
                result = self._convert_temporal(strings)
            elif self._feature.type is ColumnType.CATEGORY:
                result = ConvertedCells([self._encode_categories(strings.values)[strings.codes]])
            else:
                text = mask_missing_cells(strings.cells, self._missing_markers).alias(self._feature.name)
                result = ConvertedCells([np.full(len(text), np.nan)], text)
        if len(result.invalid_rows) and not self._notation.delimiter:
            row_index = int(result.invalid_rows[0])
            cell = data.cells[row_index] if isinstance(data, ValueCounts) else format_shortest(data[row_index])
            self._warnings.add_invalid_cells(len(result.invalid_rows), self._row_count + row_index, cell)
        self._row_count += len(result.values[0])
        return result

    def _encode_categories(self, cells: Sequence[str]) -> FloatArray:
        categories = self._feature.categories
        if self._aliases is None:
            return encode_category_cells(categories, cells, self._missing_markers)
        indices = {category: index for index, category in enumerate(categories)}
        return np.array([indices[self._aliases[cell]] if cell in self._aliases else np.nan for cell in cells], float)

    def _convert_choices(self, strings: ValueCounts) -> ConvertedCells:
        """Convert multiple-response cells to indicators. An empty cell selects no option."""
        indices = {fold_text(feature.part): index for index, feature in enumerate(self.features)}
        markers = MISSING_MARKERS if self._missing_markers is None else self._missing_markers
        indicators = np.zeros((len(indices), len(strings.values)))
        has_unknown_option = np.zeros(len(strings.values), bool)
        for value_index, cell in enumerate(strings.values):
            if cell in markers:
                indicators[:, value_index] = np.nan
                continue
            for option in split_choices(cell, self._notation.delimiter):
                if (feature_index := indices.get(fold_text(option))) is None:
                    self._unknown_options[option] = None
                    has_unknown_option[value_index] = True
                else:
                    indicators[feature_index, value_index] = 1
        invalid_rows = np.flatnonzero(has_unknown_option[strings.codes])
        return ConvertedCells(list(indicators[:, strings.codes]), invalid_rows=invalid_rows)

    def _convert_temporal(self, strings: ValueCounts) -> ConvertedCells:
        cells, row_codes = strings.compress_cells()
        cells = mask_missing_cells(cells, self._missing_markers)
        if self._notation.style == "date":
            values = self._parse_dates(cells)
        else:
            values = parse_times(cells) if self._notation.style == "time" else self._parse_durations(cells)
        unparsed_rows = np.flatnonzero(np.isnan(values))
        unparsed_cells = ValueCounts(cells.gather(unparsed_rows))
        is_missing = np.array([is_missing_number(cell) for cell in unparsed_cells.values], bool)
        is_invalid = np.zeros(len(values), bool)
        is_invalid[unparsed_rows] = ~is_missing[unparsed_cells.codes]
        parts = [derive_calendar_values(feature, values, self._notation) for feature in self.features[1:]]
        return ConvertedCells(
            [part[row_codes] for part in (values, *parts)], None, np.flatnonzero(is_invalid[row_codes])
        )

    def _parse_dates(self, cells: pl.Series) -> FloatArray:
        dates = DateCells(cells)
        if self._date_order and not self._is_date_order_assumed:
            return dates.to_years(self._date_order)
        orders = [] if self._is_inferred else dates.possible_orders
        if orders and not self._date_order:
            self._is_date_order_assumed = len(orders) > 1
            self._date_order = self._notation.date_order if self._is_date_order_assumed else orders[0]
        if orders and self._date_order not in orders:
            raise make_date_order_error(self._feature.name, dates.order_dependent_cells[0])
        return dates.to_years(self._date_order or "")

    def _parse_durations(self, cells: pl.Series) -> FloatArray:
        durations = DurationCells(cells)
        magnitude = self._feature.magnitude
        if self._is_inferred or magnitude is None:
            return durations.to_seconds(self._notation.unit)
        if not np.isnan(durations.two_part_values).all():
            if not self._notation.unit:
                self._notation = replace(self._notation, unit=choose_two_part_unit(durations, magnitude))
            return durations.to_seconds(self._notation.unit)
        # A spreadsheet saves 25:23 as 25:23:00, which is 60 times what the same cell meant in training.
        seconds = durations.explicit_seconds
        is_padded = self._feature.notation.unit == "m:s" and not (seconds % 60 > 0).any()
        if is_padded and _get_scale_margin(seconds, 1 / 60, magnitude) > MIN_SCALE_MARGIN:
            self._warnings.first_conversion = "hours and minutes to minutes and seconds, as in training"
            return seconds / 60
        return seconds

    def _convert_numbers(self, data: ColumnData, file_marks: Collection[str]) -> ConvertedCells:
        markers = self._missing_markers or ()
        if not isinstance(data, ValueCounts):
            values = mask_missing_codes(data, markers)
            if not has_extreme_values(values):
                return ConvertedCells([self._rescale_percentages(values, None)])
            is_extreme = np.abs(values) > MAX_MAGNITUDE
            values = self._rescale_percentages(np.where(is_extreme, np.nan, values), None)
            return ConvertedCells([values], invalid_rows=np.flatnonzero(is_extreme))
        cells = data.cells
        if not self._is_inferred:
            decimal = self._choose_decimal_mark(file_marks)
            floats = cast_to_floats(cells, decimal)
            if floats.null_count() == cells.null_count() and not has_extreme_values(floats.to_numpy()):
                values = mask_missing_codes(floats.to_numpy(), markers)
                return ConvertedCells([self._rescale_percentages(values, None)], are_plain_floats=True)
            self._notation = replace(self._notation, decimal=decimal, thousands=OPPOSITE_MARKS.get(decimal, ""))
            self._adopt_unit(cells)
        values, invalid_rows = parse_numbers(cells, self._notation, markers, self._warnings)
        return ConvertedCells([self._rescale_percentages(values, cells)], invalid_rows=invalid_rows)

    def _choose_decimal_mark(self, file_marks: Collection[str]) -> str:
        """Choose by the column's proof, then by the other columns', then by the schema. Empty means both marks."""
        if self.decimal_marks:
            return next(iter(self.decimal_marks)) if len(self.decimal_marks) == 1 else ""
        if not self._ambiguous_cells:
            return "."
        if self._assumed_decimal is None:
            mark, cell = next(iter(self._ambiguous_cells.items()))
            number = parse_number(cell)
            assert number is not None  # the profile lists only cells that parse
            is_proven = len(file_marks) == 1
            self._assumed_decimal = next(iter(file_marks)) if is_proven else self._match_training(mark, number.value)
            if (mark, self._assumed_decimal) != (".", "."):
                value = number.get_value(OPPOSITE_MARKS[self._assumed_decimal])
                self._notes.append(describe_decimal_guess(self._feature.name, cell, value))
        return self._assumed_decimal

    def _match_training(self, mark: str, value: float) -> str:
        """Return the decimal mark under which `mark` means what it did in training, or gives a similar magnitude."""
        notation = self._feature.notation
        if mark == notation.decimal:
            return mark
        if mark == notation.thousands:
            return OPPOSITE_MARKS[mark]
        if self._feature.magnitude is None:
            return "."
        return mark if self._feature.magnitude < math.log10(abs(value)) + 1.5 else OPPOSITE_MARKS[mark]

    def _adopt_unit(self, cells: pl.Series) -> None:
        """Take the unit and the multipliers from the cells if the training data had none."""
        if self._notation.unit:
            return
        irregular_cells = cells.filter(cells.str.contains(r"[^-+0-9.,\s]")) if self._row_count else cells
        profile = NumberProfile(ValueCounts(irregular_cells.head(UNIT_SAMPLE_SIZE)).to_dict())
        if profile.is_abbreviated:
            self._notation = replace(self._notation, style="abbreviated")
        is_multiplier = self._notation.style == "abbreviated" and not profile.is_abbreviated
        if profile.unit and not is_multiplier and (not self._row_count or profile.unit == "%"):
            self._notation = replace(self._notation, unit=profile.unit)
            self._notes.append(f"Read {self._quoted_name} as numbers in {quote_text(profile.unit)}.")

    def _rescale_percentages(self, values: FloatArray, cells: pl.Series | None) -> FloatArray:
        """Bring percentages and fractions to the scale of the training data. `cells` is None for plain floats."""
        if self._notation.unit != "%":
            return values
        has_sign = np.zeros(len(values), bool)
        if cells is not None:
            has_sign = cells.str.contains("[%\uff05‰]").fill_null(False).to_numpy()
        expects_percentages = self._feature.notation.unit == "%"
        is_foreign = (has_sign != expects_percentages) & (np.abs(values) > 0)
        if not is_foreign.any():
            return values
        if self._percent_factor is None:
            magnitude = compute_magnitude(values[has_sign]) if self._is_inferred else self._feature.magnitude
            self._percent_factor = self._choose_percent_factor(values[is_foreign], magnitude, expects_percentages)
        return np.where(is_foreign, values * self._percent_factor, values)

    def _choose_percent_factor(self, values: FloatArray, magnitude: int | None, expects_percentages: bool) -> float:
        """Decide whether the numbers without a percent sign, here or in the training data, are fractions."""
        factor = 100 if expects_percentages else 0.01
        if magnitude is None or (expects_percentages and np.abs(values).max() > MAX_FRACTION):
            return 1
        if not expects_percentages and magnitude != 0:
            margin = -magnitude * math.inf  # training data around 0.1 holds fractions, and around 10 percentages
        else:
            margin = _get_scale_margin(values, factor, magnitude)
        example = format_shortest(values[0]) + ("" if expects_percentages else "%")
        result = f"{values[0] * factor:g}" + ("%" if expects_percentages else "")
        if abs(margin) < MIN_SCALE_MARGIN:
            alternative = format_shortest(values[0]) + ("%" if expects_percentages else "")
            raise UserError(
                f"In {self._quoted_name}, {quote_text(example)} could mean {result} or {alternative}. "
                f"Write every value {'with' if expects_percentages else 'without'} a percent sign."
            )
        if margin < 0:
            return 1
        self._notes.append(f"In {self._quoted_name}, read {quote_text(example)} as {result}, and others likewise.")
        return factor


def _get_scale_margin(values: FloatArray, factor: float, magnitude: int) -> float:
    """Return by how many powers of ten `factor` brings the median of `values` closer to 10**`magnitude`."""
    sizes = np.abs(values[np.abs(values) > 0])
    if not len(sizes):
        return 0.0
    offset = math.log10(np.median(sizes)) - magnitude
    return abs(offset) - abs(offset + math.log10(factor))


def choose_two_part_unit(durations: DurationCells, magnitude: int) -> str:
    """Return whether cells such as 8:30 are "h:m" or "m:s", by which is closer to 10**`magnitude` seconds."""
    return "h:m" if _get_scale_margin(durations.two_part_values, 60, magnitude) > 0 else "m:s"


def has_extreme_values(values: FloatArray) -> BoolArray:
    """Return whether any value along the last axis is infinite or larger in magnitude than `MAX_MAGNITUDE`."""
    maxima = np.fmax.reduce(values, axis=-1, initial=0)
    minima = np.fmin.reduce(values, axis=-1, initial=0)
    return np.asarray((maxima > MAX_MAGNITUDE) | (minima < -MAX_MAGNITUDE))


def derive_calendar_values(feature: Feature, values: FloatArray, notation: Notation) -> FloatArray:
    """Return the category codes of the weekday, month or hour `feature` for dates or times of day."""
    indices = {category: index for index, category in enumerate(feature.categories)}
    lookup = np.array([*(indices.get(level, UNSEEN) for level in CALENDAR_LEVELS[feature.part]), np.nan])
    return lookup[np.nan_to_num(compute_calendar_codes(values, notation.style, feature.part), nan=-1).astype(np.intp)]


def split_choices(cell: str, delimiter: str) -> list[str]:
    """Split a multiple-response cell into its options."""
    return [option for text in cell.split(delimiter) if (option := text.strip())]


def mask_missing_cells(cells: pl.Series, missing_markers: Collection[str] | None) -> pl.Series:
    """Replace the empty cells and the markers of a missing value with null. None selects the default markers."""
    markers = ["", " ", *(MISSING_MARKERS if missing_markers is None else missing_markers)]
    is_missing = cells.is_in(markers).fill_null(False)
    return cells.set(is_missing, None) if is_missing.any() else cells


def encode_category_cells(
    categories: Sequence[str], cells: Sequence[str], missing_markers: Collection[str] | None
) -> FloatArray:
    """Return the index of each cell in `categories`: NaN for a missing value, and `UNSEEN` for an unknown one."""
    exact_indices = {category: index for index, category in enumerate(categories)}
    if all(cell in exact_indices for cell in cells):
        return np.array([exact_indices[cell] for cell in cells], float)
    loose_indices: dict[str | float, int] = {}
    for index, category in enumerate(categories):
        key = _get_loose_key(category)
        loose_indices[key] = UNSEEN if key in loose_indices else index  # "aA" is neither "AA" nor "aa"
    markers = {"", BLANK_CATEGORY, *(MISSING_MARKERS if missing_markers is None else missing_markers)}
    are_numeric = all(category == BLANK_CATEGORY or is_number(category) for category in categories)

    def encode_cell(cell: str) -> float:
        if cell in exact_indices:
            return exact_indices[cell]
        if cell in markers or (are_numeric and is_missing_number(cell)):
            return exact_indices.get(BLANK_CATEGORY, np.nan)
        return loose_indices.get(_get_loose_key(cell), UNSEEN)

    return np.array([encode_cell(cell) for cell in cells], float)


def _get_loose_key(cell: str) -> str | float:
    """Return a key under which 1, 1.0 and TRUE are equal, and so are Male and male."""
    number = parse_number(cell)
    if number is not None and not (number.unit or number.is_code_like or number.ledger_suffix):
        return number.value
    key = fold_text(cell)
    return _BOOLEAN_VALUES.get(key, key)
