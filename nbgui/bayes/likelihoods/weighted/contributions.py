"""Weighted's score as one contribution per column, following Shapley values.

Column terms and the linear discriminant are additive already. A pair's term has exact two-player Shapley values, given
the two columns' marginal distributions. A quadratic discriminant's are its gradients integrated from baseline rows,
which is exact for one normal distribution per class. Everything follows from the stored model, without training rows.
"""

from dataclasses import replace

import numpy as np

from nbgui.bayes.arrays import Array, FloatArray, IntArray, divide_safely
from nbgui.bayes.likelihoods.weighted.binning import MAX_KNOTS, BinnedValues
from nbgui.bayes.likelihoods.weighted.correlations import INDICATOR_SCALE, MAX_SCORE_DEFICIT, Discriminant, clip_scores
from nbgui.bayes.likelihoods.weighted.discriminants import QuadraticDiscriminant
from nbgui.bayes.likelihoods.weighted.pairs import LEVEL_COUNT, PairTerms, map_bins_to_levels
from nbgui.bayes.likelihoods.weighted.scorer import Scorer

MAX_CLASS_BASELINES = 3
INTEGRATION_STEP_COUNT = 8
STEPS = ((np.arange(INTEGRATION_STEP_COUNT) + 0.5) / INTEGRATION_STEP_COUNT)[:, None]  # from a baseline to a row


def compute_weighted_contributions(scorer: Scorer, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return (rows, classes, columns) contributions and a (classes,) intercept that sum to the scores of `values`.

    `values` has shape (columns, rows).
    """
    weights = scorer.weights
    binned = scorer.columns.bins.transform(values)
    terms = scorer.compute_terms(values)
    contributions = terms.columns * (weights.columns - weights.overlap)[:, None, None]  # (columns, rows, classes)

    levels = map_bins_to_levels(scorer.columns).take(binned.nearest_bins)
    _add_pair_contributions(contributions, scorer.pairs, terms.pairs, weights.pairs, levels)
    intercept = weights.offsets.copy()
    inputs = scorer.correlations.encoder.transform(binned)
    for discriminant, weight in zip(scorer.correlations.discriminants, weights.discriminants, strict=True):
        columns, parts, baseline_terms = _compute_discriminant_contributions(scorer, discriminant, inputs)
        contributions[columns] += weight * parts
        intercept += weight * baseline_terms

    # Values not seen in training attenuate the discriminants and offsets, so their columns account for the remainder.
    scores = np.tensordot(weights.columns, terms.columns, 1) + np.tensordot(weights.pairs, terms.pairs, 1)
    is_unseen = ~scorer.columns.is_seen.take(binned.lower_bins)
    _add_remainder(contributions, scores + terms.correlations + terms.offsets - intercept, is_unseen)
    return contributions.transpose(1, 2, 0), intercept


def _add_remainder(contributions: FloatArray, totals: FloatArray, proportions: Array) -> None:
    """Make (columns, rows, classes) `contributions` sum to `totals`, by changes in (columns, rows) `proportions`."""
    fractions = divide_safely(proportions, proportions.sum(axis=0), 1 / len(contributions))
    contributions += fractions[..., None] * (totals - contributions.sum(axis=0))


def _add_pair_contributions(
    contributions: FloatArray, pairs: PairTerms, terms: FloatArray, weights: FloatArray, levels: IntArray
) -> None:
    """Split each pair's term f: each column gets half of f plus its own mean effect minus the other's."""
    tables = pairs.log_ratios.reshape(len(pairs), LEVEL_COUNT, LEVEL_COUNT, contributions.shape[2])
    cell_counts = pairs.counts.sum(axis=0, dtype=float)
    for (first, second), table, counts, term, weight in zip(
        pairs.column_pairs, tables, cell_counts, terms, weights, strict=True
    ):
        first_effects = np.einsum("abc,b->ac", table, divide_safely(counts.sum(axis=0), counts.sum()))
        second_effects = np.einsum("abc,a->bc", table, divide_safely(counts.sum(axis=1), counts.sum()))
        difference = first_effects.take(levels[first], axis=0) - second_effects.take(levels[second], axis=0)
        contributions[first] += weight / 2 * (term + difference)
        contributions[second] += weight / 2 * (term - difference)


def _compute_discriminant_contributions(
    scorer: Scorer, discriminant: Discriminant, inputs: FloatArray
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return a discriminant's columns, their (columns, rows, classes) contributions, and its mean baseline terms."""
    baselines, fractions = _compute_baselines(scorer)
    baseline_scores = discriminant.compute_scores(baselines)
    parts_by_baseline = []
    for baseline, scores, fraction in zip(baselines, baseline_scores, fractions, strict=True):
        columns, parts = _compute_unclipped_contributions(discriminant, scorer, inputs, baseline)
        parts -= np.einsum("jrc->jr", parts)[..., None] / len(scores)
        parts *= (fraction * _estimate_unclipped_fraction(scores, parts))[:, None]
        parts_by_baseline.append(parts)
    parts = np.sum(parts_by_baseline, axis=0)

    # Clipping is a second-order effect of the large linear parts. A quadratic form's columns all interact.
    is_quadratic = isinstance(discriminant, QuadraticDiscriminant)
    proportions = np.ones(parts.shape[:2]) if is_quadratic else np.einsum("jrc,jrc->jr", parts, parts)
    baseline_terms = fractions @ clip_scores(baseline_scores)
    _add_remainder(parts, clip_scores(discriminant.compute_scores(inputs)) - baseline_terms, proportions)
    return columns, parts, baseline_terms


def _compute_baselines(scorer: Scorer) -> tuple[FloatArray, FloatArray]:
    """Return (baselines, inputs) rows that represent the training data, and the fraction that each represents.

    They are the class means if there are few classes, and otherwise the overall mean, which is zero.
    """
    encoder = scorer.correlations.encoder
    columns = scorer.columns
    if len(columns.counts) > MAX_CLASS_BASELINES:
        return np.zeros((1, len(encoder))), np.ones(1)
    frequencies = divide_safely(columns.counts, columns.class_totals)
    knot_bins = np.repeat(columns.bins.missing_bins[:, None], MAX_KNOTS, axis=1)
    knot_bins[columns.bins.is_numeric] = columns.bins.knot_bins
    knot_scores = encoder.transform(BinnedValues(knot_bins, np.zeros(knot_bins.shape)))[
        :, : len(encoder.numeric_columns)
    ]
    scores = np.einsum("cjk,kj->cj", frequencies[:, knot_bins[encoder.numeric_columns]], knot_scores)
    indicators = INDICATOR_SCALE * (frequencies - columns.bin_totals / columns.row_count)[:, encoder.indicator_bins]
    return np.hstack([scores, indicators]), columns.class_totals[:, 0] / columns.row_count


def _estimate_unclipped_fraction(baseline_scores: FloatArray, parts: FloatArray) -> FloatArray:
    """Return, for each row, how often a column's change escapes the clipping of scores when columns change one by one.

    In random order, the margin between the two best classes is a random walk from the baseline's to the row's.
    """
    change = parts.sum(axis=0)
    ranking = np.argsort(-(baseline_scores + change), axis=1)[:, :2]
    starts = np.diff(baseline_scores[ranking])[:, 0]
    margins = np.abs(starts + STEPS * np.diff(np.take_along_axis(change, ranking, axis=1))[:, 0])
    deviations = np.sqrt(4 * STEPS * (1 - STEPS) * np.einsum("jrc,jrc->r", parts, parts)) + 1e-9
    # tanh(0.8 z) is close to 2 Φ(z) - 1.
    above, below = (np.tanh(0.8 * (MAX_SCORE_DEFICIT + sign * margins) / deviations) for sign in (-1, 1))
    return np.asarray((above + below).mean(axis=0) / 2)


def _compute_unclipped_contributions(
    discriminant: Discriminant, scorer: Scorer, inputs: FloatArray, baseline: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return the columns that `discriminant` uses, and their (columns, rows, classes) contributions to its scores."""
    encoder = scorer.correlations.encoder
    if isinstance(discriminant, QuadraticDiscriminant):
        axes = discriminant.axes
        offsets = inputs[:, : len(axes)] - baseline[: len(axes)]
        means = discriminant.means - baseline[: len(axes)] @ axes
        gradients = _integrate_gradients(replace(discriminant, means=means), offsets @ axes) @ axes.T
        return encoder.numeric_columns, np.ascontiguousarray((gradients * offsets).transpose(2, 1, 0))
    inputs = inputs - baseline
    input_columns = np.concatenate([encoder.numeric_columns, encoder.indicator_columns])
    columns = np.unique(input_columns)
    parts = [inputs[:, input_columns == column] @ discriminant.slopes[input_columns == column] for column in columns]
    return columns, np.array(parts)


def _integrate_gradients(discriminant: QuadraticDiscriminant, points: FloatArray) -> FloatArray:
    """Return each class's mean gradient along the line from the origin to each point: (classes, rows, axes)."""
    gradients = np.zeros((len(discriminant.cluster_counts), *points.shape))
    clusters_by_class = np.split(np.arange(len(discriminant.means)), np.cumsum(discriminant.cluster_counts)[:-1])
    for class_gradients, clusters in zip(gradients, clusters_by_class, strict=True):
        whiteners = discriminant.whiteners[clusters]
        precisions = whiteners @ whiteners.swapaxes(1, 2)
        point_products = points @ precisions  # (clusters, rows, axes)
        mean_products = np.einsum("ka,kab->kb", discriminant.means[clusters], precisions)

        # Each cluster's log density along the line is a parabola in the step: (clusters, steps, rows).
        constants = discriminant.intercepts[clusters] - (mean_products * discriminant.means[clusters]).sum(axis=1) / 2
        curvatures = np.einsum("kra,ra->kr", point_products, points)[:, None]
        scores = constants[:, None, None] + STEPS * ((mean_products @ points.T)[:, None] - STEPS / 2 * curvatures)
        responsibilities = np.exp(scores - scores.max(axis=0))
        responsibilities /= responsibilities.sum(axis=0) * INTEGRATION_STEP_COUNT

        class_gradients += responsibilities.sum(axis=1).T @ mean_products
        class_gradients -= np.einsum("kr,kra->ra", (responsibilities * STEPS).sum(axis=1), point_products)
    return gradients
