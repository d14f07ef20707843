import csv
import json

import numpy as np
import pytest

from nbgui.bayes.classifier import ModelKind
from nbgui.errors import UserError
from nbgui.tables import persistence
from nbgui.tables.io.alignment import align_dataset
from nbgui.tables.io.schema_reader import read_aligned_dataset
from nbgui.tables.persistence import load_model, save_model
from tests.support.samples import IRIS_PATH, PENGUINS_PATH, PROJECT_ROOT
from tests.support.tables import fit_test_model, prepare_test_table

RELEASED_DIRECTORY = PROJECT_ROOT / "tests/released/9fc1f5a/tables"
PRIORS = {"Adelie": 1.0, "Chinstrap": 2.0, "Gentoo": 3.0}


@pytest.mark.parametrize("kind", ModelKind)
def test_save_and_load_round_trip(tmp_path, kind):
    choices = {"priors": PRIORS, "alpha": 0.5, "var_smoothing": 0.1, "costs": {"Gentoo": 4.0}}
    model = fit_test_model(PENGUINS_PATH, model=kind, kernel=("bill length",), **choices)
    assert save_model(model, tmp_path / "a.json") == []
    loaded = load_model(tmp_path / "a.json")
    save_model(loaded, tmp_path / "b.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()
    dataset = prepare_test_table(PENGUINS_PATH).dataset
    assert np.allclose(loaded.compute_log_posterior(dataset), model.compute_log_posterior(dataset), atol=1e-9)
    assert (loaded.spec, loaded.costs.tolist(), loaded.notes) == (model.spec, [1, 1, 4], model.notes)


@pytest.mark.parametrize("name", ["gaussian", "kernel", "correlated"])
def test_version_1_model_keeps_probabilities_when_resaved(tmp_path, name):
    with (RELEASED_DIRECTORY / f"{name}.csv").open(encoding="utf-8") as file:
        expected = [[float(row[key]) for key in row if key.startswith("p(")] for row in csv.DictReader(file)]
    released = load_model(RELEASED_DIRECTORY / f"{name}.json")
    save_model(released, tmp_path / "again.json")
    for model in (released, load_model(tmp_path / "again.json")):
        rows = align_dataset(model.schema, read_aligned_dataset(model.schema, RELEASED_DIRECTORY / "ask.csv"))
        assert np.allclose(np.exp(model.compute_log_posterior(rows)), expected, atol=1e-9)


def test_version_1_model_keeps_priors_and_smoothing(write):
    changed = json.loads((RELEASED_DIRECTORY / "gaussian.json").read_text()) | {
        "priors": [1, 2, 3],
        "alpha": 4,
        "widening": 0.5,
    }
    loaded = load_model(write(json.dumps(changed), "old.json"))
    refitted = fit_test_model(PENGUINS_PATH, model="gaussian", priors=PRIORS, alpha=4, var_smoothing=0.5)
    dataset = prepare_test_table(PENGUINS_PATH).dataset
    assert np.allclose(loaded.compute_log_posterior(dataset), refitted.compute_log_posterior(dataset))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"likelihoods"', "", "damaged, or is not"),
        ('"version": 3', '"version": 4', "newer nbgui"),
        ('"rows": [50', '"rows": [-50', r"rows\[0\]"),
        ('"rows": [50.0,', '"rows": [', "`rows` should hold 3 numbers"),
        ('"low": [4.3,', '"low": [', "`low of sepal length` should hold 3 numbers, got 2"),
        ('"versicolor"', '"setosa"', "`classes`"),
        ('"name": "gaussian"', '"name": "normal"', "`name` should be one of"),
        ('"name": "gaussian"', '"name": "categorical"', "columns of categories"),
        ("[0, 1, 2, 3]", "[0, 1, 2, 9]", "cover every feature"),
        ('"low": [4.3', '"low": [43', "`low`"),
        ('"label": "species"', '"lable": "species"', "lable"),
        ("{", "[" * 9_000, "damaged"),
        ("}\n", "}" + " " * 200_000, "the limit"),
    ],
    ids=range(13),
)
def test_corrupt_model_error_names_field(tmp_path, monkeypatch, old, new, message):
    monkeypatch.setattr(persistence, "MAX_MODEL_BYTES", 150_000)
    path = tmp_path / "model.json"
    save_model(fit_test_model(IRIS_PATH, label="species"), path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(UserError, match=message):
        load_model(path)


def test_save_reports_disclosed_single_rows(write, tmp_path):
    rows = [f"{index}.5,{'north' if index else 'Elm Street'},well" for index in range(9)]
    model = fit_test_model(write("\n".join(["pay,home,class", *rows, "77.5,north,ill"])), label="class")
    class_note, category_note = save_model(model, tmp_path / "m.json")
    assert "single rows of “ill”" in class_note
    assert "“home” that only one row has" in category_note


@pytest.mark.parametrize(("rows", "is_disclosed"), [(3, True), (4, False)])
def test_disclosure_threshold_is_three_rows(write, tmp_path, rows, is_disclosed):
    lines = [f"{index}.5,{'ill' if index < rows else 'well'}" for index in range(13)]
    assert (
        bool(save_model(fit_test_model(write("\n".join(["pay,class", *lines]))), tmp_path / "m.json")) == is_disclosed
    )
