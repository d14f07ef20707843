"""Decide whether two spellings in the class column, such as `Polish` and `polish`, are one class or two."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray
from nbgui.tables.dataset import ClassLabels, Column, Dataset, sample_evenly
from nbgui.tables.naming import format_names, quote_text
from nbgui.tables.read_options import AmbiguousSpellingError, ColumnType
lazy from nbgui.tables.io.value_counts import describe_merged_spellings

MIN_ROW_COUNT = 5  # a rarer spelling is a typo, whatever its features
MIN_COMMON_FRACTION = 0.2  # of the rows with the commonest spelling
MAX_COMPARED_ROW_COUNT = 2000  # of each spelling
MAX_COMPARED_LEVEL_COUNT = 50
FALSE_POSITIVE_RATE = 0.002  # over all features together


def resolve_class_spellings(dataset: Dataset, label: str, feature_names: Sequence[str]) -> Dataset:
    """Return `dataset` with the merged spellings in the column `label` separated again where their features differ.

    Raises
    ------
    AmbiguousSpellingError
        If two spellings are both common and their features do not differ.
    """
    column = dataset[label]
    variants = column.unmerged_labels
    if variants is None:
        return _replace_notes(dataset, (), column.labels.notes if column.labels else ())
    class_names, class_codes = column.encode_classes()
    aliases: dict[str, str] = {}
    for class_index, class_name in enumerate(class_names):
        counts = np.bincount(variants.codes[class_codes == class_index], minlength=len(variants.names))
        main_code, *other_codes = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
        aliases[variants.names[main_code]] = class_name
        for code in other_codes:
            spelling = variants.names[code]
            aliases[spelling] = class_name
            if counts[code] < MIN_ROW_COUNT:
                continue
            if _do_features_differ(dataset, feature_names, variants.codes, main_code, code):
                aliases[variants.names[main_code]] = variants.names[main_code]
                aliases[spelling] = spelling
            elif counts[code] >= MIN_COMMON_FRACTION * counts[main_code]:
                raise AmbiguousSpellingError(
                    f"In {quote_text(label)}, {quote_text(variants.names[main_code])} ({counts[main_code]:,} rows) and "
                    f"{quote_text(spelling)} ({counts[code]:,} rows) could be one class or two.",
                    label,
                )
    names = tuple(dict.fromkeys(aliases.values()))
    if len(names) == len(class_names):
        return _replace_notes(dataset, (), variants.notes)
    separated_names = [name for name in names if name not in class_names]
    notes = [
        f"In {quote_text(label)}, kept {format_names(separated_names, 3)} apart from a similar spelling, "
        "because their features differ.",
        *describe_merged_spellings(label, aliases),
    ]
    lookup = np.array([*(names.index(aliases[spelling]) for spelling in variants.names), len(names)], np.int32)
    labels = ClassLabels(names, lookup[variants.codes])
    return _replace_notes(_replace_labels(dataset, column, labels), variants.notes, notes)


def _replace_notes(dataset: Dataset, old_notes: Sequence[str], new_notes: Sequence[str]) -> Dataset:
    notes = tuple(dict.fromkeys([*(note for note in dataset.notes if note not in old_notes), *new_notes]))
    return dataset if notes == dataset.notes else replace(dataset, notes=notes)


def _replace_labels(dataset: Dataset, column: Column, labels: ClassLabels) -> Dataset:
    new_column = replace(column, labels=labels, unmerged_labels=None)
    if column.type is ColumnType.CATEGORY:
        values = np.where(labels.codes < len(labels.names), labels.codes, np.nan)
        new_column = replace(new_column, values=values, categories=labels.names, labels=None)
    columns = tuple(new_column if other is column else other for other in dataset.columns)
    return replace(dataset, columns=columns, block=None)


def _do_features_differ(
    dataset: Dataset, feature_names: Sequence[str], codes: IntArray, first_code: int, second_code: int
) -> bool:
    """Test whether any numeric or categorical feature differs between the rows with the two codes."""
    groups = [np.flatnonzero(codes == code) for code in (first_code, second_code)]
    groups = [rows[sample_evenly(len(rows), MAX_COMPARED_ROW_COUNT)] for rows in groups]
    row_indices = np.concatenate(groups)
    is_second = np.arange(len(row_indices)) >= len(groups[0])
    z_scores = []
    for name in feature_names:
        column = dataset[name]
        values = column.values[row_indices]
        is_present = ~np.isnan(values)
        values = values[is_present]
        if column.type is ColumnType.NUMBER:
            ordered = np.sort(values)  # midranks, so that one outlier cannot decide
            ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
            z_scores.append(_compute_z_score(ranks.astype(float), is_second[is_present]))
        elif len(column.categories) <= MAX_COMPARED_LEVEL_COUNT:
            levels = np.flatnonzero(np.bincount(values.astype(np.intp)) >= MIN_ROW_COUNT)
            z_scores += [_compute_z_score((values == level) * 1.0, is_second[is_present]) for level in levels]
    # The Chernoff bound on a normal tail, with Bonferroni's correction.
    return bool(z_scores) and max(z_scores) ** 2 > 2 * math.log(len(z_scores) / FALSE_POSITIVE_RATE)


def _compute_z_score(values: FloatArray, is_second: BoolArray) -> float:
    """Return the absolute z-score of the difference between the two groups' means, under random permutation."""
    if is_second.all() or not is_second.any() or not values.std():
        return 0.0
    return abs(float(np.corrcoef(values, is_second)[0, 1])) * float(np.sqrt(len(values) - 1))
