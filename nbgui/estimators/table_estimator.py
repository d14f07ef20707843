"""The table model as a scikit-learn classifier, for data frames, arrays and sparse matrices."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from nbgui.bayes.arrays import Array, FloatArray, IntArray
from nbgui.bayes.likelihoods.categorical import CategoricalLikelihood
from nbgui.bayes.likelihoods.weighted.likelihood import WeightedLikelihood
from nbgui.bayes.posterior import predict_classes
from nbgui.bayes.splits import merge_groups
from nbgui.estimators.sparse import SparseModel
from nbgui.estimators.validation import encode_labels, validate_labels, validate_priors, validate_sample_weight
from nbgui.tables import contributions, training
from nbgui.tables.dataset import Dataset
from nbgui.tables.io.dataframes import align_frame, convert_frame
from nbgui.tables.model import ClassType, RowExplanation, TableModel
from nbgui.tables.persistence import load_model, save_model
from nbgui.tables.preparation import prepare_table_with_classes
from nbgui.tables.read_options import ColumnType, ReadOptions
from nbgui.tables.spec import Priors, TableSpec

CLASS_TYPES: dict[type, ClassType] = {bool: "bool", int: "int", float: "float"}
IMPORTANCE_ROW_COUNT = 1000


class NaiveBayes(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The model of the window and the commands.

    It uses every column of a pandas or polars frame, or of an array. A frame's columns are matched by name, in any
    order, and an array's are called "column 1" and so on. A sparse matrix is taken as word counts or TF-IDF values,
    and gets the text model.

    Parameters
    ----------
    model : {"auto", "gaussian", "kernel", "correlated", "weighted"}, default="auto"
        The kind of model.
    priors : {"observed", "equal"}, dict or array-like, default="observed"
        The class priors, or a weight for each class: by class, or in the order of `classes_`.
    alpha : float, default=1.0
        The pseudo-count added to each category.
    var_smoothing : float, default=0.0
        The fraction of the pooled variance that is added to every variance.
    costs : dict, optional
        The false-negative cost of each class; the others cost 1. Costs change `predict`, and no probability.
    types : dict, optional
        "number", "category", "text", "date" or "choices" for each column whose dtype would mislead.
    kernel : sequence of str, default=()
        Numeric columns that get a kernel density in place of a normal one.
    missing : dict, optional
        For each column, the values that mark a missing value.
    parents : dict, optional
        For a categorical column, the other one that its distribution is conditioned on.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    model_ : str
        The kind of model that was fitted, which is what Auto selected, or "words" for a sparse matrix.
    notes_ : list of str
        The guesses that were made about the data, and the reason for Auto's choice.

    Examples
    --------
    >>> rows = pl.DataFrame({"sky": ["sun", "sun", "rain", "rain"], "wind": [2.0, None, 9.0, 7.5]})
    >>> model = NaiveBayes().fit(rows, ["walk", "walk", "stay", "stay"])
    >>> model.predict_proba(pl.DataFrame({"wind": [None], "sky": ["sun"]})).round(2).tolist()
    [[0.25, 0.75]]
    """

    def __init__(
        self,
        model: str = "auto",
        *,
        priors: str | Mapping[Any, float] | Sequence[float] = "observed",
        alpha: float = 1.0,
        var_smoothing: float = 0.0,
        costs: Mapping[Any, float] | None = None,
        types: Mapping[str, str] | None = None,
        kernel: Sequence[str] = (),
        missing: Mapping[str, Sequence[object]] | None = None,
        parents: Mapping[str, str] | None = None,
    ) -> None:
        self.model = model
        self.priors = priors
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.costs = costs
        self.types = types
        self.kernel = kernel
        self.missing = missing
        self.parents = parents

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the classifier, and warn of any parameter that has no effect on it.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.
        groups : array-like of shape (n_samples,), optional
            The subject of each row. The model then validates its own choices on whole subjects.
        """
        read_options = self._build_read_options()
        dataset = None if issparse(X) else _convert_training_rows(X, read_options)
        classes, class_indices = encode_labels(validate_labels(y, X.shape[0] if dataset is None else dataset.row_count))
        if len(classes) < 2:
            raise ValueError("A classifier needs two classes or more, but y has only one class.")
        weights, class_indices = validate_sample_weight(sample_weight, class_indices, len(classes))
        group_indices = _encode_groups(groups, class_indices)
        class_values = [label.item() if isinstance(label, np.generic) else label for label in classes]
        class_names = list(map(str, class_values))
        spec = self._build_spec(read_options, class_values)

        if dataset is None:
            sparse_model = SparseModel.fit(X, class_indices, weights, group_indices, class_names, spec)
            self._set_fitted_attributes(sparse_model, classes, X.shape[1], None)
            self._importances: FloatArray | None = sparse_model.compute_importances(X)
        else:
            target_name = _choose_target_name(y, dataset)
            table = prepare_table_with_classes(dataset, target_name, class_names, class_indices, weights)
            if group_indices is not None:
                if table.training.groups is not None:
                    group_indices = merge_groups(group_indices, table.training.groups)
                table = replace(table, training=replace(table.training, groups=group_indices))
            model = replace(training.fit(table, spec), class_type=CLASS_TYPES.get(type(class_values[0]), "str"))
            names = dataset.column_names
            self._set_fitted_attributes(model, classes, len(names), names if dataset.detected_options.header else None)
            self.notes_ = [*table.notes, *model.notes]
            self._importances = contributions.compute_importances(model, dataset, IMPORTANCE_ROW_COUNT, weights)
        for name in self._find_unused_parameters():
            warnings.warn(f"{name}={getattr(self, name)!r} has no effect on this {self.model_} model.", stacklevel=2)
        return self

    @property
    def table_model_(self) -> TableModel:
        """The fitted model, as `nbgui.fit` returns it. One fitted on a sparse matrix has none."""
        if not isinstance(self._model, TableModel):
            raise AttributeError("A model fitted on a sparse matrix has no table_model_.")
        return self._model

    @property
    def feature_importances_(self) -> FloatArray:
        """Each column's mean absolute contribution, centered over the classes and normalized to sum to 1.

        The mean is over up to 1,000 training rows or, for a loaded model, over rows generated from its statistics.
        """
        check_is_fitted(self)
        return contributions.compute_importances(self.table_model_) if self._importances is None else self._importances

    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return log P(y | x), of shape (n_samples, n_classes)."""
        rows = self._convert_rows(X)
        return self._model.compute_log_posterior(rows)

    def predict_proba(self, X: Any) -> FloatArray:
        """Return P(y | x), of shape (n_samples, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        """Return the class of each row with the highest probability times cost.

        Without smoothing, a row may be impossible in every class. It then gets the first, as in scikit-learn.
        """
        class_indices = predict_classes(self.predict_log_proba(X), self._model.costs)
        return np.asarray(self.classes_[np.maximum(class_indices, 0)])

    def compute_contributions(self, X: Any) -> tuple[FloatArray, FloatArray]:
        """Decompose each row's scores into an intercept and one contribution per column, following Shapley values.

        The softmax of ``intercept + contributions.sum(axis=2)`` is ``predict_proba(X)``.

        Returns
        -------
        contributions : ndarray of shape (n_samples, n_classes, n_features)
        intercept : ndarray of shape (n_classes,)
        """
        rows = self._convert_rows(X)
        if isinstance(self._model, SparseModel):
            return self._model.compute_contributions(rows), self._model.intercept
        return contributions.compute_contributions(self._model, rows)

    def explain(self, row: Any) -> RowExplanation:
        """Decompose one row's scores into the log prior and the model's own terms. The result prints as a table.

        Parameters
        ----------
        row : dict, pandas Series, list, or table of one row
            A column that a dict omits is missing.
        """
        check_is_fitted(self)
        if isinstance(row, Mapping):
            cells = {str(name): [cell] for name, cell in row.items()}
            missing_cells = {name: [None] for name in contributions.get_column_names(self.table_model_)}
            if cells and not cells.keys() & missing_cells.keys():
                raise ValueError(f"row names none of the model's columns: {', '.join(missing_cells)}.")
            row = pl.DataFrame(missing_cells | cells)
        elif np.ndim(row) == 1:
            row = row.to_frame().T if hasattr(row, "index") and hasattr(row, "to_frame") else [list(row)]
        rows = self._convert_rows(row)
        row_count = rows.row_count if isinstance(rows, Dataset) else rows.shape[0]
        if row_count != 1:
            raise ValueError(f"row must be one row, got {row_count}.")
        if isinstance(self._model, SparseModel):
            return self._model.explain(rows)
        return self._model.explain(self._model.get_row(rows, 0))

    def save(self, path: Path | str) -> None:
        """Save the model as JSON, for `nbgui.load`, the commands and the window, and warn of what it discloses."""
        check_is_fitted(self)
        if isinstance(self._model, SparseModel):
            raise ValueError("A model fitted on a sparse matrix cannot be saved. Fit it on the column of text.")
        for note in save_model(self._model, Path(path)):
            warnings.warn(note, stacklevel=2)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _set_fitted_attributes(
        self, model: TableModel | SparseModel, classes: Array, column_count: int, names: Sequence[str] | None
    ) -> None:
        self._model = model
        self._importances = None
        self.classes_ = classes
        self.model_ = str(model.kind) if isinstance(model, TableModel) else "words"
        self.notes_ = model.notes if isinstance(model, TableModel) else []
        self.n_features_in_ = column_count
        if names is not None:
            self.feature_names_in_ = np.array(names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _find_unused_parameters(self) -> list[str]:
        """Return the names of the parameters that differ from their defaults and cannot affect the fitted model."""
        is_changed = {
            "alpha": self.alpha != 1,
            "var_smoothing": self.var_smoothing != 0,
            "kernel": len(self.kernel) > 0,
        }
        if isinstance(self._model, SparseModel):
            is_changed |= {name: bool(getattr(self, name)) for name in ("types", "missing", "parents")}
            is_changed["model"] = self.model != "auto"
        else:
            classifier = self._model.classifier
            kinds = set(map(type, classifier.likelihoods))
            if CategoricalLikelihood in kinds or self.parents:
                del is_changed["alpha"]
            if WeightedLikelihood not in kinds and len(classifier.statistics.numeric_features):
                del is_changed["var_smoothing"], is_changed["kernel"]
        return [name for name, is_unused in is_changed.items() if is_unused]

    def _build_read_options(self) -> ReadOptions:
        types = {name: ColumnType(column_type) for name, column_type in (self.types or {}).items()}
        missing = {name: tuple(map(str, markers)) for name, markers in (self.missing or {}).items()}
        return ReadOptions(types=types, column_missing=missing)

    def _build_spec(self, read_options: ReadOptions, classes: list[Any]) -> TableSpec:
        class_names = {label: str(label) for label in classes}  # so that the key 1 finds the class 1.0

        def key_by_name(values: Mapping[Any, float]) -> dict[str, float]:
            return {class_names.get(label, str(label)): float(value) for label, value in values.items()}

        priors: Priors
        if isinstance(self.priors, str):
            priors = self.priors  # type: ignore[assignment]  # the spec validates it
        elif isinstance(self.priors, Mapping):
            priors = key_by_name(self.priors)
        else:
            priors = key_by_name(dict(zip(classes, validate_priors(self.priors, len(classes)), strict=True)))
        return TableSpec(read_options).replace_fields(
            model=self.model,
            kernel=self.kernel if isinstance(self.kernel, str) else tuple(self.kernel),
            priors=priors,
            alpha=float(self.alpha),
            var_smoothing=float(self.var_smoothing),
            costs=key_by_name(self.costs or {}),
            parents=dict(self.parents or {}),
        )

    def _convert_rows(self, X: Any) -> Any:
        """Return `X` as the fitted model takes it: an aligned `Dataset`, or a matrix for a sparse model."""
        check_is_fitted(self)
        if isinstance(self._model, SparseModel):
            X = check_array(X, accept_sparse="csr")
        elif not _is_frame(X):
            X = _convert_to_array(X.toarray() if issparse(X) else X)
        has_names = _is_frame(X) and any(isinstance(name, str) for name in X.columns)
        if not (has_names and hasattr(self, "feature_names_in_")) and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but NaiveBayes is expecting {self.n_features_in_} features as input."
            )
        return X if isinstance(self._model, SparseModel) else align_frame(self._model.schema, X)


def load(path: Path | str) -> NaiveBayes:
    """Load a saved table model.

    Parameters
    ----------
    path : Path or str
        A model file from `NaiveBayes.save`, `nbgui train` or the window.

    Returns
    -------
    NaiveBayes
        The fitted classifier.
    """
    model = load_model(Path(path))
    spec = model.spec
    names = contributions.get_column_names(model)
    estimator = NaiveBayes(
        str(spec.model),
        priors=spec.priors,
        alpha=spec.alpha,
        var_smoothing=spec.var_smoothing,
        costs=spec.costs or None,
        types={name: str(column_type) for name, column_type in spec.reading.types.items() if name in names} or None,
        kernel=spec.kernel,
        missing={feature.column_name: feature.missing for feature in model.schema.features if feature.missing} or None,
        parents=spec.parents or None,
    )
    has_names = names != [f"column {number}" for number in range(1, len(names) + 1)]
    estimator._set_fitted_attributes(model, _restore_class_values(model), len(names), names if has_names else None)
    return estimator


def _convert_training_rows(X: Any, options: ReadOptions) -> Dataset:
    dataset = convert_frame(X if _is_frame(X) else _convert_to_array(X), options)
    for name in [*options.types, *options.column_missing]:
        if name not in dataset:
            raise ValueError(f"X has no column {name!r}.")
    return dataset


def _encode_groups(groups: Any, y: IntArray) -> IntArray | None:
    if groups is None:
        return None
    check_consistent_length(groups, y)
    return np.asarray(np.unique(column_or_1d(groups), return_inverse=True)[1])


def _restore_class_values(model: TableModel) -> Array:
    """Return the classes as they were given to `fit` or, for a file's, as pandas would read them: integers or text."""
    if model.class_type == "bool":
        return np.array([name == "True" for name in model.classes])
    are_integers = all(name.removeprefix("-").isdecimal() and name == str(int(name)) for name in model.classes)
    if are_integers and model.class_type in ("int", None):
        return np.array([int(name) for name in model.classes])
    return np.array(model.classes, float if model.class_type == "float" else object)


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and min(X.shape) > 0


def _convert_to_array(X: Any) -> Array:
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.asarray(X, object)  # keeps the numbers in a list of mixed rows
    return np.asarray(check_array(X, dtype=None, ensure_all_finite=False))


def _choose_target_name(y: Any, dataset: Dataset) -> str:
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name else "class"
    while name in dataset:
        name += "_"
    return name
