import gzip
import json

import pytest
from numpy.testing import assert_allclose

from nbgui.digits.rasterization import normalize_strokes
from nbgui.digits.stroke_files import read_pen_file
from nbgui.errors import UserError
from tests.support.fuzzing import find_unexpected_errors
from tests.support.samples import make_unipen_text

SAMPLES = [
    {"label": 7, "writer": 12, "strokes": [[[10, 10], [50, 10], [30, 90]], []], "device": "tablet"},
    {"label": "+", "strokes": [[[0, 1], [2, 1]], [[1, 0], [1, 2]]]},
]
JSON_LINES = "".join(json.dumps(sample) + "\n" for sample in SAMPLES).encode()


@pytest.mark.parametrize(
    ("name", "content"), [("a.jsonl", JSON_LINES), ("A.JSONL.GZ", gzip.compress(JSON_LINES))], ids=["plain", "gzip"]
)
def test_json_samples_are_scaled_to_twenty_cells(write, name, content):
    seven, plus = read_pen_file(write(content, name))
    assert (seven.label, seven.writer, len(seven.strokes)) == ("7", "12", 1)
    assert (plus.label, plus.writer, len(plus.strokes)) == ("+", "", 2)
    assert_allclose(seven.strokes[0].points, [[0, 0], [10, 0], [5, 20]])


def test_unipen_y_axis_is_inverted(write):
    seven = read_pen_file(write(make_unipen_text(2)))[17]
    assert (seven.label, seven.writer) == ("7", "1")
    assert seven.strokes[0].points[:, 1].tolist() == [0, 0, 20]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"label": "1", "strokes": [[[0]]]}', r"damaged.*strokes\[0\]\[0\]"),
        ("a.jsonl", b'{"strokes": []}', "label"),
        ("a.jsonl", b"", "no pen strokes"),
        ("a.jsonl.gz", gzip.compress(JSON_LINES)[:30], "damaged"),
        ("a.tra", b'.SEGMENT "1"\n.PEN_DOWN\n4 x\n', "line 3: expected a point"),
        ("a.tra", b".PEN_DOWN\n", "line 1: expected a .SEGMENT"),
    ],
    ids=["point", "label", "empty", "truncated", "unipen point", "unipen segment"],
)
def test_invalid_file_raises(write, name, content, message):
    with pytest.raises(UserError, match=message):
        read_pen_file(write(content, name))


@pytest.mark.parametrize(
    ("name", "content"), [("pen", make_unipen_text(1).encode()), ("pen.jsonl", JSON_LINES)], ids=["unipen", "json"]
)
def test_corrupted_file_raises_only_user_errors(tmp_path, name, content):
    def render_samples(path):
        return [normalize_strokes(sample.strokes) for sample in read_pen_file(path)]

    assert find_unexpected_errors(tmp_path / name, content, render_samples) == {}
