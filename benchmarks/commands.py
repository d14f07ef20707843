"""Whole commands on tables of many shapes: their time and their peak memory."""

import time
from functools import partial

import polars as pl
from PIL import Image, ImageDraw

from benchmarks.timing import format_duration, make_messages, make_table, print_header, print_row, run_python
from tests.support.samples import IRIS_PATH

TABLE_SHAPES = {
    "1,000,000 × 20": {"row_count": 1_000_000},
    "10,000,000 × 20": {"row_count": 10_000_000},
    "1,000,000 × 20, half text, 5% missing": {
        "row_count": 1_000_000,
        "numeric_count": 10,
        "categorical_count": 10,
        "missing_fraction": 0.05,
    },
    "10,000 × 784, 10 classes": {"row_count": 10_000, "numeric_count": 784, "class_count": 10},
    "100,000 × 20, 100 classes": {"row_count": 100_000, "class_count": 100},
    "500 × 9,999": {"row_count": 500, "numeric_count": 9999},
}


def time_command(*arguments):
    start_time = time.perf_counter()
    memory = run_python("-m", "nbgui", *arguments)
    return f"{format_duration(time.perf_counter() - start_time)}, {memory:,} MiB"


def time_splits_and_exports(directory):
    table = directory / "table.csv"
    visits = directory / "visits.csv"
    model = directory / "model.json"
    print_header(
        "Rows × 20", "evaluate", "--group", "--time", "--weight", "report", "predict", "--reasons 3", "to .xlsx"
    )
    for row_count in (20_000, 200_000):
        make_table(table, row_count, numeric_count=10, categorical_count=10, skewed=True)
        index = pl.int_range(pl.len())
        columns = {"--group": index // 5, "--time": index, "--weight": 1 + index % 3}
        timings = [time_command("evaluate", table)]
        for option, values in columns.items():
            pl.read_csv(table).with_columns(extra=values).write_csv(visits)
            timings.append(time_command("evaluate", visits, "--label", "label", option, "extra"))
        timings.append(time_command("report", table, "-o", directory / "report.html"))
        time_command("train", table, "-o", model)
        for options in ([], ["--reasons", 3], ["--reasons", 3, "-o", directory / "scored.xlsx"]):
            timings.append(time_command("predict", model, table, *options))
        print_row(f"{row_count:,}", *timings)


def run(directory):
    print_header("Table", "evaluate", "with Gaussian", "train", "predict")
    table = directory / "table.csv"
    model = directory / "model.json"
    table_factories = {"iris": lambda: IRIS_PATH, "1,000,000 messages": lambda: make_messages(table, 1_000_000)}
    table_factories |= {name: partial(make_table, table, **shape) for name, shape in TABLE_SHAPES.items()}
    for name, make_file in table_factories.items():
        path = make_file()
        evaluations = time_command("evaluate", path), time_command("evaluate", path, "--model", "gaussian")
        print_row(name, *evaluations, time_command("train", path, "-o", model), time_command("predict", model, path))

    print_header("evaluate", "Kernel", "Correlated", "Weighted")
    for name in ("1,000,000 × 20", "10,000 × 784, 10 classes"):
        path = table_factories[name]()
        print_row(
            name, *(time_command("evaluate", path, "--model", kind) for kind in ("kernel", "correlated", "weighted"))
        )

    time_splits_and_exports(directory)

    photo = Image.new("RGB", (4000, 3000), "#b0aca4")
    ImageDraw.Draw(photo).line([(1400, 700), (2600, 700), (1900, 2400)], "navy", 40)
    photo.save(directory / "photo.jpg")
    print_header("Command", "Time, memory")
    print_row("digits evaluate", time_command("digits", "evaluate"))
    for count in (1, 100):
        print_row(
            f"digits read, {count} of 12 megapixels", time_command("digits", "read", *[directory / "photo.jpg"] * count)
        )
