import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.naive_bayes import BernoulliNB

from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import DIGIT_CLASSES, ImageDataset, LabeledImages
from nbgui.digits.validation_curves import ALPHAS, compute_validation_curves, order_validation_last
from nbgui.errors import UserError
from tests.support.samples import load_mnist_test


def make_dataset(image_count=600):
    """Return a data set that is sorted by class, and has no test split for the curves to use."""
    test = load_mnist_test()
    order = np.argsort(test.labels[:image_count], kind="stable")
    return ImageDataset("small", DIGIT_CLASSES, lambda: LabeledImages(test.pixels[order], test.labels[order]), None)


@pytest.mark.parametrize(("size", "alpha"), [(50, 0.1), (482, 5)])
def test_scores_match_scikit_learn(size, alpha):
    dataset = make_dataset()
    curves = compute_validation_curves(TrainingConfig(), dataset)
    train = dataset.load_train()
    order = order_validation_last(train.labels, 118)
    X = train.pixels[order].reshape(600, -1)
    y = train.labels[order]
    oracle = BernoulliNB(alpha=alpha).fit(X[:size], y[:size])
    index = curves.training_sizes.index(size), ALPHAS.index(alpha)
    assert (curves.validation_count, curves.training_sizes) == (118, (50, 100, 200, 482))
    assert (sorted(order), len(set(y[482:]))) == (list(range(600)), 10)
    assert curves.accuracy[index] == pytest.approx(oracle.score(X[482:], y[482:]))
    assert curves.log_loss[index] == pytest.approx(log_loss(y[482:], oracle.predict_proba(X[482:])), 1e-3)


def test_selected_curves_are_rows_and_columns_of_scores():
    curves = compute_validation_curves(TrainingConfig(), make_dataset())
    scores = np.arange(60).reshape(4, 15)
    smoothing_curves = curves.select_smoothing_curves(scores)
    learning_curves = curves.select_learning_curves(scores, 0.6)
    assert [(name, curve[0]) for name, curve in smoothing_curves.items()] == [("482 images", 45), ("100 images", 15)]
    assert [(name, curve[0]) for name, curve in learning_curves.items()] == [("α = 0.5", 6), ("α = 0", 0)]


def test_curves_use_configured_features():
    pixel_curves = compute_validation_curves(TrainingConfig(), make_dataset())
    edge_curves = compute_validation_curves(TrainingConfig(align=True, features="edges"), make_dataset())
    assert edge_curves.accuracy[-1].max() > pixel_curves.accuracy[-1].max() + 0.05


def test_too_few_images_raise():
    with pytest.raises(UserError, match="at least 15 training images, got 14"):
        compute_validation_curves(TrainingConfig(), make_dataset(14))
