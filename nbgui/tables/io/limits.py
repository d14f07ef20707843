"""The size limits of a table."""

from nbgui.errors import UserError

MAX_FILE_BYTES = 4 * 2**30
MAX_COLUMN_COUNT = 10_000
MAX_SHEET_CELL_COUNT = 50_000_000
MAX_LINE_BYTES = 16 * 2**20  # also limits a quoted cell


def check_byte_count(byte_count: int) -> None:
    """Raise `UserError` if a file's uncompressed size exceeds the limit."""
    if byte_count > MAX_FILE_BYTES:
        raise UserError(f"The file holds more than {MAX_FILE_BYTES / 2**30:g} GiB, the limit for a table.")


def check_column_count(column_count: int) -> None:
    """Raise `UserError` if `column_count` exceeds the limit."""
    if column_count > MAX_COLUMN_COUNT:
        raise UserError(f"The table has more than {MAX_COLUMN_COUNT:,} columns, which is the limit.")


def check_line_length(byte_count: int) -> None:
    """Raise `UserError` if the length of a line exceeds the limit."""
    if byte_count > MAX_LINE_BYTES:
        raise UserError(f"There is a line of over {MAX_LINE_BYTES >> 20} MiB, so this is not a table.")


def check_sheet_size(cell_count: int) -> None:
    """Raise `UserError` if the area of a worksheet exceeds the limit."""
    if cell_count > MAX_SHEET_CELL_COUNT:
        raise UserError(f"A sheet spans over {MAX_SHEET_CELL_COUNT:,} cells, which is the limit. Save it as CSV.")
