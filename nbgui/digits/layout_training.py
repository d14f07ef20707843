"""Train the layout model by maximizing the posterior of each line's label, summed over segmentations.

The labels do not say which strokes form which symbol, so the objective is that of a conditional random field with
latent alignment. Its gradient is the difference between the expected feature counts of the paths that spell the label
and those of all paths.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
from scipy import sparse

from nbgui.bayes.arrays import FloatArray, IntArray, make_slices
from nbgui.bayes.mixture import AdamParameter
from nbgui.digits.augmentation import build_shapes, simulate_mouse_input
from nbgui.digits.datasets import DIGIT_CLASSES
from nbgui.digits.decoding import (
    NO_CANDIDATE,
    TRANSITION_CLASSES,
    TRANSITION_SPACES,
    TRANSITION_TARGETS,
    TRANSITIONS,
    Graph,
    State,
    build_graph,
)
from nbgui.digits.layout import (
    DIGIT_CLASS,
    FEATURE_NAMES,
    KNOT_COUNT,
    LAYOUT_CLASSES,
    SLOT_COUNT,
    SPACE_COLUMN,
    SPECK_CLASS,
    LayoutModel,
    extract_layout_features,
    find_eligible_classes,
    locate_features,
)
from nbgui.digits.line_synthesis import perturb_line, render_components, sample_mnist_components, synthesize_lines
from nbgui.digits.model import DigitModel
from nbgui.digits.segmentation import Lattice, Segmenter
from nbgui.digits.stroke_files import PenSample
from nbgui.errors import UserError

SYNTHETIC_LINE_COUNT = 6000
REAL_LINE_COPIES = 5
SIGN_COUNT = 800
SHAPE_COUNT = 360
MNIST_IMAGE_COUNT = 1000
ANY_DIGIT = "?"  # the label of a sign, which should be read as one digit, of whichever class
NUMBER_CHARACTERS = frozenset("0123456789.,-/: ")
SPACE_FEATURES = ("gap before", "gap against other gaps", "advance", "gap after")

EPOCH_COUNT = 30
BATCH_SIZE = 96
LEARNING_RATE = 0.08
RIDGE_PENALTY = 0.05
CURVATURE_PENALTY = 2.0
LABEL_NOISE = 1e-4  # added to each label's posterior after the first epochs, so that a wrong label has no gradient
WARMUP_EPOCH_COUNT = 3
MIN_DIGIT_LOG_PROBABILITY = -7.0


@dataclass(frozen=True, eq=False)
class LineExample:
    """A labeled line, or a batch of them, as the objective needs it."""

    features: FloatArray  # (candidate_count, feature_count)
    graph: Graph  # all readings
    label_graph: Graph  # the readings that spell the label
    digit_scores: FloatArray  # per arc of `label_graph`: the log-probability of the label's digit


def train_layout_models(digit_model: DigitModel, samples: Sequence[PenSample]) -> tuple[LayoutModel, LayoutModel]:
    """Return the layout models for pen strokes and for connected components.

    Parameters
    ----------
    digit_model : DigitModel
        A model with non-digit classes, whose scores are among the features.
    samples : sequence of PenSample
        Single digits, from which lines are synthesized, and any real lines and signs.
    """
    rng = np.random.default_rng(0)
    pen_lines = list(generate_training_lines(samples, rng))
    segmenter = Segmenter(digit_model)

    def fit_lines(lines: Iterable[PenSample]) -> LayoutModel:
        examples = (build_example(segmenter.build_lattice(line.strokes), line.label) for line in lines)
        return fit_layout_model([example for example in examples if example], np.random.default_rng(0))

    return fit_lines(pen_lines), fit_lines(generate_image_lines(pen_lines, rng))


def generate_training_lines(samples: Sequence[PenSample], rng: np.random.Generator) -> Iterator[PenSample]:
    """Yield perturbed copies of the real lines and some signs in `samples`, and lines synthesized from its digits."""
    digits = [sample for sample in samples if sample.label in DIGIT_CLASSES]
    if missing := sorted(set(DIGIT_CLASSES) - {sample.label for sample in digits}):
        raise UserError(f"The pen files must have a sample of every digit, but lack {', '.join(missing)}.")
    real_lines = [sample for sample in samples if len(sample.label) > 1 and set(sample.label) <= NUMBER_CHARACTERS]
    signs = [sample for sample in samples if not set(sample.label) <= NUMBER_CHARACTERS]
    shapes = [
        *(signs[index].strokes for index in rng.permutation(len(signs))[:SIGN_COUNT].tolist()),
        *islice(cycle(build_shapes()), SHAPE_COUNT),
    ]
    for line in (
        *real_lines * REAL_LINE_COPIES,
        *(PenSample(ANY_DIGIT, "", simulate_mouse_input(shape, rng)) for shape in shapes),
        *synthesize_lines(digits, SYNTHETIC_LINE_COUNT, rng),
    ):
        yield PenSample(line.label, line.writer, perturb_line(line.strokes, rng))


def generate_image_lines(pen_lines: Sequence[PenSample], rng: np.random.Generator) -> Iterator[PenSample]:
    """Yield `pen_lines` as the connected components of their images, followed by some MNIST digits."""
    for line in pen_lines:
        yield replace(line, strokes=render_components(line.strokes, rng))
    yield from sample_mnist_components(MNIST_IMAGE_COUNT, rng)


def build_example(lattice: Lattice, label: str) -> LineExample | None:
    """Return the training example of a line, or None if no path of `lattice` spells `label`."""
    features = extract_layout_features(lattice)
    graph = build_graph(lattice, find_eligible_classes(features))
    graph = _select_arcs(graph, _find_live_arcs(graph))

    # A node of the label's graph is a node of `graph` and the number of characters read.
    stride = len(label) + 1
    positions = defaultdict(set, {int(State.START): {0}})
    arcs = []
    columns = (graph.sources, graph.targets, graph.candidates, graph.transitions)
    for arc, (source, target, candidate, transition) in enumerate(np.column_stack(columns).tolist()):
        for position in positions[source]:
            if (stop := _match_transition(transition, label, position)) is not None:
                positions[target].add(stop)
                score = 0.0
                if TRANSITIONS[transition].layout_class == DIGIT_CLASS and label != ANY_DIGIT:
                    score = max(
                        lattice.scores[candidate].log_posterior[int(label[stop - 1])], MIN_DIGIT_LOG_PROBABILITY
                    )
                arcs.append((arc, source * stride + position, target * stride + stop, score))
    if not positions[graph.node_count - 1]:
        return None

    indices, sources, targets, digit_scores = map(np.array, zip(*arcs, strict=True))
    _, (sources, targets) = np.unique([sources, targets], return_inverse=True)
    label_graph = Graph(sources, targets, graph.levels[indices], graph.candidates[indices], graph.transitions[indices])
    live_arcs = _find_live_arcs(label_graph)
    return LineExample(features, graph, _select_arcs(label_graph, live_arcs), digit_scores[live_arcs])


def _match_transition(transition_index: int, label: str, position: int) -> int | None:
    """Return the position in `label` after a transition from `position`, or None if it reads something else."""
    transition = TRANSITIONS[transition_index]
    if transition.target == State.END:
        return position if position == len(label) else None
    if transition.layout_class == SPECK_CLASS:
        return position
    if transition.has_space != label.startswith(" ", position):
        return None
    position += transition.has_space
    is_digit = transition.layout_class == DIGIT_CLASS
    characters = (*DIGIT_CLASSES, ANY_DIGIT) if is_digit else LAYOUT_CLASSES[transition.layout_class]
    return position + 1 if label.startswith(characters, position) else None


def _find_live_arcs(graph: Graph) -> IntArray:
    """Return the indices of the arcs that lie on a complete path."""
    arc_totals, _ = graph.sum_paths(np.zeros(len(graph.sources)))
    return np.flatnonzero(np.isfinite(arc_totals))


def _select_arcs(graph: Graph, arcs: IntArray) -> Graph:
    columns = (graph.sources, graph.targets, graph.levels, graph.candidates, graph.transitions)
    return Graph(*(column[arcs] for column in columns))


class _GraphBatch:
    """The graphs of several lines, merged so that one forward-backward pass serves them all."""

    def __init__(self, graphs: Sequence[Graph], candidate_counts: Sequence[int], offsets: FloatArray | None) -> None:
        """`offsets` is added to the scores of the concatenated arcs."""
        lines = np.repeat(np.arange(len(graphs)), [len(graph.sources) for graph in graphs])
        node_offsets = np.cumsum([0, *(graph.node_count for graph in graphs)])
        candidates = np.concatenate([graph.candidates for graph in graphs])
        merged = Graph(
            sources=np.concatenate([graph.sources for graph in graphs]) + node_offsets[lines],
            targets=np.concatenate([graph.targets for graph in graphs]) + node_offsets[lines],
            levels=np.concatenate([graph.levels for graph in graphs]),
            candidates=candidates + np.cumsum([0, *candidate_counts])[lines] * (candidates != NO_CANDIDATE),
            transitions=np.concatenate([graph.transitions for graph in graphs]),
        )
        order = np.argsort(merged.levels, kind="stable")
        self._graph = _select_arcs(merged, order)
        self._lines = lines[order]
        self._offsets = 0.0 if offsets is None else offsets[order]
        self._last_nodes = node_offsets[1:] - 1

    def compute_posteriors(self, scores: FloatArray, transition_scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each arc's posterior within its line, and the log of each line's total weight."""
        arc_scores = self._graph.score_arcs(scores, transition_scores) + self._offsets
        arc_totals, node_totals = self._graph.sum_paths(arc_scores)
        line_totals = node_totals[self._last_nodes]
        return np.exp(arc_totals - line_totals[self._lines]), line_totals

    def count_usage(
        self, posteriors: FloatArray, line_weights: FloatArray, candidate_count: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return the expected number of uses of each candidate's scores, and of each transition."""
        graph = self._graph
        weights = posteriors * line_weights[self._lines]
        transition_counts = np.bincount(graph.transitions, weights, len(TRANSITIONS))
        weights[graph.candidates == NO_CANDIDATE] = 0
        counts = np.zeros((candidate_count, SPACE_COLUMN + 1))
        np.add.at(counts, (graph.candidates, TRANSITION_CLASSES[graph.transitions]), weights)
        np.add.at(counts[:, SPACE_COLUMN], graph.candidates, weights * TRANSITION_SPACES[graph.transitions])
        return counts, transition_counts


class ExampleBatch:
    """Several examples, with the sparse matrix that maps the tables to their candidates' scores."""

    def __init__(self, examples: Sequence[LineExample]) -> None:
        candidate_counts = [len(example.features) for example in examples]
        slots, fractions = locate_features(np.concatenate([example.features for example in examples]))
        columns = np.hstack([slots, slots + (fractions > 0)])
        row_offsets = np.arange(len(slots) + 1) * columns.shape[1]
        self._design = sparse.csr_array(
            (np.hstack([1 - fractions, fractions]).ravel(), columns.ravel(), row_offsets),
            shape=(len(slots), len(FEATURE_NAMES) * SLOT_COUNT),
        )
        self._design.eliminate_zeros()
        self._all_paths = _GraphBatch([example.graph for example in examples], candidate_counts, None)
        digit_scores = np.concatenate([example.digit_scores for example in examples])
        self._label_paths = _GraphBatch([example.label_graph for example in examples], candidate_counts, digit_scores)

    def compute_gradients(self, model: LayoutModel, label_noise: float) -> tuple[FloatArray, FloatArray]:
        """Return the gradients of the summed loss, -log(P(label) + `label_noise`), in the tables and transitions."""
        scores = self._design @ model.tables.reshape(-1, SPACE_COLUMN + 1)
        posteriors, totals = self._all_paths.compute_posteriors(scores, model.transition_scores)
        label_posteriors, label_totals = self._label_paths.compute_posteriors(scores, model.transition_scores)
        label_probabilities = np.exp(np.maximum(label_totals - totals, -100))
        line_weights = label_probabilities / (label_probabilities + label_noise)
        counts, transition_counts = self._all_paths.count_usage(posteriors, line_weights, len(scores))
        label_counts, label_transition_counts = self._label_paths.count_usage(
            label_posteriors, line_weights, len(scores)
        )
        table_gradient = (self._design.T @ (counts - label_counts)).reshape(model.tables.shape)
        return table_gradient, transition_counts - label_transition_counts


def fit_layout_model(examples: Sequence[LineExample], rng: np.random.Generator) -> LayoutModel:
    """Minimize the penalized loss of `examples` with Adam, at a linearly decaying learning rate."""
    order = rng.permutation(len(examples))
    batches = [
        ExampleBatch([examples[index] for index in order[rows].tolist()])
        for rows in make_slices(len(order), BATCH_SIZE)
    ]
    model = LayoutModel(np.zeros((len(FEATURE_NAMES), SLOT_COUNT, SPACE_COLUMN + 1)), np.zeros(len(TRANSITIONS)))
    table_optimizer = AdamParameter(model.tables)
    transition_optimizer = AdamParameter(model.transition_scores)
    second_differences = np.diff(np.eye(SLOT_COUNT)[:KNOT_COUNT], 2, axis=0)
    penalty = RIDGE_PENALTY * np.eye(SLOT_COUNT) + CURVATURE_PENALTY * second_differences.T @ second_differences
    is_unused_by_space = ~np.isin(FEATURE_NAMES, SPACE_FEATURES)

    for epoch in range(EPOCH_COUNT):
        label_noise = LABEL_NOISE if epoch >= WARMUP_EPOCH_COUNT else 0.0
        for step, batch_index in enumerate(rng.permutation(len(batches)).tolist()):
            table_gradient, transition_gradient = batches[batch_index].compute_gradients(model, label_noise)
            table_gradient += penalty @ model.tables / len(batches)
            table_gradient[is_unused_by_space, :, SPACE_COLUMN] = 0
            transition_gradient += RIDGE_PENALTY * model.transition_scores / len(batches)
            learning_rate = LEARNING_RATE * (1 - (epoch + step / len(batches)) / EPOCH_COUNT)
            table_optimizer.apply_gradient(table_gradient, learning_rate)
            transition_optimizer.apply_gradient(transition_gradient, learning_rate)
    return _normalize_tables(model)


def _normalize_tables(model: LayoutModel) -> LayoutModel:
    """Make each table a distribution over its slots. The constants move to the transitions, so no score changes."""
    log_totals = np.logaddexp.reduce(model.tables, axis=1, keepdims=True)
    log_totals[..., SPACE_COLUMN] = 0
    class_offsets = log_totals.sum(axis=(0, 1))[TRANSITION_CLASSES] * (TRANSITION_TARGETS != State.END)
    return LayoutModel(model.tables - log_totals, model.transition_scores + class_offsets)
