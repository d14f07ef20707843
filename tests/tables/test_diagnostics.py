import numpy as np
import pytest

from nbgui.bayes.evaluation import Evaluation
from nbgui.tables.diagnostics import compare_with_baseline, detect_leaks
from nbgui.tables.training import evaluate
from tests.support.samples import IRIS_PATH, PENGUINS_PATH
from tests.support.tables import prepare_columns, prepare_test_table

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 300)
SIGNAL = (RNG.normal(size=300) + 2 * Y).round(3)
NOISE = RNG.normal(size=300).round(3)
ALTERNATING_CODES = 2 * RNG.integers(0, 10, 300) + Y


def make_evaluation(y, positive_probabilities, costs=None):
    log_posterior = np.log(np.column_stack([1 - positive_probabilities, positive_probabilities]))
    return Evaluation(y, log_posterior, costs=costs)


@pytest.mark.parametrize(
    ("cells", "is_leak"),
    [
        (Y * (9 + NOISE), True),
        (np.append(1 - Y[:2], Y[2:]) * 9 + NOISE, True),
        ([f"reason {code:02}" for code in ALTERNATING_CODES], True),
        (ALTERNATING_CODES, True),
        ([f"ward {code:02}" for code in ALTERNATING_CODES ^ (NOISE > 1)], False),
        (NOISE, False),
    ],
)
def test_leak_detection(write, cells, is_leak):
    warnings = detect_leaks(prepare_columns(write, {"signal": SIGNAL, "other": cells, "class": Y}))
    assert [warning.startswith("“other” alone gives") for warning in warnings] == ([True] if is_leak else [])


def test_copies_are_not_mistaken_for_leak(write):
    columns = {"signal": SIGNAL, "noise": NOISE, "class": Y}
    assert (
        detect_leaks(prepare_columns(write, {name: np.tile(cells[:35], 60) for name, cells in columns.items()})) == []
    )


@pytest.mark.parametrize("path", [IRIS_PATH, PENGUINS_PATH])
def test_clean_table_has_no_warning(path):
    assert evaluate(prepare_test_table(path)).notes == []


@pytest.mark.parametrize("costs", [None, np.array([1, 30])])
def test_useful_ranking_of_rare_class_beats_baseline(costs):
    rng = np.random.default_rng(0)
    probabilities = np.minimum(rng.lognormal(-4.5, 1.5, 5000), 0.45)
    evaluation = make_evaluation((rng.random(5000) < probabilities).astype(int), probabilities, costs)
    assert evaluation.accuracy <= evaluation.baseline
    assert compare_with_baseline(evaluation) == []


@pytest.mark.parametrize(
    ("probabilities", "costs", "expected"),
    [
        (1 / (1 + np.exp(NOISE)), None, "no better than the baseline: its log loss"),
        (np.where(Y ^ (NOISE > 0), 0.9, 0.1), np.array([1, 5]), "no better than the baseline: its total cost"),
        (np.full(300, 0.5), np.array([1, 5]), "no better than the baseline: its total cost"),
        (np.where(Y ^ (NOISE > 0.8), 1 - 1e-9, 1e-9), None, "overconfident"),
        (Y.mean() + 0.04 * (Y ^ (np.arange(300) < 138)) - 0.02, None, "may be chance"),
    ],
)
def test_baseline_warning(probabilities, costs, expected):
    (warning,) = compare_with_baseline(make_evaluation(Y, probabilities, costs))
    assert expected in warning
