"""A self-contained HTML report on a table: its data, settings, evaluation and model, and on request one row."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray
from nbgui.bayes.likelihoods.text import TextLikelihood
from nbgui.formatting import format_fixed, format_number, format_percent
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.reports.charts import (
    Axis,
    Bar,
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
    select_frequent_classes,
)
from nbgui.reports.rendering import render_report
from nbgui.tables.contributions import (
    ColumnEffect,
    compute_effect,
    compute_importances,
    explain_columns,
    get_column_names,
)
from nbgui.tables.io.cell_parser import MISSING_MARKERS
from nbgui.tables.model import Row, TableModel
from nbgui.tables.naming import format_names, quote_text
from nbgui.tables.persistence import MAX_DISCLOSED_ROWS
from nbgui.tables.preparation import PreparedTable
from nbgui.tables.project import Project, format_command
from nbgui.tables.summaries import (
    TableRows,
    describe_excluded_columns,
    format_accuracy,
    tabulate_class_scores,
    tabulate_overall_scores,
    tabulate_parameters,
)
from nbgui.tables.training import TableEvaluation

MAX_EFFECT_COUNT = 6
DENSITY_POINT_COUNT = 120
TOP_WORD_COUNT = 15
MAX_BAR_COUNT = 12


@dataclass(frozen=True)
class _RowSection:
    summary: str
    cells: TableRows
    warning: str = ""
    charts: Sequence[BarChart] = ()


def write_report(
    path: Path,
    project: Project,
    table: PreparedTable,
    model: TableModel,
    evaluation: TableEvaluation,
    progress: ProgressCallback = ignore_progress,
    inputs: Iterable[Path] = (),
    explained_row: Row | None = None,
) -> None:
    """Write the report to `path`, which must be none of the project's files and none of `inputs`.

    Apart from `explained_row`, the report holds no value that only a few rows have.
    """
    row_count = sum(table.class_sizes.values())
    classes = select_frequent_classes(model.classifier.statistics.class_totals)
    importances = compute_importances(model, table.dataset, weights=table.training.weights)
    feature_charts = [ChartGroup([_build_importance_chart(model, importances)])]
    for rank, index in enumerate(np.argsort(-importances, kind="stable")[:MAX_EFFECT_COUNT].tolist()):
        progress(0.9 * rank / MAX_EFFECT_COUNT)
        feature_charts.append(_build_column_charts(table, model, get_column_names(model)[index], classes))
    context = {
        "title": f"Predicting {model.schema.label} in {table.dataset.name}",
        "model": model,
        "evaluation": evaluation,
        "accuracy": format_accuracy(evaluation),
        "warnings": _redact_cells(evaluation.notes, table, model),
        "notes": _redact_cells([*describe_excluded_columns(table.excluded_columns), *table.notes], table, model),
        "row_count": row_count,
        "class_rows": [
            ["Class", "Rows", "Fraction"],
            *([name, size, f"{size / max(row_count, 1):.1%}"] for name, size in table.class_sizes.items()),
        ],
        "feature_rows": [
            ["Feature", "Type", "Missing values"],
            *([item.name, str(item.type), table.dataset[item.name].missing_count] for item in table.schema.features),
        ],
        "settings": _tabulate_settings(table, model, evaluation),
        "overall_scores": tabulate_overall_scores(evaluation),
        "class_scores": tabulate_class_scores(evaluation),
        "evaluation_charts": build_evaluation_charts(evaluation.class_names, evaluation),
        "feature_charts": feature_charts,
        "top_words": _tabulate_top_words(model, classes),
        "parameters": tabulate_parameters(model, max_withheld_count=_get_max_withheld_count(table)),
        "max_disclosed_rows": MAX_DISCLOSED_ROWS,
        "explanation": None if explained_row is None else _explain_row(model, explained_row),
        "command": format_command(project, short_paths=True),
    }
    progress(0.9)
    render_report(path, "table_report.html", context, [*inputs, *filter(None, [project.table_path, project.test_path])])


def _get_max_withheld_count(table: PreparedTable) -> float:
    """Return the weighted count that `MAX_DISCLOSED_ROWS` individuals can reach."""
    training = table.training
    if training.weights is None or (training.groups is None and all(training.category_sizes)):
        return MAX_DISCLOSED_ROWS  # a contingency table's weights count individuals
    return MAX_DISCLOSED_ROWS * float(training.weights.max())


def _redact_cells(notes: Iterable[str], table: PreparedTable, model: TableModel) -> list[str]:
    """Blank each quotation in `notes` that could be a single row's cell, such as an unreadable one."""
    public_texts = {*table.dataset.column_names, *table.dataset.sheet_names, *model.feature_names, *model.classes}
    public_texts.update(feature.notation.unit for feature in model.schema.features)
    for feature, counts in model.classifier.statistics.category_counts.items():
        categories = model.schema.features[feature].categories
        public_texts.update(
            categories[index] for index in np.flatnonzero(counts.sum(axis=0) > _get_max_withheld_count(table))
        )
    public_quotations = {quote_text(text).casefold() for text in (*public_texts, *MISSING_MARKERS)}

    def redact_quotation(match: re.Match[str]) -> str:
        return match[0] if match[0].casefold() in public_quotations else "“…”"

    return [re.sub("“(?:[^“”]|“[^“”]*”)*”", redact_quotation, note) for note in notes]


def _tabulate_settings(table: PreparedTable, model: TableModel, evaluation: TableEvaluation) -> TableRows:
    def format_class_values(values: Mapping[str, float]) -> str:
        return ", ".join(f"{name} {format_number(value)}" for name, value in values.items())

    spec = model.spec
    settings = {
        "Model": model.title,
        "Kernel densities": format_names(spec.kernel),
        "Parents": ", ".join(f"{child} given {parent}" for child, parent in spec.parents.items()),
        "Group column": table.group_column,
        "Time column": table.time_column,
        "Weight column": table.weight_column,
        "Priors": spec.priors if isinstance(spec.priors, str) else format_class_values(spec.priors),
        "Category smoothing α": format_number(spec.alpha),
        "Variance smoothing": format_number(spec.var_smoothing),
        "False-negative costs": format_class_values(spec.costs) or "the same for all classes",
        "Evaluation": evaluation.method + ("" if evaluation.split_indices is None else f", seed {spec.splits.seed}"),
    }
    return [[name, value] for name, value in settings.items() if value]


def _build_importance_chart(model: TableModel, importances: FloatArray) -> BarChart:
    names = get_column_names(model)
    bars = [
        Bar(names[index], importances[index], f"{importances[index]:.1%}", get_class_color(0))
        for index in np.argsort(-importances, kind="stable")[:MAX_BAR_COUNT]
    ]
    return BarChart("Importance: mean absolute contribution, normalized", bars)


def _build_column_charts(table: PreparedTable, model: TableModel, name: str, classes: Sequence[int]) -> ChartGroup:
    """Chart a column's effect and the observed class rates. Bins and categories of only a few rows are withheld."""
    class_totals = model.classifier.statistics.class_totals
    effect_classes = [min(classes, key=lambda index: class_totals[index])] if len(classes) == 2 else classes
    effects = {
        index: effect
        for index in effect_classes
        if (effect := compute_effect(model, name, index, table.dataset, table.training.y, table.training.weights))
    }
    if not effects:
        return ChartGroup([])
    class_index, effect = max(effects.items(), key=lambda item: float(np.abs(item[1].log_odds) @ item[1].row_fractions))
    bin_totals = (effect.row_fractions * class_totals.sum()).round(6)
    bins = np.flatnonzero(bin_totals > _get_max_withheld_count(table))
    if effect.levels and len(bins):
        return ChartGroup(_build_category_charts(name, model.class_titles[class_index], class_index, effect, bins))
    if len(bins) < 2:
        return ChartGroup([])
    positions = effect.positions[bins]
    feature = model.schema.feature_groups[name][0]
    notation = model.schema.features[feature].notation
    format_tick = notation.format_value if notation.style in ("time", "duration") else format_number
    x_axis = Axis(name, positions[0], positions[-1], "{:g}".format if notation.style == "date" else format_tick)
    effect_series = [Series(positions, item.log_odds[bins], get_class_color(index)) for index, item in effects.items()]
    rate_series = [
        Series(positions, item.class_rates[bins], get_class_color(index))
        for index, item in effects.items()
        if item.class_rates is not None
    ]
    limit = 1.05 * max(float(np.abs(series.y).max()) for series in effect_series) or 1
    charts = [
        LineChart(f"Effect of {name}", effect_series, x_axis, Axis("log-odds against the rest", -limit, limit)),
        LineChart("Observed class rate", rate_series, x_axis, make_percent_axis("fraction of rows")),
        *_build_density_charts(table, model, feature, x_axis, classes),
    ]
    return ChartGroup(charts, build_legend(model.class_titles, classes))


def _build_category_charts(
    column_name: str, class_name: str, class_index: int, effect: ColumnEffect, bins: IntArray
) -> list[BarChart]:
    assert effect.levels is not None and effect.class_rates is not None
    color = get_class_color(class_index)
    effect_bars = []
    rate_bars = []
    for index in bins.tolist():
        level = effect.levels[index]
        log_odds = float(effect.log_odds[index])
        rate = float(effect.class_rates[index])
        effect_bars.append(Bar(level, log_odds, format_fixed(log_odds, 2, "+"), color))
        rate_bars.append(
            Bar(f"{level} ({format_percent(effect.row_fractions[index], 0)} of rows)", rate, f"{rate:.0%}", color)
        )
    return [
        BarChart(f"Effect of {column_name} on the log-odds of {class_name}", effect_bars),
        BarChart(f"Observed rate of {class_name}", rate_bars, maximum=1),
    ]


def _build_density_charts(
    table: PreparedTable, model: TableModel, feature: int, x_axis: Axis, classes: Sequence[int]
) -> list[LineChart]:
    """Chart the densities of the classes that have more than a few values, if there are any."""
    classes = [
        index
        for index in classes
        if model.classifier.statistics.moments.count[index, feature] > _get_max_withheld_count(table)
    ]
    if not classes:
        return []
    values = np.linspace(x_axis.minimum, x_axis.maximum, DENSITY_POINT_COUNT)
    densities = model.classifier.get_likelihood(feature).compute_density(feature, values)
    series = [Series(values, densities[:, index], get_class_color(index)) for index in classes]
    y_axis = Axis("density", 0, float(densities[:, classes].max()) * 1.05 or 1)
    return [LineChart("Class-conditional densities", series, x_axis, y_axis)]


def _tabulate_top_words(model: TableModel, classes: Sequence[int]) -> dict[str, TableRows]:
    """Return a table of each class's strongest words, for each text feature."""
    tables = {}
    for likelihood in model.classifier.likelihoods:
        if isinstance(likelihood, TextLikelihood):
            rows: TableRows = [["Class", "Words"]]
            for index in classes:
                words = [word for word, _ in likelihood.find_top_words(index, TOP_WORD_COUNT)]
                rows.append([model.classes[index], ", ".join(words)])
            tables[model.feature_names[likelihood.features[0]]] = rows
    return tables


def _explain_row(model: TableModel, row: Row) -> _RowSection:
    explanation = model.explain(row)
    cells: TableRows = [[name, model.schema.format_cell(name, row) or "(missing)"] for name in get_column_names(model)]
    if not explanation.is_possible:
        return _RowSection("Without smoothing, this row is impossible in every class.", cells)
    probability = format_percent(float(np.exp(explanation.log_posterior[explanation.top_class])))
    summary = f"The most probable class is {model.class_titles[explanation.top_class]}, at {probability}."
    if explanation.is_tie:
        tied_names = format_names([model.classes[index] for index in explanation.tied_classes])
        summary = f"The classes {tied_names} are tied, at {probability} each."
    if explanation.predicted != explanation.top_class:
        summary += f" Given the costs, the prediction is {model.class_titles[explanation.predicted]}."
    warning = f"The row is unlike the training rows in {format_names(explanation.unusual)}."
    contrast_class = explanation.get_contrast_class()
    columns = explain_columns(model, row)
    intercept, terms = columns.compute_log_odds(contrast_class)
    order = np.argsort(-np.abs(terms), kind="stable")
    names = ["intercept", *(columns.names[index] for index in order[:MAX_BAR_COUNT])]
    log_odds = [intercept, *terms[order[:MAX_BAR_COUNT]]]
    if len(order) > MAX_BAR_COUNT:
        names.append(f"{len(order) - MAX_BAR_COUNT:,} others")
        log_odds.append(terms[order[MAX_BAR_COUNT:]].sum())
    charts = [
        build_posterior_chart(explanation),
        build_log_odds_chart(explanation, contrast_class, names, np.array(log_odds)),
    ]
    return _RowSection(summary, cells, warning if explanation.unusual else "", charts)
