import numpy as np
import pytest

from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import MNIST, LabeledImages
from nbgui.digits.dependence import (
    ClassFeatures,
    compute_feature_dependence,
    extract_class_features,
    select_class_images,
    sort_by_template_distance,
)
from tests.support.samples import load_shipped_model

FEATURES = ClassFeatures(np.array([[1, 1, 0, 1], [1, 1, 0, 1], [1, 0, 1, 1], [0, 0, 1, 1], [0, 0, 0, 1]], bool), 5)


@pytest.fixture(scope="module")
def training_images():
    return MNIST.load_train()


def test_class_features_reproduce_textbook_counts(training_images):
    model = load_shipped_model("textbook")
    class_features = extract_class_features(model.config, select_class_images(model.config, training_images, 4))
    assert (class_features.features.sum(axis=0) == model.feature_counts[4]).all()
    assert len(compute_feature_dependence(class_features, 400).matching_indices) == model.feature_counts[4, 400]


def test_class_images_respect_max_images_and_threshold():
    source = LabeledImages(np.arange(100, 160, 10).repeat(784).reshape(6, 28, 28), np.array([0, 0, 1, 0, 2, 0]))
    config = TrainingConfig(max_images=4, threshold=110)
    assert select_class_images(config, source, 0)[:, 0, 0].tolist() == [False, True, True]
    assert len(select_class_images(config, source, 2)) == 1


def test_dependence_is_difference_of_conditional_frequencies():
    dependence = compute_feature_dependence(FEATURES, 0)
    assert dependence.matching_indices.tolist() == [0, 1, 2]
    assert dependence.difference == pytest.approx([1, 2 / 3, 1 / 3 - 1 / 2, 0])
    assert dependence.find_strongest_dependent(slice(0, None)) == 1
    assert dependence.find_strongest_dependent(slice(2, None)) == 3


def test_dependence_on_constant_feature_is_not_measurable():
    dependence = compute_feature_dependence(FEATURES, 3)
    assert not dependence.is_measurable
    assert not dependence.difference.any()


def test_images_nearest_to_template_have_highest_likelihood(training_images):
    model = load_shipped_model("edges")
    class_features = extract_class_features(model.config, select_class_images(model.config, training_images, 7)[:200])
    component = int(model.mixture.dominant_components[7])
    features = class_features.features[sort_by_template_distance(model, component, class_features, np.arange(200))]
    likelihoods = model.mixture.components.compute_log_likelihood(features[:, model.config.scored_slice])[:, component]
    assert likelihoods[:20].min() > np.median(likelihoods) > likelihoods[-20:].max()
