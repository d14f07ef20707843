"""Rows beside their predictions, to list, search, filter, sort and export. This module imports no Qt."""

import codecs
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray, make_slices
from nbgui.formatting import format_percent
from nbgui.paths import check_output_path, write_atomically
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.tables.dataset import Column, Dataset
from nbgui.tables.naming import match_names
from nbgui.tables.prediction import ScoredTable
from nbgui.tables.prediction_output import CsvStyle, CsvWriter, is_workbook_path
from nbgui.tables.read_options import ColumnType
from nbgui.tables.workbook_output import write_workbook
from nbgui.ui.tables.state import CellFilter, RegionFilter, TableState

UNTESTED = -1
MAX_PROBABILITY_COLUMNS = 10  # with more classes, only the predicted and the true class's probability are listed
NUMBER_PROBE_ROWS = 100
EXPORT_BLOCK_CELLS = 1_000_000
CONDITION_PATTERN = re.compile(r"(.+?)\s*(<=|>=|!=|<|>|=)\s*(.+)")
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


type CellValues = pl.Series | FloatArray  # strings with null, or numbers with NaN, for a missing value


class Subset(StrEnum):
    """A kind of row to list. The value is its title."""

    ALL = "All rows"
    MISTAKES = "Mistakes"
    UNUSUAL = "Unusual rows"


@dataclass(frozen=True)
class RowQuery:
    """What the user has asked to see of the rows."""

    search_text: str = ""  # part of any cell, or a condition such as "age > 30"
    subset: Subset | int = Subset.ALL  # an integer is a predicted class
    sort_title: str | None = None
    is_descending: bool = False


@dataclass(frozen=True)
class Field:
    """One column of a listing."""

    title: str
    format_cell: Callable[[int], str]  # by row index
    get_values: Callable[[], CellValues]  # of all rows, to search and sort by
    is_text: bool = False


@dataclass(frozen=True, eq=False)
class RowPredictions:
    """The predictions for a table's rows. Where rows were tested, not every row has one and some have several."""

    class_names: Sequence[str]
    log_posterior: FloatArray  # (prediction_count, class_count)
    predicted: IntArray  # (prediction_count,); -1 where every class is impossible
    indices: IntArray  # (row_count,): the prediction to show for each row, or UNTESTED
    labels: IntArray | None = None  # (prediction_count,): the true classes

    def get_classes(self, classes: IntArray) -> IntArray:
        """Return `classes`, which is `predicted` or `labels`, by row: -1 for a row without one."""
        return np.where(self.indices == UNTESTED, -1, classes[self.indices])

    def get_probabilities(self, classes: IntArray | int) -> FloatArray:
        """Return each row's probability of one class, or of the class in `classes` for its prediction."""
        class_indices = classes if isinstance(classes, int) else classes[self.indices]
        probabilities = np.exp(self.log_posterior[self.indices, class_indices].astype(float))
        return np.asarray(np.where(self.indices == UNTESTED, np.nan, probabilities))

    def get_names(self) -> pl.Series:
        """Return each row's predicted class by name."""
        return _gather_names(self.class_names, self.get_classes(self.predicted))

    def list_fields(self) -> list[Field]:
        """Return the columns of the predicted class and of the probabilities."""
        classes_by_title: dict[str, IntArray | int] = {
            f"P({name})": index for index, name in enumerate(self.class_names)
        }
        if len(self.class_names) > MAX_PROBABILITY_COLUMNS:
            classes_by_title = {"P(predicted)": self.predicted}
            if self.labels is not None:
                classes_by_title["P(true class)"] = self.labels
        probability_fields = [
            Field(title, partial(self._format_probability, classes), partial(self.get_probabilities, classes))
            for title, classes in classes_by_title.items()
        ]
        return [Field("Predicted", self._format_prediction, self.get_names, True), *probability_fields]

    def _format_prediction(self, row: int) -> str:
        if (index := self.indices[row]) == UNTESTED:
            return ""
        predicted = self.predicted[index]
        name = self.class_names[predicted] if predicted >= 0 else "no class"
        return name if self.labels is None or predicted == self.labels[index] else f"{name} ✗"

    def _format_probability(self, classes: IntArray | int, row: int) -> str:
        if (index := self.indices[row]) == UNTESTED:
            return ""
        class_index = classes if isinstance(classes, int) else classes[index]
        return format_percent(float(np.exp(self.log_posterior[index, class_index])))


@dataclass(frozen=True, eq=False)
class Listing:
    """Some rows of a table, in the order in which they are shown."""

    source: Dataset | ScoredTable
    label: str  # the class column's name
    predictions: RowPredictions | None
    rows: IntArray

    @cached_property
    def fields(self) -> list[Field]:
        """The columns: the row number, the true class if it is known, the predictions, and the other cells."""
        row_count = self.source.row_count
        number = Field("Row", lambda row: f"{row + 1:,}", lambda: np.arange(1.0, row_count + 1))
        prediction_fields = self.predictions.list_fields() if self.predictions else []
        if isinstance(self.source, Dataset):
            true_class, *others = map(_create_column_field, self._sort_columns(self.source))
            return [number, true_class, *prediction_fields, *others]
        others = [_create_text_field(cells.name, cells, self.source.features) for cells in self.source.cells]
        if self.source.unusual.null_count() < row_count:
            others.insert(0, _create_text_field("Unusual", self.source.unusual, self.source.features))
        return [number, *prediction_fields, *others]

    def apply_query(self, query: RowQuery, progress: ProgressCallback = ignore_progress) -> Listing:
        """Return the rows that `query` selects, in its order."""
        is_selected = self._select_subset(query.subset)
        if search_text := query.search_text.strip():
            is_selected &= self._search_rows(search_text, progress)
        rows = self.rows[is_selected[self.rows]]
        if sort_field := next((field for field in self.fields if field.title == query.sort_title), None):
            frame = pl.DataFrame(
                {"key": pl.Series(sort_field.get_values(), nan_to_null=True).gather(rows), "row": rows}
            )
            frame = frame.sort("key", descending=query.is_descending, nulls_last=True, maintain_order=True)
            rows = frame["row"].to_numpy()
        return replace(self, rows=rows)

    def export_held_out_rows(self, path: Path, inputs: Iterable[Path], progress: ProgressCallback) -> None:
        """Write the rows of a data set, with every class's held-out probability, as CSV or as a workbook."""
        assert isinstance(self.source, Dataset)
        true_class, *others = self._sort_columns(self.source)
        columns = [
            ("row", pl.Series(np.arange(1, self.source.row_count + 1)).cast(pl.String)),
            (true_class.name, true_class.to_strings()),
        ]
        if predictions := self.predictions:
            columns.append(("prediction", predictions.get_names()))
            columns += [
                (f"p({name})", pl.Series(predictions.get_probabilities(index), nan_to_null=True))
                for index, name in enumerate(predictions.class_names)
            ]
        columns += [(column.name, column.to_strings()) for column in others]
        header = [title for title, _ in columns]
        check_output_path(path, inputs)
        if is_workbook_path(path):
            write_workbook(path, header, [cells.gather(self.rows) for _, cells in columns], ".", progress)
            return
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            file.write(codecs.BOM_UTF8)
            writer = CsvWriter(file.write, CsvStyle(), header, raw_cells=False)
            for block in make_slices(len(self.rows), EXPORT_BLOCK_CELLS // len(header) + 1):
                writer.write_rows([cells.gather(self.rows[block]) for _, cells in columns])
                progress(block.stop / len(self.rows))

    def _sort_columns(self, dataset: Dataset) -> list[Column]:
        """Return the columns with the class column first."""
        return sorted(dataset.columns, key=lambda column: column.name != self.label)

    def _select_subset(self, subset: Subset | int) -> BoolArray:
        predictions = self.predictions
        if subset is Subset.UNUSUAL and isinstance(self.source, ScoredTable):
            return self.source.unusual.is_not_null().to_numpy(writable=True)
        if subset is Subset.MISTAKES and predictions and predictions.labels is not None:
            return predictions.get_classes(predictions.predicted) != predictions.get_classes(predictions.labels)
        if isinstance(subset, int) and predictions:
            return predictions.get_classes(predictions.predicted) == subset
        return np.ones(self.source.row_count, bool)

    def _search_rows(self, text: str, progress: ProgressCallback) -> BoolArray:
        """Return which rows meet the condition `text`, or else contain it in a text cell or equal it in a number."""
        if condition := CONDITION_PATTERN.fullmatch(text):
            title, symbol, value = condition.groups()
            if field := next((field for field in self.fields if field.title.casefold() == title.casefold()), None):
                return _compare_cells(field.get_values(), symbol, value)
        is_match = np.zeros(self.source.row_count, bool)
        pattern = f"(?i){pl.escape_regex(text)}"
        for index, field in enumerate(self.fields):
            progress(index / len(self.fields))
            cells = field.get_values()
            if isinstance(cells, pl.Series):
                is_match |= cells.str.contains(pattern).fill_null(False).to_numpy()
            else:
                is_match |= _compare_cells(cells, "=", text)
        return is_match


def create_listing(state: TableState) -> Listing | None:
    """List the classified file, or else the tested rows, or else the training rows. None if there are no rows."""
    label = state.model.schema.label
    if scored := state.scored:
        rows = np.arange(scored.row_count)
        predictions = RowPredictions(
            scored.model.classes, scored.predictions.log_posterior, scored.predictions.predicted, rows
        )
        return Listing(scored, label, predictions, rows)
    if isinstance(state.row_filter, RegionFilter) and state.fit.table:
        values = state.fit.table.training.samples.values
        is_inside = np.ones(len(values), bool)
        for axis, (low, high) in zip(state.row_filter.axes, state.row_filter.ranges, strict=True):
            positions = axis.to_positions(values[:, axis.feature_index])
            is_inside &= (low <= positions) & (positions <= high)
        # A test file's predictions are not those of the training rows.
        listing = create_listing(
            replace(state, row_filter=None, evaluation=None if state.fit.request.test_path else state.evaluation)
        )
        return listing and replace(listing, rows=np.flatnonzero(is_inside))
    if state.evaluation:
        return _list_tested_rows(state)
    if state.fit.table:
        return Listing(state.fit.table.dataset, label, None, np.arange(state.fit.table.dataset.row_count))
    return None


def _list_tested_rows(state: TableState) -> Listing:
    """List every row with its first test, or the rows with a test in the filter's cell of the confusion matrix."""
    evaluation = state.evaluation
    assert evaluation
    dataset = evaluation.dataset
    names = evaluation.class_names
    is_listed = np.ones(len(evaluation.y), bool)
    if is_filtered := isinstance(state.row_filter, CellFilter):
        is_listed = np.isin(
            evaluation.y, [index for index, name in enumerate(names) if name == state.row_filter.true_class]
        )
        if state.row_filter.predicted_class in names:
            is_listed &= evaluation.predicted == names.index(state.row_filter.predicted_class)
    tests = np.flatnonzero(is_listed)[::-1]  # reversed, so that a row's first test is assigned last
    indices = np.full(dataset.row_count, UNTESTED)
    indices[tests if evaluation.rows is None else evaluation.rows[tests]] = tests
    predictions = RowPredictions(names, evaluation.log_posterior, evaluation.predicted, indices, evaluation.y)
    rows = np.flatnonzero(indices != UNTESTED) if is_filtered else np.arange(dataset.row_count)
    label = state.model.schema.label
    return Listing(dataset, match_names([label], dataset.column_names).get(label, label), predictions, rows)


def _compare_cells(cells: CellValues, symbol: str, text: str) -> BoolArray:
    """Compare `cells` with `text`: as numbers if they are numbers, and otherwise as strings in any case."""
    if isinstance(cells, pl.Series):
        return np.array(COMPARISONS[symbol](cells.str.to_lowercase(), text.lower()).fill_null(False))
    try:
        number = float(text.removesuffix("%").replace("−", "-")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return np.zeros(len(cells), bool)
    return np.asarray(COMPARISONS[symbol](cells, number) & ~np.isnan(cells))


def _gather_names(names: Sequence[str], codes: FloatArray | IntArray) -> pl.Series:
    """Return the name of each of `codes`: null for NaN or any code that has no name."""
    is_named = (codes >= 0) & (codes < len(names))
    return pl.Series([*names, None], dtype=pl.String).gather(np.where(is_named, codes, len(names)).astype(int))


def _get_cell_values(column: Column) -> CellValues:
    if column.strings is not None:
        return column.strings
    if column.type is ColumnType.CATEGORY:
        return _gather_names(column.categories, column.values)
    return column.values


def _create_column_field(column: Column) -> Field:
    return Field(
        column.name, column.format_cell, partial(_get_cell_values, column), column.type is not ColumnType.NUMBER
    )


def _create_text_field(title: str, cells: pl.Series, features: Dataset) -> Field:
    """Wrap a file's own cells, which sort and compare as numbers if they are numbers."""

    def format_cell(row: int) -> str:
        return cells[row] or ""

    if title in features and features[title].type is ColumnType.NUMBER:
        return Field(title, format_cell, lambda: features[title].values)
    if _parse_numbers(cells.head(NUMBER_PROBE_ROWS)) is not None and (numbers := _parse_numbers(cells)) is not None:
        return Field(title, format_cell, lambda: numbers)
    return Field(title, format_cell, lambda: cells, is_text=True)


def _parse_numbers(cells: pl.Series) -> FloatArray | None:
    """Return `cells` as numbers, or None if one of them is no number."""
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.to_numpy() if numbers.null_count() == cells.null_count() else None
