"""The time to recognize an image, and to compute a digit model's validation curves."""

import statistics
from functools import partial

from PIL import ImageOps

from benchmarks.timing import format_duration, measure_seconds, print_header, print_row
from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import MNIST
from nbgui.digits.images.extraction import extract_symbol_strokes
from nbgui.digits.images.loading import load_image
from nbgui.digits.images.recognition import recognize_image
from nbgui.digits.persistence import resolve_model
from nbgui.digits.validation_curves import compute_validation_curves
from tests.support.samples import DIGIT_STROKES
from tests.support.scenes import composite_on_desk, render_page, render_writing


def print_median_time(title, function, run_count):
    print_row(title, format_duration(statistics.median(measure_seconds(function) for _ in range(run_count))))


def recognize_file(model, path):
    return recognize_image(model, load_image(path))


def run(directory):
    model = resolve_model("edges")
    digits = list(DIGIT_STROKES.values())
    digit_image = ImageOps.invert(render_writing([[DIGIT_STROKES["3"]]], size=(105, 105), height=70)[0])
    ruled_page = render_page(render_writing([digits], size=(1200, 900), height=70)[0], ruled=50, margin=True)
    full_page = render_writing([digits * 2] * 10, size=(1600, 1200), height=60)[0]
    print_header("Images and curves", "Time")
    for file_name, title, image in [
        ("digit.png", "Read one digit of 105×105", digit_image),
        ("photo.jpg", "Read ten digits, ruled, on a desk, 12 MP", composite_on_desk(ruled_page).resize((4000, 3000))),
        ("page.png", "Read a page of 200 digits", full_page),
    ]:
        image.save(directory / file_name)
        print_median_time(title, partial(recognize_file, model, directory / file_name), 3)
    print_median_time("Extract one symbol", lambda: extract_symbol_strokes(load_image(directory / "digit.png")), 200)
    print_median_time("Textbook's curves", lambda: compute_validation_curves(TrainingConfig(), MNIST), 3)
    print_median_time("Edges' curves", lambda: compute_validation_curves(model.config, MNIST), 1)
