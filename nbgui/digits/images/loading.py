"""Detect and decode image files."""

import struct
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
lazy from PIL import Image, ImageOps, ImageSequence, TiffImagePlugin

from nbgui.bayes.arrays import Array, BoolArray
from nbgui.errors import UserError
from nbgui.formatting import get_natural_sort_key

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pgm", ".ppm", ".pbm", ".ico", ".avif", ".heic", ".heif"),
)
IMAGE_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "ICO", "AVIF")
HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypheim", b"ftypheis", b"ftypmif1", b"ftypmsf1")
TIFF_BYTE_ORDER_MARKS = (b"II", b"MM")
# Pillow's decoders raise all of these on corrupt files.
DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, RuntimeError, struct.error)

MAX_PIXEL_COUNT = 200_000_000
MAX_PAGE_COUNT = 1000
MAX_DECODED_SIZE = 2048  # pixels along the longer side, which leaves detail for a crop
UNCROPPED_DECODED_SIZE = 1800  # enough if the image will not be cropped; a 12 MP JPEG decodes at a quarter size
PREVIEW_SIZE = 1024
MAX_INK_OPAQUE_FRACTION = 0.6  # an image with fewer opaque pixels may be ink on transparency
MAX_INK_GRAY_DEVIATION = 24  # the standard deviation of gray levels that still count as one ink color

SUBFILE_TYPE_TAG = 254
THUMBNAIL_FLAG = 1
ORIENTATION_TAG = 274
TRANSPOSITIONS = {  # by EXIF orientation
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


@dataclass(frozen=True, eq=False)
class LoadedImage:
    """One decoded page of an image file."""

    name: str  # for messages; includes the page number of a multi-page file
    original_size: tuple[int, int]  # the width and height before downscaling, after applying the orientation
    image: Image.Image  # opaque, in mode L or RGB
    page_index: int = 0
    page_count: int = 1

    @cached_property
    def preview(self) -> Array:
        """RGB bytes for display, with shape (height, width, 3)."""
        thumbnail = self.image.convert("RGB")
        thumbnail.thumbnail((PREVIEW_SIZE, PREVIEW_SIZE))
        return np.array(thumbnail)


def is_image_file(path: Path) -> bool:
    """Return whether the content of `path` is an image, whatever its suffix."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            if _is_heic(file):
                return True
            with _open_image(file, path.name):
                return True
    except UserError, OSError:
        return False


def find_image_files(directory: Path) -> list[Path]:
    """List the images in and below `directory` in natural order, without hidden files.

    A corrupt file with an image suffix is listed too, so that loading it reports the error.
    """
    image_paths: list[Path] = []
    for path in sorted(directory.iterdir(), key=lambda path: get_natural_sort_key(path.name)):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir():
            if not path.is_symlink():
                image_paths += find_image_files(path)
        elif path.suffix.lower() in IMAGE_SUFFIXES or is_image_file(path):
            image_paths.append(path)
    return image_paths


def count_pages(file: IO[bytes], name: str) -> int:
    """Count the pages of a TIFF file. Any other file counts as one page, without being opened."""
    file.seek(0)
    if file.read(2) not in TIFF_BYTE_ORDER_MARKS:
        return 1
    with _open_image(file, name) as image:
        return len(_find_page_frames(image, name))


def load_image(
    source: Path | IO[bytes], name: str = "", page_index: int = 0, max_size: int = MAX_DECODED_SIZE
) -> LoadedImage:
    """Decode one page of an image file.

    Parameters
    ----------
    source
        A path or a seekable stream.
    name
        Identifies the file in messages. The default is the path's name.
    page_index
        The page of a multi-page TIFF, from 0.
    max_size
        A larger image is downscaled to between about half of this and this many pixels along its longer side.

    Raises
    ------
    UserError
        If the file is corrupt, is not an image, exceeds a limit, or has no such page.
    """
    if isinstance(source, Path):
        with source.open("rb") as file:
            return load_image(file, name or source.name, page_index, max_size)
    name = name or "the image"
    with _open_image(source, name) as image:
        frames = _find_page_frames(image, name)
        if not 0 <= page_index < len(frames):
            raise UserError(f"{name} has no page {page_index + 1}; its last page is {len(frames)}.")
        image.seek(frames[page_index])
        if len(frames) > 1:
            name = f"{name}, page {page_index + 1} of {len(frames)}"
        if image.width * image.height > MAX_PIXEL_COUNT:
            raise UserError(
                f"{name} has {image.width:,}×{image.height:,} pixels, "
                f"more than the limit of {MAX_PIXEL_COUNT // 10**6} megapixels."
            )
        return LoadedImage(name, *_decode_image(image, max_size), page_index, len(frames))


@contextmanager
def _open_image(file: IO[bytes], name: str) -> Generator[Image.Image]:
    """Parse the header of `file`, and convert any decoding error inside the context to `UserError`."""
    Image.MAX_IMAGE_PIXELS = None  # MAX_PIXEL_COUNT is checked before decoding
    try:
        with Image.open(file, formats=IMAGE_FORMATS) as image:
            yield image
    except UserError:
        raise
    except DECODING_ERRORS:
        if _is_heic(file):
            raise UserError(f"{name} is a HEIC image, which cannot be read. Save it as JPEG first.") from None
        raise UserError(f"{name} is damaged, or is not an image (PNG, JPEG, BMP, GIF, TIFF or WebP).") from None


def _is_heic(file: IO[bytes]) -> bool:
    file.seek(0)
    return file.read(12)[4:] in HEIC_BRANDS


def _find_page_frames(image: Image.Image, name: str) -> list[int]:
    """Return the indices of the frames that are pages. Thumbnails, and other formats' further frames, are not."""
    if image.format != "TIFF":
        return [0]
    assert isinstance(image, TiffImagePlugin.TiffImageFile)
    frames = []
    for index, _ in enumerate(ImageSequence.Iterator(image)):
        if index >= MAX_PAGE_COUNT:
            raise UserError(f"{name} has more than the limit of {MAX_PAGE_COUNT:,} pages.")
        if not image.tag_v2.get(SUBFILE_TYPE_TAG, 0) & THUMBNAIL_FLAG:
            frames.append(index)
    return frames or [0]


def _decode_image(image: Image.Image, max_size: int) -> tuple[tuple[int, int], Image.Image]:
    """Return the original size, and the pixels: upright, opaque and at most `max_size` along each side."""
    width, height = image.size
    scale = min(max_size / 2 / max(width, height), 1)
    image.draft(None, (max(round(width * scale), 1), max(round(height * scale), 1)))
    image.load()
    orientation = _read_orientation(image)
    if image.mode.startswith(("I", "F")):  # more than 8 bits, with no defined white level
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        image = Image.fromarray(((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    if orientation in TRANSPOSITIONS:
        image = image.transpose(Image.Transpose[TRANSPOSITIONS[orientation]])
        if orientation >= 5:
            width, height = height, width
    image = image.reduce(-(-max(image.size) // max_size))
    return (width, height), _remove_transparency(image) if mode == "RGBA" else image


def _read_orientation(image: Image.Image) -> int:
    """Read the EXIF orientation alone. `ImageOps.exif_transpose` rewrites every tag, and fails on a mistyped one."""
    try:
        return int(image.getexif().get(ORIENTATION_TAG, 1))
    except DECODING_ERRORS:
        return 1


def _remove_transparency(image: Image.Image) -> Image.Image:
    """Convert ink on transparency to black on white, and composite any other image over its median color."""
    alpha = np.asarray(image.getchannel("A"))
    is_opaque = alpha > alpha.max() / 2
    if is_opaque.all():
        return image.convert("RGB")
    gray_levels = np.asarray(image.convert("L"))[is_opaque]
    max_deviation = MAX_INK_GRAY_DEVIATION if is_opaque.mean() < MAX_INK_OPAQUE_FRACTION else 1
    if not len(gray_levels) or gray_levels.std() < max_deviation or _is_sparse(is_opaque):
        return ImageOps.invert(image.getchannel("A"))
    background = tuple(int(level) for level in np.median(np.asarray(image)[is_opaque], axis=0)[:3])
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image).convert("RGB")


def _is_sparse(mask: BoolArray) -> bool:
    """Return whether `mask` covers less than half of its bounding box, as strokes do and a page does not."""
    return bool(mask.sum() < 0.5 * mask.any(axis=0).sum() * mask.any(axis=1).sum())
