"""Orange's headers: rows of types and flags below the names, or flags before them, as in `cD#species`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from nbgui.tables.io.csv_parser import ParsedRow, Row
from nbgui.tables.io.layout import Layout
from nbgui.tables.naming import make_unique_names
from nbgui.tables.read_options import ColumnSettings, ColumnType

ORANGE_SUFFIX = ".tab"
MISSING_MARKERS = ("?", "~", ".", "NA", "nan")
_TYPE_LETTERS = {
    **dict.fromkeys(("c", "continuous", "numeric"), "C"),
    **dict.fromkeys(("d", "discrete", "categorical"), "D"),
    **dict.fromkeys(("s", "string", "text"), "S"),
    **dict.fromkeys(("t", "time"), "T"),
}
_ROLE_LETTERS = {"class": "c", "c": "c", "meta": "m", "m": "m", "ignore": "i", "i": "i", "weight": "w", "w": "w"}
_PREFIX_PATTERN = re.compile(r"([cmiw]?[CDST]|[CDST]?[cmiw])#([^\s_].*)")
_SETTINGS = {
    "C": ColumnSettings(ColumnType.NUMBER, MISSING_MARKERS),
    "D": ColumnSettings(ColumnType.CATEGORY, MISSING_MARKERS, merge_spellings=False),
    "S": ColumnSettings(ColumnType.TEXT, MISSING_MARKERS),
    "T": ColumnSettings(ColumnType.DATE, MISSING_MARKERS),
}
_IGNORE_REASONS = {
    "S": "the file marks it as a string, which Orange treats as meta",
    "m": "the file marks it as meta",
    "i": "the file marks it to be ignored",
}


def count_orange_header_rows(rows: Sequence[ParsedRow]) -> int:
    """Return how many of the first nonempty `rows` belong to Orange's header of three lines, or 0 if there is none."""
    types, flags = _get_types_and_flags(rows)
    row_count = 1 + sum(row.line_number - rows[0].line_number in (1, 2) for row in rows[1:3])
    if not all(map(_is_type_cell, types)) or not all(map(_is_flag_cell, flags)) or row_count == len(rows):
        return 0
    has_types = any(cell in _TYPE_LETTERS for cell in types)
    has_roles = any({"class", "meta", "ignore"} & set(cell.split()) for cell in flags)
    is_data_similar = all(cell in _TYPE_LETTERS or cell in _ROLE_LETTERS for cell in rows[row_count].cells)
    return row_count if (has_types or has_roles) and not is_data_similar and len(rows[0].cells) > 1 else 0


def apply_orange_header(layout: Layout, header_rows: Sequence[ParsedRow]) -> Layout:
    """Add the declarations of a header of three lines to `layout`."""
    types, flags = _get_types_and_flags(header_rows)
    letters = [
        (_TYPE_LETTERS.get(type_cell, "D") if type_cell else "")
        + "".join(_ROLE_LETTERS.get(word, "") for word in flag_cell.split())
        for type_cell, flag_cell in zip_longest(types, flags, fillvalue="")
    ]
    layout = replace(layout, data_line_index=header_rows[0].line_number + 2, allows_short_rows=True)
    return _apply_letters(layout, letters[: layout.column_count])


def apply_orange_prefixes(layout: Layout, *, has_orange_suffix: bool) -> Layout:
    """Add the declarations in the prefixes of the names to `layout`, if Orange wrote the file.

    In any other file, a name such as `C#skill` is just a name. Orange's own have the suffix `.tab`, a prefix with both
    a role and a type, or a class prefix that stands first, last or beside another prefix.
    """
    matches = [_PREFIX_PATTERN.fullmatch(cell) for cell in layout.header]
    prefixes = {match[1] for match in matches if match}
    has_outer_class = any(match and match[1] == "c" for match in (matches[0], matches[-1]))
    has_flags = has_outer_class or any(len(prefix) > 1 for prefix in prefixes) or {"c"} < prefixes - {"C"}
    if not prefixes or not (has_orange_suffix or has_flags):
        return layout
    header = [match[2] if match else cell for match, cell in zip(matches, layout.header, strict=True)]
    names, _ = make_unique_names(header, layout.column_count)
    return _apply_letters(replace(layout, names=names), [match[1] if match else "" for match in matches])


def _get_types_and_flags(rows: Sequence[ParsedRow]) -> tuple[Row, Row]:
    rows_by_offset = {row.line_number - rows[0].line_number: row.cells for row in rows[:3]}
    return rows_by_offset.get(1, []), rows_by_offset.get(2, [])


def _is_type_cell(cell: str) -> bool:
    return not cell or cell in _TYPE_LETTERS or " " in cell  # a list of values


def _is_flag_cell(cell: str) -> bool:
    return all(word in _ROLE_LETTERS or "=" in word for word in re.split(r"(?<!\\) +", cell) if word)


def _apply_letters(layout: Layout, letters: Sequence[str]) -> Layout:
    """Apply each column's type and role, given as the letters of a prefix."""
    settings = dict.fromkeys(range(layout.column_count), ColumnSettings(missing_markers=MISSING_MARKERS))
    reasons = {}
    for index, column_letters in enumerate(letters):
        for letter in sorted(column_letters):  # the type sorts first, so a role's reason replaces the type's
            if letter in _SETTINGS:
                settings[index] = _SETTINGS[letter]
            if letter in _IGNORE_REASONS:
                reasons[index] = _IGNORE_REASONS[letter]
    class_indices = [index for index, column_letters in enumerate(letters) if "c" in column_letters]
    weight_indices = [index for index, column_letters in enumerate(letters) if "w" in column_letters]
    reasons |= dict.fromkeys(class_indices[1:], "the file marks it as a further class")
    reasons |= dict.fromkeys(weight_indices[1:], "the file marks it as a further weight")
    if weight_indices:
        settings[weight_indices[0]] = _SETTINGS["C"]
    return replace(
        layout,
        declared_settings=settings,
        label_index=next(iter(class_indices), None),
        weight_index=next(iter(weight_indices), None),
        ignore_reasons=reasons,
    )
