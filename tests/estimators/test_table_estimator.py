import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectFromModel

import nbgui
from nbgui.estimators.table_estimator import NaiveBayes
from nbgui.paths import get_resource_path
from tests.support.samples import PENGUINS_PATH
from tests.support.tables import fit_test_model, prepare_test_table

X = pd.read_csv(PENGUINS_PATH)
Y = X.pop("species")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": "kernel", "priors": "equal", "alpha": 9},
        {"model": "gaussian", "var_smoothing": 0.5, "kernel": ("body mass",)},
        {"model": "correlated", "priors": {"Adelie": 1, "Chinstrap": 7, "Gentoo": 2}, "costs": {"Adelie": 30}},
    ],
    ids=str,
)
def test_frames_give_the_same_model_as_the_file(settings):
    expected = fit_test_model(PENGUINS_PATH, **settings).classify_rows(prepare_test_table(PENGUINS_PATH).dataset)
    nullable, categorical = X.convert_dtypes(), X.astype({"island": "category", "sex": object})
    for frame in (X, nullable, categorical, pl.read_csv(PENGUINS_PATH, null_values=["NA", ""]).drop("species")):
        model = NaiveBayes(**settings).fit(frame, Y)
        reversed_columns = frame[list(frame.columns)[::-1]]
        assert_allclose(model.predict_proba(reversed_columns), np.exp(expected.log_posterior), atol=1e-9)
        assert model.predict(frame).tolist() == model.classes_[expected.predicted].tolist()


def test_an_array_is_matched_by_position_and_a_missing_column_is_named():
    model = NaiveBayes().fit(X, Y)
    assert_allclose(model.predict_proba(X.to_numpy()), model.predict_proba(X))
    assert_allclose(NaiveBayes().fit(X.to_numpy(), Y).predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="needs “sex”"):
        model.predict(X.drop(columns="sex"))


def test_types_and_missing_values_can_be_declared():
    frame, y = pd.DataFrame({"code": [2, 3, 4, 2, 3, 4], "dose": [0, 5, 7, 0, 20, 22]}), list("aaabbb")
    model = NaiveBayes("gaussian", types={"code": "category"}, missing={"dose": [0]}).fit(frame, y)
    assert model.table_model_.schema.features[0].categories == ("2", "3", "4")
    assert model.predict_proba(frame)[0].tolist() == pytest.approx([0.5, 0.5])
    with pytest.raises(ValueError, match="no column 'kode'"):
        NaiveBayes(types={"kode": "category"}).fit(frame, y)


def test_explain_accepts_any_form_of_row():
    model = NaiveBayes().fit(X, Y)
    for row in (X.iloc[3], X.iloc[[3]], X.iloc[3].tolist(), {"island": "torgersen"}):  # all else is missing there
        explanation = model.explain(row)
        assert_allclose(explanation.log_posterior, model.predict_log_proba(X)[3], atol=1e-9)
    assert str(explanation).splitlines()[-1].split()[-3:] == [
        f"{probability:.3f}" for probability in model.predict_proba(X)[3]
    ]


@pytest.mark.parametrize("labels", [Y, Y.str.len(), Y.str.len() * 1.0, Y == "Gentoo", Y.str.len().astype(str)])
def test_load_restores_class_types(tmp_path, labels):
    model = NaiveBayes(costs={labels[200]: 20}).fit(X, labels)
    model.save(tmp_path / "model.json")
    loaded = nbgui.load(str(tmp_path / "model.json"))
    assert list(map(repr, loaded.predict(X).tolist())) == list(map(repr, model.predict(X).tolist()))
    assert_allclose(clone(loaded).fit(X, labels).predict_proba(X), loaded.predict_proba(X), atol=1e-9)


def test_save_warns_about_single_row_class(tmp_path):
    with pytest.warns(UserWarning, match="single rows of “b”"):
        NaiveBayes().fit([[1.0], [2], [3], [4], [9]], list("aaaab")).save(tmp_path / "model.json")


def test_sample_weight_equals_repeated_rows():
    weights = 1 + np.arange(len(Y)) % 3 * (Y == "Chinstrap")
    rows = np.repeat(np.arange(len(Y)), weights)
    weighted, repeated = (
        NaiveBayes("gaussian").fit(X, Y, weights),
        NaiveBayes("gaussian").fit(X.iloc[rows], Y.iloc[rows]),
    )
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)


def test_contributions_give_the_probabilities_also_after_loading(tmp_path):
    model = NaiveBayes("weighted").fit(X, Y)
    contributions, intercept = model.compute_contributions(X)
    assert (contributions.shape, intercept.shape) == ((344, 3, 6), (3,))
    assert_allclose(softmax(intercept + contributions.sum(axis=2), axis=1), model.predict_proba(X), atol=1e-9)
    magnitudes = np.abs(contributions - contributions.mean(axis=1, keepdims=True)).mean(axis=(0, 1))
    assert_allclose(model.feature_importances_, magnitudes / magnitudes.sum())

    model.save(tmp_path / "model.json")
    loaded = nbgui.load(tmp_path / "model.json")
    assert_allclose(loaded.compute_contributions(X)[0], contributions, atol=1e-6)
    assert_allclose(loaded.feature_importances_, model.feature_importances_, atol=0.03)


def test_select_from_model_keeps_informative_columns():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    values = rng.normal(size=(200, 5)) + np.outer(y, [0, 2, 0, 0, 2])
    assert SelectFromModel(NaiveBayes()).fit(values, y).get_support(indices=True).tolist() == [1, 4]


def test_date_column_counts_as_one_feature():
    y = np.arange(200) // 100
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=200), "size": np.arange(200) % 7 / 2})
    model = NaiveBayes().fit(frame, y)
    assert model.feature_names_in_.tolist() == ["day", "size"]
    assert model.feature_importances_[0] > 0.9
    assert model.explain({"day": pd.Timestamp("2020-07-01").to_pydatetime()}).predicted == 1


@pytest.mark.parametrize(
    ("settings", "columns", "name"),
    [
        ({"model": "weighted", "alpha": 5}, list(X), "alpha"),
        ({"model": "weighted", "var_smoothing": 0.1}, list(X), "var_smoothing"),
        ({"model": "gaussian", "alpha": 5, "var_smoothing": 0.1}, ["body mass"], "alpha"),
        ({"model": "gaussian", "alpha": 5, "var_smoothing": 0.1}, ["island"], "var_smoothing"),
    ],
)
def test_fit_warns_about_parameter_without_effect(settings, columns, name):
    with pytest.warns(UserWarning, match="has no effect") as records:
        NaiveBayes(**settings).fit(X[columns], Y)
    assert [str(record.message).partition("=")[0] for record in records] == [name]


def test_parents_solve_xor():
    frame = pl.DataFrame({"a": list("0011"), "b": list("0101")})
    model = NaiveBayes(alpha=0, types={"a": "category", "b": "category"}, parents={"b": "a"}).fit(frame, [0, 1, 1, 0])
    assert model.predict_proba(frame)[:, 1].tolist() == [0, 1, 1, 0]


def test_groups_prevent_confidence_from_recognizing_subjects():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(40), 10)
    y = rng.permutation(np.arange(40) % 2)[subjects]
    values = rng.normal(size=(40, 6))[subjects] + rng.normal(0, 0.05, (400, 6))
    new_subjects = rng.normal(size=(200, 6))
    ungrouped = NaiveBayes("weighted").fit(values, y).predict_proba(new_subjects).max(axis=1).mean()
    grouped = NaiveBayes("weighted").fit(values, y, groups=subjects).predict_proba(new_subjects).max(axis=1).mean()
    assert grouped < 0.7 < ungrouped


def test_sparse_input_is_classified_and_explained():
    messages = pd.read_csv(get_resource_path("messages.csv"))
    texts, labels = (messages[name] for name in sorted(messages, key=lambda name: -messages[name].nunique()))
    matrix = TfidfVectorizer().fit_transform(texts)
    model = NaiveBayes().fit(matrix[::2], labels[::2])
    assert model.score(matrix[1::2], labels[1::2]) > 0.85
    contributions, intercept = model.compute_contributions(matrix)
    assert_allclose(softmax(intercept + contributions.sum(axis=2), axis=1), model.predict_proba(matrix))
    assert_allclose(model.explain(matrix[3]).log_posterior, model.predict_log_proba(matrix)[3])
    magnitudes = np.abs(contributions[::2] - contributions[::2].mean(axis=1, keepdims=True)).mean(axis=(0, 1))
    assert_allclose(model.feature_importances_, magnitudes / magnitudes.sum(), atol=1e-12)


def test_sparse_input_is_never_made_dense():
    rows = np.arange(20_000)  # as a dense array, this would take 160 GB
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, rows % 50 * 1000)), (len(rows), 1_000_000))
    assert NaiveBayes().fit(matrix, rows % 2).score(matrix, rows % 2) == 1
