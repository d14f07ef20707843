import numpy as np
import pytest

from nbgui.bayes.likelihoods.base import Smoothing
from nbgui.bayes.model_selection import compute_learning_curve, compute_smoothing_curve
from nbgui.errors import UserError
from nbgui.tables import summaries
from nbgui.tables.model import build_engine_settings
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import evaluate, evaluate_on, fit
from tests.support.samples import IRIS_PATH, PENGUINS_PATH
from tests.support.tables import fit_test_model, prepare_test_table

GAUSSIAN = TableSpec(model="gaussian")


@pytest.fixture(scope="module")
def penguins():
    return prepare_test_table(PENGUINS_PATH)


@pytest.mark.parametrize(
    "change",
    [
        {"priors": "equal"},
        {"priors": {"adelie": 1, "Chinstrap": 5, "Gentoo": 1}},
        {"alpha": 30},
        {"var_smoothing": 1},
        {"kernel": ("Body Mass",)},
        {"model": "correlated"},
    ],
    ids=str,
)
def test_each_setting_affects_model_and_evaluation(penguins, change):
    spec = GAUSSIAN.replace_fields(**change)
    baseline = fit(penguins, GAUSSIAN)
    changed = fit(penguins, spec).compute_log_posterior(penguins.dataset)
    assert np.abs(np.exp(changed) - np.exp(baseline.compute_log_posterior(penguins.dataset))).max() > 0.01
    assert abs(evaluate(penguins, spec).log_loss - evaluate(penguins, GAUSSIAN).log_loss) > 1e-4
    updated = baseline.apply_hyperparameters(spec).compute_log_posterior(penguins.dataset)
    assert np.allclose(updated, changed) != spec.needs_refit_from(GAUSSIAN)


def test_costs_change_predictions_but_not_probabilities(penguins):
    costly = GAUSSIAN.replace_fields(costs={"Chinstrap": 50})
    model, baseline = fit(penguins, costly), fit(penguins, GAUSSIAN)
    with_costs, without = model.classify_rows(penguins.dataset), baseline.classify_rows(penguins.dataset)
    assert np.array_equal(with_costs.log_posterior, without.log_posterior)
    assert with_costs.predicted.tolist() == (np.exp(without.log_posterior) * [1, 50, 1]).argmax(axis=1).tolist()
    changed_row = np.flatnonzero(with_costs.predicted != without.predicted)[0]
    explanation = model.explain(model.get_row(penguins.dataset, changed_row))
    assert (explanation.top_class, explanation.predicted) == (0, 1)
    assert evaluate(penguins, costly).recall[1] > evaluate(penguins, GAUSSIAN).recall[1]
    assert evaluate_on(model, PENGUINS_PATH).predicted.tolist() == with_costs.predicted.tolist()


@pytest.mark.parametrize("kind", ["gaussian", "kernel", "correlated", "weighted"])
def test_explanation_matches_batch_probabilities(penguins, kind):
    model = fit(penguins, TableSpec(model=kind))
    batch = model.compute_log_posterior(penguins.dataset)
    for row in (0, 3, 200, 300):  # row 3 has gaps
        explanation = model.explain(model.get_row(penguins.dataset, row))
        assert np.allclose(explanation.log_posterior, batch[row], atol=1e-9)
        assert explanation.names[:6] == model.feature_names
    assert np.allclose(
        model.gaussian_model.compute_log_posterior(penguins.dataset),
        fit(penguins, GAUSSIAN).compute_log_posterior(penguins.dataset),
    )


def test_unusual_values_are_named(penguins):
    model = fit(penguins, GAUSSIAN)
    assert model.explain({"body mass": 3700, "island": "Dream"}).unusual == []
    assert model.explain({"body mass": 3.7, "island": "Atlantis"}).unusual == ["island", "body mass"]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"costs": {"Emperor": 2}}, "cost for “Emperor”"),
        ({"costs": {"Gentoo": 0}}, "above 0"),
        ({"priors": {"Gentoo": 1}}, "“Adelie”, “Chinstrap” has none"),
        ({"alpha": float("nan")}, "alpha must be"),
        ({"model": "forest"}, "one of auto"),
        ({"ignore": ("colour",)}, "no column “colour”"),
        ({"ignore": "sex"}, "must be a list of column names"),
        ({"label": "species", "ignore": ("1",)}, "both the class and ignored"),
    ],
)
def test_invalid_spec_is_refused(choices, message):
    with pytest.raises(UserError, match=message):
        fit_test_model(PENGUINS_PATH, **choices)


def test_unknown_test_classes_count_as_errors(write):
    header = IRIS_PATH.read_text().split("\n")[0]
    test = write(f"{header}\n5,3.4,1.5,0.2,setosa\n5,3.4,1.5,0.2,rose\n5,3.4,1.5,0.2,\n6.5,3,5.5,2,virginica\n")
    evaluation = evaluate_on(fit_test_model(IRIS_PATH), test)
    assert (evaluation.accuracy, evaluation.rows.tolist()) == (pytest.approx(2 / 3), [0, 1, 3])
    assert evaluation.class_names[-1] == "(other)"
    assert "Left out 1 of the 4 rows" in " ".join(evaluation.notes)
    assert "count as errors" in " ".join(evaluation.notes)
    with pytest.raises(UserError, match="no column “species”"):
        evaluate_on(fit_test_model(IRIS_PATH), write(header.rsplit(",", 1)[0] + "\n5,3.4,1.5,0.2\n"))


def test_categorical_model_title():
    numbers = ("bill length", "bill depth", "flipper length", "body mass")
    assert fit_test_model(PENGUINS_PATH, model="gaussian", ignore=numbers).title == "Categorical"
    assert fit_test_model(PENGUINS_PATH, model="gaussian").title == "Gaussian"


def test_parameter_table_matches_data(penguins):
    rows = {(row[0], row[1]): row[3:] for row in summaries.tabulate_parameters(fit(penguins, GAUSSIAN))}
    assert rows["species", "prior"] == pytest.approx([152 / 344, 68 / 344, 124 / 344])
    assert rows["island", "P(Dream)"] == pytest.approx([57 / 155, 69 / 71, 1 / 127])
    assert rows["bill length", "mean"][0] == pytest.approx(38.7914, abs=1e-4)
    assert rows["bill length", "sd"][0] == pytest.approx(2.6546, abs=1e-4)


def test_curves_match_evaluations_at_same_settings(penguins):
    arguments = penguins.training, build_engine_settings(penguins, GAUSSIAN), GAUSSIAN.splits
    expected = [evaluate(penguins, GAUSSIAN.replace_fields(alpha=alpha)) for alpha in (1, 50)]
    by_smoothing = compute_smoothing_curve(*arguments, [Smoothing(1), Smoothing(50)])
    assert by_smoothing.log_loss == pytest.approx([evaluation.log_loss for evaluation in expected], rel=1e-5)
    by_size = compute_learning_curve(*arguments, [0.03, 1])
    assert by_size.training_sizes == pytest.approx([9, 309.6], abs=0.5)
    assert by_size.accuracy[0] < by_size.accuracy[1] == pytest.approx(expected[0].accuracy)


def test_extreme_values_evaluate_without_warning(write):
    table = prepare_test_table(
        write("a,b,class\n1e90,,p\n-1e90,1e-90,q\n3,,p\n4,2e-90,q\n5,,r\n6,1e-91,r\n7,1e-91,r\n")
    )
    evaluation = evaluate(table, GAUSSIAN)
    assert np.isfinite([evaluation.log_loss, evaluation.brier, evaluation.auc]).all()
    narrow = prepare_test_table(
        write("a,class\n1e-90,p\n2e-90,p\n3e-90,p\n1e90,q\n2e90,q\n3e90,q\n1e-91,r\n5e-91,r\n9e-91,r\n")
    )
    assert evaluate(narrow, GAUSSIAN).recall[1] == 1


def test_gaussian_model_keeps_hyperparameters(penguins):
    spec = GAUSSIAN.replace_fields(priors="equal", alpha=20, var_smoothing=1, costs={"Gentoo": 3})
    baseline, expected = fit(penguins, spec.replace_fields(model="kernel")).gaussian_model, fit(penguins, spec)
    assert np.allclose(
        baseline.compute_log_posterior(penguins.dataset), expected.compute_log_posterior(penguins.dataset)
    )
    assert baseline.costs.tolist() == [1, 1, 3]


def test_feature_ranking_orders_by_separation():
    assert fit_test_model(IRIS_PATH).feature_ranking == [2, 3, 0, 1]


def test_class_score_columns_match_header(penguins):
    evaluation = evaluate(penguins, GAUSSIAN)
    header, _, chinstrap, _ = summaries.tabulate_class_scores(evaluation)
    true_positives = evaluation.confusion[1, 1]
    predicted_count = evaluation.confusion[:, 1].sum()
    assert predicted_count != 68
    expected = [
        "Chinstrap",
        68,
        true_positives / predicted_count,
        true_positives / 68,
        1 - (predicted_count - true_positives) / 276,
        2 * true_positives / (predicted_count + 68),
    ]
    assert (header[2:6], chinstrap[:6]) == (["Precision", "Recall", "Specificity", "F1"], pytest.approx(expected))


def test_unlabeled_rows_and_ids_are_reported(write):
    rows = [
        f"{7000 + 37 * index}-{'ABC'[index % 3]}XQ,{index}.5,{'' if index in (2, 5) else 'ab'[index % 2]}"
        for index in range(30)
    ]
    table = prepare_test_table(write("\n".join(["customerID,size,class", *rows])))
    assert "Left out row 3 and 1 more: no class." in table.notes
    assert table.excluded_columns["customerID"].startswith("an id")


def test_gaussian_model_keeps_parents(penguins):
    spec = GAUSSIAN.replace_fields(parents={"sex": "island"}, alpha=3)
    model = fit(penguins, spec.replace_fields(model="kernel")).gaussian_model
    expected = fit(penguins, spec).compute_log_posterior(penguins.dataset)
    assert np.allclose(model.compute_log_posterior(penguins.dataset), expected)
    assert model.explain({}).names[-1] == "sex | island"


@pytest.mark.parametrize(
    ("names", "expected"), [("0 1", ["paid = 0", "paid = 1"]), ("overdue early", ["early", "overdue"])]
)
def test_bare_class_codes_are_titled_with_column_name(write, names, expected):
    first, second = names.split()
    model = fit_test_model(write(f"x,paid\n1.5,{first}\n2.5,{first}\n7.5,{second}\n8.5,{second}\n"), label="paid")
    assert model.class_titles == expected
