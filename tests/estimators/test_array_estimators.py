import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import naive_bayes as peer
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import cross_val_score

from nbgui.digits.datasets import MNIST
from nbgui.estimators.array_estimators import BernoulliNB, GaussianNB
from tests.support.samples import PROJECT_ROOT, load_mnist_test


@pytest.mark.parametrize("alpha", [0.01, 1, 7])
@pytest.mark.parametrize("width", [1, 13, 64])
def test_bernoulli_agrees_with_scikit_learn(alpha, width):
    rng = np.random.default_rng(width)
    X, y = rng.normal(size=(900, width)), rng.choice(["a", "b", "c"], 900)
    model, reference = BernoulliNB(alpha=alpha).fit(X, y), peer.BernoulliNB(alpha=alpha).fit(X, y)
    assert_allclose(model.predict_log_proba(X), reference.predict_log_proba(X), atol=1e-9)
    assert model.predict(X).tolist() == model.classes_[model.predict_joint_log_proba(X).argmax(axis=1)].tolist()
    assert_allclose(model.feature_log_prob_, reference.feature_log_prob_)


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_gaussian_agrees_with_scikit_learn(load):
    X, y = load(return_X_y=True)
    model, reference = GaussianNB().fit(X, y), peer.GaussianNB(var_smoothing=0).fit(X, y)
    assert_allclose(model.var_, reference.var_)
    assert_allclose(model.predict_log_proba(X), reference.predict_log_proba(X), atol=1e-7)


def test_bernoulli_reaches_textbook_accuracy():
    train, test = MNIST.load_train(), load_mnist_test()
    model = BernoulliNB().fit(train.pixels.reshape(-1, 784), train.labels)
    assert model.score(test.pixels.reshape(-1, 784), test.labels) == 0.8427


@pytest.mark.parametrize("estimator_class", [BernoulliNB, GaussianNB])
def test_partial_fit_equals_fit(estimator_class):
    rng = np.random.default_rng(1)
    X, y = rng.poisson(0.8, (80, 5)).astype(float), rng.integers(0, 3, 80)
    stepwise = estimator_class()
    for row, label in zip(X, y, strict=True):
        stepwise.partial_fit([row], [label])
    assert_allclose(stepwise.predict_log_proba(X), estimator_class().fit(X, y).predict_log_proba(X), atol=1e-9)


@pytest.mark.parametrize("estimator_class", [BernoulliNB, GaussianNB])
def test_terms_sum_to_log_joint(estimator_class):
    X, y = load_wine(return_X_y=True)
    model = estimator_class().fit(X - X.mean(axis=0), y)
    x = X[7] - X.mean(axis=0)
    assert_allclose(model.class_log_prior_ + model.terms(x).sum(axis=1), model.predict_joint_log_proba([x])[0])


def test_zero_smoothing_gives_impossibility_and_never_nan():
    model = BernoulliNB(alpha=0).fit([[1, 0, 0], [0, 1, 0]], [0, 1])
    assert model.predict_proba([[1, 0, 0], [1, 0, 1]]).tolist() == [[1, 0], [0, 0]]


def test_missing_value_adds_nothing():
    X, y = load_iris(return_X_y=True)
    incomplete = X.copy()
    incomplete[:, 0] = np.nan
    assert_allclose(
        GaussianNB().fit(X, y).predict_proba(incomplete), GaussianNB().fit(X[:, 1:], y).predict_proba(X[:, 1:])
    )


def test_cross_val_score_matches_scikit_learn():
    X, y = load_iris(return_X_y=True)
    assert_allclose(cross_val_score(GaussianNB(), X, y), cross_val_score(peer.GaussianNB(), X, y))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: GaussianNB().predict([[1]]), "not fitted"),
        (lambda: GaussianNB().fit([[1], [np.inf]], [0, 1]), "infinite"),
        (lambda: GaussianNB().fit([[0], [1], [5], [6]], [0, 0, 1, 1]).predict_proba([[np.inf]]), "infinite"),
        (lambda: GaussianNB().fit([[1], [2]], [0]), "one label for each row"),
        (lambda: BernoulliNB().fit([[1], [0]], [0, 1]).predict([[1, 0]]), "2 features"),
        (lambda: BernoulliNB(alpha=-1).fit([[1], [0]], [0, 1]), "alpha"),
    ],
)
def test_invalid_input_raises_named_error(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()


def test_importing_loads_no_qt_and_no_polars():
    code = "import nbgui, sys; print({'PySide6', 'polars', 'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=PROJECT_ROOT).strip() == "set()"


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize(
    "settings",
    [{}, {"binarize": 0.6}, {"binarize": None}, {"fit_prior": False}, {"class_prior": [0.1, 0.2, 0.7]}],
    ids=str,
)
def test_bernoulli_settings_and_weights_mean_what_they_do_in_scikit_learn(form, settings):
    rng = np.random.default_rng(0)
    X, y, weights = form(rng.random((90, 7)) * (rng.random((90, 7)) < 0.5)), rng.integers(0, 3, 90), rng.poisson(2, 90)
    model, reference = BernoulliNB(**settings).fit(X, y, weights), peer.BernoulliNB(**settings).fit(X, y, weights)
    assert_allclose(model.predict_log_proba(X), reference.predict_log_proba(X))
    assert model.predict(X).tolist() == reference.predict(X).tolist()
    first = sparse.csr_array(X)[[0]]
    assert_allclose(
        model.class_log_prior_ + model.terms(first).sum(axis=1), reference.predict_joint_log_proba(first)[0]
    )


def test_booleans_are_binarized_like_any_number():
    X, y = np.eye(4, dtype=bool), [0, 0, 1, 1]
    assert BernoulliNB(binarize=1).fit(X, y).feature_count_.sum() == 0
    assert BernoulliNB(binarize=-1).fit(X, y).feature_count_.sum() == 16


def test_zero_smoothing_rules_out_the_same_classes_in_sparse_input():
    X, y = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0]]), [0, 0, 1]
    X_test = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 0], [1, 0, 1]])
    model = BernoulliNB(alpha=0).fit(X, y)
    assert_allclose(model.predict_joint_log_proba(sparse.csr_array(X_test)), model.predict_joint_log_proba(X_test))


def test_gaussian_priors_and_weights_agree_with_scikit_learn():
    X, y = load_wine(return_X_y=True)
    weights, priors = np.random.default_rng(0).poisson(2, len(y)), [0.1, 0.2, 0.7]
    model, reference = GaussianNB(priors=priors), peer.GaussianNB(priors=priors, var_smoothing=0)
    assert_allclose(model.fit(X, y, weights).predict_proba(X), reference.fit(X, y, weights).predict_proba(X), atol=1e-9)
    assert (GaussianNB(var_smoothing=1).fit(X, y).var_ > 1.2 * GaussianNB().fit(X, y).var_).all()


@pytest.mark.parametrize("estimator_class", [BernoulliNB, GaussianNB])
def test_columns_in_another_order_are_refused(estimator_class):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = estimator_class().fit(X, y)
    assert_allclose(model.class_log_prior_ + model.terms(X.iloc[3]).sum(axis=1), model.predict_joint_log_proba(X)[3])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X[X.columns[::-1]])


def test_force_alpha_matches_scikit_learn():
    X = [[1, 0], [0, 1]]
    with pytest.warns(UserWarning, match="alpha"):
        model = BernoulliNB(alpha=0, force_alpha=False).fit(X, [0, 1])
    with pytest.warns(UserWarning, match="alpha"):
        reference = peer.BernoulliNB(alpha=0, force_alpha=False).fit(X, [0, 1])
    assert_allclose(model.feature_log_prob_, reference.feature_log_prob_, atol=1e-9)


def test_epsilon_is_the_added_variance():
    X, y = load_wine(return_X_y=True)
    model = GaussianNB(var_smoothing=0.5).fit(X, y)
    assert_allclose(model.var_ - model.epsilon_, GaussianNB().fit(X, y).var_)
