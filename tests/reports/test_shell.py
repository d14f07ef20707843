import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgui.reports.shell import join_arguments


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("--label", "--label"),
        (r"C:\data\größe.csv", r"C:\data\größe.csv"),
        ("0.25", "0.25"),
        *((text, f"'{text}'") for text in (";", "a|b", "a&b", "<=50K=4", "$x", "a b", "a,b", "007", "@x", "--x=-1.5")),
        ("it's", "'it''s'"),
        ("it’s", "'it’’s'"),
    ],
)
def test_powershell_quoting(argument, expected):
    assert join_arguments(["nbgui", argument], platform="win32") == f"nbgui {expected}"


@given(st.lists(st.text(), min_size=1))
def test_posix_quoting_round_trips(arguments):
    assert shlex.split(join_arguments(arguments, platform="linux")) == arguments
