"""Accuracy and time on synthetic images: `python -m benchmarks.image_accuracy digits-train.jsonl.gz [KIND...]`.

The handwriting comes from training data, so that the errors are those of binarization and layout analysis.
"""

import gzip
import json
import sys
import time

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from nbgui.digits.datasets import MNIST
from nbgui.digits.images.loading import LoadedImage
from nbgui.digits.images.recognition import recognize_image
from nbgui.digits.persistence import resolve_model
from nbgui.errors import UserError
from tests.support import scenes

POINT_STROKES = [[(0, 0.97)]]
MINUS_STROKES = [[(0, 0.52), (0.4, 0.5)]]


class SceneGenerator:
    """Each `render_KIND` method returns a random image of one kind, and its text."""

    def __init__(self, strokes_path):
        with gzip.open(strokes_path) as file:
            self._samples = [json.loads(line) for line in file]
        self._mnist = MNIST.load_train()
        self.rng = np.random.default_rng(0)

    def _draw_integer(self, minimum, maximum):
        return int(self.rng.integers(minimum, maximum + 1))

    def _choose_value(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def _choose_digit(self):
        """Return a random sample's label, and its strokes in a unit square."""
        sample = self._choose_value(*self._samples)
        strokes = [np.array(stroke, float) for stroke in sample["strokes"]]
        points = np.concatenate(strokes)
        return sample["label"], [(stroke - points.min(axis=0)) / np.ptp(points, axis=0).max() for stroke in strokes]

    def _render_writing(self, line_count=1, digit_count=1, has_punctuation=False, **options):
        lines = [[self._choose_digit() for _ in range(digit_count)] for _ in range(line_count)]
        for line in lines if has_punctuation else ():
            line.insert(*self._choose_value((0, ("-", MINUS_STROKES)), (1, (".", POINT_STROKES))))
        text = " ".join("".join(label for label, _ in line) for line in lines)
        return scenes.render_writing([[strokes for _, strokes in line] for line in lines], **options)[0], text

    def _invert_randomly(self, image):
        return self._choose_value(image, ImageOps.invert(image))

    def _take_photo(self, image, shadow=1.0, max_tilt=0):
        return scenes.simulate_photo(
            scenes.tilt_image(image, self.rng.uniform(-max_tilt, max_tilt)),
            shadow,
            direction=self.rng.uniform(0, 7),
            edge=self.rng.uniform(-0.3, 0.3),
            noise=self._draw_integer(1, 5),
            seed=self._draw_integer(0, 99),
        )

    def _render_page(self, has_punctuation=False, **ruling):
        opacity, text = self._render_writing(
            line_count=self._choose_value(1, 1, 2),
            digit_count=3 if has_punctuation else self._choose_value(1, 2, 4),
            has_punctuation=has_punctuation,
            height=self._draw_integer(50, 90),
            pen_width=self._draw_integer(3, 7),
        )
        page = scenes.render_page(
            opacity,
            self._choose_value(scenes.BLUE_PEN, (25, 25, 25), (110, 110, 115), (190, 40, 40)),
            line_color=self._choose_value(scenes.PRINT, (190, 190, 200), (135, 145, 185)),
            line_width=self._draw_integer(1, 3),
            offset=self._draw_integer(0, 99),
            **ruling,
        )
        return page, text

    def render_cropped_drawing(self):
        opacity, text = self._render_writing(size=(200, 200), height=120, pen_width=self._draw_integer(6, 22))
        return self._invert_randomly(scenes.crop_to_ink(opacity, self._choose_value(16, 20, 28, 60, None))), text

    def render_cropped_mnist(self):
        index = self._draw_integer(0, 59_999)
        image = Image.fromarray(self._mnist.pixels[index] * np.uint8(255)).resize((112, 112), Image.Resampling.BILINEAR)
        image = scenes.crop_to_ink(image.filter(ImageFilter.MaxFilter(self._choose_value(3, 3, 7))), 16)
        image = self._choose_value(image, ImageOps.pad(image, (16, 16)))
        return self._invert_randomly(image), str(self._mnist.labels[index])

    def render_cropped_photo(self):
        height = self._draw_integer(50, 170)
        opacity, text = self._render_writing(size=(240, 240), height=height, pen_width=self._draw_integer(3, 12))
        page = scenes.render_page(opacity, self._choose_value(scenes.PENCIL, scenes.BLUE_PEN))
        return self._take_photo(page).crop(opacity.getbbox()), text

    def render_painted(self):
        height = self._draw_integer(100, 250)
        opacity, text = self._render_writing(size=(300, 300), height=height, pen_width=self._draw_integer(2, 40))
        size = self._choose_value(28, 100, 300)
        return self._invert_randomly(opacity.resize((size, size), Image.Resampling.LANCZOS)), text

    def render_squared_cell(self):
        height = self._draw_integer(50, 80)
        opacity, text = self._render_writing(size=(130, 130), height=height, pen_width=self._draw_integer(3, 5))
        page = scenes.render_page(
            opacity,
            self._choose_value(scenes.BLUE_PEN, (100, 100, 105)),
            squared=self._draw_integer(25, 70),
            line_color=self._choose_value(scenes.PRINT, (190, 190, 200), (150, 150, 170)),
            offset=self._draw_integer(0, 99),
        )
        return self._take_photo(page, max_tilt=4), text

    def render_plain(self):
        page, text = self._render_page()
        return self._take_photo(page, max_tilt=8), text

    def render_ruled(self):
        page, text = self._render_page(ruled=self._draw_integer(35, 80), margin=True)
        return self._take_photo(page, max_tilt=8), text

    def render_squared(self):
        page, text = self._render_page(squared=self._draw_integer(22, 60))
        return self._take_photo(page, max_tilt=8), text

    def render_shadow(self):
        page, text = self._render_page(ruled=self._choose_value(0, 50))
        return self._take_photo(page, self.rng.uniform(0.35, 0.7)), text

    def render_desk(self):
        page, text = self._render_page(**self._choose_value({}, {"ruled": 50, "margin": True}, {"squared": 35}))
        desk = scenes.composite_on_desk(
            page,
            self._choose_value(scenes.WOOD, scenes.BLACK_DESK, scenes.GRAY_DESK, (200, 170, 125)),
            angle=self.rng.uniform(-10, 10),
            scale=self.rng.uniform(0.55, 0.95),
            grain=self._choose_value(0, 0.12),
        )
        return self._take_photo(desk, self._choose_value(1, 1, 0.55)), text

    def render_punctuated(self):
        page, text = self._render_page(True, **self._choose_value({}, {"ruled": 45}, {"squared": 35}))
        return self._take_photo(page, max_tilt=8), text


def main(strokes_path, *kinds, image_count=40):
    generator = SceneGenerator(strokes_path)
    model = resolve_model("edges")
    for kind in kinds or [name.removeprefix("render_") for name in vars(SceneGenerator) if name.startswith("render_")]:
        generator.rng = np.random.default_rng(0)
        correct_count = 0
        total_seconds = 0.0
        for _ in range(image_count):
            image, expected_text = getattr(generator, f"render_{kind}")()
            start_time = time.process_time()
            try:
                text = recognize_image(model, LoadedImage(kind, image.size, image)).text
            except UserError:
                text = ""
            total_seconds += time.process_time() - start_time
            correct_count += text == expected_text
        print(f"{kind:18} {correct_count}/{image_count}, {total_seconds / image_count * 1000:.0f} ms each", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
