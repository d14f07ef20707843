import numpy as np
import pytest

from nbgui.tables.spec import TableSpec
from nbgui.tables.training import evaluate
from tests.support.samples import IRIS_PATH
from tests.support.tables import prepare_columns, prepare_test_table

ROW_COUNT = 600


def make_oversampled_noise():
    """Return noise in which each of the 12 rows of the rare class occurs five times, and each row's original."""
    rng = np.random.default_rng(0)
    originals = np.append(np.arange(ROW_COUNT), np.tile(np.arange(12), 4))
    values = rng.normal(size=(ROW_COUNT, 8)).round(3)[originals]
    return {f"x{index}": values[:, index] for index in range(8)} | {
        "class": np.where(originals < 12, "y", "n")
    }, originals


def test_copies_of_rare_class_stay_in_one_fold(write):
    columns, originals = make_oversampled_noise()
    evaluation = evaluate(prepare_columns(write, columns), TableSpec(model="kernel"))
    assert len(set(zip(originals[evaluation.rows], evaluation.split_indices, strict=True))) == ROW_COUNT
    assert evaluation.notes[0] == "48 of the 648 rows are duplicates of others. Identical rows stay in one fold."
    inflated = evaluate(prepare_columns(write, columns, group_copies=False), TableSpec(model="kernel"))
    assert evaluation.auc < 0.7 < 0.8 < inflated.auc
    assert "inflates the scores" in inflated.notes[0]


def test_copied_messages_stay_in_one_fold(write):
    messages = [
        f"please call me back about the {'abcdefghij'[index % 10]}x{'klmno'[index % 50 // 10]} order today"
        for index in range(80)
    ]
    groups = prepare_columns(write, {"text": messages, "class": ["a", "b"] * 40}).training.groups
    assert (groups[:30].tolist(), len(set(groups))) == (groups[50:].tolist(), 50)


@pytest.mark.parametrize("kind", ["independent", "xor", "lookup", "correlated"])
def test_rows_equal_by_chance_are_not_copies(write, kind):
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(ROW_COUNT, 12))
    y = bits[:, 0] ^ bits[:, 1]
    cities = rng.integers(20, size=ROW_COUNT)
    votes = bits[:, 2:3] ^ (rng.random(bits.shape) < 0.1)
    columns = {
        "independent": {f"x{index}": bits[:, index] for index in range(2, 8)},
        "xor": {"a": bits[:, 0], "b": bits[:, 1]},
        "lookup": {"city": [f"c{city}" for city in cities], "land": [f"l{city // 2}" for city in cities]},
        "correlated": {f"x{index}": votes[:, index] for index in range(12)},
    }[kind]
    assert prepare_columns(write, columns | {"class": y}).training.groups is None


def test_single_duplicate_does_not_change_splits():
    assert prepare_test_table(IRIS_PATH).training.groups is None


def test_copies_across_subjects_merge_their_groups(write):
    columns, originals = make_oversampled_noise()
    subjects = np.arange(len(originals)) // 2
    groups = prepare_columns(write, columns | {"patient id": subjects}).training.groups
    assert groups[0] == groups[1] == groups[ROW_COUNT] != groups[2]
