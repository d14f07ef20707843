"""Decode a file to UTF-8 in chunks, in the encoding that chardet detects where the file first stops being ASCII."""

import codecs
import re

lazy import chardet

from nbgui.errors import UserError
from nbgui.tables.read_options import ReadOptionRequiredError

# What spreadsheets save. With every encoding allowed, a few Spanish words pass for a Mac or DOS code page.
ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp932", "gb18030", "cp949", "big5"),
)
SAMPLE_BYTES = 20_000
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CONTROL_BYTES = bytes([*range(9), *range(14, 26), *range(28, 31)])
_NOT_TEXT_MESSAGE = "This is not a table: it holds binary data, not text."


class Decoder:
    """An incremental decoder. Unless it is given, `encoding` is None for as long as the data is ASCII."""

    def __init__(self, encoding: str | None) -> None:
        self.encoding = encoding and _resolve_encoding(encoding)
        self.has_bom = False
        self._is_at_start = True
        self._decoder: codecs.IncrementalDecoder | None = None

    @property
    def is_unicode(self) -> bool:
        """Whether the encoding is ASCII or a Unicode encoding, rather than a code page."""
        return self.encoding is None or self.encoding.startswith(("utf", "ascii"))

    def convert_to_utf8(self, data: bytes, *, is_final: bool) -> bytes:
        """Convert the next chunk of the file."""
        is_first = self._is_at_start
        self._is_at_start = False
        self.has_bom |= is_first and data.startswith(_BYTE_ORDER_MARKS)
        is_wide = is_first and data.count(0, 0, 100) > min(len(data), 100) / 4
        if self.encoding is None and (is_wide or not data.isascii()):
            sample = data[:SAMPLE_BYTES] if is_wide or self.has_bom else _sample_non_ascii_cells(data)
            self.encoding = chardet.detect(sample, include_encodings=ENCODINGS, compat_names=False)["encoding"]
            if self.encoding is None:
                raise UserError(_NOT_TEXT_MESSAGE)
        if self.encoding is not None:
            self._decoder = self._decoder or codecs.getincrementaldecoder(self.encoding)()
            try:
                data = self._decoder.decode(data, final=is_final).encode()
            except UnicodeError:
                message = f"Not all of the text is in the encoding {self.encoding}. Save it again as UTF-8."
                raise ReadOptionRequiredError(message, "encoding", ("cp1252", "utf-8")) from None
        if not is_first:
            return data
        start = data[:SAMPLE_BYTES]
        if len(start.translate(None, _CONTROL_BYTES)) < 0.95 * len(start):
            raise UserError(_NOT_TEXT_MESSAGE)
        return data.removeprefix(codecs.BOM_UTF8)


def _resolve_encoding(encoding: str) -> str:
    try:
        b"a\0a\0".decode(encoding, "replace")
    except LookupError, ValueError:
        raise UserError(f"encoding must be a known text encoding, such as utf-8 or cp1252, got {encoding!r}.") from None
    return codecs.lookup(encoding).name


def _sample_non_ascii_cells(data: bytes) -> bytes:
    """Join the distinct cells that are not ASCII. Digits and repeats would outweigh the few letters that matter."""
    cells: dict[bytes, None] = {}
    byte_count = 0
    for line in data.splitlines():
        for cell in () if line.isascii() else re.split(rb'[,;\t"]', line):
            if not cell.isascii() and cell not in cells:
                cells[cell] = None
                byte_count += len(cell)
        if byte_count > SAMPLE_BYTES:
            break
    return b" ".join(cells) + b"\n"
