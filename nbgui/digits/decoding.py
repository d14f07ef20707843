"""Decode a segmentation lattice into strings, with a finite-state grammar of numbers.

The product of the lattice and the grammar is an acyclic graph whose paths are the readings of a line. The forward
algorithm sums over all of them, so a string's posterior covers every segmentation that spells it.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray
from nbgui.digits.layout import DIGIT_CLASS, LAYOUT_CLASSES, SPACE_COLUMN, SPECK_CLASS
from nbgui.digits.segmentation import Lattice

BEAM_WIDTH = 6  # prefixes kept per node
MIN_ARC_PROBABILITY = 1e-4


class State(IntEnum):
    """The grammar's states, named after the last symbol read."""

    START = 0
    LEADING_MINUS = auto()
    LEADING_POINT = auto()
    DIGIT = auto()
    POINT = auto()
    COMMA = auto()
    DASH = auto()
    SLASH = auto()
    COLON = auto()
    END = auto()


class Transition(NamedTuple):
    """A rule of the grammar: in state `source`, a candidate of class `layout_class` leads to state `target`."""

    source: State
    layout_class: int
    target: State
    has_space: bool = False  # whether the candidate starts a new number


def _build_transitions() -> list[Transition]:
    """Return the grammar: a mark follows a digit, and a number may also begin with a minus or a point."""
    marks = {".": State.POINT, ",": State.COMMA, "-": State.DASH, "/": State.SLASH, ":": State.COLON}
    point = LAYOUT_CLASSES.index(".")
    minus = LAYOUT_CLASSES.index("-")
    states = [state for state in State if state != State.END]
    return [
        *(Transition(state, DIGIT_CLASS, State.DIGIT) for state in states),
        *(Transition(state, SPECK_CLASS, state) for state in states),
        *(Transition(State.DIGIT, LAYOUT_CLASSES.index(mark), state) for mark, state in marks.items()),
        Transition(State.START, minus, State.LEADING_MINUS),
        Transition(State.START, point, State.LEADING_POINT),
        Transition(State.LEADING_MINUS, point, State.LEADING_POINT),
        Transition(State.DIGIT, DIGIT_CLASS, State.DIGIT, has_space=True),
        Transition(State.DIGIT, minus, State.LEADING_MINUS, has_space=True),
        # The final transitions read no candidate, so their class is arbitrary.
        *(Transition(state, SPECK_CLASS, State.END) for state in (State.DIGIT, *marks.values())),
    ]


TRANSITIONS = _build_transitions()
TRANSITION_SOURCES, TRANSITION_CLASSES, TRANSITION_TARGETS, TRANSITION_SPACES = np.array(TRANSITIONS).T
NO_CANDIDATE = -1


@dataclass(frozen=True, eq=False)
class Graph:
    """An acyclic graph. Each array has one entry per arc, in ascending order of `levels`."""

    sources: IntArray
    targets: IntArray
    levels: IntArray  # every arc into a node has a lower level than every arc out of it
    candidates: IntArray  # NO_CANDIDATE for a final transition
    transitions: IntArray

    @cached_property
    def node_count(self) -> int:
        """The number of nodes."""
        return int(self.targets.max()) + 1

    def score_arcs(self, candidate_scores: FloatArray, transition_scores: FloatArray) -> FloatArray:
        """Return each arc's log-weight, from `candidate_scores` of shape (candidate_count, class_count + 1)."""
        scores = candidate_scores[self.candidates, TRANSITION_CLASSES[self.transitions]]
        scores += candidate_scores[self.candidates, SPACE_COLUMN] * TRANSITION_SPACES[self.transitions]
        return np.asarray(np.where(self.candidates == NO_CANDIDATE, 0, scores) + transition_scores[self.transitions])

    def sum_paths(self, arc_scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Run the forward-backward algorithm.

        Return the log of the total weight of the paths through each arc, and of the paths from a start to each node.
        Paths start at the sources of level 0, and end with a final transition.
        """
        forward = np.full(self.node_count, -np.inf)
        backward = np.full(self.node_count, -np.inf)
        forward[self.sources[(self.levels == 0) & (TRANSITION_SOURCES[self.transitions] == State.START)]] = 0
        backward[self.targets[self.candidates == NO_CANDIDATE]] = 0
        for arcs in self._level_slices:
            np.logaddexp.at(forward, self.targets[arcs], forward[self.sources[arcs]] + arc_scores[arcs])
        for arcs in reversed(self._level_slices):
            np.logaddexp.at(backward, self.sources[arcs], backward[self.targets[arcs]] + arc_scores[arcs])
        return forward[self.sources] + arc_scores + backward[self.targets], forward

    @cached_property
    def _level_slices(self) -> list[slice]:
        offsets = [0, *(np.flatnonzero(np.diff(self.levels)) + 1).tolist(), len(self.levels)]
        return [slice(start, stop) for start, stop in pairwise(offsets)]


def build_graph(lattice: Lattice, is_eligible: BoolArray) -> Graph:
    """Compose `lattice` with the grammar. A node is a boundary and a state, and the last node ends every path."""
    is_final = TRANSITION_TARGETS == State.END
    candidates, transitions = np.nonzero(is_eligible[:, TRANSITION_CLASSES] & ~is_final)
    last_boundary = len(lattice.boundaries) - 1
    # NO_CANDIDATE indexes the extra last row, which keeps the final transitions at the last boundary.
    spans = np.array([*(candidate[:2] for candidate in lattice.candidates), (last_boundary, last_boundary)])
    candidates = np.append(candidates, np.full(is_final.sum(), NO_CANDIDATE))
    transitions = np.append(transitions, np.flatnonzero(is_final))
    starts, stops = spans[candidates].T
    return Graph(
        sources=starts * len(State) + TRANSITION_SOURCES[transitions],
        targets=stops * len(State) + TRANSITION_TARGETS[transitions],
        levels=lattice.boundaries.sum(axis=1)[starts],
        candidates=candidates,
        transitions=transitions,
    )


class Step(NamedTuple):
    """One candidate on a path, and how it is read."""

    candidate: int
    transition: Transition
    label: str  # empty for a speck


class Hypothesis(NamedTuple):
    """A string, with the total weight of the paths that spell it and the best of those paths."""

    log_weight: float
    best_log_weight: float
    best_path: tuple[Step, ...]


type DigitLookup = Callable[[int], list[tuple[str, float]]]


def find_best_strings(
    graph: Graph, arc_scores: FloatArray, arc_log_posterior: FloatArray, get_digits: DigitLookup
) -> list[tuple[str, Hypothesis]]:
    """Return the most probable strings, best first, by a beam search that merges paths with equal prefixes.

    `get_digits` returns a candidate's plausible digits with their log-probabilities. It is called only for candidates
    that are likely enough to be a digit.
    """
    # The pruned arcs hold less than half of the total probability, so at least one path remains.
    threshold = math.log(min(MIN_ARC_PROBABILITY, 0.5 / len(arc_scores)))
    beams: dict[int, dict[str, Hypothesis]] = defaultdict(dict)
    beams[State.START][""] = Hypothesis(0.0, 0.0, ())
    for arc in np.flatnonzero(arc_log_posterior > threshold).tolist():
        candidate = int(graph.candidates[arc])
        transition = TRANSITIONS[graph.transitions[arc]]
        if transition.layout_class == DIGIT_CLASS:
            labels = get_digits(candidate)
        else:
            labels = [("" if transition.layout_class == SPECK_CLASS else LAYOUT_CLASSES[transition.layout_class], 0.0)]
        target_beam = beams[int(graph.targets[arc])]
        for prefix, hypothesis in _prune_beam(beams[int(graph.sources[arc])]):
            for label, log_probability in labels:
                score = float(arc_scores[arc]) + log_probability
                steps = () if candidate == NO_CANDIDATE else (Step(candidate, transition, label),)
                extended = Hypothesis(
                    hypothesis.log_weight + score, hypothesis.best_log_weight + score, hypothesis.best_path + steps
                )
                text = prefix + " " * transition.has_space + label
                target_beam[text] = _merge_hypotheses(target_beam[text], extended) if text in target_beam else extended
    return _prune_beam(beams[graph.node_count - 1])


def _prune_beam(beam: dict[str, Hypothesis]) -> list[tuple[str, Hypothesis]]:
    return sorted(beam.items(), key=lambda item: -item[1].log_weight)[:BEAM_WIDTH]


def _merge_hypotheses(first: Hypothesis, second: Hypothesis) -> Hypothesis:
    best = first if first.best_log_weight >= second.best_log_weight else second
    return best._replace(log_weight=float(np.logaddexp(first.log_weight, second.log_weight)))
