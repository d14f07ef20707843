import numpy as np
import pytest

from nbgui.digits.collections import training
from nbgui.digits.collections.collection import EMPTY_TAUGHT_DIGITS, Drawing
from nbgui.digits.collections.training import add_taught_digits
from nbgui.digits.datasets import MNIST
from nbgui.digits.inference import predict_image
from nbgui.digits.rasterization import normalize_strokes
from tests.support.samples import DIGIT_STROKES, load_mnist_test, load_shipped_model, make_digit_strokes


def render_digit(digit):
    return normalize_strokes(make_digit_strokes(digit))


def teach_digits(labels_by_digit):
    drawings = [Drawing.from_image(render_digit(digit), label) for digit, label in labels_by_digit.items()]
    return EMPTY_TAUGHT_DIGITS.apply_change(EMPTY_TAUGHT_DIGITS.plan_addition(drawings))


@pytest.mark.parametrize("model_name", ["styles", "edges"])
@pytest.mark.parametrize(("digit", "label"), ["03", "14", "47", "70"])
def test_taught_drawing_gets_taught_label(model_name, digit, label):
    model = add_taught_digits(load_shipped_model(model_name), teach_digits({digit: label}))
    assert predict_image(model, render_digit(digit)).label == label


def test_only_newest_drawings_are_used(monkeypatch):
    monkeypatch.setattr(training, "MAX_TAUGHT_DRAWING_COUNT", 2)
    model = add_taught_digits(load_shipped_model("styles"), teach_digits({digit: digit for digit in "147"}))
    assert model.component_classes[model.trained_component_count :].tolist() == [4, 4, 7, 7]


def test_textbook_ignores_taught_digits():
    model = load_shipped_model("textbook")
    assert add_taught_digits(model, teach_digits({"1": "7"})) is model


def test_taught_digits_can_be_removed():
    model = load_shipped_model("edges")
    restored = add_taught_digits(add_taught_digits(model, teach_digits({"1": "7"})), None)
    assert np.array_equal(restored.feature_counts, model.feature_counts)


@pytest.mark.slow
def test_taught_digits_preserve_mnist_accuracy():
    model = load_shipped_model("edges")
    taught_model = add_taught_digits(model, teach_digits({digit: digit for digit in DIGIT_STROKES}))
    images = load_mnist_test().pixels[:1000]
    labels = load_mnist_test().labels[:1000]
    assert np.sum(taught_model.predict(images) == labels) >= np.sum(model.predict(images) == labels) - 1


@pytest.mark.slow
def test_mislabeled_drawings_change_few_predictions():
    model = load_shipped_model("edges")
    taught_model = add_taught_digits(model, teach_digits({"4": "9", "1": "7", "3": "5", "0": "6"}))
    images = MNIST.load_train().pixels[:1000]
    assert np.count_nonzero(taught_model.predict(images) != model.predict(images)) <= 3
