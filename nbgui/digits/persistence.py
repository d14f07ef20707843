"""Save and load digit models as NumPy archives. docs/models.md specifies the format."""

import json
import zipfile
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path
from tokenize import TokenError
from typing import Annotated, Literal

import msgspec
import numpy as np

from nbgui.bayes.arrays import Array
from nbgui.digits.config import PRESET_CONFIGS, TrainingConfig
from nbgui.digits.features import PIXEL_COUNT
from nbgui.digits.model import DigitModel, NonDigitClass, NonDigitComponents, TunedParameters
from nbgui.digits.pixel_parents import NO_PARENT, ConditionalBernoulli, PixelParents, compute_depths
from nbgui.errors import UserError
from nbgui.paths import get_resource_path, write_atomically
from nbgui.serialization import (
    Count,
    Fraction,
    Record,
    get_format_version,
    make_corrupt_file_error,
    validate_content,
)

FORMAT_NAME = "nbgui digit model"
FORMAT_VERSION = 3
MAX_UNPACKED_BYTES = 256 * 2**20
NON_DIGIT_PREFIX = "non_digit_"  # of the names of the non-digit components' arrays
# What zipfile, json and NumPy's header parser raise on damaged input.
DECODING_ERRORS = (
    *(ValueError, KeyError, TypeError, IndexError, EOFError, OverflowError, RuntimeError, SyntaxError, TokenError),
    *(OSError, MemoryError, zipfile.BadZipFile, zlib.error),
)
# The stored key of each `TrainingConfig` field whose name differs from it.
STORED_CONFIG_KEYS = {
    "max_components": "styles",
    "warp_count": "warps",
    "pen_copy_count": "pen_copies",
    "max_images": "images",
    "custom_symbols": "symbols",
    "epoch_count": "passes",
    "edge_radius": "edge_reach",
    "edge_threshold": "edge_strength",
}
# The same for `DigitModel`.
STORED_METADATA_KEYS = {
    "config": "recipe",
    "dataset_name": "data",
    "image_count": "images",
    "pen_digit_count": "pen_digits",
    "min_fit_score": "least_fit",
    "component_temperature": "style_temperature",
}

SmallCount = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
PositiveFloat = Annotated[float, msgspec.Meta(ge=1e-6, lt=1e9)]


class _StoredConfig(Record, frozen=True, rename=STORED_CONFIG_KEYS):
    """The valid values of a stored `TrainingConfig`."""

    alpha: Annotated[float, msgspec.Meta(ge=0, lt=1e9)]
    align: bool
    max_components: SmallCount
    features: Literal["pixels", "edges", "both"]
    warp_count: SmallCount
    pen_copy_count: SmallCount
    max_images: SmallCount | None
    threshold: SmallCount
    seed: Count
    # Version 1 lacks the remaining keys, and implies these values.
    custom_symbols: bool = False
    epoch_count: SmallCount = 0
    edge_radius: PositiveFloat = 1.3
    edge_threshold: PositiveFloat = 0.04
    parents: Literal["none", "left", "above", "tree"] = "none"  # since version 3


class _Metadata(Record, frozen=True, rename=STORED_METADATA_KEYS):
    """The JSON content of the `about` array."""

    format: str
    version: int
    config: _StoredConfig
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    dataset_name: str
    image_count: Count
    pen_digit_count: Count
    temperature: PositiveFloat
    min_fit_score: Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
    accuracy: Fraction | None
    component_temperature: PositiveFloat = 1.0  # version 1 sums a class's components before any tempering


def save_model(model: DigitModel, path: Path) -> None:
    """Write `model` to `path` atomically. Taught drawings are the user's private data, and are not written."""
    metadata = _Metadata(
        format=FORMAT_NAME,
        version=FORMAT_VERSION,
        config=_StoredConfig(**vars(model.config)),
        classes=model.classes,
        dataset_name=model.dataset_name,
        image_count=model.image_count,
        pen_digit_count=model.pen_digit_count,
        temperature=float(model.temperature),
        min_fit_score=float(model.min_fit_score),
        accuracy=None if model.accuracy is None else float(model.accuracy),
        component_temperature=float(model.component_temperature),
    )
    arrays: dict[str, Array] = {"about": np.frombuffer(json.dumps(msgspec.to_builtins(metadata)).encode(), np.uint8)}
    arrays |= _pack_components("", model, slice(model.trained_component_count))
    if model.non_digits:
        arrays |= _pack_components(NON_DIGIT_PREFIX, model.non_digits, slice(None))
    if model.parents:
        arrays |= {"parent": model.parents.indices.astype(np.int16), "parent_on": model.parents.pair_counts}
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def _pack_components(prefix: str, source: DigitModel | NonDigitComponents, components: slice) -> dict[str, Array]:
    counts = source.feature_counts[components]
    arrays = {
        # With their low and high bytes in separate planes, counts compress a fifth smaller and load twice as fast.
        "on": np.array([(counts >> 8 * byte_index).astype(np.uint8) for byte_index in range(counts.itemsize)]),
        "rows": source.sample_counts[components],
        "owner": source.component_classes[components],
    }
    if source.tuning:
        arrays |= {"shifts": source.tuning.shifts, "weight": source.tuning.weights}
    return {prefix + name: array for name, array in arrays.items()}


def load_model(path: Path) -> DigitModel:
    """Read and validate the model at `path`, in any version of the format. A damaged file raises `UserError`."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _ModelArchive(path.name, archive).read_model()
        except UserError:
            raise
        except DECODING_ERRORS:
            raise UserError(f"{path.name} is damaged, or is not an {FORMAT_NAME}.") from None


class _ModelArchive:
    """Reads and validates the arrays of an open model file."""

    def __init__(self, file_name: str, archive: zipfile.ZipFile) -> None:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise UserError(f"{file_name} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB, the limit for a digit model.")
        self._file_name = file_name
        self._archive = archive
        content = json.loads(self._read_array("about").tobytes())
        get_format_version(file_name, content, FORMAT_NAME, FORMAT_VERSION)
        self.metadata = validate_content(file_name, content, _Metadata)

    def read_model(self) -> DigitModel:
        metadata = self.metadata
        config = TrainingConfig(**msgspec.structs.asdict(metadata.config))
        scored_count = config.scored_feature_count
        feature_counts, sample_counts, component_classes = self._read_counts(
            "", config.feature_count, len(metadata.classes)
        )
        model = DigitModel(
            config=config,
            classes=metadata.classes,
            feature_counts=feature_counts,
            sample_counts=sample_counts,
            component_classes=component_classes,
            dataset_name=metadata.dataset_name,
            image_count=metadata.image_count,
            pen_digit_count=metadata.pen_digit_count,
            # Version 1 stored a temperature for Textbook too, but never applied it to the posterior.
            temperature=1.0 if config.is_textbook else metadata.temperature,
            min_fit_score=metadata.min_fit_score,
            accuracy=metadata.accuracy,
            component_temperature=metadata.component_temperature,
            tuning=self._read_tuning("", len(sample_counts), scored_count) if self._has_array("shifts") else None,
        )
        if self._has_array(f"{NON_DIGIT_PREFIX}on"):
            counts = self._read_counts(NON_DIGIT_PREFIX, scored_count, len(NonDigitClass))
            tuning = self._read_tuning(NON_DIGIT_PREFIX, len(counts[0]), scored_count)
            model = replace(model, non_digits=NonDigitComponents(*counts, tuning))
        return replace(model, parents=self._read_parents(model)) if config.has_parents else model

    def _read_counts(self, prefix: str, feature_count: int, class_count: int) -> tuple[Array, Array, Array]:
        """Return the feature counts, the sample counts and the class of each component."""
        classes = self._read_array(f"{prefix}owner")
        self._check_array(
            classes.dtype.kind == "i" and classes.ndim == 1 and set(classes.tolist()) == set(range(class_count)),
            f"`{prefix}owner` must give every component a class, and every class a component",
        )
        planes = self._read_array(f"{prefix}on")
        self._check_array(
            planes.dtype == np.uint8
            and planes.shape[1:] == (len(classes), feature_count)
            and len(planes) in (1, 2, 4, 8),
            f"`{prefix}on` must hold the bytes of {feature_count} counts for each component",
        )
        feature_counts = planes[-1].astype(f"u{len(planes)}")
        for plane in planes[-2::-1]:
            feature_counts <<= 8
            feature_counts |= plane
        sample_counts = self._read_array(f"{prefix}rows")
        self._check_array(
            sample_counts.dtype.kind == "i"
            and sample_counts.shape == classes.shape
            and (sample_counts >= np.maximum(feature_counts.max(axis=1), 1)).all(),
            f"`{prefix}rows` must be positive, and no less than any count of the component",
        )
        return feature_counts, sample_counts, classes

    def _read_tuning(self, prefix: str, component_count: int, feature_count: int) -> TunedParameters:
        shifts = self._read_array(f"{prefix}shifts")
        self._check_array(
            shifts.dtype == np.int8 and shifts.shape == (component_count, feature_count),
            f"`{prefix}shifts` must hold {feature_count} signed bytes for each component",
        )
        weights = self._read_array(f"{prefix}weight")
        self._check_array(
            weights.dtype.kind == "f"
            and weights.shape == (component_count,)
            and (np.isfinite(weights) & (weights > 0)).all(),
            f"`{prefix}weight` must hold a positive number for each component",
        )
        return TunedParameters(shifts, weights)

    def _read_parents(self, model: DigitModel) -> PixelParents:
        shape = model.feature_counts.shape
        indices = self._read_array("parent")
        self._check_array(
            indices.dtype.kind == "i"
            and indices.shape == shape
            and not model.is_mixture
            and ((indices >= NO_PARENT) & (indices < PIXEL_COUNT)).all()
            and all(compute_depths(class_indices).max() < PIXEL_COUNT for class_indices in indices),
            "`parent` must hold a pixel index or -1 for each pixel of each class, without cycles",
        )
        pair_counts = self._read_array("parent_on")
        requirement = "`parent_on` must hold a count for each pixel that is consistent with `on` and `rows`"
        self._check_array(pair_counts.dtype.kind == "i" and pair_counts.shape == shape, requirement)
        parents = PixelParents(indices.astype(np.intp), pair_counts)
        likelihood = ConditionalBernoulli(model.feature_counts, model.sample_counts, parents=parents)
        on_counts, image_counts = likelihood.conditional_counts
        self._check_array(((on_counts >= 0) & (on_counts <= image_counts)).all(), requirement)
        return parents

    def _check_array(self, is_valid: bool | np.bool, requirement: str) -> None:
        if not is_valid:
            raise make_corrupt_file_error(self._file_name, requirement)

    def _has_array(self, name: str) -> bool:
        return f"{name}.npy" in self._archive.namelist()

    def _read_array(self, name: str) -> Array:
        """Decompress an array in one call. `np.load` reads in chunks, and would wait for the GIL after each."""
        entry = self._archive.getinfo(f"{name}.npy")
        with self._archive.open(entry) as member:
            np.lib.format.read_magic(member)
            shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
            values = np.frombuffer(member.read(entry.file_size), dtype)
        return values.reshape(shape, order="F" if is_fortran_order else "C")


def get_shipped_model_path(name: str) -> Path:
    """Return the path of the shipped model `name`, a key of `PRESET_CONFIGS`."""
    return get_resource_path(f"{name}.npz")


@cache
def read_shipped_accuracy(name: str) -> float:
    """Return the accuracy of the shipped model `name`, without decompressing its counts."""
    with zipfile.ZipFile(get_shipped_model_path(name)) as archive:
        return _ModelArchive(name, archive).metadata.accuracy or 0.0


def resolve_model(name: str) -> DigitModel:
    """Load the shipped model called `name`, or else the model file at that path."""
    if name.lower() in PRESET_CONFIGS:
        return load_model(get_shipped_model_path(name.lower()))
    if not Path(name).exists():
        raise UserError(f"“{name}” is neither a model ({', '.join(PRESET_CONFIGS)}) nor a file.")
    return load_model(Path(name))
