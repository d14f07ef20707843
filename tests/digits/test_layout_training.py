import numpy as np
import pytest

from nbgui.digits import layout_training, line_synthesis
from nbgui.digits.decoding import TRANSITIONS
from nbgui.digits.layout import FEATURE_NAMES, SLOT_COUNT, SPACE_COLUMN, LayoutModel
from nbgui.digits.layout_training import ExampleBatch, build_example, fit_layout_model, generate_training_lines
from nbgui.digits.line_synthesis import render_components, synthesize_lines
from nbgui.digits.segmentation import Segmenter
from nbgui.digits.stroke_files import PenSample
from nbgui.errors import UserError
from tests.support.lines import make_line_strokes
from tests.support.samples import DIGIT_STROKES, load_shipped_model, make_digit_strokes

DIGIT_SAMPLES = [PenSample(digit, "writer", make_digit_strokes(digit)) for digit in DIGIT_STROKES]


def make_example(text, label=None):
    return build_example(Segmenter(load_shipped_model("edges")).build_lattice(make_line_strokes(text)), label or text)


def compute_loss(example, model):
    scores = model.compute_terms(example.features).sum(axis=1)
    _, totals = example.graph.sum_paths(example.graph.score_arcs(scores, model.transition_scores))
    label_scores = example.label_graph.score_arcs(scores, model.transition_scores) + example.digit_scores
    _, label_totals = example.label_graph.sum_paths(label_scores)
    return totals[-1] - label_totals[-1]


def test_gradient_matches_finite_difference():
    examples = [make_example(text) for text in ("-4.5", "1/2 7", "9:8")]
    rng = np.random.default_rng(0)
    tables, table_direction = rng.normal(0, 0.1, (2, len(FEATURE_NAMES), SLOT_COUNT, SPACE_COLUMN + 1))
    transitions, transition_direction = rng.normal(0, 0.1, (2, len(TRANSITIONS)))

    def compute_total_loss(step):
        model = LayoutModel(tables + step * table_direction, transitions + step * transition_direction)
        return sum(compute_loss(example, model) for example in examples)

    table_gradient, transition_gradient = ExampleBatch(examples).compute_gradients(LayoutModel(tables, transitions), 0)
    expected = (compute_total_loss(1e-5) - compute_total_loss(-1e-5)) / 2e-5
    assert np.vdot(table_gradient, table_direction) + transition_gradient @ transition_direction == pytest.approx(
        expected
    )


def test_label_without_path_gives_no_example():
    assert make_example("1 1", label="1.1") is None


def test_fitted_model_gives_labels_high_posterior():
    examples = [make_example(text) for text in ("-4.5", "1/2 7", "9:8", "0,5", "112")]
    model = fit_layout_model(examples, np.random.default_rng(0))
    assert max(compute_loss(example, model) for example in examples) < np.log(2)


def test_training_lines_include_real_lines_and_signs(monkeypatch):
    monkeypatch.setattr(layout_training, "SYNTHETIC_LINE_COUNT", 17)
    samples = [*DIGIT_SAMPLES, *(PenSample(label, "other", make_line_strokes("1/2")) for label in ("1/2", "%"))]
    lines = list(generate_training_lines(samples, np.random.default_rng(0)))
    expected = ["1/2"] * layout_training.REAL_LINE_COPIES
    assert [line.label for line in lines if line.writer == "other"] == expected
    assert sum(line.label == layout_training.ANY_DIGIT for line in lines) == 1 + layout_training.SHAPE_COUNT
    assert sum(line.writer == "writer" for line in lines) == 17


def test_missing_digits_are_named():
    with pytest.raises(UserError, match="lack 8, 9"):
        list(generate_training_lines(DIGIT_SAMPLES[:8], np.random.default_rng(0)))


def test_synthetic_lines_cover_every_character():
    lines = list(synthesize_lines(DIGIT_SAMPLES, 200, np.random.default_rng(0)))
    assert set("".join(line.label for line in lines)) == set("0123456789.,-/: ")


def test_rendering_gives_one_component_per_separate_mark(monkeypatch):
    monkeypatch.setattr(line_synthesis, "DUST_PROBABILITY", 0)
    components = render_components(make_line_strokes("4:2"), np.random.default_rng(0))
    assert len(components) == 4
    assert max(component.extent for component in components) == pytest.approx(22, abs=1.5)
