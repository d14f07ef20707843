"""A workbench for naive Bayes. Each public name is imported on first use, so `import nbgui` costs nothing."""

lazy from nbgui.bayes.splits import Splits
lazy from nbgui.estimators.array_estimators import BernoulliNB, GaussianNB
lazy from nbgui.estimators.table_estimator import NaiveBayes, load
lazy from nbgui.tables.io.dataset_reader import read_dataset
lazy from nbgui.tables.read_options import ReadOptions
lazy from nbgui.tables.spec import TableSpec
lazy from nbgui.tables.training import evaluate, evaluate_on, fit

__version__ = "3.0.0"
__all__ = [
    "BernoulliNB",
    "GaussianNB",
    "NaiveBayes",
    "ReadOptions",
    "Splits",
    "TableSpec",
    "evaluate",
    "evaluate_on",
    "fit",
    "load",
    "read_dataset",
]
