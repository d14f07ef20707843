import numpy as np
import pytest
from hypothesis import given, strategies
from sklearn.model_selection import TimeSeriesSplit

from nbgui.bayes.splits import Splits, merge_groups
from nbgui.errors import UserError


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be at least 2, got 1."),
        ({"holdout": 2}, "holdout must be between 0 and 1, got 2."),
        ({"repeats": 0}, "repeats must be between 1 and 1,000, got 0."),
        ({"seed": -1}, "seed must be a non-negative integer, got -1."),
    ],
)
def test_invalid_option_error_names_parameter_and_value(options, message):
    with pytest.raises(UserError, match=message):
        Splits(**options)


def test_folds_are_stratified_and_vary_by_repeat_and_seed():
    y = np.repeat([0, 1], [60, 30])
    first, second = Splits(folds=3, repeats=2).assign_folds(y, 2)
    assert np.bincount(first * 2 + y).tolist() == [20, 10] * 3
    assert (first != second).any()
    assert (first != next(Splits(folds=3, seed=1).assign_folds(y, 2))).any()
    (holdout,) = Splits(holdout=0.2).assign_folds(y, 2)
    assert np.bincount(y[holdout == 0]).tolist() == [12, 6]


@given(
    seed=strategies.integers(0, 2**32),
    group_count=strategies.integers(2, 30),
    splits=strategies.sampled_from([Splits(2), Splits(10), Splits(holdout=0.01), Splits(holdout=0.9)]),
)
def test_grouped_folds_keep_groups_whole_and_are_never_empty(seed, group_count, splits):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(3 * np.arange(group_count).repeat(rng.integers(1, 9, group_count)))
    (folds,) = splits.assign_folds(rng.integers(0, 3, len(groups)), 3, groups)
    assert len(set(zip(groups, folds, strict=True))) == group_count
    assert set(folds) == set(range(max(splits.count_test_folds(group_count), 2)))


def test_grouped_folds_are_stratified_balanced_and_vary_by_repeat():
    rng = np.random.default_rng(0)
    groups = np.arange(200).repeat(rng.integers(1, 20, 200))
    y = (groups % 20 == 0).astype(int)
    first, second = Splits(5, repeats=2).assign_folds(y, 2, groups)
    assert [len(set(groups[(first == fold) & (y == 1)])) for fold in range(5)] == [2] * 5
    assert np.bincount(first) == pytest.approx(np.full(5, len(y) / 5), rel=0.1)
    assert np.mean(first == second) < 0.4
    (holdout,) = Splits(holdout=0.25).assign_folds(y, 2, groups)
    assert np.mean(holdout == 0) == pytest.approx(0.25, abs=0.03)


def test_time_blocks_match_scikit_learn():
    times = np.random.default_rng(0).permutation(60).astype(float)
    blocks = Splits(4).assign_time_blocks(times)
    for block, (_, test_times) in enumerate(TimeSeriesSplit(4).split(times), 1):
        assert sorted(times[blocks == block]) == test_times.tolist()


def test_time_blocks_keep_equal_times_together_and_follow_weights():
    times = np.array([1.0, 2, 3, 3, 3, 3, 4, 5, 5, 5])
    assert Splits(holdout=0.2).assign_time_blocks(times).tolist() == [0] * 7 + [1] * 3
    assert Splits(holdout=0.01).assign_time_blocks(times).tolist() == [0] * 7 + [1] * 3
    assert Splits(holdout=0.2).assign_time_blocks(times, np.array([30.0] + [1] * 9)).tolist() == [0] * 2 + [1] * 8
    assert Splits(10).assign_time_blocks(times).tolist() == [0, 1, 2, 2, 2, 2, 3, 4, 4, 4]
    with pytest.raises(UserError, match="at least 2 distinct times, got 1"):
        Splits().assign_time_blocks(np.ones(5))


def test_merge_groups_finds_connected_components():
    merged = merge_groups(np.array([0, 0, 1, 1, 2, 3]), np.array([0, 1, 1, 2, 3, 4]))
    assert merged.tolist() == [0, 0, 0, 0, 1, 2]
