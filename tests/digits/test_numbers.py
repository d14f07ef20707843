from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgui.digits.augmentation import simulate_mouse_input
from nbgui.digits.collections.collection import EMPTY_TAUGHT_DIGITS, Drawing
from nbgui.digits.collections.training import add_taught_digits
from nbgui.digits.config import PRESET_CONFIGS, TrainingConfig
from nbgui.digits.model import DigitModel
from nbgui.digits.numbers import LineRecognizer, recognize_line
from nbgui.digits.persistence import load_model
from nbgui.digits.rasterization import (
    BoundingBox,
    Stroke,
    convert_image_to_strokes,
    normalize_strokes,
    rasterize_strokes,
)
from nbgui.digits.trajectory import TRAJECTORY_TERM
from tests.support.lines import convert_to_components, make_line_strokes, make_stroke
from tests.support.samples import (
    DIGIT_STROKES,
    PROJECT_ROOT,
    load_shipped_model,
    make_arc,
    make_digit_strokes,
    make_number_strokes,
)

PUNCTUATED_TEXTS = ["3.14", "-27", "0,5", "1/2", "12 34", "9:45", "-0.5", ".75", "1,000.25", "7-6", "3 -8"]
SIGNS = {
    "heart": [[*make_arc(0.27, 0.25, 0.23, 0.25, 0, -215), (0.5, 1), *make_arc(0.73, 0.25, 0.23, 0.25, 35, -180)]],
    "plus": [[(0.5, 0), (0.52, 1)], [(0.05, 0.5), (1, 0.47)]],
    "H": [[(0.15, 0), (0.12, 1)], [(0.85, 0), (0.87, 1)], [(0.14, 0.52), (0.86, 0.5)]],
    "T": [[(0.05, 0.03), (0.95, 0)], [(0.5, 0.02), (0.48, 1)]],
}


def recognize_strokes(strokes, model_name="edges"):
    return recognize_line(load_shipped_model(model_name), strokes)


@pytest.mark.parametrize("text", ["11", "42", "2027", "85", "111", "41", "14", "90210", *DIGIT_STROKES])
@pytest.mark.parametrize("model_name", ["styles", "edges"])
def test_whole_number_is_recognized(text, model_name):
    assert recognize_strokes(make_number_strokes(text), model_name).text == text


@pytest.mark.parametrize("text", PUNCTUATED_TEXTS)
@pytest.mark.parametrize("as_components", [False, True], ids=["pen", "components"])
def test_punctuation_and_spaces_are_recognized(text, as_components):
    strokes = make_line_strokes(text)
    line = recognize_strokes(convert_to_components(strokes) if as_components else strokes)
    assert (line.text, line.is_unusual, line.ignored_strokes) == (text, False, ())
    assert line.confidence > 0.5


@pytest.mark.parametrize("height", [4, 300])
def test_confidence_is_independent_of_scale(height):
    expected = recognize_strokes(make_line_strokes("-3.5"))
    line = recognize_strokes(make_line_strokes("-3.5", height))
    assert (line.text, line.confidence) == ("-3.5", pytest.approx(expected.confidence, abs=0.01))


@pytest.mark.parametrize("step", [1.6, 2.6])
def test_evenly_spread_digits_are_one_number(step):
    strokes = [stroke for index in range(5) for stroke in make_digit_strokes(str(index), 20, 20 * step * index)]
    assert recognize_strokes(convert_to_components(strokes)).text == "01234"


def test_taught_drawing_overrides_trajectory():
    strokes = make_digit_strokes("7")
    drawing = Drawing.from_image(normalize_strokes(strokes), "1")
    taught = EMPTY_TAUGHT_DIGITS.apply_change(EMPTY_TAUGHT_DIGITS.plan_addition([drawing]))
    line = recognize_line(add_taught_digits(load_shipped_model("edges"), taught), strokes)
    assert line.text == "1"
    assert TRAJECTORY_TERM not in line.symbols[0].explanation.names


def test_trailing_dot_is_point_from_pen_and_ambiguous_in_image():
    strokes = make_line_strokes("42.")
    image_line = recognize_strokes(convert_to_components(strokes))
    assert recognize_strokes(strokes).text == "42."
    assert {image_line.text, image_line.alternative.text} == {"42.", "42"}


def test_point_may_be_drawn_last():
    three, point, *others = make_line_strokes("3.14")
    assert recognize_strokes([three, *others, point]).text == "3.14"


@pytest.mark.slow
def test_close_digit_pairs_are_recognized_in_reverse_stroke_order():
    recognizer = LineRecognizer(load_shipped_model("edges"))
    texts = [f"{value:02}" for value in range(100)]
    assert [recognizer.recognize_strokes(make_number_strokes(text, step=0.75)[::-1]).text for text in texts] == texts


def test_textbook_reads_punctuation():
    assert recognize_strokes(make_line_strokes("-1.0"), "textbook").text == "-1.0"


@pytest.mark.parametrize("name", ["9fc1f5a/digits/edges.npz", "fc9054b/digits/edges.npz"])
def test_released_model_file_reads_punctuation(name):
    model = load_model(PROJECT_ROOT / "tests/released" / name)
    assert recognize_line(model, make_line_strokes("-2.0")).text == "-2.0"


@pytest.mark.parametrize(
    ("digit", "paths"),
    [
        ("4", [[(8, 4), (6, 14), (15, 14)], [(16.5, 4), (16, 24)]]),
        ("4", [[(8, 4), (6, 14)], [(6, 14), (19, 14)], [(16, 4), (16, 24)]]),
        ("5", [[(9, 5), (8, 12), (14, 12), (17, 17), (14, 23), (7, 22)], [(11, 4.5), (20, 4)]]),
        ("7", [[(6, 4), (19, 4)], [(19, 4), (11, 24)], [(10, 14), (20, 14)]]),
        ("1", [[(10, 9), (14, 4), (14, 24)], [(9, 24), (19, 24)]]),
    ],
)
def test_digit_of_several_strokes_is_one_symbol(digit, paths):
    assert recognize_strokes([make_stroke(*path) for path in paths]).text == digit


@pytest.mark.parametrize(
    ("digit", "path"),
    [("0", [(0.85, 0), (0.15, 1)]), ("1", [(0.25, 0.35), (0.5, 0)]), ("7", [(0.35, 0.52), (0.88, 0.5)])],
)
def test_slashed_flagged_and_crossed_digits_are_usual(digit, path):
    line = recognize_strokes([*make_digit_strokes(digit), Stroke(np.array(path) * 18 + 5)])
    assert (line.text, line.is_unusual) == (digit, False)


def test_symbols_hold_their_strokes_and_explanations():
    strokes = make_line_strokes("4.7 2")
    four, point, seven, two = recognize_strokes(strokes).symbols
    assert (four.strokes, point.strokes, seven.strokes) == (tuple(strokes[:2]), (strokes[2],), (strokes[3],))
    assert seven.box == BoundingBox(*strokes[3].points.min(axis=0), *strokes[3].points.max(axis=0))
    assert [(symbol.is_punctuation, symbol.starts_number) for symbol in (four, point, two)] == [
        (False, False),
        (True, False),
        (False, True),
    ]
    assert point.explanation.classes[point.explanation.top_class] == "."
    assert point.confidence == pytest.approx(np.exp(point.layout_explanation.log_posterior.max()))
    assert four.explanation is four.prediction.explanation


def test_distant_speck_is_reported_and_ignored():
    speck = make_stroke((27, 1))
    line = recognize_strokes([*make_digit_strokes("2"), speck])
    assert (line.text, line.ignored_strokes, line.alternative) == ("2", (speck,), None)
    assert line.symbols[0].box == BoundingBox.from_strokes(make_digit_strokes("2"))


def test_speck_that_could_be_point_lowers_confidence():
    left, _, right = make_line_strokes("3.2")
    lines = [recognize_strokes([left, make_stroke((22, y)), right]) for y in range(20, -8, -1)]
    uncertain = min(lines, key=lambda line: line.confidence)
    assert (lines[0].text, lines[-1].text) == ("3.2", "32")
    assert {uncertain.text, uncertain.alternative.text} == {"3.2", "32"}
    assert uncertain.alternative.confidence <= uncertain.confidence < 0.7
    assert uncertain.confidence + uncertain.alternative.confidence == pytest.approx(1, abs=0.1)


def test_sign_makes_line_unusual():
    plus = [make_stroke((21, 8), (21, 20)), make_stroke((15, 14), (27, 14))]
    line = recognize_strokes([*make_digit_strokes("3", 12, 1, 8), *plus])
    assert [symbol.is_unusual for symbol in line.symbols] == [False, True]
    assert line.is_unusual


@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize("model_name", ["styles", "edges"])
def test_sign_is_one_unusual_symbol(sign, model_name):
    rng = np.random.default_rng(0)
    strokes = [Stroke(np.array(path) * 20) for path in SIGNS[sign]]
    line = recognize_strokes(strokes, model_name)
    assert (line.is_unusual, len(line.symbols)) == (True, 1)
    distorted_lines = [recognize_strokes(simulate_mouse_input(strokes, rng), model_name) for _ in range(20)]
    assert np.mean([line.is_unusual for line in distorted_lines]) >= 0.85


def test_two_digits_in_one_pen_stroke_are_cut():
    two = make_digit_strokes("2", 12, 2, 8)[0].points
    zero = make_digit_strokes("0", 12, 14, 8)[0].points
    assert recognize_strokes([Stroke(np.vstack([two, zero[7:], zero[:8]]))]).text == "20"


def test_touching_digits_in_one_component_are_cut():
    image = rasterize_strokes([*make_digit_strokes("3", 16, 1, 6), *make_digit_strokes("0", 16, 12.5, 6)])
    assert recognize_strokes(convert_image_to_strokes(image)).text == "30"


def test_long_sloping_line_of_components_is_recognized():
    text = "0123456789" * 2
    strokes = [Stroke(stroke.points @ [[1, 0.025], [0, 1]]) for stroke in make_line_strokes(text)]
    assert recognize_strokes(convert_to_components(strokes)).text == text


def test_no_strokes_give_empty_text():
    assert recognize_strokes([]).text == ""


@given(st.lists(st.lists(st.tuples(st.integers(0, 28), st.integers(0, 28)), min_size=1, max_size=5), min_size=1))
def test_any_strokes_are_read_or_reported_as_ignored(paths):
    strokes = [make_stroke(*path) for path in paths]
    line = recognize_strokes(strokes)
    assert any(character.isdigit() for character in line.text)
    assert 0 < line.confidence <= 1 - (line.alternative.confidence if line.alternative else 0) + 1e-9
    used_strokes = [*line.ignored_strokes, *(stroke for symbol in line.symbols for stroke in symbol.strokes)]
    assert len(used_strokes) >= len(strokes)
    assert sum(stroke.length for stroke in used_strokes) >= 0.6 * sum(stroke.length for stroke in strokes)


def test_impossible_digit_has_no_label_and_no_confidence():
    model = load_shipped_model("textbook")
    model = replace(model, config=TrainingConfig(alpha=0), feature_counts=np.zeros_like(model.feature_counts))
    line = recognize_line(model, make_digit_strokes("3"))
    assert (line.text, line.confidence, line.symbols[0].confidence) == ("", 0, 0)


def test_moving_pen_scores_only_candidates_that_contain_it(monkeypatch):
    recognizer = LineRecognizer(load_shipped_model("edges"))
    *finished, current = make_number_strokes("20275")
    recognizer.recognize_strokes([*finished, Stroke(current.points[:-1])])
    batch_sizes = []
    score_features = DigitModel.score_features

    def record_batch(model, features):
        batch_sizes.append(len(features))
        return score_features(model, features)

    monkeypatch.setattr(DigitModel, "score_features", record_batch)
    assert recognizer.recognize_strokes([*finished, current]).text == "20275"
    assert 1 <= sum(batch_sizes) <= 2


def test_custom_symbol_model_takes_all_strokes_as_one_symbol():
    model = replace(load_shipped_model("edges"), config=replace(PRESET_CONFIGS["edges"], custom_symbols=True))
    strokes = make_line_strokes("1.1")
    line = recognize_line(model, strokes)
    (symbol,) = line.symbols
    assert (symbol.strokes, line.confidence) == (tuple(strokes), pytest.approx(symbol.prediction.confidence))
