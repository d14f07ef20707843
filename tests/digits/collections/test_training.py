import numpy as np
import pytest
from sklearn.naive_bayes import BernoulliNB

from nbgui.digits.collections import training
from nbgui.digits.collections.collection import (
    EDGES_SETTINGS,
    TEXTBOOK_SETTINGS,
    Collection,
    CollectionSettings,
    Drawing,
)
from nbgui.digits.collections.training import CountUpdate, choose_config, count_features
from nbgui.digits.features import extract_edge_features
from nbgui.digits.inference import predict_image
from tests.support.symbols import SHAPES, make_collection, make_shape_collection, make_shape_drawing, make_shape_image


def test_textbook_settings_match_scikit_learn():
    drawings = [*make_shape_collection().drawings, make_shape_drawing("ring", 7)]
    collection = make_collection(drawings, settings=TEXTBOOK_SETTINGS)
    X = np.array([drawing.image.ravel() >= 0.5 for drawing in drawings])
    oracle = BernoulliNB().fit(X, [collection.classes.index(drawing.label) for drawing in drawings])
    model = count_features(collection).model
    image = make_shape_image("zigzag")
    assert np.allclose(model.templates, np.exp(oracle.feature_log_prob_))
    assert np.allclose(model.compute_log_posterior(image[None]), oracle.predict_log_proba([image.ravel() >= 0.5]))


def test_first_drawing_gives_smoothed_template():
    collection = Collection("New", ("ring", "unused"), settings=TEXTBOOK_SETTINGS)
    assert count_features(collection).model is None
    model = count_features(collection.apply_change(collection.plan_addition([make_shape_drawing("ring")]))).model
    assert np.allclose(model.templates[0], np.where(make_shape_image("ring").ravel() >= 0.5, 2 / 3, 1 / 3))
    assert (model.classes, predict_image(model, make_shape_image("peak")).label) == (("ring",), "ring")


@pytest.mark.parametrize("shape", SHAPES)
def test_edges_generalize_from_one_example(shape):
    model = count_features(make_shape_collection([0], SHAPES)).model
    assert {predict_image(model, make_shape_image(shape, seed)).label for seed in range(1, 6)} == {shape}


@pytest.mark.parametrize(
    "settings",
    [EDGES_SETTINGS, TEXTBOOK_SETTINGS, CollectionSettings(0.5, True, "pixels"), CollectionSettings(2, False, "both")],
)
def test_incremental_counts_equal_full_counts(settings):
    collection = make_shape_collection(settings=settings)
    counts = count_features(collection)
    for plan_change in (
        lambda collection: collection.plan_addition([make_shape_drawing("zigzag")]),
        lambda collection: collection.plan_relabeling([make_shape_drawing("ring")], "peak"),
        lambda collection: collection.plan_class_rename("cross", "zigzag"),
        lambda collection: collection.plan_class_deletion("ring"),
    ):
        change = plan_change(collection)
        collection = collection.apply_change(change)
        update = CountUpdate.from_collection(collection, counts)
        assert len(update.added) + len(update.removed) == change.drawing_count
        counts = update.compute_counts()
        expected_model = count_features(collection).model
        assert counts.model.classes == expected_model.classes
        assert np.array_equal(counts.model.feature_counts, expected_model.feature_counts)
        assert counts.feature_cache.keys() == collection.labels.keys()


@pytest.mark.parametrize("changes", [{"alpha": 9}, {"align": False}, {"features": "pixels"}, {"features": "both"}])
def test_changed_setting_updates_model(changes):
    previous_counts = count_features(make_shape_collection())
    collection = make_shape_collection(settings=CollectionSettings(**changes))
    image = make_shape_image("zigzag")[None]
    log_joint = CountUpdate.from_collection(collection, previous_counts).compute_counts().model.compute_log_joint(image)
    assert np.allclose(log_joint, count_features(collection).model.compute_log_joint(image))
    assert not np.allclose(log_joint, previous_counts.model.compute_log_joint(image))


def test_warped_copies_blur_single_drawing():
    model = count_features(make_shape_collection([0], ["peak"])).model
    assert np.mean((model.feature_counts > 0) & (model.feature_counts < model.sample_counts[0])) > 0.3


def test_symbols_use_lower_edge_threshold():
    config = choose_config(make_shape_collection())
    images = config.preprocess_images(make_shape_image("peak")[None])
    assert config.extract_features(images)[:, config.scored_slice].sum() > 1.2 * extract_edge_features(images).sum()


@pytest.mark.parametrize(("class_size", "copy_count"), [(1, 32), (16, 32), (17, 8), (256, 8), (257, 2)])
def test_copy_count_decreases_with_class_size(class_size, copy_count):
    collection = make_collection(Drawing(index.to_bytes(784), "a") for index in range(class_size))
    assert choose_config(collection).warp_count + 1 == copy_count


def test_changed_copy_count_recounts_all_drawings():
    previous_counts = count_features(make_shape_collection(range(16), ["ring"]))
    collection = make_shape_collection(range(17), ["ring"])
    model = CountUpdate.from_collection(collection, previous_counts).compute_counts().model
    assert np.array_equal(model.feature_counts, count_features(collection).model.feature_counts)


@pytest.mark.parametrize(("class_size", "temperature"), [(1, 60), (2, 60 - 35 / 3), (8, 25), (12, 25)])
def test_temperature_decreases_with_class_size(class_size, temperature):
    assert count_features(make_shape_collection(range(class_size))).model.temperature == pytest.approx(temperature)


def test_unknown_symbol_is_unusual():
    model = count_features(make_shape_collection(names=["ring", "peak"])).model
    predictions = [predict_image(model, make_shape_image(shape, 9)) for shape in ("ring", "peak", "cross")]
    assert [prediction.is_unusual for prediction in predictions] == [False, False, True]


def test_dense_training_symbol_is_not_unusual(monkeypatch):
    image = np.pad(np.random.default_rng(0).random((10, 10)) < 0.5, 2).repeat(2, axis=0).repeat(2, axis=1)
    monkeypatch.setattr(training, "MAX_CALIBRATION_CLASS_COUNT", 1)
    drawings = [make_shape_drawing("ring"), Drawing.from_image(image, "dense"), make_shape_drawing("peak")]
    model = count_features(make_collection(drawings)).model
    assert not predict_image(model, image.astype(np.float32)).is_unusual
