"""Immutable collections of labeled drawings, and the reversible changes that edit them."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

from nbgui.bayes.arrays import Array, FloatArray
from nbgui.digits.alignment import SYMBOL_EDGE_THRESHOLD
from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import DIGIT_CLASSES
from nbgui.digits.rasterization import IMAGE_SIZE, Strokes, normalize_strokes
from nbgui.errors import UserError
from nbgui.serialization import Record

MAX_CLASS_COUNT = 1000
MAX_DRAWING_COUNT = 200_000
MAX_NAME_LENGTH = 80
MAX_GRAY_LEVEL = 255
TAUGHT_KEY = "taught"
TAUGHT_NAME = "Taught digits"

FeatureSet = Literal["pixels", "edges", "both"]


class Drawing(NamedTuple):
    """A labeled drawing, stored as the 28×28 image that a model classifies."""

    pixels: bytes  # row-major gray levels, from 0 (background) to 255 (ink); they also identify the drawing
    label: str
    author: str = ""  # empty unless the drawing was imported

    @classmethod
    def from_image(cls, image: Array, label: str) -> Drawing:
        """Create a drawing from a (28, 28) `image` with values from 0 to 1."""
        return cls(encode_pixels(image), label)

    @property
    def image(self) -> FloatArray:
        """The pixels as a (28, 28) array with values from 0 to 1."""
        return np.asarray(decode_pixels([self.pixels])[0])


def encode_pixels(image: Array) -> bytes:
    """Quantize an `image` with values from 0 to 1 to one byte per pixel."""
    return bytes(np.round(image * np.float32(MAX_GRAY_LEVEL)).astype(np.uint8).tobytes())


def decode_pixels(pixel_buffers: Sequence[bytes]) -> FloatArray:
    """Convert encoded pixels to images of shape (image_count, 28, 28) with values from 0 to 1."""
    gray_levels = np.frombuffer(b"".join(pixel_buffers), np.uint8)
    return gray_levels.reshape(-1, IMAGE_SIZE, IMAGE_SIZE) / np.float32(MAX_GRAY_LEVEL)


def rasterize_symbol(strokes: Strokes) -> FloatArray:
    """Normalize all `strokes` as one symbol. Dots are kept, because one distinguishes i from l."""
    return normalize_strokes(strokes, keep_specks=True)


class CollectionSettings(Record, frozen=True):
    """The hyperparameters of a collection's model. The field names are stored keys."""

    alpha: Annotated[float, msgspec.Meta(ge=0, le=1e6)] = 0.25
    align: bool = True  # normalize each drawing's size, and count warped copies of it
    features: FeatureSet = "edges"

    def build_config(self, copy_count: int) -> TrainingConfig:
        """Build the configuration that counts each drawing `copy_count` times."""
        return TrainingConfig(
            alpha=self.alpha,
            align=self.align,
            features=self.features,
            warp_count=copy_count - 1,
            custom_symbols=True,
            edge_threshold=SYMBOL_EDGE_THRESHOLD,
        )


EDGES_SETTINGS = CollectionSettings()
TEXTBOOK_SETTINGS = CollectionSettings(alpha=1.0, align=False, features="pixels")
SETTINGS_PRESETS = {"textbook": TEXTBOOK_SETTINGS, "edges": EDGES_SETTINGS}


@dataclass(frozen=True)
class CollectionChange:
    """The difference between two versions of a collection.

    A difference can be inverted for undo, and applied on top of another window's changes. A drawing that is in both
    `removed` and `added` has been relabeled.
    """

    removed: tuple[Drawing, ...] = ()
    added: tuple[Drawing, ...] = ()
    classes_before: tuple[str, ...] = ()
    classes_after: tuple[str, ...] = ()

    @property
    def inverse(self) -> CollectionChange:
        """The change that undoes this one."""
        return CollectionChange(self.added, self.removed, self.classes_after, self.classes_before)

    @property
    def drawing_count(self) -> int:
        """The number of removals and additions."""
        return len(self.removed) + len(self.added)

    @property
    def is_empty(self) -> bool:
        """Whether the change has no effect."""
        return not self.drawing_count and self.classes_before == self.classes_after

    @property
    def deleted(self) -> list[Drawing]:
        """The drawings that are removed and not added again."""
        added_pixels = {drawing.pixels for drawing in self.added}
        return [drawing for drawing in self.removed if drawing.pixels not in added_pixels]

    def apply_to_classes(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        """Apply the class additions and removals to `classes`, which may differ from `classes_before`."""
        if classes == self.classes_before:
            return self.classes_after
        existing_classes = set(self.classes_before)
        removed_classes = existing_classes - set(self.classes_after)
        kept_classes = [name for name in classes if name not in removed_classes]
        added_classes = [name for name in self.classes_after if name not in existing_classes]
        return tuple(dict.fromkeys(kept_classes + added_classes))


@dataclass(frozen=True, eq=False)
class Collection:
    """Named classes and their drawings.

    The `plan_*` methods return a `CollectionChange`, and `apply_change` returns the changed collection.
    """

    name: str
    classes: tuple[str, ...] = ()
    labels: Mapping[bytes, str] = field(default_factory=dict)  # each drawing's class by its pixels, oldest first
    settings: CollectionSettings = EDGES_SETTINGS
    key: str = field(default_factory=lambda: os.urandom(6).hex())  # identifies the collection across renames
    authors: Mapping[bytes, str] = field(default_factory=dict)  # by pixels, for the drawings that have an author

    @property
    def is_taught_digits(self) -> bool:
        """Whether this is the collection of corrections to the digit models."""
        return self.key == TAUGHT_KEY

    @cached_property
    def drawings(self) -> tuple[Drawing, ...]:
        """All drawings, oldest first."""
        return tuple(map(self.get_drawing, self.labels))

    @cached_property
    def class_counts(self) -> Counter[str]:
        """The number of drawings in each non-empty class."""
        return Counter(self.labels.values())

    @cached_property
    def author_counts(self) -> Counter[str]:
        """The number of drawings by each author. The key for drawings without one is the empty string."""
        return Counter(self.authors.get(pixels, "") for pixels in self.labels)

    @property
    def mean_class_size(self) -> float:
        """The mean number of drawings in a non-empty class."""
        return len(self.labels) / max(len(self.class_counts), 1)

    def get_drawing(self, pixels: bytes) -> Drawing:
        """Return the drawing with these `pixels`, which must be in the collection."""
        return Drawing(pixels, self.labels[pixels], self.authors.get(pixels, ""))

    def get_class_drawings(self, label: str) -> tuple[Drawing, ...]:
        """Return the drawings of the class `label`, oldest first."""
        return tuple(self.get_drawing(pixels) for pixels, name in self.labels.items() if name == label)

    def get_newest_drawings(self, max_count: int, label: str | None = None, author: str | None = None) -> list[Drawing]:
        """Return up to `max_count` drawings, newest first, optionally filtered by `label` and `author`."""
        matches = (
            pixels
            for pixels in reversed(list(self.labels))
            if label in (None, self.labels[pixels]) and author in (None, self.authors.get(pixels, ""))
        )
        return [self.get_drawing(pixels) for pixels in islice(matches, max_count)]

    def get_label(self, image: Array) -> str | None:
        """Return the class of the drawing that is identical to `image`, or None if there is none."""
        return self.labels.get(encode_pixels(image))

    def find_case_variants(self) -> list[tuple[str, ...]]:
        """Find groups of classes whose names differ only in case, each with its largest class first.

        Single letters are excluded, because a and A are different symbols.
        """
        groups = defaultdict(list)
        for name in sorted(self.classes, key=lambda name: -self.class_counts[name]):
            if len(name) > 1:
                groups[name.casefold()].append(name)
        return [tuple(names) for names in groups.values() if len(names) > 1]

    def apply_change(self, change: CollectionChange) -> Collection:
        """Return a copy of the collection with `change` applied."""
        labels = dict(self.labels)
        authors = dict(self.authors)
        for drawing in change.deleted:
            labels.pop(drawing.pixels, None)
            authors.pop(drawing.pixels, None)
        for drawing in change.added:
            labels[drawing.pixels] = drawing.label
            if drawing.author:
                authors[drawing.pixels] = drawing.author
        classes = extend_classes(labels, change.apply_to_classes(self.classes))
        return replace(self, labels=labels, authors=authors, classes=classes)

    def plan_addition(self, drawings: Iterable[Drawing], classes: Iterable[str] = ()) -> CollectionChange:
        """Plan to add `drawings` and `classes`. A drawing that is already present is relabeled, and keeps its author.

        Raises
        ------
        UserError
            If a limit would be exceeded, or the taught digits would gain a class.
        """
        added = {drawing.pixels: drawing for drawing in drawings if self.labels.get(drawing.pixels) != drawing.label}
        removed = tuple(self.get_drawing(pixels) for pixels in added if pixels in self.labels)
        for drawing in removed:
            added[drawing.pixels] = added[drawing.pixels]._replace(author=drawing.author)
        labels = [drawing.label for drawing in added.values()]
        classes_after = tuple(dict.fromkeys([*self.classes, *classes, *labels]))
        if self.is_taught_digits and classes_after != self.classes:
            raise UserError(
                f"{TAUGHT_NAME} has the classes 0 to 9 only, got “{classes_after[-1]}”. "
                "Start a new collection for other symbols."
            )
        check_limits(len(classes_after), len(self.labels) + len(added) - len(removed))
        return CollectionChange(removed, tuple(added.values()), self.classes, classes_after)

    def plan_removal(self, drawings: Iterable[Drawing]) -> CollectionChange:
        """Plan to remove those `drawings` that are present under the same label."""
        removed = tuple(
            self.get_drawing(drawing.pixels) for drawing in drawings if self.labels.get(drawing.pixels) == drawing.label
        )
        return CollectionChange(removed, (), self.classes, self.classes)

    def plan_relabeling(self, drawings: Iterable[Drawing], label: str) -> CollectionChange:
        """Plan to move `drawings` to the class `label`."""
        return self.plan_addition(drawing._replace(label=label) for drawing in drawings)

    def plan_class_rename(self, old_name: str, new_name: str) -> CollectionChange:
        """Plan to rename a class. If `new_name` exists, the two classes are merged."""
        change = self.plan_relabeling(self.get_class_drawings(old_name), new_name)
        if self.is_taught_digits or old_name == new_name:
            return change
        if new_name in self.classes:
            return replace(change, classes_after=tuple(name for name in self.classes if name != old_name))
        return replace(change, classes_after=tuple(new_name if name == old_name else name for name in self.classes))

    def plan_case_merge(self) -> CollectionChange:
        """Plan to merge each group of `find_case_variants` into its first class."""
        targets = {name: names[0] for names in self.find_case_variants() for name in names[1:]}
        change = self.plan_addition(
            drawing._replace(label=targets[drawing.label]) for drawing in self.drawings if drawing.label in targets
        )
        return replace(change, classes_after=tuple(name for name in self.classes if name not in targets))

    def plan_class_deletion(self, label: str) -> CollectionChange:
        """Plan to delete a class with its drawings. A class of the taught digits is only emptied."""
        classes_after = tuple(name for name in self.classes if name != label or self.is_taught_digits)
        return CollectionChange(self.get_class_drawings(label), (), self.classes, classes_after)


EMPTY_TAUGHT_DIGITS = Collection(TAUGHT_NAME, DIGIT_CLASSES, key=TAUGHT_KEY)


def extend_classes(labels: Mapping[bytes, str], classes: Iterable[str]) -> tuple[str, ...]:
    """Return `classes`, followed by any other class that occurs in `labels`."""
    return tuple(dict.fromkeys(classes) | dict.fromkeys(labels.values()))


def check_limits(class_count: int = 0, drawing_count: int = 0) -> None:
    """Raise `UserError` if `class_count` or `drawing_count` exceeds the limit for a collection."""
    if class_count > MAX_CLASS_COUNT:
        raise UserError(f"A collection can have at most {MAX_CLASS_COUNT:,} classes, got {class_count:,}.")
    if drawing_count > MAX_DRAWING_COUNT:
        raise UserError(f"A collection can have at most {MAX_DRAWING_COUNT:,} images, got at least {drawing_count:,}.")


def format_author(author: str) -> str:
    """Return the name to display for `author`."""
    return author or "(no author)"


def normalize_name(text: str) -> str:
    """Normalize Unicode composition and whitespace, and keep the case. macOS stores é as two code points."""
    text = text.encode(errors="backslashreplace").decode()  # a directory name may contain undecodable bytes
    printable_text = "".join(" " if unicodedata.category(character) == "Cc" else character for character in text)
    return " ".join(unicodedata.normalize("NFC", printable_text).split())


def validate_name(text: str) -> str:
    """Normalize a typed class or collection name, and raise `UserError` if it is empty or too long."""
    name = normalize_name(text)
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise UserError(f"A name must have 1 to {MAX_NAME_LENGTH} characters, got {len(name):,}.")
    return name


def make_unique_name(name: str, existing_names: Iterable[str]) -> str:
    """Append a number to `name` if it matches one of `existing_names`, ignoring case."""
    folded_names = {existing_name.casefold() for existing_name in existing_names}
    candidate = name
    suffix = 1
    while candidate.casefold() in folded_names:
        suffix += 1
        candidate = f"{name} {suffix}"
    return candidate
