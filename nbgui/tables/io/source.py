"""Open a path or standard input, recognize its format, and stream a text file as UTF-8 lines."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Collection, Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast
lazy import tempfile

from nbgui.errors import UserError
from nbgui.progress import ProgressCallback
from nbgui.tables.io import limits
from nbgui.tables.io.decoding import Decoder
from nbgui.tables.read_options import STANDARD_STREAM, ReadOptions, validate_read_options
lazy from nbgui.tables.io.excel import Sheet, read_sheet
lazy from nbgui.tables.io.frame_formats import FrameSource, read_frame, read_text_directory

BLOCK_BYTES = 2**20
SIGNATURE_BYTES = 128
GZIP_SIGNATURE = b"\x1f\x8b"
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, and Excel before 2007
_FRAME_FORMATS = {
    rb"PAR1\x15": "Parquet",
    rb'(\xef\xbb\xbf)?\s*\{[ \t]*"': "JSON Lines",
    rb"(\xef\xbb\xbf)?\s*\[\s*\{": "JSON",
    rb"\$FL[23]": "SPSS",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00": "Stata",
}
_UNSUPPORTED_FORMATS = {
    rb'(\xef\xbb\xbf)?\s*(\[\s*[{\[]|{\s*")': "JSON other than a list of records",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)": "HTML or XML",
    rb"%PDF-": "a PDF document",
    rb"SQLite format": "a database",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd": "an archive other than gzip",
}


class TextSource:
    """A plain or gzipped text file, as chunks of UTF-8 lines. `sheet` is the worksheet that the text represents."""

    def __init__(self, file: IO[bytes], encoding: str | None, sheet: Sheet | None = None) -> None:
        self.sheet = sheet
        self.decoder = Decoder(encoding)
        self._file = file  # its position gives the progress
        self._file_size = file.seek(0, os.SEEK_END)
        limits.check_byte_count(self._file_size)
        is_compressed = _peek_start(file).startswith(GZIP_SIGNATURE)
        self._stream = gzip.GzipFile(fileobj=file, mode="rb") if is_compressed else file
        self._is_size_known = not is_compressed
        self._buffer = b""  # decoded, but not yet returned
        self._lookahead = b""  # the next byte, which shows that the file continues
        self._read_byte_count = 0
        self._is_exhausted = False

    @property
    def is_finished(self) -> bool:
        """Whether every line has been returned."""
        return self._is_exhausted and not self._buffer

    @property
    def fraction_read(self) -> float:
        """The fraction of the file that has been read."""
        return self._file.tell() / max(self._file_size, 1)

    def read_lines(self, byte_count: int) -> bytes:
        """Return whole lines of about `byte_count` bytes, each ending in a line feed. The end of the file is empty."""
        while True:
            data = self._buffer + self._read_block(byte_count)
            if self._is_exhausted:
                self._buffer = b""
                data = _normalize_line_ends(data.rstrip(b"\x1a"))  # DOS ended files with Ctrl-Z
                if data.endswith(b"\n") and not data.endswith(b"\n\n") and len(data) > 1:
                    return data  # spares two copies
                data = data.rstrip(b"\n")  # final blank lines are not rows, even in a single column
                return data + b"\n" if data else b""
            # A final carriage return may be half of a line end.
            end = (data.rfind(b"\n") + 1) or (data.rfind(b"\r", 0, -1) + 1)
            self._buffer = data[end:]
            limits.check_line_length(len(self._buffer))
            if end:
                return _normalize_line_ends(data[:end])
            byte_count = max(byte_count, len(data))

    def _read_block(self, byte_count: int) -> bytes:
        if self._is_exhausted:
            return b""
        with _translate_gzip_errors():
            data = b"".join((self._lookahead, self._stream.read(byte_count), self._stream.readline(byte_count)))
            self._lookahead = self._stream.read(1)
        self._is_exhausted = not self._lookahead
        self._read_byte_count += len(data)
        limits.check_byte_count(self._read_byte_count)
        return self.decoder.convert_to_utf8(data, is_final=self._is_exhausted)

    def check_uncompressed_size(self, progress: ProgressCallback) -> None:
        """Measure a gzipped file that appears to approach the size limit, to refuse it before it fills the memory."""
        fraction = self.fraction_read
        if self._is_size_known or self._read_byte_count <= limits.MAX_FILE_BYTES * fraction / 2:
            return
        self._is_size_known = True
        position = self._file.tell()
        self._file.seek(0)
        with _translate_gzip_errors(), gzip.GzipFile(fileobj=self._file, mode="rb") as stream:
            while stream.read(BLOCK_BYTES):
                limits.check_byte_count(stream.tell())
                progress(fraction)
        self._file.seek(position)


def get_display_name(path: Path) -> str:
    """Return the name of `path` for messages."""
    return "Standard input" if path == STANDARD_STREAM else path.name or path.resolve().name


@contextmanager
def open_source(
    path: Path, options: ReadOptions, expected_names: Collection[str] = ()
) -> Generator[TextSource | FrameSource]:
    """Open a table by its content. Every `UserError` inside the context gets the file's name as a prefix.

    In a workbook, a sheet that has the `expected_names` is preferred.
    """
    validate_read_options(options)
    try:
        with ExitStack() as stack:
            if path != STANDARD_STREAM and path.is_dir():
                yield read_text_directory(path, options.encoding)
                return
            file: IO[bytes] = sys.stdin.buffer if path == STANDARD_STREAM else stack.enter_context(path.open("rb"))
            if path == STANDARD_STREAM or not path.is_file():
                file = _spool_stream(file, stack.enter_context(tempfile.TemporaryFile()))
            yield _open_by_signature(file, options, expected_names, stack)
    except UserError as error:
        error.args = (f"{get_display_name(path)}: {error}",)
        raise


def _open_by_signature(
    file: IO[bytes], options: ReadOptions, expected_names: Collection[str], stack: ExitStack
) -> TextSource | FrameSource:
    signature = _peek_start(file)
    if signature.startswith(WORKBOOK_SIGNATURES):
        sheet = read_sheet(file, options.sheet, expected_names)
        return TextSource(io.BytesIO(sheet.text), "utf-8", sheet)
    stream = file
    with _translate_gzip_errors():
        if signature.startswith(GZIP_SIGNATURE):
            stream = cast("IO[bytes]", gzip.GzipFile(fileobj=file, mode="rb"))
            signature = _peek_start(stream)
        for pattern, format_name in _FRAME_FORMATS.items():
            if re.match(pattern, signature):
                if stream is not file:
                    file = _spool_stream(stream, stack.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
                limits.check_byte_count(file.seek(0, os.SEEK_END))
                file.seek(0)
                return read_frame(file, format_name, options.encoding)
    for pattern, description in _UNSUPPORTED_FORMATS.items():
        if re.match(pattern, signature):
            raise UserError(f"This is {description}, which cannot be read as a table. Save it as CSV.")
    return TextSource(file, options.encoding)


def _spool_stream(stream: IO[bytes], file: IO[bytes]) -> IO[bytes]:
    """Copy a stream that cannot seek to `file`, and return `file`."""
    while block := stream.read(BLOCK_BYTES):
        file.write(block)
        limits.check_byte_count(file.tell())
    return file


def _peek_start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(SIGNATURE_BYTES)
    file.seek(0)
    return start


def _normalize_line_ends(data: bytes) -> bytes:
    """Convert every line end to a line feed, and remove the NUL bytes that fixed-width exports leave."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
    if b"\r" in data:
        data = data.replace(b"\r", b"\n")
    return data.replace(b"\0", b"") if b"\0" in data else data


@contextmanager
def _translate_gzip_errors() -> Generator[None]:
    try:
        yield
    except EOFError, zlib.error, gzip.BadGzipFile:
        raise UserError("The file is damaged or cut short: it cannot be decompressed.") from None
