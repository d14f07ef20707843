"""Parse Weka's ARFF format: declared types, quotes with backslash escapes, comments, sparse rows and row weights."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from nbgui.errors import UserError
from nbgui.tables.io.csv_parser import Dialect, Row
from nbgui.tables.io.layout import Layout
from nbgui.tables.io.limits import check_column_count
from nbgui.tables.naming import make_unique_names, quote_text
from nbgui.tables.read_options import DATE_ORDERS, ColumnSettings, ColumnType

MISSING_MARKER = "?"
LITERAL_QUESTION_MARK = "'?'"  # the cell for a quoted question mark, which is a value and not a missing one
WEIGHT_COLUMN_NAME = "weight"
_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_TOKEN_PATTERN = re.compile(rf"{_QUOTED}|%.*|[{{}},]|[^\s,{{}}%]+")
_ATTRIBUTE_PATTERN = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_DATA_PATTERN = re.compile(r"^[ \t]*@data\b", re.IGNORECASE | re.MULTILINE)
_WEIGHT_PATTERN = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_SETTINGS = {
    "numeric": ColumnSettings(ColumnType.NUMBER),
    "nominal": ColumnSettings(ColumnType.CATEGORY, (MISSING_MARKER,), merge_spellings=False),
    "string": ColumnSettings(None, (MISSING_MARKER,), merge_spellings=False, is_string=True),
    "date": ColumnSettings(ColumnType.DATE),
}


@dataclass(frozen=True)
class Attribute:
    """The declaration of one column."""

    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    values: tuple[str, ...] = ()  # of a nominal attribute
    date_order: str = ""  # of the letters d, m and y in the format of a date attribute


def has_complete_header(head: str) -> bool:
    """Return whether `head` reaches the @data line."""
    return bool(_DATA_PATTERN.search(head))


def parse_arff_header(head: str, *, reads_weights: bool) -> tuple[Layout, ArffRowParser]:
    """Parse the declarations. With `reads_weights`, the layout has a last column for the rows' weights."""
    attributes: list[Attribute] = []
    for line_number, line in enumerate(head.split("\n"), 1):
        if line.lstrip().lower().startswith("@attribute"):
            attributes.append(_parse_attribute(line.strip(), line_number))
        elif _DATA_PATTERN.match(line) and attributes:
            return _build_layout(attributes, line_number, reads_weights), ArffRowParser(attributes, reads_weights)
    raise UserError("This ARFF file has no @attribute lines followed by @data.")


def _parse_attribute(line: str, line_number: int) -> Attribute:
    if match := _ATTRIBUTE_PATTERN.match(line):
        name = _unquote_token(match[1])
        declaration = match[2].lower()
        if declaration.startswith("{"):
            tokens = _split_tokens(match[2])[1:-1]
            return Attribute(name, "nominal", tuple(_parse_values(tokens, splits_at_commas="," in declaration)))
        if declaration.startswith(("numeric", "real", "integer")):
            return Attribute(name, "numeric")
        if declaration.startswith("string"):
            return Attribute(name, "string")
        if declaration.startswith("date"):
            letters = dict.fromkeys(re.findall("[dMy]", match[2][len("date") :]))
            return Attribute(name, "date", date_order="".join(letters).lower())
    raise UserError(
        f"Line {line_number:,}: expected an attribute's name and a numeric, nominal, string or date type, "
        f"got {quote_text(line)}."
    )


def _build_layout(attributes: Sequence[Attribute], data_line_index: int, reads_weights: bool) -> Layout:
    check_column_count(len(attributes))
    header = tuple(attribute.name for attribute in attributes)
    names, notes = make_unique_names(header, len(header))
    settings = {index: _SETTINGS[attribute.kind] for index, attribute in enumerate(attributes)}
    if reads_weights:
        names, _ = make_unique_names([*names, WEIGHT_COLUMN_NAME], len(names) + 1)
        settings[len(attributes)] = _SETTINGS["numeric"]
    date_orders = [attribute.date_order for attribute in attributes if attribute.date_order in DATE_ORDERS]
    return Layout(
        Dialect(",", ""),
        names,
        header,
        header_row_count=1,
        data_line_index=data_line_index,
        line_cell_count=len(attributes),
        declared_settings=settings,
        declared_values={index: attribute.values for index, attribute in enumerate(attributes)},
        declared_date_order=next(iter(date_orders), None),
        label_index=_find_label_index(attributes),
        weight_index=len(attributes) if reads_weights else None,
        notes=tuple(notes),
    )


def _find_label_index(attributes: Sequence[Attribute]) -> int | None:
    """Choose the attribute called `class`, or else the last one, as Weka does."""
    indices = [index for index, attribute in enumerate(attributes) if attribute.name.lower().strip("@") == "class"]
    if indices:
        return indices[-1]
    return len(attributes) - 1 if attributes[-1].kind in ("nominal", "numeric") else None


class ArffRowParser:
    """Splits the lines after @data. With `reads_weights`, each row ends in its weight, which may be empty."""

    def __init__(self, attributes: Sequence[Attribute], reads_weights: bool) -> None:
        self._reads_weights = reads_weights
        # A sparse row omits zeros, and the zero of a nominal attribute is its first value.
        self._zero_row = [
            next(iter(attribute.values), "0" if attribute.kind == "numeric" else "") for attribute in attributes
        ]

    def parse_rows(self, text: str, first_line_number: int) -> Iterator[Row]:
        """Yield the rows of `text`."""
        attribute_count = len(self._zero_row)
        for line_number, line in enumerate(text.split("\n"), first_line_number):
            tokens, weight = _split_weight(_split_tokens(line), line_number)
            if not tokens:
                continue
            if tokens[0] == "{":
                row = self._parse_sparse_row(tokens, line_number)
            elif len(row := _parse_values(tokens, splits_at_commas=False)) != attribute_count:
                row = _parse_values(tokens, splits_at_commas=True)  # values with spaces, which should have quotes
            if len(row) != attribute_count:
                raise UserError(
                    f"Line {line_number:,} has {len(row)} values, but the file declares {attribute_count} attributes."
                )
            yield [*row, weight] if self._reads_weights else row

    def _parse_sparse_row(self, tokens: list[str], line_number: int) -> Row:
        row = list(self._zero_row)
        values = _parse_values(tokens[1:-1], splits_at_commas=False)
        indices = values[::2]
        are_valid = all(index.isdecimal() and len(index) < 9 and int(index) < len(row) for index in indices)
        if tokens[-1] != "}" or len(values) % 2 or not are_valid:
            raise UserError(f"Line {line_number:,}: expected pairs of an attribute's index and a value in “{{…}}”.")
        for index, value in zip(indices, values[1::2], strict=True):
            row[int(index)] = value
        return row


def _split_weight(tokens: list[str], line_number: int) -> tuple[list[str], str]:
    """Separate a final weight, such as {5}, from the tokens of a row."""
    if len(tokens) <= 3 or tokens[-3] != "{" or tokens[-1] != "}":
        return tokens, ""
    if not _WEIGHT_PATTERN.fullmatch(tokens[-2]):
        raise UserError(f"Line {line_number:,}: a weight must be a non-negative number, got {quote_text(tokens[-2])}.")
    return tokens[:-4] if tokens[-4] == "," else tokens[:-3], tokens[-2]


def _split_tokens(line: str) -> list[str]:
    tokens = _TOKEN_PATTERN.findall(line)
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _parse_values(tokens: Sequence[str], *, splits_at_commas: bool) -> Row:
    """Convert tokens to values. Whitespace separates values too, unless `splits_at_commas`."""
    if not splits_at_commas:
        return [_parse_value(token) for token in tokens if token != ","]
    word_lists: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            word_lists.append([])
        else:
            word_lists[-1].append(_parse_value(token))
    return [" ".join(words) for words in word_lists]


def _parse_value(token: str) -> str:
    return LITERAL_QUESTION_MARK if token in ("'?'", '"?"') else _unquote_token(token)


def _unquote_token(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])
