"""Synthetic images of handwriting: paper, printed lines, lighting, a desk and a camera."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

PAPER = (242, 240, 232)
BLUE_PEN = (35, 45, 130)
PENCIL = (140, 140, 145)
PRINT = (150, 180, 220)
RED = (215, 70, 80)
WOOD = (135, 90, 52)
BLACK_DESK = (32, 32, 36)
GRAY_DESK = (120, 120, 122)
LINE_SPACING = 1.6  # digit heights


def render_writing(lines, size=(800, 600), height=110, pen_width=5, gap=0.25):
    """Return the ink's opacity and each character's box. A line lists characters, as strokes in a unit square."""
    image = Image.new("L", (size[0] * 2, size[1] * 2))
    draw = ImageDraw.Draw(image)
    boxes = []
    top = (size[1] - height * (LINE_SPACING * (len(lines) - 1) + 1)) / 2
    spacing = gap * height + pen_width
    for line in lines:
        x_values = [np.concatenate(character)[:, 0] * height for character in line]
        left = (size[0] - sum(np.ptp(x) + spacing for x in x_values) + spacing) / 2
        for character, x in zip(line, x_values, strict=True):
            strokes = [np.array(stroke) * height + (left - x.min(), top) for stroke in character]
            for stroke in strokes:
                draw.line((2 * np.vstack([stroke, stroke[-1]])).ravel().tolist(), 255, 2 * pen_width, "curve")
                if len(stroke) == 1:
                    draw.circle((2 * stroke[0]).tolist(), 1.3 * pen_width, 255)
            points = np.concatenate(strokes)
            boxes.append(np.concatenate([points.min(axis=0), points.max(axis=0)]) / np.tile(size, 2))
            left += np.ptp(x) + spacing
        top += LINE_SPACING * height
    return image.reduce(2), boxes


def render_page(opacity, ink=BLUE_PEN, *, ruled=0, squared=0, margin=False, line_color=PRINT, line_width=2, offset=13):
    """Put ink on paper. `ruled` and `squared` are the distances between printed lines."""
    page = Image.new("RGB", opacity.size, PAPER)
    draw = ImageDraw.Draw(page)
    width, height = opacity.size
    if step := ruled or squared:
        for y in range(offset % step, height, step):
            draw.line([0, y, width, y], line_color, line_width)
    if squared:
        for x in range(offset % squared, width, squared):
            draw.line([x, 0, x, height], line_color, line_width)
    if margin:
        draw.line([width // 8, 0, width // 8, height], RED, line_width + 1)
    page.paste(ink, mask=opacity)
    return page


def composite_on_desk(page, color=WOOD, angle=6, scale=0.75, grain=0.12, seed=0):
    streaks = np.random.default_rng(seed).normal(1, grain, (page.height // 4, 6)).astype(np.float32)
    texture = np.asarray(Image.fromarray(streaks).resize(page.size, Image.Resampling.BICUBIC))
    desk = Image.fromarray((texture[..., None] * color).clip(0, 255).astype(np.uint8))
    page = page.convert("RGBA").resize([round(length * scale) for length in page.size], Image.Resampling.LANCZOS)
    page = page.rotate(angle, Image.Resampling.BICUBIC, expand=True)
    desk.paste(page, ((desk.width - page.width) // 2, (desk.height - page.height) // 2), page)
    return desk


def tilt_image(image, angle):
    """Rotate `image`, and crop it so that the paper still fills it."""
    fraction = abs(np.sin(np.radians(angle))) * 0.55
    left = round(image.height * fraction)
    top = round(image.width * fraction)
    return image.rotate(angle, Image.Resampling.BICUBIC).crop((left, top, image.width - left, image.height - top))


def simulate_photo(image, shadow=1.0, direction=0.6, edge=0.0, noise=3, seed=0):
    """Add uneven light, noise and JPEG artifacts. `shadow` scales the light on one side of a straight edge."""
    y, x = np.mgrid[-0.5 : 0.5 : image.height * 1j, -0.5 : 0.5 : image.width * 1j].astype(np.float32)
    light = 0.88 + 0.15 * x - 0.3 * (x * x + y * y)
    light *= np.where(x * np.cos(direction) + y * np.sin(direction) > edge, shadow, 1)
    lit_image = Image.fromarray((np.asarray(image) * light[..., None]).astype(np.uint8))
    pixels = np.asarray(lit_image.filter(ImageFilter.GaussianBlur(0.7)))
    pixels = pixels + np.random.default_rng(seed).normal(0, noise, (*light.shape, 1))
    buffer = BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=80)
    return Image.open(buffer)


def crop_to_ink(opacity, longer_side=None):
    cropped = opacity.crop(opacity.getbbox())
    scale = (longer_side or max(cropped.size)) / max(cropped.size)
    return cropped.resize([max(round(length * scale), 1) for length in cropped.size], Image.Resampling.LANCZOS)
