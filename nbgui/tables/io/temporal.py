"""Parse dates, times of day and durations, and derive the weekday, month and hour."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property

import numpy as np
lazy import polars as pl

from nbgui.bayes.arrays import FloatArray
from nbgui.tables.dataset import EPOCH_YEAR, SECONDS_PER_HOUR, SECONDS_PER_YEAR, NumberStyle, sample_evenly
from nbgui.tables.io.cell_parser import is_date
from nbgui.tables.io.value_counts import ValueCounts
from nbgui.tables.naming import split_name

SECONDS_PER_DAY = 86_400
MIN_TEMPORAL_FRACTION = 0.8
MIN_DAYTIME_HOUR = 7  # clock cells that all start below this are lap times or paces
CENTURY_PIVOT = 50  # two-digit years from here on are in the 1900s
EXCEL_EPOCH_SERIAL = 25_569  # the serial number of 1970-01-01

CALENDAR_LEVELS = {
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "month": (
        *("January", "February", "March", "April", "May", "June"),
        *("July", "August", "September", "October", "November", "December"),
    ),
    "hour": tuple(f"{hour:02}" for hour in range(24)),
}

# The starts of the months' names in English, German, French, Spanish, Portuguese, Italian and Dutch.
_MONTH_PATTERNS = (
    *("jan|jän|ene|gen", "f[eé][bv]", "m[aä]r|mrz|mrt", "a[pvb]r", "ma[yig]|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|ago|ao[uû]", "se[pt]", "o[ckut]t", "nov", "d[eéi][cz]"),
)
_MONTH_PATTERN = re.compile(rf"(?<![^\W\d_])(?:{'|'.join(f'({start})' for start in _MONTH_PATTERNS)})", re.IGNORECASE)
_YEAR_FIRST_PATTERN = "^[0-9]{4}-"
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.fZ", "%Y-%m-%d %H:%M")
_TIME_PATTERN = (
    r"(?i)([01]?[0-9]|2[0-4]):([0-5][0-9])(?::([0-5][0-9](?:[.,][0-9]+)?))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:Z|UTC|GMT)?(?:[-+][0-9]{2}:?[0-9]{2})?"
)
_CLOCK_DURATION_PATTERN = (
    r"^(?P<sign>-)?(?:(?P<days>[0-9]{1,9}) days?,? \+?)?"
    r"(?P<first>[0-9]{1,9}):(?P<second>[0-5][0-9])(?::(?P<third>[0-5][0-9]))?(?:[.,](?P<fraction>[0-9]{1,9}))?$"
)
_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?"
_COMPOUND_DURATION_PATTERN = (
    rf"(?i)^P?(?:{_AMOUNT}d(?:ays?)?,? ?)?T?(?:{_AMOUNT}h(?:rs?|ours?)?,? ?)?"
    rf"(?:{_AMOUNT}m(?:ins?|inutes?)?,? ?)?(?:{_AMOUNT}s(?:ecs?|econds?)?)?$"
)
# Cheap tests on single cells, so that an ordinary column needs no call to polars.
_CLOCK_FORM = re.compile(r"-?(\d+ days?,? \+?)?\d+:\d\d")
_COMPOUND_FORM = re.compile(r"(P|PT)?(\d[\d.]* ?[dhms][a-z]{0,6},? ?T?)+", re.IGNORECASE)
_MULTIPART_FORM = re.compile(r"^P|\d ?[a-z]+,? ?\d", re.IGNORECASE)
_DURATION_WORDS = {
    *("duration", "elapsed", "lap", "laptime", "pace", "split", "length", "runtime", "worked", "spent", "taken"),
    *("total", "wait", "waiting", "delay", "chip", "gun", "net", "hours", "minutes", "mins", "dauer", "durée"),
}


def detect_temporal_style(column_name: str, sample: Sequence[str]) -> NumberStyle:
    """Return "date", "time" or "duration" if most cells of `sample`, which has no missing values, are of that kind."""
    min_count = MIN_TEMPORAL_FRACTION * len(sample)
    candidates = [cell for cell in sample if not cell.isalpha()]
    if len(candidates) <= min_count:
        return ""
    clock_cells = list(filter(_CLOCK_FORM.match, candidates))
    compound_cells = list(filter(_COMPOUND_FORM.fullmatch, candidates))
    if len(compound_cells) > min_count and any(map(_MULTIPART_FORM.search, compound_cells)):
        return "duration" if _count_valid(DurationCells(pl.Series(sample)).to_seconds("m:s")) > min_count else ""
    if len(clock_cells) > min_count:
        return _classify_clock_cells(column_name, pl.Series(clock_cells), min_count)
    if sum(map(is_date, candidates)) > min_count:
        dates = DateCells(pl.Series(sample))
        order = next(iter(dates.possible_orders), "")
        return "date" if _count_valid(dates.to_years(order)) > min_count else ""
    return ""


def _classify_clock_cells(column_name: str, cells: pl.Series, min_count: float) -> NumberStyle:
    hours = parse_times(cells)
    time_count = _count_valid(hours)
    duration_count = _count_valid(DurationCells(cells).to_seconds("m:s"))
    if max(time_count, duration_count) <= min_count:
        return ""
    if time_count != duration_count:  # 25:23 is no time of day, and 9:30 PM is no duration
        return "time" if time_count > duration_count else "duration"
    is_duration = _DURATION_WORDS.intersection(split_name(column_name)) or np.nanmax(hours) < MIN_DAYTIME_HOUR
    return "duration" if is_duration else "time"


def _count_valid(values: FloatArray) -> int:
    return int(np.count_nonzero(~np.isnan(values)))


def _to_floats(cells: pl.Series) -> FloatArray:
    return cells.cast(pl.Float64, strict=False).to_numpy()


class DurationCells:
    """Cells such as `25:23`, `1:02:10.5`, `1 day, 9:01:00` or `2h 30m`."""

    def __init__(self, cells: pl.Series) -> None:
        cells = cells.str.strip_chars()
        fields = cells.str.extract_groups(_CLOCK_DURATION_PATTERN).struct.unnest()
        days, first, second, third = (_to_floats(fields[name]) for name in ("days", "first", "second", "third"))
        fraction = np.nan_to_num(_to_floats("0." + fields["fraction"]))
        sign = np.where(fields["sign"].is_null().to_numpy(), 1, -1)
        clock_seconds = first * SECONDS_PER_HOUR + second * 60 + third + fraction
        # Python writes minus one second as "-1 day, 23:59:59", so the sign belongs to the days alone.
        seconds = np.where(np.isnan(days), sign * clock_seconds, sign * days * SECONDS_PER_DAY + clock_seconds)
        # In minutes or in seconds, depending on the unit of the two-part cells.
        self.two_part_values = np.where(
            np.isnan(third) & np.isnan(days), sign * (first * 60 + second + fraction), np.nan
        )
        if fields["first"].null_count() > cells.null_count():
            seconds = np.where(np.isnan(first), _parse_compound_durations(cells), seconds)
        self.explicit_seconds: FloatArray = seconds  # of the cells whose units are unambiguous

    def to_seconds(self, two_part_unit: str) -> FloatArray:
        """Return the durations, with NaN for invalid cells. `two_part_unit` is "h:m", or else means "m:s"."""
        two_part_seconds = self.two_part_values * (60 if two_part_unit == "h:m" else 1)
        return np.asarray(np.where(np.isnan(two_part_seconds), self.explicit_seconds, two_part_seconds))


def _parse_compound_durations(cells: pl.Series) -> FloatArray:
    amounts = cells.str.extract_groups(_COMPOUND_DURATION_PATTERN).struct.unnest().cast(pl.Float64).to_numpy()
    seconds = np.nan_to_num(amounts) @ np.array([SECONDS_PER_DAY, SECONDS_PER_HOUR, 60, 1])
    return np.asarray(np.where(np.isnan(amounts).all(axis=1), np.nan, seconds))


def parse_times(cells: pl.Series) -> FloatArray:
    """Parse times of day such as `14:30` or `2:30 PM` to hours, with NaN for the other cells."""
    return _extract_seconds(cells.str.strip_chars(), f"^{_TIME_PATTERN}$") / SECONDS_PER_HOUR


def _extract_seconds(cells: pl.Series, pattern: str) -> FloatArray:
    """Return the local time of day in each cell as seconds after midnight. A time zone is ignored."""
    hours, minutes, seconds, meridiem = cells.str.extract_groups(pattern).struct.unnest().get_columns()
    hour_values = _to_floats(hours)
    is_afternoon = (meridiem.str.to_lowercase() == "p").fill_null(False).to_numpy()
    hour_values = np.where(meridiem.is_null().to_numpy(), hour_values, hour_values % 12 + 12 * is_afternoon)
    second_values = np.nan_to_num(_to_floats(seconds.str.replace(",", ".", literal=True)))
    total_seconds = hour_values * SECONDS_PER_HOUR + _to_floats(minutes) * 60 + second_values
    return np.where(total_seconds <= SECONDS_PER_DAY, total_seconds, np.nan)


class DateCells:
    """Cells that hold a date, with or without a time of day."""

    def __init__(self, cells: pl.Series) -> None:
        self._cells = cells

    @cached_property
    def _dates(self) -> ValueCounts:
        """The cells without their times, which leaves few distinct values."""
        return ValueCounts(self._cells.str.replace(_TIME_PATTERN, " "))

    @cached_property
    def order_dependent_cells(self) -> list[str]:
        """The distinct dates that mean something else if the day and the month are swapped."""
        if self._cells.str.contains(_YEAR_FIRST_PATTERN).all():
            return []
        return [text for text in self._dates.values if _parse_date(text, "dmy") != _parse_date(text, "mdy")]

    @cached_property
    def possible_orders(self) -> list[str]:
        """The orders of day, month and year under which the most cells are valid. Empty if the order is irrelevant."""
        texts = self.order_dependent_cells
        if not texts:
            return []
        counts = {order: sum(_parse_date(text, order) is not None for text in texts) for order in ("dmy", "mdy", "ymd")}
        orders = [order for order, count in counts.items() if count == max(counts.values())]
        if "dmy" in orders and all("." in text for text in texts):
            return ["dmy"]  # no locale writes the month first with periods
        return [order for order in orders if order != "ymd"] or orders

    def to_years(self, order: str) -> FloatArray:
        """Return the positions in time as fractional years, with NaN for invalid cells."""
        if (timestamps := parse_iso_datetimes(self._cells)) is not None:
            seconds = _to_floats(timestamps.to_physical()) / 1e6
        else:
            days = np.array([_parse_date(text, order or "dmy") for text in self._dates.values], float)
            times = np.nan_to_num(_extract_seconds(self._cells, _TIME_PATTERN))
            seconds = days[self._dates.codes] * SECONDS_PER_DAY + times
        return EPOCH_YEAR + seconds / SECONDS_PER_YEAR


def parse_iso_datetimes(cells: pl.Series) -> pl.Series | None:
    """Return `cells` as datetimes if all have the same ISO 8601 format, as a workbook's dates do, or else None."""
    present_cells = cells.drop_nulls()
    if present_cells.is_empty() or not present_cells.str.contains(_YEAR_FIRST_PATTERN).all():
        return None
    for date_format in _ISO_FORMATS:
        if not present_cells.head(1).str.to_datetime(date_format, strict=False).has_nulls():
            timestamps = cells.str.to_datetime(date_format, time_unit="us", strict=False)
            if timestamps.null_count() == cells.null_count():
                return timestamps
    return None


def _parse_date(text: str, order: str) -> float | None:
    """Return the days since 1970 for a date without a time. `order` applies if the text itself shows none."""
    if re.fullmatch(r"[0-9]{5}(\.[0-9]+)?", text):
        return float(text) - EXCEL_EPOCH_SERIAL
    if re.fullmatch(r"[0-9]{9,10}|[0-9]{12,13}", text):  # Unix time, in seconds or milliseconds
        return int(text) / (1000 if len(text) > 10 else 1) / SECONDS_PER_DAY
    numbers = [text[:4], text[4:6], text[6:]] if re.fullmatch("[0-9]{8}", text) else re.findall("[0-9]+", text)
    if not 1 <= len(numbers) <= 3 or max(map(len, numbers)) > 4:
        return None
    fields = {"m": 1, "d": 1}
    if month_numbers := [match.lastindex or 0 for match in _MONTH_PATTERN.finditer(text)]:
        fields["m"] = month_numbers[-1]  # an earlier match can be a weekday, such as "mardi"
        order = "y" if len(numbers) == 1 else "yd" if len(numbers[0]) == 4 else "dy"
    elif len(numbers[0]) == 4:
        order = "ymd"[: len(numbers)]
    elif len(numbers) == 2 and len(numbers[1]) == 4:
        order = "my"
    if len(order) != len(numbers) or len(numbers[order.index("y")]) not in (2, 4):
        return None
    fields |= dict(zip(order, map(int, numbers), strict=True))
    if fields["y"] < 100:
        fields["y"] += 1900 if fields["y"] >= CENTURY_PIVOT else 2000
    with suppress(ValueError):
        return (date(fields["y"], fields["m"], fields["d"]) - date(EPOCH_YEAR, 1, 1)).days
    return None


def get_calendar_parts(values: FloatArray, style: NumberStyle) -> list[str]:
    """Return the keys of `CALENDAR_LEVELS` that are meaningful for a column."""
    if style != "date":
        return ["hour"] if style == "time" else []
    sample = values[sample_evenly(len(values), 1000)]
    previous_days = sample - SECONDS_PER_DAY / SECONDS_PER_YEAR
    are_months = not (
        compute_calendar_codes(sample, style, "month") == compute_calendar_codes(previous_days, style, "month")
    ).any()
    # Dates that are all the first of a month stand for the whole month.
    return ["month"] if are_months else list(CALENDAR_LEVELS)


def compute_calendar_codes(values: FloatArray, style: NumberStyle, part: str) -> FloatArray:
    """Return the index in `CALENDAR_LEVELS[part]` of each date or time of day, with NaN for a missing value."""
    seconds = (values - EPOCH_YEAR) * SECONDS_PER_YEAR if style == "date" else values * SECONDS_PER_HOUR
    # The margin exceeds the rounding error of fractional years, so midnight never falls on the previous day.
    whole_seconds = np.floor(np.nan_to_num(seconds) + 1e-3).astype(np.int64)
    if part == "hour":
        codes = whole_seconds // SECONDS_PER_HOUR % 24
    elif part == "weekday":
        codes = (whole_seconds // SECONDS_PER_DAY + 3) % 7  # 1970-01-01 was a Thursday
    else:
        codes = whole_seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12
    return np.where(np.isnan(values), np.nan, codes)
