import csv
import gzip
import io
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter

from nbgui.errors import UserError
from nbgui.paths import get_resource_path
from nbgui.tables.contributions import explain_columns
from nbgui.tables.io.alignment import align_dataset, encode_targets
from nbgui.tables.io.schema_reader import read_aligned_dataset
from nbgui.tables.prediction import export_predictions, predict_file, score_file
from nbgui.tables.read_options import ReadOptionRequiredError, ReadOptions
from tests.support.reading import use_small_chunks
from tests.support.samples import IRIS_PATH, PENGUINS_PATH, PROJECT_ROOT
from tests.support.tables import fit_test_model

NAMES = "sepal length,sepal width,petal length,petal width"
SETOSA = "5.1,3.5,1.4,0.2"
VIRGINICA = "6.3,3.3,6.0,2.5"
DOSES = "dose;class\n0,5;low\n1,25;low\n2,5;low\n900,5;high\n1100,5;high\n1300,5;high\n"


@pytest.fixture(scope="module")
def iris():
    return fit_test_model(IRIS_PATH, model="gaussian")


@pytest.fixture
def predict(write, capsys):
    """Return a function that gives the rows on standard output, and the notes."""

    def run_prediction(model, text, raw_cells=False, reason_count=0, **options):
        summary = predict_file(
            model,
            write(text, "ask"),
            None,
            options=ReadOptions(**options),
            raw_cells=raw_cells,
            reason_count=reason_count,
        )
        rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
        assert summary.row_count == len(rows)
        return rows, " ".join(summary.notes)

    return run_prediction


def get_column(rows, name="prediction"):
    return [row[name] for row in rows]


@pytest.mark.parametrize("copies", [1, 60])
def test_output_preserves_every_row_and_cell(predict, iris, copies):
    lines = [f"007,{SETOSA}", "# 1,,,,", ",,,,", f'" a, ""b""\nc ",{VIRGINICA}', "Total,5.10,3.5e0,1.4,NA"] * copies
    text = "\n".join([f"name,{NAMES}", *lines]) + "\n"
    with use_small_chunks():
        rows, _ = predict(iris, text)
    assert [list(row.values())[:5] for row in rows] == list(csv.reader(io.StringIO(text)))[1:]
    assert get_column(rows)[3::5] == ["virginica"] * copies
    assert get_column(rows, "unusual") == ["", "no values", "no values", "", ""] * copies


def test_probabilities_and_score_match_model(predict, iris):
    with use_small_chunks():
        rows, notes = predict(iris, IRIS_PATH.read_text().replace("5.9,3.0,5.1,1.8,virginica", "5.9,3.0,5.1,1.8,rose"))
    table = read_aligned_dataset(iris.schema, IRIS_PATH)
    log_posterior = iris.compute_log_posterior(align_dataset(iris.schema, table))
    assert np.allclose([[float(row[f"p({name})"]) for name in iris.classes] for row in rows], np.exp(log_posterior))
    loss = -log_posterior[np.arange(149), encode_targets(iris.schema, table)[:149]].mean()
    assert f"143 of 150 rows correct (95.3%), log loss {loss:.3f}; 1 of them" in notes


def test_test_file_distinguishes_unknown_and_missing_classes(write, iris):
    table = read_aligned_dataset(
        iris.schema, write(f"Species,{NAMES}\nVIRGINICA,{SETOSA}\nrose,{SETOSA}\nNA,{SETOSA}\n")
    )
    assert encode_targets(iris.schema, table).tolist() == [2, -1, 3]
    assert encode_targets(iris.schema, read_aligned_dataset(iris.schema, write(SETOSA))) is None


def test_unusual_and_unreadable_cells_are_marked(predict):
    model = fit_test_model(PENGUINS_PATH, model="gaussian")
    header, first = PENGUINS_PATH.read_text().splitlines()[:2]
    lines = [first, first.replace("3750", "3.75"), first.replace("Torgersen", "Mars").replace("39.1", "oops")]
    rows, notes = predict(model, "\n".join([header, *lines]))
    assert get_column(rows, "unusual") == ["", "body mass", "island, bill length"]
    assert "2 of 3 rows are unlike" in notes and "row 3 of “bill length”, “oops”" in notes


@pytest.mark.parametrize(
    "text",
    [
        "Petal.Width;PETAL_LENGTH;Sepal-Width;sepalLength\n0,2;1,4;3,5;5,1",
        SETOSA,
        SETOSA + ",",
        SETOSA + ",setosa",
        SETOSA.replace(",", " "),
        f"{NAMES}\n5.1 cm,3.5 cm,1.4 cm,0.2 cm",
    ],
)
def test_single_row_is_read_in_any_dialect(predict, iris, text):
    rows, _ = predict(iris, text)
    assert (get_column(rows), get_column(rows, "unusual")) == (["setosa"], [""])


@pytest.mark.parametrize(
    "text",
    [
        f"5,{SETOSA}\n6,{VIRGINICA}",
        "1,3.5,1.4,0.2\n2,3.3,6.0,2.5\n3,3.0,5.1,1.8",
        "F1,3.5,1.4,0.2\nF2,3.3,6.0,2.5",
        "5.1,3.5,1.4",
        "1001,5.1,3.5,1.4",
        "1,5.1,3.5,1.4\n2,6.3,3.3,6.0",
        f"sepal length,{NAMES}\n9,{SETOSA}",
        f"a,b,c,d\n{SETOSA}",
    ],
)
def test_unmatched_columns_are_refused(predict, iris, text):
    with pytest.raises(UserError, match="sepal length"):
        predict(iris, text)


def test_positional_matching_skips_training_id_column(predict, write):
    lines = IRIS_PATH.read_text().splitlines()
    model = fit_test_model(
        write("".join(f"{index or 'id'},{line}\n" for index, line in enumerate(lines))), model="gaussian"
    )
    for text in (f"7,{VIRGINICA}", VIRGINICA, f"{VIRGINICA},setosa", f"7,{VIRGINICA},setosa"):
        assert get_column(predict(model, text)[0]) == ["virginica"]


def test_headerless_categories_and_messages_are_rows(predict, write):
    weather = fit_test_model(write("sky,wind,play\n" + "sun,weak,yes\nrain,strong,no\n" * 4))
    assert get_column(predict(weather, "sun,weak\nrain,strong")[0]) == ["yes", "no"]
    junk = "".join(f"win a free prize {index},junk\nsee you at lunch {index},mail\n" for index in range(9))
    messages = fit_test_model(write("text,kind\n" + junk))
    for header in ("", "text\n"):
        rows, _ = predict(messages, header + "free prize, win now\nlunch; see you\n")
        assert get_column(rows) == ["junk", "mail"]


@pytest.mark.parametrize(
    ("training", "text", "expected"),
    [
        (DOSES, "id\tdose\na\t1,125", "low"),
        (DOSES, "dose\n1,125", "low"),
        (DOSES, "1,125", "low"),
        (DOSES, "dose\n1,125\n2,500.5", "high"),
        (DOSES.replace(",", ".").replace("1100", "1,100"), "id;dose\na;1,125", "high"),
        (DOSES.replace("1100", "1.100"), "dose\n1.125", "high"),
        (DOSES.replace(",", "."), "dose\n1.125", "low"),
        ("dose,class\n1,low\n2,low\n3,low\n8,high\n9,high\n", "id;dose\na;1,125", "low"),
        ("dose,class\n1000,low\n1200,low\n1100,low\n8,high\n9,high\n", "id;dose\na;1,125", "low"),
        (DOSES.replace(";l", " g;l").replace(";h", " g;h"), "dose\n1,1 kg", "high"),
    ],
)
def test_model_restores_training_number_notation(predict, write, training, text, expected):
    assert get_column(predict(fit_test_model(write(training), model="gaussian"), text)[0])[0] == expected


def test_decimal_option_applies_and_late_contradiction_is_refused(predict, write):
    model = fit_test_model(write(DOSES), model="gaussian")
    assert get_column(predict(model, "dose\n1,125", decimal=".")[0]) == ["high"]
    with use_small_chunks(), pytest.raises(ReadOptionRequiredError, match="only late"):
        predict(model, "id;dose\n" + "a;1,125\n" * 300 + "a;2.5\n")


def test_model_restores_missing_markers(predict, write):
    model = fit_test_model(write(DOSES), model="gaussian", reading=ReadOptions(column_missing={"dose": ("0",)}))
    assert get_column(predict(model, "dose\n0\n1")[0], "unusual") == ["no values", ""]


def test_workbook_input_keeps_long_ids_and_selects_sheet_by_names(predict, iris):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet().write_column(0, 0, range(99))
        sheet = book.add_worksheet()
        for index, row in enumerate(
            [["card", *NAMES.split(",")], [4e18, 5, 3, 1, 0.2], [1234567890123450, 5, 3, 1, 0.2]]
        ):
            sheet.write_row(index, 0, row)
    assert get_column(predict(iris, buffer.getvalue())[0], "card") == ["4000000000000000000", "1234567890123450"]


def test_formulas_are_escaped_unless_raw_cells(predict, iris):
    escaped = {
        "=1+1": "'=1+1",
        "\uff1d1": "'\uff1d1",
        "a;=1": "a;'=1",
        "a;@SUM(1)": "a;'@SUM(1)",
        "-5": "-5",
        "a; - b": "a; - b",
    }
    text = f"=id,{NAMES}\n" + "".join(f"{cell},{SETOSA}\n" for cell in escaped)
    assert get_column(predict(iris, text)[0], "'=id") == list(escaped.values())
    assert get_column(predict(iris, text, raw_cells=True)[0], "=id") == list(escaped)


def test_predictions_can_be_classified_again(predict, iris):
    rows, _ = predict(iris, f"{NAMES},prediction,prediction (input)\n{SETOSA},x,y")
    assert list(rows[0].values())[4:7] == ["x", "y", "setosa"]


@pytest.mark.parametrize(
    ("separator", "decimal", "encoding", "name", "expected_style"),
    [
        (",", ".", "utf-8", "out.csv", (",", "utf-8")),
        (";", ",", "utf-8-sig", "out.csv", (";", "utf-8-sig")),
        (";", ".", "cp1252", "out.csv", (";", "utf-8-sig")),
        ("\t", ",", "utf-16", "out.txt", ("\t", "utf-16")),
        ("\t", ".", "utf-8", "out.csv", (",", "utf-8")),
        (",", ".", "utf-8", "out.tsv.gz", ("\t", "utf-8")),
    ],
)
def test_saved_file_keeps_input_dialect(
    write, tmp_path, predict, iris, separator, decimal, encoding, name, expected_style
):
    text = f"größe,{NAMES}\nschön,6.0,2.9,4.9,1.6\n".replace(",", separator).replace(".", decimal)
    predict_file(iris, write(text.encode(encoding)), tmp_path / name)
    data = (tmp_path / name).read_bytes()
    data = gzip.decompress(data) if name.endswith(".gz") else data
    assert data.startswith("größe".encode(expected_style[1]))
    (row,) = csv.DictReader(io.StringIO(data.decode(expected_style[1])), delimiter=expected_style[0])
    (plain,), _ = predict(iris, text.encode(encoding))
    assert (row["größe"], row["sepal width"]) == ("schön", f"2{decimal}9")
    assert row["p(versicolor)"] == plain["p(versicolor)"].replace(".", decimal)


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_aliases(write, capsys, iris, name):
    predict_file(iris, write(SETOSA), Path(name))
    assert "setosa" in capsys.readouterr().out


def test_failed_run_leaves_no_file(write, tmp_path, iris):
    source = write(IRIS_PATH.read_text() + "1,2\n")
    for name, message in (
        ("out.ods", "cannot be saved as out.ods"),
        (source.name, "is the input"),
        ("out.csv", "Line 152"),
    ):
        with use_small_chunks(), pytest.raises(UserError, match=message):
            predict_file(iris, source, tmp_path / name)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.slow
def test_killed_run_leaves_no_file(write, tmp_path):
    source = write(IRIS_PATH.read_text() + IRIS_PATH.read_text().split("\n", 1)[1] * 50)
    code = (
        "import os, sys; from pathlib import Path; from tests.support.tables import fit_test_model\n"
        "from nbgui.tables.prediction import predict_file\n"
        "source, output = map(Path, sys.argv[1:])\n"
        "model = fit_test_model(source, model='gaussian')\n"
        "predict_file(model, source, output, progress=lambda _: os.kill(os.getpid(), 9))"
    )
    command = [sys.executable, "-c", code, source, tmp_path / "out.csv"]
    assert subprocess.run(command, cwd=PROJECT_ROOT, check=False).returncode == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == [source]


def test_other_columns_override_training_decimal_mark(predict, write):
    model = fit_test_model(write("age;" + DOSES.replace("\n", "\n1,5;", 6).replace("1,5;9", "2,5;9")), model="gaussian")
    assert get_column(predict(model, "age;dose\n1,5;1,125")[0]) == ["low"]
    assert get_column(predict(model, "age;dose\n1.5;1,125")[0]) == ["high"]


def test_workbook_number_is_unaffected_by_typed_decimal_comma(predict, write):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet().write_column(0, 0, ["dose", 1.125, "2,5"])
    assert get_column(predict(fit_test_model(write(DOSES), model="gaussian"), buffer.getvalue())[0]) == ["low", "low"]


def test_non_ascii_classes_get_byte_order_mark(write, tmp_path):
    model = fit_test_model(write(DOSES.replace("high", "élevé")), model="gaussian")
    predict_file(model, write("dose\n1000"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith("dose".encode("utf-8-sig"))


def test_costs_change_predictions_but_not_probabilities(predict, iris):
    (plain,), _ = predict(iris, "6.0,2.9,4.9,1.6")
    (costly,), _ = predict(
        iris.apply_hyperparameters(iris.spec.replace_fields(costs={"virginica": 1000})), "6.0,2.9,4.9,1.6"
    )
    assert plain["prediction"] == "versicolor"
    assert costly == plain | {"prediction": "virginica"}


def test_case_sensitive_category_is_not_merged(predict, write):
    model = fit_test_model(write("genotype,class\n" + "AA,well\naa,ill\n" * 5))
    assert get_column(predict(model, "genotype\naa\nAa")[0], "unusual") == ["", "genotype"]


def test_id_column_is_not_matched_by_position(predict, write):
    model = fit_test_model(write(IRIS_PATH.read_text().split("\n", 1)[1]), model="gaussian")
    assert get_column(predict(model, f"{NAMES}\n{SETOSA}")[0]) == ["setosa"]
    with pytest.raises(UserError, match="cannot be matched"):
        predict(model, "id,a,b,c\n7,5.1,3.5,1.4")


def test_trailing_sign_distinguishes_column_names(predict, write):
    with pytest.raises(UserError, match="needs “CD4"):
        predict(fit_test_model(write(DOSES.replace("dose", "CD4+"))), "CD4-;id\n1,5;7")


def test_empty_cell_is_row_but_trailing_blank_lines_are_not(predict, write):
    rows, _ = predict(fit_test_model(write(DOSES), model="gaussian"), 'dose\n1\n\n2\n""\n\n\n')
    assert get_column(rows, "dose") == ["1", "", "2", ""]


def test_scored_table_matches_streamed_predictions(write, tmp_path, iris):
    source = write(IRIS_PATH.read_text().replace(",", ";").replace(".", ",").replace("5,1", "510", 1))
    with use_small_chunks():
        summary = predict_file(iris, source, tmp_path / "streamed.csv", reason_count=2)
        scored = score_file(iris, source)
    export_predictions(scored, tmp_path / "exported.csv", 2)
    assert (tmp_path / "exported.csv").read_bytes() == (tmp_path / "streamed.csv").read_bytes()
    assert (scored.row_count, scored.notes) == (150, summary.notes)
    assert scored.cells.row(1, named=True)["sepal length"] == "4,9"
    assert iris.get_row(scored.features, 1)["sepal length"] == 4.9
    assert scored.unusual[:2].to_list() == ["sepal length, petal length, petal width", None]
    with pytest.raises(UserError, match="is the input"):
        export_predictions(scored, source)


def test_message_without_known_word_is_marked_and_gets_prior(predict):
    model = fit_test_model(get_resource_path("messages.csv"))
    rows, _ = predict(model, "message\nqqzx vvkj wwpq\nsee you at lunch\n")
    assert get_column(rows, "unusual") == ["message", ""]
    assert [float(rows[0][f"p({name})"]) for name in model.classes] == pytest.approx(model.classifier.prior)
    assert model.explain({"message": "qqzx vvkj"}).unusual == ["message"]


def test_reasons_quote_cells_in_order_of_contribution(predict):
    model = fit_test_model(PENGUINS_PATH, model="gaussian")
    header = "sex,body mass,flipper length,bill depth,bill length,island"
    rows, _ = predict(model, f"{header}\n,,,,50.0,DREAM\n,,,,,\n,,230,,,\n", reason_count=3)
    explanation = explain_columns(model, {"bill length": 50, "island": "Dream"})
    _, log_odds = explanation.compute_log_odds(explanation.get_contrast_class())
    expected = {
        f"island = DREAM (+{log_odds[0]:.2f})": log_odds[0],
        f"bill length = 50.0 (+{log_odds[1]:.2f})": log_odds[1],
    }
    reasons = [[row[f"reason {number}"] for number in (1, 2, 3)] for row in rows]
    positive = [text for text in sorted(expected, key=expected.get, reverse=True) if expected[text] > 0]
    assert reasons[0] == [*positive, "", "", ""][:3]
    assert reasons[1] == ["", "", ""]
    assert [reason.partition(" (")[0] for reason in reasons[2]] == ["flipper length = 230", "", ""]
    assert get_column(predict(model, f"{header}\n,,,,,\nmale,,,,,", reason_count=1)[0], "reason 1")[0] == ""
