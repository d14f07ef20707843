import numpy as np
import pytest
from hypothesis import given, settings, strategies
from scipy.special import expit
from sklearn.datasets import load_digits

from nbgui.bayes.data import Samples
from nbgui.bayes.likelihoods.weighted import training
from nbgui.bayes.likelihoods.weighted.likelihood import WeightedLikelihood
from tests.support.engine import dump_record, fit_model, predict_probabilities, score_second_half

CATEGORY_SIZES = (0, 0, 0, 0, 4, 3)


def make_mixed_table(row_count=900, seed=0):
    """Return X, y and P(y = 1 | x).

    The features are a predictive number, a skewed one, two that interact, a predictive category and an irrelevant one.
    """
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(row_count, 4)), rng.integers(0, 4, row_count), rng.integers(0, 3, row_count)])
    probabilities = expit(2 * X[:, 0] + X[:, 1] + 2 * np.sign(X[:, 2] * X[:, 3]) + (X[:, 4] == 1) - 1)
    X[:, 1] = np.exp(3 * X[:, 1])
    return X, (rng.random(row_count) < probabilities).astype(int), probabilities


X, Y, _ = make_mixed_table()


@pytest.fixture(scope="module")
def classifier():
    return fit_model("weighted", X, Y, CATEGORY_SIZES)


def test_probabilities_approximate_true_probabilities(classifier):
    queries, y, expected = make_mixed_table(4000, seed=1)
    actual = predict_probabilities(classifier, queries)[:, 1]
    assert np.abs(actual - expected).mean() < 0.15  # a random forest has 0.17
    assert actual[actual > 0.7].mean() == pytest.approx(y[actual > 0.7].mean(), abs=0.04)


def test_terms_are_named_weighted_and_sum_to_likelihood(classifier):
    likelihood = classifier.likelihoods[0]
    terms, values = likelihood.compute_log_terms(Samples(X[:1]))
    assert [term.features for term in terms[:7]] == [(0,), (1,), (2,), (3,), (4,), (5,), (2, 3)]
    assert [term.name for term in terms[-2:]] == ["correlations", "class offset"]
    assert np.allclose(values.sum(axis=1), likelihood.compute_log_likelihood(Samples(X[:1]))[0], rtol=0, atol=1e-12)
    for feature in (0, 4):
        first, second = likelihood.compute_density(feature, X[:1, feature])[0]
        log_odds = values[0, feature] - values[1, feature]
        assert log_odds == pytest.approx(terms[feature].weight * np.log(first / second), abs=0.02)
        assert likelihood.get_parameters(feature)["weight"].tolist() == [terms[feature].weight] * 2
    assert terms[0].weight > 0.8 > 0.4 > terms[5].weight


def test_densities_are_normalized_and_match_class_distributions(classifier):
    likelihood = classifier.likelihoods[0]
    points = np.linspace(-8, 8, 2000)
    density = likelihood.compute_density(0, points)
    assert np.trapezoid(density, points, axis=0) == pytest.approx([1, 1], abs=0.05)
    assert points @ density / density.sum(axis=0) == pytest.approx([X[Y == 0, 0].mean(), X[Y == 1, 0].mean()], abs=0.15)
    probabilities = [likelihood.get_parameters(4)[category][1] for category in range(4)]
    assert probabilities == pytest.approx(np.bincount(X[Y == 1, 4].astype(int)) / Y.sum(), abs=0.005)


def test_probability_is_continuous_in_numeric_feature(classifier):
    queries = np.tile(X[0], (2000, 1))
    queries[:, 0] = np.linspace(-3, 3, len(queries))
    probabilities = predict_probabilities(classifier, queries)[:, 1]
    assert np.abs(np.diff(probabilities)).max() < 0.05
    assert np.ptp(probabilities) > 0.8


def test_sample_without_seen_values_gets_prior(classifier):
    assert np.allclose(predict_probabilities(classifier, [[np.nan] * 6, [np.nan] * 4 + [-1, 3]]), classifier.prior)


def test_missing_value_is_evidence_if_seen_in_training():
    incomplete = X.copy()
    incomplete[(Y == 1) & (np.arange(len(Y)) % 3 == 0), 2] = np.nan
    classifier = fit_model("weighted", incomplete, Y, CATEGORY_SIZES)
    assert predict_probabilities(classifier, [[0, 1, np.nan, 0, 0, 0]])[0, 1] > 0.9


def test_duplicate_columns_divide_one_weight(classifier):
    extended = np.column_stack([X, X[:, 0], 3 * X[:, 0] + 1, X[:, 4]])
    refitted = fit_model("weighted", extended, Y, (*CATEGORY_SIZES, 0, 0, 4))
    assert np.allclose(predict_probabilities(refitted, extended), predict_probabilities(classifier, X), atol=1e-3)
    assert refitted.likelihoods[0].terms[7].weight == pytest.approx(classifier.likelihoods[0].terms[0].weight / 3, 1e-3)


def test_constant_column_has_zero_weight_and_no_effect(classifier):
    refitted = fit_model("weighted", np.column_stack([X, np.ones(len(X))]), Y, (*CATEGORY_SIZES, 0))
    assert refitted.likelihoods[0].terms[6].weight == 0
    queries = np.column_stack([X[:3], [1, 50, np.nan]])
    assert np.allclose(predict_probabilities(refitted, queries), predict_probabilities(classifier, X[:3]), atol=1e-4)


def test_irrelevant_and_nearly_duplicate_columns_barely_raise_log_loss():
    rng = np.random.default_rng(1)
    X, y, _ = make_mixed_table(2000)
    extended = np.column_stack([X, rng.normal(size=(len(y), 20)), X[:, :1] + rng.normal(0, 0.1, (len(y), 10))])
    _, reference_loss = score_second_half("weighted", X, y, CATEGORY_SIZES)
    assert score_second_half("weighted", extended, y, CATEGORY_SIZES + (0,) * 30)[1] < reference_loss + 0.03


@pytest.mark.parametrize("category_size", [0, 4])
@pytest.mark.parametrize("column_count", [40, 1200])
def test_pure_noise_is_not_overfitted(column_count, category_size):
    rng = np.random.default_rng(0)
    noise = rng.integers(0, category_size or 1000, (400, column_count)).astype(float)
    assert score_second_half("weighted", noise, rng.integers(0, 2, 400), [category_size] * column_count)[1] < 0.76


def test_wide_table_uses_sparse_and_dense_signals():
    y = np.arange(300) % 2
    noise = np.random.default_rng(0).normal(size=(300, 1200))
    assert score_second_half("weighted", noise + np.outer(y, 2.5 * (np.arange(1200) % 400 == 7)), y)[0] < 0.06
    assert score_second_half("weighted", noise + 0.25 * y[:, None], y)[0] < 0.06


def test_handwritten_digits_have_low_error_and_log_loss():
    error_rate, log_loss = score_second_half("weighted", *load_digits(return_X_y=True))
    assert error_rate < 0.05
    assert log_loss < 0.2


def test_multimodal_classes_are_separated():
    rng = np.random.default_rng(0)
    clusters = rng.integers(0, 16, 1200)
    points = rng.normal(size=(16, 6))[clusters] + rng.normal(0, 0.35, (1200, 6))
    assert score_second_half("weighted", points, clusters % 2)[0] < 0.025


def test_linear_combination_of_categories_is_learned():
    X = np.random.default_rng(0).integers(0, 3, (4000, 6)).astype(float)
    X[:, 1] = np.where(np.arange(4000) % 5, X[:, 0], X[:, 1])
    assert score_second_half("weighted", X, (X[:, 0] - X[:, 1] + X[:, 2] > 1).astype(int), [3] * 6)[0] < 0.01


def test_rare_class_stays_calibrated_under_sampling(monkeypatch):
    monkeypatch.setattr(training, "MAX_COUNTED_ROWS", 4000)
    monkeypatch.setattr(training, "MAX_TUNING_ROWS", 1500)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 3))
    expected = expit(2 * X[:, 0] - 5.5)
    actual = predict_probabilities(fit_model("weighted", X, rng.random(len(X)) < expected), X)[:, 1]
    assert actual.mean() == pytest.approx(expected.mean(), rel=0.15)


def test_rows_with_small_weights_have_little_effect():
    X = np.random.default_rng(0).normal(size=(600, 1))
    is_reliable = np.arange(600) % 2 == 0
    classifier = fit_model("weighted", X, (X[:, 0] > 0) == is_reliable, weights=np.where(is_reliable, 1, 0.01))
    assert predict_probabilities(classifier, [[-1], [1]])[:, 1] == pytest.approx([0, 1], abs=0.1)


def test_probabilities_are_invariant_to_column_order_and_units(classifier):
    order = [5, 3, 0, 4, 2, 1]
    converted = (X * [1e6, -1e-6, 2.54, 1.8, 1, 1] + [0, 0, 0, 32, 0, 0])[:, order]
    refitted = fit_model("weighted", converted, Y, [CATEGORY_SIZES[column] for column in order])
    assert np.allclose(predict_probabilities(refitted, converted), predict_probabilities(classifier, X), atol=1e-4)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    seed=strategies.integers(0, 2**32),
    row_count=strategies.sampled_from([2, 3, 8, 70]),
    class_count=strategies.sampled_from([2, 5, 120]),
    columns=strategies.lists(strategies.integers(0, 7), min_size=1, max_size=7),
    group_count=strategies.sampled_from([0, 1, 2, 9]),
)
def test_degenerate_tables_give_probabilities_and_round_trip(seed, row_count, class_count, columns, group_count):
    """Cover tiny tables, constant, empty and extreme columns, and classes with one row or none."""
    rng = np.random.default_rng(seed)
    numeric = [rng.normal(size=row_count), rng.normal(size=row_count), rng.choice([0, 1, 1e100], row_count)]
    constant = [np.full(row_count, 7), np.full(row_count, np.nan)]
    categorical = [rng.choice([0, 1, np.nan], row_count), np.zeros(row_count), np.arange(row_count)]
    X = np.column_stack(numeric + constant + categorical)[:, columns]
    y = rng.integers(0, class_count, row_count)
    category_sizes = np.take([0] * 5 + [3, 1, row_count], columns).tolist()
    queries = np.vstack([X, np.full((3, len(columns)), [[np.nan], [1e150], [-1e150]])])
    groups = rng.integers(0, group_count, row_count) if group_count else None
    for kind in ("correlated", "auto", "weighted"):
        classifier = fit_model(kind, X, y, category_sizes, class_count, groups=groups)
        assert np.allclose(predict_probabilities(classifier, queries).sum(axis=1), 1)
    likelihood = classifier.likelihoods[0]
    with np.errstate(all="raise", under="ignore"):
        restored = WeightedLikelihood.from_record(dump_record(likelihood), likelihood.features, classifier.statistics)
        expected = likelihood.compute_log_likelihood(Samples(queries))
        assert np.allclose(restored.compute_log_likelihood(Samples(queries)), expected)
    assert all(np.isfinite(restored.compute_density(feature, np.zeros(1))).all() for feature in range(len(columns)))


def test_record_size_is_independent_of_row_count():
    def count_numbers(data):
        if isinstance(data, dict | list):
            return sum(map(count_numbers, data.values() if isinstance(data, dict) else data))
        return 1

    classifier = fit_model("weighted", *make_mixed_table(20_000)[:2], CATEGORY_SIZES)
    assert count_numbers(dump_record(classifier.likelihoods[0])) < 5000


@pytest.mark.parametrize(
    ("field", "corrupt"),
    [
        ("weights", lambda value: value[1:]),
        ("weights", lambda value: [-1, *value[1:]]),
        ("knots", lambda value: [value[0][::-1], *value[1:]]),
        ("counts", lambda value: [[value[0][0] + 1, *value[0][1:]], value[1]]),
        ("pairs", lambda value: [value[0] | {"columns": [0, 6]}]),
        ("input_indicators", lambda value: [10_000, *value[1:]]),
    ],
)
def test_corrupt_record_error_names_field(classifier, field, corrupt):
    likelihood = classifier.likelihoods[0]
    data = dump_record(likelihood)
    with pytest.raises(ValueError, match=field):
        WeightedLikelihood.from_record(data | {field: corrupt(data[field])}, likelihood.features, classifier.statistics)


def test_sparse_product_equals_dense_sum(classifier, monkeypatch):
    queries = X[:50].copy()
    queries[::3, 0] = np.nan
    queries[::4, 4] = -1
    expected = predict_probabilities(classifier, queries)
    monkeypatch.setattr("nbgui.bayes.likelihoods.weighted.scorer.MIN_SPARSE_PRODUCT_CLASSES", 2)
    assert np.allclose(predict_probabilities(classifier, queries), expected, rtol=0, atol=1e-12)
