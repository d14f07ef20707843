"""A prediction's arithmetic on one page: the running product and sum of the terms, and Bayes' rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import override

import numpy as np
from PySide6.QtCore import QEvent, QSize
from PySide6.QtWidgets import QApplication, QSizePolicy, QWidget

from nbgui.bayes.arrays import FloatArray, IntArray, compute_log
from nbgui.bayes.explanation import Explanation
from nbgui.formatting import format_exponential, format_fixed
from nbgui.ui.plots.charts import Axis, Chart, Curve
from nbgui.ui.plots.table_view import TableView
from nbgui.ui.widgets import CollapsibleSection, create_column, create_paragraph, create_scroll_area

RUNNING_TOTALS_DESCRIPTION = (
    "It starts at the prior, and takes first the terms that most separate the predicted class from the contrast class."
)
FLOAT32_MIN_EXPONENT = -45  # of ten
ZERO_EXPONENT = -54  # where the product's axis shows 0
MAX_CURVE_COUNT = 10
MAX_CURVE_POINT_COUNT = 100
CHART_LINE_COUNT = 11
MAX_TABLE_ROW_COUNT = 15  # more rows scroll
BAYES_RULE = "P(y | x) = P(y) × p(x | y) ÷ p(x)"
SCORE_RULE = "P(y | x) = P(y) × the terms ÷ their total over the classes"
STEP_TOOLTIPS = {
    "prior P(y)": "How probable the class is before the sample is seen.",
    "× likelihood p(x | y)": "The product of all the terms listed below.",
    "= joint p(x, y)": "The prior times the likelihood, computed through logarithms.",
    "÷ evidence p(x)": "The sum of every class's joint.",
    "= posterior P(y | x)": "How probable the class is once the sample is seen.",
    "": "",
    "log prior": "The natural logarithm of the prior.",
    "+ sum of log terms": "Adding logarithms multiplies the terms, and never underflows.",
    "= log joint": "The logarithm of the joint.",
    "plain float32 product": "The same product without logarithms. Below about 1e−45 it underflows to zero.",
    " ": "",
}
# Weighted or tempered terms multiply to a score, which is not a probability of the sample.
SCORE_STEPS = {
    "× likelihood p(x | y)": ("× product of the terms", "The product of all the terms listed below."),
    "= joint p(x, y)": ("= score", "The prior times the terms, computed through logarithms."),
    "÷ evidence p(x)": ("÷ sum of the scores", "The sum of every class's score."),
    "= log joint": ("= log score", "The logarithm of the score."),
}


@dataclass(frozen=True, eq=False)
class RunningTotals:
    """Partial sums and products of a sample's terms. Step 0 is the prior, and each later step adds one term."""

    class_indices: list[int]  # the top class, the contrast class, and then the likeliest of the rest
    term_order: IntArray  # the most influential first
    sums: FloatArray  # (len(class_indices), step_count)
    products: FloatArray  # the same shape, as float32 holds them

    def find_zero_step(self, row_index: int) -> int | None:
        """Return the step at which a product becomes 0, if it does."""
        steps = np.flatnonzero(self.products[row_index] == 0)
        return int(steps[0]) if len(steps) else None

    def format_outcomes(self) -> tuple[str, str]:
        """Describe how the top class's product ends, and how its sum does."""
        zero_step = self.find_zero_step(0)
        total = float(self.sums[0, -1])
        if zero_step is None:
            product_outcome = f"ends at {format_exponential(total)}"
        elif math.isinf(self.sums[0, zero_step]):
            product_outcome = f"is multiplied by 0 at term {zero_step:,}"
        else:
            product_outcome = f"underflows to 0 at term {zero_step:,}"
        return product_outcome, f"ends at {format_fixed(total, 1)}"


def compute_running_totals(explanation: Explanation, contrast_class: int | None = None) -> RunningTotals:
    """Accumulate the terms in the order of their effect on the log-odds against `contrast_class`."""
    class_indices = [explanation.top_class]
    influence = explanation.terms[explanation.top_class]
    if len(explanation.classes) > 1:
        class_indices.append(explanation.get_contrast_class(contrast_class))
        _, influence = explanation.compute_log_odds(class_indices[1])
    class_indices = list(dict.fromkeys([*class_indices, *explanation.ranking]))[:MAX_CURVE_COUNT]
    term_order = np.argsort(-np.abs(influence), kind="stable")
    steps = np.column_stack([explanation.log_prior[class_indices], explanation.terms[class_indices][:, term_order]])
    sums = steps.cumsum(axis=1)
    with np.errstate(over="ignore", under="ignore"):
        products = np.exp(sums).astype(np.float32)
    products[np.logical_or.accumulate(products == 0, axis=1)] = 0  # no later factor restores it
    return RunningTotals(class_indices, term_order, sums, products)


class RunningTotalsChart(QWidget):
    """The running product in float32, which underflows, above the running sum of logarithms."""

    def __init__(self) -> None:
        super().__init__()
        self.totals: RunningTotals | None = None
        self.product_chart = Chart("Running product", RUNNING_TOTALS_DESCRIPTION)
        self.sum_chart = Chart("Running sum", RUNNING_TOTALS_DESCRIPTION)
        self.setLayout(create_column(self.product_chart, self.sum_chart))
        self.set_data(None)

    def set_data(self, explanation: Explanation | None, contrast_class: int | None = None) -> None:
        """Plot the likeliest classes of `explanation`, with the top class and `contrast_class` in color."""
        self.totals = None
        if explanation is None:
            self.product_chart.show_placeholder("The product of the probabilities appears here.")
            self.sum_chart.show_placeholder("The sum of their logarithms appears here.")
            return
        self.totals = totals = compute_running_totals(explanation, contrast_class)
        product_outcome, sum_outcome = totals.format_outcomes()
        exponents = np.clip(compute_log(totals.products.astype(float)) / math.log(10), ZERO_EXPONENT, 39)
        ticks = None
        if exponents.min() < FLOAT32_MIN_EXPONENT:
            ticks = [ZERO_EXPONENT, FLOAT32_MIN_EXPONENT, -30, -15, 0]
        x_axis = Axis("terms taken, most influential first")
        product_axis = Axis("product", format_value=_format_exponent, ticks=ticks)
        self.product_chart.set_data(_create_curves(explanation, totals, exponents), x_axis, product_axis)
        self.product_chart.set_title(f"The float32 product {product_outcome}")
        self.sum_chart.set_data(_create_curves(explanation, totals, totals.sums), x_axis, Axis("sum"))
        self.sum_chart.set_title(f"The sum of logarithms {sum_outcome}")

    @override
    def minimumSizeHint(self) -> QSize:
        return QSize(0, 2 * CHART_LINE_COUNT * self.product_chart.line_height)


def _create_curves(explanation: Explanation, totals: RunningTotals, values: FloatArray) -> list[Curve]:
    # The first terms matter most, so the points are densest there.
    steps = np.unique(np.round(np.linspace(0, 1, MAX_CURVE_POINT_COUNT) ** 1.5 * len(totals.term_order)).astype(int))

    def describe_point(row_index: int, point_index: int) -> str:
        step = steps[point_index]
        name = f"term {step:,}, {explanation.names[totals.term_order[step - 1]]}" if step else "the prior"
        product = _format_product(float(totals.products[row_index, step]))
        class_name = explanation.classes[totals.class_indices[row_index]]
        return f"{class_name} after {name}: product {product}, sum {format_fixed(totals.sums[row_index, step], 2)}"

    curves = []
    for row_index, class_index in enumerate(totals.class_indices):
        create_curve = partial(Curve, x=steps, y=values[row_index, steps])
        describe = partial(describe_point, row_index)
        if row_index < 2:
            curves.append(create_curve(explanation.classes[class_index], color=class_index, describe_point=describe))
        else:
            curves.append(create_curve("others", color="muted", width=1, opacity=0.4, describe_point=describe))
    return curves[:1:-1] + curves[:2]


def _format_exponent(exponent: float) -> str:
    return "0" if exponent <= ZERO_EXPONENT else _format_product(10.0**exponent, digit_count=2)


def _format_product(value: float, digit_count: int = 4) -> str:
    return f"{value:.{digit_count}g}".replace("e-0", "e-").replace("-", "−")


class BayesRuleTable(QWidget):
    """Bayes' rule with every number filled in: a column for each class, the likeliest first."""

    def __init__(self) -> None:
        super().__init__()
        self._tooltips = STEP_TOOLTIPS
        self.formula_label = create_paragraph(tone="")
        self.table = TableView("Bayes' rule table")
        self.table.fit_height(MAX_TABLE_ROW_COUNT)
        self.table.table_model.get_tooltip = self._get_tooltip
        self.setLayout(create_column(self.formula_label, (self.table, 1), spacing=4))
        self.set_data(None)

    def set_data(self, explanation: Explanation | None, has_scores: bool = False) -> None:
        """Fill in the table. With `has_scores` the terms are not likelihoods, and the steps are named to suit."""
        replacements = SCORE_STEPS if has_scores else {}
        self._tooltips = dict(replacements.get(title, (title, tooltip)) for title, tooltip in STEP_TOOLTIPS.items())
        self.formula_label.setText(SCORE_RULE if has_scores else BAYES_RULE)
        titles = list(self._tooltips)
        if explanation is None:
            self.table.set_data(["class y"], len(titles), lambda row, _: titles[row])
            return
        ranking = explanation.ranking
        formatters = _create_step_formatters(explanation)

        def get_cell(row: int, column: int) -> str:
            term_index = row - len(titles)
            if column == 0:
                return titles[row] if term_index < 0 else explanation.names[term_index]
            if term_index < 0:
                return formatters[row](ranking[column - 1])
            log = float(explanation.terms[ranking[column - 1], term_index])
            return f"{format_exponential(log)} ({format_fixed(log, 3)})"

        header = ["class y", *(explanation.classes[class_index] for class_index in ranking)]
        self.table.set_data(header, len(titles) + len(explanation.names), get_cell, measure=False)

    def _get_tooltip(self, row: int, column: int) -> str:
        tooltips = list(self._tooltips.values())
        return tooltips[row] if row < len(tooltips) else self.table.table_model.get_cell(row, column)


def _create_step_formatters(explanation: Explanation) -> list[Callable[[int], str]]:
    """Return, for each of `STEP_TOOLTIPS`, a function from a class index to the text of its cell."""
    compute_products = cache(explanation.compute_float32_product)

    def format_plain_product(y: int) -> str:
        product = float(compute_products()[y])
        return "0 (underflow)" if product == 0 and math.isfinite(explanation.joint[y]) else _format_product(product)

    return [
        lambda y: format_exponential(explanation.log_prior[y]),
        lambda y: format_exponential(explanation.terms[y].sum()),
        lambda y: format_exponential(explanation.joint[y]),
        lambda y: format_exponential(explanation.log_evidence),
        lambda y: format_exponential(explanation.log_posterior[y]) if explanation.is_possible else "impossible",
        lambda y: "",
        lambda y: format_fixed(explanation.log_prior[y], 3),
        lambda y: format_fixed(explanation.terms[y].sum(), 3),
        lambda y: format_fixed(explanation.joint[y], 3),
        format_plain_product,
        lambda y: "term (log)",
    ]


class CalculationPanel(QWidget):
    """A scrolling page of collapsible sections, which has the running totals and Bayes' rule near its end."""

    def __init__(self) -> None:
        super().__init__()
        self.sections: dict[str, CollapsibleSection] = {}
        self.running_totals = RunningTotalsChart()
        self.bayes_rule = BayesRuleTable()
        self._layout = create_column(None, spacing=14)
        self._layout.setContentsMargins(0, 0, 6, 0)
        self._page = QWidget()
        self._page.setLayout(self._layout)
        self.scroll_area = create_scroll_area(self._page)
        self.scroll_area.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setLayout(create_column(self.scroll_area))
        self.add_section("product", "Multiply the terms", self.running_totals, is_last=True)
        self.add_section("bayes_rule", "Bayes' rule", self.bayes_rule, is_last=True)

    def add_section(
        self, key: str, title: str, widget: QWidget, *, is_folded: bool = False, is_last: bool = False
    ) -> None:
        """Add a section just above the running totals, or at the end of the page if it `is_last`."""
        self.sections[key] = CollapsibleSection(title, widget, is_expanded=not is_folded)
        index = self._layout.count() - 1 if is_last else self._layout.indexOf(self.sections["product"])
        self._layout.insertWidget(index, self.sections[key])

    def set_section_visible(self, key: str, is_visible: bool) -> None:
        """Show or hide a section, with its heading."""
        self.sections[key].setVisible(is_visible)

    def show_section(self, key: str) -> None:
        """Expand a section and scroll it to the top."""
        self.sections[key].set_expanded(True)
        for _ in range(3):  # the section, the page and the scroll area each request a layout in turn
            QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        self.scroll_area.verticalScrollBar().setValue(self.sections[key].y())

    def set_data(
        self, explanation: Explanation | None, contrast_class: int | None = None, has_scores: bool = False
    ) -> None:
        """Show the arithmetic of `explanation`. See `BayesRuleTable.set_data` for `has_scores`."""
        self.running_totals.set_data(explanation, contrast_class)
        self.bayes_rule.set_data(explanation, has_scores)
