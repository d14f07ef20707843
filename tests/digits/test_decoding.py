import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgui.digits import decoding
from nbgui.digits.decoding import TRANSITIONS, State, build_graph, find_best_strings
from nbgui.digits.layout import DIGIT_CLASS, LAYOUT_CLASSES, SPACE_COLUMN, SPECK_CLASS
from nbgui.digits.segmentation import Candidate, Lattice

SPANS = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3)]
LATTICE = Lattice([], np.tri(4, 3, -1, bool), [Candidate(*span, (), (), (), 0) for span in SPANS], [], 1.0)
GRAPH = build_graph(LATTICE, np.ones((len(SPANS), len(LAYOUT_CLASSES)), bool))
DIGITS = [("1", math.log(0.7)), ("7", math.log(0.3))]


def enumerate_readings(scores, transition_scores, boundary=0, state=State.START):
    """Yield the text and log-weight of every path, by exhaustive search."""
    for transition, transition_score in zip(TRANSITIONS, transition_scores, strict=True):
        if transition.source != state:
            continue
        if transition.target == State.END:
            if boundary == 3:
                yield "", transition_score
            continue
        labels = {DIGIT_CLASS: DIGITS, SPECK_CLASS: [("", 0)]}.get(transition.layout_class)
        for (start, stop), row in zip(SPANS, scores, strict=True):
            if start == boundary:
                score = transition_score + row[transition.layout_class] + transition.has_space * row[SPACE_COLUMN]
                for suffix, suffix_score in enumerate_readings(scores, transition_scores, stop, transition.target):
                    for label, label_score in labels or [(LAYOUT_CLASSES[transition.layout_class], 0)]:
                        yield " " * transition.has_space + label + suffix, score + label_score + suffix_score


def decode_scores(scores, transition_scores):
    arc_scores = GRAPH.score_arcs(scores, transition_scores)
    arc_totals, node_totals = GRAPH.sum_paths(arc_scores)
    strings = find_best_strings(GRAPH, arc_scores, arc_totals - node_totals[-1], lambda _: DIGITS)
    return {text: math.exp(hypothesis.log_weight - node_totals[-1]) for text, hypothesis in strings}


@given(st.integers(0, 1000))
def test_string_posteriors_match_exhaustive_enumeration(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(0, 2, (len(SPANS), SPACE_COLUMN + 1))
    transition_scores = rng.normal(0, 1, len(TRANSITIONS))
    weights = Counter()
    for text, log_weight in enumerate_readings(scores, transition_scores):
        weights[text] += math.exp(log_weight)
    posteriors = decode_scores(scores, transition_scores)
    expected = [weight / weights.total() for _, weight in weights.most_common(2)]
    assert list(posteriors.values())[:2] == pytest.approx(expected, abs=0.005)
    assert weights[next(iter(posteriors))] / weights.total() == pytest.approx(expected[0], abs=0.005)


def test_grammar_requires_digit_and_no_adjacent_marks(monkeypatch):
    monkeypatch.setattr(decoding, "BEAM_WIDTH", 1000)
    texts = set(decode_scores(np.zeros((len(SPANS), SPACE_COLUMN + 1)), np.zeros(len(TRANSITIONS))))
    assert {"-.1", "1.7", "1,", "1/7", "1:7", "1 -7", "1 7", "1-7", "7"} <= texts
    assert not {"", "-", ".", "1..", "/1", ",1", "1.-", " 1", "1 -"} & texts
