"""Collections: teaching in the window, and importing, counting, evaluating and storing many drawings."""

import os
import statistics
from functools import partial

import numpy as np
lazy from PySide6.QtWidgets import QApplication

from benchmarks.timing import format_duration, measure_seconds, print_header, print_row
from nbgui.digits.collections.archive import export_collection
from nbgui.digits.collections.collection import CollectionChange, Drawing, encode_pixels
from nbgui.digits.collections.evaluation import evaluate_by_author, evaluate_leave_one_out
from nbgui.digits.collections.importing import import_drawings
from nbgui.digits.collections.repository import CollectionRepository
from nbgui.digits.collections.training import CountUpdate, count_features
from nbgui.digits.datasets import MNIST
from tests.support.symbols import make_collection
lazy from nbgui.ui.window import MainWindow
lazy from tests.support.driving import close_window, wait_for_jobs

AUTHOR_COUNT = 31


def make_image_collection(images, class_count):
    drawings = [
        Drawing(encode_pixels(image), f"class {index % class_count}", f"author {index % AUTHOR_COUNT}")
        for index, image in enumerate(images)
    ]
    return make_collection(drawings, f"{class_count} classes")


def time_teaching(images):
    """Measure from the key press to the repainted window, with the Drawings page showing."""
    application = QApplication.instance() or QApplication([])
    window = MainWindow()
    window.resize(1280, 720)
    window.show()
    window.collection_controller.show_drawings()

    def teach_drawing():
        window.draw_controller.teach_class("class 1")
        application.processEvents()
        window.repaint()

    print_header("Teaching one more drawing", "Median", "Worst of 20")
    for drawing_count, class_count in ((1000, 10), (1000, 200), (20_000, 26)):
        window.collection_controller.add_collection(make_image_collection(images[:drawing_count], class_count))
        durations = []
        for image in images[-20:]:
            window.draw_controller.show_image(image, "")
            wait_for_jobs(window)
            durations.append(measure_seconds(teach_drawing))
        title = f"{drawing_count:,} drawings of {class_count} classes"
        print_row(title, format_duration(statistics.median(durations)), format_duration(max(durations)))
    close_window(window)


def evaluate_after_addition(counts, image):
    collection = counts.collection
    collection = collection.apply_change(collection.plan_addition([Drawing.from_image(image, "class 1")]))
    return evaluate_leave_one_out(CountUpdate.from_collection(collection, counts).compute_counts())


def time_engine(images, drawing_count, class_count, directory):
    collection = make_image_collection(images[:drawing_count], class_count)
    repository = CollectionRepository(print, directory)
    export_path = directory / "export.zip"
    counts = count_features(collection)
    print_header(f"{drawing_count:,} drawings of {class_count:,} classes", "Time")
    for title, function in {
        "Export": partial(export_collection, collection, export_path),
        "Import the export": partial(import_drawings, [export_path]),
        "Store": partial(repository.save_change, collection, CollectionChange()),
        "Load": partial(repository.load_collection, collection.key),
        "Count": partial(count_features, collection),
        "Leave-one-out": partial(evaluate_leave_one_out, counts),
        "Leave-one-author-out": partial(evaluate_by_author, counts),
        "Add a drawing, and leave-one-out again": partial(evaluate_after_addition, counts, images[-1]),
    }.items():
        print_row(title, format_duration(measure_seconds(function)))


def run(directory):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    images = MNIST.load_train().pixels[:20_020].astype(np.float32)
    time_teaching(images)
    time_engine(images, 2000, 1000, directory)
    time_engine(images, 20_000, 200, directory)
