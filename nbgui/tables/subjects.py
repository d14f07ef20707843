"""Find the column that identifies a repeated subject, such as a patient, whose rows must stay in one fold."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
lazy import polars as pl

from nbgui.bayes.arrays import FloatArray, IntArray
from nbgui.errors import UserError
from nbgui.tables.column_exclusion import REASON_ID, REASON_NAMES, REASON_NUMERIC_ID
from nbgui.tables.column_profile import (
    ID_WORDS,
    NUMBER_WORDS,
    STRICT_SUBJECT_WORDS,
    SUBJECT_WORDS,
    ColumnProfile,
)
from nbgui.tables.column_selection import AmbiguousRoleError, ColumnSelection
from nbgui.tables.dataset import Column, Dataset, sample_evenly
from nbgui.tables.naming import quote_text
from nbgui.tables.read_options import ColumnType

MIN_SUBJECT_COUNT = 3
MAX_CATEGORY_LEVELS = 12  # a column with more values than this is unlike an ordinary category
MIN_REPEATED_FRACTION = 0.02  # of the rows, in a column whose name says that it is an id
MIN_UNNAMED_REPEATED_FRACTION = 0.5
MIN_PAIR_COUNT = 10
MAX_PAIR_COUNT = 2000
MAX_COMPARED_FEATURES = 64
MAX_UNNAMED_CANDIDATES = 20
MAX_UNNAMED_ROWS = 10_000  # in which a column with no telling name is examined
MIN_CLASS_AGREEMENT = 0.95
MIN_FEATURE_SIMILARITY = 0.25
MIN_Z_SCORE = 4
PREFIX_SAMPLE_SIZE = 500
MAX_PREFIX_TOKENS = 6
SEPARATORS = r"_\-./\\ :#"


@dataclass(frozen=True, eq=False)
class Subjects:
    """The subject of every row."""

    column_name: str
    ids: IntArray  # (rows,); a row with a missing value has an id of its own
    is_prefix: bool = False  # the subject is the start of a value, as S01 is of S01_2

    @cached_property
    def count(self) -> int:
        """The number of subjects."""
        return int(np.count_nonzero(np.bincount(self.ids)))

    @property
    def repeated_fraction(self) -> float:
        """The fraction of the rows whose subject has an earlier row."""
        return 1 - self.count / len(self.ids)


@dataclass(frozen=True)
class _Similarity:
    """How alike one subject's rows are, from 0 (as alike as any two rows) to 1 (always equal)."""

    class_agreement: float = 0.0
    feature_similarity: float = 0.0  # relative to two rows of the same classes

    @property
    def has_constant_class(self) -> bool:
        return self.class_agreement >= MIN_CLASS_AGREEMENT

    @property
    def has_similar_features(self) -> bool:
        return self.feature_similarity >= MIN_FEATURE_SIMILARITY


def read_subjects(column: Column, class_count: int) -> Subjects:
    """Group the rows by the column that the user named or, if its values do not repeat, by their shared prefix."""
    subjects = _group_by_value(column)
    if not _has_repeated_values(column):
        subjects = next(_iter_prefix_groupings(column, 2 * class_count), subjects)
    if subjects.count < 2:
        raise UserError(f"The group column {quote_text(column.name)} must have at least 2 values, got 1.")
    return subjects


def detect_subjects(
    dataset: Dataset, selection: ColumnSelection, y: IntArray, class_count: int, reserved_names: Collection[object]
) -> Subjects | None:
    """Return the subjects that a column outside `reserved_names` identifies, or None.

    The evidence is a column's name, whether the class is constant within each of its values, and whether the rows
    with one value resemble each other. An ordinary category predicts the class, but has neither property.

    Raises
    ------
    AmbiguousRoleError
        If the evidence is strong but not conclusive.
    """
    detector = _SubjectDetector(dataset, selection, y, class_count)
    profiles = [
        profile
        for profile in selection.profiles
        if profile.name not in reserved_names and _could_identify_subjects(profile, selection)
    ]
    named = sorted(filter(_has_identifying_name, profiles), key=lambda profile: not _find_subject_word(profile))
    unnamed = [profile for profile in profiles if not _has_identifying_name(profile)]
    unique_names = [profile for profile in profiles if profile.has_text_values and profile.distinct_fraction >= 0.9]
    results = chain(
        map(detector.check_named_column, named), map(detector.check_prefixes, unique_names[:MAX_UNNAMED_CANDIDATES])
    )
    if subjects := next(filter(None, results), None):
        return subjects
    for profile in sorted(unnamed, key=lambda profile: not profile.has_text_values)[:MAX_UNNAMED_CANDIDATES]:
        detector.check_unnamed_column(profile)
    if detector.doubtful_names:
        raise AmbiguousRoleError(
            f"{quote_text(detector.doubtful_names[0])} may identify a subject that has several rows. "
            "If so, the scores are too high unless each subject's rows stay in one fold.",
            "group",
            detector.doubtful_names,
        )
    return None


class _SubjectDetector:
    """One rule for each kind of column. A rule that cannot decide adds the column to `doubtful_names`."""

    def __init__(self, dataset: Dataset, selection: ColumnSelection, y: IntArray, class_count: int) -> None:
        self._dataset = dataset
        self._selection = selection
        self._y = y
        self._class_count = class_count
        self.doubtful_names: list[str] = []

    def check_named_column(self, profile: ColumnProfile) -> Subjects | None:
        """Check a column with a name such as `patient_id`, `speaker` or `store_id`."""
        if not _has_repeated_values(profile.column):
            return None
        subjects = _group_by_value(profile.column)
        if subjects.count < MIN_SUBJECT_COUNT:
            return None
        similarity = self._measure_similarity(profile.name, self._sample_pairs(subjects))
        if similarity.has_constant_class and subjects.count < 2 * self._class_count:
            return None  # another name for the class
        has_many_values = subjects.count > MAX_CATEGORY_LEVELS
        is_similar = similarity.has_similar_features
        subject_word = _find_subject_word(profile)
        has_id_name = _has_id_word(profile) or profile.name_words != (subject_word,)
        has_codes = all(re.search(r"\d", cell) for cell in profile.column.sample_cells(MAX_CATEGORY_LEVELS))
        # A subject in words can be a school subject or a topic.
        if subject_word in STRICT_SUBJECT_WORDS or (subject_word == "subject" and (has_id_name or has_codes)):
            is_certain = has_id_name or has_codes or has_many_values
            is_possible = is_similar
        elif subject_word and has_id_name and profile.name_words[-1] != "name":
            is_certain = has_many_values or (is_similar and has_codes)
            is_possible = is_similar
        else:
            is_possible = has_many_values and is_similar
            is_feature = profile.name in self._selection.features
            is_certain = (has_many_values and similarity.has_constant_class) or (is_possible and not is_feature)
        if is_possible and not is_certain:
            self.doubtful_names.append(profile.name)
        return subjects if is_certain else None

    def check_prefixes(self, profile: ColumnProfile) -> Subjects | None:
        """Check the prefixes of a column of unique names, such as `S01_1` and `S01_2`."""
        for subjects in _iter_prefix_groupings(profile.column, 2 * self._class_count + 1):
            similarity = self._measure_similarity(profile.name, self._sample_pairs(subjects))
            if similarity.has_constant_class or (
                similarity.has_similar_features and subjects.count > MAX_CATEGORY_LEVELS
            ):
                return subjects
            if similarity.has_similar_features:
                self.doubtful_names.append(profile.name)
                break
        return None

    def check_unnamed_column(self, profile: ColumnProfile) -> None:
        """Check a column whose name says nothing. Only both signs together raise a doubt."""
        if profile.distinct_count <= max(MAX_CATEGORY_LEVELS, 3 * self._class_count):
            return
        if 1 - profile.distinct_fraction < MIN_UNNAMED_REPEATED_FRACTION:
            return
        subjects = _group_by_value(profile.column, MAX_UNNAMED_ROWS)
        if not profile.has_text_values and self._is_sorted_by_class(subjects):
            return  # a measurement that separates the classes
        pairs = self._sample_pairs(subjects)
        if _compute_agreement(self._y[pairs]) < MIN_CLASS_AGREEMENT:
            return  # without comparing the features, which takes longer
        similarity = self._measure_similarity(profile.name, pairs)
        if similarity.has_constant_class and similarity.has_similar_features:
            self.doubtful_names.append(profile.name)

    def _is_sorted_by_class(self, subjects: Subjects) -> bool:
        first_rows = np.unique(subjects.ids, return_index=True)[1]
        return int(np.count_nonzero(np.diff(self._y[first_rows]))) < max(subjects.count / 5, self._class_count)

    def _sample_pairs(self, subjects: Subjects) -> IntArray:
        """Return random pairs of labeled rows that have the same subject, as an array of shape (2, pairs)."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self._y[: len(subjects.ids)] < self._class_count))
        rows = rows[np.argsort(subjects.ids[rows], kind="stable")]
        positions = np.flatnonzero(np.diff(subjects.ids[rows]) == 0)
        positions = positions[sample_evenly(len(positions), MAX_PAIR_COUNT)]
        return np.stack([rows[positions], rows[positions + 1]])

    def _measure_similarity(self, subject_name: str, pairs: IntArray) -> _Similarity:
        """Compare `pairs` with pairs of unrelated rows. Pairs of exact copies do not count."""
        features = [self._dataset[name] for name in self._selection.features if name != subject_name]
        columns = [
            column for column in features if column.type is not ColumnType.TEXT and not column.is_multiple_response
        ]
        has_other_features = len(columns) < len(features)
        columns = [columns[index] for index in sample_evenly(len(columns), MAX_COMPARED_FEATURES)]
        if columns and not has_other_features:
            pairs = pairs[:, np.any([_compute_distances(column, pairs) > 0 for column in columns], axis=0)]
        if pairs.shape[1] < MIN_PAIR_COUNT:
            return _Similarity()
        unrelated_pairs = np.stack([pairs[0], _shuffle_within_classes(pairs[1], self._y[pairs[1]])])
        gains = []  # (features, pairs): how much closer each pair is than an unrelated one, as a fraction of the mean
        for column in columns:
            chance_distances = _compute_distances(column, unrelated_pairs)
            if chance_distances.any():
                gains.append((chance_distances - _compute_distances(column, pairs)) / chance_distances.mean())
        pair_gains = np.mean(gains, axis=0) if gains else np.zeros(1)
        is_significant = pair_gains.mean() > MIN_Z_SCORE * pair_gains.std() / np.sqrt(len(pair_gains))
        return _Similarity(_compute_agreement(self._y[pairs]), float(pair_gains.mean()) if is_significant else 0.0)


def _compute_agreement(classes: IntArray) -> float:
    """Compute Cohen's kappa of the (2, pairs) `classes`; 0 if chance alone would seldom make a pair disagree."""
    pair_count = classes.shape[1]
    chance_disagreement = 1 - np.square(np.bincount(classes[0]) / max(pair_count, 1)).sum()
    if chance_disagreement * pair_count < MIN_PAIR_COUNT / 2:
        return 0.0
    return float(1 - np.mean(classes[0] != classes[1]) / chance_disagreement)


def _could_identify_subjects(profile: ColumnProfile, selection: ColumnSelection) -> bool:
    """Return whether the column holds codes or names: not fractions, dates, row numbers or running text."""
    if _find_subject_word(profile) and _has_id_word(profile):
        return True
    if profile.column.is_multiple_response or profile.column.notation.is_temporal:
        return False
    reason = selection.detected_reasons.get(profile.name)
    if reason is None:
        return profile.is_integer and profile.column.type is not ColumnType.TEXT
    return reason in (REASON_ID, REASON_NUMERIC_ID, REASON_NAMES)


def _has_id_word(profile: ColumnProfile) -> bool:
    words = profile.name_words
    return bool(set(words) & ID_WORDS) or (len(words) > 1 and words[-1] in NUMBER_WORDS | {"name", "key", "#"})


def _find_subject_word(profile: ColumnProfile) -> str:
    """Return the word for a subject in a name like `patient`, `Speaker ID` or `userid`, but not `customer type`."""
    words = profile.name_words
    if len(words) == 1:
        candidates = [words[0], re.sub(r"(id|no|nr|num|name)$", "", words[0])]
    else:
        candidates = list(words[-2:]) if _has_id_word(profile) else []
    return next((word for word in candidates if word in SUBJECT_WORDS), "")


def _has_identifying_name(profile: ColumnProfile) -> bool:
    return bool(_find_subject_word(profile) or set(profile.name_words) & ID_WORDS or profile.name_words == ("name",))


def _has_repeated_values(column: Column) -> bool:
    """Return whether enough values repeat an earlier one. This is much quicker than numbering them."""
    value_count = len(column.values) - column.missing_count
    if column.type is ColumnType.CATEGORY:
        distinct_count = len(column.categories)
    else:
        distinct_count = _get_cells(column).drop_nulls().n_unique()
    return value_count - distinct_count >= max(MIN_REPEATED_FRACTION * value_count, 1)


def _get_cells(column: Column) -> pl.Series:
    """Return a series that has equal values where the column has, with null for a missing one."""
    is_long_number = column.type is ColumnType.NUMBER and np.fmax.reduce(column.values) >= 2**53
    if column.type is ColumnType.TEXT or is_long_number:
        return column.to_strings()
    return pl.Series(column.values, nan_to_null=True)


def _group_by_value(column: Column, max_row_count: int | None = None) -> Subjects:
    return Subjects(column.name, _encode_ids(_get_cells(column)[:max_row_count]))


def _iter_prefix_groupings(column: Column, min_subject_count: int) -> Iterator[Subjects]:
    """Group the rows by the first token of each value, then by the first two, and so on."""
    sample = pl.Series(column.sample_cells(PREFIX_SAMPLE_SIZE), dtype=pl.String)
    for token_count in range(1, MAX_PREFIX_TOKENS + 1):
        token = f"[^{SEPARATORS}]+"
        pattern = f"^((?:{token}[{SEPARATORS}]+){{{token_count}}})({token}.*)$"
        suffixes = sample.str.extract(pattern, 2).drop_nulls()
        if len(suffixes) < 0.9 * len(sample):
            return
        # Either the prefixes repeat within the sample, or the suffixes do, as a counter does.
        prefix_count = sample.str.extract(pattern, 1).n_unique()
        has_repeats = prefix_count <= len(sample) / 2 or suffixes.n_unique() <= 0.9 * len(suffixes)
        if prefix_count < min_subject_count or not has_repeats:
            continue
        subjects = Subjects(column.name, _encode_ids(column.to_strings().str.extract(pattern, 1)), is_prefix=True)
        if subjects.count >= min_subject_count and subjects.repeated_fraction >= 0.2:
            yield subjects


def _encode_ids(values: pl.Series) -> IntArray:
    """Return the rank of each value among the distinct `values`. Each null gets a further id of its own."""
    ids = values.rank("dense").fill_null(0).to_numpy().astype(np.intp) - 1
    missing_rows = np.flatnonzero(ids < 0)
    ids[missing_rows] = ids.max() + 1 + np.arange(len(missing_rows))
    return np.asarray(ids)


def _compute_distances(column: Column, pairs: IntArray) -> FloatArray:
    """Compute each pair's distance: 0 or 1 for categories, and for numbers the squared difference in rank."""
    values = column.values[pairs]
    ranks = np.unique(values, return_inverse=True)[1].reshape(values.shape)
    differences = (ranks[0] - ranks[1]) / (ranks.max(initial=0) + 1)
    return np.asarray(differences != 0 if column.type is ColumnType.CATEGORY else np.square(differences), float)


def _shuffle_within_classes(rows: IntArray, y: IntArray) -> IntArray:
    shuffled = np.empty_like(rows)
    shuffled[np.argsort(y, kind="stable")] = rows[np.lexsort([np.random.default_rng(0).random(len(rows)), y])]
    return shuffled
