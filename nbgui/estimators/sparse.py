"""The text model over a sparse matrix whose columns are terms, as scikit-learn's vectorizers produce."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, eye_array
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_array, check_non_negative

from nbgui.bayes.arrays import FloatArray, IntArray, compute_log, divide_safely
from nbgui.bayes.data import Samples, TrainingSet
from nbgui.bayes.documents import make_term_hashes
from nbgui.bayes.likelihoods.base import Term
from nbgui.bayes.likelihoods.text_training import Corpus, FeatureKind, FeatureScores, fit_feature_scores
from nbgui.bayes.posterior import compute_log_posterior, predict_classes
from nbgui.progress import ignore_progress
from nbgui.tables.model import RowExplanation, resolve_class_costs, resolve_prior_weights
from nbgui.tables.spec import TableSpec


@dataclass(frozen=True, eq=False)
class SparseModel:
    """A row scores the log prior and an offset, plus each column's score times its value in the row at unit length."""

    classes: Sequence[str]
    log_prior: FloatArray
    costs: FloatArray | None
    feature_scores: FeatureScores

    @classmethod
    def fit(
        cls,
        X: Any,
        y: IntArray,
        weights: FloatArray | None,
        groups: IntArray | None,
        classes: Sequence[str],
        spec: TableSpec,
    ) -> Self:
        """Fit the model on the sparse matrix `X`, with the priors and costs of `spec`."""
        values = _normalize_rows(X).astype(np.float32)
        check_non_negative(values, "NaiveBayes with a sparse matrix")
        column_count = values.shape[1]
        corpus = Corpus(
            presence=(values > 0).astype(np.float32),
            get_values=values.__getitem__,
            row_hashes=values @ make_term_hashes(column_count),
            term_features=eye_array(column_count, dtype=np.float32, format="csr"),
            feature_kinds=np.full(column_count, FeatureKind.WORD),
        )
        training = TrainingSet(Samples(np.empty((len(y), 0))), y, len(classes), (), weights, groups)
        prior_weights = resolve_prior_weights(spec, classes)
        if prior_weights is None:
            prior_weights = training.class_totals
        log_prior = compute_log(prior_weights / prior_weights.sum())
        feature_scores = fit_feature_scores(corpus, training, ignore_progress)
        return cls(classes, log_prior, resolve_class_costs(spec, classes), feature_scores)

    @property
    def intercept(self) -> FloatArray:
        """The score of an empty row, of shape (classes,)."""
        return self.log_prior + self.feature_scores.offset

    def compute_log_posterior(self, X: Any) -> FloatArray:
        """Return log P(y | x), of shape (rows, classes)."""
        values = _normalize_rows(X)[:, self.feature_scores.feature_indices]
        return compute_log_posterior(self.intercept + values @ self.feature_scores.scores)

    def compute_contributions(self, X: Any) -> FloatArray:
        """Return each column's part of each score, as a dense array of shape (rows, classes, columns)."""
        values = _normalize_rows(X)
        scores = np.zeros((len(self.classes), values.shape[1]))
        scores[:, self.feature_scores.feature_indices] = self.feature_scores.scores.T
        return np.asarray(values.toarray()[:, None] * scores)

    def compute_importances(self, X: Any) -> FloatArray:
        """Return each column's mean absolute contribution, centered over the classes and normalized to sum to 1."""
        scores = self.feature_scores.scores
        magnitudes = np.zeros(X.shape[1])
        magnitudes[self.feature_scores.feature_indices] = np.abs(scores.T - scores.mean(axis=1)).sum(axis=0)
        magnitudes *= _normalize_rows(X).sum(axis=0)
        return divide_safely(magnitudes, magnitudes.sum(), 1 / len(magnitudes))

    def explain(self, row: Any) -> RowExplanation:
        """Decompose the score of a one-row matrix into the log prior, the offset and its nonzero columns."""
        columns = _normalize_rows(row).indices.tolist()
        terms = np.column_stack([self.feature_scores.offset, self.compute_contributions(row)[0][:, columns]])
        return RowExplanation(
            self.classes,
            ["intercept", *(f"column {column + 1}" for column in columns)],
            self.log_prior,
            terms,
            sources=[Term((), "intercept"), *(Term((column,)) for column in columns)],
            predicted=int(predict_classes(self.compute_log_posterior(row), self.costs)[0]),
            unusual=[],
        )


def _normalize_rows(X: Any) -> csr_array:
    """Return a copy of `X` in canonical sparse form, with rows of unit Euclidean length."""
    values = csr_array(check_array(X, accept_sparse="csr", dtype=float, copy=True))
    values.sum_duplicates()
    values.eliminate_zeros()
    return csr_array(normalize(values, copy=False))
