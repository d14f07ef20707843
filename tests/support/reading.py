"""Helpers for the tests that read tables."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
lazy import pyreadstat

from nbgui.tables.io import reader
from nbgui.tables.io.dataset_reader import read_dataset
from nbgui.tables.read_options import ColumnType, ReadOptions

EIGHT_ROWS = "1.1,red,a\n1.4,red,a\n1.2,blue,a\n1.7,red,a\n3.1,blue,b\n3.4,blue,b\n3.3,red,b\n3.6,blue,b\n"


def read_table(path, **options):
    return read_dataset(path, ReadOptions(**options))


def get_values(column):
    """Return a column as Python values, with None for a missing value."""
    if column.type is ColumnType.TEXT:
        return column.strings.to_list()
    if column.type is ColumnType.CATEGORY or column.is_date:
        return [column.format_cell(row) or None for row in range(len(column.values))]
    return [None if np.isnan(value) else value for value in column.values.tolist()]


def get_content(dataset):
    return {column.name: get_values(column) for column in dataset.columns}


def join_notes(dataset):
    return " ".join(dataset.notes)


@contextmanager
def use_small_chunks(head_bytes=600, chunk_bytes=500):
    """Make a file of a few kilobytes take the code paths of a large one."""
    with mock.patch.multiple(reader, HEAD_BYTES=head_bytes, CHUNK_BYTES=chunk_bytes, HEAD_LINES=1):
        yield


def write_frame(frame, path, **metadata):
    """Write a polars frame in the format that the suffix of `path` names, and return `path`."""
    match path.suffix:
        case ".parquet":
            frame.write_parquet(path)
        case ".jsonl":
            frame.write_ndjson(path)
        case ".sav":
            pyreadstat.write_sav(frame, path, **metadata)
        case ".dta":
            pyreadstat.write_dta(frame, path, **metadata)
    return path
