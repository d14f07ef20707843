import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve

from nbgui.bayes.evaluation import Evaluation
from nbgui.bayes.posterior import convert_threshold_to_cost

ROW_COUNT = 400
INTEGER_WEIGHTS = np.random.default_rng(0).integers(1, 6, ROW_COUNT).astype(float)
WEIGHTS = pytest.mark.parametrize("weights", [None, INTEGER_WEIGHTS, INTEGER_WEIGHTS / 7])


def make_evaluation(class_count, **options):
    """Return an evaluation of imbalanced classes, with informative probabilities that have ties."""
    rng = np.random.default_rng(class_count)
    y = rng.choice(class_count, ROW_COUNT, p=np.arange(1, class_count + 1) / sum(range(class_count + 1)))
    probabilities = rng.integers(1, 9, (ROW_COUNT, class_count)) + 4.3 * np.eye(class_count)[y]
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return Evaluation(y, np.log(probabilities), split_indices=np.arange(ROW_COUNT) % 4, **options)


@WEIGHTS
@pytest.mark.parametrize("class_count", [2, 4])
def test_decision_metrics_match_scikit_learn(class_count, weights):
    actual = make_evaluation(class_count, weights=weights)
    y = actual.y
    predicted = actual.log_posterior.argmax(axis=1)
    weighted = {"sample_weight": weights}
    expected = oracle.precision_recall_fscore_support(y, predicted, average=None, **weighted)
    assert np.allclose([actual.precision, actual.recall, actual.f1, actual.support], expected)
    assert np.allclose(actual.confusion, oracle.confusion_matrix(y, predicted, **weighted))
    specificity = [oracle.recall_score(y != index, predicted != index, **weighted) for index in range(class_count)]
    assert np.allclose(actual.specificity, specificity)
    assert actual.accuracy == pytest.approx(oracle.accuracy_score(y, predicted, **weighted))
    assert actual.balanced_accuracy == pytest.approx(oracle.balanced_accuracy_score(y, predicted, **weighted))
    assert actual.macro_f1 == pytest.approx(oracle.f1_score(y, predicted, average="macro", **weighted))
    assert actual.baseline == pytest.approx(np.average(y == class_count - 1, weights=weights))


@WEIGHTS
@pytest.mark.parametrize("class_count", [2, 4])
def test_probability_metrics_match_scikit_learn(class_count, weights):
    actual = make_evaluation(class_count, weights=weights)
    probabilities = np.exp(actual.log_posterior)
    indicators = np.eye(class_count)[actual.y]
    weighted = {"sample_weight": weights}
    assert actual.log_loss == pytest.approx(oracle.log_loss(actual.y, probabilities, **weighted))
    frequencies = np.tile(np.average(indicators, axis=0, weights=weights), (ROW_COUNT, 1))
    assert actual.baseline_log_loss == pytest.approx(oracle.log_loss(actual.y, frequencies, **weighted))
    assert actual.brier == pytest.approx(oracle.brier_score_loss(actual.y, probabilities, **weighted))
    assert actual.auc == pytest.approx(oracle.roc_auc_score(indicators, actual.log_posterior, **weighted))
    precisions = oracle.average_precision_score(indicators, actual.log_posterior, average=None, **weighted)
    assert actual.class_average_precision == pytest.approx(precisions)
    assert actual.average_precision == pytest.approx(precisions[0] if class_count == 2 else precisions.mean())


def test_integer_weights_equal_repeated_rows():
    weighted = make_evaluation(3, weights=INTEGER_WEIGHTS)
    rows = np.arange(ROW_COUNT).repeat(INTEGER_WEIGHTS.astype(int))
    repeated = Evaluation(weighted.y[rows], weighted.log_posterior[rows], split_indices=weighted.split_indices[rows])
    for name in ("accuracy_sd", "accuracy_interval", "test_count", "correct_count", "total_cost"):
        assert getattr(weighted, name) == pytest.approx(getattr(repeated, name))
    assert weighted.confusion.dtype == repeated.confusion.dtype
    assert weighted.compute_calibration_curve().error == pytest.approx(repeated.compute_calibration_curve().error)
    assert weighted.compute_cost_curve(0).min_cost == repeated.compute_cost_curve(0).min_cost


def test_macro_averages_omit_absent_classes():
    evaluation = Evaluation(np.array([0, 0, 1]), np.log(np.eye(4)[[0, 2, 1]] + 0.1))
    assert evaluation.balanced_accuracy == 0.75
    assert evaluation.macro_f1 == pytest.approx(oracle.f1_score([0, 0, 1], [0, 2, 1], average="macro"))
    assert evaluation.class_auc[2:] == [None, None]


@WEIGHTS
def test_threshold_curve_matches_scikit_learn(weights):
    evaluation = make_evaluation(3, weights=weights)
    arguments = evaluation.y == 1, evaluation.log_posterior[:, 1]
    curve = evaluation.compute_threshold_curve(1)
    fpr, recall, thresholds = oracle.roc_curve(*arguments, sample_weight=weights, drop_intermediate=False)
    assert np.allclose([curve.false_positive_rate, curve.recall], [fpr, recall])
    assert np.allclose(curve.threshold[1:], np.exp(thresholds[1:]))
    assert np.allclose(curve.precision, oracle.precision_recall_curve(*arguments, sample_weight=weights)[0][::-1])
    assert np.allclose(curve.selected_fraction, np.average(arguments[1] >= thresholds[:, None], 1, weights))


def test_calibration_curve_matches_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities = rng.random(500)
    y = (rng.random(500) < probabilities**2).astype(int)
    evaluation = Evaluation(y, np.log([1 - probabilities, probabilities]).T)
    top_class = (probabilities > 0.5) == y, np.maximum(probabilities, 1 - probabilities)
    for class_index, arguments in ((1, (y, probabilities)), (None, top_class)):
        curve = evaluation.compute_calibration_curve(class_index)
        expected = calibration_curve(*arguments, n_bins=10, strategy="uniform")
        assert np.allclose([curve.positive_fractions, curve.mean_probabilities], expected)
    assert evaluation.compute_calibration_curve(1).error == pytest.approx(1 / 6, abs=0.03)


def test_accuracy_sd_is_sample_sd_of_splits():
    evaluation = make_evaluation(2)
    accuracies = (evaluation.y == evaluation.predicted).reshape(-1, 4).mean(axis=0)
    assert evaluation.accuracy_sd == pytest.approx(accuracies.std(ddof=1))
    assert Evaluation(evaluation.y, evaluation.log_posterior).accuracy_sd is None


@pytest.mark.parametrize("options", [{"repeats": 3}, {"groups": np.tile(np.arange(ROW_COUNT), 3)}])
def test_repeats_and_copies_do_not_narrow_wilson_interval(options):
    single = make_evaluation(2)
    tripled = Evaluation(np.tile(single.y, 3), np.tile(single.log_posterior, (3, 1)), **options)
    expected = binomtest(single.correct_count, ROW_COUNT).proportion_ci(method="wilson")
    assert single.accuracy_interval == pytest.approx(expected) == tripled.accuracy_interval


def test_groups_of_independent_rows_barely_widen_interval():
    grouped = make_evaluation(2, groups=np.arange(ROW_COUNT) // 8)
    assert np.diff(grouped.accuracy_interval) < 1.2 * np.diff(make_evaluation(2).accuracy_interval)


def test_costs_move_threshold_and_keep_probability_metrics():
    default = make_evaluation(2)
    probabilities = np.exp(default.log_posterior[:, 1])
    assert default.predicted.tolist() == (probabilities > 0.5).tolist()
    expected_scores = default.log_loss, default.auc
    with_costs = default.with_costs(np.array([1, convert_threshold_to_cost(0.31)]))
    assert with_costs.predicted.tolist() == (probabilities > 0.31).tolist()
    assert (with_costs.log_loss, with_costs.auc) == expected_scores


def test_total_cost_and_cost_curve_match_direct_sums():
    costs = np.array([5.0, 2.0])
    evaluation = make_evaluation(2, costs=costs, repeats=2)
    y = evaluation.y
    assert evaluation.total_cost == costs[y] @ (evaluation.predicted != y) / 2
    assert evaluation.baseline_cost == min(costs * np.bincount(y)) / 2

    curve = evaluation.compute_cost_curve(1)
    probabilities = np.exp(evaluation.log_posterior[:, 1])
    is_wrong = (probabilities > curve.thresholds[:, None]) != y
    assert np.allclose(curve.total_costs, is_wrong @ costs[y] / 2)
    assert curve.min_cost == min(((probabilities > threshold) != y) @ costs[y] / 2 for threshold in probabilities)
    best = evaluation.with_costs(np.array([1, convert_threshold_to_cost(curve.best_threshold)]))
    assert costs[y] @ (best.predicted != y) / 2 == curve.min_cost


def test_ruled_out_row_is_error_with_finite_loss():
    evaluation = Evaluation(np.array([0, 1]), np.array([[0, -np.inf], [-np.inf, -np.inf]]))
    assert (evaluation.accuracy, evaluation.total_cost, evaluation.ruled_out_count) == (0.5, 1, 1)
    assert evaluation.confusion.tolist() == [[1, 0], [0, 0]]
    assert evaluation.log_loss == pytest.approx(18.02, abs=0.01)
