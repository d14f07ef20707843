"""The layout of a text table, and the hints with which a model's schema helps to detect it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nbgui.formatting import fold_text
from nbgui.tables.io.cell_parser import is_word
from nbgui.tables.io.csv_parser import Dialect
from nbgui.tables.naming import normalize_name
from nbgui.tables.read_options import ColumnSettings


@dataclass(frozen=True)
class Layout:
    """The dialect and the columns of a text table, and the line on which its rows begin.

    The declarations of an ARFF or Orange header are keyed by column index.
    """

    dialect: Dialect
    names: tuple[str, ...]  # a distinct name for each column
    header: tuple[str, ...] = ()  # the names as written; empty if there is no header
    skipped_line_count: int = 0  # above the header
    header_row_count: int = 0
    data_line_index: int = 0  # the number of lines before the first row
    line_cell_count: int = 0  # on a usual line, which may have one empty last cell more or less than the header
    allows_short_rows: bool = False  # rows omit their empty last cells
    declares_separator: bool = False  # in a first line such as `sep=;`
    declared_settings: Mapping[int, ColumnSettings] = field(default_factory=dict)
    declared_values: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    declared_date_order: str | None = None
    label_index: int | None = None
    weight_index: int | None = None
    ignore_reasons: Mapping[int, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def column_count(self) -> int:
        """The number of columns."""
        return len(self.names)

    def is_named(self, column_index: int) -> bool:
        """Return whether the header has a name for the column."""
        return column_index < len(self.header) and bool(self.header[column_index].strip())


@dataclass(frozen=True)
class SchemaHints:
    """What a model's schema predicts about a file to classify."""

    input_names: tuple[str, ...]  # the columns that the model needs
    column_names: tuple[str, ...]  # all the columns of the training table
    values: tuple[str, ...]  # its classes and categories
    is_text: bool  # the cells of the first input column can hold any separator
    has_commas: bool  # the numbers of the first input column were written with commas

    @cached_property
    def _normalized_names(self) -> set[str]:
        return set(map(normalize_name, {*self.column_names, *self.input_names}))

    @cached_property
    def _folded_values(self) -> set[str]:
        return {fold_text(value) for value in self.values if is_word(value)}

    def is_header(self, row: Sequence[str]) -> bool:
        """Return whether `row` has all the input names, or consists mostly of column names."""
        cells = [cell for cell in row if cell.strip()]
        if set(self.input_names) <= set(cells):
            return True
        name_count = sum(
            is_word(cell) and normalize_name(cell) in self._normalized_names and not self.is_known_value(cell)
            for cell in cells
        )
        return name_count > min(len(self.input_names), len(cells)) / 2

    def is_known_value(self, cell: str) -> bool:
        """Return whether `cell` is a word that the training table had as a class or a category."""
        return fold_text(cell) in self._folded_values
