import numpy as np
import pytest

from nbgui.bayes.explanation import Explanation, round_preserving_sum
from nbgui.bayes.posterior import (
    compute_log_evidence,
    compute_log_posterior,
    convert_cost_to_threshold,
    convert_threshold_to_cost,
    find_ties,
    predict_classes,
)

LOG_POSTERIOR = np.array([[0, -np.inf], [-np.inf, -np.inf], np.log([0.5, 0.5]), np.log([0.75, 0.25])])


def make_explanation(terms):
    return Explanation("abc", ["x", "y"], np.log(np.full(3, 1 / 3)), np.array(terms))


def test_normalization_avoids_underflow_and_nan():
    joint = np.array([np.log([1, 3]) - 2000, [-np.inf, -np.inf]])
    assert np.allclose(np.exp(compute_log_posterior(joint)), [[0.25, 0.75], [0, 0]])
    assert compute_log_evidence(joint) == pytest.approx([np.log(4) - 2000, -np.inf])


@pytest.mark.parametrize("repetition_count", [1, 50])
def test_predict_classes_minimizes_expected_cost(repetition_count):
    log_posterior = np.tile(LOG_POSTERIOR, (repetition_count, 1))
    assert predict_classes(log_posterior).tolist() == [0, -1, 0, 0] * repetition_count
    assert predict_classes(log_posterior, np.array([1, 3.1])).tolist() == [0, -1, 1, 1] * repetition_count


def test_cost_and_threshold_are_inverses():
    assert (convert_cost_to_threshold(4), convert_threshold_to_cost(0.2)) == pytest.approx((0.2, 4))


def test_find_ties_accounts_for_costs_and_ignores_ruled_out_rows():
    assert find_ties(LOG_POSTERIOR).tolist() == [False, False, True, False]
    assert find_ties(LOG_POSTERIOR, np.array([1, 3.0])).tolist() == [False, False, False, True]


def test_explanation_detects_tie_despite_rounding():
    tied = make_explanation(np.log([[0.1, 0.6], [0.1, 0.1], [0.2, 0.3]]))
    assert (tied.is_tie, tied.tied_classes) == (True, [0, 2])
    close = make_explanation(np.log([[0.1, 0.6], [0.1, 0.1], [0.2, 0.300001]]))
    assert (close.is_tie, close.tied_classes) == (False, [2])
    assert make_explanation(np.full((3, 2), -np.inf)).tied_classes == []


def test_round_preserving_sum_adjusts_largest_remainder_and_keeps_zero():
    assert round_preserving_sum(np.array([0.14, 0, 0.33, 0.53]), 1.0, 1).tolist() == [0.2, 0, 0.3, 0.5]
