"""Timers, Markdown output, and random tables for the benchmarks."""

import statistics
import subprocess
import sys
import time

import numpy as np
import polars as pl

CHUNK_ROW_COUNT = 500_000
# A child starts with its parent's peak memory, so a small process in between does the measuring.
MEASURE_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def format_duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def compare_speed(name, baseline, candidate, run_count=5):
    """Print both median times and the median speedup. The two alternate, so that a busy machine slows both."""
    baseline()
    candidate()
    pairs = [(measure_seconds(baseline), measure_seconds(candidate)) for _ in range(run_count)]
    medians = [statistics.median(times) for times in zip(*pairs, strict=True)]
    speedup = statistics.median(baseline_time / candidate_time for baseline_time, candidate_time in pairs)
    print_row(name, *map(format_duration, medians), f"{speedup:.2f}×")


def run_python(*arguments):
    """Run Python with `arguments`, and return its peak memory in MiB."""
    command = [sys.executable, "-S", "-c", MEASURE_MEMORY_SCRIPT, sys.executable, *map(str, arguments)]
    return int(subprocess.check_output(command)) // (2**20 if sys.platform == "darwin" else 1024)


def make_table(path, row_count, numeric_count=20, class_count=5, categorical_count=0, missing_fraction=0, skewed=False):
    """Write a CSV file of random features and a `label` column."""
    rng = np.random.default_rng()
    means = rng.normal(0, 0.4, (class_count, numeric_count))
    with path.open("wb") as file:
        for start in range(0, row_count, CHUNK_ROW_COUNT):
            y = rng.integers(0, class_count, min(CHUNK_ROW_COUNT, row_count - start))
            X = rng.normal(size=(len(y), numeric_count)) + means[y]
            X = (np.exp(X + rng.normal(size=(len(y), 1))) if skewed else X).round(4)
            X[rng.random(X.shape) < missing_fraction] = np.nan
            categories = {
                f"w{index}": "word " + pl.Series((y + rng.integers(0, 6, len(y))) % 9).cast(str)
                for index in range(categorical_count)
            }
            frame = pl.DataFrame(X, [f"x{index}" for index in range(numeric_count)], orient="row").fill_nan(None)
            frame = frame.with_columns(**categories, label="c" + pl.Series(y).cast(str))
            frame.write_csv(file, include_header=not start)
    return path


def make_messages(path, row_count, vocabulary_size=30_000, length=16):
    """Write messages of random words by Zipf's law. In spam, one word in five moves to an odd rank."""
    rng = np.random.default_rng()
    letters = list("etaoinshrdlucmfw")
    words = pl.Series(["".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(vocabulary_size + 1)])
    is_spam = rng.random(row_count) < 0.15
    ranks = (vocabulary_size ** rng.random((row_count, length))).astype(int) - 1
    ranks = np.where(is_spam[:, None] & (rng.random(ranks.shape) < 0.2), ranks | 1, ranks)
    text = pl.select(pl.concat_str([words.gather(column) for column in ranks.T], separator=" ")).to_series()
    pl.DataFrame({"text": text, "label": np.where(is_spam, "spam", "ham")}).write_csv(path)
    return path
