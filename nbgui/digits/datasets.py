"""Data sets of 28×28 images: the bundled binary MNIST, and directories of IDX files."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, IntArray
from nbgui.digits.rasterization import IMAGE_SIZE
from nbgui.errors import UserError
from nbgui.paths import get_resource_path, write_atomically

DIGIT_CLASSES = tuple("0123456789")
# EMNIST merges each remaining lowercase letter with its uppercase form.
EMNIST_MERGED_CLASSES = (*DIGIT_CLASSES, *ascii_uppercase, *"abdefghnqrt")
CLASS_NAMES = {
    "MNIST": DIGIT_CLASSES,
    "Fashion-MNIST": ("T-shirt", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Boot"),
    "KMNIST": ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"),
    "EMNIST letters": tuple(ascii_uppercase),
    "EMNIST balanced": EMNIST_MERGED_CLASSES,
    "EMNIST bymerge": EMNIST_MERGED_CLASSES,
    "EMNIST byclass": (*DIGIT_CLASSES, *ascii_uppercase, *ascii_lowercase),
}
BUNDLED_DATASET_NAME = "binary MNIST"
BUNDLE_VERSION = 1
MAX_IMAGE_COUNT = 1_000_000

# These data sets have identical file names, so their first training labels identify them.
DATASET_NAMES_BY_FIRST_LABELS = {
    (5, 0, 4, 1, 9, 2, 1, 3, 1, 4): "MNIST",
    (9, 0, 0, 3, 0, 2, 7, 2, 5, 5): "Fashion-MNIST",
    (8, 7, 0, 1, 4, 2, 4, 8, 1, 1): "KMNIST",
}
DATASET_NAMES_BY_PATH_KEYWORD = {"fashion": "Fashion-MNIST", "kmnist": "KMNIST"}
EMNIST_FILE_PATTERN = re.compile(r"emnist[-_](?P<split>[a-z]+)", re.IGNORECASE)
GZIP_MAGIC = b"\x1f\x8b"
IDX_UINT8_MAGIC = b"\0\0\x08"


@dataclass(frozen=True, eq=False)
class LabeledImages:
    """Images and their class indices."""

    pixels: Array  # (image_count, 28, 28): gray levels from 0 to 255, or booleans
    labels: IntArray

    def binarize_pixels(self, threshold: int) -> BoolArray:
        """Return which pixels reach the gray level `threshold`. Boolean pixels are returned unchanged."""
        return self.pixels if self.pixels.dtype == bool else np.asarray(self.pixels >= threshold)


@dataclass(frozen=True, eq=False)
class ImageDataset:
    """A named data set. Its splits are loaded on demand, because the training images are large and seldom needed."""

    name: str
    classes: tuple[str, ...]
    load_train: Callable[[], LabeledImages]
    load_test: Callable[[], LabeledImages]


def _load_bundled_split(split: str) -> LabeledImages:
    with np.load(get_resource_path("mnist.npz")) as bundle:
        pixels = np.unpackbits(bundle[f"{split}_bits"], axis=1).view(bool).reshape(-1, IMAGE_SIZE, IMAGE_SIZE)
        return LabeledImages(pixels, bundle[f"{split}_labels"])


MNIST = ImageDataset(
    BUNDLED_DATASET_NAME, DIGIT_CLASSES, partial(_load_bundled_split, "train"), partial(_load_bundled_split, "test")
)


def write_bundle(dataset: ImageDataset, path: Path) -> None:
    """Write `dataset` to `path` with one bit per pixel, the format of the bundled MNIST."""
    arrays: dict[str, Array] = {"version": np.array(BUNDLE_VERSION)}
    for split, images in (("train", dataset.load_train()), ("test", dataset.load_test())):
        arrays[f"{split}_bits"] = np.packbits(images.binarize_pixels(128).reshape(len(images.labels), -1), axis=1)
        arrays[f"{split}_labels"] = images.labels.astype(np.uint8)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read_idx(path: Path, item_shape: tuple[int, ...]) -> Array:
    """Read an IDX file of unsigned bytes, plain or gzipped, whose items have the shape `item_shape`."""
    dimension_count = len(item_shape) + 1
    try:
        with path.open("rb") as raw_file:
            file = gzip.open(raw_file) if raw_file.peek(2).startswith(GZIP_MAGIC) else raw_file  # noqa: SIM115
            if file.read(4) != IDX_UINT8_MAGIC + bytes([dimension_count]):
                raise UserError(f"{path.name} is not an IDX file of {'images' if item_shape else 'labels'}.")
            count, *shape = struct.unpack(f">{dimension_count}I", file.read(4 * dimension_count))
            if tuple(shape) != item_shape:
                raise UserError(f"The images in {path.name} must be 28×28, got {shape[0]}×{shape[1]}.")
            if not 0 < count <= MAX_IMAGE_COUNT:
                raise UserError(f"{path.name} must hold between 1 and {MAX_IMAGE_COUNT:,} items, got {count:,}.")
            byte_count = count * math.prod(item_shape)
            content = file.read(byte_count)
            if len(content) < byte_count:
                raise EOFError
    except EOFError, zlib.error, gzip.BadGzipFile, struct.error:
        raise UserError(f"{path.name} is damaged or truncated.") from None
    return np.frombuffer(content, np.uint8).reshape(count, *item_shape)


def load_idx_directory(directory: Path, name: str | None = None) -> ImageDataset:
    """Load a data set from four IDX files.

    Parameters
    ----------
    directory : Path
        Holds the training and test images and labels, up to two levels below it.
    name : str, optional
        The data set's name, which also selects its class names. By default it is inferred from the files.
    """
    paths = sorted(path for pattern in ("*", "*/*", "*/*/*") for path in directory.glob(pattern) if path.is_file())
    paths = [path for path in paths if not path.name.startswith(".")]  # macOS adds a ._ file beside each file
    paths = [path for path in paths if path.name.lower().startswith("emnist-letters")] or paths
    train_path, train = _read_split(directory, paths, ("train",))
    _, test = _read_split(directory, paths, ("t10k", "test"))

    class_labels = np.unique(train.labels)
    if len(class_labels) < 2:
        raise UserError(f"The training images in {directory.name} must have at least 2 classes, got 1.")
    if len(unknown := np.setdiff1d(test.labels, class_labels)):
        raise UserError(f"The test label {unknown[0]} in {directory.name} is on no training image.")
    name = name or _identify_dataset(directory, train_path, train.labels)
    class_names = CLASS_NAMES.get(name, ())
    if len(class_names) != len(class_labels):
        class_names = tuple(map(str, class_labels))
    train, test = (LabeledImages(split.pixels, np.searchsorted(class_labels, split.labels)) for split in (train, test))
    return ImageDataset(name, class_names, lambda: train, lambda: test)


def _read_split(directory: Path, paths: Sequence[Path], split_names: Sequence[str]) -> tuple[Path, LabeledImages]:
    """Return the image file among `paths` that has one of `split_names` in its name, and its content."""

    def find_file(kind: str) -> Path:
        for path in paths:
            file_name = path.name.lower()
            if kind in file_name and "idx" in file_name and any(split in file_name for split in split_names):
                return path
        raise UserError(f"{directory.name} has no IDX file with a name like {split_names[0]}-{kind}-idx….")

    image_path = find_file("images")
    label_path = find_file("labels")
    pixels = read_idx(image_path, (IMAGE_SIZE, IMAGE_SIZE))
    labels = read_idx(label_path, ())
    if len(pixels) != len(labels):
        raise UserError(f"{image_path.name} has {len(pixels):,} images, but {label_path.name} {len(labels):,} labels.")
    if EMNIST_FILE_PATTERN.match(image_path.name):  # EMNIST stores its images in column-major order
        pixels = np.ascontiguousarray(pixels.mT)
    return image_path, LabeledImages(pixels, labels)


def _identify_dataset(directory: Path, image_path: Path, labels: Array) -> str:
    """Return a data set's name from its file name, its first labels or its directory."""
    if match := EMNIST_FILE_PATTERN.match(image_path.name):
        return f"EMNIST {match['split'].lower()}"
    if name := DATASET_NAMES_BY_FIRST_LABELS.get(tuple(labels[:10].tolist())):
        return name
    resolved = directory.resolve()
    directory_name = resolved.parent.name if resolved.name == "raw" else resolved.name  # as in FashionMNIST/raw
    path_text = f"{directory_name}/{image_path.relative_to(directory)}".lower()
    matches = (name for keyword, name in DATASET_NAMES_BY_PATH_KEYWORD.items() if keyword in path_text)
    return next(matches, directory_name)
