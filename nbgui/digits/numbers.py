"""Recognize a line of handwriting as numbers: digits, punctuation and spaces."""

import math
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache

import numpy as np

from nbgui.bayes.arrays import FloatArray
from nbgui.bayes.explanation import Explanation
from nbgui.bayes.posterior import compute_log_posterior, subtract_logs
from nbgui.digits.config import DEFAULT_MODEL_NAME
from nbgui.digits.decoding import TRANSITION_CLASSES, Graph, Hypothesis, build_graph, find_best_strings
from nbgui.digits.inference import MIN_DIGIT_PROBABILITY, ImagePrediction, ScoredImage, explain_image, score_images
from nbgui.digits.layout import (
    DIGIT_CLASS,
    FEATURE_NAMES,
    LAYOUT_CLASSES,
    SPECK_CLASS,
    LayoutModel,
    extract_layout_features,
    find_eligible_classes,
    load_layout_model,
)
from nbgui.digits.model import DigitModel
from nbgui.digits.persistence import resolve_model
from nbgui.digits.rasterization import BoundingBox, Stroke, Strokes, normalize_strokes
from nbgui.digits.segmentation import Lattice, Segmenter, StrokeGroup
from nbgui.digits.trajectory import IMAGE_WEIGHT, add_trajectory_terms, compute_trajectory_terms

SYMBOL_CACHE_SIZE = 64
MIN_ALTERNATIVE_PROBABILITY = 0.05
MAX_SIGN_PROBABILITY = 1 - MIN_DIGIT_PROBABILITY
MAX_LONE_SIGN_PROBABILITY = 0.01  # of the whole line being one sign, which few numbers reach
MAX_DIGITS_PER_CANDIDATE = 3
MIN_DIGIT_LOG_PROBABILITY = math.log(1e-3)


class _SymbolClassifier:
    """Classifies groups of strokes with one model, and caches the results by stroke identity."""

    def __init__(self, model: DigitModel, segmenter: Segmenter | None) -> None:
        self.segmenter = segmenter  # of the same model, if it can have one
        self._model = model
        self._score_group = lru_cache(SYMBOL_CACHE_SIZE)(self._compute_scores)
        self.predict_group = lru_cache(SYMBOL_CACHE_SIZE)(self._compute_prediction)

    def find_plausible_digits(self, strokes: StrokeGroup) -> list[tuple[str, float]]:
        """Return the most probable classes of `strokes`, with their log-probabilities."""
        scored, terms = self._score_group(strokes)
        log_joint = scored.log_joint if terms is None else IMAGE_WEIGHT * scored.log_joint + terms
        log_posterior = compute_log_posterior(log_joint)
        digits = [
            (self._model.classes[index], float(log_posterior[index]))
            for index in np.argsort(-log_posterior, kind="stable")[:MAX_DIGITS_PER_CANDIDATE]
            if log_posterior[index] > MIN_DIGIT_LOG_PROBABILITY
        ]
        # Without smoothing, every digit may be impossible. The symbol then has no label.
        return digits or [("", 0.0)]

    def _compute_prediction(self, strokes: StrokeGroup) -> ImagePrediction:
        scored, terms = self._score_group(strokes)
        prediction = explain_image(self._model, scored)
        return prediction if terms is None else add_trajectory_terms(prediction, terms)

    def _compute_scores(self, strokes: StrokeGroup) -> tuple[ScoredImage, FloatArray | None]:
        """Return the scores of the image, and the terms of the trajectory where they apply."""
        model = self._model
        if not self.segmenter:
            image = normalize_strokes(strokes, keep_specks=model.has_custom_symbols)
            return score_images(model, image[None])[0], None
        scored = self.segmenter.score_groups([strokes])[0].scored_image
        has_trajectory = model.config.uses_edges and not any(stroke.width for stroke in strokes)
        # The user's own examples take precedence over how other people draw.
        is_taught = scored.best_components[scored.log_joint.argmax()] >= model.trained_component_count
        return scored, compute_trajectory_terms(strokes) if has_trajectory and not is_taught else None


@dataclass(frozen=True, eq=False)
class SymbolPrediction:
    """One digit or punctuation mark of a line, or the whole drawing for a model of other classes."""

    label: str
    strokes: StrokeGroup
    _classifier: _SymbolClassifier = field(repr=False)
    layout_explanation: Explanation | None = None  # which kind of symbol this is, by its size and position
    is_punctuation: bool = False
    starts_number: bool = False  # whether a space precedes it

    @cached_property
    def box(self) -> BoundingBox:
        """The bounding box of the strokes."""
        return BoundingBox.from_strokes(self.strokes)

    @cached_property
    def prediction(self) -> ImagePrediction:
        """The digit model's prediction for the normalized strokes. It does not apply to punctuation."""
        return self._classifier.predict_group(self.strokes)

    @property
    def explanation(self) -> Explanation:
        """The layout model's explanation for punctuation, and otherwise the digit model's."""
        if self.is_punctuation and self.layout_explanation:
            return self.layout_explanation
        return self.prediction.explanation

    @property
    def confidence(self) -> float:
        """The posterior of `label` in `explanation`."""
        explanation = self.explanation
        if not explanation.is_possible:
            return 0.0
        return math.exp(explanation.log_posterior[explanation.classes.index(self.label)])

    @property
    def is_unusual(self) -> bool:
        """Whether the symbol is read as a class that it does not resemble."""
        return not self.is_punctuation and self.prediction.is_unusual


@dataclass(frozen=True, eq=False)
class LinePrediction:
    """One reading of a line."""

    symbols: tuple[SymbolPrediction, ...]  # from left to right
    confidence: float = 1.0  # the posterior of `text`, summed over segmentations
    ignored_strokes: tuple[Stroke, ...] = ()  # specks
    alternative: LinePrediction | None = None  # the second most probable reading, if it is plausible
    may_hold_sign: bool = False  # whether a plausible segmentation, even if not the best, has a symbol that is no digit

    @property
    def text(self) -> str:
        """The symbols' labels, with a space between numbers."""
        return "".join(" " * symbol.starts_number + symbol.label for symbol in self.symbols)

    @property
    def is_unusual(self) -> bool:
        """Whether the line may hold something other than numbers."""
        return self.may_hold_sign or any(symbol.is_unusual for symbol in self.symbols)


@dataclass(frozen=True, eq=False)
class _ScoredLattice:
    """A lattice with its layout terms and the result of the forward-backward algorithm."""

    lattice: Lattice
    terms: FloatArray  # (candidate_count, feature_count, class_count + 1)
    graph: Graph
    arc_scores: FloatArray
    arc_log_posterior: FloatArray
    log_evidence: float

    @classmethod
    def from_lattice(cls, lattice: Lattice, layout_model: LayoutModel) -> _ScoredLattice:
        features = extract_layout_features(lattice)
        terms = layout_model.compute_terms(features)
        graph = build_graph(lattice, find_eligible_classes(features))
        arc_scores = graph.score_arcs(terms.sum(axis=1), layout_model.transition_scores)
        arc_totals, node_totals = graph.sum_paths(arc_scores)
        return cls(lattice, terms, graph, arc_scores, arc_totals - node_totals[-1], float(node_totals[-1]))

    @cached_property
    def may_hold_sign(self) -> bool:
        """Whether some candidate is plausibly both a symbol of the line and a sign, such as % or +."""
        candidates = self.lattice.candidates
        arcs = TRANSITION_CLASSES[self.graph.transitions] == DIGIT_CLASS
        posteriors = np.bincount(self.graph.candidates[arcs], np.exp(self.arc_log_posterior[arcs]), len(candidates))
        probabilities = posteriors * np.exp([scores.sign for scores in self.lattice.scores])
        whole_line = (0, len(self.lattice.boundaries) - 1)
        is_whole_line = [(candidate.start, candidate.stop) == whole_line for candidate in candidates]
        # A line that is most probably one symbol keeps the usual limit, or many plain digits would be flagged.
        is_split_line = np.array(is_whole_line) & (posteriors < 0.5)
        return bool((probabilities > np.where(is_split_line, MAX_LONE_SIGN_PROBABILITY, MAX_SIGN_PROBABILITY)).any())

    def explain_layout(self, candidate: int) -> Explanation:
        """Explain a candidate's class. The prior is what the grammar and the rest of the line contribute."""
        arcs = self.graph.candidates == candidate
        log_joint = np.full(len(LAYOUT_CLASSES), -np.inf)
        np.logaddexp.at(log_joint, TRANSITION_CLASSES[self.graph.transitions[arcs]], self.arc_log_posterior[arcs])
        terms = self.terms[candidate, :, : len(LAYOUT_CLASSES)].T
        log_prior = subtract_logs(log_joint, terms.sum(axis=1))
        return Explanation(LAYOUT_CLASSES, FEATURE_NAMES, log_prior - np.logaddexp.reduce(log_prior), terms)


class LineRecognizer:
    """Recognizes lines with one digit model.

    Results are cached by stroke identity, so while a stroke is drawn only the symbols that may contain it are scored
    again. Threads may share an instance.
    """

    def __init__(self, model: DigitModel) -> None:
        self.model = model
        can_segment = model.reads_numbers and model.non_digits is not None
        self._classifier = _SymbolClassifier(model, Segmenter(model) if can_segment else None)

    def recognize_strokes(self, strokes: Strokes) -> LinePrediction:
        """Return the most probable reading of `strokes`.

        Parameters
        ----------
        strokes : sequence of Stroke
            Pen strokes in the order in which they were drawn, or connected components in any order. A model whose
            classes are not the ten digits takes them all as one symbol.
        """
        if not strokes:
            return LinePrediction(())
        classifier = self._classifier
        if not self.model.reads_numbers:
            group = tuple(strokes)
            symbol = SymbolPrediction(classifier.predict_group(group).label, group, classifier)
            return LinePrediction((symbol,), symbol.confidence)

        lattice = (classifier.segmenter or _load_default_segmenter()).build_lattice(strokes)
        scored = _ScoredLattice.from_lattice(lattice, load_layout_model(any(stroke.width for stroke in strokes)))
        get_digits = cache(lambda index: classifier.find_plausible_digits(lattice.candidates[index].strokes))
        strings = find_best_strings(scored.graph, scored.arc_scores, scored.arc_log_posterior, get_digits)
        best, *others = (hypothesis for _, hypothesis in strings)
        prediction = self._build_prediction(scored, best)
        if others and math.exp(others[0].log_weight - scored.log_evidence) >= MIN_ALTERNATIVE_PROBABILITY:
            return replace(prediction, alternative=self._build_prediction(scored, others[0]))
        return prediction

    def _build_prediction(self, scored: _ScoredLattice, hypothesis: Hypothesis) -> LinePrediction:
        symbols = []
        ignored_strokes: list[Stroke] = []
        for step in hypothesis.best_path:
            candidate = scored.lattice.candidates[step.candidate]
            ignored_strokes += candidate.specks
            if step.transition.layout_class == SPECK_CLASS:
                ignored_strokes += candidate.strokes
                continue
            symbol = SymbolPrediction(
                step.label,
                candidate.strokes,
                self._classifier,
                layout_explanation=scored.explain_layout(step.candidate),
                is_punctuation=step.transition.layout_class != DIGIT_CLASS,
                starts_number=step.transition.has_space,
            )
            symbols.append(symbol)
        is_possible = all(symbol.label for symbol in symbols)
        confidence = min(math.exp(hypothesis.log_weight - scored.log_evidence), 1.0) if is_possible else 0.0
        return LinePrediction(tuple(symbols), confidence, tuple(ignored_strokes), may_hold_sign=scored.may_hold_sign)


@cache
def _load_default_segmenter() -> Segmenter:
    """Return the segmenter for models without non-digit classes, such as Textbook."""
    return Segmenter(resolve_model(DEFAULT_MODEL_NAME))


def recognize_line(model: DigitModel, strokes: Strokes) -> LinePrediction:
    """Return the most probable reading of `strokes`. Use a `LineRecognizer` for strokes that change."""
    return LineRecognizer(model).recognize_strokes(strokes)
