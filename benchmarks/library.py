"""NaiveBayes on text, sparse input and contributions, at a usual size and at ten times that."""

import tracemalloc
from functools import partial

import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

import nbgui
from benchmarks.timing import format_duration, make_messages, make_table, measure_seconds, print_header, print_row


def measure_call(function, *arguments):
    """Return the call's time, and the peak of the memory that it allocates in a second, traced call."""
    seconds = measure_seconds(partial(function, *arguments))
    tracemalloc.start()
    function(*arguments)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{format_duration(seconds)}, {peak_bytes >> 20} MiB"


def run(directory):
    print_header("Rows", "Fit text", "Fit sparse", "Fit Weighted", "predict_proba", "compute_contributions")
    for row_count in (20_000, 200_000):
        messages = pl.read_csv(make_messages(directory / "messages.csv", row_count))
        matrix = TfidfVectorizer().fit_transform(messages["text"])
        table = pl.read_csv(make_table(directory / "table.csv", row_count, 10, categorical_count=10, skewed=True))
        X = table.drop("label")
        model = nbgui.NaiveBayes("weighted")
        print_row(
            f"{row_count:,}",
            measure_call(nbgui.NaiveBayes().fit, messages[["text"]], messages["label"]),
            measure_call(nbgui.NaiveBayes().fit, matrix, messages["label"]),
            measure_call(model.fit, X, table["label"]),
            measure_call(model.predict_proba, X),
            measure_call(model.compute_contributions, X),
        )
