"""Read labeled pen strokes from UNIPEN and JSON Lines files."""

import gzip
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from nbgui.digits.rasterization import DIGIT_BOX_SIZE, Stroke, Strokes
from nbgui.errors import UserError
from nbgui.serialization import make_corrupt_file_error

SEGMENT_PATTERN = re.compile(r'\.SEGMENT.*"(\d)"')
WRITER_PATTERN = re.compile(r"\.COMMENT\s+\d\s+(\d+)\s")
POINT_PATTERN = re.compile(r"\s*(-?\d{1,9})\s+(-?\d{1,9})\b")

Coordinate = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]


@dataclass(frozen=True)
class PenSample:
    """A labeled drawing."""

    label: str  # a digit, a number or a sign
    writer: str  # empty if the file does not name one
    strokes: Strokes


class _RawSample(msgspec.Struct):
    """A sample in the file's own units, with y growing downwards. Field names are the keys of a JSON line."""

    label: str | int
    strokes: list[list[tuple[Coordinate, Coordinate]]]
    writer: str | int = ""


def read_pen_file(path: Path) -> list[PenSample]:
    """Read a .jsonl or .jsonl.gz file, or otherwise a UNIPEN file. Each sample's longer side is scaled to 20 cells."""
    is_json = path.name.lower().endswith((".jsonl", ".jsonl.gz"))
    samples = [
        PenSample(str(sample.label), str(sample.writer), _scale_strokes(sample))
        for sample in (_read_json_lines(path) if is_json else _read_unipen(path))
        if any(sample.strokes)
    ]
    if not samples:
        raise UserError(f"{path.name} holds no pen strokes in UNIPEN format or as JSON Lines.")
    return samples


def _read_json_lines(path: Path) -> list[_RawSample]:
    content = path.read_bytes()
    try:
        if path.suffix.lower() == ".gz":
            content = gzip.decompress(content)
        return msgspec.json.Decoder(_RawSample).decode_lines(content)
    except (msgspec.DecodeError, UnicodeError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise make_corrupt_file_error(path.name, error) from None


def _read_unipen(path: Path) -> list[_RawSample]:
    """Read a file with one digit per segment and y growing upwards, such as pendigits-orig.tra."""
    samples: list[_RawSample] = []
    is_pen_down = False
    for line_number, raw_line in enumerate(path.read_text("utf-8-sig", "replace").upper().splitlines(), 1):
        line = raw_line.lstrip()
        if line.startswith("."):
            is_pen_down = line.startswith(".PEN_DOWN") or (is_pen_down and line.startswith(".DT"))
            if segment := SEGMENT_PATTERN.match(line):
                samples.append(_RawSample(segment[1], []))
            elif line.startswith(".SEGMENT") or (is_pen_down and not samples):
                raise UserError(f'{path.name}, line {line_number}: expected a .SEGMENT with a digit such as "7".')
            elif line.startswith(".PEN_DOWN"):
                samples[-1].strokes.append([])
            elif samples and (writer := WRITER_PATTERN.match(line)):
                samples[-1].writer = writer[1]
        elif is_pen_down and line:
            if not (point := POINT_PATTERN.match(line)):
                raise UserError(f"{path.name}, line {line_number}: expected a point's x and y.")
            samples[-1].strokes[-1].append((int(point[1]), -int(point[2])))
    return samples


def _scale_strokes(sample: _RawSample) -> Strokes:
    paths = [np.array(path, float) for path in sample.strokes if path]
    points = np.concatenate(paths)
    size = max(float(np.ptp(points, axis=0).max()), 1.0)
    return [Stroke((path - points.min(axis=0)) * (DIGIT_BOX_SIZE / size)) for path in paths]
