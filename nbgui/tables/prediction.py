"""Classify the rows of a file, streamed to an output or held in memory. Each input row gives one output row."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from nbgui.bayes.arrays import BoolArray, IntArray, make_slices
from nbgui.bayes.evaluation import Evaluation
from nbgui.bayes.posterior import find_ties
from nbgui.errors import UserError
from nbgui.formatting import format_count
from nbgui.progress import ProgressCallback, ignore_progress, scale_progress
from nbgui.tables.dataset import UNSEEN, Dataset
from nbgui.tables.io.alignment import encode_class_cells
from nbgui.tables.io.layout import Layout
from nbgui.tables.io.limits import MAX_LINE_BYTES
from nbgui.tables.io.reader import open_table_reader
from nbgui.tables.io.schema_reader import SchemaReader, open_schema_reader
from nbgui.tables.model import Predictions, TableModel
from nbgui.tables.naming import append_remainder_count, format_names, quote_text
from nbgui.tables.prediction_output import check_destination, get_decimal_mark, is_workbook_path, open_csv_writer
from nbgui.tables.read_options import DEFAULT_READ_OPTIONS, ReadOptions
from nbgui.tables.workbook_output import check_sheet_size, write_workbook
lazy from nbgui.tables.contributions import find_reasons, get_column_names

MAX_CHUNK_CELLS = 2_000_000  # probabilities held at once while streaming
MAX_NAMED_FEATURES = 3  # in one cell of the `unusual` column
NO_VALUES = "no values"
TIE = "tie"
MAX_REASON_COUNT = 100
MAX_REASON_VALUE_LENGTH = 60
MAX_SHOWN_LOG_ODDS = 1e9
ADDED_COLUMNS_PATTERN = re.compile(r"(^|\0)prediction(\0p\([^\0]*\))+\0unusual(\0reason \d+)*$")


@dataclass
class RunningScore:
    """The model's scores on the rows whose class is given, accumulated over the chunks."""

    row_count: int = 0
    correct_count: int = 0
    unknown_count: int = 0  # rows of a class that the model lacks, which count as errors
    total_loss: float = 0.0

    @property
    def accuracy(self) -> float:
        """The fraction of correct predictions."""
        return self.correct_count / self.row_count

    @property
    def log_loss(self) -> float | None:
        """The log loss over the rows of known classes; None if there are none."""
        known_count = self.row_count - self.unknown_count
        return self.total_loss / known_count if known_count else None

    def add_predictions(self, y: IntArray, predictions: Predictions) -> None:
        """Add a chunk with the class indices `y`."""
        is_known = (y != UNSEEN) & (y < predictions.log_posterior.shape[1])
        known_count = int(np.count_nonzero(is_known))
        unknown_count = int(np.count_nonzero(y == UNSEEN))
        self.row_count += known_count + unknown_count
        self.unknown_count += unknown_count
        self.correct_count += int(np.count_nonzero(predictions.predicted[is_known] == y[is_known]))
        if known_count:
            self.total_loss += Evaluation(y[is_known], predictions.log_posterior[is_known]).log_loss * known_count

    def format_note(self, label: str) -> str:
        """Describe the scores against the class column `label`."""
        counts = f"{self.correct_count:,} of {format_count(self.row_count, 'row')} correct"
        note = f"Compared with {quote_text(label)}: {counts} ({self.accuracy:.1%})"
        if self.log_loss is not None:
            note += f", log loss {self.log_loss:.3f}"
        if self.unknown_count:
            note += f"; {self.unknown_count:,} of them have a class that the model does not know"
        return note + "."


@dataclass(frozen=True)
class PredictionSummary:
    """What `predict_file` found. `evaluation` is None unless the file has the class column."""

    row_count: int
    notes: Sequence[str]
    evaluation: RunningScore | None = None


@dataclass(frozen=True, eq=False)
class ScoredTable:
    """Rows of a file with their predictions.

    Attributes
    ----------
    cells
        The file's own cells as text, with null for an empty one, under unique column names.
    features
        The rows as the model takes them. `model.get_row(features, index)` gives one to explain.
    unusual
        The `unusual` column of the output: null, or what is wrong with the row.
    source
        The reader that the rows came from, which knows the file's header, dialect and encoding.
    summary
        The notes and scores of all rows read so far.
    """

    model: TableModel
    path: Path
    cells: pl.DataFrame
    features: Dataset
    predictions: Predictions
    unusual: pl.Series
    source: SchemaReader
    summary: PredictionSummary

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return self.cells.height

    @property
    def notes(self) -> Sequence[str]:
        """The guesses about the file, the counts of unusual rows, and any scores."""
        return self.summary.notes


def predict_file(
    model: TableModel,
    source: Path,
    output: Path | None,
    *,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    raw_cells: bool = False,
    reason_count: int = 0,
    inputs: Iterable[Path] = (),
    progress: ProgressCallback = ignore_progress,
) -> PredictionSummary:
    """Write each row's own cells, followed by `prediction`, `p(CLASS)` for each class, `unusual` and any reasons.

    An `output` of None or `-` is standard output. It must be neither `source` nor one of `inputs`. CSV is streamed,
    and with `raw_cells` its cells are not escaped against being run as formulas. A workbook is built in memory.
    """
    check_destination(output, [source, *inputs])
    if not 0 <= reason_count <= MAX_REASON_COUNT:
        raise UserError(f"The number of reasons must be from 0 to {MAX_REASON_COUNT}, got {reason_count:,}.")
    if output and is_workbook_path(output):
        scored = score_file(
            model, source, options=options, for_workbook=True, progress=scale_progress(progress, 0, 0.1)
        )
        export_predictions(scored, output, reason_count, progress=scale_progress(progress, 0.1, 1))
        return scored.summary
    with ExitStack() as stack:
        reader = stack.enter_context(open_schema_reader(model.schema, source, options, keep_all_rows=True))
        scorer = _Scorer(model, source, reader)
        writer = None
        for frame in _iter_chunks(reader, MAX_CHUNK_CELLS // len(model.classes), progress):
            scored = scorer.score_rows(frame)
            if writer is None:  # the first rows have now shown the decimal mark
                header = _build_header(reader.reader.layout, model, reason_count)
                writer = stack.enter_context(open_csv_writer(output, reader, header, raw_cells=raw_cells))
            writer.write_rows(_build_columns(scored, reason_count), reader.float_column_indices)
    return scorer.summarize_rows()


def score_file(
    model: TableModel,
    path: Path,
    *,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    for_workbook: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> ScoredTable:
    """Read and classify a whole file. With `for_workbook`, stop reading as soon as it is too large for a sheet."""
    with open_schema_reader(model.schema, path, options, keep_all_rows=True) as reader:
        frames = []
        for frame in reader.reader.iter_frames(scale_progress(progress, 0, 0.5)):
            frames.append(frame)
            if for_workbook:
                check_sheet_size(sum(map(len, frames)), len(_build_header(reader.reader.layout, model)))
        cells = pl.concat(frames)
        cells.columns = list(reader.reader.layout.names)
        return _Scorer(model, path, reader).score_rows(cells, scale_progress(progress, 0.5, 1))


def export_predictions(
    scored: ScoredTable,
    path: Path,
    reason_count: int = 0,
    *,
    row_indices: IntArray | None = None,
    inputs: Iterable[Path] = (),
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Write what `predict_file` would, to a CSV file or a workbook. `row_indices` selects and orders the rows."""
    check_destination(path, [scored.path, *inputs])
    header = _build_header(scored.source.reader.layout, scored.model, reason_count)
    if is_workbook_path(path):
        check_sheet_size(scored.row_count if row_indices is None else len(row_indices), len(header))
    reasons_end = 0.5 if reason_count else 0
    columns = _build_columns(scored, reason_count, scale_progress(progress, 0, reasons_end))
    progress = scale_progress(progress, reasons_end, 1)
    if row_indices is not None:
        columns = [cells.gather(row_indices) for cells in columns]
    if is_workbook_path(path):
        write_workbook(path, header, columns, get_decimal_mark(scored.source), progress)
        return
    row_count = len(columns[0])
    with open_csv_writer(path, scored.source, header, raw_cells=False) as writer:
        for rows in make_slices(row_count, max(MAX_CHUNK_CELLS // len(columns), 1)):
            writer.write_rows([cells[rows] for cells in columns], scored.source.float_column_indices)
            progress(rows.stop / row_count)


def is_prediction_file(path: Path) -> bool:
    """Return whether `path` is one table whose header ends with the columns that `predict_file` adds."""
    try:
        with open_table_reader(path, ReadOptions(header=True, skip_lines=0, header_rows=1)) as reader:
            header = reader.layout.header
            sheet = reader.source.sheet
    except UserError:  # the added columns can take a CSV file past the reader's column limit
        with path.open("rb") as file:
            header = tuple(re.split("[,;\t]", file.readline(MAX_LINE_BYTES).decode(errors="replace").strip()))
        sheet = None
    has_added_columns = ADDED_COLUMNS_PATTERN.search("\0".join(header)) is not None
    return has_added_columns and (sheet is None or len(sheet.sheet_names) <= 1)


class _Scorer:
    """Classifies consecutive chunks of one file, and keeps the totals for its notes."""

    def __init__(self, model: TableModel, path: Path, reader: SchemaReader) -> None:
        self._model = model
        self._path = path
        self._reader = reader
        self._score = RunningScore()
        self._unusual_counts = np.zeros(len(model.feature_names), int)  # for each feature
        self._unusual_row_count = 0
        self._empty_row_count = 0
        self._tie_count = 0

    def score_rows(self, cells: pl.DataFrame, progress: ProgressCallback = ignore_progress) -> ScoredTable:
        features, is_unreadable = self._reader.convert_features(cells)
        predictions = self._model.classify_rows(features, progress)
        is_empty = _find_empty_rows(features) & ~is_unreadable.any(axis=1)
        is_tie = find_ties(predictions.log_posterior, self._model.costs)
        unusual = self._mark_rows(predictions.unusual | is_unreadable, is_empty, is_tie)
        if (class_cells := self._reader.count_class_cells(cells)) is not None:
            y = encode_class_cells(self._model.schema, class_cells.values)[class_cells.codes]
            self._score.add_predictions(y, predictions)
        return ScoredTable(
            self._model, self._path, cells, features, predictions, unusual, self._reader, self.summarize_rows()
        )

    def summarize_rows(self) -> PredictionSummary:
        row_count = self._reader.row_count
        notes = list(self._reader.notes)
        if self._unusual_row_count:
            features = np.argsort(-self._unusual_counts, kind="stable")[: np.count_nonzero(self._unusual_counts)]
            names = format_names([self._model.feature_names[feature] for feature in features], 4)
            notes.append(
                f"{self._unusual_row_count:,} of {row_count:,} rows are unlike the training data, in {names}. "
                "The column “unusual” marks them; check units and spelling."
            )
        if self._empty_row_count:
            notes.append(
                f"{self._empty_row_count:,} of {row_count:,} rows have no values; the column “unusual” marks them."
            )
        if self._tie_count:
            notes.append(
                f"In {self._tie_count:,} of {row_count:,} rows several classes are tied, and the first is predicted."
            )
        if not self._score.row_count:
            return PredictionSummary(row_count, notes)
        return PredictionSummary(row_count, [*notes, self._score.format_note(self._model.schema.label)], self._score)

    def _mark_rows(self, is_unusual: BoolArray, is_empty: BoolArray, is_tie: BoolArray) -> pl.Series:
        """Build the `unusual` column from `is_unusual`, of shape (rows, features), and two masks of the rows."""
        marks = pl.repeat(None, len(is_unusual), dtype=pl.String, eager=True)
        if is_tie.any():
            marks = marks.scatter(np.flatnonzero(is_tie), TIE)
        rows = np.flatnonzero(is_unusual.any(axis=1) & ~is_empty)
        if len(rows):
            flags = np.ascontiguousarray(is_unusual[rows])
            patterns, pattern_indices = np.unique(flags.view(f"V{flags.shape[1]}").ravel(), return_inverse=True)
            texts = pl.Series([self._format_mark(np.frombuffer(pattern, bool)) for pattern in patterns.tolist()])
            marks = marks.scatter(rows, texts.gather(pattern_indices))
            self._unusual_counts += flags.sum(axis=0)
        if is_empty.any():
            marks = marks.scatter(np.flatnonzero(is_empty), NO_VALUES)
        self._unusual_row_count += len(rows)
        self._empty_row_count += int(is_empty.sum())
        self._tie_count += int((is_tie & ~is_empty).sum())
        return marks

    def _format_mark(self, is_unusual: BoolArray) -> str:
        features = np.flatnonzero(is_unusual)
        names = ", ".join(self._model.feature_names[feature] for feature in features[:MAX_NAMED_FEATURES])
        return append_remainder_count(names, len(features) - MAX_NAMED_FEATURES)


def _iter_chunks(reader: SchemaReader, max_row_count: int, progress: ProgressCallback) -> Iterator[pl.DataFrame]:
    for frame in reader.reader.iter_frames(progress):
        for rows in make_slices(frame.height, max_row_count):
            yield frame[rows]


def _find_empty_rows(features: Dataset) -> BoolArray:
    is_empty = np.ones(features.row_count, bool)
    for column in features.columns:
        is_empty &= np.isnan(column.values) if column.strings is None else column.strings.is_null().to_numpy()
        if not is_empty.any():
            break
    return is_empty


def _build_header(layout: Layout, model: TableModel, reason_count: int = 0) -> list[str]:
    """Return the file's own names and the added ones. An input name that clashes, as on a second run, gets a suffix."""
    added_names = ["prediction", *(f"p({name})" for name in model.classes), "unusual"]
    added_names += [f"reason {number}" for number in range(1, reason_count + 1)]
    used_names = {*layout.header, *added_names}
    header = []
    for name in layout.header or layout.names:
        if name in added_names:
            while name in used_names:
                name += " (input)"
            used_names.add(name)
        header.append(name)
    return [*header, *added_names]


def _build_columns(
    scored: ScoredTable, reason_count: int, progress: ProgressCallback = ignore_progress
) -> list[pl.Series]:
    """Return the output's columns, in the order of `_build_header`."""
    class_names = pl.Series([*scored.model.classes, None], dtype=pl.String)  # index -1: every class is impossible
    return [
        *scored.cells.get_columns(),
        class_names.gather(scored.predictions.predicted),
        *map(pl.Series, np.exp(scored.predictions.log_posterior.T)),
        scored.unusual,
        *(_format_reasons(scored, reason_count, progress) if reason_count else ()),
    ]


def _format_reasons(scored: ScoredTable, reason_count: int, progress: ProgressCallback) -> list[pl.Series]:
    """Return a column for each rank of reason, with cells such as `country = DEU (+1.25)` that quote the file."""
    model = scored.model
    column_indices, log_odds = find_reasons(
        model, scored.features, scored.predictions.predicted, reason_count, progress
    )
    names = get_column_names(model)
    # Flatten the reasons, and sort them by column, so that each column's cells are gathered once.
    flat_indices = column_indices.ravel()
    positions = np.flatnonzero(flat_indices >= 0)
    positions = positions[np.argsort(flat_indices[positions], kind="stable")]
    columns, starts = np.unique(flat_indices[positions], return_index=True)
    cells = [
        scored.cells.to_series(scored.source.column_indices[names[column]]).gather(block // reason_count)
        for column, block in zip(columns.tolist(), np.split(positions, starts[1:]), strict=False)
    ]
    reasons = pl.DataFrame(
        {
            "name": pl.Series(names).gather(flat_indices[positions]),
            "cell": pl.concat(cells) if cells else pl.Series(dtype=pl.String),
            "log_odds": log_odds.ravel()[positions],
        }
    )
    value = pl.col("cell").str.strip_chars().str.replace_all(r"\s+", " ").fill_null("missing")
    is_long = value.str.len_chars() > MAX_REASON_VALUE_LENGTH
    value = pl.when(is_long).then(value.str.head(MAX_REASON_VALUE_LENGTH - 1) + "…").otherwise(value)
    hundredths = (pl.col("log_odds").clip(0, MAX_SHOWN_LOG_ODDS) * 100).round().cast(pl.Int64)
    digits = pl.format("{}.{}", hundredths // 100, (hundredths % 100).cast(pl.String).str.zfill(2))
    strength = pl.when(pl.col("log_odds") > MAX_SHOWN_LOG_ODDS).then(pl.lit("∞")).otherwise(digits)
    texts = reasons.select(pl.format("{} = {} (+{})", "name", value, strength)).to_series()
    text_indices = np.full(len(flat_indices), len(texts))
    text_indices[positions] = np.arange(len(positions))
    texts = texts.extend_constant(None, 1)
    return [texts.gather(indices) for indices in text_indices.reshape(-1, reason_count).T.copy()]
