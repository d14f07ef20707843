"""scikit-learn's logistic regression and boosted trees, as references on a table's own splits."""

import warnings
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from sklearn.compose import make_column_transformer
lazy from sklearn.ensemble import HistGradientBoostingClassifier
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.feature_extraction.text import TfidfTransformer
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from nbgui.bayes.arrays import FloatArray, IntArray, compute_log
from nbgui.bayes.data import TrainingSet
from nbgui.bayes.model_selection import CrossValidator, Fold, evaluate_folds
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.tables.model import resolve_class_costs
from nbgui.tables.preparation import PreparedTable
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import TableEvaluation

LOGISTIC_REGRESSION = "Logistic regression"
BOOSTED_TREES = "Boosted trees"
REFERENCE_NAMES = (LOGISTIC_REGRESSION, BOOSTED_TREES)
MAX_ITERATIONS = 500
MAX_TREE_CATEGORIES = 254  # the trees' limit
MAX_TREE_TERMS = 300  # the trees need dense input
MIN_EARLY_STOPPING_ROWS = 10_000


def evaluate_reference(
    name: str, table: PreparedTable, spec: TableSpec, progress: ProgressCallback = ignore_progress
) -> TableEvaluation:
    """Score the reference called `name`, with scikit-learn's default settings, on the splits that `spec` gives.

    The costs of `spec` apply, but not its priors or smoothing.
    """
    if name not in REFERENCE_NAMES:
        raise UserError(f"name must be one of {', '.join(REFERENCE_NAMES)}, got {name!r}.")
    costs = resolve_class_costs(spec, table.schema.classes)

    def predict_fold(fold: Fold, _progress: ProgressCallback) -> FloatArray:
        return _fit_and_predict(name, fold.training, fold.test_rows, spec.splits.seed)

    evaluation = evaluate_folds(CrossValidator(table.training, spec.splits, table.times), predict_fold, progress)
    return TableEvaluation.from_evaluation(evaluation.with_costs(costs), table)


def _fit_and_predict(name: str, training: TrainingSet, test_rows: IntArray, seed: int) -> FloatArray:
    """Return the log-posteriors of `test_rows`, of shape (rows, classes)."""
    rows = training.rows
    y = training.y[rows]
    probabilities = np.zeros((len(test_rows), training.class_count))
    classes, class_sizes = np.unique(y, return_counts=True)
    if len(classes) == 1:
        probabilities[:, classes] = 1
        return compute_log(probabilities)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if name == LOGISTIC_REGRESSION:
            train_input, test_input = _encode_for_regression(training, test_rows)
            estimator = LogisticRegression(max_iter=MAX_ITERATIONS)
        else:
            train_input, test_input, category_count = _encode_for_trees(training, test_rows)
            estimator = HistGradientBoostingClassifier(
                categorical_features=list(range(category_count)) or None,
                # Its validation split needs two rows of each class.
                early_stopping=bool(len(rows) > MIN_EARLY_STOPPING_ROWS and class_sizes.min() > 1),
                random_state=seed % 2**32,
            )
        estimator.fit(train_input, y, sample_weight=None if training.weights is None else training.weights[rows])
    probabilities[:, classes] = estimator.predict_proba(test_input)
    return compute_log(probabilities)


def _encode_for_regression(training: TrainingSet, test_rows: IntArray) -> tuple[Any, Any]:
    """Encode both parts: numbers imputed and standardized, categories one-hot, and text as TF-IDF."""
    imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
    transformer = make_column_transformer(
        (make_pipeline(imputer, StandardScaler()), _list_numeric_features(training)),
        (OneHotEncoder(handle_unknown="ignore"), np.flatnonzero(training.category_sizes)),
    )
    values = training.samples.values
    train_blocks = [transformer.fit_transform(values[training.rows])]
    test_blocks = [transformer.transform(values[test_rows])]
    if not training.samples.texts:
        return train_blocks[0], test_blocks[0]
    for documents in training.samples.texts.values():
        matrix = documents.presence
        weighting = TfidfTransformer().fit(matrix[training.rows])
        train_blocks.append(weighting.transform(matrix[training.rows]))
        test_blocks.append(weighting.transform(matrix[test_rows]))
    return sparse.hstack(train_blocks, "csr"), sparse.hstack(test_blocks, "csr")


def _encode_for_trees(training: TrainingSet, test_rows: IntArray) -> tuple[FloatArray, FloatArray, int]:
    """Encode both parts as categories, numbers and the most frequent terms, and count the categorical columns."""
    categorical_features = np.flatnonzero(training.category_sizes)
    encoder = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=MAX_TREE_CATEGORIES
    )
    transformer = make_column_transformer(
        (encoder, categorical_features), ("passthrough", _list_numeric_features(training))
    )
    values = training.samples.values
    train_blocks = [transformer.fit_transform(values[training.rows])]
    test_blocks = [transformer.transform(values[test_rows])]
    for documents in training.samples.texts.values():
        matrix = documents.presence
        frequent_terms = np.argsort(-matrix[training.rows].sum(axis=0), kind="stable")[:MAX_TREE_TERMS]
        train_blocks.append(matrix[training.rows][:, frequent_terms].toarray())
        test_blocks.append(matrix[test_rows][:, frequent_terms].toarray())
    return np.hstack(train_blocks), np.hstack(test_blocks), len(categorical_features)


def _list_numeric_features(training: TrainingSet) -> list[int]:
    sizes = training.category_sizes
    return [feature for feature, size in enumerate(sizes) if not size and feature not in training.samples.texts]
