"""Corrupted tables, models and projects, from the file to the scores."""

import json

import numpy as np
import pytest

from nbgui.bayes.classifier import ModelKind
from nbgui.bayes.splits import Splits
from nbgui.tables import summaries
from nbgui.tables.persistence import load_model, save_model
from nbgui.tables.project import Project, format_command, load_project, save_project
from nbgui.tables.read_options import ReadOptions
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import evaluate_on, fit_and_evaluate
from tests.support.fuzzing import corrupt_bytes, find_unexpected_errors
from tests.support.samples import PENGUINS_PATH, PROJECT_ROOT
from tests.support.tables import fit_test_model, prepare_test_table

ARFF = (
    b"@relation r\n@attribute a real\n@attribute 'b c' {x,y}\n@attribute k {p,q}\n@data\n1,x,p\n2,y,q\n3,'x',p\n?,y,q\n"
)
ORANGE = b"a\tb\tk\nc\td\td\n\t\tclass\n1\tx\tp\n2\ty\tq\n3\tx\tp\n4\ty\tq\n"
CSV = b"".join(PENGUINS_PATH.read_bytes().splitlines(keepends=True)[::30])
MESSAGES = b"size,text,class\n" + b"".join(
    b"%d.5,%b,%b\n" % (n, text % n, label)
    for n in range(8)
    for text, label in ((b"see you at the %d bus stop later", b"ham"), (b"you win a prize of %d pounds now", b"spam"))
)
INVALID_VALUES = [None, -1, 0, 0.5, 3, 1e300, -1e300, 1e-320, 10**30, "", "text", True, [], [[]], {}]


def change_one_value(content, rng):
    """Replace or delete one value, keeping the JSON well-formed."""
    root = [json.loads(content)]
    parent = root
    key = 0
    while isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.9:
        parent = parent[key]
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
    if parent is not root and rng.random() < 0.2:
        del parent[key]
    else:
        parent[key] = rng.choice(INVALID_VALUES)
    return json.dumps(root[0]).encode()


def use_table(path):
    spec = TableSpec(model=list(ModelKind)[path.stat().st_size % len(ModelKind)], splits=Splits(2))
    table = prepare_test_table(path)
    model, evaluation = fit_and_evaluate(table, spec)
    assert np.isfinite([evaluation.log_loss, evaluation.brier]).all()
    assert np.isfinite(model.explain(model.get_row(table.dataset, 0)).log_posterior).any()
    save_model(model, path.with_suffix(".json"))
    assert np.isfinite(evaluate_on(model, path).log_loss)


@pytest.mark.parametrize("content", [CSV, ARFF, ORANGE, MESSAGES], ids=["csv", "arff", "orange", "messages"])
@pytest.mark.slow
def test_corrupt_tables_raise_only_user_errors(tmp_path, content):
    assert find_unexpected_errors(tmp_path / "table.csv", content, use_table) == {}


@pytest.mark.parametrize("corrupt", [corrupt_bytes, change_one_value])
@pytest.mark.parametrize("kind", ["kernel", "correlated", "weighted", "text", "released"])
def test_corrupt_models_raise_only_user_errors(tmp_path, write, kind, corrupt):
    table = write({"text": MESSAGES, "weighted": PENGUINS_PATH.read_bytes()}.get(kind, CSV))

    def use_file(path):
        model = load_model(path)
        assert not np.isnan(model.explain({}).log_posterior).any()
        summaries.tabulate_parameters(model.gaussian_model)
        summaries.tabulate_parameters(model)
        assert not np.isnan(evaluate_on(model, table).log_posterior).any()

    valid_path = PROJECT_ROOT / "tests/released/9fc1f5a/tables/correlated.json"
    if kind != "released":
        save_model(
            fit_test_model(table, model="auto" if kind == "text" else kind), valid_path := tmp_path / "sound.json"
        )
    assert find_unexpected_errors(tmp_path / "model.json", valid_path.read_bytes(), use_file, corrupt) == {}


@pytest.mark.parametrize("corrupt", [corrupt_bytes, change_one_value])
def test_corrupt_projects_raise_only_user_errors(tmp_path, write, corrupt):
    reading = ReadOptions(
        ",", True, "utf-8", decimal=".", skip_lines=0, header_rows=1, quote='"', types={"sex": "category"}
    )
    spec = TableSpec(reading, "species", ("island",), costs={"Gentoo": 2}, splits=Splits(2, seed=1))
    table = write(CSV)
    save_project(Project(table, spec, sample={"sex": "male", "body mass": 4000}), tmp_path / "sound.nbgui")

    def use_file(path):
        project = load_project(path)
        prepared = prepare_test_table(table, **{name: getattr(project.spec, name) for name in spec.__struct_fields__})
        fit_and_evaluate(prepared, project.spec)[0].explain(project.sample)
        assert format_command(project).startswith("nbgui evaluate")

    assert (
        find_unexpected_errors(tmp_path / "project.nbgui", (tmp_path / "sound.nbgui").read_bytes(), use_file, corrupt)
        == {}
    )
