"""The keys under which read options and schemas are stored."""

import pytest

from nbgui.tables.dataset import Notation
from nbgui.tables.read_options import ColumnType, ReadOptions
from nbgui.tables.schema import Feature, Schema

RELEASED_KEYS = {
    Notation: "decimal thousands unit",
    Feature: "name type categories notation missing magnitude",
    Schema: "label classes features columns label_missing",
    ReadOptions: "separator header encoding sheet decimal skip_lines header_rows quote keep_rows short_rows missing "
    "column_missing types keep_spellings merge_spellings",
}


@pytest.mark.parametrize("record_type", RELEASED_KEYS)
def test_record_keeps_released_keys_in_order(record_type):
    expected = RELEASED_KEYS[record_type].split()
    assert list(record_type.__struct_encode_fields__[: len(expected)]) == expected


def test_column_types_keep_released_values():
    assert [ColumnType.NUMBER, ColumnType.CATEGORY, ColumnType.TEXT] == ["number", "category", "text"]
