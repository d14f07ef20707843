"""Recognize what single cells hold: numbers in any common spelling, missing values, dates and running text."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

MAX_MAGNITUDE = 1e100  # the squares of larger numbers could overflow
MAX_NUMBER_LENGTH = 64  # characters
OPPOSITE_MARKS = {".": ",", ",": "."}

MISSING_MARKERS = frozenset(
    {"?", "NA", "na", "N/A", "n/a", "N/a", "#N/A", "#NV", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "\\N"}
)
# These can be categories, so they mark missing values only among numbers. They are compared in lowercase.
NUMERIC_MISSING_MARKERS = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "..", "none", "missing", "n.a.", "unknown", *map(str.lower, MISSING_MARKERS)}
)
BLANK_CATEGORY = "(blank)"  # the category of the empty cells in a column that has only one other value

TEXT_SAMPLE_SIZE = 300
PHRASE_WORD_COUNT = 3  # the mean length from which cells can be running text
SENTENCE_WORD_COUNT = 6  # the mean length from which they are, even if capitalized or often repeated
MAX_FIXED_RESPONSE_COUNT = 20  # a survey question offers no more sentences than this

_UNIT_SIZES: tuple[dict[str, float], ...] = (
    {"mg": 1, "g": 1e3, "kg": 1e6},
    {"mm": 1, "cm": 10, "m": 1e3, "km": 1e6},
    {"ml": 1, "cl": 10, "dl": 100, "l": 1e3},
    {"ms": 1, "s": 1e3, "sec": 1e3, "min": 6e4, "h": 3.6e6, "hr": 3.6e6, "hour": 3.6e6},
    {"month": 1, "year": 12},
    {"‰": 1, "%": 10},
)
_MULTIPLIERS = {
    **dict.fromkeys(("k", "thousand"), 1e3),
    **dict.fromkeys(("m", "mn", "mio", "million"), 1e6),
    **dict.fromkeys(("b", "bn", "mrd", "billion"), 1e9),
    **dict.fromkeys(("t", "tn", "trillion"), 1e12),
}
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|(?:CHF|USD|EUR|GBP|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|Rs|Rp|Fr|kr)\.?)"
_MULTIPLIER_PATTERN = re.compile(rf"({_CURRENCY})?((?i:{'|'.join(_MULTIPLIERS)}))\.?([$€£¥₹₩₽₺₪฿])?")
_NUMBER_PATTERN = re.compile(
    rf"""'?(?P<open>\()?
    (?P<bound>[<>≤≥~≈]=?)?\ ?
    (?P<sign>[-+−–])?\ ?
    (?P<currency>{_CURRENCY})?\ ?
    (?P<late_sign>[-−–])?
    (?P<digits>\d(?:[\d.,'’ ]*\d)?\.?|[.,]\d+)
    (?P<exponent>[eE][-+−]?\d+)?
    (?:[.,][-–]{{1,2}}|(?P<trailing_minus>-))?  # 12,- is a price without cents
    (?P<space>\ )?
    (?P<unit>(?:[^\W\d_]|[$€£¥₹₩₽₺₪฿%‰°])(?:[^\W\d_]|[$€£/°.]){{0,11}}[23]?(?:(?<=sq)\ [a-z]{{1,2}})?)?
    (?(open)\))""",
    re.VERBOSE,
)
_PLAIN_NUMBER_PATTERN = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?")
_PLAIN_NUMBERS_PATTERN = re.compile(f"(?:{_PLAIN_NUMBER_PATTERN.pattern};)+")
_UNGROUPED_DIGITS_PATTERN = re.compile(r"(\d*)(?:([.,])(\d*))?")
_GROUPED_DIGITS_PATTERN = re.compile(r"([1-9]\d{0,2}([.,'’ ])(?:\d{2,3}\2)*\d{3})(?:(?!\2)([.,])(\d+))?")
_DATE_PATTERN = re.compile(
    r"(\d{1,4}([-/.])\s?\d{1,2}\2\s?\d{1,4}|\d{4}-\d\d|\d{1,2}:\d\d(:\d\d)?|\d{4}年\d{1,2}月(\d{1,2}日)?"
    r"|\d{1,2}\.?[ -][^\W\d_]{3,9}\.?[ ,-]+\d{2,4}|([a-z]{3,9},? )?[a-z]{3,9}\.? \d{1,2}(st|nd|rd|th)?,? \d{4}"
    r"|[a-z]{3} [a-z]{3} \d\d \d\d:\d\d:\d\d)([ T,].{0,24})?",
    re.IGNORECASE,
)
_BOUND_DIRECTIONS = {"<": "<", "≤": "<", ">": ">", "≥": ">", "~": "~", "≈": "~"}
_REGION_NAMES = {"emea", "apac", "apj", "latam", "anz", "mena", "europe", "asia", "afr"}
_YES_NO_WORDS = {"no", "si", "ja", "ok"}

# Scripts that put no spaces between words, with the usual number of characters in a word.
_UNSPACED_SCRIPTS = (
    (re.compile("[\u3040-\u30ff\u3400-\u9fff]"), 1.7),  # Chinese and Japanese
    (re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]"), 4.5),  # Thai, Lao, Tibetan, Burmese and Khmer
)
_WORD_PATTERN = re.compile(r"[^\W\d_]\S*")


class ParsedNumber(NamedTuple):
    """A number, and what its spelling shows about the notation of its column."""

    value: float  # with an ambiguous mark read as the decimal mark
    decimal: str = ""  # the mark that this spelling proves to be the decimal mark
    thousands: str = ""  # the mark that it proves to group digits
    ambiguous_mark: str = ""  # the mark in 1,234 or 1.234, which could be either
    unit: str = ""
    bound: str = ""  # "<", ">" or "~", as in <0.5
    is_code_like: bool = False  # as 3D, 2- and >50 are: as likely a label as an amount
    ledger_suffix: str = ""  # "DR" or "CR"

    def get_value(self, thousands: str) -> float:
        """Return the value in a column that groups digits with the mark `thousands`."""
        is_grouped = self.ambiguous_mark and self.ambiguous_mark == thousands
        return float(round(self.value * 1000)) if is_grouped else self.value


@lru_cache(maxsize=2**14)
def parse_number(cell: str) -> ParsedNumber | None:
    """Parse a cell such as `1.234,5`, `(3.20)`, `<0.5`, `7.9 kg` or `CHF 1'200`. Return None if it is no number."""
    if len(cell) > MAX_NUMBER_LENGTH:
        return None
    match = _NUMBER_PATTERN.fullmatch((cell if cell.isascii() else unicodedata.normalize("NFKC", cell)).strip())
    digits = match and _parse_digits(match["digits"], has_exponent=bool(match["exponent"]))
    if not match or not digits:
        return None
    text, decimal, thousands, ambiguous_mark = digits
    value = float(text + (match["exponent"] or "").replace("−", "-"))
    if abs(value) > MAX_MAGNITUDE:
        return None
    if match["open"] or match["late_sign"] or match["trailing_minus"] or match["sign"] not in (None, "+"):
        value = -value
    suffix = match["unit"] or ""
    if match["open"] and suffix.islower():
        return None  # parentheses make an amount negative, but (4 rows) is a remark
    ledger_suffix = ""
    if suffix.upper().removesuffix(".") in ("DR", "CR"):
        ledger_suffix = suffix[:2].upper()
        suffix = ""
    bound = _BOUND_DIRECTIONS[match["bound"][0]] if match["bound"] else ""
    is_code_like = bool(bound or match["trailing_minus"] or (suffix[:1].isalpha() and not match["space"]))
    unit = (match["currency"] or "") + suffix
    return ParsedNumber(value, decimal, thousands, ambiguous_mark, unit, bound, is_code_like, ledger_suffix)


def _parse_digits(text: str, *, has_exponent: bool) -> tuple[str, str, str, str] | None:
    """Return the digits in Python's syntax, and their decimal, thousands and ambiguous marks."""
    grouped_match = _GROUPED_DIGITS_PATTERN.fullmatch(text)
    if ungrouped_match := _UNGROUPED_DIGITS_PATTERN.fullmatch(text):
        integer, mark, fraction = ungrouped_match.groups("")
        if grouped_match and not has_exponent:
            return f"{integer}.{fraction}", "", "", mark
        return f"{integer}.{fraction}", mark if fraction else "", "", ""
    if grouped_match:
        integer, thousands, mark, fraction = grouped_match.groups("")
        decimal = mark or OPPOSITE_MARKS.get(thousands, "")
        return f"{integer.replace(thousands, '')}.{fraction}", decimal, thousands, ""
    return None


def split_multiplier(unit: str) -> tuple[str, float]:
    """Split a unit such as `K` or `$bn` into its currency and its multiplier. Any other unit has the multiplier 1."""
    if match := _MULTIPLIER_PATTERN.fullmatch(unit):
        return match[1] or match[3] or "", _MULTIPLIERS[match[2].lower()]
    return unit, 1.0


@lru_cache(maxsize=2**10)
def get_unit_factor(unit: str, target_unit: str, *, is_abbreviated: bool) -> float | None:
    """Return the factor that converts a number in `unit` to `target_unit`, or None if there is none.

    A number without a unit is already in `target_unit`. A suffix such as `m` is a multiplier only after a currency,
    or in a column that `is_abbreviated`.
    """
    if unit in ("", target_unit):
        return 1.0
    currency, multiplier = split_multiplier(unit)
    if multiplier != 1 and (currency or is_abbreviated) and currency in ("", target_unit):
        return multiplier
    unit = _normalize_unit(unit)
    target_unit = _normalize_unit(target_unit)
    if unit == target_unit:
        return 1.0
    factors = (sizes[unit] / sizes[target_unit] for sizes in _UNIT_SIZES if unit in sizes and target_unit in sizes)
    return next(factors, None)


def _normalize_unit(unit: str) -> str:
    unit = unit.lower().removesuffix(".")
    return unit.removesuffix("s") if len(unit) > 2 else unit


def is_number(cell: str) -> bool:
    """Return whether `cell` spells a number."""
    return bool(_PLAIN_NUMBER_PATTERN.fullmatch(cell)) or parse_number(cell) is not None


def are_plain_numbers(cells: Sequence[str]) -> bool:
    """Return whether every cell is a number such as -1.5. One search is faster than `is_number` on each."""
    text = ";".join(cells) + ";"
    return text.count(";") == len(cells) and bool(_PLAIN_NUMBERS_PATTERN.fullmatch(text))


def is_missing_number(cell: str) -> bool:
    """Return whether `cell` marks a missing value in a numeric column."""
    return cell.strip().lower() in NUMERIC_MISSING_MARKERS


def is_word(cell: str) -> bool:
    """Return whether `cell` is neither a number nor a missing value."""
    return not is_missing_number(cell) and not is_number(cell)


def find_na_code(values: Collection[str]) -> str | None:
    """Return the column's spelling of NA if it stands beside codes such as EU and AS: North America, or Namibia."""
    na_code = next((code for code in ("NA", "na") if code in values), None)
    if na_code is None:
        return None
    other_values = {value for value in values if value and value not in MISSING_MARKERS}
    lowercase_values = {value.lower() for value in other_values}
    code_pattern = "[A-Z]{2}" if na_code == "NA" else "[a-z]{2}"
    codes = {value.lower() for value in other_values if re.fullmatch(code_pattern, value)}
    has_north_america = any("america" in value and "north" in value for value in lowercase_values)
    has_regions = bool(lowercase_values & _REGION_NAMES) and not has_north_america
    has_codes = len(codes) >= len(other_values) / 2 and bool(codes - _YES_NO_WORDS)
    return na_code if has_regions or has_codes else None


def is_date(cell: str) -> bool:
    """Return whether `cell` has the form of a date, a time of day or both."""
    return len(cell) <= MAX_NUMBER_LENGTH and bool(_DATE_PATTERN.fullmatch(cell))


def are_dates(sample: Sequence[str]) -> bool:
    """Return whether most cells of `sample` have the form of a date or a time of day."""
    return sum(map(is_date, sample)) > 0.8 * len(sample)


def is_free_text(sample: Sequence[str], distinct_count: int, cell_count: int) -> bool:
    """Return whether a column is better read as words than as categories, given a `sample` of its distinct cells."""
    word_count = compute_mean_word_count(sample)
    if distinct_count > MAX_FIXED_RESPONSE_COUNT:
        is_text = word_count >= SENTENCE_WORD_COUNT or (word_count >= 1.5 and distinct_count > cell_count / 2)
    else:
        is_text = word_count >= PHRASE_WORD_COUNT and distinct_count > max(0.8 * cell_count, 3)
    return is_text and not are_dates(sample)


def is_running_text(sample: Sequence[str]) -> bool:
    """Return whether free text consists of sentences, rather than of names or addresses."""
    word_count = compute_mean_word_count(sample)
    return word_count >= SENTENCE_WORD_COUNT or (word_count >= PHRASE_WORD_COUNT and not _are_capitalized(sample))


def compute_mean_word_count(sample: Sequence[str]) -> float:
    """Estimate the mean number of words in the cells of `sample`, in any script."""
    return sum(_count_words(cell[:500]) for cell in sample) / max(len(sample), 1)


def _count_words(cell: str) -> float:
    spaced_count = len(_WORD_PATTERN.findall(cell))
    if cell.isascii():
        return spaced_count
    return max(spaced_count, sum(len(script.findall(cell)) / length for script, length in _UNSPACED_SCRIPTS))


def _are_capitalized(sample: Sequence[str]) -> bool:
    if compute_mean_word_count(sample) > PHRASE_WORD_COUNT + 1 and all(cell.isupper() for cell in sample):
        return False  # as on a bank statement
    initials = [word[0] for cell in sample for word in _WORD_PATTERN.findall(cell)]
    return sum(map(str.isupper, initials)) > 0.75 * len(initials)
