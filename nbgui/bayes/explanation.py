"""The decomposition of one sample's score into a prior and terms, for any model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbgui.bayes.arrays import FloatArray
from nbgui.bayes.posterior import compute_log_evidence, compute_log_posterior, find_tied_classes, subtract_logs


@dataclass(frozen=True, eq=False)
class Explanation:
    """Bayes' rule for one sample: each class's log joint probability is its log prior plus its terms.

    Attributes
    ----------
    classes : sequence of str
        The class names.
    names : sequence of str
        The name of each term.
    log_prior : ndarray of shape (classes,)
    terms : ndarray of shape (classes, terms)
        The log-likelihood terms.
    """

    classes: Sequence[str]
    names: Sequence[str]
    log_prior: FloatArray
    terms: FloatArray

    @cached_property
    def joint(self) -> FloatArray:
        """The value of log p(x, y) for each class."""
        return np.asarray(self.log_prior + self.terms.sum(axis=1))

    @cached_property
    def log_posterior(self) -> FloatArray:
        """The value of log P(y | x) for each class."""
        return compute_log_posterior(self.joint)

    @property
    def log_evidence(self) -> float:
        """The value of log p(x)."""
        return float(compute_log_evidence(self.joint))

    @property
    def is_possible(self) -> bool:
        """Whether any class has a nonzero probability. Without smoothing, unseen values can rule out all of them."""
        return bool(np.isfinite(self.joint).any())

    @property
    def top_class(self) -> int:
        """The index of the most probable class."""
        return int(self.joint.argmax())

    @property
    def tied_classes(self) -> list[int]:
        """The indices of all classes that have the highest probability. It is empty if every class is ruled out."""
        return [int(class_index) for class_index in np.flatnonzero(find_tied_classes(self.joint))]

    @property
    def is_tie(self) -> bool:
        """Whether several classes have the highest probability."""
        return len(self.tied_classes) > 1

    @property
    def ranking(self) -> list[int]:
        """The class indices by descending probability."""
        return [int(class_index) for class_index in np.argsort(-self.joint, kind="stable")]

    def get_contrast_class(self, requested_class: int | None = None) -> int:
        """Return `requested_class`, or the second most probable class if that is None or the top class."""
        return self.ranking[1] if requested_class is None or requested_class == self.top_class else requested_class

    def compute_float32_product(self) -> FloatArray:
        """Return p(x, y) as a product of float32 probabilities, which demonstrates underflow."""
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            factors = np.exp(np.column_stack([self.log_prior, self.terms])).astype(np.float32)
            return np.asarray(np.nan_to_num(np.cumprod(factors, axis=1)[:, -1], posinf=np.inf))

    def compute_log_odds(self, contrast_class: int) -> tuple[float, FloatArray]:
        """Return the prior's and each term's part of the log-odds of the top class against `contrast_class`."""
        prior_log_odds = subtract_logs(self.log_prior[self.top_class], self.log_prior[contrast_class])
        return float(prior_log_odds), subtract_logs(self.terms[self.top_class], self.terms[contrast_class])

    def compute_displayed_log_odds(self, contrast_class: int, decimals: int) -> float:
        """Return the difference of the two classes' log-posteriors after each is rounded to `decimals`."""
        top = round(float(self.log_posterior[self.top_class]), decimals)
        contrast = round(float(self.log_posterior[contrast_class]), decimals)
        return round(top - contrast, decimals) if top != contrast else 0.0


def round_preserving_sum(parts: FloatArray, total: float, decimals: int) -> FloatArray:
    """Round `parts` to `decimals` so that they sum to `total`, by the largest remainder method.

    A part that is exactly 0, such as the term of a missing value, stays 0.
    """
    if not (np.isfinite(parts).all() and np.isfinite(total)):
        return np.round(parts, decimals)
    scaled = parts * 10**decimals
    rounded = np.round(scaled)
    deficit = round(total * 10**decimals - rounded.sum())
    step = np.sign(deficit)
    order = np.argsort(np.where(parts == 0, np.inf, (rounded - scaled) * step), kind="stable")
    rounded[order[: abs(deficit)]] += step
    return np.asarray(rounded / 10**decimals + 0.0)  # adding 0.0 turns -0.0 into 0.0
