from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageOps

from nbgui.digits import numbers
from nbgui.digits.images import recognition
from nbgui.digits.images.binarization import binarize_image
from nbgui.digits.images.extraction import extract_symbol_strokes
from nbgui.digits.images.loading import load_image
from nbgui.digits.images.recognition import recognize_image
from nbgui.digits.rasterization import BoundingBox, normalize_strokes
from nbgui.errors import UserError
from tests.support.lines import PUNCTUATION
from tests.support.samples import DIGIT_STROKES, load_shipped_model
from tests.support.scenes import (
    BLACK_DESK,
    BLUE_PEN,
    GRAY_DESK,
    PENCIL,
    RED,
    composite_on_desk,
    crop_to_ink,
    render_page,
    render_writing,
    simulate_photo,
    tilt_image,
)

CHARACTER_STROKES = DIGIT_STROKES | {mark: strokes for mark, (strokes, _) in PUNCTUATION.items()}


def render_text(text, **options):
    return render_writing([[CHARACTER_STROKES[character] for character in line] for line in text.split()], **options)


def render_digit(digit, size=200, pen_width=12):
    return render_text(digit, size=(size, size), height=size * 0.6, pen_width=pen_width)[0]


def reload_image(image):
    buffer = BytesIO()
    image.save(buffer, "PNG", exif=image.getexif(), compress_level=0)
    return load_image(buffer)


def recognize_text(image, crop=None):
    return recognize_image(load_shipped_model("edges"), reload_image(image), crop)


def render_on_transparency(digit, color):
    image = Image.new("RGBA", (200, 200), color)
    image.putalpha(render_digit(digit))
    return image


def render_with_orientation(digit):
    image = render_digit(digit).rotate(90)
    image.getexif()[274] = 6
    return image


def render_aliased(digit):
    image = Image.new("L", (28, 28), 255)
    for stroke in DIGIT_STROKES[digit]:
        ImageDraw.Draw(image).line([(4 + 20 * x, 4 + 20 * y) for x, y in stroke], 0)
    return image


def render_cropped_photo(digit):
    opacity = render_digit(digit, pen_width=6)
    return simulate_photo(render_page(opacity, PENCIL)).crop(opacity.getbbox())


DIGIT_RENDERERS = {
    "light on dark": render_digit,
    "dark on light": lambda digit: ImageOps.invert(render_digit(digit)),
    "black on transparency": lambda digit: render_on_transparency(digit, "black"),
    "white on transparency": lambda digit: render_on_transparency(digit, "white"),
    "red on green": lambda digit: ImageOps.colorize(render_digit(digit), (0, 130, 0), (255, 0, 0)),
    "16 bits": lambda digit: Image.fromarray(np.asarray(render_digit(digit)).astype(np.uint16) * 16 + 300),
    "orientation tag": render_with_orientation,
    "aliased line": render_aliased,
    "frame": lambda digit: ImageOps.expand(ImageOps.invert(render_digit(digit)), 4, 0),
    "screenshot of canvas": lambda digit: ImageOps.expand(render_digit(digit), 60, 255),
    "cropped light ink": lambda digit: crop_to_ink(render_digit(digit, pen_width=20), 16),
    "cropped dark ink": lambda digit: ImageOps.invert(crop_to_ink(render_digit(digit, pen_width=20), 16)),
    "cropped photo": render_cropped_photo,
    "cropped gray marker": lambda digit: render_page(crop_to_ink(render_digit(digit, 500, 30)), PENCIL),
    "squared paper": lambda digit: simulate_photo(render_page(render_digit(digit, 110, 4), squared=40)),
}


@pytest.mark.parametrize("render_image", DIGIT_RENDERERS.values(), ids=DIGIT_RENDERERS)
def test_single_digit_is_recognized(render_image):
    assert [recognize_text(render_image(digit)).text for digit in "174580"] == list("174580")


def test_tiny_bold_digit_keeps_loops_open():
    image = crop_to_ink(render_digit("8", pen_width=32), 16)
    assert binarize_image(image).mean() < 0.85 * np.mean(np.asarray(image) > 127)
    assert recognize_text(image).text == "8"


def test_one_pixel_pen_is_recognized():
    assert recognize_text(render_digit("3", 1500, 1)).text == "3"


@pytest.mark.parametrize(("height", "pen_width", "mask_width"), [(300, 14, 400), (300, 3, 800), (80, 10, 800)])
def test_only_large_bold_writing_is_binarized_at_half_size(height, pen_width, mask_width):
    image = render_page(render_text("27", size=(800, 600), height=height, pen_width=pen_width)[0])
    assert (binarize_image(image).shape[1], recognize_text(image).text) == (mask_width, "27")


def test_solid_strip_is_cropped_one():
    assert recognize_text(Image.new("L", (3, 20))).text == "1"


def test_row_of_ones_is_not_ruled_paper():
    assert recognize_text(crop_to_ink(render_text("11111", height=90, pen_width=4, gap=0.5)[0])).text == "11111"


def render_two_lines(ink=BLUE_PEN, **ruling):
    return render_page(render_text("2057 381", size=(560, 420), height=64, pen_width=4)[0], ink, **ruling)


def render_punched_holes():
    page = render_two_lines(PENCIL, ruled=40)
    for y in (100, 300):
        ImageDraw.Draw(page).ellipse([25, y, 49, y + 24], (40, 30, 25))
    return simulate_photo(page)


def render_form_box():
    page = render_two_lines()
    ImageDraw.Draw(page).rectangle([120, 100, 440, 320], outline="black", width=3)
    return page


def render_divider():
    page = render_two_lines()
    ImageDraw.Draw(page).line([90, 60, 94, 360], RED, 3)
    return page


def render_shadow_band():
    light = Image.new("L", (560, 420), 255)
    ImageDraw.Draw(light).line([140, 0, 350, 420], 140, 65)
    return simulate_photo(ImageChops.multiply(render_two_lines(), light.convert("RGB")))


SCENE_RENDERERS = {
    "shadow band": render_shadow_band,
    "divider": render_divider,
    "punched holes": render_punched_holes,
    "form box": render_form_box,
    "gray desk": lambda: simulate_photo(composite_on_desk(render_two_lines(PENCIL), GRAY_DESK)),
    "rules and margin": lambda: simulate_photo(tilt_image(render_two_lines(ruled=40, margin=True), 5)),
    "pencil on squares": lambda: simulate_photo(render_two_lines(PENCIL, squared=25)),
    "rules as dark as ink": lambda: render_two_lines(ruled=45, line_color=BLUE_PEN),
    "hard shadow": lambda: simulate_photo(render_two_lines(ruled=40), shadow=0.4),
    "shadow wedge": lambda: simulate_photo(render_two_lines(PENCIL), shadow=0.4, direction=1.3, edge=0.5),
    "wooden desk": lambda: simulate_photo(composite_on_desk(render_two_lines(ruled=40, margin=True), grain=0.2)),
    "black desk": lambda: simulate_photo(composite_on_desk(render_two_lines(), BLACK_DESK, scale=0.6), shadow=0.6),
    "steep slope": lambda: simulate_photo(tilt_image(render_two_lines(), 14)),
    "chalk": lambda: simulate_photo(ImageOps.invert(render_two_lines())),
}


@pytest.mark.parametrize("render_scene", SCENE_RENDERERS.values(), ids=SCENE_RENDERERS)
def test_lines_are_recognized_in_scene(render_scene):
    assert recognize_text(render_scene()).text == "2057 381"


@pytest.mark.parametrize("text", ["3.14", "-27", "0,5", "1/2", "10:45", "2.5 -38"])
@pytest.mark.parametrize("kind", ["clean", "cropped", "ruled photo"])
def test_punctuation_is_recognized(text, kind):
    image = render_text(text, size=(420, 300), height=64, pen_width=4)[0]
    if kind == "cropped":
        image = crop_to_ink(image)
    elif kind == "ruled photo":
        image = simulate_photo(render_page(image, ruled=42))
    page = recognize_text(image)
    assert (page.text, page.ignored_boxes) == (text, ())


@pytest.mark.parametrize(("ruled", "radius"), [(0, 3), (50, 4)])
def test_faint_point_of_thin_pen_is_recognized(ruled, radius):
    opacity, boxes = render_text("374", size=(1200, 900), height=240, pen_width=6, gap=0.45)
    x = (boxes[0][2] + boxes[1][0]) / 2 * 1200
    ImageDraw.Draw(opacity).circle((x, 562), radius, 255)
    page = render_page(opacity.reduce(4), ruled=ruled, offset=140, line_width=1)
    assert recognize_text(simulate_photo(page)).text == "3.74"


def test_point_near_side_is_not_punched_hole():
    assert recognize_text(render_text("2.05738", size=(520, 220), height=75, pen_width=5)[0]).text == "2.05738"


def test_wide_gap_separates_numbers():
    image = Image.new("L", (600, 150))
    for left, text in ((0, "27"), (300, "380")):
        image.paste(render_text(text, size=(300, 150), height=70)[0], (left, 0))
    assert recognize_text(image).text == "27 380"


def test_stray_marks_are_reported_and_dust_is_not():
    image = render_text("27", size=(400, 400), height=100, pen_width=8)[0]
    draw = ImageDraw.Draw(image)
    draw.ellipse([60, 40, 72, 52], 255)
    draw.rectangle([330, 340, 331, 341], 255)
    page = recognize_text(image)
    assert page.text == "27"
    assert np.allclose(page.ignored_boxes, [np.array([60, 40, 73, 53]) / 400], atol=0.01)


def test_page_combines_line_posteriors(monkeypatch):
    confidences = [(0.8, 0.1), (0.5, 0.4)]

    def recognize_line(model, strokes):
        line = numbers.recognize_line(model, strokes)
        confidence, alternative_confidence = confidences.pop(0)
        alternative = replace(line, symbols=line.symbols[:1], confidence=alternative_confidence)
        return replace(line, confidence=confidence, alternative=alternative)

    monkeypatch.setattr(recognition, "recognize_line", recognize_line)
    page = recognize_text(render_text("42 70", size=(300, 300), height=70)[0])
    assert (page.text, page.confidence) == ("42 70", pytest.approx(0.4))
    assert (page.alternative.text, page.alternative.confidence) == ("42 7", pytest.approx(0.32))


def test_boxes_are_relative_to_whole_image():
    image, expected_boxes = render_text("42 709", size=(500, 400), height=80, pen_width=3)
    page = recognize_text(image)
    cropped_page = recognize_text(image, BoundingBox(0.1, 0.5, 0.9, 1))
    assert (page.text, cropped_page.text) == ("42 709", "709")
    assert np.allclose([character.box for character in page.characters], expected_boxes, atol=0.012)
    assert np.allclose([character.box for character in cropped_page.characters], expected_boxes[2:], atol=0.012)
    canvas_box = BoundingBox.from_strokes(page.strokes)
    assert 0 < min(canvas_box) < max(canvas_box) < 28


def test_unusual_character_makes_page_unusual():
    image = render_text("2", size=(400, 200), height=100)[0]
    star = [(335 + 50 * np.sin(angle), 100 - 50 * np.cos(angle)) for angle in np.arange(8) * 6 * np.pi / 7]
    ImageDraw.Draw(image).line(star, 255, 5)
    page = recognize_text(image)
    assert (page.characters[0].prediction.is_unusual, page.is_unusual) == (False, True)


def test_broken_digit_with_dust_is_one_character():
    image = render_digit("3", 300, 6)
    ImageDraw.Draw(image).rectangle([0, 158, 300, 163], 0)
    ImageDraw.Draw(image).ellipse([40, 250, 48, 258], 255)
    assert recognize_text(image).text == "3"


@pytest.mark.parametrize("ruling", [{}, {"ruled": 30, "margin": True}, {"squared": 30}])
def test_blank_paper_is_rejected(ruling):
    with pytest.raises(UserError, match="No ink was found in the image"):
        recognize_text(simulate_photo(render_page(Image.new("L", (320, 240)), **ruling)))


def test_blank_crop_is_rejected():
    with pytest.raises(UserError, match="No ink was found in that part of"):
        recognize_text(render_digit("3"), BoundingBox(0.01, 0.01, 0.01, 0.01))


@pytest.mark.parametrize("is_photo", [False, True])
def test_symbol_keeps_its_dots(is_photo):
    image = Image.new("L", (120, 120))
    ImageDraw.Draw(image).line([20, 60, 100, 60], 255, 6)
    for y in (30, 84):
        ImageDraw.Draw(image).ellipse([56, y, 63, y + 7], 255)
    strokes = extract_symbol_strokes(reload_image(simulate_photo(render_page(image)) if is_photo else image))
    assert len(strokes) == 3
    assert normalize_strokes(strokes)[14, 6:22].min() > 0.5
