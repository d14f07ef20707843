from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from nbgui.tables import contributions
from nbgui.tables.persistence import load_model
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import fit
from tests.support.samples import PENGUINS_PATH, PROJECT_ROOT
from tests.support.tables import fit_test_model, prepare_test_table


def fit_with_table(path, **choices):
    table = prepare_test_table(path, **choices)
    return fit(table, TableSpec(**choices)), table


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    """A Gaussian model and its table, in which `size` matters most, `shop` somewhat, and `noise` not at all."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=900)
    shops = np.where(rng.random(900) < 0.3 * y, "outlet", rng.choice(list("ABCDEFGHIJKLMNOP"), 900))
    columns = {
        "size": rng.normal(3 * y).round(3),
        "shop": shops,
        "noise": rng.normal(size=900).round(3),
        "day": [date(2020, 1, 1) + timedelta(int(days)) for days in rng.integers(700, size=900)],
        "returned": np.where(y, "yes", "no"),
    }
    path = tmp_path_factory.mktemp("orders") / "orders.csv"
    pl.DataFrame(columns).write_csv(path)
    return fit_with_table(path, label="returned", model="gaussian", use=("day",))


@pytest.mark.parametrize("kind", ["gaussian", "kernel", "correlated", "weighted"])
def test_contributions_sum_to_the_score(kind):
    model, table = fit_with_table(PENGUINS_PATH, model=kind, priors="equal")
    values, intercept = contributions.compute_contributions(model, table.dataset)
    for row_index in (0, 3, 200):  # row 3 has missing values
        row = model.get_row(table.dataset, row_index)
        assert_allclose(intercept + values[row_index].sum(axis=1), model.explain(row).joint, atol=1e-8)
        assert_allclose(contributions.explain_columns(model, row).terms, values[row_index], atol=1e-8)


def test_explanation_names_values_and_joins_a_date_with_its_parts(orders):
    model, table = orders
    row = model.get_row(table.dataset, 0) | {"size": 1.23456, "shop": "outlet", "noise": None}
    explanation = contributions.explain_columns(model, row)
    day = table.dataset.format_cell(0, "day")
    assert explanation.names == ["size = 1.235", "shop = outlet", "noise = missing", f"day = {day}"]
    assert len(model.feature_names) > 4
    assert_allclose(explanation.terms[:, 3], model.explain(row).terms[:, 3:].sum(axis=1))


def test_reasons_are_the_strongest_columns_for_the_predicted_class(orders):
    model, table = orders
    predicted = model.classify_rows(table.dataset).predicted
    columns, log_odds = contributions.find_reasons(model, table.dataset, predicted, 5)
    values = contributions.compute_contributions(model, table.dataset)[0]
    expected = (values[:, 1] - values[:, 0]) * np.where(predicted == 1, 1, -1)[:, None]
    assert_allclose(log_odds[:, :4], np.sort(expected.clip(min=0))[:, ::-1])
    assert columns[:, 0].tolist() == expected.argmax(axis=1).tolist()
    assert ((columns == -1) == (log_odds == 0)).all()


def test_importances_rank_columns_with_and_without_rows(orders):
    model, table = orders
    importances = contributions.compute_importances(model, table.dataset)
    values = contributions.compute_contributions(model, table.dataset)[0]
    expected = np.abs(values[:, 1] - values[:, 0]).mean(axis=0)
    assert_allclose(importances, expected / expected.sum())
    assert importances[0] > importances[1] > importances[2]
    assert_allclose(contributions.compute_importances(model), importances, atol=0.02)


def test_numeric_effect_follows_the_gaussian_log_odds(orders):
    model, table = orders
    effect = contributions.compute_effect(model, "size", 1, table.dataset, table.training.y)
    expected = [np.diff(model.explain({"size": value}).terms[:, 0])[0] for value in effect.positions]
    assert_allclose(effect.log_odds, expected, atol=0.05)
    assert_allclose(effect.row_fractions, 1 / 20, atol=0.005)
    assert (effect.class_rates[0], effect.class_rates[-1]) == (0, 1)
    assert ((effect.edges[:-1] < effect.positions) & (effect.positions < effect.edges[1:])).all()


def test_categorical_effect_pools_rare_levels(orders):
    model, table = orders
    effect = contributions.compute_effect(model, "shop", 1, table.dataset, table.training.y)
    assert (effect.levels[0], effect.levels[-1], len(effect.levels)) == ("outlet", "other", 12)
    assert effect.log_odds[0] == pytest.approx(np.diff(model.explain({"shop": "outlet"}).terms[:, 1])[0])
    assert (effect.class_rates[0], effect.row_fractions.sum()) == (1, pytest.approx(1))
    assert contributions.compute_effect(model, "shop", 1).class_rates is None


def test_impossible_class_gives_finite_summaries():
    model = fit_test_model(PENGUINS_PATH, model="gaussian", alpha=0)
    assert contributions.compute_importances(model).sum() == pytest.approx(1)
    effect = contributions.compute_effect(model, "island", model.classes.index("Gentoo"))
    assert dict(zip(effect.levels, effect.log_odds < -15, strict=True)) == {
        "Biscoe": False,
        "Dream": True,
        "Torgersen": True,
    }


@pytest.mark.parametrize("name", ["weighted", "words"])
def test_released_models_have_contributions(name):
    model = load_model(PROJECT_ROOT / f"tests/released/fc9054b/tables/{name}.json")
    row = dict.fromkeys(model.feature_names)
    assert_allclose(contributions.explain_columns(model, row).joint, model.explain(row).joint, atol=1e-9)
    assert contributions.compute_importances(model).sum() == pytest.approx(1)


def test_weights_count_as_repeated_rows(write):
    lines = [
        "dose,site,outcome,Freq",
        "1,a,ill,30",
        "1,b,well,10",
        "2,a,ill,5",
        "2,b,well,15",
        "1,a,well,2",
        "3,b,ill,0",
    ]
    repeated_lines = [lines[0], *(line for line in lines[1:] for _ in range(int(line.split(",")[-1])))]
    choices = {"label": "outcome", "model": "gaussian"}
    model, table = fit_with_table(write("\n".join(lines)), weight="Freq", **choices)
    _, repeated = fit_with_table(write("\n".join(repeated_lines), "b.csv"), weight=False, ignore=("Freq",), **choices)
    weights = table.dataset["Freq"].values
    assert_allclose(
        contributions.compute_importances(model, table.dataset, weights=weights),
        contributions.compute_importances(model, repeated.dataset),
    )
    for name in ("dose", "site"):
        actual = contributions.compute_effect(model, name, 0, table.dataset, table.training.y, weights)
        expected = contributions.compute_effect(model, name, 0, repeated.dataset, repeated.training.y)
        for field in ("positions", "log_odds", "row_fractions", "class_rates"):
            assert_allclose(getattr(actual, field), getattr(expected, field))
