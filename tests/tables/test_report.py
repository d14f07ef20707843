import re

import numpy as np
import pytest

from nbgui.formatting import CLASS_COLORS
from nbgui.tables.project import Project
from nbgui.tables.report import write_report
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import fit_and_evaluate
from tests.support.samples import IRIS_PATH, PENGUINS_PATH
from tests.support.tables import HtmlPage, prepare_test_table


@pytest.fixture
def build_report(tmp_path):
    def build_page(table_path, row=None, **choices):
        project = Project(table_path, TableSpec(**choices), sample={"petal length": 1.2345})
        table = prepare_test_table(table_path, **choices)
        model, evaluation = fit_and_evaluate(table, project.spec)
        write_report(tmp_path / "report.html", project, table, model, evaluation, explained_row=row)
        return HtmlPage(tmp_path / "report.html"), model, evaluation

    return build_page


def test_report_shows_scores_and_command(build_report):
    page, _, evaluation = build_report(PENGUINS_PATH, model="kernel", ignore=("sex",), costs={"Gentoo": 3.0})
    assert page.get_texts_after("Accuracy", 1) == [f"{evaluation.accuracy:.3f}"]
    assert page.get_texts_after("Log loss", 1) == [f"{evaluation.log_loss:.3f}"]
    assert page.get_texts_after("False-negative costs", 1) == ["Gentoo 3"]
    assert "Left out “sex”: left out by choice." in page.texts
    assert "nbgui evaluate penguins.csv --ignore sex --model kernel --cost Gentoo=3.0" in page.texts
    matrix = np.reshape(page.get_texts_after("True \\ predicted", 15)[3:], (3, 4))
    assert matrix[:, 1:].astype(int).tolist() == evaluation.confusion.tolist()


def test_explained_row_bars_sum_to_log_odds(build_report):
    row = {"petal length": 4.9, "petal width": 1.6, "sepal length": 6.0}
    page, model, _ = build_report(IRIS_PATH, row)
    (title,) = [text for text in page.texts if "which sum to" in text]
    values = [text for text in page.get_texts_after(title) if re.fullmatch(r"[+−]?\d+\.\d\d", text)]
    colors = [attributes["fill"] for attributes in page.find_elements("rect")][-len(values) :]
    assert colors == [CLASS_COLORS[2 if value.startswith("−") else 1] for value in values]
    assert len(set(colors)) == 2
    assert "petal length = 4.9" in page.get_texts_after(title)
    assert title.startswith("Log-odds of versicolor against virginica")
    total = float(title.split()[-1])
    _, versicolor, virginica = model.explain(row).log_posterior
    assert sum(float(value.replace("−", "-")) for value in values) == pytest.approx(total)
    assert total == pytest.approx(versicolor - virginica, abs=0.011)


def test_report_has_no_row_by_default(build_report):
    page, _, _ = build_report(IRIS_PATH)
    assert "One row explained" not in page.texts
    assert "1.2345" not in page.source


@pytest.mark.parametrize("weight", [False, "w"])
def test_report_withholds_rare_values(build_report, write, weight):
    rows = [
        f"{40 + index % 17}.5,{('north', 'south')[index % 2]},{('stay', 'leave')[index % 3 == 0]}"
        for index in range(90)
    ]
    rows += ["ann@example.org,north,stay", "41.5,Elm Street,stay", "987.25,north,fired"]
    page, _, _ = build_report(
        write("\n".join(["w,pay,home,class", *(f"50,{row}" for row in rows)])),
        label="class",
        model="gaussian",
        weight=weight,
    )
    assert [text for text in ("ann@example.org", "Elm Street", "987") if text in " ".join(page.texts)] == []
    assert "P(north)" in page.texts
    assert any("“pay”" in text and "“…”" in text for text in page.texts)


def test_user_text_is_escaped_and_page_is_self_contained(build_report, write):
    rows = [f"{index}.5,</style><i>{index % 2},<script>x({index % 2})</script>" for index in range(12)]
    page, _, _ = build_report(write("\n".join(["<b>size,<img src=x>,class", *rows])), row={})
    assert {"<script>x(0)</script>", "<b>size", "<img src=x>", "P(</style><i>1)"} <= set(page.texts)
    assert not {tag for tag, _ in page.elements} & {"script", "b", "i", "img", "link", "a"}
    assert not [name for _, attributes in page.elements for name in attributes if name in ("src", "href")]


def test_perfect_roc_curve_passes_through_top_left_corner(build_report):
    page, _, _ = build_report(IRIS_PATH)
    points = np.array([point.split(",") for point in page.find_elements("polyline")[0]["points"].split()], float)
    assert points.min(axis=0).tolist() in points.tolist()


def test_report_charts_importance_and_categorical_effect(build_report, write):
    rng = np.random.default_rng(0)
    plans = np.repeat(["free", "paid"], [300, 100])
    leaves = np.append(np.arange(300) < 30, np.arange(100) < 80)
    rows = [
        f"{rng.normal():.2f},{plan},{'leave' if is_leaving else 'stay'}"
        for plan, is_leaving in zip(plans, leaves, strict=True)
    ]
    page, _, _ = build_report(write("\n".join(["noise,plan,class", *rows])), model="gaussian")
    (title,) = [text for text in page.texts if text.startswith("Importance")]
    assert page.get_texts_after(title, 4)[::2] == ["plan", "noise"]
    free, paid = page.get_texts_after("Effect of plan on the log-odds of leave", 4)[1::2]
    assert float(paid) - float(free.replace("−", "-")) == pytest.approx(np.log(81 / 31 * 271 / 21), abs=0.011)
    assert page.get_texts_after("Observed rate of leave", 4) == [
        "free (75% of rows)",
        "10%",
        "paid (25% of rows)",
        "80%",
    ]
    assert "Effect of noise" in page.texts


def test_observed_rates_are_weighted(build_report, write):
    page, _, _ = build_report(write("site,class,Freq\nnorth,lost,30\nnorth,kept,270\nsouth,lost,80\nsouth,kept,20\n"))
    rates = page.get_texts_after("Observed rate of class = lost", 4)
    assert rates == ["north (75% of rows)", "10%", "south (25% of rows)", "80%"]
