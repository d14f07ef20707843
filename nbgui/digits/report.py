"""A self-contained HTML report on a digit model."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, fields
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from nbgui.bayes.arrays import Array, FloatArray
from nbgui.bayes.evaluation import Evaluation
from nbgui.digits.config import PRESET_CONFIGS, TrainingConfig
from nbgui.digits.datasets import BUNDLED_DATASET_NAME
from nbgui.digits.experiment import Experiment, evaluate_model
from nbgui.digits.features import DIRECTION_ARROWS, PIXEL_COUNT, reshape_edge_features
from nbgui.digits.inference import ImagePrediction, predict_image
from nbgui.digits.model import DigitModel
from nbgui.digits.rasterization import IMAGE_SIZE
from nbgui.digits.validation_curves import ALPHAS, ValidationCurves, compute_validation_curves
from nbgui.formatting import format_fixed, format_number, format_percent
from nbgui.progress import ProgressCallback, ignore_progress, scale_progress
from nbgui.reports.charts import (
    Axis,
    BarChart,
    ChartGroup,
    LineChart,
    Series,
    build_evaluation_charts,
    build_legend,
    build_log_odds_chart,
    build_posterior_chart,
    get_class_color,
    make_percent_axis,
)
from nbgui.reports.rendering import render_report
from nbgui.reports.shell import join_arguments

MAX_TEMPLATE_COUNT = 100
MAX_EDGE_TEMPLATE_COUNT = 10
MAX_DRAWING_COUNT = 10
MAX_ERROR_COUNT = 32
NEGATIVE_EVIDENCE_COLOR = "#5c1a75"
POSITIVE_EVIDENCE_COLOR = "#0b5e2a"
DEFAULT_FILE_NAME = "digits.npz"


@dataclass(frozen=True)
class _DrawingSection:
    heading: str
    summary: str
    images: Sequence[tuple[str, str]]  # captions and data URLs
    charts: Sequence[BarChart] = ()


def write_report(
    path: Path,
    experiment: Experiment,
    images: Sequence[Array] = (),
    model_path: Path | None = None,
    progress: ProgressCallback = ignore_progress,
    evaluation: Evaluation | None = None,
    test_images: Array | None = None,
) -> None:
    """Write a report on the experiment's model to `path`.

    The first few `images` are explained, and the commands name `model_path`, the file that holds the model. For a
    model without a data set, pass its `evaluation` and the `test_images`, one for each of the evaluation's entries.
    """
    model = experiment.model
    curves = None
    if experiment.dataset:
        results = experiment.results or evaluate_model(model, experiment.dataset, scale_progress(progress, 0, 0.4))
        evaluation = results.evaluation
        test_images = results.images
        curves = compute_validation_curves(model.config, experiment.dataset, scale_progress(progress, 0.4, 1))
    article = f"{experiment.name.title()}, a" if experiment.name in PRESET_CONFIGS else "A"
    templates = list(zip(model.classes, model.mixture.prior, model.templates, strict=True))[:MAX_TEMPLATE_COUNT]
    has_edge_templates = model.config.uses_edges and len(templates) <= MAX_EDGE_TEMPLATE_COUNT
    context = {
        "title": f"{article} naive Bayes model of {model.dataset_name}",
        "model": model,
        "settings": _tabulate_settings(model),
        "evaluation": evaluation,
        "errors": [],
        "curve_charts": _build_curve_charts(curves, model.config) if curves else [],
        "curve_summary": f"{curves.smoothing_summary} {curves.describe_method(model.config)}" if curves else "",
        "templates": [(name, prior, _encode_digit(template[:PIXEL_COUNT])) for name, prior, template in templates],
        "edge_templates": [
            (name, list(map(_encode_grayscale, reshape_edge_features(template[PIXEL_COUNT:]))))
            for name, _, template in (templates if has_edge_templates else ())
        ],
        "arrows": DIRECTION_ARROWS,
        "drawings": [_explain_drawing(predict_image(model, image)) for image in images[:MAX_DRAWING_COUNT]],
        "commands": _list_commands(experiment, model_path),
    }
    if evaluation:
        context["scores"] = _describe_scores(evaluation)
        context["evaluation_charts"] = build_evaluation_charts(model.classes, evaluation)
        context["error_count"] = len(evaluation.y) - evaluation.correct_count
        context["errors"] = [] if test_images is None else _select_errors(model.classes, evaluation, test_images)
    render_report(path, "digit_report.html", context, inputs=[model_path] if model_path else [])


def _tabulate_settings(model: DigitModel) -> list[tuple[str, object]]:
    config = model.config
    return [
        ("Classes", len(model.classes)),
        ("Training images", model.image_count),
        ("Binarization threshold", config.threshold),
        ("Slant and size aligned", "yes" if config.align else "no"),
        ("Warped copies of each image", config.warp_count if config.align else 0),
        ("Features", "pixels and edges" if config.features == "both" else config.features),
        ("Parent of each pixel", config.parents),
        ("Mixture components", model.trained_component_count),
        ("Passes of tuning", config.epoch_count if config.is_tuned else 0),
        ("Smoothing α", f"{config.alpha:g}"),
        ("Posterior", "raw" if model.is_uncalibrated else "calibrated"),
        ("Seed", config.seed),
    ]


def _describe_scores(evaluation: Evaluation) -> str:
    lower, upper = evaluation.accuracy_interval
    samples = f"drawings, by {evaluation.method}" if evaluation.method else "test images"
    return (
        f"Accuracy {evaluation.accuracy:.2%}: {evaluation.correct_count:,} of {len(evaluation.y):,} {samples} "
        f"(95% interval {lower:.2%} to {upper:.2%}). Log loss {format_fixed(evaluation.log_loss, 3)}."
    )


def _select_errors(classes: Sequence[str], evaluation: Evaluation, test_images: Array) -> list[tuple[str, str]]:
    """Return the caption and the image of the misclassified samples with the highest predicted probability."""
    indices = np.flatnonzero(evaluation.predicted != evaluation.y)
    indices = indices[np.argsort(-evaluation.log_posterior[indices].max(axis=1), kind="stable")[:MAX_ERROR_COUNT]]
    predicted_names = [*classes, "none"]  # the prediction is -1 where every class is impossible
    return [
        (
            f"{classes[evaluation.y[index]]} → {predicted_names[evaluation.predicted[index]]}",
            _encode_digit(test_images[index]),
        )
        for index in indices
    ]


def _build_curve_charts(curves: ValidationCurves, config: TrainingConfig) -> list[ChartGroup]:
    scores = {"accuracy": curves.accuracy, "log loss": curves.log_loss}
    # A logarithmic axis cannot show α = 0.
    by_smoothing = {metric: curves.select_smoothing_curves(values[:, 1:]) for metric, values in scores.items()}
    by_size = {metric: curves.select_learning_curves(values, config.alpha) for metric, values in scores.items()}
    groups = []
    for x_title, x, lines in (
        ("smoothing α", ALPHAS[1:], by_smoothing),
        ("training images", curves.training_sizes, by_size),
    ):
        names = list(lines["accuracy"])
        charts = [_build_curve_chart(x_title, x, metric, list(lines[metric].values())) for metric in lines]
        groups.append(ChartGroup(charts, build_legend(names, range(len(names)))))
    return groups


def _build_curve_chart(x_title: str, x: Sequence[float], metric: str, curves: list[FloatArray]) -> LineChart:
    exponents = np.log10(x)
    series = [
        Series(exponents[np.isfinite(y)], y[np.isfinite(y)], get_class_color(index))
        for index, y in enumerate(curves)
        if np.isfinite(y).any()
    ]
    minimum = float(np.floor(exponents[0]))
    x_axis = Axis(x_title, minimum, max(float(exponents[-1]), minimum + 3), lambda power: format_number(10**power))
    if metric == "accuracy":
        y_axis = make_percent_axis(metric)
    else:
        y_axis = Axis(metric, maximum=max([1.0, *(float(line.y.max()) for line in series)]))
    return LineChart(f"{metric.capitalize()} against {x_title}", series, x_axis, y_axis)


def _explain_drawing(prediction: ImagePrediction) -> _DrawingSection:
    explanation = prediction.explanation
    images = [("What the model saw", _encode_digit(prediction.preprocessed_image))]
    if not explanation.is_possible:
        return _DrawingSection("The drawing", "Without smoothing, it is impossible in every class.", images)
    if prediction.is_unusual:
        summary = "The model’s probabilities only compare its classes with each other, so they do not apply here."
        return _DrawingSection("The drawing, which is unlike any class", summary, images)
    charts = [build_posterior_chart(explanation)]
    evidence = prediction.compute_evidence()
    log_odds = np.array(list(evidence.totals.values()))
    if evidence.contrast_class != explanation.top_class and np.isfinite(log_odds).all():
        intensities = 0.5 + evidence.pixel_map / (2 * np.abs(evidence.pixel_map).max() or 1)
        heatmap = ImageOps.colorize(_make_image(intensities), NEGATIVE_EVIDENCE_COLOR, POSITIVE_EVIDENCE_COLOR, "white")
        caption = f"Green for {prediction.label}, purple for {explanation.classes[evidence.contrast_class]}"
        images.append((caption, _encode_png(heatmap)))
        charts.append(build_log_odds_chart(explanation, evidence.contrast_class, list(evidence.totals), log_odds))
    summary = f"Its probability is {format_percent(prediction.confidence)}. {prediction.model.calibration_warning}"
    return _DrawingSection(f"The drawing, read as {prediction.label}", summary, images, charts)


def _list_commands(experiment: Experiment, model_path: Path | None) -> list[tuple[str, str]]:
    """Return the commands that train and evaluate the model, each after an instruction."""
    model = experiment.model
    file_name = model_path.name if model_path else DEFAULT_FILE_NAME
    preset_name, preset = min(PRESET_CONFIGS.items(), key=lambda item: _count_differences(model.config, item[1]))
    train = ["nbgui", "digits", "train", "--model", preset_name]
    evaluate = ["nbgui", "digits", "evaluate", "--model"]
    evaluate.append(experiment.name if experiment.name in PRESET_CONFIGS else file_name)
    train_instruction = "To train the model"
    evaluate_instruction = "To evaluate it"
    if experiment.dataset or model.dataset_name == BUNDLED_DATASET_NAME:
        train += _format_training_options(model.config, preset)
        if model.dataset_name != BUNDLED_DATASET_NAME:
            train += ["--mnist", "DIRECTORY"]
            train_instruction += f", with the IDX files of {model.dataset_name} in DIRECTORY"
        if model.pen_digit_count:
            train += ["--pen", "FILE"]
            train_instruction += f", with FILE standing for the files of its {model.pen_digit_count:,} pen digits"
    else:
        config = model.config
        train += ["--from", "DIRECTORY", "--alpha", repr(config.alpha), "--features", config.features]
        train += ["--align" if config.align else "--no-align", "--styles", str(config.max_components)]
        train_instruction += ", with a subdirectory of images for each class in DIRECTORY"
    if model.dataset_name != BUNDLED_DATASET_NAME:
        evaluate += ["--from", "TEST_DIRECTORY"]
        evaluate_instruction += ", with a subdirectory of test images for each class in TEST_DIRECTORY"
    return [
        (f"{train_instruction}:", join_arguments([*train, "-o", file_name])),
        (f"{evaluate_instruction}:", join_arguments(evaluate)),
    ]


def _count_differences(config: TrainingConfig, preset: TrainingConfig) -> tuple[int, int]:
    """Count the differing settings: first those that `digits train` has no option for, then all."""
    fixed_differences = [
        config.align and config.warp_count != preset.warp_count,
        config.uses_edges and config.edge_radius != preset.edge_radius,
    ]
    return sum(fixed_differences), sum(
        getattr(config, item.name) != getattr(preset, item.name) for item in fields(config)
    )


def _format_training_options(config: TrainingConfig, preset: TrainingConfig) -> list[str]:
    """Return the options of `digits train` that turn `preset` into `config`."""

    def get_option_values(source: TrainingConfig) -> dict[str, object]:
        return {
            "--alpha": source.alpha,
            "--features": source.features,
            "--parents": source.parents,
            "--styles": source.max_components,
            "--passes": source.epoch_count,
            "--images": source.max_images,
            "--threshold": source.threshold,
            "--seed": source.seed,
        }

    options = [] if config.align == preset.align else ["--align" if config.align else "--no-align"]
    preset_values = get_option_values(preset)
    for option, value in get_option_values(config).items():
        if value != preset_values[option]:
            options += [option, str(value)]
    return options


def _make_image(intensities: Array) -> Image.Image:
    return Image.fromarray(np.round(np.clip(intensities, 0, 1) * 255).astype(np.uint8))


def _encode_png(image: Image.Image) -> str:
    """Return `image` as a data URL."""
    file = BytesIO()
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _encode_grayscale(ink: Array) -> str:
    """Return the data URL of an image that is white where `ink` is 0 and black where it is 1."""
    return _encode_png(_make_image(1 - ink.astype(float)))


def _encode_digit(ink: Array) -> str:
    return _encode_grayscale(ink.reshape(IMAGE_SIZE, IMAGE_SIZE))
