"""A trained model that knows its columns and classes by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray, compute_log
from nbgui.bayes.classifier import Classifier, ClassifierConfig, ModelKind
from nbgui.bayes.data import Samples
from nbgui.bayes.explanation import Explanation
from nbgui.bayes.likelihoods.base import Likelihood, Smoothing, Term
from nbgui.bayes.likelihoods.categorical import CategoricalLikelihood
from nbgui.bayes.likelihoods.gaussian import GaussianLikelihood
from nbgui.bayes.posterior import predict_classes
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.tables.dataset import UNSEEN, Dataset
from nbgui.tables.naming import format_names
from nbgui.tables.preparation import PreparedTable, extract_samples
from nbgui.tables.read_options import ColumnType
from nbgui.tables.schema import Schema
from nbgui.tables.spec import TableSpec
from nbgui.tables.tokenization import tokenize_documents
lazy from nbgui.bayes.likelihoods.conditional import ConditionalLikelihood, validate_parents
lazy from nbgui.bayes.likelihoods.text import TextLikelihood

MAX_BARE_CODE_LENGTH = 4

ClassType = Literal["str", "int", "float", "bool"]
Cell = float | str | None
Row = Mapping[str, Cell]  # a number, category or text for each feature name; an absent one is missing


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's output for several rows."""

    log_posterior: FloatArray  # (rows, classes)
    predicted: IntArray  # (rows,), after any costs; -1 where every class is impossible
    unusual: BoolArray  # (rows, features)


@dataclass(frozen=True, eq=False)
class RowExplanation(Explanation):
    """One row's score as the model's own terms."""

    sources: Sequence[Term]  # what each term stands for
    predicted: int  # the top class, unless costs favor another class; -1 where every class is impossible
    unusual: Sequence[str]  # features whose values are unlike the predicted class's

    def __str__(self) -> str:
        """Tabulate each class's log prior, terms, log joint and probability."""
        names = ["", "log prior", *self.names, "log p(x, y)", "P(y | x)"]
        numbers = np.column_stack([self.log_prior, self.terms, self.joint, np.exp(self.log_posterior)])
        columns = [[name, *(f"{value:.3f}" for value in row)] for name, row in zip(self.classes, numbers, strict=True)]
        cells = [[name.ljust(max(map(len, names))) for name in names]]
        cells += [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join("  ".join(line) for line in zip(*cells, strict=True))


@dataclass(frozen=True, eq=False)
class TableModel:
    """A classifier with the names of its columns and classes, from `nbgui.fit` or a model file."""

    schema: Schema
    spec: TableSpec
    classifier: Classifier
    class_type: ClassType | None = None  # the classes' Python type, if the model was fitted on arrays

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of every array's class axis."""
        return self.schema.classes

    @property
    def class_titles(self) -> list[str]:
        """The class names as they read alone. Bare codes get the column's name, as in "is_canceled = 1"."""
        has_bare_codes = max(map(len, self.classes)) <= MAX_BARE_CODE_LENGTH
        return [f"{self.schema.label} = {name}" if has_bare_codes else name for name in self.classes]

    @cached_property
    def feature_names(self) -> list[str]:
        """The feature names, in the order of every array's feature axis."""
        return list(self.schema.feature_names)

    @property
    def kind(self) -> ModelKind:
        """The kind of model that was requested, or that Auto selected."""
        return self.classifier.kind

    @property
    def title(self) -> str:
        """The model's display name. One without numeric features is not called Gaussian."""
        types = {feature.type for feature in self.schema.features}
        if types == {ColumnType.TEXT}:
            return "Words"
        if ColumnType.NUMBER not in types and self.kind != ModelKind.WEIGHTED:
            return "Categorical"
        return self.kind.title()

    @property
    def unused_setting_notes(self) -> list[str]:
        """A note if the spec changes settings that have no effect on this model."""
        is_changed = self.spec.kernel or build_smoothing(self.spec) != build_smoothing(TableSpec())
        if self.kind != ModelKind.WEIGHTED or not is_changed:
            return []
        return ["Weighted chooses its own smoothing, so yours, and any kernel columns, apply to the other models only."]

    @property
    def notes(self) -> list[str]:
        """The reason that Auto selected this model, if it did, and the `unused_setting_notes`."""
        return [note for note in (self.classifier.selection_reason, *self.unused_setting_notes) if note]

    @cached_property
    def costs(self) -> FloatArray | None:
        """Each class's false-negative cost; None if the spec gives none."""
        return resolve_class_costs(self.spec, self.classes)

    def apply_hyperparameters(self, spec: TableSpec) -> TableModel:
        """Return the same counts under the priors, smoothing and costs of `spec`."""
        resolve_class_costs(spec, self.classes)  # refuses a cost for a class that does not exist
        classifier = self.classifier.apply_hyperparameters(
            resolve_prior_weights(spec, self.classes), build_smoothing(spec)
        )
        return replace(self, spec=spec, classifier=classifier)

    @cached_property
    def gaussian_model(self) -> TableModel:
        """The Gaussian model of the same rows, computed from the stored statistics. It keeps any parents."""
        statistics = self.classifier.statistics
        likelihoods: list[Likelihood] = [
            likelihood
            for likelihood in self.classifier.likelihoods
            if isinstance(likelihood, ConditionalLikelihood)
            or statistics.text_features & set(likelihood.features.tolist())
        ]
        categorical_features = set(statistics.category_counts).difference(
            *(item.features.tolist() for item in likelihoods)
        )
        if len(statistics.numeric_features):
            likelihoods.append(GaussianLikelihood.from_record(None, statistics.numeric_features, statistics))
        if categorical_features:
            likelihoods.append(
                CategoricalLikelihood.from_record(None, np.array(sorted(categorical_features)), statistics)
            )
        classifier = Classifier(ModelKind.GAUSSIAN, statistics, tuple(likelihoods))
        return replace(self, classifier=classifier).apply_hyperparameters(
            self.spec.replace_fields(model=ModelKind.GAUSSIAN, kernel=())
        )

    @cached_property
    def feature_ranking(self) -> list[int]:
        """The feature indices: text features first, and then the others by descending class separation."""
        statistics = self.classifier.statistics
        by_separation = np.argsort(-statistics.separation, kind="stable").tolist()
        return sorted(by_separation, key=lambda feature: feature not in statistics.text_features)

    def compute_log_posterior(self, dataset: Dataset, progress: ProgressCallback = ignore_progress) -> FloatArray:
        """Compute log P(y | x), of shape (rows, classes), for a data set aligned with the schema."""
        return self.classifier.compute_log_posterior(extract_samples(dataset, self.feature_names), progress=progress)

    def classify_rows(self, dataset: Dataset, progress: ProgressCallback = ignore_progress) -> Predictions:
        """Classify a data set that is aligned with the schema."""
        samples = extract_samples(dataset, self.feature_names)
        log_posterior = self.classifier.compute_log_posterior(samples, progress=progress)
        unusual = self._find_unusual_values(samples, log_posterior)
        return Predictions(log_posterior, predict_classes(log_posterior, self.costs), unusual)

    def _find_unusual_values(self, samples: Samples, scores: FloatArray) -> BoolArray:
        """Mark, as (rows, features), values unlike the top class's, and documents that have no known word."""
        statistics = self.classifier.statistics
        is_unusual = statistics.find_unusual_values(samples.values, predict_classes(scores))
        for feature in statistics.text_features:
            likelihood = self.classifier.get_likelihood(feature)
            assert isinstance(likelihood, TextLikelihood)
            is_unusual[:, feature] = likelihood.find_unknown_documents(samples)
        return is_unusual

    def get_row(self, dataset: Dataset, row_index: int) -> dict[str, Cell]:
        """Return the feature values of one row of the training data, or of an aligned data set."""
        cells: dict[str, Cell] = {}
        for name in self.feature_names:
            column = dataset[name]
            if column.strings is not None:
                cells[name] = column.strings[row_index]
            elif np.isnan(value := float(column.values[row_index])):
                cells[name] = None
            elif column.type == ColumnType.CATEGORY:
                cells[name] = column.categories[int(value)] if value >= 0 else "(not seen in training)"
            else:
                cells[name] = value
        return cells

    def encode_row(self, row: Row) -> Samples:
        """Encode `row` as the classifier's input."""
        statistics = self.classifier.statistics
        cells = list(map(row.get, self.feature_names))
        texts = {}
        for feature in statistics.text_features:
            texts[feature] = tokenize_documents(pl.Series(["" if cells[feature] is None else str(cells[feature])]))
            cells[feature] = None
        for feature in statistics.category_counts:
            if (cell := cells[feature]) is not None:
                categories = self.schema.features[feature].categories
                cells[feature] = categories.index(cell) if cell in categories else UNSEEN
        return Samples(np.array([cells], float), texts)

    def explain(self, row: Row) -> RowExplanation:
        """Decompose the score of `row` into the log prior and the model's own terms."""
        sample = self.encode_row(row)
        sources, terms = self.classifier.compute_log_terms(sample)
        log_prior = compute_log(self.classifier.prior)
        joint = (log_prior + terms.sum(axis=1))[None]
        unusual = np.flatnonzero(self._find_unusual_values(sample, joint)[0])
        return RowExplanation(
            self.classes,
            list(map(self.format_term_name, sources)) if sample.texts else self._static_term_names,
            log_prior,
            terms,
            sources=sources,
            predicted=int(predict_classes(joint, self.costs)[0]),
            unusual=[self.feature_names[feature] for feature in unusual],
        )

    @cached_property
    def _static_term_names(self) -> list[str]:
        """The term names, which are the same for every row if the model has no text feature."""
        return list(map(self.format_term_name, self.classifier.compute_log_terms(self.encode_row({}))[0]))

    def format_term_name(self, term: Term) -> str:
        """Return the display name of `term`."""
        if term.word:
            return f"“{term.word}”"
        if len(term.features) == 1:
            (feature,) = term.features
            name = self.feature_names[feature]
            if term.parent is not None:
                return f"{name} | {self.feature_names[term.parent]}"
            return f"any {name}" if feature in self.classifier.statistics.text_features else name
        return term.name or " × ".join(self.feature_names[feature] for feature in term.features)


def build_engine_settings(table: PreparedTable, spec: TableSpec) -> ClassifierConfig:
    """Convert the names in `spec` to the engine's indices and arrays."""
    kernel_names = {table.dataset.resolve_column_name(name) for name in spec.kernel}
    features = frozenset(index for index, feature in enumerate(table.schema.features) if feature.name in kernel_names)
    prior_weights = resolve_prior_weights(spec, table.schema.classes)
    return ClassifierConfig(
        ModelKind(spec.model), features, prior_weights, build_smoothing(spec), resolve_parents(table, spec)
    )


def resolve_parents(table: PreparedTable, spec: TableSpec) -> dict[int, int]:
    """Return the parent's feature index for each child's, and raise `UserError` unless they form a valid network."""
    names = table.schema.feature_names

    def find_feature(name: str) -> int:
        name = name if name in names else table.dataset.resolve_column_name(name)
        if name == table.schema.label:
            raise UserError(
                f"“{name}” is the class, on which every feature already depends. Parents link two features."
            )
        if name not in names:
            reason = table.excluded_columns.get(name, "it has multiple responses")
            raise UserError(f"“{name}” cannot have or be a parent, because it is not a feature ({reason}).")
        return names.index(name)

    parents = {find_feature(child): find_feature(parent) for child, parent in spec.parents.items()}
    if parents:
        validate_parents(parents, names, table.training.category_sizes)
    return parents


def build_smoothing(spec: TableSpec) -> Smoothing:
    """Return the smoothing hyperparameters of `spec`."""
    return Smoothing(spec.alpha, spec.var_smoothing)


def resolve_prior_weights(spec: TableSpec, classes: Sequence[str]) -> FloatArray | None:
    """Return each class's prior weight, or None for the observed frequencies."""
    if isinstance(spec.priors, str):
        return np.ones(len(classes)) if spec.priors == "equal" else None
    weights = _match_class_names(spec.priors, classes, "prior")
    if unnamed := [name for name in classes if name not in weights]:
        raise UserError(f"Every class needs a prior, and {format_names(unnamed)} has none.")
    return np.array([weights[name] for name in classes], float)


def resolve_class_costs(spec: TableSpec, classes: Sequence[str]) -> FloatArray | None:
    """Return each class's false-negative cost, or None if `spec` gives none."""
    costs = _match_class_names(spec.costs, classes, "cost")
    return np.array([costs.get(name, 1) for name in classes], float) if costs else None


def _match_class_names(values: Mapping[str, float], classes: Sequence[str], setting: str) -> dict[str, float]:
    """Key `values` by exact class names. Letter case matters only where it distinguishes two classes."""
    matched_values = {}
    for name, value in values.items():
        matches = [name] if name in classes else [other for other in classes if other.casefold() == name.casefold()]
        if len(matches) != 1:
            raise UserError(f"There is a {setting} for “{name}”, but the classes are {format_names(classes)}.")
        matched_values[matches[0]] = value
    return matched_values
