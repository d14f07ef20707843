"""The arithmetic behind the prediction, from the training counts to Bayes' rule, to check by hand."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import islice, product
from operator import attrgetter
from typing import override

import numpy as np

from nbgui.bayes.classifier import ModelKind
from nbgui.bayes.likelihoods.categorical import ConditionalTable
from nbgui.bayes.likelihoods.conditional import ConditionalLikelihood
from nbgui.formatting import format_exponential, format_number, format_percent
from nbgui.tables.model import TableModel
from nbgui.tables.schema import Schema
from nbgui.tables.summaries import TableRows
from nbgui.ui.panels.calculation import CalculationPanel
from nbgui.ui.plots.table_view import TableView
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.network_section import NetworkSection, list_categorical_features
from nbgui.ui.tables.panels import TablePanel
from nbgui.ui.tables.state import InputRow, TableState
from nbgui.ui.widgets import create_column, create_paragraph, set_optional_text, wrap_layout

MAX_CLASS_COUNT = 20  # of more classes, the most probable
MAX_CATEGORY_COUNT = 500
MAX_VISIBLE_ROWS = 12
MAX_SMALL_NETWORK_FEATURES = 2
TOTAL_TITLES = ("product", "P(y | x)")


@dataclass(frozen=True, eq=False)
class FactorTable:
    """The cells of plain naive Bayes' product: the prior, a factor for each feature, and then the totals."""

    model: TableModel
    input_row: InputRow
    class_indices: list[int]

    @property
    def row_count(self) -> int:
        """The number of rows below the header."""
        return 1 + len(self.model.feature_names) + len(TOTAL_TITLES)

    def format_cell(self, row: int, column: int) -> str:
        """Return the text of a cell. Column 0 has the rows' titles."""
        feature_index = row - 1
        total_index = feature_index - len(self.model.feature_names)
        if column == 0:
            if row == 0:
                return "prior"
            return TOTAL_TITLES[total_index] if total_index >= 0 else self._format_feature(feature_index)
        class_index = self.class_indices[column - 1]
        if row == 0:
            return self._format_prior(class_index)
        if total_index < 0:
            return self._format_factor(feature_index, class_index)
        explanation = self.input_row.plain_explanation
        if total_index == 0:
            return format_exponential(explanation.joint[class_index])
        is_possible = explanation.joint[class_index] > -np.inf
        return format_percent(np.exp(explanation.log_posterior[class_index])) if is_possible else "0"

    def _format_feature(self, feature_index: int) -> str:
        name = self.model.feature_names[feature_index]
        value = self.input_row.values.get(name)
        if feature_index in self.model.classifier.statistics.text_features:
            return f"× {name}"
        notation = self.model.schema.features[feature_index].notation
        if isinstance(value, float | int):
            value = notation.format_value(value) if notation.is_temporal else format_number(value)
        title = f"× {name} = {'missing' if value is None else value}"
        if (parent_index := get_parent_index(self.model, feature_index)) is None:
            return title
        return f"{title} | {self._format_feature(parent_index).removeprefix('× ').partition(' | ')[0]}"

    def _format_prior(self, class_index: int) -> str:
        class_totals = self.model.classifier.statistics.class_totals
        prior = f"{self.model.classifier.prior[class_index]:.3g}"
        if self.model.spec.priors != "observed":
            return prior
        return f"{_format_count(class_totals[class_index])}/{_format_count(float(class_totals.sum()))} = {prior}"

    def _format_factor(self, feature_index: int, class_index: int) -> str:
        statistics = self.model.classifier.statistics
        explanation = self.input_row.plain_explanation
        start, stop = (
            bisect_left(explanation.sources, (index,), key=attrgetter("features"))
            for index in (feature_index, feature_index + 1)
        )
        log_factor = float(explanation.terms[class_index, start:stop].sum())  # a text has a term for each word
        if feature_index in statistics.text_features:
            return f"score {format_exponential(log_factor)}"
        value = self.input_row.get_position(feature_index)
        if np.isnan(value):
            return "skipped"
        if feature_index not in statistics.category_counts:
            return format_exponential(log_factor)
        parent_index = get_parent_index(self.model, feature_index)
        parent_value = 0 if parent_index is None else self.input_row.get_position(parent_index)
        if np.isnan(parent_value):
            return f"parent summed out: {np.exp(log_factor):.3g}"
        return format_fraction(get_count_table(self.model, feature_index), class_index, int(parent_value), int(value))


def get_parent_index(model: TableModel, feature_index: int) -> int | None:
    """Return the feature that `feature_index` is conditioned on, if any."""
    likelihood = model.classifier.get_likelihood(feature_index)
    return likelihood.parents.get(feature_index) if isinstance(likelihood, ConditionalLikelihood) else None


def get_count_table(model: TableModel, feature_index: int) -> ConditionalTable:
    """Return a categorical feature's counts by class, parent category and category. Without a parent there is one."""
    likelihood = model.classifier.get_likelihood(feature_index)
    if isinstance(likelihood, ConditionalLikelihood):
        return likelihood.get_table(feature_index)
    counts = model.classifier.statistics.category_counts[feature_index]
    return ConditionalTable(counts[:, None], counts.any(axis=0), model.spec.alpha)


def format_fraction(table: ConditionalTable, class_index: int, parent_level: int, level: int) -> str:
    """Format one probability as "2/9 = 0.222", or with smoothing as "(2+1)/(9+3) = 0.25"."""
    counts = table.counts[class_index, parent_level]
    probability = f"{table.probabilities[class_index, parent_level, level]:.3g}"
    count = _format_count(counts[level])
    total = _format_count(counts.sum())
    if table.alpha:
        numerator = f"{count}+{table.alpha * table.is_seen[level]:g}"
        denominator = f"{total}+{table.alpha * table.is_seen.sum():g}"
        return f"({numerator})/({denominator}) = {probability}"
    return f"{count}/{total} = {probability}" if counts.any() else f"no rows: {probability}"


def tabulate_counts(model: TableModel, feature_index: int, class_indices: list[int]) -> TableRows:
    """Return a header, and what training counted of one feature in each of those classes."""
    statistics = model.classifier.statistics
    feature = model.schema.features[feature_index]
    header: list[str | float] = [feature.name, *(model.classes[index] for index in class_indices)]
    if not feature.categories:
        row_counts = map(_format_count, statistics.moments.count[class_indices, feature_index])
        parameters = model.classifier.get_likelihood(feature_index).get_parameters(feature_index)
        parameter_rows = ([str(name), *values[class_indices].tolist()] for name, values in parameters.items())
        return [header, ["rows with a value", *row_counts], *parameter_rows]
    if (parent_index := get_parent_index(model, feature_index)) is not None:
        return [header, *_tabulate_conditional_fractions(model, feature_index, parent_index, class_indices)]
    counts = statistics.category_counts[feature_index][class_indices]
    categories = zip(feature.categories[:MAX_CATEGORY_COUNT], counts.T, strict=False)
    count_rows: TableRows = [[name, *map(_format_count, class_counts)] for name, class_counts in categories]
    return [header, *count_rows, ["all", *map(_format_count, counts.sum(axis=1))]]


def _tabulate_conditional_fractions(
    model: TableModel, feature_index: int, parent_index: int, class_indices: list[int]
) -> TableRows:
    table = get_count_table(model, feature_index)
    feature = model.schema.features[feature_index]
    parent = model.schema.features[parent_index]
    pairs = product(enumerate(parent.categories), enumerate(feature.categories))
    return [
        [
            f"P({name} | {parent.name} = {parent_name})",
            *(format_fraction(table, class_index, parent_level, level) for class_index in class_indices),
        ]
        for (parent_level, parent_name), (level, name) in islice(pairs, MAX_CATEGORY_COUNT)
    ]


def _format_count(count: float) -> str:
    """Format a count, which is fractional only if the rows' weights are."""
    return f"{count:,.0f}" if count == round(count) else f"{count:,.2f}"


class CalculationPage(TablePanel):
    """One scrolling page: plain naive Bayes' fractions and counts, then the model's own terms and Bayes' rule."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._counted_name: str | None = None  # the feature whose counts are shown
        self._schema: Schema | None = None
        self._children: set[str] = set()  # the features that have a parent
        self._counts_key: object = None
        self._hint_label = create_paragraph()
        self._factor_table = TableView("Fractions")
        self._factor_table.fit_height(MAX_VISIBLE_ROWS)
        self._factor_table.row_activated.connect(self._select_feature)
        self._count_table = TableView("Counts")
        self._count_table.fit_height(MAX_VISIBLE_ROWS)
        self.panel = CalculationPanel()
        factors = wrap_layout(create_column(self._hint_label, self._factor_table, spacing=4))
        self.panel.add_section("network", "Bayesian network", NetworkSection(controller), is_folded=True)
        self.panel.add_section("fractions", "Prior times likelihoods", factors)
        self.panel.add_section("counts", "Training counts of the feature that you click above", self._count_table)
        self.setLayout(create_column(self.panel))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        input_row = state.input_row
        statistics = state.model.classifier.statistics
        has_scores = state.model.kind == ModelKind.WEIGHTED or bool(statistics.text_features)
        self.panel.set_data(input_row.explanation, state.contrast_class, has_scores)
        if not previous_state or previous_state.model is not state.model:
            self._update_network_section(state.model)
        has_counts = len(statistics.text_features) < len(state.model.feature_names)
        self.panel.set_section_visible("fractions", has_counts)
        self.panel.set_section_visible("counts", has_counts)
        if not has_counts:
            self.release_data()
            return
        model = state.model.gaussian_model if input_row.differs_from_plain else state.model
        class_indices = list(range(len(model.classes)))
        if len(class_indices) > MAX_CLASS_COUNT:
            class_indices = input_row.plain_explanation.ranking[:MAX_CLASS_COUNT]
        is_new_model = not previous_state or previous_state.model is not state.model
        set_optional_text(self._hint_label, _describe_factors(state))
        factors = FactorTable(model, input_row, class_indices)
        header = ["", *(model.classes[index] for index in class_indices)]
        self._factor_table.set_data(header, factors.row_count, factors.format_cell, measure=is_new_model)

        names = model.feature_names
        is_new_row = previous_state is not None and previous_state.input_row is not input_row and not is_new_model
        if input_row.edited_feature and (self._counted_name not in names or is_new_row):
            self._counted_name = input_row.edited_feature
        feature_index = names.index(self._counted_name) if self._counted_name in names else None
        if feature_index is None or feature_index in statistics.text_features:
            feature_index = next(index for index in range(len(names)) if index not in statistics.text_features)
        if is_new_model or self._counts_key != (feature_index, class_indices):
            self._counts_key = feature_index, class_indices
            self._count_table.set_rows(tabulate_counts(model, feature_index, class_indices))

    @override
    def release_data(self) -> None:
        self._factor_table.clear_data()

    def _update_network_section(self, model: TableModel) -> None:
        """Offer dependencies where there are two categorical features, and expand them where they matter."""
        categorical_count = len(list_categorical_features(model))
        self.panel.set_section_visible("network", categorical_count > 1)
        if model.schema is not self._schema or model.spec.parents:
            is_small = categorical_count == len(model.feature_names) <= MAX_SMALL_NETWORK_FEATURES
            self.panel.sections["network"].set_expanded(is_small or bool(model.spec.parents))
        if new_children := [name for name in model.spec.parents if name not in self._children]:
            self._counted_name = new_children[-1]
        self._schema = model.schema
        self._children = set(model.spec.parents)

    def _select_feature(self, row: int) -> None:
        names = self.state.model.feature_names
        if 1 <= row <= len(names):
            self._counted_name = names[row - 1]
            self.refresh_view()


def _describe_factors(state: TableState) -> str:
    model = state.model
    sentences = []
    if state.input_row.differs_from_plain:
        plain_title = model.gaussian_model.title
        sentences.append(
            f"These are the factors of the plain {plain_title} model. Your model's own terms follow below."
        )
    if len(model.classifier.statistics.numeric_features):
        sentences.append("A number's factor is a density, which can exceed 1.")
    if model.classifier.statistics.category_counts and model.spec.alpha:
        sentences.append("Smoothing adds α to the count of every category.")
    return " ".join(sentences)
