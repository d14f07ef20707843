from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics import mutual_info_score

from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import MNIST
from nbgui.digits.inference import predict_image
from nbgui.digits.persistence import load_model, save_model
from nbgui.digits.pixel_parents import NO_PARENT, compute_depths, fit_parents
from nbgui.digits.training import train_model
from nbgui.errors import UserError
from tests.support.samples import load_mnist_test

IMAGE_COUNT = 2000


@cache
def train_small_model(structure):
    return train_model(TrainingConfig(parents=structure, max_images=IMAGE_COUNT), MNIST, evaluate=False)


@cache
def load_class_pixels(class_index):
    train = MNIST.load_train()
    return train.pixels[:IMAGE_COUNT][train.labels[:IMAGE_COUNT] == class_index].reshape(-1, 784)


@pytest.mark.slow
@pytest.mark.parametrize(("structure", "min_accuracy"), [("left", 0.865), ("above", 0.88), ("tree", 0.93)])
def test_parents_raise_mnist_accuracy(structure, min_accuracy):
    assert train_model(TrainingConfig(parents=structure), MNIST).accuracy >= min_accuracy


@pytest.mark.parametrize(("structure", "expected"), [("left", [-1, 0, -1, 28]), ("above", [-1, -1, 0, 1])])
def test_fixed_structures_use_adjacent_pixel(structure, expected):
    assert train_small_model(structure).parent_indices[5, [0, 1, 28, 29]].tolist() == expected


def test_tree_maximizes_mutual_information():
    columns = np.arange(400, 412)
    pixels = np.zeros_like(load_class_pixels(3))
    pixels[:, columns] = load_class_pixels(3)[:, columns]
    information = np.array([[mutual_info_score(pixels[:, i], pixels[:, j]) for j in columns] for i in columns])
    parent_indices, _ = fit_parents("tree", pixels)
    children = np.flatnonzero(parent_indices != NO_PARENT)
    total = information[children - 400, parent_indices[children] - 400].sum()
    assert total == pytest.approx(-minimum_spanning_tree(-np.triu(information, 1)).sum())
    assert compute_depths(parent_indices).max() < len(columns)


@pytest.mark.parametrize("structure", ["left", "above", "tree"])
def test_terms_are_smoothed_conditional_frequencies(structure):
    model = train_small_model(structure)
    prediction = predict_image(model, load_mnist_test().pixels[1])
    x = prediction.features
    for pixel in range(0, 784, 7):
        parent = model.parent_indices[2, pixel]
        images = load_class_pixels(2)
        if parent != NO_PARENT:
            images = images[images[:, parent] == x[parent]]
        assert model.get_conditional_counts(2, pixel, x) == (images[:, pixel].sum(), len(images))
        expected = (np.count_nonzero(images[:, pixel] == x[pixel]) + 1) / (len(images) + 2)
        assert prediction.explanation.terms[2, pixel] == pytest.approx(np.log(expected))


@pytest.mark.parametrize("alpha", [0, 1])
def test_explanation_sums_to_batch_log_joint(alpha):
    model = train_small_model("tree")
    model = replace(model, config=replace(model.config, alpha=alpha))
    images = load_mnist_test().pixels[:20]
    assert_allclose(
        [predict_image(model, image).explanation.joint for image in images], model.compute_log_joint(images)
    )


def test_sampled_pixels_follow_their_parents():
    model = train_small_model("tree")
    rng = np.random.default_rng(0)
    samples = np.array([model.sample_image(0, rng) for _ in range(300)])
    children = np.flatnonzero((model.templates[0] > 0.3) & (model.parent_indices[0] != NO_PARENT))
    parents = model.parent_indices[0, children]
    sampled, expected = ((X[:, children] == X[:, parents]).mean(axis=0) for X in (samples, load_class_pixels(0)))
    assert_allclose(sampled, expected, atol=0.08)


def test_model_with_parents_round_trips(tmp_path):
    model = train_small_model("tree")
    save_model(model, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    images = load_mnist_test().pixels[:20]
    assert loaded.config == model.config
    assert_array_equal(loaded.compute_log_joint(images), model.compute_log_joint(images))


@pytest.mark.parametrize(
    ("array_name", "corrupt"),
    [
        ("parent", lambda array: array[1:]),
        ("parent", lambda array: array + 784),
        ("parent", lambda array: np.maximum(array, 0)),
        ("parent_on", lambda array: array + 1),
        ("parent_on", lambda array: array - 1),
    ],
    ids=["shape", "range", "cycle", "count too high", "count too low"],
)
def test_invalid_parent_array_is_named(tmp_path, array_name, corrupt):
    save_model(train_small_model("left"), tmp_path / "valid.npz")
    with np.load(tmp_path / "valid.npz") as arrays:
        np.savez(tmp_path / "model.npz", **{**arrays, array_name: corrupt(arrays[array_name])})
    with pytest.raises(UserError, match=f"damaged: `{array_name}`"):
        load_model(tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (TrainingConfig(parents="tree", align=True), "only to Textbook"),
        (TrainingConfig(parents="below"), "got 'below'"),
    ],
)
def test_invalid_parents_setting_raises(config, message):
    with pytest.raises(UserError, match=message):
        train_model(config, MNIST)
