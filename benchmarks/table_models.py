"""Time the table models on arrays of extreme shapes, and their cross-validation under each kind of split."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.timing import format_duration, measure_seconds, print_header, print_row
from nbgui.bayes.classifier import ClassifierConfig, ModelKind, fit_classifier
from nbgui.bayes.data import Samples, TrainingSet
from nbgui.bayes.likelihoods.correlated import MAX_FEATURE_COUNT
from nbgui.bayes.model_selection import CrossValidator, cross_validate
from nbgui.bayes.splits import Splits

KINDS = ModelKind.AUTO, ModelKind.KERNEL, ModelKind.CORRELATED
SHAPES = [  # rows, columns, classes
    (300, 10, 3),
    (10_000, 30, 5),
    (50_000, 20, 5),
    (1_000_000, 20, 5),
    (10_000, 784, 10),
    (200, 9999, 2),
    (20_000, 20, 1000),
]


def make_skewed_table(row_count, column_count, class_count):
    """Return log-normal columns with a common factor, for which Auto selects Weighted."""
    rng = np.random.default_rng(0)
    y = np.arange(row_count) % class_count
    values = rng.normal(size=(column_count, row_count)) + rng.normal(size=row_count)
    values += rng.normal(0, 0.4, (column_count, class_count))[:, y]
    return TrainingSet(Samples(np.exp(values).T), y, class_count, (0,) * column_count)


def measure_best_time(function):
    return format_duration(min(measure_seconds(function) for _ in range(2)))


def run_fold(training, kind):
    row_count = len(training.labels)
    test_rows = np.sort(np.random.default_rng(0).choice(row_count, row_count // 10, replace=False))
    classifier = fit_classifier(training.hold_out_rows(test_rows), ClassifierConfig(kind))
    classifier.compute_log_posterior(training.samples, test_rows)


def run_cross_validation(training, times, kind):
    cross_validate(CrossValidator(training, Splits(), times), ClassifierConfig(kind))


def benchmark_shapes():
    print_header("One fold of ten: fit and predict", *(kind.title() for kind in KINDS))
    for row_count, column_count, class_count in SHAPES:
        training = make_skewed_table(row_count, column_count, class_count)
        durations = [
            "refused"
            if kind == ModelKind.CORRELATED and column_count > MAX_FEATURE_COUNT
            else measure_best_time(partial(run_fold, training, kind))
            for kind in KINDS
        ]
        print_row(f"{row_count:,} × {column_count:,}, {class_count:,} classes", *durations)


def benchmark_many_classes():
    print_header("Probabilities of 5,000 × 20, 1,000 classes", "Time")
    training = make_skewed_table(20_000, 20, 1000)
    samples = training.samples.take_rows(slice(5000))
    for kind in ModelKind.GAUSSIAN, ModelKind.KERNEL, ModelKind.CORRELATED, ModelKind.WEIGHTED:
        classifier = fit_classifier(training, ClassifierConfig(kind))
        print_row(kind.title(), measure_best_time(partial(classifier.compute_log_posterior, samples)))


def benchmark_splits():
    kinds = ModelKind.GAUSSIAN, ModelKind.AUTO
    print_header("10 folds of 50,000 × 20", *(kind.title() for kind in kinds))
    training = make_skewed_table(50_000, 20, 5)
    rows = np.arange(50_000)
    variants = {
        "Stratified": (training, None),
        "Groups of 7 rows": (replace(training, groups=rows // 7), None),
        "By time": (training, rows.astype(float)),
        "Weights from 1 to 19": (replace(training, weights=rows % 19 + 1.0), None),
    }
    for name, arguments in variants.items():
        print_row(name, *(measure_best_time(partial(run_cross_validation, *arguments, kind)) for kind in kinds))


def run(output_directory):
    benchmark_shapes()
    benchmark_many_classes()
    benchmark_splits()
