from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nbgui.bayes.posterior import compute_posterior
from nbgui.digits.config import FEATURE_SETS, PRESET_CONFIGS, TrainingConfig
from nbgui.digits.datasets import MNIST, load_idx_directory
from nbgui.digits.persistence import load_model, save_model
from nbgui.digits.stroke_files import PenSample, read_pen_file
from nbgui.digits.training import MULTIPLE_DIGITS_LABEL, SIGN_LABEL, build_training_samples, train_model
from nbgui.errors import UserError
from nbgui.progress import ignore_progress
from tests.support.samples import (
    load_mnist_test,
    load_shipped_model,
    make_digit_strokes,
    make_unipen_text,
    write_idx_directory,
)

SMALL_MIXTURE = TrainingConfig(alpha=0.5, align=True, max_components=3, warp_count=1, pen_copy_count=2, epoch_count=2)


def test_shipped_textbook_matches_formula():
    train = MNIST.load_train()
    model = load_shipped_model("textbook")
    class_sizes = np.bincount(train.labels)
    on_counts = np.array([train.pixels[train.labels == label].sum(axis=0).ravel() for label in range(10)])
    assert_allclose(model.templates, (on_counts + 1) / (class_sizes[:, None] + 2))
    assert_allclose(model.mixture.prior, class_sizes / 60_000)
    assert_array_equal(train_model(PRESET_CONFIGS["textbook"], MNIST).feature_counts, on_counts)


@pytest.mark.parametrize("features", FEATURE_SETS)
def test_trained_mixture_round_trips(tmp_path, write, features):
    config = replace(SMALL_MIXTURE, features=features)
    dataset = load_idx_directory(write_idx_directory(tmp_path / "idx"))
    model = train_model(config, dataset, read_pen_file(write(make_unipen_text())))
    assert model.accuracy > 0.8
    assert model.provenance.startswith("Trained on 300 images of idx and 50 pen digits")
    save_model(model, tmp_path / "model.npz")
    X = config.extract_features(config.preprocess_images(load_mnist_test().pixels[:50]))
    loaded_scores = load_model(tmp_path / "model.npz").score_features(X)
    for actual, expected in zip(loaded_scores, model.score_features(X), strict=True):
        assert np.isfinite(expected).all()
        assert_allclose(actual, expected, atol=1e-4)


def test_integer_alpha_does_not_overflow_small_counts():
    model = train_model(TrainingConfig(alpha=300, max_images=100), MNIST, evaluate=False)
    expected = (model.feature_counts.astype(int) + 300) / (model.sample_counts[:, None] + 600)
    assert_allclose(model.counted_likelihood.compute_probabilities(), expected)


def test_max_images_adds_first_image_of_missing_classes():
    model = train_model(replace(PRESET_CONFIGS["edges"], max_images=10), MNIST, evaluate=False)
    test = load_mnist_test()
    assert model.image_count == 13  # the first ten lack 6, 7 and 8
    assert np.mean(model.predict(test.pixels[:200]) == test.labels[:200]) > 0.3


def test_max_images_below_one_raises():
    with pytest.raises(UserError, match="at least 1, got 0"):
        train_model(TrainingConfig(max_images=0), MNIST)


@pytest.mark.slow
def test_tuning_reduces_errors_and_keeps_counts():
    config = replace(PRESET_CONFIGS["styles"], max_components=2, warp_count=8, max_images=2500, epoch_count=0)
    counted = train_model(config, MNIST, evaluate=False)
    tuned = train_model(replace(config, epoch_count=2), MNIST, evaluate=False)
    images = load_mnist_test().pixels[:2000]
    labels = load_mnist_test().labels[:2000]
    assert (counted.tuning, counted.accuracy) == (None, None)
    assert_array_equal(tuned.feature_counts, counted.feature_counts)
    assert np.sum(tuned.predict(images) != labels) < 0.8 * np.sum(counted.predict(images) != labels)


@pytest.mark.parametrize("max_components", [1, 3])
def test_training_fits_temperature_and_outlier_threshold(max_components):
    config = TrainingConfig(align=True, max_components=max_components, max_images=6000)
    model = train_model(config, MNIST, evaluate=False)
    test = load_mnist_test()
    scores = model.score_features(config.extract_features(config.preprocess_images(test.pixels[:3000])))
    accuracy = np.mean(scores.log_joint.argmax(axis=1) == test.labels[:3000])
    assert compute_posterior(scores.log_joint).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
    assert 0.005 < np.mean(scores.fit_scores < model.min_fit_score) < 0.05


def test_samples_hold_out_whole_writers_and_label_non_digits():
    strokes = make_digit_strokes("3")
    pen_samples = [PenSample(label, str(writer), strokes) for writer in range(6) for label in ("3", "+", "42")]
    config = TrainingConfig(align=True, warp_count=2, pen_copy_count=2)
    test = load_mnist_test()
    rng = np.random.default_rng(0)
    samples = build_training_samples(config, test.pixels[:10], test.labels[:10], pen_samples, rng, ignore_progress)
    pen_rows = slice(10 * 3, 10 * 3 + 2 * len(pen_samples))
    assert_array_equal(samples.labels[pen_rows], np.repeat([3, SIGN_LABEL, MULTIPLE_DIGITS_LABEL] * 6, 2))
    assert samples.is_held_out[pen_rows].tolist() == [False] * 30 + [True] * 6
    assert samples.is_original.sum() == 10 + len(pen_samples)
    assert set(samples.labels[pen_rows.stop :]) == {SIGN_LABEL, MULTIPLE_DIGITS_LABEL}
    assert len(np.unique(samples.packed_features[:30], axis=0)) == 30


def test_seed_determines_model(tmp_path):
    dataset = load_idx_directory(write_idx_directory(tmp_path))
    weights = [train_model(replace(SMALL_MIXTURE, seed=seed), dataset).mixture.weights.tolist() for seed in (1, 1, 2)]
    assert weights[0] == weights[1] != weights[2]
