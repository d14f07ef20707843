"""Number formats, name order and class colors that the window, the commands and the reports share."""

import math
import re
import unicodedata

# Eight of M. Petroff's ten colors, which stay distinct under common color vision deficiencies (arXiv:2107.02270).
# A pink and a lilac replace his two grays, because gray marks the classes that were not predicted.
CLASS_COLORS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#cc5588", "#832db6"),
    *("#a96b59", "#e76300", "#b9ac70", "#9966ff", "#92dadd"),
)


def format_fixed(value: float, decimals: int, sign: str = "") -> str:
    """Format `value` with `decimals` decimals, or with an exponent from a million. `sign` may be "+"."""
    if math.isinf(value):
        return f"{sign}∞" if value > 0 else "−∞"
    value = round(value, decimals) + 0.0  # adding zero turns -0.0 into 0.0
    if value == 0:
        sign = ""
    return _typeset_number(f"{value:{sign}.1e}" if abs(value) >= 1e6 else f"{value:{sign}.{decimals}f}")


def format_number(value: float) -> str:
    """Format `value` with four significant digits, or as an integer from a thousand to a million."""
    return _typeset_number(f"{value:,.0f}" if 1000 <= abs(value) <= 1e6 else f"{value + 0.0:.4g}")


def format_power_of_ten(power: int) -> str:
    """Format 10 ** `power`, with an exponent above a thousand."""
    return str(10**power) if power <= 3 else f"1e{power}"


def _typeset_number(number: str) -> str:
    """Replace hyphens with minus signs, and strip the exponent's plus sign and leading zeros."""
    number = number.replace("-", "−")
    return re.sub(r"e\+?(−?)0*", r"e\1", number) if "e" in number else number


def format_percent(fraction: float, decimals: int = 1) -> str:
    """Format a probability as a percentage that is never rounded to 0% or 100%."""
    resolution = 10**-decimals
    if fraction * 100 > 100 - resolution:
        return f">{100 - resolution:.{decimals}f}%"
    return f"<{resolution:g}%" if fraction * 100 < resolution else f"{fraction:.{decimals}%}"


def format_exponential(log_value: float) -> str:
    """Format exp(`log_value`), even where a float would overflow or underflow."""
    if -9 < log_value < 9 or log_value == -math.inf:
        return f"{math.exp(log_value):.4g}"
    if abs(log_value) > 1e9:
        return f"exp({format_fixed(log_value, 0)})"
    exponent, log_mantissa = divmod(log_value / math.log(10), 1)
    mantissa, carry = f"{10**log_mantissa:.3e}".split("e")
    return f"{mantissa}e{int(exponent) + int(carry)}".replace("-", "−")


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by `noun`, in the plural unless `count` is 1."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith('s') else 's'}"


def round_up_limit(value: float) -> float:
    """Round a positive `value` up to 1, 2, 3, 4, 6 or 8 times a power of ten, for an axis limit that seldom changes."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * power >= value)


def fold_text(text: str) -> str:
    """Return a key that is equal for texts that differ only in case, spaces, Unicode form or a final period."""
    text = " ".join(unicodedata.normalize("NFKC", text).split()).casefold()
    return text.removesuffix(".") if text[-2:-1].isalpha() else text


def get_natural_sort_key(text: str) -> tuple[str, str]:
    """Return a sort key that ignores case and puts "2" before "10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), fold_text(text)), text
