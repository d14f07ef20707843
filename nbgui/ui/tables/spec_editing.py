"""The edits that the window makes to a `TableSpec`'s choices about columns and classes."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum

import numpy as np
from msgspec.structs import replace

from nbgui.tables.dataset import Dataset
from nbgui.tables.naming import format_names
from nbgui.tables.preparation import PreparedTable
from nbgui.tables.read_options import ColumnType
from nbgui.tables.spec import TableSpec


class ColumnRole(StrEnum):
    """What a column is used as. The value is its name on screen."""

    CLASS = "class"
    NUMBER = "number"
    KERNEL = "kernel"
    CATEGORY = "category"
    TEXT = "text"
    DATE = "date"
    CHOICES = "choices"
    GROUP = "group"  # this and the next two are also the names of the spec's fields
    TIME = "time"
    WEIGHT = "weight"
    EXCLUDED = "left out"


FEATURE_TYPES = {
    ColumnRole.NUMBER: ColumnType.NUMBER,
    ColumnRole.KERNEL: ColumnType.NUMBER,
    ColumnRole.CATEGORY: ColumnType.CATEGORY,
    ColumnRole.TEXT: ColumnType.TEXT,
    ColumnRole.DATE: ColumnType.DATE,
    ColumnRole.CHOICES: ColumnType.CHOICES,
}
SPLIT_ROLES = ColumnRole.GROUP, ColumnRole.TIME, ColumnRole.WEIGHT


def get_split_columns(table: PreparedTable) -> dict[ColumnRole, str | None]:
    """Return the column that has each of `SPLIT_ROLES` in `table`, whether it was named or detected."""
    return dict(zip(SPLIT_ROLES, (table.group_column, table.time_column, table.weight_column), strict=True))


def get_column_role(name: str, table: PreparedTable, spec: TableSpec) -> ColumnRole:
    """Return the role that the column `name` has in `table`."""
    if name == table.schema.label:
        return ColumnRole.CLASS
    for role, column_name in get_split_columns(table).items():
        if name == column_name:
            return role
    if name in table.excluded_columns:
        return ColumnRole.EXCLUDED
    column_type = table.dataset[name].read_type
    is_kernel = column_type is ColumnType.NUMBER and name in spec.kernel
    return ColumnRole.KERNEL if is_kernel else ColumnRole(column_type.value)


def set_class_column(spec: TableSpec, name: str) -> TableSpec:
    """Make `name` the class column, and drop the priors and costs that were given for the previous one's classes."""
    if name == spec.label:
        return spec
    priors = spec.priors if isinstance(spec.priors, str) else "observed"
    spec = _remove_dependencies(_release_split_roles(spec, [name]), [name])
    return spec.replace_fields(label=name, ignore=_remove_names(spec.ignore, [name]), priors=priors, costs={})


def set_column_role(spec: TableSpec, table: PreparedTable, names: Sequence[str], role: ColumnRole) -> TableSpec:
    """Give the columns `names` a role. The class column keeps its role until another column replaces it."""
    if role is ColumnRole.CLASS:
        return set_class_column(spec, names[0])
    names = _remove_names(names, [table.schema.label])
    if role is not ColumnRole.CATEGORY:
        spec = _remove_dependencies(spec, names)
    if role in SPLIT_ROLES:
        return set_split_column(spec, role, names[0]) if names else spec
    for split_role, column_name in get_split_columns(table).items():
        if column_name in names:
            spec = set_split_column(spec, split_role, False)
    if role is ColumnRole.EXCLUDED:
        return spec.replace_fields(ignore=_add_names(spec.ignore, names), use=_remove_names(spec.use, names))
    column_type = FEATURE_TYPES[role]
    new_types = {name: column_type for name in names if table.dataset[name].read_type is not column_type}
    return include_columns(spec, table, names).replace_fields(
        reading=replace(spec.reading, types=spec.reading.types | new_types),
        kernel=(_add_names if role is ColumnRole.KERNEL else _remove_names)(spec.kernel, names),
    )


def set_split_column(spec: TableSpec, role: ColumnRole, name: str | bool | None) -> TableSpec:
    """Give the column `name` one of `SPLIT_ROLES`. False gives it to no column, and None leaves it to the guess."""
    if isinstance(name, str):
        spec = _remove_dependencies(_release_split_roles(spec, [name]), [name])
        spec = spec.replace_fields(ignore=_remove_names(spec.ignore, [name]), use=_remove_names(spec.use, [name]))
    return spec.replace_fields(**{role.value: (name or None) if role is ColumnRole.TIME else name})


def include_columns(spec: TableSpec, table: PreparedTable, names: Sequence[str]) -> TableSpec:
    """Make the columns `names` features, even if they look like ids."""
    excluded_names = [name for name in names if name in table.excluded_columns]
    return spec.replace_fields(ignore=_remove_names(spec.ignore, names), use=_add_names(spec.use, excluded_names))


def set_missing_tokens(spec: TableSpec, names: Sequence[str], tokens: tuple[str, ...] | None) -> TableSpec:
    """Set the cells that mean a missing value in the columns `names`. None restores the whole file's."""
    tokens_by_column = {name: value for name, value in spec.reading.column_missing.items() if name not in names}
    if tokens is not None:
        tokens_by_column |= dict.fromkeys(names, tokens)
    return spec.replace_fields(reading=replace(spec.reading, column_missing=tokens_by_column))


def get_spelling_merge(spec: TableSpec, name: str) -> bool | None:
    """Return whether the spellings of column `name` are merged, or None if that is left to the guess."""
    if name in spec.reading.merge_spellings:
        return True
    return False if name in spec.reading.keep_spellings else None


def set_spelling_merge(spec: TableSpec, names: Sequence[str], is_merged: bool | None) -> TableSpec:
    """Merge or separate spellings such as "Aa" and "aa" in the columns `names`. None leaves it to the guess."""
    kept_names = (_add_names if is_merged is False else _remove_names)(spec.reading.keep_spellings, names)
    merged_names = (_add_names if is_merged else _remove_names)(spec.reading.merge_spellings, names)
    return spec.replace_fields(reading=replace(spec.reading, keep_spellings=kept_names, merge_spellings=merged_names))


def rename_columns(spec: TableSpec, new_names: Mapping[str, str]) -> TableSpec:
    """Move every choice about a column to its name in `new_names`."""

    def rename_all(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(new_names.get(name, name) for name in names)

    def rename_keys[T](values: Mapping[str, T]) -> dict[str, T]:
        return dict(zip(rename_all(values), values.values(), strict=True))

    reading = replace(
        spec.reading,
        types=rename_keys(spec.reading.types),
        column_missing=rename_keys(spec.reading.column_missing),
        keep_spellings=rename_all(spec.reading.keep_spellings),
        merge_spellings=rename_all(spec.reading.merge_spellings),
    )
    return spec.replace_fields(
        reading=reading,
        **{name: new_names.get(value := getattr(spec, name), value) for name in ("label", "group", "time", "weight")},
        parents=dict(zip(rename_all(spec.parents), rename_all(spec.parents.values()), strict=True)),
        ignore=rename_all(spec.ignore),
        use=rename_all(spec.use),
        kernel=rename_all(spec.kernel),
    )


def extend_priors(spec: TableSpec, dataset: Dataset) -> tuple[TableSpec, list[str]]:
    """Give each class that the spec's custom priors lack its observed frequency, and return a note that says so."""
    if isinstance(spec.priors, str) or spec.label is None or spec.label not in dataset:
        return spec, []
    classes, labels = dataset[spec.label].encode_classes()
    class_sizes = dict(zip(classes, np.bincount(labels, minlength=len(classes)).tolist(), strict=False))
    known_classes = [name for name in classes if name in spec.priors]
    new_classes = _remove_names(classes, spec.priors)
    if not known_classes or not new_classes:
        return spec, []
    known_row_count = sum(class_sizes[name] for name in known_classes)
    weight_per_row = sum(spec.priors[name] for name in known_classes) / max(known_row_count, 1)
    priors = spec.priors | {name: class_sizes[name] * weight_per_row for name in new_classes}
    note = f"Your priors are kept, and {format_names(new_classes, 3)} got its observed frequency."
    return spec.replace_fields(priors=priors), [note]


def _release_split_roles(spec: TableSpec, names: Sequence[str]) -> TableSpec:
    return spec.replace_fields(**{role.value: None for role in SPLIT_ROLES if getattr(spec, role) in names})


def _remove_dependencies(spec: TableSpec, names: Sequence[str]) -> TableSpec:
    parents = {child: parent for child, parent in spec.parents.items() if child not in names and parent not in names}
    return spec.replace_fields(parents=parents)


def _add_names(names: Iterable[str], new_names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*names, *new_names]))


def _remove_names(names: Iterable[str], removed_names: Iterable[str]) -> tuple[str, ...]:
    removed_names = set(removed_names)
    return tuple(name for name in names if name not in removed_names)
