"""The export format: a zip with a directory of PNG images for each class, and a manifest."""

import re
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import IO
lazy import hashlib
lazy import zipfile

import msgspec
import numpy as np
lazy from PIL import Image, PngImagePlugin

from nbgui.bayes.arrays import Array
from nbgui.digits.collections.collection import MAX_GRAY_LEVEL, Collection, make_unique_name
from nbgui.digits.rasterization import DIGIT_BOX_SIZE, IMAGE_SIZE
from nbgui.paths import write_atomically
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.serialization import Record, get_format_version, make_corrupt_file_error, validate_content
lazy from nbgui.digits.collections.listing import SYSTEM_FILE_NAMES
lazy from nbgui.digits.images.loading import DECODING_ERRORS

MANIFEST_FILE_NAME = "collection.json"
MANIFEST_FORMAT = "nbgui collection"
MANIFEST_VERSION = 3

MAX_DIRECTORY_NAME_LENGTH = 50  # characters, each of up to 4 bytes
FORBIDDEN_CHARACTER_PATTERN = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$')
WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)

PNG_SIGNATURE_TEXT = ("Software", "nbgui")  # marks an exported image, which is imported without preprocessing
PNG_SIZE_FIELD = slice(16, 24)  # the width and height in the PNG header
# An unsigned image counts as normalized within these tolerances.
MAX_CENTER_OFFSET = 1.5  # pixels
MAX_SIZE_DIFFERENCE = 3  # pixels
MAX_INK_FRACTION = 0.6


class Manifest(Record, frozen=True):
    """What the directory names of an export cannot hold. The field names are stored keys."""

    format: str
    version: int
    classes: dict[str, str]  # the class name for each directory name, in class order
    authors: dict[str, str] = msgspec.field(default_factory=dict)  # by the image's file name; since version 3


def export_collection(collection: Collection, path: Path, progress: ProgressCallback = ignore_progress) -> None:
    """Write `collection` to a zip at `path`, atomically."""
    directory_names = choose_directory_names(collection.classes)
    # With the digest in the file name, several exports can be unpacked into one directory.
    drawings = {
        f"{ordinal:04}-{hashlib.sha256(drawing.pixels).hexdigest()[:8]}.png": drawing
        for ordinal, drawing in enumerate(collection.drawings, 1)
    }
    manifest = Manifest(
        MANIFEST_FORMAT,
        MANIFEST_VERSION,
        classes={directory_name: name for name, directory_name in directory_names.items()},
        authors={file_name: drawing.author for file_name, drawing in drawings.items() if drawing.author},
    )
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(MANIFEST_FILE_NAME, msgspec.json.format(msgspec.json.encode(manifest)))
        for ordinal, (file_name, drawing) in enumerate(drawings.items(), 1):
            archive.writestr(f"{directory_names[drawing.label]}/{file_name}", _encode_png(drawing.pixels))
            progress(ordinal / len(drawings))


def decode_manifest(content: bytes) -> Manifest:
    """Parse a manifest, and raise `UserError` if it is corrupt or of a newer version."""
    try:
        document = msgspec.json.decode(content)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise make_corrupt_file_error(MANIFEST_FILE_NAME, error) from None
    get_format_version(MANIFEST_FILE_NAME, document, MANIFEST_FORMAT, MANIFEST_VERSION)
    return validate_content(MANIFEST_FILE_NAME, document, Manifest)


def choose_directory_names(classes: Sequence[str]) -> dict[str, str]:
    """Map each class to a directory name that is valid and unique on every file system, ignoring case."""
    directory_names: dict[str, str] = {}
    for name in classes:
        reserved_names = [MANIFEST_FILE_NAME, *SYSTEM_FILE_NAMES, *directory_names.values()]
        directory_names[name] = make_unique_name(escape_file_name(name), reserved_names)
    return directory_names


def escape_file_name(name: str) -> str:
    """Percent-encode the characters that a file name cannot contain, so that / becomes %2F."""
    escaped_name = FORBIDDEN_CHARACTER_PATTERN.sub(
        lambda match: f"%{ord(match[0]):02X}", name[:MAX_DIRECTORY_NAME_LENGTH]
    )
    return f"_{escaped_name}" if WINDOWS_DEVICE_PATTERN.match(escaped_name) else escaped_name


def read_normalized_png(file: IO[bytes]) -> bytes | None:
    """Return the pixels of an exported image, or of a PNG normalized as MNIST is, and None for any other file."""
    file.seek(0)
    if file.read(PNG_SIZE_FIELD.stop)[PNG_SIZE_FIELD] != 2 * IMAGE_SIZE.to_bytes(4):
        return None
    try:
        with Image.open(file, formats=["PNG"]) as image:
            if image.mode != "L":
                return None
            gray_levels = np.asarray(image)
            is_signed = PNG_SIGNATURE_TEXT in image.info.items()
    except DECODING_ERRORS:
        return None
    return gray_levels.tobytes() if (is_signed and gray_levels.any()) or _is_normalized(gray_levels) else None


def _is_normalized(gray_levels: Array) -> bool:
    """Return whether an image has light ink on black that fills the digit box and is centered by mass."""
    if gray_levels.max() <= MAX_GRAY_LEVEL // 2 or np.count_nonzero(gray_levels) > gray_levels.size * MAX_INK_FRACTION:
        return False
    profiles = [gray_levels.sum(axis=0), gray_levels.sum(axis=1)]
    size = max(int(np.ptp(np.flatnonzero(profile))) + 1 for profile in profiles)
    centers = [float(profile @ np.arange(IMAGE_SIZE) / profile.sum()) for profile in profiles]
    is_centered = all(abs(center - IMAGE_SIZE // 2) <= MAX_CENTER_OFFSET for center in centers)
    return is_centered and abs(size - DIGIT_BOX_SIZE) <= MAX_SIZE_DIFFERENCE


def _encode_png(pixels: bytes) -> bytes:
    text_chunks = PngImagePlugin.PngInfo()
    text_chunks.add_text(*PNG_SIGNATURE_TEXT)
    buffer = BytesIO()
    Image.frombytes("L", (IMAGE_SIZE, IMAGE_SIZE), pixels).save(buffer, "PNG", pnginfo=text_chunks)
    return buffer.getvalue()
