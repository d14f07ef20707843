"""The commands `nbgui digits read`, `evaluate` and `train`."""

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any
lazy import zipfile

from nbgui.bayes.arrays import THREAD_COUNT, limit_blas_threads, map_blocks
from nbgui.cli.output import print_confusion_matrix, print_line, print_table, show_progress
from nbgui.cli.overwrite import check_overwrite
from nbgui.digits import datasets
from nbgui.digits.collections.collection import (
    SETTINGS_PRESETS,
    Collection,
    CollectionSettings,
    decode_pixels,
    format_author,
)
from nbgui.digits.collections.repository import CollectionRepository
from nbgui.digits.collections.training import add_taught_digits, count_features, fit_styles, is_teachable
from nbgui.digits.config import DEFAULT_MODEL_NAME, PRESET_CONFIGS, TrainingConfig
from nbgui.digits.images.loading import UNCROPPED_DECODED_SIZE, count_pages, find_image_files, load_image
from nbgui.digits.inference import predict_image
from nbgui.digits.model import DigitModel
from nbgui.digits.persistence import load_model, resolve_model, save_model
from nbgui.errors import EXPECTED_ERRORS, UserError, describe_error
from nbgui.formatting import format_count, format_percent
lazy from nbgui.bayes.evaluation import Evaluation
lazy from nbgui.digits.collections.evaluation import evaluate_by_author, evaluate_drawings, evaluate_leave_one_out
lazy from nbgui.digits.collections.importing import (
    ImportedDrawings,
    import_drawings,
    load_drawing_pixels,
    merge_drawings,
    suggest_collection_name,
)
lazy from nbgui.digits.images.recognition import recognize_image
lazy from nbgui.digits.stroke_files import read_pen_file
lazy from nbgui.digits.training import train_model

EXIT_UNREADABLE_IMAGE = 2
MAX_CONCURRENT_IMAGE_COUNT = 2  # a large image takes much memory
MAX_PRINTED_SUSPECT_COUNT = 20  # the JSON output has all of them
DATASET_OPTIONS = ("mnist", "pen", "parents", "passes", "images", "threshold")

type JsonObject = dict[str, Any]


def run_read_command(options: Namespace) -> int:
    """Print the text of each image, and return the exit status. An unreadable image does not stop the others."""
    model = resolve_model(options.model or DEFAULT_MODEL_NAME)
    if is_teachable(model) and not options.no_taught:
        model = _load_taught_digits(model)
    files = list(_expand_directories(options.images))

    def read_block(block: slice) -> list[JsonObject]:
        path, error = files[block.start]
        return [{"file": str(path), **result} for result in ([{"error": error}] if error else _read_file(model, path))]

    with show_progress("Reading") as progress, limit_blas_threads():
        blocks = map_blocks(read_block, len(files), 1, progress, min(THREAD_COUNT, MAX_CONCURRENT_IMAGE_COUNT))
        results = [result for block in blocks for result in block]
    if options.json:
        print(json.dumps(results))
    for result in results:
        if "error" in result:
            print_line(f"nbgui: {result['error']}", to_stderr=True)
        elif not options.json:
            page = f", page {result['page']}" if "page" in result else ""
            print_line(f"{result['file']}{page}: {_format_result(model, result)}")
    return EXIT_UNREADABLE_IMAGE if any("error" in result for result in results) else 0


def _load_taught_digits(model: DigitModel) -> DigitModel:
    """Add the stored corrections to `model`, and report on standard error if there are any."""
    print_warning = partial(print_line, to_stderr=True)
    try:
        taught = CollectionRepository(print_warning).load_taught_digits()
    except EXPECTED_ERRORS as error:
        print_warning(f"Reading without your taught digits. {describe_error(error)}")
        return model
    if taught.labels:
        print_warning(f"Using {format_count(len(taught.labels), 'taught digit')}. --no-taught reads without them.")
    return add_taught_digits(model, taught)


def _expand_directories(paths: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each image path with an empty string, and each directory that has no images with an error message."""
    for path in paths:
        try:
            image_paths = find_image_files(path) if path.is_dir() else [path]
        except EXPECTED_ERRORS as error:
            yield path, describe_error(error)
            continue
        if not image_paths:
            yield path, f"{path} contains no images."
        for image_path in image_paths:
            yield image_path, ""


def _read_file(model: DigitModel, path: Path) -> list[JsonObject]:
    """Return a result for each page of the file."""
    try:
        with path.open("rb") as file:
            results = [_read_page(model, file, path.name, index) for index in range(count_pages(file, path.name))]
    except EXPECTED_ERRORS as error:
        return [{"error": describe_error(error)}]
    return results if len(results) == 1 else [{"page": page, **result} for page, result in enumerate(results, 1)]


def _read_page(model: DigitModel, file: IO[bytes], name: str, page_index: int) -> JsonObject:
    try:
        if model.has_custom_symbols:  # preprocessed exactly as its training images were
            symbol = predict_image(model, decode_pixels([load_drawing_pixels(file, name, page_index=page_index)])[0])
            return {"class": symbol.label, "confidence": symbol.confidence, "unusual": symbol.is_unusual}
        page = recognize_image(model, load_image(file, name, page_index, UNCROPPED_DECODED_SIZE))
    except EXPECTED_ERRORS as error:
        return {"error": describe_error(error)}
    result: JsonObject = {"class": page.text, "confidence": page.confidence, "unusual": page.is_unusual}
    if page.alternative:
        result["alternative"] = {"class": page.alternative.text, "confidence": page.alternative.confidence}
    if page.ignored_boxes:
        result["ignored_marks"] = len(page.ignored_boxes)
    return result


def _format_result(model: DigitModel, result: JsonObject) -> str:
    if not result["class"]:
        return "impossible under every class"
    measure = "raw posterior" if model.is_uncalibrated else "probability"
    if result["unusual"]:
        parts = [f"unlike any {'digit' if model.reads_numbers else 'class'}; the closest is {result['class']}"]
    else:
        parts = [f"{result['class']} ({measure} {format_percent(result['confidence'])})"]
        if alternative := result.get("alternative"):
            parts.append(f"or {alternative['class']} ({format_percent(alternative['confidence'])})")
    if ignored_count := result.get("ignored_marks"):
        parts.append(f"[{format_count(ignored_count, 'mark')} ignored]")
    return " ".join(parts)


def run_evaluate_command(options: Namespace) -> None:
    """Evaluate a model on MNIST or on labeled images, or cross-validate on the images."""
    name = options.model or DEFAULT_MODEL_NAME
    is_preset = name.lower() in PRESET_CONFIGS
    has_settings = any(value is not None for value in (options.alpha, options.align, options.features))
    _check_class_level(options)
    if options.leave_one_out or options.leave_one_author_out or has_settings:
        if not options.sources or not is_preset:
            raise UserError("Cross-validation and its settings need --from, and take no saved model.")
        _cross_validate_drawings(options, _import_sources(options))
        return
    model = resolve_model(name)
    if not options.sources:
        _evaluate_on_mnist(options, model)
        return
    imported = _import_sources(options, model)
    if is_preset and not {drawing.label for drawing in imported.drawings} <= set(model.classes):
        _cross_validate_drawings(options, imported)
        return
    with show_progress("Evaluating") as progress:
        evaluation = evaluate_drawings(model, imported.drawings, progress).evaluation
    _print_evaluation(options, model, replace(evaluation, method="your pictures"), {"notes": imported.notes})


def _evaluate_on_mnist(options: Namespace, model: DigitModel) -> None:
    if model.classes != datasets.DIGIT_CLASSES:
        raise UserError(
            f"{options.model} was trained on {model.dataset_name}, whose classes are not MNIST's digits. "
            "Give it test images with --from."
        )
    test_set = datasets.MNIST.load_test()
    with show_progress("Evaluating") as progress:
        log_posterior = model.compute_log_posterior(test_set.pixels, progress)
    evaluation = Evaluation(test_set.labels, log_posterior, method="MNIST's test images")
    _print_evaluation(options, model, evaluation, {"notes": []})


def _cross_validate_drawings(options: Namespace, imported: ImportedDrawings) -> None:
    collection, notes = _build_collection(options, imported)
    by_author = options.leave_one_author_out
    with show_progress("Counting") as progress:
        counts = count_features(collection, progress)
    with show_progress("Evaluating") as progress:
        result = (evaluate_by_author if by_author else evaluate_leave_one_out)(counts, progress)
    if not result or not counts.model:
        if by_author:
            raise UserError("Leave-one-author-out needs two classes, and two authors who drew one of them.")
        raise UserError("Leave-one-out needs two classes, and two different images of one.")
    if result.untested_count:
        reason = "no other author drew their class" if by_author else "they are alone in their class"
        notes.append(f"Images left untested, because {reason}: {result.untested_count:,}.")
    file_names = dict(zip(imported.drawings, imported.file_names, strict=True))
    suspects = [
        {"file": file_names[drawing], "class": drawing.label, "looks_like": predicted_label}
        for drawing, predicted_label in result.suspects
    ]
    details: JsonObject = {"suspects": suspects, "notes": notes}
    if by_author:
        details["authors"] = [
            {
                "author": score.author,
                "images": score.drawing_count,
                "correct": score.correct_count,
                "accuracy": score.accuracy,
            }
            for score in result.author_scores
        ]
    _print_evaluation(options, counts.model, result.evaluation, details)


def _print_evaluation(options: Namespace, model: DigitModel, evaluation: Evaluation, details: JsonObject) -> None:
    name = options.model or DEFAULT_MODEL_NAME
    image_count = len(evaluation.y)
    _print_notes(details["notes"])
    if options.json:
        scores = {
            "model": name,
            "method": evaluation.method,
            "images": image_count,
            "correct": evaluation.correct_count,
            "accuracy": evaluation.accuracy,
            "log_loss": evaluation.log_loss,
            "classes": model.classes,
            "confusion": evaluation.confusion.tolist(),
        }
        print(json.dumps(scores | details))
        return
    summary = f"{evaluation.correct_count:,} of {image_count:,}, {evaluation.accuracy:.2%}"
    print_line(f"{name}: {summary} ({evaluation.method})")
    print_line(f"Log loss {evaluation.log_loss:.3f}. {model.provenance}")
    print_confusion_matrix(model.classes, evaluation.confusion)
    if scores_by_author := details.get("authors"):
        rows = [
            [format_author(score["author"]), score["images"], score["correct"], f"{score['accuracy']:.1%}"]
            for score in scores_by_author
        ]
        print_table([["Author", "Images", "Correct", "Accuracy"], *rows])
    for suspect in details.get("suspects", [])[:MAX_PRINTED_SUSPECT_COUNT]:
        print_line(f"Mislabelled? {suspect['file']} looks like {suspect['looks_like']}.")


def run_train_command(options: Namespace) -> None:
    """Train a model on labeled images or on a data set, and save it."""
    _check_class_level(options)
    if options.sources:
        _train_on_images(options)
    else:
        _train_on_dataset(options)


def _train_on_images(options: Namespace) -> None:
    for option in DATASET_OPTIONS:
        if getattr(options, option) is not None:
            raise UserError(f"--{option} is for a data set such as MNIST, and cannot be combined with --from.")
    _check_output(options, options.output)
    collection, notes = _build_collection(options, _import_sources(options))
    _print_notes(notes)
    if len(collection.class_counts) < 2:
        raise UserError(f"A model needs two classes or more, got only “{next(iter(collection.class_counts))}”.")
    with show_progress("Counting") as progress:
        counts = count_features(collection, progress)
    model = counts.model
    assert model
    style_count = options.styles or (PRESET_CONFIGS["styles"].max_components if options.model == "styles" else 1)
    if style_count > 1:
        with show_progress("Finding styles") as progress:
            model = fit_styles(counts, style_count, options.seed or 0, progress)
    save_model(model, options.output)
    print_line(f"{options.output}: {len(model.classes):,} classes. {model.provenance}")


def _train_on_dataset(options: Namespace) -> None:
    """Train one model into a file, or the shipped models into a directory."""
    model_name = options.model or (None if options.parents in (None, "none") else "textbook")
    dataset = datasets.load_idx_directory(options.mnist) if options.mnist else datasets.MNIST
    pen_samples = [sample for path in options.pen or () for sample in read_pen_file(path)]
    is_single_file = options.output.suffix.lower() == ".npz" and not options.output.is_dir()
    if is_single_file:
        output_paths = {model_name or DEFAULT_MODEL_NAME: options.output}
    else:
        names = [model_name] if model_name else PRESET_CONFIGS
        output_paths = {name: options.output / f"{name}.npz" for name in names}
        options.output.mkdir(parents=True, exist_ok=True)
    for path in output_paths.values():
        _check_output(options, path)
    if options.mnist and not is_single_file:
        bundle_path = options.output / "mnist.npz"
        check_overwrite(bundle_path, [], force=options.force, kind="a data set", is_same_kind=_is_dataset_file)
        if dataset.classes == datasets.DIGIT_CLASSES:
            dataset = replace(dataset, name=datasets.BUNDLED_DATASET_NAME)
        datasets.write_bundle(dataset, bundle_path)
    for name, path in output_paths.items():
        with show_progress(f"Training {name}") as progress:
            model = train_model(_apply_training_options(PRESET_CONFIGS[name], options), dataset, pen_samples, progress)
        save_model(model, path)
        print_line(f"{path}: {model.accuracy:.2%} of the test images. {model.provenance}")


def _check_output(options: Namespace, output_path: Path) -> None:
    """Raise `UserError` unless a model may be written to `output_path`."""
    input_paths = [*(options.sources or ()), *(options.pen or ()), *([options.mnist] if options.mnist else ())]
    is_in_input_directory = any(output_path.resolve().is_relative_to(path.resolve()) for path in input_paths)
    if is_in_input_directory and output_path.is_file() and not _is_model_file(output_path):
        input_paths.append(output_path)
    check_overwrite(output_path, input_paths, force=options.force, kind="a digit model", is_same_kind=_is_model_file)


def _is_model_file(path: Path) -> bool:
    try:
        load_model(path)
    except EXPECTED_ERRORS:
        return False
    return True


def _is_dataset_file(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "train_bits.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _check_class_level(options: Namespace) -> None:
    if options.class_level and not options.sources:
        raise UserError("--class-level needs --from.")


def _apply_training_options(config: TrainingConfig, options: Namespace) -> TrainingConfig:
    """Override the fields of `config` that were given as options."""
    return replace(
        config,
        alpha=_get_value(options.alpha, config.alpha),
        align=_get_value(options.align, config.align),
        features=_get_value(options.features, config.features),
        max_components=_get_value(options.styles, config.max_components),
        epoch_count=_get_value(options.passes, config.epoch_count),
        parents=_get_value(options.parents, config.parents),
        seed=_get_value(options.seed, config.seed),
        max_images=_get_value(options.images, config.max_images),
        threshold=_get_value(options.threshold, config.threshold),
    )


def _get_value[T](option_value: T | None, default: T) -> T:
    return default if option_value is None else option_value


def _import_sources(options: Namespace, model: DigitModel | None = None) -> ImportedDrawings:
    with show_progress("Reading") as progress:
        return import_drawings(options.sources, progress, class_levels=options.class_level, model=model)


def _build_collection(options: Namespace, imported: ImportedDrawings) -> tuple[Collection, list[str]]:
    """Build a collection with the requested settings and without duplicates, and return it with its notes."""
    preset = SETTINGS_PRESETS.get((options.model or DEFAULT_MODEL_NAME).lower(), CollectionSettings(features="pixels"))
    settings = CollectionSettings(
        alpha=_get_value(options.alpha, preset.alpha),
        align=_get_value(options.align, preset.align),
        features=_get_value(options.features, preset.features),
    )
    collection = Collection(suggest_collection_name(options.sources), settings=settings)
    merge = merge_drawings(collection, imported)
    collection = collection.apply_change(merge.change)
    notes = list(merge.notes)
    if merge.duplicate_count:
        notes.append(f"Duplicates left out: {merge.duplicate_count:,}.")
    notes += [f"The class “{name}” has no images." for name in imported.classes if not collection.class_counts[name]]
    for names in collection.find_case_variants():
        quoted_names = " and ".join(f"“{name}”" for name in names)
        notes.append(f"The classes {quoted_names} differ only in case, and are kept apart. The window can merge them.")
    return collection, notes


def _print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        print_line(note, to_stderr=True)
