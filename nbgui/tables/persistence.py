"""Save and load table models, as JSON that holds statistics and no rows. docs/formats.md describes it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from nbgui.bayes.classifier import Classifier, ModelKind
from nbgui.bayes.likelihoods import get_likelihood_class
from nbgui.bayes.likelihoods.base import Likelihood, validate_array
from nbgui.bayes.statistics import Moments, SufficientStatistics
from nbgui.errors import UserError
from nbgui.paths import write_atomically
from nbgui.serialization import (
    Count,
    NonNegativeFloat,
    Record,
    detect_format,
    get_format_version,
    make_corrupt_file_error,
    read_json,
    validate_content,
    write_json,
)
from nbgui.tables.model import ClassType, TableModel
from nbgui.tables.naming import format_names
from nbgui.tables.read_options import ColumnType
from nbgui.tables.schema import Schema
from nbgui.tables.spec import TableSpec

MODEL_FORMAT = "nbgui table model"
MODEL_VERSION = 3  # version 2 is a subset
MAX_MODEL_BYTES = 2**30
MOMENT_KEYS = ("count", "mean", "squares", "low", "high", "at_low", "at_high")  # stored keys, in the order of `Moments`
MAX_DISCLOSED_ROWS = 3  # the minimum, maximum and mean of so few values determine them


class TextSummary(Record, frozen=True, tag="text"):
    """The summary of a text feature, which is empty: its words are in its likelihood."""


class CategorySummary(Record, frozen=True, tag="category"):
    """The summary of a categorical feature."""

    counts: list[list[NonNegativeFloat]]  # (classes, categories)


class NumberSummary(Record, frozen=True, tag="number"):
    """The summary of a numeric feature, by class. `low` and `high` are null for a class without values."""

    count: list[NonNegativeFloat]
    mean: list[float]
    squares: list[NonNegativeFloat]
    low: list[float | None]
    high: list[float | None]
    at_low: list[NonNegativeFloat]
    at_high: list[NonNegativeFloat]


FeatureSummary = NumberSummary | CategorySummary | TextSummary


class StoredLikelihood(Record, frozen=True):
    """A likelihood's registered name, its feature indices, and its own record."""

    name: str
    features: list[Count]
    data: Any = None


class StoredModel(Record, frozen=True):
    """The content of a model file."""

    format: str
    version: int
    model: ModelKind
    reason: str
    spec: TableSpec
    schema: Schema
    rows: list[NonNegativeFloat]
    summaries: list[FeatureSummary]
    likelihoods: list[StoredLikelihood]
    class_type: ClassType | None = None


def save_model(model: TableModel, path: Path, inputs: Iterable[Path] = ()) -> list[str]:
    """Write `model` to `path`, and return the notes of `list_disclosures`, which the caller must show."""
    classifier = model.classifier
    stored = StoredModel(
        MODEL_FORMAT,
        MODEL_VERSION,
        classifier.kind,
        classifier.selection_reason,
        model.spec,
        model.schema,
        classifier.statistics.class_totals.tolist(),
        [_summarize_feature(classifier.statistics, feature) for feature in range(classifier.statistics.feature_count)],
        [StoredLikelihood(item.name, item.features.tolist(), item.to_record()) for item in classifier.likelihoods],
        model.class_type,
    )
    with write_atomically(path, inputs=inputs) as temporary_path:
        write_json(temporary_path, stored, indent=0)
    return list_disclosures(model)


def list_disclosures(model: TableModel) -> list[str]:
    """Describe what the saved model would disclose about individual training rows."""
    statistics = model.classifier.statistics
    notes = []
    counts = np.column_stack([statistics.class_totals, statistics.moments.count[:, statistics.numeric_features]])
    is_disclosed = ((counts > 0) & (counts <= MAX_DISCLOSED_ROWS)).any(axis=1)
    if is_disclosed.any():
        names = format_names([model.classes[index] for index in np.flatnonzero(is_disclosed)], 3)
        notes.append(f"The saved model gives away the values of single rows of {names}, which has so few.")
    rare_value_features = [
        model.feature_names[index]
        for index, table in statistics.category_counts.items()
        if (table.sum(axis=0) == 1).any()
    ]
    if rare_value_features:
        notes.append(
            f"The saved model holds values of {format_names(rare_value_features, 3)} that only one row has, "
            "with that row's class."
        )
    if statistics.text_features:
        notes.append(
            "The saved model holds words and word pairs from the messages, but none that only one message had."
        )
    return notes


def _summarize_feature(statistics: SufficientStatistics, feature: int) -> FeatureSummary:
    if feature in statistics.text_features:
        return TextSummary()
    if feature in statistics.category_counts:
        return CategorySummary(statistics.category_counts[feature].tolist())
    return NumberSummary(*(array[:, feature].tolist() for array in statistics.moments.arrays))


def is_model_file(path: Path) -> bool:
    """Return whether `path` holds a saved table model of any version."""
    return detect_format(path) == MODEL_FORMAT


def load_model(path: Path) -> TableModel:
    """Read and validate a model file of any released version."""
    content = read_json(path, MODEL_FORMAT, MAX_MODEL_BYTES)
    if get_format_version(path.name, content, MODEL_FORMAT, MODEL_VERSION) == 1:
        content = migrate_version_1(path.name, content)
    stored = validate_content(path.name, content, StoredModel)
    try:
        with np.errstate(all="raise", under="ignore"):
            model = _build_model(stored)
            _check_probabilities(model)
    except (ValueError, ArithmeticError) as error:  # UserError is one of them
        raise make_corrupt_file_error(path.name, error) from None
    return model


def _build_model(stored: StoredModel) -> TableModel:
    schema = stored.schema
    _check_names("classes", schema.classes, min_count=2)
    _check_names("features", [feature.name for feature in schema.features], min_count=1)
    statistics = _build_statistics(stored)
    covered_features = sorted(feature for likelihood in stored.likelihoods for feature in likelihood.features)
    if covered_features != list(range(statistics.feature_count)):
        raise ValueError("`likelihoods` should cover every feature once")
    likelihoods = tuple(_build_likelihood(likelihood, statistics) for likelihood in stored.likelihoods)
    classifier = Classifier(stored.model, statistics, likelihoods, stored.reason)
    return TableModel(schema, stored.spec, classifier, stored.class_type).apply_hyperparameters(stored.spec)


def _check_names(field: str, names: Iterable[str], min_count: int) -> None:
    names = list(names)
    if len(set(names)) != len(names) or len(names) < min_count:
        raise ValueError(f"`{field}` should hold {min_count} or more different names")


def _build_statistics(stored: StoredModel) -> SufficientStatistics:
    features = stored.schema.features
    class_count = len(stored.schema.classes)
    class_totals = validate_array("rows", stored.rows, class_count)
    if not class_totals.any():
        raise ValueError("`rows` should not all be 0")
    if [feature.type for feature in features] != [summary.__struct_config__.tag for summary in stored.summaries]:
        raise ValueError("`summaries` should have one entry for each feature, of that feature's type")
    category_counts = {}
    numeric_summaries = {}
    for index, (feature, summary) in enumerate(zip(features, stored.summaries, strict=True)):
        if isinstance(summary, CategorySummary):
            _check_names(f"categories of {feature.name}", feature.categories, min_count=1)
            shape = (class_count, len(feature.categories))
            category_counts[index] = validate_array(f"counts of {feature.name}", summary.counts, *shape)
        elif isinstance(summary, NumberSummary):
            numeric_summaries[index] = msgspec.structs.astuple(summary)
            for key, values in zip(MOMENT_KEYS, numeric_summaries[index], strict=True):
                if len(values) != class_count:
                    raise ValueError(f"`{key} of {feature.name}` should hold {class_count} numbers, got {len(values)}")
    arrays = np.zeros((len(MOMENT_KEYS), class_count, len(features)))
    if numeric_summaries:  # JSON has no NaN, so each one here is a null
        numbers = np.nan_to_num(np.array(list(numeric_summaries.values()), float))
        arrays[:, :, list(numeric_summaries)] = numbers.transpose(1, 2, 0)
    moments = Moments(*arrays)
    if (moments.minimum > moments.maximum).any():
        raise ValueError("`low` should not be above `high`")
    moments.minimum[moments.count == 0] = np.inf
    moments.maximum[moments.count == 0] = -np.inf
    text_features = frozenset(index for index, feature in enumerate(features) if feature.type == ColumnType.TEXT)
    return SufficientStatistics(class_totals, moments, category_counts, text_features)


def _build_likelihood(stored: StoredLikelihood, statistics: SufficientStatistics) -> Likelihood:
    likelihood = get_likelihood_class(stored.name)
    if not stored.features or stored.features != sorted(stored.features):
        raise ValueError(f"`features` of the {stored.name} likelihood should ascend, and not be empty")
    try:
        return likelihood.from_record(stored.data, np.array(stored.features), statistics)
    except (ValueError, msgspec.ValidationError) as error:
        raise UserError(f"in the {stored.name} likelihood, {error}") from None


def _check_probabilities(model: TableModel) -> None:
    """Score one row, since numbers that are each in range may still define no distribution."""
    statistics = model.classifier.statistics
    row = {model.feature_names[index]: float(statistics.ranges[index, 0]) for index in statistics.numeric_features}
    if np.isnan(model.explain(row).joint).any() or np.isnan(statistics.separation).any():
        raise ValueError("its numbers give no probabilities")


class _FeatureV1(Record, frozen=True):
    name: str
    categories: list[str] = []
    counts: list[list[NonNegativeFloat]] = []
    count: list[NonNegativeFloat] = []
    mean: list[float] = []
    squares: list[NonNegativeFloat] = []
    low: list[float | None] = []
    high: list[float | None] = []
    at_low: list[NonNegativeFloat] = []
    at_high: list[NonNegativeFloat] = []
    grid: list[list[NonNegativeFloat]] | None = None


class _ModelV1(Record, frozen=True):
    format: str
    version: int
    model: Literal["gaussian", "kernel", "correlated"]
    label: str
    classes: list[str]
    rows: list[NonNegativeFloat]
    columns: list[str]
    priors: Literal["observed", "equal"] | list[NonNegativeFloat]
    alpha: NonNegativeFloat
    widening: NonNegativeFloat
    features: list[_FeatureV1]
    pooling: float | None = None
    damping: float | None = None
    correlations: list[list[float]] | None = None


def migrate_version_1(name: str, content: object) -> dict[str, Any]:
    """Convert the `content` of the version 1 file called `name` to that of version 2."""
    stored = validate_content(name, content, _ModelV1)
    features = [
        {"name": feature.name, "type": "category" if feature.categories else "number", "categories": feature.categories}
        for feature in stored.features
    ]
    return {
        "format": stored.format,
        "version": 2,
        "model": stored.model,
        "reason": "",
        "spec": {
            "label": stored.label,
            "model": stored.model,
            "kernel": [
                feature.name for feature in stored.features if feature.grid is not None and stored.model != "kernel"
            ],
            "priors": _migrate_priors(name, stored),
            "alpha": stored.alpha,
            "var_smoothing": stored.widening,
        },
        "schema": {"label": stored.label, "classes": stored.classes, "features": features, "columns": stored.columns},
        "rows": stored.rows,
        "summaries": [_migrate_summary(feature) for feature in stored.features],
        "likelihoods": [likelihood for likelihood in _migrate_likelihoods(stored) if likelihood["features"]],
    }


def _migrate_priors(name: str, stored: _ModelV1) -> str | dict[str, float]:
    if isinstance(stored.priors, str):
        return stored.priors
    if len(stored.priors) != len(stored.classes):
        raise make_corrupt_file_error(name, "`priors` should hold one number for each class")
    # Version 1 took weights that were all zero for the observed frequencies.
    return dict(zip(stored.classes, stored.priors, strict=True)) if any(stored.priors) else "observed"


def _migrate_summary(feature: _FeatureV1) -> dict[str, Any]:
    if feature.categories:
        return {"type": "category", "counts": feature.counts}
    return {"type": "number", **{name: getattr(feature, name) for name in MOMENT_KEYS}}


def _migrate_likelihoods(stored: _ModelV1) -> list[dict[str, Any]]:
    categorical = [index for index, feature in enumerate(stored.features) if feature.categories]
    kernel = [index for index, feature in enumerate(stored.features) if feature.grid is not None]
    normal = [index for index, feature in enumerate(stored.features) if feature.grid is None and not feature.categories]
    numbers: dict[str, Any] = {"name": "gaussian", "features": normal}
    if stored.model == "correlated":
        data = {"pooling": stored.pooling, "shrinkage": stored.damping, "correlations": stored.correlations}
        numbers = {"name": "correlated", "features": normal, "data": data}
    return [
        numbers,
        {"name": "kernel", "features": kernel, "data": {"grids": [stored.features[index].grid for index in kernel]}},
        {"name": "categorical", "features": categorical},
    ]
