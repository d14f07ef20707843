"""Guess the class column, from a score for each column's name, position and values."""

import math
from collections.abc import Collection, Mapping, Sequence

from nbgui.errors import UserError
from nbgui.tables.column_profile import (
    ATTRIBUTE_WORDS,
    AUXILIARY_WORDS,
    CATEGORY_WORDS,
    MAX_CLASS_COUNT,
    NON_TARGET_WORDS,
    OUTCOME_WORDS,
    TARGET_WORDS,
    ColumnProfile,
)
from nbgui.tables.dataset import Dataset
from nbgui.tables.io.cell_parser import BLANK_CATEGORY
from nbgui.tables.naming import format_names, quote_text, split_name
from nbgui.tables.read_options import ColumnType

MIN_SCORE_MARGIN = 1.5  # a guess is ambiguous unless the best score leads by more
MIN_TARGET_SCORE = 2.5  # and unless it reaches this
TARGET_NAME_SCORE = 5.0
OUTCOME_NAME_SCORE = 3.0
POSITION_SCORE = 1.5
TYPICAL_MAX_CLASSES = 12
MIN_SERIES_LENGTH = 8  # of columns with the same values, such as the items of a checklist
MAX_CANDIDATE_COUNT = 6
MAX_FRACTIONAL_CLASSES = 12  # grades such as 1.3 and 1.7 can be classes; more such values are a measurement
MAX_SPARSE_CLASSES = 20  # more integers than this must repeat to be classes


class AmbiguousTargetError(UserError):
    """The class column cannot be guessed. `candidates` holds the likely ones, from the most likely down."""

    def __init__(self, message: str, candidates: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.candidates = tuple(candidates)


def score_target_candidates(
    dataset: Dataset, profiles: Sequence[ColumnProfile], excluded_names: Collection[str]
) -> dict[str, float]:
    """Return the score of each column that could be the class."""
    included = [profile for profile in profiles if profile.name not in excluded_names]
    candidates = list(filter(_is_target_candidate, included))
    file_words = set(split_name(dataset.name.partition(".")[0]))
    scores = {
        profile.name: _score_name(profile, file_words) + _score_values(profile) + _score_row_order(profile)
        for profile in candidates
    }
    if included and included[0].name in scores:
        scores[included[0].name] += _score_first_position(included)
    if included and included[-1].name in scores:
        scores[included[-1].name] += _score_last_position(included)
    if distinctive := _find_distinctive_candidate(candidates, included):
        scores[distinctive.name] += 2
    return scores


def detect_target(
    dataset: Dataset, profiles: Sequence[ColumnProfile], scores: Mapping[str, float], rejected_names: Collection[object]
) -> str:
    """Return the name of the class column, or raise `AmbiguousTargetError` if the guess is close or weak."""
    if invalid_name := _find_invalid_target(profiles, scores, rejected_names):
        return invalid_name
    if not scores:
        raise AmbiguousTargetError(
            f"No column of {dataset.name} looks like a class: one with 2 to {MAX_CLASS_COUNT:,} repeated values."
        )
    ranked = sorted((profile for profile in profiles if profile.name in scores), key=lambda item: -scores[item.name])
    best = ranked[0]
    # A guess that rests on the file's name and the row order alone yields to a column named like an outcome.
    is_weak_guess = _score_name(best, set()) < 1.5 and best is not profiles[-1]
    close_names = [
        profile.name
        for profile in ranked
        if scores[profile.name] >= scores[best.name] - MIN_SCORE_MARGIN
        or (is_weak_guess and _score_name(profile, set()) >= OUTCOME_NAME_SCORE)
    ][:MAX_CANDIDATE_COUNT]
    if len(close_names) > 1:
        raise AmbiguousTargetError(
            f"The class of {dataset.name} could be any of {format_names(close_names)}.", close_names
        )
    if scores[best.name] < MIN_TARGET_SCORE:
        names = [profile.name for profile in ranked[:MAX_CANDIDATE_COUNT]]
        raise AmbiguousTargetError(
            f"No column of {dataset.name} is clearly the class. It could be {format_names(names)}.", names
        )
    return best.name


def validate_target(profile: ColumnProfile, candidates: Sequence[str]) -> None:
    """Raise `AmbiguousTargetError`, with the other `candidates`, if no classifier could learn this column."""
    name = quote_text(profile.name)
    alternatives = [candidate for candidate in candidates if candidate != profile.name][:MAX_CANDIDATE_COUNT]
    if _is_measurement(profile):
        message = f"{name} is a measurement, not a class: a classifier needs a few values that repeat."
        raise AmbiguousTargetError(message, alternatives)
    classes = profile.column.encode_classes()[0] if profile.distinct_count <= MAX_CLASS_COUNT else None
    if classes is None or len(classes) > MAX_CLASS_COUNT:
        raise AmbiguousTargetError(
            f"{name} has more than {MAX_CLASS_COUNT:,} classes, which is the limit.", alternatives
        )
    if len(classes) < 2:
        problem = f"has only one class, {quote_text(classes[0])}" if classes else "is empty"
        raise AmbiguousTargetError(f"{name} {problem}; a classifier needs two classes or more.", alternatives)


def _is_measurement(profile: ColumnProfile) -> bool:
    if profile.column.type is not ColumnType.NUMBER or profile.distinct_count <= 2:
        return False
    seldom_repeats = profile.distinct_fraction > 0.5
    if profile.is_integer:
        return seldom_repeats and (profile.distinct_count > MAX_SPARSE_CLASSES or profile.distinct_fraction == 1)
    return seldom_repeats or (profile.distinct_count > MAX_FRACTIONAL_CLASSES and profile.min_frequency == 1)


def _find_invalid_target(
    profiles: Sequence[ColumnProfile], scores: Mapping[str, float], rejected_names: Collection[object]
) -> str | None:
    """Return a column that seems intended as the class but cannot be one, so that it is refused and not skipped."""
    best_score = max(scores.values(), default=0.0)
    has_alternative = any(
        scores.get(profile.name, 0) >= TARGET_NAME_SCORE and (_has_target_name(profile) or profile is profiles[-1])
        for profile in profiles
    )
    for profile in profiles:
        if profile.name in scores or profile.name in rejected_names or profile.column.type is ColumnType.TEXT:
            continue
        is_single_class = profile is profiles[-1] and profile.has_text_values and profile.distinct_count == 1
        if (_has_target_name(profile) and not has_alternative) or (is_single_class and best_score < MIN_TARGET_SCORE):
            return profile.name
    return None


def _has_target_name(profile: ColumnProfile) -> bool:
    """Return whether the name means "class". A numeric `y` with many values is a coordinate."""
    words = profile.name_words
    is_coordinate = words == ("y",) and not profile.has_text_values and profile.distinct_count > TYPICAL_MAX_CLASSES
    return len(words) == 1 and words[0] in TARGET_WORDS and not is_coordinate


def _is_target_candidate(profile: ColumnProfile) -> bool:
    is_checkbox = BLANK_CATEGORY in profile.column.categories
    if profile.column.type is ColumnType.TEXT or (is_checkbox and _score_name(profile, set()) < MIN_TARGET_SCORE):
        return False
    if not 2 <= profile.distinct_count <= MAX_CLASS_COUNT:
        return False
    has_target_name = _has_target_name(profile)
    if profile.distinct_count == 2 or (profile.has_text_values and has_target_name and profile.distinct_fraction < 1):
        return True
    if not profile.is_integer:
        return profile.distinct_count <= TYPICAL_MAX_CLASSES and (profile.min_frequency > 1 or has_target_name)
    return profile.distinct_fraction <= (0.8 if profile.has_text_values or has_target_name else 0.5)


def _score_name(profile: ColumnProfile, file_words: set[str]) -> float:
    """Score the name's words. Those in the file's name count too, as in stroke.csv."""
    if _has_target_name(profile):
        return TARGET_NAME_SCORE
    words = set(profile.name_words)
    if words & ATTRIBUTE_WORDS and not words & (TARGET_WORDS | OUTCOME_WORDS):
        return -3
    if not words or words & NON_TARGET_WORDS:
        return 0
    outer_words = {profile.name_words[0], profile.name_words[-1]}
    if (
        outer_words & (TARGET_WORDS - {"y"})
        or (words - AUXILIARY_WORDS or words) <= OUTCOME_WORDS
        or words <= file_words
    ):
        return OUTCOME_NAME_SCORE
    if outer_words & (OUTCOME_WORDS | file_words) or words <= CATEGORY_WORDS:
        return 1.5
    return 1 if words & OUTCOME_WORDS or profile.name_words[-1] in CATEGORY_WORDS else 0


def _score_values(profile: ColumnProfile) -> float:
    """Score the values. Classes are few, are more often words than numbers, and are seldom missing."""
    score = 0.7 if profile.has_text_values else 0.0
    if profile.distinct_count == 2:
        score += 1
    elif not profile.has_text_values:
        score -= 1 if profile.is_integer else 2.5
    if _is_balanced(profile):
        score += 1
    else:
        score -= 1.5 * math.log2(max(profile.distinct_count / TYPICAL_MAX_CLASSES, 1))
    if profile.missing_fraction > 0.01:
        score -= 1.5
    if profile.normalized_entropy < 0.15 and not profile.name_words:
        score -= 2  # a pixel that is nearly always 0
    return score


def _is_balanced(profile: ColumnProfile) -> bool:
    """Return whether three or more values are almost equally frequent, as in a data set made for classification."""
    return profile.distinct_count > 2 and profile.normalized_entropy > 0.985 and profile.min_frequency >= 10


def _score_row_order(profile: ColumnProfile) -> float:
    """Score a column that the rows are sorted by, as they often are by class."""
    is_sorted = profile.run_count == profile.distinct_count and profile.value_count >= 5 * profile.distinct_count
    return 1.5 if is_sorted else 0


def _score_first_position(included: Sequence[ColumnProfile]) -> float:
    """Score the first column, unless it is unnamed and only the first of a long series with its values."""
    first = included[0]
    if first.name_words or not first.has_text_values:
        return POSITION_SCORE
    series_length = sum(profile.column.categories == first.column.categories for profile in included)
    return POSITION_SCORE if series_length < MIN_SERIES_LENGTH else 0


def _score_last_position(included: Sequence[ColumnProfile]) -> float:
    """Score the last column, by half as much if it is one of a series of similar columns."""
    last = included[-1]
    similar = [profile for profile in included[:-1] if _have_same_levels(profile, last)]
    is_in_series = bool(similar) and similar[-1] is included[-2] if last.name_words else len(similar) >= 2
    return POSITION_SCORE if is_in_series else 2 * POSITION_SCORE


def _have_same_levels(first: ColumnProfile, second: ColumnProfile) -> bool:
    """Return whether two columns have the same few values, and neither is nearly constant."""
    if first.distinct_count != second.distinct_count or first.distinct_count > TYPICAL_MAX_CLASSES:
        return False
    if first.column.type is not second.column.type or first.column.categories != second.column.categories:
        return False
    if abs(first.normalized_entropy - second.normalized_entropy) > 0.1 and first.distinct_count > 2:
        return False
    return min(first.normalized_entropy, second.normalized_entropy) > 0.15


def _find_distinctive_candidate(
    candidates: Sequence[ColumnProfile], included: Sequence[ColumnProfile]
) -> ColumnProfile | None:
    """Return the only candidate, or the only one with text values unless the last column is a binary number."""
    if len(candidates) == 1:
        return candidates[0]
    text_candidates = [profile for profile in candidates if profile.has_text_values]
    if len(text_candidates) == 1 and (included[-1].distinct_count > 2 or included[-1].has_text_values):
        return text_candidates[0]
    return None
