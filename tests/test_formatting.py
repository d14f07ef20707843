import math

import pytest

from nbgui import formatting


@pytest.mark.parametrize(
    ("function_name", "arguments", "expected"),
    [
        ("format_fixed", (-0.004, 2, "+"), "0.00"),
        ("format_fixed", (-1.234, 2), "−1.23"),
        ("format_fixed", (2_500_000, 2, "+"), "+2.5e6"),
        ("format_fixed", (-math.inf, 2), "−∞"),
        ("format_number", (12345.6,), "12,346"),
        ("format_number", (0.000012345,), "1.234e−5"),
        ("format_power_of_ten", (3,), "1000"),
        ("format_power_of_ten", (4,), "1e4"),
        ("format_percent", (0.99999,), ">99.9%"),
        ("format_percent", (0.0,), "<0.1%"),
        ("format_percent", (0.5, 0), "50%"),
        ("format_exponential", (-1000 * math.log(10) + math.log(2),), "2.000e−1000"),
        ("format_exponential", (-20 * math.log(10) - 1e-9,), "1.000e−20"),
        ("format_exponential", (-math.inf,), "0"),
        ("format_count", (1, "class"), "1 class"),
        ("format_count", (1200, "class"), "1,200 classes"),
        ("format_count", (0, "row"), "0 rows"),
        ("round_up_limit", (41,), 60),
        ("round_up_limit", (40,), 40),
    ],
)
def test_format(function_name, arguments, expected):
    assert getattr(formatting, function_name)(*arguments) == expected


def test_natural_sort_key_orders_numbers_by_value_and_ignores_case():
    names = ["a2", "A10", "b", "B1"]
    assert sorted(["B1", "b", "A10", "a2"], key=formatting.get_natural_sort_key) == names
