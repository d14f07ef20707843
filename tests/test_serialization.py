import pytest

from nbgui.errors import UserError
from nbgui.serialization import Count, Record, get_format_version, validate_content


class Example(Record, frozen=True):
    rows: list[Count]


def test_get_format_version_rejects_newer_version():
    assert get_format_version("a.json", {"format": "nbgui example", "version": 1}, "nbgui example", 2) == 1
    with pytest.raises(UserError, match="newer nbgui, in format 3"):
        get_format_version("a.json", {"format": "nbgui example", "version": 3}, "nbgui example", 2)


@pytest.mark.parametrize("content", [[], {}, {"format": "other", "version": 1}])
def test_get_format_version_rejects_other_format(content):
    with pytest.raises(UserError, match="not an nbgui example"):
        get_format_version("a.json", content, "nbgui example", 2)


@pytest.mark.parametrize(("content", "field"), [({"rows": [1, -2]}, r"rows\[1\]"), ({"rows": [], "rowz": 1}, "rowz")])
def test_validate_content_names_invalid_field(content, field):
    with pytest.raises(UserError, match=f"a.json is damaged: .*{field}"):
        validate_content("a.json", content, Example)
