"""Measure the digit figures of docs/measurements.md: `python -m benchmarks.accuracy PEN_FILE...`.

A file may hold digits, numbers or signs. Strokes are recognized as on the canvas, segmentation included. The first
file's digits also measure teaching.
"""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import print_header, print_row
from nbgui.bayes.metrics import compute_calibration_curve
from nbgui.digits.augmentation import simulate_mouse_input
from nbgui.digits.collections.collection import EMPTY_TAUGHT_DIGITS, Drawing
from nbgui.digits.collections.training import add_taught_digits
from nbgui.digits.datasets import DIGIT_CLASSES, MNIST
from nbgui.digits.inference import predict_image
from nbgui.digits.numbers import LineRecognizer, recognize_line
from nbgui.digits.persistence import resolve_model
from nbgui.digits.rasterization import Stroke, normalize_strokes
from nbgui.digits.stroke_files import read_pen_file

SCRIBBLE_PAIR_COUNT = 250
TIMED_LABEL_LENGTH = 5


def print_calibration_row(name, results, labels):
    """Print the scores of `results`, which holds each sample's text, confidence and unusual flag."""
    texts, confidences, is_unusual = map(np.array, zip(*results, strict=True))
    # Some data sets label a decimal comma as a point.
    is_correct = np.strings.replace(texts, ",", ".") == np.strings.replace(np.array(labels, str), ",", ".")
    print_row(
        name,
        f"{is_correct.mean():.2%}",
        f"{compute_calibration_curve(confidences, is_correct).error:.2%}",
        f"{np.mean((confidences - is_correct) ** 2):.4f} ({is_correct.var():.4f})",
        f"{np.count_nonzero(confidences[~is_correct] > 0.99)} of {np.count_nonzero(~is_correct)}",
        f"{is_unusual.mean():.1%}",
    )


def recognize_drawings(model, drawings):
    lines = (recognize_line(model, strokes) for strokes in drawings)
    return [(line.text, line.confidence, line.is_unusual) for line in lines]


def print_file_rows(model, name, samples, rng):
    labels = [sample.label for sample in samples]
    print_calibration_row(name, recognize_drawings(model, [sample.strokes for sample in samples]), labels)
    if set(labels) <= set(DIGIT_CLASSES):
        drawings = [
            [*simulate_mouse_input(sample.strokes, rng), Stroke(rng.uniform(-6, 26, (1, 2)))] for sample in samples
        ]
        print_calibration_row(f"{name}, distorted, with a speck", recognize_drawings(model, drawings), labels)


def generate_scribbles(rng):
    """Yield zigzags between random points, and curls whose heading is a random walk."""
    for _ in range(SCRIBBLE_PAIR_COUNT):
        yield [Stroke(rng.uniform(2, 26, (rng.integers(8, 25), 2)))]
        headings = np.cumsum(rng.normal(rng.choice([-0.3, 0.3]), 0.45, rng.integers(80, 200)))
        yield [Stroke(np.column_stack([np.cos(headings), np.sin(headings)]).cumsum(axis=0))]


def measure_move_times(model, samples):
    """Return the CPU milliseconds of each recognition while the last stroke of a five-character number is drawn."""
    times = []
    for sample in samples:
        if len(sample.label) == TIMED_LABEL_LENGTH:
            recognizer = LineRecognizer(model)
            *finished, current = sample.strokes
            recognizer.recognize_strokes(finished)
            for point_count in range(1, len(current.points), 3):
                start_time = time.process_time()
                _ = recognizer.recognize_strokes([*finished, Stroke(current.points[:point_count])]).is_unusual
                times.append(1000 * (time.process_time() - start_time))
    return times


def print_teaching_table(model, samples):
    """Let each writer correct the errors in the first half of their drawings, and score the second half."""
    images = np.array([normalize_strokes(sample.strokes) for sample in samples])
    labels = np.array([int(sample.label) for sample in samples])
    writers = np.array([sample.writer for sample in samples])
    test = MNIST.load_test()
    base_accuracy = np.mean(model.predict(test.pixels) == test.labels)
    print_header("Writer", "Taught", "Later errors before", "After", "Change on MNIST")
    for writer in np.unique(writers):
        earlier, later = np.array_split(np.flatnonzero(writers == writer), 2)
        drawings = []
        taught_model = model
        for index in earlier:
            if taught_model.predict(images[[index]])[0] != labels[index]:
                drawings.append(Drawing.from_image(images[index], str(labels[index])))
                taught = EMPTY_TAUGHT_DIGITS.apply_change(EMPTY_TAUGHT_DIGITS.plan_addition(drawings))
                taught_model = add_taught_digits(model, taught)
        error_counts = [np.sum(variant.predict(images[later]) != labels[later]) for variant in (model, taught_model)]
        change = np.mean(taught_model.predict(test.pixels) == test.labels) - base_accuracy if drawings else 0
        print_row(writer, len(drawings), *error_counts, f"{100 * change:+.2f}")


def main(paths):
    model = resolve_model("edges")
    rng = np.random.default_rng(0)
    files = {path.name: read_pen_file(path) for path in paths}
    number_files = {name: samples for name, samples in files.items() if set(samples[0].label) & set(DIGIT_CLASSES)}

    print_header("Data", "Accuracy", "Calibration error", "Brier (best constant)", "Errors over 99%", "Unusual")
    test = MNIST.load_test()
    predictions = (predict_image(model, image) for image in test.pixels)
    results = [(prediction.label, prediction.confidence, prediction.is_unusual) for prediction in predictions]
    print_calibration_row("MNIST", results, test.labels)
    for name, samples in number_files.items():
        print_file_rows(model, name, samples, rng)

    non_digits = {name: [sample.strokes for sample in files[name]] for name in files if name not in number_files}
    for name, drawings in (non_digits | {"Scribbles": generate_scribbles(rng)}).items():
        print(
            f"\n{name}: {np.mean([is_unusual for *_, is_unusual in recognize_drawings(model, drawings)]):.1%} unusual"
        )
    for name, samples in number_files.items():
        if times := measure_move_times(model, samples):
            median, percentile_95 = np.quantile(times, [0.5, 0.95])
            print(f"\n{name}: a mouse move takes {median:.1f} ms, and 95% take at most {percentile_95:.1f} ms")
    print_teaching_table(model, next(iter(number_files.values())))


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
