"""The types, notations and values that are inferred for a file's columns."""

import numpy as np
import pytest

from nbgui.tables.io.cell_parser import parse_number
from nbgui.tables.read_options import ColumnType
from tests.support.reading import get_values, join_notes, read_table, use_small_chunks

NUMBER, CATEGORY, TEXT, DATE, CHOICES = ColumnType


@pytest.fixture
def table(write):
    """A table with the given cells in its column `v`."""

    def read_column(cells, separator="\t", other="7", **options):
        rows = [("v", "w", "kind"), *((cell, other, "ab"[index % 2]) for index, cell in enumerate(cells))]
        lines = map(separator.join, rows)
        return read_table(write("\n".join(lines) + "\n"), header=True, separator=separator, **options)

    return read_column


@pytest.mark.parametrize(
    ("cell", "value"),
    {
        "-.5": -0.5, "5.": 5, "+1e3": 1000, "−2,5": -2.5, "1,234.5": 1234.5, "1.234,5": 1234.5, "1 234,5": 1234.5,
        "1'234.50": 1234.5, "1,23,456": 123456, "(3.20)": -3.2, "12-": -12, "-$3": -3, "$-3": -3, "CHF 7.95": 7.95,
        "7.95 CHF": 7.95, "45 %": 45, "<0.5": 0.5, "≥ 90": 90, "7.9kg": 7.9, "3 mg/dL": 3, "21°C": 21,
        "12.05.2020": None, "2020-01-05": None, "10:30": None, "13 15": None, "30-39": None, "A5": None, "1e999": None,
        "12,- kr": 12, "900 sq ft": 900, "(4 rows)": None,
        "3+": None, "1,2,3": None, "(3": None, "1 - 200 DM": None, "\uff11\uff12": 12,
    }.items(),
)  # fmt: skip
def test_parse_number(cell, value):
    assert (parse_number(cell) and parse_number(cell).value) == value


@pytest.mark.parametrize("repeat_count", [1, 600], ids=["short", "long"])
@pytest.mark.parametrize(
    ("cells", "numbers", "note"),
    [
        (["1,125", "2,5", "3", "4"], [1.125, 2.5, 3, 4], ""),
        (["1,125", "2,500.5", "3", "4"], [1125, 2500.5, 3, 4], ""),
        (["1,125", "2,501", "3", "4"], [1125, 2501, 3, 4], "read “2,501” as 2501"),
        (["1.125", "2.501", "3", "4"], [1.125, 2.501, 3, 4], ""),
        (["1.125", "2.500", "854", "4"], [1125, 2500, 854, 4], "read “2.500” as 2500"),
        (["1.5", "2,5", "1,125", "4"], [1.5, 2.5, 1.125, 4], ""),
        (["$1,200.50", "-$3.25", "($4.00)", "$5"], [1200.5, -3.25, -4, 5], "numbers in “$”"),
        (["7.9 kg", "8 KG", "500 g", "2.5 kg"], [7.9, 8, 0.5, 2.5], "“500 g” to 0.5 kg"),
        (["900K", "6.1M", "1.5B", "750"], [9e5, 6.1e6, 1.5e9, 750], "“900K” to 900000"),
        (["$2.5m", "$40k", "$1bn", "$90"], [2.5e6, 4e4, 1e9, 90], "“$2.5m” to 2500000 $"),
        (["1.8 m", "1.7 m", "160 cm", "1.5"], [1.8, 1.7, 1.6, 1.5], "numbers in “m”"),
        (["300 K", "295", "310 K", "280 K"], [300, 295, 310, 280], "numbers in “K”"),
        (["100 DR", "100", "20.5 CR", "7.5 Dr"], [-100, 100, 20.5, -7.5], "“100 DR” to -100"),
        (["100 CR", "100", "20.5", "7.5"], [-100, 100, 20.5, 7.5], "“100 CR” to -100"),
        (["60%", "0.5", "45%", "0.25"], [60, 50, 45, 25], "read “0.5” as 50%"),
        (["60%", "50", "45%", "0.25"], [60, 50, 45, 0.25], "numbers in “%”"),
        (["1.5", "-", "NA", "2.5"], [1.5, None, None, 2.5], "“-”, “NA” as missing"),
    ],
)
def test_number_notation_is_detected_per_column(table, cells, numbers, note, repeat_count):
    dataset = table(cells * repeat_count)
    if repeat_count > 1 and any(cell[-1] in "KkMm" and " " not in cell for cell in cells):
        dataset = table(cells * repeat_count, types={"v": NUMBER})  # four repeated codes would be levels
    assert get_values(dataset["v"]) == numbers * repeat_count
    assert note in join_notes(dataset) if note else not dataset.notes


def test_decimal_mark_follows_other_columns_separator_or_option(table):
    cells = ["1,125", "2,501", "3,333"]
    assert get_values(table(cells, other="0,5")["v"])[0] == 1.125
    assert get_values(table(cells, ";")["v"])[0] == 1.125
    assert get_values(table(cells, ";", other="0.5")["v"])[0] == 1125
    assert get_values(table(cells, decimal=",")["v"])[0] == 1.125
    assert not table(cells, decimal=",").notes


def test_bounds_and_invalid_cells_are_noted(table):
    dataset = table([f"{index}.5" for index in range(40)] + ["<0.5", "<0.5", "oops", "inf"])
    assert get_values(dataset["v"])[40:] == [0.5, 0.5, None, None]
    assert "row 43 of “v”, “oops” is no usable number, and counts as missing, like 1 more" in join_notes(dataset)
    assert "“<0.5” counts as the number without its sign, like 1 more" in join_notes(dataset)


@pytest.mark.parametrize(
    ("start", "end", "kind", "first", "last"),
    [
        (["n.d."] * 300, [f"{index}.5" for index in range(30)], NUMBER, None, 29.5),
        ([""] * 300, ["red", "blue"] * 9, CATEGORY, None, "blue"),
        (["1", "2"] * 150, ["many", "few"] * 200, CATEGORY, "1", "few"),
        (["1,125", "2,251"] * 150, ["2,5"], NUMBER, 1.125, 2.5),
        (["12", "13"] * 150, ["1.200", "1.234,5"], NUMBER, 12, 1234.5),
        ([f"{index}.25" for index in range(300)], ["oops", "3.5"], NUMBER, 0.25, 3.5),
        ([f"{index},25" for index in range(300)], ["1.200"], NUMBER, 0.25, 1200),
        (["12", "13"] * 150, ["inf", "14"], NUMBER, 12, 14),
    ],
)
def test_type_and_decimal_mark_depend_on_all_chunks(table, start, end, kind, first, last):
    with use_small_chunks():
        column = table(start + end)["v"]
    assert (column.type, get_values(column)[0], get_values(column)[-1]) == (kind, first, last)


def test_late_thousands_mark_is_not_read_as_decimal(table):
    with use_small_chunks():
        assert get_values(table(["12", "13"] * 150 + ["1,200"], other="1,500")["v"])[-1] == 1200


def test_late_cell_proves_decimal_mark_in_sampled_column(table):
    cells = [f"{index // 1000 + 1},{index % 1000:03}" for index in range(7000)]
    assert get_values(table([*cells[:3502], "2,5", *cells[3502:]])["v"])[1] == 1.001


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["AA"] * 30 + ["Aa"] * 9 + ["aa"], "AA Aa aa"),
        (["AABB", "AaBb", "aabb"] * 3, "AABB AaBb aabb"),
        (["A", "a", "b"] * 3, "A a b"),
        (["A"] * 20 + ["a", "b", "b"], "A b"),
        (["setosa"] * 3 + ["Setosa", " SETOSA ", "setosa.", "\uff53etosa", "other", "other"], "other setosa"),
        (["Yes", "yes", "yes", "No", "no", "no"], "no yes"),
        (["NA", "EU", "AS"] * 3, "AS EU NA"),
        (["NA", "EMEA", "APAC"] * 3, "APAC EMEA NA"),
        (["NA", "Europe", "Asia"] * 3, "Asia Europe NA"),
        (["NA", "Europe", "North America"] * 3, "Europe North America"),
        (["na", "eu", "as"] * 3, "as eu na"),
        (["1", "2", "none"] * 3, "1 2 none"),
        (["NA", "male", "female"] * 3, "female male"),
        (["NA", "YES", "NO"] * 3, "NO YES"),
        (["None", "Some", "?"] * 3, "None Some"),
        (["x", "", "X", "x"] * 3, "(blank) x"),
        (["1", ""] * 3, "(blank) 1"),
        (["0", "1", ""] * 3, "0 1"),
        (["0.0", "1.0"] * 3, "0.0 1.0"),
        (["0", "1", "2"] * 30 + ["3+"] * 2, "0 1 2 3+"),
        (["<=50K", ">50K"] * 3, "<=50K >50K"),
        (["1st", "2nd", "3rd"] * 3, "1st 2nd 3rd"),
        ([str(index) for index in range(1, 17)] * 9 + list("ABCD"), " ".join(map(str, range(1, 17))) + " A B C D"),
    ],
)
def test_category_inference(table, cells, categories):
    column = table(cells)["v"]
    assert (column.type, " ".join(column.categories)) == (CATEGORY, categories)


def test_distinct_sentences_are_text_and_repeated_ones_are_categories(table):
    for distinct_count, kind in ((26_000, TEXT), (7, CATEGORY)):
        assert (
            table([f"we meet at gate {index % distinct_count} after the show" for index in range(26_000)])["v"].type
            is kind
        )


def test_merged_spellings_are_noted_and_can_be_overridden(table):
    typos, genotypes = ["setosa", "setosa", "Setosa", "other"], ["AA", "Aa", "Aa", "b"]
    assert "read “Setosa” as the commoner spelling “setosa”" in join_notes(table(typos))
    assert table(typos, keep_spellings=("V",))["v"].categories == ("other", "Setosa", "setosa")
    assert table(genotypes, merge_spellings=("v",))["v"].categories == ("Aa", "b")


@pytest.mark.parametrize(
    ("cells", "names", "codes"),
    [
        (["1.1", "1.10", "1.2", ""], ("1.1", "1.10", "1.2"), [0, 1, 2, 3]),
        (["2.00", "1.00", "1.00", "1"], ("1.00", "2.00"), [1, 0, 0, 0]),
        (["10", "9", "NA", "10"], ("9", "10"), [1, 0, 2, 1]),
        (["007", "010", "007", "oops"], ("007", "010", "oops"), [0, 1, 0, 2]),
        (["x", "", "x", ""], ("(blank)", "x"), [1, 0, 1, 0]),
    ],
)
def test_encode_classes_keeps_spellings(table, cells, names, codes):
    actual_names, indices = table(cells)["v"].encode_classes()
    assert (actual_names, indices.tolist()) == (names, codes)


def test_missing_markers_can_be_set_globally_or_per_column(table):
    sexes = ["NA", "male", "female", "unsure"] * 3
    assert table(sexes, missing=("unsure",))["v"].categories == ("female", "male", "NA")
    assert table(["NA", "EU", "AS"] * 3, column_missing={"v": ("NA",)})["v"].missing_count == 3
    assert table(["1", "2", "-"] * 3, missing=())["v"].encode_classes()[0] == ("1", "2", "-")
    for zero in ("0", "0.0"):
        dataset = table([zero, "85", "120", "99"], other="0", column_missing={"v": ("0",)})
        assert (dataset["v"].missing_count, dataset["w"].missing_count, len(dataset["v"].encode_classes()[0])) == (
            1,
            0,
            3,
        )
    assert table(["x", ""] * 3, column_missing={"v": ("",)})["v"].missing_count == 3


def test_types_option_overrides_inference_and_notes_unknown_column(table):
    assert table(["1", "2", "02"], types={"v": CATEGORY})["v"].categories == ("1", "02", "2")
    assert get_values(table(["0", "1", "1"], types={"v": NUMBER})["v"]) == [0, 1, 1]
    assert get_values(table(["2", "more", "more"], types={"v": NUMBER})["v"]) == [2, None, None]
    assert get_values(table(["a", "NA", "b"], types={"v": TEXT})["v"]) == ["a", None, "b"]
    assert "no column “gone”" in join_notes(table(["1", "2"], types={"gone": TEXT}))


def test_dataset_resolves_names_and_returns_views_of_adjacent_columns(write):
    dataset = read_table(write("Leaf Width,b,kind\n1.5,2,a\n2.5,4,b\n"))
    assert [dataset.resolve_column_name(name) for name in ("leaf_width", "3", 2)] == ["Leaf Width", "kind", "b"]
    assert dataset.to_matrix(["kind", "Leaf Width"]).tolist() == [[0, 1.5], [1, 2.5]]
    assert dataset.to_matrix(["b", "kind"]).tolist() == [[2, 0], [4, 1]]
    assert np.shares_memory(dataset.to_matrix(["b", "kind"]), dataset["b"].values)
    with pytest.raises(ValueError, match="no column “4”"):
        dataset.resolve_column_name("4")


def test_opposite_bounds_have_different_values(table):
    dataset = table([f"{index}.5" for index in range(40)] + ["<50", ">50", "~50"])
    assert get_values(dataset["v"])[40:] == [25, 75, 50]
    assert "“<50” counts as 25" in join_notes(dataset)


def test_column_of_only_bounds_is_categorical(table):
    cells = [f"<{limit}" for limit in range(10, 110, 10)] + [">100"]
    assert set(table(cells * 3)["v"].categories) == set(cells)


def test_long_identifiers_keep_their_digits(table):
    cells = [str(10**17 + index) for index in range(1200)]
    assert table(cells)["v"].to_strings().to_list() == cells


@pytest.mark.parametrize("delimiter", [";", ", ", "|"])
def test_multiple_response_column_gets_indicators(table, delimiter):
    rows = [["Bus", "Car"], ["Car"], ["Tram", "bus"], ["Bus"], ["Car", "Tram"], ["Tram"], []] * 3
    dataset = table([delimiter.join(row) for row in rows] + ["NA", f"Car{delimiter}Canoe"])
    assert [column.name for column in dataset["v"].derived] == ["v (Bus)", "v (Car)", "v (Tram)"]
    assert dataset["v (Bus)"].values[:7].tolist() == [1, 0, 1, 1, 0, 0, 0]
    assert get_values(dataset["v (Car)"])[-2:] == [None, "yes"]
    assert dataset["v"].read_type is CHOICES
    assert "did not use “Canoe”" in join_notes(dataset)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{city}, {state}" for city in ("Salem", "Dover", "Troy", "Paris") for state in ("OH", "NY", "TX")],
        ["Yes, often", "Yes, rarely", "No, never", "No", "Often, yes", "Unsure"],
        [f"well, we met at gate {index}, as agreed" for index in range(30)],
    ],
)
def test_other_cells_with_commas_are_not_multiple_responses(table, cells):
    assert table(cells * 3)["v"].derived == ()


def test_multiple_response_guess_can_be_overridden(table):
    cells = ["Bus;Car", "Car", "Tram;Bus", "Bus", "Car;Tram", "Tram"] * 3
    assert table(cells, types={"v": CATEGORY})["v"].derived == ()
    assert len(table(["Bus;Car", "Car"] * 3, types={"v": CHOICES})["v"].derived) == 2


def test_measurements_on_very_long_lines_are_parsed_as_floats(write):
    """Parsing them as strings, in case they are classes, would take a hundred times longer."""
    rows = "".join(f"{index}.25,{'x' * 60_000}\n" for index in range(40))
    assert read_table(write(f"v,note\n{rows}"))["v"].labels is None


def test_multiplier_cannot_exceed_magnitude_limit(table):
    assert get_values(table(["1.5K", "2.5M", "1e99K", "4"])["v"]) == [1500, 2.5e6, None, 4]
