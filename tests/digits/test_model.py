from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbgui.bayes.metrics import compute_calibration_curve
from tests.support.samples import load_mnist_test, load_shipped_model


@pytest.mark.slow
def test_edges_posterior_is_calibrated():
    test = load_mnist_test()
    probabilities = np.exp(load_shipped_model("edges").compute_log_posterior(test.pixels))
    confidences = probabilities.max(axis=1)
    is_correct = probabilities.argmax(axis=1) == test.labels
    assert compute_calibration_curve(confidences, is_correct).error <= 0.01
    assert np.mean((confidences - is_correct) ** 2) < is_correct.var()
    assert np.mean(confidences[~is_correct] > 0.99) <= 0.1


def test_only_textbook_has_calibration_warning():
    assert load_shipped_model("textbook").temperature == 1
    assert load_shipped_model("textbook").calibration_warning == "Overconfident: its accuracy is 84%."
    assert load_shipped_model("edges").calibration_warning == ""


@pytest.mark.parametrize(("taught_count", "expected_fraction"), [(3, 0.03), (70, 0.5)])
def test_taught_components_take_fraction_of_class_prior(taught_count, expected_fraction):
    model = load_shipped_model("textbook")
    components = [*range(10), *[7] * taught_count]
    taught_model = replace(
        model,
        feature_counts=model.feature_counts[components],
        sample_counts=model.sample_counts[components],
        component_classes=np.array(components),
        taught_component_count=taught_count,
    )
    assert_allclose(taught_model.mixture.prior, model.mixture.prior)
    assert taught_model.mixture.weights[10:].sum() == pytest.approx(expected_fraction * model.mixture.prior[7])


@pytest.mark.parametrize("name", ["textbook", "styles"])
def test_sampled_images_average_to_weighted_components(name):
    model = load_shipped_model(name)
    rng = np.random.default_rng(0)
    weights = model.mixture.weights * (model.component_classes == 3)
    expected = np.average(model.counted_likelihood.compute_probabilities(), axis=0, weights=weights)
    assert_allclose(np.mean([model.sample_image(3, rng) for _ in range(800)], axis=0), expected, atol=0.07)


def test_mixture_template_is_smoothed_pooled_count():
    model = load_shipped_model("styles")
    on_count, image_count = model.get_class_counts(2, 400)
    assert model.templates[2, 400] == pytest.approx((on_count + 0.5) / (image_count + 1))


def test_template_rows_hold_smoothed_counts():
    model = load_shipped_model("textbook")
    header, *rows = model.iterate_template_rows()
    on_count, image_count = model.get_class_counts(2, 400)
    assert (header, len(rows), image_count) == (["feature", *"0123456789"], 784, 5958)
    assert (rows[400][0], rows[400][3]) == ("pixel 14, 8", pytest.approx((on_count + 1) / (image_count + 2)))
