"""Spellings in the class column that may be one class or two."""

import numpy as np
import pytest

from nbgui.tables.io.class_spellings import resolve_class_spellings
from nbgui.tables.read_options import AmbiguousSpellingError, ReadOptions
from tests.support.reading import join_notes, read_dataset


@pytest.fixture
def resolve_classes(write):
    """Return a function that reads classes, given as {spelling: (row_count, mean)}, and resolves their spellings."""

    def read_classes(classes, options=ReadOptions(), feature="x"):  # noqa: B008
        rng = np.random.default_rng(0)
        lines = [
            f"{rng.normal(mean):.2f},{'dark' if mean else 'light'},{spelling}\n"
            for spelling, (row_count, mean) in classes.items()
            for _ in range(row_count)
        ]
        dataset = read_dataset(write("x,shade,kind\n" + "".join(lines)), options)
        return resolve_class_spellings(dataset, "kind", [feature])

    return read_classes


def count_classes(dataset):
    names, codes = dataset["kind"].encode_classes()
    return dict(zip(names, np.bincount(codes).tolist(), strict=True))


@pytest.mark.parametrize("feature", ["x", "shade"])
@pytest.mark.parametrize(
    "classes",
    [
        {"Polish": (40, 0), "polish": (40, 3), "other": (40, 6)},
        {"2.0": (40, 0), "2.00": (40, 3), "3.5": (40, 6)},
        {"C": (200, 0), "c": (10, 4), "D": (40, 6)},
    ],
)
def test_spellings_with_different_features_stay_separate(resolve_classes, classes, feature):
    dataset = resolve_classes(classes, feature=feature)
    assert count_classes(dataset) == {spelling: row_count for spelling, (row_count, _) in classes.items()}
    assert "because their features differ" in join_notes(dataset)
    assert "commoner spelling" not in join_notes(dataset)


def test_typo_is_merged_beside_separated_spellings(resolve_classes):
    dataset = resolve_classes({"Polish": (41, 0), "polish": (40, 3), "POLISH": (1, 0), "other": (40, 6)})
    assert count_classes(dataset) == {"Polish": 42, "polish": 40, "other": 40}
    assert "read “POLISH” as the commoner spelling “Polish”" in join_notes(dataset)


@pytest.mark.parametrize(("spelling", "row_count"), [("Yes", 6), ("yes.", 60)])
def test_rare_case_variant_and_punctuation_variant_are_merged(resolve_classes, spelling, row_count):
    dataset = resolve_classes({"yes": (80, 0), spelling: (row_count, 0), "no": (40, 3)})
    assert count_classes(dataset) == {"no": 40, "yes": 80 + row_count}
    assert join_notes(dataset).count("commoner spelling") == 1


def test_common_spellings_with_equal_features_require_an_option(resolve_classes):
    classes = {"yes": (50, 0), "Yes": (30, 0), "no": (40, 3)}
    with pytest.raises(AmbiguousSpellingError, match=r"“yes” \(50 rows\) and “Yes” \(30 rows\)") as error:
        resolve_classes(classes)
    choices = error.value.get_choices(ReadOptions())
    assert count_classes(resolve_classes(classes, choices["One class"])) == {"no": 40, "yes": 80}
    assert count_classes(resolve_classes(classes, choices["Separate classes"])) == {"no": 40, "Yes": 30, "yes": 50}


def test_spelling_with_few_rows_is_a_typo_even_in_a_small_class(resolve_classes):
    assert count_classes(resolve_classes({"yes": (6, 0), "Yes": (4, 0), "no": (8, 3)})) == {"no": 8, "yes": 10}
