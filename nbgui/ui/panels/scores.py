"""The figures that the evaluation panels show. This module imports no Qt, so background jobs may use it."""

from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

from nbgui.bayes.evaluation import Evaluation
from nbgui.bayes.metrics import CalibrationCurve


@dataclass(frozen=True)
class Score:
    """How one attribute of an `Evaluation` is shown."""

    attribute: str
    title: str
    number_format: str
    tooltip: str


SCORES = (
    Score("baseline", "Baseline", ".1%", "The accuracy of always predicting the most frequent class."),
    Score("balanced_accuracy", "Balanced accuracy", ".1%", "The mean of the classes' recalls."),
    Score("macro_f1", "Macro-F1", ".3f", "The mean of the classes' F1 scores."),
    Score("total_cost", "Total cost", ",.9g", "The sum of the errors' costs. Without costs, each error costs 1."),
    Score("log_loss", "Log loss", ".3f", "The mean of −log P(true class). Lower is better."),
    Score("brier", "Brier score", ".3f", "The mean squared error of the probabilities. Lower is better."),
    Score("auc", "AUC", ".3f", "The probability that a sample of a class outscores a sample of another."),
    Score(
        "average_precision",
        "Average precision",
        ".3f",
        "The area under the precision-recall curve of the rarer class, or the mean over more than two classes.",
    ),
)

_calibration_curves: WeakKeyDictionary[Evaluation, CalibrationCurve] = WeakKeyDictionary()


def warm_evaluation[E: Evaluation](evaluation: E) -> E:
    """Compute and cache all that `EvaluationPanel` shows, so that a background job and not the window waits."""
    for attribute in ("confusion", "accuracy_sd", "support", *(score.attribute for score in SCORES)):
        getattr(evaluation, attribute)
    get_calibration_curve(evaluation)
    return evaluation


def get_calibration_curve(evaluation: Evaluation) -> CalibrationCurve:
    """Return the calibration curve of the top class's probability, which is computed once per evaluation."""
    if evaluation not in _calibration_curves:
        _calibration_curves[evaluation] = evaluation.compute_calibration_curve()
    return _calibration_curves[evaluation]


@dataclass(frozen=True, eq=False)
class ModelScores:
    """One row of a `ModelComparisonPanel`. A score that is None is left blank."""

    title: str
    settings: str = ""
    accuracy: float | None = None
    log_loss: float | None = None
    brier: float | None = None
    auc: float | None = None
    calibration: CalibrationCurve | None = None
    status: str = ""  # shown instead of the accuracy, such as "…" or an error message
    is_current: bool = False

    @classmethod
    def from_evaluation(cls, title: str, evaluation: Evaluation) -> Self:
        """Summarize `evaluation` without keeping its predictions."""
        return cls(
            title,
            accuracy=evaluation.accuracy,
            log_loss=evaluation.log_loss,
            brier=evaluation.brier,
            auc=evaluation.auc,
            calibration=get_calibration_curve(evaluation),
        )

    def format_cells(self, accuracy_format: str = ".1%") -> dict[str, str]:
        """Return the text of each cell, by column title."""
        scores = {"Log loss": self.log_loss, "Brier": self.brier, "AUC": self.auc}
        return {
            "Model": f"✓ {self.title}" if self.is_current else self.title,
            "Settings": self.settings,
            "Accuracy": self.status if self.accuracy is None else f"{self.accuracy:{accuracy_format}}",
            **{title: "" if value is None else f"{value:.3f}" for title, value in scores.items()},
        }
