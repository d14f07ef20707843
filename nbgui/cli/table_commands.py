"""The commands `evaluate`, `train`, `predict` and `report`."""

import json
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nbgui.cli.output import print_confusion_matrix, print_line, print_table, show_progress
from nbgui.cli.overwrite import check_overwrite
from nbgui.cli.table_options import apply_spec_options
from nbgui.errors import UserError
from nbgui.formatting import format_count, format_number
from nbgui.progress import scale_progress
from nbgui.reports.shell import join_arguments
from nbgui.serialization import detect_format
from nbgui.tables.column_selection import AmbiguousRoleError
from nbgui.tables.model import TableModel
from nbgui.tables.naming import format_names
from nbgui.tables.preparation import PreparedTable, prepare_table, read_and_resolve_options, reconcile_spec
from nbgui.tables.project import PROJECT_FORMAT, PROJECT_SUFFIX, Project, load_project
from nbgui.tables.read_options import STANDARD_STREAM, AmbiguousSpellingError, ReadOptionRequiredError
from nbgui.tables.spec import TableSpec
from nbgui.tables.summaries import describe_excluded_columns, format_accuracy, tabulate_class_scores
from nbgui.tables.target_detection import AmbiguousTargetError
from nbgui.tables.training import TableEvaluation, evaluate_on, fit, fit_and_evaluate
lazy from nbgui.reports.rendering import is_report_file
lazy from nbgui.tables.persistence import is_model_file, load_model, save_model
lazy from nbgui.tables.prediction import is_prediction_file, predict_file
lazy from nbgui.tables.prediction_output import is_standard_output
lazy from nbgui.tables.references import REFERENCE_NAMES, evaluate_reference
lazy from nbgui.tables.report import write_report


def run_table_command(options: Namespace) -> int:
    """Run the command that `options.command` names, and return the exit status."""
    commands = {"evaluate": _run_evaluate, "train": _run_train, "predict": _run_predict, "report": _run_report}
    try:
        commands[options.command](options)
    except AmbiguousSpellingError as error:
        keep, merge = (join_arguments([f"--{action}-spellings", error.candidates[0]]) for action in ("keep", "merge"))
        raise UserError(f"{error} Use {keep} for two classes, or {merge} for one.") from None
    except ReadOptionRequiredError as error:
        raise UserError(f"{error} Use --{error.option.replace('_', '-')} to settle it.") from None
    except AmbiguousTargetError as error:
        raise UserError(f"{error} Name the class column with --label.") from None
    except AmbiguousRoleError as error:
        option = join_arguments([f"--{error.field}", error.candidates[0]])
        raise UserError(f"{error} Confirm that with {option}, or deny it with --no-{error.field}.") from None
    return 0


def _run_evaluate(options: Namespace) -> None:
    table = None
    references = {}
    if detect_format(options.table) in (None, PROJECT_FORMAT):
        project, table = _open_table(options)
        if options.references and project.test_path:
            raise UserError("--references compares on the table's own splits, and cannot be combined with a test file.")
        with show_progress("Evaluating") as progress:
            model, evaluation = fit_and_evaluate(table, project.spec, project.test_path, progress)
        for name in REFERENCE_NAMES if options.references else ():
            with show_progress(name) as progress:
                references[name] = evaluate_reference(name, table, project.spec, progress)
    else:
        model, evaluation = _evaluate_saved_model(options)
    if options.json:
        result = _build_json_result(model, evaluation, table)
        if references:
            result["references"] = {name: _get_main_scores(reference) for name, reference in references.items()}
        print(json.dumps(result))
        return
    if table:
        _print_table_summary(table, model)
        print_line("")
    _print_scores(model, evaluation)
    if references:
        evaluations = {model.title: evaluation} | references
        rows = [[name, *_get_main_scores(result).values()] for name, result in evaluations.items()]
        print_table([["Model", *_get_main_scores(evaluation)], *rows])


def _run_train(options: Namespace) -> None:
    _check_output(options, "a table model", is_model_file)
    project, table = _open_table(options)
    with show_progress("Training") as progress:
        model = fit(table, project.spec, progress)
    disclosures = save_model(model, options.output)
    _print_table_summary(table, model)
    print_line(f"Saved the {model.title} model as {options.output}.")
    for note in disclosures:
        print_line(note)


def _run_report(options: Namespace) -> None:
    _check_output(options, "an nbgui report", is_report_file)
    project, table = _open_table(options)
    row_number = options.explain_row
    if row_number and row_number > table.dataset.row_count:
        raise UserError(f"--explain-row must be at most {table.dataset.row_count:,}, got {row_number:,}.")
    with show_progress("Evaluating") as progress:
        model, evaluation = fit_and_evaluate(table, project.spec, project.test_path, progress)
    row = model.get_row(table.dataset, row_number - 1) if row_number else None
    write_report(options.output, project, table, model, evaluation, explained_row=row)
    for note in evaluation.notes:
        print_line(note)
    print_line(f"Saved the report as {options.output}.")


def _run_predict(options: Namespace) -> None:
    if not is_standard_output(options.output):
        check_overwrite(
            options.output,
            [options.table, options.model_path],
            force=options.force,
            kind="a file of predictions",
            is_same_kind=is_prediction_file,
        )
    spec = apply_spec_options(options, TableSpec())
    model = _load_model_with_costs(options.model_path, spec.costs)
    with show_progress("Classifying") as progress:
        summary = predict_file(
            model,
            options.table,
            options.output,
            options=spec.reading,
            raw_cells=options.raw_cells,
            reason_count=options.reasons,
            progress=progress,
        )
    for note in summary.notes:
        print_line(note, to_stderr=True)


def _check_output(options: Namespace, kind: str, is_same_kind: Callable[[Path], bool]) -> None:
    """Check the output path of `train` or `report` against every file that it reads or its project refers to."""
    if options.output == STANDARD_STREAM:
        raise UserError(f"`nbgui {options.command}` writes to a file, not to standard output. Give -o a file name.")
    project = _load_project(options.table)
    input_paths = filter(None, [options.table, project.table_path, project.test_path, getattr(options, "test", None)])
    check_overwrite(options.output, input_paths, force=options.force, kind=kind, is_same_kind=is_same_kind)


def _open_table(options: Namespace) -> tuple[Project, PreparedTable]:
    """Return the project as overridden by `options`, and its table."""
    project = _load_project(options.table)
    stored_spec = project.spec
    test_path = _select_test_path(options, project)
    with show_progress("Reading") as progress:
        dataset, reading = read_and_resolve_options(
            project.table_path,
            stored_spec.reading,
            apply_spec_options(options, stored_spec).reading,
            scale_progress(progress, 0, 0.8),
        )
        if options.label is not None:
            stored_spec = stored_spec.replace_fields(label=dataset.resolve_column_name(options.label))
        stored_spec, notes = reconcile_spec(stored_spec, dataset)
        spec = apply_spec_options(options, stored_spec).replace_fields(reading=reading)
        table = prepare_table(dataset, spec, scale_progress(progress, 0.8, 1))
    project = replace(project, spec=spec.replace_fields(label=table.schema.label), test_path=test_path)
    return project, replace(table, notes=[*notes, *table.notes])


def _load_project(path: Path) -> Project:
    """Load a project file, or return the default project of a table."""
    stored_format = detect_format(path)
    if stored_format == PROJECT_FORMAT or (stored_format is None and path.suffix == PROJECT_SUFFIX):
        return load_project(path)
    if stored_format:
        raise UserError(f"{path.name} is an {stored_format}, where a table or a project is needed.")
    return Project(path)


def _select_test_path(options: Namespace, project: Project) -> Path | None:
    names = {name for name, value in vars(options).items() if value is not None}
    if "test" not in names:
        return None if names & {"folds", "holdout", "repeats", "seed"} else project.test_path
    if names & {"repeats", "seed"}:
        raise UserError("A test file is scored once, so --repeats and --seed cannot be combined with --test.")
    return Path(options.test)


def _evaluate_saved_model(options: Namespace) -> tuple[TableModel, TableEvaluation]:
    if options.test is None:
        raise UserError(f"{options.table.name} is a saved model. Name the rows to score it on with --test.")
    spec = apply_spec_options(options, TableSpec())
    if options.references or spec != TableSpec(reading=spec.reading, costs=spec.costs):
        raise UserError("A saved model is scored as it is: only --cost and the reading options apply to it.")
    model = _load_model_with_costs(options.table, spec.costs)
    with show_progress("Evaluating") as progress:
        return model, evaluate_on(model, options.test, spec.reading, progress)


def _load_model_with_costs(path: Path, costs: dict[str, float]) -> TableModel:
    """Load a saved model, and replace its costs unless `costs` is empty."""
    model = load_model(path)
    return model.apply_hyperparameters(model.spec.replace_fields(costs=costs)) if costs else model


def _print_table_summary(table: PreparedTable, model: TableModel) -> None:
    schema = table.schema
    size = f"{format_count(len(table.training.rows), 'row')}, {format_count(len(schema.features), 'feature')}"
    print_line(f"{table.dataset.name}: {size}")
    print_line(f"Class: “{schema.label}”, with {format_names(schema.classes)}")
    for note in [*describe_excluded_columns(table.excluded_columns), *table.notes, *model.notes]:
        print_line(note)


def _print_scores(model: TableModel, evaluation: TableEvaluation) -> None:
    print_line(f"{model.title}, {evaluation.method}: accuracy {format_accuracy(evaluation)}")
    print_line(f"Always predicting the most frequent class: {evaluation.baseline:.1%}")
    auc = "" if evaluation.auc is None else f", AUC {evaluation.auc:.3f}"
    print_line(f"Log loss {evaluation.log_loss:.3f}, Brier score {evaluation.brier:.3f}{auc}")
    scores = f"Balanced accuracy {evaluation.balanced_accuracy:.1%}, macro-F1 {evaluation.macro_f1:.3f}"
    if evaluation.average_precision is not None:
        scores += f", average precision {evaluation.average_precision:.3f}"
    print_line(scores)
    if evaluation.costs is not None:
        costs = format_number(evaluation.total_cost), format_number(evaluation.baseline_cost)
        print_line("Total cost {}, against {} for the best constant prediction".format(*costs))
    for note in evaluation.notes:
        print_line(note)
    print_table(tabulate_class_scores(evaluation))
    print_confusion_matrix(evaluation.class_names, evaluation.confusion)


def _get_main_scores(evaluation: TableEvaluation) -> dict[str, float | None]:
    return {
        "accuracy": evaluation.accuracy,
        "balanced_accuracy": evaluation.balanced_accuracy,
        "log_loss": evaluation.log_loss,
        "auc": evaluation.auc,
        "total_cost": evaluation.total_cost,
    }


def _build_json_result(
    model: TableModel, evaluation: TableEvaluation, table: PreparedTable | None
) -> dict[str, object]:
    """Return what `evaluate --json` prints. `table` is None for a saved model."""
    class_sizes = [round(size) for size in model.classifier.statistics.class_totals.tolist()]
    return {
        "rows": sum(class_sizes),
        "label": model.schema.label,
        "classes": dict(zip(model.classes, class_sizes, strict=True)),
        "features": model.feature_names,
        "ignored": dict(table.excluded_columns) if table else {},
        "model": model.kind,
        "reason": model.classifier.selection_reason,
        "method": evaluation.method,
        "group": table.group_column if table else None,
        "time": table.time_column if table else None,
        "weight": model.schema.weight,
        "tested": round(evaluation.test_count),
        "accuracy": evaluation.accuracy,
        "accuracy_sd": evaluation.accuracy_sd or 0.0,
        "accuracy_interval": evaluation.accuracy_interval,
        "baseline": evaluation.baseline,
        "log_loss": evaluation.log_loss,
        "brier": evaluation.brier,
        "auc": evaluation.auc,
        "balanced_accuracy": evaluation.balanced_accuracy,
        "macro_f1": evaluation.macro_f1,
        "average_precision": evaluation.average_precision,
        "total_cost": evaluation.total_cost,
        "baseline_cost": evaluation.baseline_cost,
        "baseline_log_loss": evaluation.baseline_log_loss,
        "confusion": evaluation.confusion.tolist(),
        "precision": evaluation.precision.tolist(),
        "recall": evaluation.recall.tolist(),
        "f1": evaluation.f1.tolist(),
        "notes": [*(table.notes if table else ()), *evaluation.notes, *model.unused_setting_notes],
    }
