"""Reading tables of several kinds, compared with pandas."""

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.timing import compare_speed, make_messages, make_table, print_header
from nbgui.tables.io.dataset_reader import read_dataset

ROW_COUNT = 500_000


def run(directory):
    print_header("Reading", "pandas", "nbgui", "Ratio")
    path = directory / "table.csv"
    rng = np.random.default_rng(0)

    def compare_readers(name, **pandas_options):
        compare_speed(name, lambda: pd.read_csv(path, **pandas_options), lambda: read_dataset(path), run_count=3)

    make_table(path, ROW_COUNT)
    compare_readers("500,000 × 20 numbers")
    pl.read_csv(path).write_csv(path, separator=";", decimal_comma=True, line_terminator="\r\n")
    compare_readers("The same, with semicolons and decimal commas", sep=";", decimal=",")
    make_table(path, ROW_COUNT, numeric_count=10, categorical_count=10, missing_fraction=0.05)
    compare_readers("500,000 × 20, half words, 5% missing")
    make_messages(path, ROW_COUNT)
    compare_readers("500,000 messages")
    pd.DataFrame(rng.integers(0, 256, (10_000, 784))).add_prefix("pixel").to_csv(path, index=False)
    compare_readers("10,000 × 784 integers")

    timestamps = pl.Series(rng.integers(1_500_000_000, 1_700_000_000, ROW_COUNT) * 10**6).cast(pl.Datetime)
    for name, date_format in (("ISO timestamps", "%Y-%m-%d %H:%M:%S"), ("US timestamps", "%m/%d/%Y %I:%M %p")):
        pl.DataFrame({"time": timestamps.dt.to_string(date_format), "x": rng.random(ROW_COUNT)}).write_csv(path)
        compare_readers(f"500,000 {name}", parse_dates=["time"], date_format=date_format)
