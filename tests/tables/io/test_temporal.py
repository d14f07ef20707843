"""Dates, times of day and durations."""

import datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgui.tables.dataset import Notation, format_duration
from nbgui.tables.io.temporal import CALENDAR_LEVELS, DateCells, DurationCells, compute_calendar_codes
from nbgui.tables.read_options import ColumnType, ReadOptionRequiredError
from nbgui.tables.schema import build_schema
from tests.support.reading import get_values, join_notes, read_table

DATETIMES = st.datetimes(datetime.datetime(1800, 1, 1), datetime.datetime(2300, 1, 1)).map(
    lambda value: value.replace(microsecond=0)
)


@pytest.fixture
def read_cells(write):
    def read_column(cells, name="v", **options):
        lines = [f"{name}\tkind", *(f"{cell}\t{'ab'[index % 2]}" for index, cell in enumerate(cells))]
        return read_table(write("\n".join(lines)), header=True, separator="\t", **options)

    return read_column


def format_values(column):
    return list(map(column.notation.format_value, column.values))


@pytest.mark.parametrize(
    ("name", "cells", "seconds"),
    [
        ("v", ["25:23", "40:00", "9:05"], [1523, 2400, 545]),
        ("v", ["59:30", "1:02:10", "5:10"], [3570, 3730, 310]),
        ("v", ["8:30", "7:45:10", "30:00:00"], [30_600, 27_910, 108_000]),
        ("v", ["1:42.5", "1:08,25", "-0:03"], [102.5, 68.25, -3]),
        ("v", ["00:01:42", "00:01:08", "00:02:00"], [102, 68, 120]),
        ("v", ["1 day, 9:01:00", "17:54:00", "0 days 00:00:05"], [118_860, 64_440, 5]),
        ("v", ["2h 30m", "45m", "PT1H5S"], [9000, 2700, 3605]),
        ("lap", ["18:20", "19:05", "21:00"], [1100, 1145, 1260]),
        ("hours worked", ["8:30", "7:00", "9:15"], [30_600, 25_200, 33_300]),
    ],
)
def test_durations_are_seconds(read_cells, name, cells, seconds):
    dataset = read_cells(cells, name)
    assert get_values(dataset[name]) == seconds
    assert not dataset.declared_ignored
    assert "as durations in seconds" in join_notes(dataset)


def test_invalid_duration_is_missing_and_noted(read_cells):
    dataset = read_cells([f"{minutes}:30" for minutes in range(25, 35)] + ["NA", "-", "DNF"])
    assert get_values(dataset["v"])[9:] == [2070, None, None, None]
    assert "In row 13 of “v”, “DNF” is no usable duration, and counts as missing." in dataset.notes


@pytest.mark.parametrize("cells", [["09:30", "14:15", "00:00"], ["9:30 AM", "2:15 pm", "12:00 AM"]])
def test_times_of_day_are_hours_and_unused_by_default(read_cells, cells):
    dataset = read_cells(cells)
    assert get_values(dataset["v"]) == [9.5, 14.25, 0]
    assert get_values(dataset["v (hour)"]) == ["09", "14", "00"]
    assert dataset.declared_ignored == {"v": "dates or times"}


def test_type_option_chooses_between_time_and_duration(read_cells):
    assert get_values(read_cells(["09:30", "14:15"], types={"v": ColumnType.NUMBER})["v"]) == [570, 855]
    assert get_values(read_cells(["01:30", "04:15"], types={"v": ColumnType.DATE})["v"]) == [1.5, 4.25]
    assert read_cells(["25:23", "40:00"], types={"v": ColumnType.CATEGORY})["v"].categories == ("25:23", "40:00")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-03-01", "1999-12-25"],
        ["2024/3/1", "1999/12/25"],
        ["01/03/2024", "25/12/1999"],
        ["3/1/24", "12/25/99"],
        ["01.03.2024", "25.12.1999"],
        ["1 Mar 2024", "25-Dec-99"],
        ["March 1st, 2024", "Sat, Dec 25, 1999"],
        ["1. März 2024", "25 décembre 1999"],
        ["2024年3月1日", "1999年12月25日"],
        ["2024-03-01T00:00:00+09:00", "1999-12-25T00:00:00Z"],
    ],
)
def test_date_formats(read_cells, cells):
    dataset = read_cells(cells)
    assert format_values(dataset["v"]) == ["2024-03-01", "1999-12-25"]
    assert dataset["v"].to_strings().to_list() == cells
    assert get_values(dataset["v (weekday)"]) == ["Friday", "Saturday"]
    assert (dataset.declared_ignored, dataset.notes) == ({"v": "dates or times"}, ())
    assert build_schema(dataset, "kind", ["v"]).feature_names == ("v", "v (weekday)", "v (month)")


@pytest.mark.parametrize("cells", [["20240301", "19991225"], ["45352", "36519"], ["1709251200", "946080000"]])
def test_numbers_are_dates_on_request(read_cells, cells):
    assert not read_cells(cells)["v"].is_date
    assert format_values(read_cells(cells, types={"v": ColumnType.DATE})["v"]) == ["2024-03-01", "1999-12-25"]


def test_ambiguous_dates_require_date_order_only_when_used(read_cells):
    cells = ["01/02/2024", "03/04/2024"]
    dataset = read_cells(cells)
    with pytest.raises(ReadOptionRequiredError, match="“01/02/2024” could have the day or the month first") as error:
        build_schema(dataset, "kind", ["v"])
    assert error.value.get_choices(dataset.options)["Month first"].date_order == "mdy"
    assert format_values(read_cells(cells, date_order="mdy")["v"]) == ["2024-01-02", "2024-03-04"]
    assert format_values(read_cells(cells, date_order="dmy")["v"]) == ["2024-02-01", "2024-04-03"]


def test_months_have_no_weekday(read_cells):
    assert [column.part for column in read_cells(["2024-01", "2024-02", "2024-03"])["v"].derived] == ["month"]


def test_long_column_of_repeated_dates_keeps_its_rows(read_cells):
    dataset = read_cells(["13/01/2024", "14/02/2024", "", "15/03/2024", "13/01/2024"] * 500 + ["soon"])
    assert get_values(dataset["v (month)"]) == ["January", "February", None, "March", "January"] * 500 + [None]
    assert "In row 2,501 of “v”, “soon” is no usable date" in join_notes(dataset)


def test_derived_name_does_not_replace_existing_column(write):
    dataset = read_table(write("day,day (month),kind\n2024-03-01,7,a\n2024-04-05,8,b\n"))
    assert get_values(dataset["day (month)"]) == [7, 8]
    assert get_values(dataset["day (month) (derived)"]) == ["March", "April"]


@given(DATETIMES, st.booleans(), st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %I:%M:%S %p", "%a %b %d %H:%M:%S %Y"]))
def test_dates_agree_with_datetime(value, is_midnight, date_format):
    if is_midnight:
        value = value.replace(hour=0, minute=0, second=0)
    years = DateCells(pl.Series([value.strftime(date_format)])).to_years("dmy")
    assert datetime.datetime.fromisoformat(Notation(style="date").format_value(years[0])) == value
    codes = [compute_calendar_codes(years, "date", part)[0] for part in CALENDAR_LEVELS]
    assert codes == [value.weekday(), value.month - 1, value.hour]


@given(st.integers(-(10**10), 10**10))
def test_durations_round_trip(milliseconds):
    duration = datetime.timedelta(milliseconds=milliseconds)
    cells = pl.Series([format_duration(duration.total_seconds()), str(duration)])
    assert DurationCells(cells).to_seconds("m:s") == pytest.approx([milliseconds / 1000] * 2, abs=1e-6)


def test_two_digit_years_span_1950_to_2049(read_cells):
    assert format_values(read_cells(["25/12/50", "25/12/49"])["v"]) == ["1950-12-25", "2049-12-25"]
