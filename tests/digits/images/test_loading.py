import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageOps

from nbgui.digits.images.loading import count_pages, find_image_files, is_image_file, load_image
from nbgui.errors import UserError
from tests.support.fuzzing import find_unexpected_errors

HEIC_HEADER = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(40)
GRADIENT = Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6) * 10)


def encode_image(image, image_format, **options):
    buffer = BytesIO()
    image.save(buffer, image_format, **options)
    return buffer


def make_exif(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


@pytest.mark.parametrize("name", ["a.jfif", "a.csv", "a"])
def test_image_is_detected_by_content(tmp_path, name):
    Image.new("RGB", (30, 20)).save(tmp_path / name, "JPEG")
    assert is_image_file(tmp_path / name)
    assert load_image(tmp_path / name).original_size == (30, 20)


@pytest.mark.parametrize("text", ["a,b\n1,2\n", "BMI,age\n22,30\n" * 9, "P1,P2\n1,2\n", "P1 P2 P3\n1 2 3\n", ""])
def test_table_with_image_suffix_is_rejected(write, text):
    path = write(text, "table.png")
    assert not is_image_file(path)
    with pytest.raises(UserError, match=r"table\.png is damaged, or is not an image"):
        load_image(path)


def test_heic_error_suggests_jpeg(write):
    path = write(HEIC_HEADER, "photo.jpg")
    assert is_image_file(path)
    with pytest.raises(UserError, match="Save it as JPEG"):
        load_image(path)


def test_find_image_files_uses_natural_order(tmp_path):
    (tmp_path / "more").mkdir()
    for name in ("10.png", "2.png", "._2.png", "more/scan"):
        GRADIENT.save(tmp_path / name, "PNG")
    for name in ("notes.txt", "broken.jpg"):
        (tmp_path / name).write_text("hello")
    (tmp_path / "more" / "loop").symlink_to(tmp_path)
    assert [path.name for path in find_image_files(tmp_path)] == ["2.png", "10.png", "broken.jpg", "scan"]


@pytest.mark.parametrize("image_format", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(image_format, orientation):
    expected = ImageOps.exif_transpose(Image.open(encode_image(GRADIENT, "PNG", exif=make_exif(orientation))))
    loaded = load_image(encode_image(GRADIENT, image_format, exif=make_exif(orientation)))
    assert loaded.original_size == expected.size
    assert np.array_equal(loaded.image, expected)


def test_large_photo_keeps_original_size_and_orientation():
    image = Image.new("RGB", (4200, 2100), "white")
    image.paste("red", (0, 0, 500, 500))
    loaded = load_image(encode_image(image, "JPEG", exif=make_exif(6)))
    assert (loaded.original_size, loaded.preview.shape) == ((2100, 4200), (1024, 512, 3))
    assert np.allclose(loaded.preview[10, -10], (255, 0, 0), atol=3)


@pytest.mark.parametrize(
    ("entries", "expected_size"),
    [
        ([(274, 3, 1, b"\x08\0\0\0"), (283, 2, 4, b"300\0")], (4, 6)),  # a resolution stored as text
        ([(274, 2, 3, b"up\0\0")], (6, 4)),  # an orientation stored as text
    ],
)
def test_mistyped_exif_tag_is_ignored(entries, expected_size):
    directory = struct.pack("<H", len(entries)) + b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    exif = b"Exif\0\0II*\0" + struct.pack("<I", 8) + directory + bytes(4)
    assert load_image(encode_image(GRADIENT, "JPEG", exif=exif)).image.size == expected_size


def test_transparent_surroundings_take_paper_color():
    image = Image.new("RGBA", (40, 40))
    image.paste((240, 230, 200, 255), (5, 5, 35, 35))
    image.paste((0, 0, 0, 255), (18, 10, 22, 30))
    loaded = load_image(encode_image(image, "PNG")).image
    assert [loaded.getpixel(point) for point in ((0, 0), (20, 20))] == [(240, 230, 200), (0, 0, 0)]


def test_tiff_pages_are_loaded_by_index():
    pages = [Image.new("L", (width, 5), width) for width in (10, 20, 30)]
    file = encode_image(pages[0], "TIFF", save_all=True, append_images=pages[1:])
    assert count_pages(file, "scan.tif") == 3
    loaded = load_image(file, "scan.tif", page_index=1)
    assert (loaded.name, loaded.page_count, loaded.image.size) == ("scan.tif, page 2 of 3", 3, (20, 5))
    with pytest.raises(UserError, match="no page 4; its last page is 3"):
        load_image(file, "scan.tif", page_index=3)


def test_tiff_thumbnail_is_not_a_page():
    thumbnail = GRADIENT.resize((3, 2))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    assert count_pages(encode_image(GRADIENT, "TIFF", save_all=True, append_images=[thumbnail]), "scan.tif") == 1


def test_oversized_image_is_rejected_before_decoding():
    content = bytearray(encode_image(GRADIENT, "PNG").getvalue())
    content[16:24] = struct.pack(">II", 15_000, 15_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UserError, match="15,000×15,000 pixels, more than the limit of 200 megapixels"):
        load_image(BytesIO(content))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "ICO", "AVIF"])
def test_fuzzed_image_raises_only_user_errors(tmp_path, image_format):
    def load_all_pages(path):
        is_image_file(path)
        with path.open("rb") as file:
            for page_index in range(count_pages(file, path.name)):
                load_image(file, path.name, page_index)

    options = {"save_all": True, "append_images": [GRADIENT.copy()]} if image_format == "TIFF" else {}
    content = encode_image(GRADIENT.resize((16, 16)), image_format, exif=make_exif(6), **options).getvalue()
    assert find_unexpected_errors(tmp_path / "image", content, load_all_pages) == {}
