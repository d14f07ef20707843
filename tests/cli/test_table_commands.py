import contextlib
import csv
import io
import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics

from nbgui.bayes.splits import Splits
from nbgui.cli.main import build_parser, main
from nbgui.cli.table_options import apply_spec_options
from nbgui.paths import get_resource_path
from nbgui.tables.project import Project, format_arguments, format_command, format_python, save_project
from nbgui.tables.read_options import ReadOptions
from nbgui.tables.spec import TableSpec
from tests.support.samples import IRIS_PATH, PENGUINS_PATH, PROJECT_ROOT
from tests.support.tables import HtmlPage

FULL_SPEC = TableSpec(
    ReadOptions(
        separator="\t",
        header=False,
        encoding="cp1252",
        sheet="2",
        decimal=",",
        date_order="dmy",
        skip_lines=0,
        header_rows=2,
        quote="",
        keep_rows=True,
        short_rows=False,
        missing=("-", "n.d."),
        column_missing={"a=b": ("-1", ""), "c": ()},
        types={"a=b": "text"},
        keep_spellings=("c",),
        merge_spellings=("d e",),
    ),
    label="-y",
    ignore=("f", "g"),
    use=("h",),
    model="kernel",
    kernel=("i",),
    priors={"<=50K": 0.1 + 0.2, "-1": 2.0},
    alpha=0.0,
    var_smoothing=1e-7,
    costs={"<=50K": 4.0},
    splits=Splits(folds=3, repeats=2, seed=5),
    group="j",
    group_copies=False,
    time="k",
    weight=False,
    parents={"l": "m", "n": "m"},
)
TYPICAL_SPEC = TableSpec(
    ReadOptions(types={"flipper length": "category"}, column_missing={"island": ("Dream",)}),
    label="sex",
    ignore=("bill depth",),
    model="correlated",
    priors="equal",
    alpha=3,
    var_smoothing=0.2,
    costs={"male": 2},
    splits=Splits(holdout=0.3, repeats=2, seed=7),
)


@pytest.fixture
def evaluate_json(cli):
    def run_evaluate(*arguments):
        status, output, errors = cli("evaluate", *arguments, "--json")
        assert (status, errors) == (0, "")
        return json.loads(output)

    return run_evaluate


def test_evaluate_json_has_documented_keys(evaluate_json):
    report = evaluate_json(PENGUINS_PATH, "--ignore", "SEX", "--label", 1)
    assert (report["rows"], report["label"]) == (344, "species")
    assert report["classes"] == {"Adelie": 152, "Chinstrap": 68, "Gentoo": 124}
    assert report["ignored"] == {"sex": "left out by choice"}
    assert report["features"][0] == "island"
    assert report["accuracy"] == np.trace(report["confusion"]) / 344 > 0.95
    assert 0 < report["accuracy_sd"] < 0.1
    assert report["baseline"] == 152 / 344
    confusion = np.array(report["confusion"])
    assert report["recall"] == pytest.approx(confusion.diagonal() / confusion.sum(axis=1))
    assert report["precision"] == pytest.approx(confusion.diagonal() / confusion.sum(axis=0))
    assert report["precision"] != report["recall"]


def test_evaluate_text_is_seeded(cli):
    first, again, other = (cli("evaluate", IRIS_PATH, "--holdout", 0.5, "--seed", seed)[1] for seed in (1, 1, 2))
    assert first == again != other
    assert "50% held out: accuracy" in first
    assert "95% interval" in first
    assert "±" not in first


def test_repeats_test_every_row_again(evaluate_json):
    report = evaluate_json(IRIS_PATH, "--repeats", 3, "--folds", 5)
    assert (np.sum(report["confusion"]), report["tested"]) == (450, 150)


@pytest.mark.parametrize(
    ("table", "naive", "kind", "better"),
    [
        ("xor.csv", 0.6, "correlated", 0.97),
        ("two-humps.csv", 0.8, "kernel", 0.83),
        ("digits-8x8.csv", 0.92, "correlated", 0.97),
    ],
)
@pytest.mark.slow
def test_example_tables_favor_expected_model(evaluate_json, table, naive, kind, better):
    plain, richer = (
        evaluate_json(get_resource_path(table), "--model", model)["accuracy"] for model in ("gaussian", kind)
    )
    assert plain < naive < better < richer


def test_auto_is_default_and_reports_selection(evaluate_json):
    assert evaluate_json(IRIS_PATH)["model"] == "gaussian"
    report = evaluate_json(get_resource_path("xor.csv"), "--folds", 2, "--alpha", 3)
    assert (report["model"], "Weighted" in report["reason"]) == ("weighted", True)
    assert "chooses its own smoothing" in report["notes"][-1]


def test_every_spec_field_has_option():
    for record in (FULL_SPEC, FULL_SPEC.reading):
        defaults = type(record)()
        assert [name for name in record.__struct_fields__ if getattr(record, name) == getattr(defaults, name)] == []
    for spec in (FULL_SPEC, TYPICAL_SPEC, TableSpec(ReadOptions(missing=(), separator=" ")), TableSpec()):
        assert (
            apply_spec_options(build_parser().parse_args(["evaluate", "a.csv", *format_arguments(spec)]), TableSpec())
            == spec
        )


@pytest.mark.parametrize("test", [None, PENGUINS_PATH])
def test_project_command_and_python_agree(evaluate_json, tmp_path, capsys, test):
    project = Project(PENGUINS_PATH, TYPICAL_SPEC, test)
    save_project(project, tmp_path / "birds.nbgui")
    report = evaluate_json(tmp_path / "birds.nbgui")
    assert (
        report
        == evaluate_json(*shlex.split(format_command(project))[2:])
        != evaluate_json(PENGUINS_PATH, "--label", "sex")
    )
    exec(format_python(project), {})
    assert capsys.readouterr().out.split() == [
        "Correlated",
        *(str(report[key]) for key in ("accuracy", "log_loss", "auc")),
    ]


def test_options_override_project_with_changed_table(cli, evaluate_json, tmp_path):
    table = tmp_path / "birds.csv"
    project = tmp_path / "birds.nbgui"
    save_project(Project(table, TableSpec(label="species", ignore=("island", "sex"), model="kernel")), project)
    shutil.copy(PENGUINS_PATH, table)
    report = evaluate_json(project, "--model", "gaussian", "--use", "sex", "--type", "2=category")
    assert (report["model"], list(report["ignored"])) == ("gaussian", ["island"])
    table.write_text(PENGUINS_PATH.read_text().replace("island", "home", 1))
    assert "no longer has “island”" in evaluate_json(project)["notes"][0]
    table.write_text(PENGUINS_PATH.read_text().replace("species", "kind", 1))
    assert "no longer has the class column" in cli("evaluate", project)[2]
    assert evaluate_json(project, "--label", "kind")["label"] == "kind"


def test_train_then_predict(cli, tmp_path):
    cli("train", IRIS_PATH, "-o", tmp_path / "m.json")
    cli("predict", tmp_path / "m.json", IRIS_PATH, "-o", tmp_path / "out.csv")
    _, out, notes = cli("predict", tmp_path / "m.json", IRIS_PATH)
    assert out.splitlines() == (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()
    rows = list(csv.DictReader(out.splitlines()))
    assert list(rows[0])[4:9] == ["species", "prediction", "p(setosa)", "p(versicolor)", "p(virginica)"]
    assert sum(row["species"] == row["prediction"] for row in rows) == 144
    assert "96.0%" in notes


def test_test_file_scores_match_scikit_learn(cli, evaluate_json, write, tmp_path):
    header, *lines = [line for line in PENGUINS_PATH.read_text().splitlines() if line.endswith("male")]
    header = PENGUINS_PATH.read_text().splitlines()[0]
    train, test = (write("\n".join([header, *lines[start::2]]), f"{start}.csv") for start in (0, 1))
    choices = "--label", "sex", "--cost", "male=4"
    cli("train", train, *choices, "-o", tmp_path / "m.json")
    rows = list(csv.DictReader(cli("predict", tmp_path / "m.json", test)[1].splitlines()))
    male, is_predicted_male, probability = np.array(
        [[row["sex"] == "male", row["prediction"] == "male", float(row["p(male)"])] for row in rows]
    ).T
    assert is_predicted_male.tolist() == (probability > 0.2).tolist()
    expected = {
        "accuracy": metrics.accuracy_score(male, is_predicted_male),
        "log_loss": metrics.log_loss(male, probability),
        "brier": metrics.brier_score_loss(male, probability),
        "auc": metrics.roc_auc_score(male, probability),
    }
    for report in (evaluate_json(train, *choices, "--test", test), evaluate_json(tmp_path / "m.json", "--test", test)):
        assert {key: report[key] for key in expected} == pytest.approx(expected, abs=1e-5)
    without_costs = evaluate_json(tmp_path / "m.json", "--test", test, "--cost", "male=1")
    assert without_costs["accuracy"] == pytest.approx(metrics.accuracy_score(male, probability > 0.5))


def test_train_reports_disclosures(cli, write, tmp_path):
    table = write(IRIS_PATH.read_text() + "9.9,9.9,9.9,9.9,rose\n")
    assert "single rows of “rose”" in cli("train", table, "-o", tmp_path / "m.json")[1]


def test_report_includes_command(cli, tmp_path):
    assert cli("report", IRIS_PATH, "--folds", 3, "-o", tmp_path / "r.html")[0] == 0
    assert "nbgui evaluate iris.csv --label species --folds 3" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "absent.csv"], "absent.csv"),
        (["evaluate", IRIS_PATH, "--label", "colour"], "no column “colour”"),
        (["evaluate", IRIS_PATH, "--type", "colour=text"], "no column “colour”"),
        (["evaluate", IRIS_PATH, "--label", "sepal length"], "--label"),
        (["evaluate", IRIS_PATH, "--folds", 1], "from 2 up"),
        (["evaluate", IRIS_PATH, "--holdout", 30], "between 0 and 1"),
        (["evaluate", IRIS_PATH, "--cost", "rose=2"], "the classes are"),
        (["evaluate", IRIS_PATH, "--cost", "setosa"], "CLASS=N"),
        (["evaluate", IRIS_PATH, "--alpha", "inf"], "alpha must be"),
        (["evaluate", IRIS_PATH, "--test", IRIS_PATH, "--repeats", 2], "scored once"),
        (["evaluate", PROJECT_ROOT / "tests/released/9fc1f5a/tables/kernel.json"], "--test"),
        (
            ["evaluate", PROJECT_ROOT / "tests/released/9fc1f5a/tables/kernel.json", "--test", IRIS_PATH, "--alpha", 2],
            "as it is",
        ),
        (["train", IRIS_PATH, "-o", IRIS_PATH], "is the input"),
        (["report", IRIS_PATH, "-o", "absent/r.html", "--explain-row", 151], "at most 150, got 151"),
        (["train", IRIS_PATH, "-o", "-"], "not to standard output"),
        (["report", IRIS_PATH, "-o", IRIS_PATH], "is the input"),
        (["predict", IRIS_PATH, IRIS_PATH], "not an nbgui table model"),
    ],
)
def test_user_error_prints_one_line_and_exits_2(cli, arguments, message):
    status, out, error = cli(*arguments)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error


@pytest.mark.slow
def test_commands_import_neither_scikit_learn_nor_qt():
    code = f"import sys; from nbgui.cli.main import main; main(['evaluate', {str(IRIS_PATH)!r}]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=PROJECT_ROOT).split()
    assert "polars" in modules
    assert not {"sklearn", "PySide6"} & set(modules)


def test_holdout_command_omits_folds():
    assert format_arguments(TableSpec(splits=Splits(folds=5, holdout=0.3))) == ["--holdout", "0.3"]


def test_raw_cells_keeps_formulas(cli, write, tmp_path):
    cli("train", write("x,class\n1.5,a\n2.5,a\n7.5,b\n8.5,b\n"), "-o", tmp_path / "m.json")
    command = "predict", tmp_path / "m.json", write("x,note\n2,=A1\n", "ask.csv")
    assert [cli(*command, *option)[1].splitlines()[1].split(",")[1] for option in ([], ["--raw-cells"])] == [
        "'=A1",
        "=A1",
    ]


@pytest.mark.parametrize("command", ["train", "report"])
def test_project_table_is_never_overwritten(cli, write, tmp_path, command):
    table = write(IRIS_PATH.read_text())
    save_project(Project(table), tmp_path / "iris.nbgui")
    assert "is the input" in cli(command, tmp_path / "iris.nbgui", "-o", table)[2]
    assert table.read_text() == IRIS_PATH.read_text()


def test_report_explains_row_only_on_request(cli, tmp_path):
    cli("report", IRIS_PATH, "-o", tmp_path / "default.html")
    cli("report", IRIS_PATH, "-o", tmp_path / "row.html", "--explain-row", 51)
    assert "The row" not in HtmlPage(tmp_path / "default.html").texts
    cells = HtmlPage(tmp_path / "row.html").get_texts_after("The row", 8)
    assert cells[1::2] == ["7", "3.2", "4.7", "1.4"]


def test_main_writes_to_redirected_stdout(tmp_path):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(["train", str(IRIS_PATH), "-o", str(tmp_path / "model.json")]) == 0
        assert main(["predict", str(tmp_path / "model.json"), str(IRIS_PATH)]) == 0
    lines = output.getvalue().splitlines()
    assert lines[0] == "iris.csv: 150 rows, 4 features"
    assert lines[-1].startswith("5.9,3.0,5.1,1.8,virginica,virginica,")


def test_decision_scores_match_scikit_learn(cli, evaluate_json, tmp_path):
    arguments = [PENGUINS_PATH, "--label", "sex", "--cost", "male=4"]
    cli("train", *arguments, "-o", tmp_path / "model.json")
    rows = [
        row
        for row in csv.DictReader(cli("predict", tmp_path / "model.json", PENGUINS_PATH)[1].splitlines())
        if "male" in row["sex"]
    ]
    y, predicted = np.array([[row["sex"], row["prediction"]] for row in rows]).T
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        "macro_f1": metrics.f1_score(y, predicted, average="macro"),
        "average_precision": metrics.average_precision_score(y == "female", [float(row["p(female)"]) for row in rows]),
        "total_cost": np.where(y == "male", 4, 1)[y != predicted].sum(),
    }
    report = evaluate_json(*arguments, "--test", PENGUINS_PATH)
    assert {key: report[key] for key in expected} == pytest.approx(expected, abs=1e-5)
    text = cli("evaluate", *arguments, "--test", PENGUINS_PATH)[1]
    assert f"Total cost {expected['total_cost']}, against 165 for the best constant prediction" in text
    assert f"macro-F1 {expected['macro_f1']:.3f}, average precision {expected['average_precision']:.3f}" in text


def test_doubtful_weight_column_error_names_both_options(cli, evaluate_json, write):
    path = write("site,class,patient count\na,no,30\na,yes,5\nb,no,7\nb,yes,40\n")
    assert "with --weight 'patient count', or deny it with --no-weight" in cli("evaluate", path)[2]
    report = evaluate_json(path, "--weight", 3)
    assert (report["weight"], report["classes"], report["tested"]) == ("patient count", {"no": 37, "yes": 45}, 82)


@pytest.mark.slow
def test_references_are_reported(evaluate_json):
    references = evaluate_json(IRIS_PATH, "--folds", 2, "--references")["references"]
    assert list(references) == ["Logistic regression", "Boosted trees"]
    assert all(
        0.85 < scores["accuracy"] == pytest.approx(1 - scores["total_cost"] / 150) for scores in references.values()
    )


XOR = "x1,x2,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [("0", 0.5, "tie")] * 4),
        (["--parent", "X2=1"], [("0", 1 / 3, ""), *[("1", 2 / 3, "")] * 2, ("0", 1 / 3, "")]),
    ],
)
def test_parent_resolves_xor_tie(cli, write, tmp_path, options, expected):
    cli("train", write(XOR), *options, "-o", tmp_path / "model.json")
    rows = csv.DictReader(cli("predict", tmp_path / "model.json", write(XOR))[1].splitlines())
    assert [(row["prediction"], pytest.approx(float(row["p(1)"])), row["unusual"]) for row in rows] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["sex=island", "--parent", "island=sex"], "cycle"),
        (["sex=sex"], "cycle"),
        (["sex=body mass"], "“body mass” is not categorical"),
        (["sex=species"], "“species” is the class"),
        (["sex=island", "--ignore", "island"], "not a feature (left out by choice)"),
        (["sex=island", "--parent", "sex=species"], "only one parent"),
        (["sex=year"], "no column “year”"),
        (["sex"], "expected CHILD=PARENT"),
    ],
)
def test_invalid_parent_is_refused(cli, options, message):
    status, _, error = cli("evaluate", PENGUINS_PATH, "--parent", *options)
    assert (status, message in error) == (2, True)
