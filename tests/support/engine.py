"""Helpers that fit the table models on plain arrays."""

import msgspec
import numpy as np
from sklearn.datasets import load_iris

from nbgui.bayes.classifier import ClassifierConfig, ModelKind, fit_classifier
from nbgui.bayes.data import Samples, TrainingSet

IRIS_X, IRIS_Y = load_iris(return_X_y=True)
# Two features of three categories each.
IRIS_CATEGORIES = (IRIS_X[:, [0, 2]] >= np.median(IRIS_X[:, 0])).astype(float) + (IRIS_X[:, [1, 3]] > [3, 1])


def make_training_set(X, y, category_sizes=None, class_count=None, **options):
    X = np.asarray(X, float)
    y = np.asarray(y, int)
    category_sizes = tuple(category_sizes or [0] * X.shape[1])
    return TrainingSet(Samples(X), y, class_count or int(y.max()) + 1, category_sizes, **options)


def fit_model(kind, *arguments, **options):
    return fit_classifier(make_training_set(*arguments, **options), ClassifierConfig(ModelKind(kind)))


def predict_probabilities(classifier, X):
    return np.exp(classifier.compute_log_posterior(Samples(np.asarray(X, float))))


def score_second_half(kind, X, y, category_sizes=None):
    """Train on the first half of the rows, and return the error rate and log loss on the second."""
    half = len(y) // 2
    probabilities = predict_probabilities(fit_model(kind, X[:half], y[:half], category_sizes), X[half:])
    true_class_probabilities = probabilities[np.arange(len(probabilities)), y[half:].astype(int)]
    return np.mean(probabilities.argmax(axis=1) != y[half:]), -np.log(true_class_probabilities.clip(1e-6)).mean()


def dump_record(likelihood):
    """Return the likelihood's record as parsed JSON."""
    return msgspec.json.decode(msgspec.json.encode(likelihood.to_record()))
