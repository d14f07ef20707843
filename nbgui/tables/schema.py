"""What a model stores about its training table. The field names of the records are keys in saved models."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from nbgui.bayes.arrays import FloatArray
from nbgui.serialization import Record
from nbgui.tables.dataset import Column, Dataset, Notation, sample_evenly
from nbgui.tables.read_options import ColumnType

MAGNITUDE_SAMPLE_SIZE = 1000
INDICATOR_CATEGORIES = ("no", "yes")  # of each option of a multiple-response column


class Feature(Record, frozen=True, omit_defaults=True):
    """One input of a model: a column, or a value that is derived from a column."""

    name: str
    type: ColumnType
    categories: tuple[str, ...] = ()
    notation: Notation = Notation()
    missing: tuple[str, ...] | None = None  # the markers of a missing value, if the user or the file declared them
    magnitude: int | None = None  # the power of ten nearest to the median, which distinguishes 1,125 from 1.125
    source: str | None = None  # the column from which the feature is derived
    part: str = ""  # what is derived: "weekday", "month", "hour", or one option of a multiple-response column

    @property
    def column_name(self) -> str:
        """The name of the column that supplies this feature."""
        return self.name if self.source is None else self.source


class Schema(Record, frozen=True, omit_defaults=True, dict=True):
    """The class column, the classes and the features of a model."""

    label: str
    classes: tuple[str, ...]
    features: tuple[Feature, ...]
    columns: tuple[str, ...]  # all the columns of the training table, to match a file that has no header
    label_missing: tuple[str, ...] | None = None
    weight: str | None = None  # the column of row weights, which also weights the rows of a test file

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the features, including the derived ones."""
        return tuple(feature.name for feature in self.features)

    @cached_property
    def feature_groups(self) -> dict[str, tuple[int, ...]]:
        """The indices of the features that each input column supplies, by column name."""
        groups: dict[str, tuple[int, ...]] = {}
        for index, feature in enumerate(self.features):
            groups[feature.column_name] = (*groups.get(feature.column_name, ()), index)
        return groups

    def format_cell(self, column_name: str, row: Mapping[str, float | str | None]) -> str:
        """Format the cell of an input column from `row`, which maps feature names to values. Missing is empty."""
        features = [self.features[index] for index in self.feature_groups[column_name]]
        notation = features[0].notation
        if notation.delimiter:
            options = [feature.part for feature in features if row.get(feature.name) == INDICATOR_CATEGORIES[1]]
            return notation.delimiter.join(options)
        value = row.get(column_name)
        return (value or "") if value is None or isinstance(value, str) else notation.format_value(value)


def build_schema(
    dataset: Dataset, label: str, feature_names: Sequence[str], classes: Sequence[str] | None = None
) -> Schema:
    """Describe the columns `feature_names` of `dataset`, and the features that are derived from them.

    With `classes`, the dataset need not have the column `label`.
    """
    if classes is None:
        classes = dataset[label].encode_classes()[0]
    features = tuple(feature for name in feature_names for feature in _describe_column(dataset[name]))
    label_missing = dataset[label].missing_markers if label in dataset else None
    return Schema(label, tuple(classes), features, dataset.column_names, label_missing)


def _describe_column(column: Column) -> list[Feature]:
    column.validate_date_order()
    features = []
    if not column.is_multiple_response:
        magnitude = compute_magnitude(column.values) if column.type is ColumnType.NUMBER else None
        features.append(
            Feature(column.name, column.type, column.categories, column.notation, column.missing_markers, magnitude)
        )
    for derived in column.derived:
        features.append(
            Feature(
                derived.name,
                derived.type,
                derived.categories,
                derived.notation,
                column.missing_markers,
                source=column.name,
                part=derived.part,
            )
        )
    return features


def compute_magnitude(values: FloatArray) -> int | None:
    """Return the power of ten nearest to the median absolute value in a sample of the nonzero `values`, if any."""
    sizes = np.abs(values[sample_evenly(len(values), MAGNITUDE_SAMPLE_SIZE)])
    sizes = np.sort(sizes[sizes > 0])
    return round(float(np.log10(sizes[len(sizes) // 2]))) if len(sizes) else None
