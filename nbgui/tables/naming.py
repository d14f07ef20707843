"""Format, normalize and match the names of columns and categories."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from nbgui.formatting import fold_text

MAX_QUOTE_LENGTH = 60


def quote_text(text: str) -> str:
    """Put `text` in quotation marks, on one line and truncated to `MAX_QUOTE_LENGTH` characters."""
    text = " ".join(text.split())
    return f"“{text}”" if len(text) <= MAX_QUOTE_LENGTH else f"“{text[: MAX_QUOTE_LENGTH - 1]}…”"


def format_names(names: Sequence[str], max_count: int = 8) -> str:
    """List the first `max_count` names in quotation marks, followed by the number of the others."""
    return append_remainder_count(", ".join(map(quote_text, names[:max_count])), len(names) - max_count)


def append_remainder_count(text: str, remainder_count: int) -> str:
    """Append "and N more" to `text` if `remainder_count` is positive."""
    return f"{text} and {remainder_count:,} more" if remainder_count > 0 else text


def format_shortest(number: float) -> str:
    """Format `number` with the fewest digits that identify it."""
    return repr(float(number) + 0.0).removesuffix(".0")


def normalize_name(name: str) -> str:
    """Fold `name` and remove its punctuation, so that `Leaf Width` equals `leaf_width`.

    Comparison signs and a final sign are kept: `age<50` differs from `age>50`, and `CD4+` from `CD4-`.
    """
    return re.sub(r"(?![+-]$|[<>≤≥])[\W_]", "", fold_text(name)) or name


def split_name(name: str) -> tuple[str, ...]:
    """Split a name such as `PassengerId`, `loan_status` or `Play Tennis?` into lowercase words."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W\d_]+|#", spaced_name.casefold()))


def match_names(requested_names: Iterable[str], available_names: Sequence[str]) -> dict[str, str]:
    """Map each requested name to the identical available name, or else to the only similar one.

    A requested name without a match is omitted.
    """
    requested_names = list(requested_names)
    available_set = set(available_names)
    matches = {name: name for name in requested_names if name in available_set}
    for normalize in (fold_text, normalize_name):
        if len(matches) == len(requested_names):
            break
        matched_names = set(matches.values())
        candidates = _group_names((name for name in available_names if name not in matched_names), normalize)
        unmatched = _group_names((name for name in requested_names if name not in matches), normalize)
        for key, names in unmatched.items():
            if len(names) == 1 and len(candidates[key]) == 1:
                matches[names[0]] = candidates[key][0]
    return matches


def _group_names(names: Iterable[str], normalize: Callable[[str], str]) -> defaultdict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[normalize(name)].append(name)
    return groups


def get_default_column_name(column_index: int) -> str:
    """Return the name of a column that the header does not name."""
    return f"column {column_index + 1}"


def are_default_names(names: Sequence[str]) -> bool:
    """Return whether every name is the default for its index."""
    return all(name == get_default_column_name(index) for index, name in enumerate(names))


def make_unique_names(
    header: Sequence[str], column_count: int, *, normalize_whitespace: bool = True
) -> tuple[tuple[str, ...], list[str]]:
    """Return `column_count` distinct names based on `header`, and a note for each duplicate that was renamed."""
    names: dict[str, None] = {}
    notes = []
    for index in range(column_count):
        cell = header[index] if index < len(header) else ""
        base_name = (" ".join(cell.split()) if normalize_whitespace else cell) or get_default_column_name(index)
        name = base_name
        while name in names:
            name += f" ({index + 1})"
        if name != base_name:
            notes.append(
                f"Two columns are called {quote_text(base_name)}; column {index + 1} is now {quote_text(name)}."
            )
        names[name] = None
    return tuple(names), notes
