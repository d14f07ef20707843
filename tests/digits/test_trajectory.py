import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nbgui.digits.inference import predict_image
from nbgui.digits.line_training import extract_augmented_trajectories, fit_trajectory_model
from nbgui.digits.numbers import recognize_line
from nbgui.digits.rasterization import Stroke, normalize_strokes
from nbgui.digits.stroke_files import PenSample
from nbgui.digits.trajectory import IMAGE_WEIGHT, MIN_TERM, TRAJECTORY_TERM, extract_trajectory_features
from tests.support.lines import convert_to_components, make_stroke
from tests.support.samples import DIGIT_STROKES, load_shipped_model, make_digit_strokes


def predict_digit(strokes, model_name="edges"):
    (symbol,) = recognize_line(load_shipped_model(model_name), strokes).symbols
    return symbol.prediction


def reverse_strokes(strokes):
    return [Stroke(stroke.points[::-1]) for stroke in reversed(strokes)]


def test_features_ignore_size_position_and_specks():
    expected = extract_trajectory_features(make_digit_strokes("4"))
    strokes = [make_stroke((0, 0)), *make_digit_strokes("4", 50, 100, 30)]
    assert_array_equal(extract_trajectory_features(strokes), expected)


def test_features_depend_on_direction_and_pen_lifts():
    first, second = strokes = make_digit_strokes("4")
    features = extract_trajectory_features(strokes)
    assert np.sum(features != extract_trajectory_features(reverse_strokes(strokes))) > 100
    assert np.sum(features != extract_trajectory_features([Stroke(np.vstack([first.points, second.points]))])) > 5


@pytest.mark.parametrize("digit", DIGIT_STROKES)
def test_term_favors_drawn_digit(digit):
    terms = predict_digit(make_digit_strokes(digit)).explanation.terms[:, -1]
    assert (terms.argmax(), terms.min()) == (int(digit), MIN_TERM)


@pytest.mark.parametrize("digit", DIGIT_STROKES)
def test_digit_drawn_backwards_is_recognized(digit):
    assert predict_digit(reverse_strokes(make_digit_strokes(digit))).label == digit


def test_explanation_is_weighted_image_terms_plus_trajectory_term():
    strokes = make_digit_strokes("9")
    image_prediction = predict_image(load_shipped_model("edges"), normalize_strokes(strokes))
    prediction = predict_digit(strokes)
    explanation = prediction.explanation
    totals = prediction.compute_evidence(4).totals
    assert_allclose(explanation.joint - explanation.terms[:, -1], IMAGE_WEIGHT * image_prediction.explanation.joint)
    assert prediction.temperature == pytest.approx(image_prediction.temperature / IMAGE_WEIGHT)
    assert totals[TRAJECTORY_TERM] > 0
    assert sum(totals.values()) == pytest.approx(explanation.joint[9] - explanation.joint[4])


def test_images_and_pixel_models_have_no_trajectory_term():
    strokes = make_digit_strokes("3")
    for prediction in (predict_digit(convert_to_components(strokes)), predict_digit(strokes, "styles")):
        assert TRAJECTORY_TERM not in prediction.explanation.names


def test_fitted_model_classifies_its_digits():
    rng = np.random.default_rng(0)
    samples = [PenSample(digit, "", make_digit_strokes(digit)) for digit in DIGIT_STROKES]
    X, y = extract_augmented_trajectories(samples, rng)
    mixture = fit_trajectory_model(X, y, rng)
    assert mixture.compute_class_joint(mixture.compute_component_joint(X[:10])).argmax(axis=1).tolist() == [*range(10)]
