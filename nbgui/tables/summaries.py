"""A table model's parameters and scores as rows and sentences, for the window, the terminal and files."""

from collections import defaultdict
from collections.abc import Mapping

from nbgui.bayes.evaluation import Evaluation
from nbgui.tables.model import TableModel
from nbgui.tables.naming import format_names
from nbgui.tables.training import TableEvaluation

WITHHELD = "–"

TableRows = list[list[str | float]]


def describe_excluded_columns(reasons: Mapping[str, str]) -> list[str]:
    """Return a sentence for each distinct reason in `reasons`, which maps column names to reasons."""
    names_by_reason = defaultdict(list)
    for name, reason in reasons.items():
        names_by_reason[reason].append(name)
    return [f"Left out {format_names(names, 4)}: {reason}." for reason, names in names_by_reason.items()]


def tabulate_parameters(model: TableModel, max_withheld_count: float = 0) -> TableRows:
    """Return a header, the classes' sizes and priors, and each feature's parameters, in the order of their ranking.

    Categories, and a class's statistics of a number, are withheld if their count is at most `max_withheld_count`.
    """
    classifier = model.classifier
    statistics = classifier.statistics
    rows: TableRows = [
        ["Feature", "Parameter", "Separation", *model.classes],
        [model.schema.label, "rows", "", *map(round, statistics.class_totals.tolist())],
        [model.schema.label, "prior", "", *classifier.prior.tolist()],
    ]
    for index in model.feature_ranking:
        feature = model.schema.features[index]
        separation = "" if index in statistics.text_features else float(statistics.separation[index])
        is_numeric = index not in statistics.text_features and not feature.categories
        is_withheld = [is_numeric and 0 < count <= max_withheld_count for count in statistics.moments.count[:, index]]
        for key, values in classifier.get_likelihood(index).get_parameters(index).items():
            if isinstance(key, str):
                cells = [WITHHELD if is_withheld[position] else value for position, value in enumerate(values.tolist())]
                rows.append([feature.name, key, separation, *cells])
            elif not max_withheld_count or statistics.category_counts[index][:, key].sum() > max_withheld_count:
                rows.append([feature.name, f"P({feature.categories[key]})", separation, *values.tolist()])
    return rows


def format_accuracy(evaluation: Evaluation) -> str:
    """Format the accuracy with its standard deviation over the splits or, if there is none, its confidence interval."""
    if evaluation.accuracy_sd is not None and round(evaluation.accuracy_sd, 3) > 0:
        return f"{evaluation.accuracy:.1%} ± {evaluation.accuracy_sd:.1%}"
    lower, upper = evaluation.accuracy_interval
    return f"{evaluation.accuracy:.1%} (95% interval {lower:.1%} to {upper:.1%})"


def tabulate_class_scores(evaluation: TableEvaluation) -> TableRows:
    """Return a header and a row of scores for each class."""
    rows: TableRows = [["Class", "Support", "Precision", "Recall", "Specificity", "F1", "AUC"]]
    scores = [evaluation.precision, evaluation.recall, evaluation.specificity, evaluation.f1]
    for index, name in enumerate(evaluation.class_names):
        support = round(evaluation.support[index] / evaluation.repeats)
        auc = evaluation.class_auc[index]
        rows.append([name, support, *(float(score[index]) for score in scores), "" if auc is None else auc])
    return rows


def tabulate_overall_scores(evaluation: Evaluation) -> TableRows:
    """Return the name and the value of each score that is defined for `evaluation`."""
    lower, upper = evaluation.accuracy_interval
    scores = {
        "Accuracy": evaluation.accuracy,
        "Standard deviation": evaluation.accuracy_sd,
        "95% interval, from": lower,
        "95% interval, to": upper,
        "Majority baseline": evaluation.baseline,
        "Balanced accuracy": evaluation.balanced_accuracy,
        "Macro-F1": evaluation.macro_f1,
        "Log loss": evaluation.log_loss,
        "Brier score": evaluation.brier,
        "AUC": evaluation.auc,
        "Average precision": evaluation.average_precision,
        "Total cost": None if evaluation.costs is None else evaluation.total_cost,
        "Baseline cost": None if evaluation.costs is None else evaluation.baseline_cost,
    }
    return [[name, value] for name, value in scores.items() if value is not None]


def tabulate_evaluation(evaluation: TableEvaluation) -> TableRows:
    """Return each class's scores beside its row of the confusion matrix, and then the overall scores."""
    header, *class_rows = tabulate_class_scores(evaluation)
    return [
        [*header, *(f"predicted {name}" for name in evaluation.class_names)],
        *(scores + counts for scores, counts in zip(class_rows, evaluation.confusion.tolist(), strict=True)),
        [],
        ["Splits", evaluation.method],
        *tabulate_overall_scores(evaluation),
    ]
