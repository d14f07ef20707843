"""Rules that exclude the columns that would only mislead a model, such as ids. A measurement is never excluded."""

from collections.abc import Callable

import numpy as np

from nbgui.bayes.arrays import FloatArray
from nbgui.tables.column_profile import (
    COUNT_WORDS,
    DATE_WORDS,
    ID_WORDS,
    MAX_CLASS_COUNT,
    MEASUREMENT_WORDS,
    NON_ID_SUFFIXES,
    NUMBER_WORDS,
    STANDALONE_ID_WORDS,
    ColumnProfile,
)
from nbgui.tables.io.cell_parser import (
    TEXT_SAMPLE_SIZE,
    are_dates,
    compute_mean_word_count,
    is_running_text,
    parse_number,
)
from nbgui.tables.read_options import ColumnType

REASON_EMPTY = "empty"
REASON_CONSTANT = "the same in every row"
REASON_NAMES = "names or short phrases: few repeat"
REASON_DATES = "dates or times"
REASON_ID = "an id: few values repeat"
REASON_NUMERIC_ID = "an id"

MAX_LEVEL_COUNT = 12  # a column with no more values than this is no id, whatever its name
MIN_ROW_COUNT = 20  # to tell an id from a measurement by its values alone
MAX_PRICE_DIGITS = 6
PHONE_DIGITS = 10
MIN_SERIAL_DATE = 10_000  # a spreadsheet's day number in 1927


def find_exclusion_reason(profile: ColumnProfile) -> str | None:
    """Return the reason of the first rule that excludes the column, or None."""
    if profile.column.is_multiple_response:
        return None
    return next((reason for rule, reason in _EXCLUSION_RULES if rule(profile)), None)


def _is_empty(profile: ColumnProfile) -> bool:
    return profile.distinct_count == 0


def _is_constant(profile: ColumnProfile) -> bool:
    return profile.distinct_count == 1


def _contains_dates(profile: ColumnProfile) -> bool:
    column = profile.column
    if column.type is ColumnType.NUMBER:
        words = set(profile.name_words)
        return bool(words & DATE_WORDS and not words & COUNT_WORDS and np.fmin.reduce(column.values) > MIN_SERIAL_DATE)
    if not profile.has_text_values:
        return False
    return are_dates(column.categories[:TEXT_SAMPLE_SIZE] or column.sample_cells(TEXT_SAMPLE_SIZE))


def _contains_names(profile: ColumnProfile) -> bool:
    if profile.column.type is not ColumnType.TEXT:
        return False
    cells = profile.column.sample_cells(TEXT_SAMPLE_SIZE)
    return compute_mean_word_count(cells) >= 1.5 and not is_running_text(cells)


def _is_text_id(profile: ColumnProfile) -> bool:
    if profile.column.type is ColumnType.TEXT:
        return not is_running_text(profile.column.sample_cells(TEXT_SAMPLE_SIZE))
    if profile.column.type is ColumnType.NUMBER:
        return False
    if profile.distinct_fraction > 0.5 and (profile.distinct_count > MAX_LEVEL_COUNT or _has_id_name(profile)):
        return True
    return (profile.distinct_fraction == 1 and profile.value_count > 5) or profile.distinct_count > MAX_CLASS_COUNT


def _mixes_numbers_and_words(profile: ColumnProfile) -> bool:
    """Return whether the column is a measurement in inconvertible units, or among many remarks."""
    if profile.column.type is ColumnType.NUMBER or _has_id_name(profile) or not _is_text_id(profile):
        return False
    cells = profile.column.sample_cells(TEXT_SAMPLE_SIZE // 3)
    quantities = [number for cell in cells if (number := parse_number(cell)) and (number.unit or number.decimal)]
    return len(quantities) > len(cells) / 2


def _is_row_number(profile: ColumnProfile) -> bool:
    """Return whether the column is an index, a permutation of a range, or ascending, as in a filtered table."""
    if not _is_integer_column(profile) or (profile.distinct_fraction < 1 and not profile.is_index):
        return False
    if profile.is_index:
        return profile.distinct_fraction > 0.3  # concatenated tables repeat their indices
    values = _get_non_missing_values(profile)
    is_range = np.ptp(values) + 1 == len(values)
    if _has_id_name(profile) or _has_number_name(profile):
        return bool(is_range)
    if is_range and values.min() in (0, 1):
        may_be_measurement = not MEASUREMENT_WORDS.isdisjoint(profile.name_words) or profile.column_index > 0
        return len(values) >= (2 * MIN_ROW_COUNT if may_be_measurement else MIN_ROW_COUNT // 2)
    return _is_unnamed_first(profile) and len(values) >= MIN_ROW_COUNT and bool(is_range or (np.diff(values) > 0).all())


def _is_numeric_id(profile: ColumnProfile) -> bool:
    if not _is_integer_column(profile):
        return False
    if not ID_WORDS.isdisjoint(profile.name_words):
        return profile.distinct_count > MAX_LEVEL_COUNT or profile.distinct_fraction > 0.5
    return profile.distinct_fraction > 0.9 and (_has_id_suffix(profile) or _is_serial_number(profile))


def _is_serial_number(profile: ColumnProfile) -> bool:
    """Return whether almost unique integers were issued rather than measured. An id-like name needs less evidence."""
    values = _get_non_missing_values(profile)
    if len(values) < MIN_ROW_COUNT or np.mean(values % 10 == 0) > 0.5:
        return False  # too few to tell, or rounded
    min_digits = len(f"{values.min():.0f}")
    max_digits = len(f"{values.max():.0f}")
    has_fixed_length = min_digits == max_digits
    is_ascending = bool(np.mean(np.diff(values) > 0) > 0.65)
    if _has_id_name(profile) or _has_number_name(profile):
        return is_ascending or min_digits > MAX_PRICE_DIGITS or (has_fixed_length and min_digits > 3)
    if _is_unnamed_first(profile) and min_digits > 4:
        return is_ascending or (has_fixed_length and min_digits > MAX_PRICE_DIGITS) or _is_accession_number(values)
    if _is_unnamed_first(profile) and _is_accession_number(values):
        return True
    return has_fixed_length and min_digits >= PHONE_DIGITS


def _is_accession_number(values: FloatArray) -> bool:
    """Return whether long integers of varying length are sorted as text, or share their leading digit.

    A measurement that spans orders of magnitude does neither: its leading digits follow Benford's law.
    """
    texts = np.array([f"{value:.0f}" for value in values[:TEXT_SAMPLE_SIZE]])
    lengths = np.strings.str_len(texts)
    if lengths.max() <= MAX_PRICE_DIGITS or np.ptp(lengths) < 2:
        return False
    leading_digit_counts = np.unique(texts.astype("U1"), return_counts=True)[1]
    return bool(np.mean(texts[1:] > texts[:-1]) > 0.65 or leading_digit_counts.max() > len(texts) / 2)


def _is_integer_column(profile: ColumnProfile) -> bool:
    return profile.column.type is ColumnType.NUMBER and profile.is_integer


def _is_unnamed_first(profile: ColumnProfile) -> bool:
    return not profile.name_words and profile.column_index == 0


def _has_id_name(profile: ColumnProfile) -> bool:
    words = set(profile.name_words)
    return bool(words & ID_WORDS) or (bool(words) and words <= STANDALONE_ID_WORDS)


def _has_number_name(profile: ColumnProfile) -> bool:
    """Return whether the name is like `Account No` or `CLIENTNUM`, but not `number of visits` or the gas `NO`."""
    words = profile.name_words
    if not words or profile.name == "NO" or not COUNT_WORDS.isdisjoint(words):
        return False
    return words[-1] in NUMBER_WORDS or words[-1].endswith(("num", "number", "nummer"))


def _has_id_suffix(profile: ColumnProfile) -> bool:
    """Return whether the name is like `userid`, but not `lipid`."""
    name = profile.name.lower()
    return name.endswith("id") and not name.endswith(NON_ID_SUFFIXES)


def _get_non_missing_values(profile: ColumnProfile) -> FloatArray:
    return profile.column.values[~np.isnan(profile.column.values)]


_EXCLUSION_RULES: tuple[tuple[Callable[[ColumnProfile], bool], str], ...] = (
    (_is_empty, REASON_EMPTY),
    (_is_constant, REASON_CONSTANT),
    (_contains_dates, REASON_DATES),
    (_mixes_numbers_and_words, "numbers mixed with words or other units"),
    (_contains_names, REASON_NAMES),
    (_is_text_id, REASON_ID),
    (_is_row_number, "row numbers"),
    (_is_numeric_id, REASON_NUMERIC_ID),
)
