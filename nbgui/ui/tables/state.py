"""All that the Table tab shows, as one frozen value, and the row that it classifies. This module imports no Qt."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nbgui.bayes.classifier import ModelKind
from nbgui.progress import ProgressCallback, scale_progress
from nbgui.tables.contributions import ColumnExplanation, explain_columns
from nbgui.tables.io.alignment import convert_cell
from nbgui.tables.model import Cell, Row, RowExplanation, TableModel
from nbgui.tables.plot_data import choose_decimal_count
from nbgui.tables.prediction import ScoredTable
from nbgui.tables.read_options import ColumnType
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import TableEvaluation
from nbgui.ui.panels.scores import ModelScores
from nbgui.ui.tables.feature_data import FeatureAxis
from nbgui.ui.tables.training import FitRequest, FitResult, evaluate_fit, fit_request

MAX_INITIAL_ROW_CANDIDATES = 200
MAX_INITIAL_ROW_TERMS = 2_000_000  # rows times features times classes
INITIAL_ROW_PROBABILITY = 0.9  # a prediction of this probability has evidence on both sides


@dataclass(frozen=True, eq=False)
class InputRow:
    """The values that are being classified: a row of a file, with any edits that the user made to it."""

    model: TableModel
    values: Row
    row_index: int | None = None  # of the training row that the values start from
    origin: str = ""  # such as "7, true class setosa"
    edits: Row = field(default_factory=dict)  # what the user typed or dragged: the only values that get stored
    edited_feature: str | None = None  # the feature that was changed last

    @cached_property
    def explanation(self) -> RowExplanation:
        """The model's own terms for these values."""
        return self.model.explain(self.values)

    @cached_property
    def column_explanation(self) -> ColumnExplanation:
        """The same scores as one contribution for each column."""
        return explain_columns(self.model, self.values)

    @cached_property
    def plain_explanation(self) -> RowExplanation:
        """The terms of plain naive Bayes, fitted on the same rows."""
        return self.model.gaussian_model.explain(self.values) if self.differs_from_plain else self.explanation

    @property
    def differs_from_plain(self) -> bool:
        """Whether the model is anything but plain naive Bayes."""
        return self.model.kind != ModelKind.GAUSSIAN or bool(self.model.spec.kernel)

    def get_position(self, feature_index: int) -> float:
        """Return a feature's number or category index, or NaN for a missing value or an unseen category."""
        feature = self.model.schema.features[feature_index]
        value = self.values.get(feature.name)
        if isinstance(value, str):
            return float(feature.categories.index(value)) if value in feature.categories else np.nan
        return np.nan if value is None else value

    def with_values(self, values: Row) -> InputRow:
        """Return a copy in which the user has set `values`. A date's weekday, month and hour follow the date."""
        schema = self.model.schema
        for name in {feature.source for feature in schema.features if feature.source and feature.source in values}:
            values = {**values, **convert_cell(schema, name, schema.format_cell(name, values))}
        return replace(
            self,
            values={**self.values, **values},
            origin="your own values" if self.row_index is None else f"{self.row_index + 1:,}, edited",
            edits={**self.edits, **values},
            edited_feature=next(iter(values), None),
        )

    def warm_caches(self) -> InputRow:
        """Compute the explanations now, in a background job."""
        _ = self.explanation.log_posterior, self.plain_explanation.log_posterior, self.column_explanation
        return self


def load_input_row(result: FitResult, row_index: int) -> InputRow:
    """Return one row of the training table."""
    assert result.table
    model = result.model
    label = result.table.training.y[row_index]
    true_class = f"true class {model.classes[label]}" if label < len(model.classes) else "without a class"
    values = model.get_row(result.table.dataset, row_index)
    return InputRow(model, values, row_index, f"{row_index + 1:,}, {true_class}")


def choose_initial_row(result: FitResult) -> InputRow:
    """Choose a row with few missing values that is classified correctly, but not with certainty.

    A saved model has no rows, and gets typical values of its most frequent class.
    """
    model = result.model
    if not result.table:
        return InputRow(model, _get_typical_values(model), origin="typical of the most frequent class")
    training = result.table.training
    affordable_count = MAX_INITIAL_ROW_TERMS // (len(model.feature_names) * len(model.classes))
    rows = np.sort(result.plotted_rows[: int(np.clip(affordable_count, 1, MAX_INITIAL_ROW_CANDIDATES))])
    labels = training.y[rows]
    missing_counts = np.isnan(training.samples.values[rows]).sum(axis=1)
    log_posterior = model.classifier.compute_log_posterior(training.samples, rows)
    distances = np.abs(np.exp(log_posterior[np.arange(len(rows)), labels]) - INITIAL_ROW_PROBABILITY)
    is_wrong = log_posterior.argmax(axis=1) != labels
    return load_input_row(result, int(rows[np.lexsort([distances, is_wrong, missing_counts])[0]]))


def build_input_row(result: FitResult, values: Row, row_index: int | None = None) -> InputRow:
    """Lay `values`, as far as they suit the model, over the row `row_index` or else over the initial row."""
    values = _select_valid_values(values, result.model)
    if row_index is not None and result.table and 0 <= row_index < result.table.dataset.row_count:
        input_row = load_input_row(result, row_index)
    elif values:
        input_row = replace(choose_initial_row(result), row_index=None)
    else:
        return choose_initial_row(result)
    return input_row.with_values(values) if values else input_row


def transfer_input_row(input_row: InputRow, result: FitResult) -> InputRow:
    """Carry `input_row` over to another model of the file. It keeps its row for as long as that has its values."""
    model = result.model
    if input_row.model.schema is model.schema:
        return replace(input_row, model=model)
    values = _select_valid_values(input_row.values, model)
    new_row = build_input_row(result, input_row.edits, input_row.row_index)
    if all(new_row.values.get(name) in (value, None) for name, value in values.items() if value is not None):
        return new_row
    return InputRow(model, {**new_row.values, **values}, origin="your own values", edits=new_row.edits)


def _select_valid_values(values: Row, model: TableModel) -> Row:
    """Return those of `values` that name a feature of `model` and have its type."""
    is_numeric = {feature.name: feature.type is ColumnType.NUMBER for feature in model.schema.features}
    return {
        name: value
        for name, value in values.items()
        if name in is_numeric and (value is None or isinstance(value, str) != is_numeric[name])
    }


def _get_typical_values(model: TableModel) -> Row:
    statistics = model.classifier.statistics
    class_index = int(statistics.class_totals.argmax())
    values: dict[str, Cell] = {}
    for index, feature in enumerate(model.schema.features):
        if feature.type is ColumnType.CATEGORY:
            values[feature.name] = feature.categories[statistics.category_counts[index][class_index].argmax()]
        elif feature.type is ColumnType.NUMBER:
            mean = float(statistics.normal.mean[class_index, index])
            values[feature.name] = round(mean, choose_decimal_count(model, index))
    return values


@dataclass(frozen=True, eq=False)
class ModelRecord:
    """One entry of the history: a model's choices and scores, without the model or its predictions."""

    request: FitRequest
    scores: ModelScores
    gesture: object = None  # records of one drag of a slider share this, and replace each other


@dataclass(frozen=True)
class CellFilter:
    """Selects the rows of one cell of the confusion matrix, or all those of a true class."""

    true_class: str
    predicted_class: str | None = None


@dataclass(frozen=True)
class RegionFilter:
    """Selects the training rows inside a rectangle of the Regions page."""

    axes: tuple[FeatureAxis, ...]
    ranges: tuple[tuple[float, float], ...]  # of positions along each axis


@dataclass(frozen=True, eq=False)
class TableState:
    """The open table or saved model, the row being classified, and the evaluation."""

    fit: FitResult
    input_row: InputRow
    request: FitRequest  # ahead of `fit.request` while a fit is pending
    is_loading: bool = False  # whether `request` is for a file that is being opened or reloaded
    contrast_class: int | None = None
    evaluation: TableEvaluation | None = None
    evaluation_error: str = ""  # why there will be no evaluation
    scored: ScoredTable | None = None  # a file that was classified, perhaps by an earlier model
    row_filter: CellFilter | RegionFilter | None = None
    history: tuple[ModelRecord, ...] = ()  # the models of this file and class column, the latest first

    @property
    def model(self) -> TableModel:
        """The fitted model."""
        return self.fit.model

    @property
    def spec(self) -> TableSpec:
        """The choices that the controls show."""
        return self.fit.spec if self.is_loading else self.request.spec

    def get_requested_fit(self, progress: ProgressCallback) -> FitResult:
        """Return the fit of `request`, which is computed here if it is still pending. Call this in a job."""
        if not self.is_loading and self.request == self.fit.request:
            return self.fit
        return fit_request(self.request, None if self.is_loading else self.fit, progress)

    def get_requested_evaluation(self, progress: ProgressCallback) -> tuple[FitResult, TableEvaluation]:
        """Return the fit of `request` and its evaluation, computing what is missing. Call this in a job."""
        result = self.get_requested_fit(scale_progress(progress, 0, 0.2))
        if result is self.fit and self.evaluation:
            return result, self.evaluation
        return result, evaluate_fit(result, scale_progress(progress, 0.2, 1))
