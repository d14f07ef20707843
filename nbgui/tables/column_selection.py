"""Choose a table's class column, weight column and features: by the spec first, then the file, then a guess."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nbgui.bayes.arrays import BoolArray
from nbgui.errors import UserError
from nbgui.tables.column_exclusion import REASON_CONSTANT, REASON_EMPTY, REASON_NAMES, find_exclusion_reason
from nbgui.tables.column_profile import FREQUENCY_WORDS, ColumnProfile, profile_columns
from nbgui.tables.dataset import Dataset
from nbgui.tables.naming import format_names, match_names, quote_text
from nbgui.tables.read_options import ColumnType
from nbgui.tables.spec import TableSpec
from nbgui.tables.target_detection import detect_target, score_target_candidates, validate_target

REASON_IGNORED = "left out by choice"
REASON_GROUP = "identifies the subject"
REASON_TIME = "orders the rows in time"
REASON_WEIGHT = "the rows’ weights"
REASON_ONE_HOT = "one-hot siblings of the class column"

MAX_FACTOR_LEVELS = 30  # of a numeric column in a contingency table
MIN_CERTAIN_COVERAGE = 0.5  # of a contingency table's cells that have a row
MIN_POSSIBLE_COVERAGE = 0.02
INDICATOR_VALUES = (["0", "1"], ["0.0", "1.0"], ["false", "true"], ["no", "yes"])
NAME_PREFIX_PATTERN = re.compile(r".+?[_.=: -]")


class AmbiguousRoleError(UserError):
    """The `candidates` may or may not have a role. Set the spec's `field` to one of them, or to False."""

    def __init__(self, message: str, field: str, candidates: Sequence[str]) -> None:
        super().__init__(message)
        self.field = field
        self.candidates = tuple(candidates)


@dataclass(frozen=True, eq=False)
class ColumnSelection:
    """The role of each column, by name."""

    label: str
    features: tuple[str, ...]
    excluded_columns: Mapping[str, str]  # with the reason for each
    candidates: tuple[str, ...]  # for the class column, from the most likely down
    weight_column: str | None
    profiles: Sequence[ColumnProfile]
    detected_reasons: Mapping[str, str]  # why a column would be excluded, if the spec said nothing


def select_columns(dataset: Dataset, spec: TableSpec | None = None) -> ColumnSelection:
    """Assign every column its role.

    Raises
    ------
    AmbiguousTargetError, AmbiguousRoleError
        If `spec` leaves the class column or the weight column open, and the guess is close.
    """
    if len(dataset.column_names) == 1:
        raise UserError(
            f"{dataset.name} has only one column, {quote_text(dataset.column_names[0])}. "
            "Does it use an unusual separator, or is each whole line in one cell or in quotes?"
        )
    spec = resolve_column_names(dataset, spec or TableSpec())
    profiles = profile_columns(dataset)
    detected_reasons = _detect_exclusion_reasons(dataset, profiles)
    reasons = _apply_overrides(dataset, detected_reasons, spec.ignore, spec.use)
    weight_column = _detect_weight_column(dataset, spec, profiles, reasons) if spec.weight is None else spec.weight
    role_reasons = {spec.group: REASON_GROUP, spec.time: REASON_TIME, weight_column: REASON_WEIGHT}
    reasons |= {name: reason for name, reason in role_reasons.items() if isinstance(name, str) and name not in spec.use}

    scores = score_target_candidates(dataset, profiles, reasons)
    candidates = tuple(sorted(scores, key=lambda name: -scores[name]))
    rejected_names = {*spec.ignore, *role_reasons}
    label = spec.label
    if label is None and dataset.declared_label not in rejected_names:
        label = dataset.declared_label
    if label is None:
        label = detect_target(dataset, profiles, scores, rejected_names)
    label_index = dataset.column_names.index(label)
    validate_target(profiles[label_index], candidates)

    reasons.pop(label, None)
    reasons |= {name: REASON_ONE_HOT for name in _find_one_hot_siblings(profiles, label_index) if name not in spec.use}
    if len(reasons) == len(dataset.column_names) - 1:  # short phrases are better than no feature
        reasons = {name: reason for name, reason in reasons.items() if reason != REASON_NAMES}
    features = list_features(dataset, label, reasons)
    weight_name = weight_column if isinstance(weight_column, str) else None
    return ColumnSelection(label, features, reasons, candidates, weight_name, profiles, detected_reasons)


def resolve_column_names(dataset: Dataset, spec: TableSpec) -> TableSpec:
    """Return `spec` with the exact name of each column that has a role, and refuse conflicting roles."""

    def resolve_name(name: str | bool | None) -> str | bool | None:
        return name if name is None or isinstance(name, bool) else dataset.resolve_column_name(name)

    spec = spec.replace_fields(
        label=resolve_name(spec.label),
        ignore=tuple(map(resolve_name, spec.ignore)),
        use=tuple(map(resolve_name, spec.use)),
        group=resolve_name(spec.group),
        time=resolve_name(spec.time),
        weight=resolve_name(spec.weight),
    )
    for role, name in {"group": spec.group, "time": spec.time, "weight": spec.weight}.items():
        if name and name == spec.label:
            raise UserError(f"“{name}” cannot be both the class and the {role} column.")
    if spec.label in spec.ignore:
        raise UserError(f"“{spec.label}” cannot be both the class and ignored.")
    if conflicts := [name for name in spec.use if name in spec.ignore]:
        raise UserError(f"{format_names(conflicts)} cannot be both used and ignored.")
    return spec


def list_features(dataset: Dataset, label: str, excluded_columns: Mapping[str, str]) -> tuple[str, ...]:
    """Return the columns that are neither `label` nor excluded, and raise `UserError` if there are none."""
    features = tuple(name for name in dataset.column_names if name != label and name not in excluded_columns)
    if not features:
        reasons = "; ".join(f"{quote_text(name)}: {reason}" for name, reason in list(excluded_columns.items())[:3])
        raise UserError(
            f"{dataset.name} has no usable column to learn from, besides the class {quote_text(label)} ({reasons})."
        )
    return features


def _detect_exclusion_reasons(dataset: Dataset, profiles: Sequence[ColumnProfile]) -> dict[str, str]:
    return {
        profile.name: reason
        for profile in profiles
        if (reason := dataset.declared_ignored.get(profile.name) or find_exclusion_reason(profile))
    }


def _apply_overrides(
    dataset: Dataset, detected_reasons: Mapping[str, str], ignore: Collection[str], use: Collection[str]
) -> dict[str, str]:
    """Exclude the `ignore` columns, and include those in `use` and those that the user gave a type."""
    typed_names = set(match_names(dataset.options.types, dataset.column_names).values())
    reasons = {}
    for name in dataset.column_names:
        reason = detected_reasons.get(name)
        is_requested = name in use or (name in typed_names and reason != REASON_CONSTANT)
        if name in ignore:
            reasons[name] = REASON_IGNORED
        elif reason and (reason == REASON_EMPTY or not is_requested):
            reasons[name] = reason
    return reasons


def _detect_weight_column(
    dataset: Dataset, spec: TableSpec, profiles: Sequence[ColumnProfile], reasons: Mapping[str, str]
) -> str | None:
    """Return the weight column that the file declares, or the frequency column of a contingency table."""
    claimed_names = {spec.label, spec.group, spec.time, *spec.use, *spec.ignore}
    if dataset.declared_weight not in (None, *claimed_names):
        return dataset.declared_weight
    for profile in reversed(profiles):
        if profile.name in claimed_names or not _is_frequency(profile):
            continue
        # An ignored factor still tells the cells apart.
        factors = [
            other
            for other in profiles
            if other is not profile and reasons.get(other.name, REASON_IGNORED) == REASON_IGNORED
        ]
        coverage = _compute_cell_coverage(dataset, factors)
        if coverage >= MIN_CERTAIN_COVERAGE and len(profile.name_words) == 1:
            return profile.name
        if coverage >= MIN_POSSIBLE_COVERAGE:
            raise AmbiguousRoleError(
                f"{quote_text(profile.name)} may say how many times each row occurs, as in a contingency table.",
                "weight",
                [profile.name],
            )
    return None


def _is_frequency(profile: ColumnProfile) -> bool:
    words = profile.name_words
    if not words or (words[-1] not in FREQUENCY_WORDS and words[0] not in ("n", "number", "num", "count")):
        return False
    if profile.has_text_values or profile.missing_fraction or not profile.is_integer:
        return False
    return profile.column.type is ColumnType.CATEGORY or bool(profile.column.values.min() >= 0)


def _compute_cell_coverage(dataset: Dataset, factors: Sequence[ColumnProfile]) -> float:
    """Return the fraction of the factors' combinations that have a row; 0 unless they are a contingency table's."""
    if len(factors) < 2:
        return 0
    for factor in factors:
        is_discrete = factor.is_integer and factor.distinct_count <= MAX_FACTOR_LEVELS
        if factor.column.type is ColumnType.TEXT or (factor.column.type is ColumnType.NUMBER and not is_discrete):
            return 0
    cell_count = math.prod(factor.distinct_count + (factor.missing_fraction > 0) for factor in factors)
    if not MIN_POSSIBLE_COVERAGE <= dataset.row_count / cell_count <= 1:
        return 0
    cells = np.nan_to_num(dataset.to_matrix([factor.name for factor in factors]), nan=np.inf)
    return dataset.row_count / cell_count if len(np.unique(cells, axis=0)) == dataset.row_count else 0


def _find_one_hot_siblings(profiles: Sequence[ColumnProfile], label_index: int) -> list[str]:
    """Return the indicator columns that, with the class column, encode one categorical variable.

    They are never set together with it. They also share its name's prefix, or stand beside it and complete it.
    """
    label = profiles[label_index]
    is_positive = _read_indicator(label)
    if is_positive is None:
        return []
    indicators = {
        profile.column_index: is_set
        for profile in profiles
        if (is_set := _read_indicator(profile)) is not None and not (is_set & is_positive).any()
    }
    if prefix := NAME_PREFIX_PATTERN.match(label.name):
        siblings = [index for index in indicators if profiles[index].name.startswith(prefix[0])]
        set_counts = np.sum([is_positive, *(indicators[index] for index in siblings)], axis=0)
        if siblings and set_counts.max() == 1:
            return [profiles[index].name for index in siblings]
    start = label_index
    while start - 1 in indicators:
        start -= 1
    stop = label_index + 1
    while stop in indicators:
        stop += 1
    siblings = [index for index in range(start, stop) if index != label_index]
    set_counts = np.sum([is_positive, *(indicators[index] for index in siblings)], axis=0)
    return [profiles[index].name for index in siblings] if (set_counts == 1).all() else []


def _read_indicator(profile: ColumnProfile) -> BoolArray | None:
    """Return where a column of 0 and 1, or of false and true, is set; None for any other column."""
    if profile.distinct_count != 2 or profile.column.type is ColumnType.TEXT:
        return None
    names, codes = profile.column.encode_classes()
    folded_names = [name.casefold() for name in names]
    if sorted(folded_names) not in INDICATOR_VALUES:
        return None
    return np.asarray(codes == folded_names.index(max(folded_names)))
