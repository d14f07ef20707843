from dataclasses import replace

import numpy as np
import pytest

from nbgui.bayes.evaluation import Evaluation
from nbgui.digits.collections import training
from nbgui.digits.collections.collection import EDGES_SETTINGS, TEXTBOOK_SETTINGS, CollectionSettings
from nbgui.digits.collections.evaluation import (
    CollectionEvaluation,
    evaluate_by_author,
    evaluate_drawings,
    evaluate_leave_one_out,
)
from nbgui.digits.collections.training import count_features
from nbgui.errors import UserError
from tests.support.symbols import make_collection, make_shape_collection, make_shape_drawing

SETTINGS = [
    EDGES_SETTINGS,
    TEXTBOOK_SETTINGS,
    CollectionSettings(0.5, True, "pixels"),
    CollectionSettings(2, False, "both"),
]
AUTHORED_DRAWINGS = [
    make_shape_drawing(shape, seed, author=author)
    for seed, (author, shapes) in enumerate(
        [("ana", "ring peak cross"), ("ana", "ring zigzag"), ("ana", "zigzag"), ("ben", "peak ring"), ("", "cross")]
    )
    for shape in shapes.split()
]


def assert_matches_retraining(counts, result, is_held_out):
    """Compare each posterior with that of a model trained without the drawings for which `is_held_out` is true."""
    collection = counts.collection
    for drawing, log_posterior in zip(result.drawings, result.evaluation.log_posterior, strict=True):
        held_out = [other for other in collection.drawings if is_held_out(drawing, other)]
        model = count_features(collection.apply_change(collection.plan_removal(held_out))).model
        expected = replace(model, temperature=counts.model.temperature).compute_log_posterior(drawing.image[None])[0]
        is_trained = np.isin(result.classes, model.classes)
        assert np.allclose(log_posterior[is_trained], expected)
        assert np.isneginf(log_posterior[~is_trained]).all()


@pytest.mark.parametrize("settings", SETTINGS)
def test_leave_one_out_matches_retraining(settings):
    drawings = [*make_shape_collection(range(2)).drawings, make_shape_drawing("ring", 5), make_shape_drawing("zigzag")]
    counts = count_features(make_collection(drawings, settings=settings))
    result = evaluate_leave_one_out(counts)
    assert (result.drawings, result.untested_count) == (drawings[:-1], 1)
    assert_matches_retraining(counts, result, lambda drawing, other: other == drawing)


@pytest.mark.parametrize("settings", SETTINGS)
def test_leave_one_author_out_matches_retraining(settings):
    counts = count_features(make_collection(AUTHORED_DRAWINGS, settings=settings))
    result = evaluate_by_author(counts)
    assert result.drawings == [drawing for drawing in AUTHORED_DRAWINGS if drawing.label != "zigzag"]
    assert result.untested_count == 2
    assert_matches_retraining(counts, result, lambda drawing, other: other.author == drawing.author)


def test_author_scores_count_each_authors_errors():
    mislabeled = make_shape_drawing("zigzag", 9, label="ring", author="ben")
    result = evaluate_by_author(count_features(make_collection([*AUTHORED_DRAWINGS, mislabeled])))
    assert result.author_scores == [("", 1, 1), ("ana", 4, 4), ("ben", 2, 3)]
    assert result.author_scores[2].accuracy == 2 / 3


def test_evaluation_does_not_depend_on_cache_size(monkeypatch):
    expected = evaluate_leave_one_out(count_features(make_shape_collection())).evaluation.log_posterior
    monkeypatch.setattr(training, "MAX_CACHED_DRAWING_COUNT", 4)
    counts = count_features(make_shape_collection())
    assert len(counts.feature_cache) == 4
    assert np.array_equal(evaluate_leave_one_out(counts).evaluation.log_posterior, expected)


@pytest.mark.parametrize("arguments", [{"seeds": [0]}, {"names": ["ring"]}, {"seeds": []}])
def test_leave_one_out_needs_enough_drawings(arguments):
    assert evaluate_leave_one_out(count_features(make_shape_collection(**arguments))) is None


def test_leave_one_author_out_needs_shared_class():
    drawings = [make_shape_drawing("ring", author="ana"), make_shape_drawing("peak", author="ben")]
    assert evaluate_by_author(count_features(make_collection(drawings))) is None
    assert evaluate_by_author(count_features(make_shape_collection())) is None


def test_mislabeled_drawing_is_suspect():
    mislabeled = make_shape_drawing("cross", 9, label="ring")
    assert evaluate_leave_one_out(count_features(make_shape_collection())).suspects == []
    result = evaluate_leave_one_out(count_features(make_collection([*make_shape_collection().drawings, mislabeled])))
    assert result.suspects == [(mislabeled, "cross")]
    assert result.evaluation.confusion.tolist() == [[3, 0, 1], [0, 3, 0], [0, 0, 3]]
    assert result.get_cell_drawings(0, 2) == [mislabeled]


def test_suspects_are_sorted_by_probability():
    posteriors = [[0.4, 0.6], [0.05, 0.95], [0.9, 0.1], [0.01, 0.99]]
    result = CollectionEvaluation(("a", "b"), "wxyz", Evaluation(np.zeros(4, int), np.log(posteriors)))
    assert result.suspects == [("z", "b"), ("x", "b")]


def test_evaluate_drawings_matches_classes_by_name():
    model = count_features(make_shape_collection()).model
    result = evaluate_drawings(model, make_shape_collection([8], ["cross", "ring"]).drawings)
    assert result.evaluation.confusion.diagonal().tolist() == [1, 0, 1]
    with pytest.raises(UserError, match="no class named “zigzag”"):
        evaluate_drawings(model, [make_shape_drawing("zigzag")])
