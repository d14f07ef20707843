import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbgui.digits.collections import collection as collection_module
from nbgui.digits.collections.collection import (
    EMPTY_TAUGHT_DIGITS,
    Drawing,
    make_unique_name,
    rasterize_symbol,
    validate_name,
)
from nbgui.digits.rasterization import Stroke
from nbgui.errors import UserError
from tests.support.symbols import make_collection, make_shape_collection, make_shape_drawing, make_shape_image

SHAPES = make_shape_collection()
RING = make_shape_drawing("ring")
ZIGZAG = make_shape_drawing("zigzag")
EDITS = {
    "add": (SHAPES.plan_addition([ZIGZAG]), {"ring": 3, "peak": 3, "cross": 3, "zigzag": 1}),
    "add class": (SHAPES.plan_addition([], ["♥"]), {"ring": 3, "peak": 3, "cross": 3, "♥": 0}),
    "add again": (SHAPES.plan_addition([RING._replace(label="peak")]), {"ring": 2, "peak": 4, "cross": 3}),
    "relabel": (SHAPES.plan_relabeling([RING], "cross"), {"ring": 2, "peak": 3, "cross": 4}),
    "remove": (SHAPES.plan_removal([RING]), {"ring": 2, "peak": 3, "cross": 3}),
    "rename": (SHAPES.plan_class_rename("peak", "山"), {"ring": 3, "山": 3, "cross": 3}),
    "merge": (SHAPES.plan_class_rename("ring", "cross"), {"peak": 3, "cross": 6}),
    "delete": (SHAPES.plan_class_deletion("peak"), {"ring": 3, "cross": 3}),
}
LABELS = st.sampled_from(["star", "Star", "ring"])
DRAWING_LISTS = st.lists(st.builds(Drawing, st.binary(min_size=1, max_size=1), LABELS, st.sampled_from(["", "ana"])))


def get_class_sizes(collection):
    return [(name, collection.class_counts[name]) for name in collection.classes]


@pytest.mark.parametrize(("change", "expected_sizes"), EDITS.values(), ids=EDITS)
def test_change_gives_expected_classes(change, expected_sizes):
    assert get_class_sizes(SHAPES.apply_change(change)) == list(expected_sizes.items())


@settings(derandomize=True, max_examples=40, deadline=None)
@given(DRAWING_LISTS, DRAWING_LISTS, LABELS)
def test_inverse_change_restores_labels_and_authors(drawings, other_drawings, label):
    collection = make_collection(drawings)
    for change in (
        collection.plan_addition(other_drawings),
        collection.plan_removal(drawing._replace(author="") for drawing in drawings[::2]),
        collection.plan_relabeling(drawings[::2], label),
        collection.plan_class_rename(label, "ring"),
        collection.plan_class_deletion(label),
        collection.plan_case_merge(),
    ):
        restored = collection.apply_change(change).apply_change(change.inverse)
        assert (restored.classes, set(restored.drawings)) == (collection.classes, set(collection.drawings))


def test_change_without_effect_is_empty():
    changes = [SHAPES.plan_addition([RING]), SHAPES.plan_class_rename("ring", "ring"), SHAPES.plan_removal([ZIGZAG])]
    assert [change.is_empty for change in changes] == [True] * 3


def test_change_preserves_concurrent_additions():
    extended = SHAPES.apply_change(SHAPES.plan_addition([make_shape_drawing("ring", 9)], ["new"]))
    merged = extended.apply_change(SHAPES.plan_class_rename("ring", "o"))
    assert dict(get_class_sizes(merged)) == {"peak": 3, "cross": 3, "new": 0, "o": 3, "ring": 1}


def test_get_label_finds_identical_image():
    assert [SHAPES.get_label(make_shape_image("peak", seed)) for seed in (1, 9)] == ["peak", None]


def test_get_newest_drawings_filters_by_label_and_author():
    drawings = [Drawing(b"1", "a", "ana"), Drawing(b"2", "b", "ana"), Drawing(b"3", "a"), Drawing(b"4", "a", "ana")]
    collection = make_collection(drawings)
    assert collection.get_newest_drawings(2) == [drawings[3], drawings[2]]
    assert collection.get_newest_drawings(9, "a", "ana") == [drawings[3], drawings[0]]
    assert collection.get_newest_drawings(9, author="") == [drawings[2]]
    assert collection.author_counts == {"ana": 3, "": 1}


def test_relabeling_keeps_author():
    collection = make_collection([RING._replace(author="ana")])
    relabeled = collection.apply_change(collection.plan_addition([RING._replace(label="o", author="ben")]))
    assert relabeled.drawings == (Drawing(RING.pixels, "o", "ana"),)


def test_case_variants_merge_into_largest_class():
    labels = ["Star", "star", "star", "STAR", "a", "A"]
    collection = make_collection(Drawing(bytes([index]), label) for index, label in enumerate(labels))
    assert collection.find_case_variants() == [("star", "Star", "STAR")]
    assert get_class_sizes(collection.apply_change(collection.plan_case_merge())) == [("star", 4), ("a", 1), ("A", 1)]


def test_taught_digits_keep_ten_classes():
    taught = EMPTY_TAUGHT_DIGITS.apply_change(EMPTY_TAUGHT_DIGITS.plan_addition([RING._replace(label="0")]))
    for change, class_counts in ((taught.plan_class_deletion("0"), {}), (taught.plan_class_rename("0", "6"), {"6": 1})):
        changed = taught.apply_change(change)
        assert (changed.classes, changed.class_counts) == (EMPTY_TAUGHT_DIGITS.classes, class_counts)
    with pytest.raises(UserError, match="0 to 9 only, got “ring”"):
        taught.plan_addition([RING])


def test_addition_enforces_limits(monkeypatch):
    assert len(SHAPES.plan_addition([], map(str, range(997))).classes_after) == 1000
    with pytest.raises(UserError, match="at most 1,000 classes, got 1,001"):
        SHAPES.plan_addition([], map(str, range(998)))
    monkeypatch.setattr(collection_module, "MAX_DRAWING_COUNT", 9)
    assert len(SHAPES.plan_relabeling([RING], "peak").added) == 1
    with pytest.raises(UserError, match="at most 9 images"):
        SHAPES.plan_addition([ZIGZAG])


def test_validate_name_normalizes_text():
    assert [validate_name(text) for text in (" e\u0301 ", "a\tb\n", "A", "👩‍🔬")] == ["é", "a b", "A", "👩‍🔬"]
    assert validate_name("caf\udce9").encode() != validate_name("caf\udce8").encode()


@pytest.mark.parametrize(("text", "length"), [(" ", 0), ("x" * 81, 81)])
def test_validate_name_rejects_length(text, length):
    with pytest.raises(UserError, match=f"1 to 80 characters, got {length}"):
        validate_name(text)


def test_make_unique_name_ignores_case():
    assert [make_unique_name(name, ["lab", "Lab 2"]) for name in ("Lab", "New")] == ["Lab 3", "New"]


def test_rasterize_symbol_keeps_dot():
    strokes = [Stroke(np.array([[14.0, 12], [14, 24]])), Stroke(np.array([[14.0, 6]]))]
    has_ink = rasterize_symbol(strokes).max(axis=1) > 0.5
    assert np.count_nonzero(np.diff(has_ink)) == 4
