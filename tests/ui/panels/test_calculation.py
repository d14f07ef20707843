import numpy as np
import pytest
from PySide6.QtWidgets import QLabel

from nbgui.bayes.explanation import Explanation
from nbgui.ui.panels.calculation import BayesRuleTable, CalculationPanel, RunningTotalsChart, compute_running_totals
from tests.support.charts import get_table_cells

pytestmark = pytest.mark.usefixtures("app")


def create_explanation(*likelihoods):
    with np.errstate(divide="ignore"):
        terms = np.log(np.array(likelihoods, float))
    names = [f"x{index}" for index in range(terms.shape[1])]
    return Explanation("abcdef"[: len(terms)], names, np.log(np.full(len(terms), 1 / len(terms))), terms)


def test_terms_are_ordered_by_effect_against_contrast_class():
    explanation = create_explanation([0.1, 0.5, 0.1], [0.5, 0.5, 0.8], [0.4, 0.2, 0.9])
    totals = compute_running_totals(explanation)
    assert (totals.class_indices, totals.term_order.tolist()) == ([1, 2, 0], [1, 0, 2])
    assert totals.products[0] == pytest.approx([1 / 3, 1 / 6, 1 / 12, 0.8 / 12])
    assert totals.sums[:, -1] == pytest.approx(explanation.joint[[1, 2, 0]])
    assert compute_running_totals(explanation, 0).term_order.tolist() == [2, 0, 1]


def test_underflowed_product_stays_zero():
    totals = compute_running_totals(create_explanation([1e-30, 1e-30, 1e40], [1e-40, 1e-39, 1e40]))
    assert (totals.find_zero_step(0), totals.products[0, -1]) == (2, 0)
    assert totals.sums[0, -1] == pytest.approx(np.log(0.5e-20))


@pytest.mark.parametrize(
    ("likelihoods", "product_outcome", "sum_outcome"),
    [
        ([[0.1] * 60, [0.09] * 60], "underflows to 0 at term 45", "ends at −138.8"),
        ([[0.5, 4.0], [0.1, 0.2]], "ends at 1", "ends at 0.0"),
        ([[0.5, 0.0], [0.5, 0.0]], "is multiplied by 0 at term 2", "ends at −∞"),
        ([[0.5, 0.5]], "ends at 0.25", "ends at −1.4"),
    ],
)
def test_titles_state_how_totals_end(likelihoods, product_outcome, sum_outcome):
    chart = RunningTotalsChart()
    chart.set_data(create_explanation(*likelihoods))
    chart.grab()
    assert chart.product_chart.title == f"The float32 product {product_outcome}"
    assert chart.sum_chart.title == f"The sum of logarithms {sum_outcome}"


def test_hover_text_names_term():
    chart = RunningTotalsChart()
    chart.set_data(create_explanation([0.5, 0.8], [0.4, 0.1]))
    assert chart.sum_chart.describe_point(0, 1) == "a after term 1, x1: product 0.4, sum −0.92"


@pytest.mark.parametrize(("has_scores", "product_title"), [(False, "= joint p(x, y)"), (True, "= score")])
def test_bayes_rule_matches_hand_calculation(has_scores, product_title):
    table = BayesRuleTable()
    table.set_data(create_explanation([0.2], [0.6]), has_scores)
    rows = get_table_cells(table.table)
    assert [row[1:] for row in rows[:5]] == [["0.5"] * 2, ["0.6", "0.2"], ["0.3", "0.1"], ["0.4"] * 2, ["0.75", "0.25"]]
    assert (rows[2][0], rows[-1]) == (product_title, ["x0", "0.6 (−0.511)", "0.2 (−1.609)"])


def test_show_section_expands_and_scrolls():
    panel = CalculationPanel()
    content = QLabel("line\n" * 60)
    panel.add_section("first", "First", QLabel("line\n" * 20))
    panel.add_section("last", "Last", content, is_folded=True, is_last=True)
    panel.resize(400, 300)
    panel.show()
    assert not content.isVisible()
    panel.show_section("last")
    assert content.isVisible()
    assert 0 < content.mapTo(panel, content.rect().topLeft()).y() < 50
    assert sorted(panel.sections, key=lambda key: panel.sections[key].y()) == ["first", "product", "bayes_rule", "last"]
