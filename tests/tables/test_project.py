import json

import pytest

from nbgui.bayes.splits import Splits
from nbgui.errors import UserError
from nbgui.tables.io.dataset_reader import read_dataset
from nbgui.tables.preparation import reconcile_spec
from nbgui.tables.project import Project, load_project, save_project
from nbgui.tables.read_options import ReadOptions
from nbgui.tables.spec import TableSpec
from nbgui.tables.target_detection import AmbiguousTargetError
from tests.support.samples import PENGUINS_PATH

SPEC = TableSpec(ReadOptions(header=True), "species", ("sex",), priors="equal", costs={"Gentoo": 2}, splits=Splits(3))


def test_project_paths_are_relative(tmp_path):
    (tmp_path / "old").mkdir()
    project = Project(tmp_path / "old/data/birds.csv", SPEC, tmp_path / "old/test.csv", {"island": "Dream"}, 7)
    save_project(project, tmp_path / "old/birds.nbgui")
    new = (tmp_path / "old").rename(tmp_path / "new")
    assert json.loads((new / "birds.nbgui").read_text())["table"] == "data/birds.csv"
    assert load_project(new / "birds.nbgui") == Project(
        new / "data/birds.csv", SPEC, new / "test.csv", project.sample, 7
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 3}, "newer"), ({"spec": {"alpha": -1}}, "alpha"), ({"spec": {"splits": {"folds": "3"}}}, "folds")],
)
def test_corrupt_project_error_names_field(write, change, message):
    content = {"format": "nbgui project", "version": 1, "table": "a.csv", "spec": {}} | change
    with pytest.raises(UserError, match=message):
        load_project(write(json.dumps(content), "a.nbgui"))


def test_reconcile_spec_drops_missing_columns_and_classes():
    priors = {"Adelie": 1, "Gentoo": 2}
    spec = SPEC.replace_fields(ignore=("year", "sex"), costs={"Emperor": 3, "Gentoo": 2}, priors=priors)
    reconciled, notes = reconcile_spec(spec, read_dataset(PENGUINS_PATH))
    assert reconciled == SPEC.replace_fields(priors="observed")
    assert [word in note for word, note in zip(["“year”", "“Emperor”", "priors"], notes, strict=True)] == [True] * 3
    complete = SPEC.replace_fields(priors=priors | {"Chinstrap": 0})
    assert reconcile_spec(complete, read_dataset(PENGUINS_PATH)) == (complete, [])


def test_reconcile_spec_refuses_missing_class_column():
    with pytest.raises(AmbiguousTargetError, match="no longer has the class column “kind”"):
        reconcile_spec(TableSpec(label="kind"), read_dataset(PENGUINS_PATH))
