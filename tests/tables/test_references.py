import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nbgui.bayes.splits import Splits
from nbgui.paths import get_resource_path
from nbgui.tables.references import LOGISTIC_REGRESSION, REFERENCE_NAMES, evaluate_reference
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import evaluate
from tests.support.samples import IRIS_PATH, PENGUINS_PATH
from tests.support.tables import prepare_columns, prepare_test_table

SPEC = TableSpec(model="gaussian", splits=Splits(holdout=0.3, seed=3))


def test_logistic_regression_matches_scikit_learn_on_same_split():
    table = prepare_test_table(IRIS_PATH)
    evaluation = evaluate_reference(LOGISTIC_REGRESSION, table, SPEC.replace_fields(costs={"setosa": 2}))
    assert evaluation.rows.tolist() == evaluate(table, SPEC).rows.tolist()
    X = table.training.samples.values
    train_rows = np.setdiff1d(np.arange(150), evaluation.rows)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[train_rows], table.training.y[train_rows])
    assert np.exp(evaluation.log_posterior) == pytest.approx(pipeline.predict_proba(X[evaluation.rows]), abs=1e-4)
    assert evaluation.costs.tolist() == [2, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCE_NAMES)
@pytest.mark.parametrize("path", [PENGUINS_PATH, get_resource_path("messages.csv")], ids=["mixed", "text"])
def test_references_learn_from_every_column_type(name, path):
    evaluation = evaluate_reference(name, prepare_test_table(path), SPEC)
    assert evaluation.auc > 0.75


def test_reference_is_trained_with_weights(write):
    columns = {"site": ["a", "a", "b", "b"], "class": ["no", "yes"] * 2, "Freq": [900, 100, 100, 900]}
    evaluation = evaluate_reference(LOGISTIC_REGRESSION, prepare_columns(write, columns), SPEC)
    assert np.exp(evaluation.log_posterior).max(axis=1) == pytest.approx(0.9, abs=0.03)
