from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbgui.digits.augmentation import simulate_mouse_input
from nbgui.digits.config import PRESET_CONFIGS, TrainingConfig
from nbgui.digits.features import FEATURE_NAMES
from nbgui.digits.inference import (
    find_features_at_pixel,
    find_strongest_feature,
    get_feature_region,
    get_feature_terms,
    predict_image,
)
from nbgui.digits.rasterization import Stroke, convert_image_to_strokes, normalize_strokes
from tests.support.samples import DIGIT_STROKES, load_mnist_test, load_shipped_model, make_digit_strokes


def predict_strokes(strokes, model_name="edges"):
    return predict_image(load_shipped_model(model_name), normalize_strokes(strokes))


@pytest.mark.parametrize("digit", DIGIT_STROKES)
@pytest.mark.parametrize("model_name", ["styles", "edges"])
def test_prediction_is_independent_of_size_and_position(digit, model_name):
    for size, left, top in [(26, 1, 1), (12, 14, 2), (4, 2, 22)]:
        prediction = predict_strokes(make_digit_strokes(digit, size, left, top), model_name)
        assert (prediction.label, prediction.is_unusual) == (digit, False)


def test_mouse_jitter_and_speck_are_tolerated():
    rng = np.random.default_rng(3)
    speck = Stroke(np.array([[1.0, 27.0]]))
    digits = [*DIGIT_STROKES] * 10
    labels = [predict_strokes([*simulate_mouse_input(make_digit_strokes(digit), rng), speck]).label for digit in digits]
    assert np.mean(np.equal(labels, digits)) >= 0.95


@pytest.mark.parametrize("model_name", PRESET_CONFIGS)
def test_evidence_sums_to_log_odds_for_every_contrast_class(model_name):
    prediction = predict_strokes(make_digit_strokes("4"), model_name)
    log_posterior = prediction.explanation.log_posterior
    for contrast_class in set(range(10)) - {prediction.explanation.top_class}:
        evidence = prediction.compute_evidence(contrast_class)
        expected = log_posterior.max() - log_posterior[contrast_class]
        assert_allclose(sum(evidence.totals.values()), expected)
        assert_allclose(
            evidence.pixel_map.sum() + evidence.totals["prior"] + evidence.totals.get("mixture of styles", 0), expected
        )


@pytest.mark.parametrize("model_name", PRESET_CONFIGS)
def test_single_prediction_matches_batch(model_name):
    model = load_shipped_model(model_name)
    images = load_mnist_test().pixels[:30]
    predictions = [predict_image(model, image) for image in images]
    expected = model.compute_log_posterior(images)
    assert_allclose([prediction.explanation.log_posterior for prediction in predictions], expected, atol=1e-3)
    assert_allclose([prediction.confidence for prediction in predictions], np.exp(expected.max(axis=1)), atol=1e-4)
    assert [int(prediction.label) for prediction in predictions] == model.predict(images).tolist()


@pytest.mark.parametrize("model_name", PRESET_CONFIGS)
def test_terms_are_tempered_log_probabilities_of_best_components(model_name):
    model = load_shipped_model(model_name)
    prediction = predict_image(model, load_mnist_test().pixels[8])
    is_on = prediction.features[model.config.scored_slice]
    probabilities = model.mixture.components.compute_probabilities(prediction.best_components)
    expected = np.log(np.where(is_on, probabilities, 1 - probabilities)) / model.temperature
    assert_allclose(prediction.explanation.terms[:, : len(is_on)], expected, atol=1e-5)


def test_float32_product_underflows_on_first_test_image():
    explanation = predict_image(load_shipped_model("textbook"), load_mnist_test().pixels[0]).explanation
    assert explanation.compute_float32_product().tolist() == [0] * 10
    assert np.isfinite(explanation.joint).all()


def test_unsmoothed_corner_pixel_excludes_every_class():
    model = replace(load_shipped_model("textbook"), config=TrainingConfig(alpha=0))
    image = np.zeros((28, 28))
    image[0, 1] = 1
    prediction = predict_image(model, image)
    assert prediction.label == ""
    assert prediction.count_excluded_classes().tolist() == (10 * image).tolist()
    assert find_strongest_feature(prediction, None) == 1


@pytest.mark.slow
def test_scribbles_are_unusual_and_test_images_are_not():
    rng = np.random.default_rng(0)
    model = load_shipped_model("edges")
    assert np.mean([predict_strokes([Stroke(rng.uniform(2, 26, (14, 2)))]).is_unusual for _ in range(60)]) >= 0.95
    assert np.mean([predict_image(model, image).is_unusual for image in load_mnist_test().pixels[:150]]) <= 0.03


def test_filled_canvas_is_unusual():
    assert predict_strokes(convert_image_to_strokes(np.ones((28, 28)))).is_unusual


def test_edge_map_sums_to_total_of_active_edges():
    prediction = predict_strokes(make_digit_strokes("1"))
    evidence = prediction.compute_evidence()
    assert prediction.edges[[0, 4]].sum() > prediction.edges[[2, 6]].sum()
    assert evidence.edge_map[prediction.edges].sum() == pytest.approx(evidence.totals["edges present"])
    assert predict_strokes(make_digit_strokes("1"), "styles").edges is None


@pytest.mark.parametrize("alpha", [0, 50])
def test_alpha_applies_to_tuned_model(alpha):
    model = replace(load_shipped_model("styles"), config=replace(PRESET_CONFIGS["styles"], alpha=alpha))
    original = predict_strokes(make_digit_strokes("7"), "styles")
    prediction = predict_image(model, original.image)
    assert prediction.label == "7"
    assert not np.allclose(prediction.explanation.joint, original.explanation.joint)


@pytest.mark.parametrize(("features", "expected_count"), [("pixels", 1), ("edges", 8), ("both", 9)])
def test_features_at_pixel_are_scored_features_that_cover_it(features, expected_count):
    indices = find_features_at_pixel(TrainingConfig(features=features), 9, 20)
    assert len(set(indices)) == expected_count
    for index in indices:
        is_edge = FEATURE_NAMES[index].startswith("edge")
        assert FEATURE_NAMES[index].endswith(" 4, 10" if is_edge else " 9, 20")
        assert get_feature_region(index) == ((8, 20, 2) if is_edge else (9, 20, 1))


@pytest.mark.parametrize("model_name", ["textbook", "edges"])
def test_strongest_feature_has_largest_log_odds(model_name):
    prediction = predict_strokes(make_digit_strokes("3"), model_name)
    indices = list(range(len(prediction.features))[prediction.model.config.scored_slice])

    def compute_log_odds(index):
        terms = get_feature_terms(prediction, index)
        return abs(terms[prediction.explanation.top_class] - terms[7])

    subset = indices[300:340]
    assert find_strongest_feature(prediction, None, 7) == max(indices, key=compute_log_odds)
    assert find_strongest_feature(prediction, subset, 7) == max(subset, key=compute_log_odds)
