"""Infer the type and notation of each column of a training table from all its cells, and convert it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
lazy import polars as pl

from nbgui.bayes.arrays import FloatArray
from nbgui.errors import UserError
from nbgui.formatting import fold_text, get_natural_sort_key
from nbgui.tables.dataset import ClassLabels, Column, Notation, NumberStyle, format_floats, sample_evenly
from nbgui.tables.io.cell_parser import (
    BLANK_CATEGORY,
    MISSING_MARKERS,
    OPPOSITE_MARKS,
    SENTENCE_WORD_COUNT,
    TEXT_SAMPLE_SIZE,
    compute_mean_word_count,
    find_na_code,
    is_free_text,
    is_missing_number,
)
from nbgui.tables.io.converters import (
    ColumnConverter,
    ColumnData,
    ConvertedCells,
    choose_two_part_unit,
    derive_calendar_values,
    mask_missing_cells,
    split_choices,
)
from nbgui.tables.io.number_parser import (
    NumberProfile,
    ParseWarnings,
    find_mark_examples,
    mask_missing_codes,
    parse_numbers,
)
from nbgui.tables.io.temporal import (
    CALENDAR_LEVELS,
    DateCells,
    DurationCells,
    compute_calendar_codes,
    detect_temporal_style,
    get_calendar_parts,
)
from nbgui.tables.io.value_counts import (
    MAX_FLOAT_DIGIT_COUNT,
    ValueCounts,
    describe_merged_spellings,
    merge_number_spellings,
    merge_punctuation_variants,
    merge_word_spellings,
)
from nbgui.tables.naming import format_names, quote_text, split_name
from nbgui.tables.read_options import ColumnSettings, ColumnType, ReadOptions
from nbgui.tables.schema import INDICATOR_CATEGORIES, Feature, compute_magnitude

MAX_CATEGORY_COUNT = 25_000
MAX_LABEL_COUNT = 1000  # a numeric column with no more distinct cells keeps their spellings, in case they are classes
MAX_PROFILED_COUNT = 5000  # a column with more distinct cells is judged by samples
SAMPLE_SIZE = 1000
FLAG_PRECHECK_COUNT = 20  # a fraction among the first values spares a pass over the column
MAX_OPTION_COUNT = 100  # of a multiple-response column
MIN_OPTION_COVERAGE = 0.9  # the fraction of all selections that the repeated options must account for
MIN_COMBINATION_COUNT = 6
CHOICE_DELIMITERS = ";|,\n"
DATE_REASON = "dates or times"
_HOUR_WORDS = {"hours", "hrs", "worked", "sleep", "slept", "shift", "flight"}


class ColumnBuilder:
    """Builds the typed columns of one table, and collects notes on the guesses that changed the data.

    `separator` is that of a delimited file. `fixed_decimal` is the decimal mark that the file format prescribes.
    """

    def __init__(
        self, names: Sequence[str], options: ReadOptions, separator: str = ",", fixed_decimal: str | None = None
    ) -> None:
        self._names = names
        self._used_names = set(names)
        self._options = options
        self._separator = separator
        self._fixed_decimal = fixed_decimal
        self._notes: list[str] = []
        self._missing_markers: dict[str, None] = {}
        self._checkbox_names: list[str] = []

    @property
    def notes(self) -> list[str]:
        """A sentence for each guess so far."""
        notes = list(self._notes)
        if markers := [marker for marker in self._missing_markers if marker]:
            notes.append(f"Read {format_names(markers, 4)} as missing.")
        if self._checkbox_names:
            names = format_names(self._checkbox_names, 3)
            notes.append(f"Read a blank as a value of its own in {names}, beside one other value.")
        return notes

    def build_columns(
        self,
        data: Sequence[FloatArray | pl.Series],
        settings: Sequence[ColumnSettings],
        float_decimals: Mapping[int, str] | None = None,
        float_markers: Mapping[int, str] | None = None,
    ) -> Iterator[Column]:
        """Yield a column for each item of `data`, which holds floats or strings. Floats are never modified.

        For the columns that a file's parser has read as floats, `float_decimals` has the decimal mark that their cells
        proved and `float_markers` their marker of a missing value, by column index.
        """
        float_decimals = float_decimals or {}
        strings = {index: ValueCounts(cells) for index, cells in enumerate(data) if not isinstance(cells, np.ndarray)}
        styles = {index: self._detect_style(index, cells, settings[index]) for index, cells in strings.items()}
        # Every column is profiled before any is converted, because one can prove the decimal mark of another.
        profiles = {
            index: profile
            for index, cells in strings.items()
            if not styles[index] and (profile := _profile_numbers(cells, settings[index]))
        }
        file_marks = {mark for profile in profiles.values() for mark in profile.decimal_marks}
        file_marks.update(float_decimals.values())
        if not file_marks and self._separator != ",":
            file_marks = {OPPOSITE_MARKS[mark] for item in profiles.values() for mark in item.likely_thousands_marks}

        for index, (name, cells, column_settings) in enumerate(zip(self._names, data, settings, strict=True)):
            if isinstance(cells, np.ndarray):
                self._missing_markers[(float_markers or {}).get(index, "")] = None
                yield self._build_from_floats(name, cells, column_settings, Notation(float_decimals.get(index, "")))
            elif styles[index]:
                yield self._build_temporal(name, strings.pop(index), column_settings, styles[index])
            elif index in profiles:
                yield self._build_numbers(name, strings.pop(index), column_settings, profiles[index], file_marks)
            else:
                yield self._build_from_words(name, strings.pop(index), column_settings)

    def _convert_cells(
        self, features: Sequence[Feature], data: ColumnData, aliases: Mapping[str, str] | None = None
    ) -> ConvertedCells:
        converter = ColumnConverter(features, is_inferred=True, aliases=aliases)
        result = converter.convert_cells(data)
        self._notes += converter.notes
        return result

    def _convert_numbers(self, name: str, data: ColumnData, settings: ColumnSettings, notation: Notation) -> Column:
        feature = Feature(name, ColumnType.NUMBER, notation=notation, missing=settings.missing_markers)
        (values,) = self._convert_cells([feature], data).values
        return Column(name, ColumnType.NUMBER, values, notation=notation, missing_markers=settings.missing_markers)

    def _build_from_floats(self, name: str, values: FloatArray, settings: ColumnSettings, notation: Notation) -> Column:
        column = self._convert_numbers(name, values, settings, notation)
        if settings.type in (None, ColumnType.NUMBER):
            return self._detect_flag(column, settings)
        strings = ValueCounts(format_floats(column.values))
        if settings.type is ColumnType.DATE:
            return self._build_temporal(name, strings, settings, "date")
        return self._build_from_words(name, strings, settings)

    def _detect_flag(self, column: Column, settings: ColumnSettings) -> Column:
        """Make a numeric column categorical if it holds only 0 and 1, or only 1 and blanks."""
        values = column.values
        if settings.type is not None or (values[:FLAG_PRECHECK_COUNT] % 1 > 0).any():
            return column
        if np.fmax.reduce(values, initial=-np.inf) != 1:
            return column
        minimum = np.fmin.reduce(values)
        if minimum == 1 and _has_meaningful_blanks(column):
            return self._build_checkbox(column, "1")
        if minimum == 0 and not ((values > 0) & (values < 1)).any():
            return replace(column, type=ColumnType.CATEGORY, categories=("0", "1"))
        return column

    def _build_checkbox(self, column: Column, checked_value: str) -> Column:
        """Make the blanks of a column with one value a category of their own, which means "no"."""
        self._checkbox_names.append(column.name)
        values = np.where(np.isnan(column.values), 0.0, 1.0)
        return replace(column, type=ColumnType.CATEGORY, values=values, categories=(BLANK_CATEGORY, checked_value))

    def _build_numbers(
        self,
        name: str,
        strings: ValueCounts,
        settings: ColumnSettings,
        profile: NumberProfile,
        file_marks: Collection[str],
    ) -> Column:
        decimal = self._options.decimal or profile.choose_decimal_mark(file_marks, self._separator, self._fixed_decimal)
        notation = profile.build_notation(decimal)
        self._missing_markers |= dict.fromkeys(profile.missing_cells)
        if self._options.decimal is None:
            self._notes += profile.describe_ambiguities(name, notation, self._separator)
        column = self._detect_flag(self._convert_numbers(name, strings, settings, notation), settings)
        if notation.unit:
            self._notes.append(f"Read {quote_text(name)} as numbers in {quote_text(notation.unit)}.")
        if BLANK_CATEGORY in column.categories:
            return column
        if strings.distinct_count > MAX_LABEL_COUNT:
            is_rounded = np.fmax.reduce(np.abs(column.values)) >= 10**MAX_FLOAT_DIGIT_COUNT
            return replace(column, source_cells=_strip_cells(strings, settings)) if is_rounded else column
        labels, unmerged_labels = _build_number_labels(name, strings, settings, notation)
        if column.type is ColumnType.CATEGORY and len(labels.names) == len(column.categories):
            return replace(column, categories=labels.names, unmerged_labels=unmerged_labels)  # as in 0.0 and 1.0
        return replace(column, labels=labels, unmerged_labels=unmerged_labels)

    def _detect_style(self, index: int, strings: ValueCounts, settings: ColumnSettings) -> NumberStyle:
        """Return the temporal style of a column, or an empty string if it has none."""
        if settings.type not in (None, ColumnType.NUMBER, ColumnType.DATE):
            return ""
        cells = strings.cells.drop_nulls() if strings.cells.has_nulls() else strings.cells
        markers = settings.missing_markers or ()
        sample = ValueCounts(cells).sample_rows(TEXT_SAMPLE_SIZE)
        sample_cells = [
            cell
            for code in sample.codes.tolist()
            if not is_missing_number(cell := sample.values[code]) and cell not in markers
        ]
        style = detect_temporal_style(self._names[index], sample_cells)
        if settings.type is ColumnType.DATE:
            return "time" if style in ("time", "duration") else "date"
        return "duration" if style == "time" and settings.type is ColumnType.NUMBER else style

    def _build_temporal(self, name: str, strings: ValueCounts, settings: ColumnSettings, style: NumberStyle) -> Column:
        strings = ValueCounts(_strip_cells(strings, settings))
        cells, _ = strings.compress_cells()
        notation = Notation(style=style)
        ambiguous_date = ""
        if style == "date":
            dates = DateCells(cells)
            orders = [self._options.date_order] if self._options.date_order else dates.possible_orders
            notation = Notation(style=style, date_order=orders[0] if orders else "")
            ambiguous_date = dates.order_dependent_cells[0] if len(orders) > 1 else ""
        elif style == "duration":
            notation = Notation(style=style, unit=_detect_two_part_unit(name, cells))
            meaning = {
                "m:s": ", with two-part cells as minutes:seconds",
                "h:m": ", with two-part cells as hours:minutes",
            }
            self._notes.append(f"Read {quote_text(name)} as durations in seconds{meaning.get(notation.unit, '')}.")
        column = self._convert_numbers(name, strings, settings, notation)
        parts = get_calendar_parts(column.values, style)
        derived = [derived for part in parts if (derived := self._derive_calendar_part(column, part))]
        return replace(column, source_cells=strings.cells, derived=tuple(derived), ambiguous_date=ambiguous_date)

    def _derive_calendar_part(self, column: Column, part: str) -> Column | None:
        """Return the weekday, month or hour of a column as categories, or None if it does not vary."""
        codes = compute_calendar_codes(column.values, column.notation.style, part)
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
        categories = tuple(CALENDAR_LEVELS[part][index] for index in np.flatnonzero(counts))
        if len(categories) < 2:
            return None
        feature = Feature(self._reserve_name(column.name, part), ColumnType.CATEGORY, categories, part=part)
        values = derive_calendar_values(feature, column.values, column.notation)
        return Column(feature.name, feature.type, values, categories, part=part)

    def _reserve_name(self, column_name: str, part: str) -> str:
        """Return a name for a derived column that no other column has."""
        name = f"{column_name} ({part})"
        while name in self._used_names:
            name += " (derived)"
        self._used_names.add(name)
        return name

    def _build_from_words(self, name: str, strings: ValueCounts, settings: ColumnSettings) -> Column:
        """Build a column of categories or text, with indicators if it is a multiple-response column."""
        is_guessed = settings.type in (None, ColumnType.CHOICES)
        if settings.type is ColumnType.TEXT or (is_guessed and _is_text(strings)):
            markers = settings.missing_markers
            result = self._convert_cells([Feature(name, ColumnType.TEXT, missing=markers)], strings)
            column = Column(name, ColumnType.TEXT, result.values[0], strings=result.strings, missing_markers=markers)
        else:
            column = self._build_categories(name, strings, settings)
        delimiter = _detect_delimiter(strings, is_required=settings.type is ColumnType.CHOICES) if is_guessed else ""
        return self._derive_indicators(column, strings, delimiter) if delimiter else column

    def _build_categories(self, name: str, strings: ValueCounts, settings: ColumnSettings) -> Column:
        if strings.distinct_count > MAX_CATEGORY_COUNT:
            raise UserError(
                f"{quote_text(name)} has {strings.distinct_count:,} different values, but a categorical column "
                f"can have at most {MAX_CATEGORY_COUNT:,}."
            )
        markers = self._choose_missing_markers(name, strings.values, settings)
        counts = {cell: count for cell, count in strings.to_dict().items() if cell not in markers}
        aliases = {cell: cell for cell in counts}
        if settings.merge_spellings is not False:
            aliases = merge_word_spellings(counts, ignore_case=bool(settings.merge_spellings))
        self._notes += describe_merged_spellings(name, aliases)
        categories = tuple(sorted(set(aliases.values()), key=get_natural_sort_key))
        (values,) = self._convert_cells([Feature(name, ColumnType.CATEGORY, categories)], strings, aliases).values
        column = Column(name, ColumnType.CATEGORY, values, categories, missing_markers=settings.missing_markers)
        if len(categories) == 1 and _has_meaningful_blanks(column):
            return self._build_checkbox(column, categories[0])
        self._missing_markers |= dict.fromkeys(cell for cell in strings.values if cell in markers)
        return replace(column, unmerged_labels=_build_unmerged_labels(name, strings, aliases, settings))

    def _choose_missing_markers(self, name: str, values: Collection[str], settings: ColumnSettings) -> set[str]:
        if settings.missing_markers is not None:
            return {"", *settings.missing_markers}
        if code := find_na_code(values):
            self._notes.append(
                f"In {quote_text(name)}, {quote_text(code)} is a value like the codes beside it, not a missing value."
            )
        return {"", *MISSING_MARKERS} - {code}

    def _derive_indicators(self, column: Column, strings: ValueCounts, delimiter: str) -> Column:
        """Add an indicator column for each repeated option in the cells."""
        markers = MISSING_MARKERS if column.missing_markers is None else column.missing_markers
        counts = _count_options({cell: n for cell, n in strings.to_dict().items() if cell not in markers}, delimiter)
        options = [option for option, count in counts.most_common(MAX_OPTION_COUNT) if count > 1]
        if not options:
            raise UserError(f"{quote_text(column.name)} cannot be read as choices: no option occurs twice.")
        notation = Notation(delimiter=delimiter)
        features = [
            Feature(
                self._reserve_name(column.name, option),
                ColumnType.CATEGORY,
                INDICATOR_CATEGORIES,
                notation,
                column.missing_markers,
                source=column.name,
                part=option,
            )
            for option in sorted(options, key=get_natural_sort_key)
        ]
        self._notes.append(
            f"Read {quote_text(column.name)} as multiple responses, with a yes/no feature for each of "
            f"{format_names(options, 3)}."
        )
        derived = tuple(
            Column(feature.name, feature.type, values, feature.categories, notation=notation, part=feature.part)
            for feature, values in zip(features, self._convert_cells(features, strings).values, strict=True)
        )
        return replace(column, notation=notation, derived=derived)


def find_date_columns(columns: Sequence[Column]) -> dict[str, str]:
    """Map the name of each column of dates or times of day to the reason why it is not a feature by default."""
    return {column.name: DATE_REASON for column in columns if column.read_type is ColumnType.DATE}


def _has_meaningful_blanks(column: Column) -> bool:
    return bool(column.missing_count) and "" not in (column.missing_markers or ())


def _strip_cells(strings: ValueCounts, settings: ColumnSettings) -> pl.Series:
    return mask_missing_cells(strings.cells.str.strip_chars(), settings.missing_markers)


def _profile_numbers(strings: ValueCounts, settings: ColumnSettings) -> NumberProfile | None:
    """Return the profile of a numeric column, from samples if it has very many values, or None for any other."""
    is_declared = settings.type is ColumnType.NUMBER
    if not is_declared and (settings.type is not None or settings.is_string or _is_long_text(strings)):
        return None
    markers = settings.missing_markers or ()
    is_sampled = strings.distinct_count > MAX_PROFILED_COUNT
    if is_sampled:
        counts = dict.fromkeys(strings.sample_values(SAMPLE_SIZE), 1) | strings.sample_rows(SAMPLE_SIZE).to_dict()
    else:
        counts = strings.to_dict()
    profile = NumberProfile(counts, markers)
    if not is_declared and not profile.is_numeric():
        return None
    if is_sampled and profile.numbers:
        profile = NumberProfile(find_mark_examples(strings.cells) | counts, markers)
    return profile if is_declared or profile.is_numeric() else None


def _detect_two_part_unit(name: str, cells: pl.Series) -> str:
    """Return whether durations such as 8:30 are "m:s" or "h:m", or an empty string if there are none."""
    durations = DurationCells(cells)
    if np.isnan(durations.two_part_values).all():
        return ""
    magnitude = compute_magnitude(durations.explicit_seconds[~np.isnan(durations.explicit_seconds)])
    if magnitude is None:
        return "h:m" if _HOUR_WORDS.intersection(split_name(name)) else "m:s"
    # A stopwatch omits the hours below one hour, so that 5:10 stands beside 1:02:10 but never beside 0:45:00.
    is_stopwatch = np.nanmax(durations.two_part_values) < 3600 <= np.nanmin(durations.explicit_seconds) < 7200
    return "m:s" if is_stopwatch else choose_two_part_unit(durations, magnitude)


def _is_long_text(strings: ValueCounts) -> bool:
    """Return whether a sample of a long column holds sentences that rarely repeat, without listing all its values."""
    if len(strings.cells) <= MAX_CATEGORY_COUNT:
        return False
    sample = strings.sample_rows(SAMPLE_SIZE).values
    is_distinct = len(sample) > 0.9 * SAMPLE_SIZE
    return is_distinct and compute_mean_word_count(sample[:: SAMPLE_SIZE // 100]) >= SENTENCE_WORD_COUNT


def _is_text(strings: ValueCounts) -> bool:
    if _is_long_text(strings) or strings.distinct_count > MAX_CATEGORY_COUNT:
        return True
    counts = {cell: count for cell, count in strings.to_dict().items() if cell and cell not in MISSING_MARKERS}
    values = list(counts)
    sample = [values[index] for index in sample_evenly(len(values), TEXT_SAMPLE_SIZE)]
    return is_free_text(sample, len(values), sum(counts.values()))


def _detect_delimiter(strings: ValueCounts, *, is_required: bool) -> str:
    """Return the delimiter of a multiple-response column, or an empty string for any other column."""
    counts = strings.sample_rows(SAMPLE_SIZE).to_dict()
    counts = {cell: count for cell, count in counts.items() if cell and cell not in MISSING_MARKERS}
    frequencies = {delimiter: sum(delimiter in cell for cell in counts) for delimiter in CHOICE_DELIMITERS}
    if is_required:
        return max(frequencies, key=frequencies.__getitem__)
    for delimiter, frequency in frequencies.items():
        if frequency > len(counts) / 4 and _are_choices(counts, delimiter):
            return delimiter
    return ""


def _are_choices(counts: Mapping[str, int], delimiter: str) -> bool:
    """Return whether the cells freely combine a few options, unlike sentences or "city, state"."""
    if len(counts) < MIN_COMBINATION_COUNT:
        return False
    positions = defaultdict(set)
    for cell in counts:
        for position, option in enumerate(split_choices(cell, delimiter)):
            positions[option].add(position)
        if len(positions) > 10 * MAX_OPTION_COUNT:
            return False
    option_counts = _count_options(counts, delimiter)
    repeated_counts = {option: count for option, count in option_counts.most_common(MAX_OPTION_COUNT) if count > 1}
    movable_count = sum(len(positions[option]) > 1 for option in repeated_counts)
    return (
        sum(repeated_counts.values()) >= MIN_OPTION_COVERAGE * option_counts.total()
        and len(counts) > len(repeated_counts)
        and movable_count >= len(repeated_counts) / 2
    )


def _count_options(counts: Mapping[str, int], delimiter: str) -> Counter[str]:
    """Count the rows that select each option, under its commonest spelling."""
    spelling_counts: Counter[str] = Counter()
    for cell, count in counts.items():
        for option in dict.fromkeys(split_choices(cell, delimiter)):
            spelling_counts[option] += count
    spellings: dict[str, str] = {}
    option_counts: Counter[str] = Counter()
    for spelling, count in spelling_counts.most_common():
        option_counts[spellings.setdefault(fold_text(spelling), spelling)] += count
    return option_counts


def _build_number_labels(
    name: str, strings: ValueCounts, settings: ColumnSettings, notation: Notation
) -> tuple[ClassLabels, ClassLabels | None]:
    """Return the merged and unmerged spellings of a numeric column. An invalid cell is a label too, not a lost row."""
    markers = settings.missing_markers or ()
    is_missing = is_missing_number if settings.missing_markers is None else {"", *markers}.__contains__
    counts = {cell: count for cell, count in strings.to_dict().items() if not is_missing(cell)}
    values, _ = parse_numbers(pl.Series(list(counts), dtype=pl.String), notation, (), ParseWarnings(name))
    sort_keys = dict(zip(counts, np.nan_to_num(values, nan=np.inf), strict=True))
    is_missing_code = np.isnan(mask_missing_codes(values, markers)) & ~np.isnan(values)  # 0.0, if 0 is a marker
    counts = {cell: counts[cell] for cell, is_code in zip(sort_keys, is_missing_code, strict=True) if not is_code}
    aliases = {cell: cell for cell in counts}
    if settings.merge_spellings is not False:
        aliases = merge_number_spellings(counts, notation.thousands)
    names = sorted(set(aliases.values()), key=lambda cell: (sort_keys[cell], cell))
    labels = _encode_labels(strings, aliases, names, describe_merged_spellings(name, aliases))
    return labels, _build_unmerged_labels(name, strings, aliases, settings)


def _build_unmerged_labels(
    name: str, strings: ValueCounts, aliases: Mapping[str, str], settings: ColumnSettings
) -> ClassLabels | None:
    """Return the labels without the merges of case and number spelling, or None if no guess merged any."""
    merged_count = len(set(aliases.values()))
    if settings.merge_spellings is not None or merged_count == len(aliases) or merged_count > MAX_LABEL_COUNT:
        return None
    variants = merge_punctuation_variants({cell: n for cell, n in strings.to_dict().items() if cell in aliases})
    return _encode_labels(strings, variants, sorted(set(variants.values())), describe_merged_spellings(name, aliases))


def _encode_labels(
    strings: ValueCounts, aliases: Mapping[str, str], names: Sequence[str], notes: Sequence[str]
) -> ClassLabels:
    """Encode the cells as indices into `names`. A cell that `aliases` lacks is missing."""
    indices = {name: index for index, name in enumerate(names)}
    codes = np.array([indices[aliases[cell]] if cell in aliases else len(names) for cell in strings.values], np.int32)
    return ClassLabels(tuple(names), codes[strings.codes], tuple(notes))
