"""The evidence from which a column's role is guessed: the words in its name, and statistics of its values."""

from dataclasses import dataclass

import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray
from nbgui.tables.dataset import Column, Dataset
from nbgui.tables.io.cell_parser import BLANK_CATEGORY, is_number
from nbgui.tables.naming import get_default_column_name, split_name
from nbgui.tables.read_options import ColumnType

MAX_CLASS_COUNT = 1000
SAMPLE_ROW_COUNT = 10_000
GOLDEN_RATIO_FRACTION = 0.6180339887


def _split_keywords(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Names of the column to be predicted.
TARGET_WORDS = _split_keywords("""
    class classes label labels target y species outcome diagnosis survived churn attrition variety cultivar
    classification klasse classe clase espèce especie espécie diagnóstico diagnose класс 类别 标签 クラス ラベル
""")
# Events that are often predicted, but can be features too.
OUTCOME_WORDS = _split_keywords("""
    default defaulted churned exited left play decision response result resultado ergebnis sentiment polarity spam
    fraud fraudulent approved approval accepted admit admitted purchased purchase bought buy buys sold subscribed
    converted clicked passed success won win winner died dead death survival stroke chd disease cancer malignant
    diabetes edible poisonous satisfaction satisfied risk quality digit letter prognosis recurrence readmitted
    cancelled canceled bankrupt deposit output
""")
# The first word of a flag's name, as in `is_canceled`.
AUXILIARY_WORDS = _split_keywords("is has was did will")
# Words for any categorization.
CATEGORY_WORDS = _split_keywords(
    "type category group kind status grade art typ tipo categoria kategorie genre flag rating"
)
# Attributes that describe a case, and are seldom predicted.
ATTRIBUTE_WORDS = _split_keywords("""
    sex gender male female sexo sexe geschlecht age year month day weekday hour split fold set count marital married
    job occupation education department region country city state race ethnicity residence salary school
""")
# `passenger class` and `social class` are features.
NON_TARGET_WORDS = _split_keywords("""
    passenger travel ticket cabin social work fare seat booking age predicted prediction
""")

ID_WORDS = _split_keywords("id uuid guid identifier 编号 序号 番号")
# Names that mean an id if they have no other words.
STANDALONE_ID_WORDS = _split_keywords("index idx row rowid rownames names unnamed key # obs case serial")
NUMBER_WORDS = _split_keywords("number no nr num code nummer numero número")
NON_ID_SUFFIXES = ("acid", "lipid", "paid", "fluid", "solid", "valid", "bid", "grid", "liquid", "oid")
# In a small table, these can take each value from 1 upwards once without being row numbers.
MEASUREMENT_WORDS = _split_keywords("""
    hours hour age years months weeks days minutes time dose score size level length experience x
""")
DATE_WORDS = _split_keywords("date timestamp datetime datum fecha")
COUNT_WORDS = _split_keywords("of days since to total")

# Words that, as a whole name, can only mean the individual that a row was observed on.
STRICT_SUBJECT_WORDS = _split_keywords("""
    patient participant speaker person customer client user respondent proband volunteer individual writer signer
    subj pid paciente cliente usuario kunde teilnehmer sujet sujeto
""")
# Words that mean such an individual in a name like `animal id`, but can be ordinary categories alone.
SUBJECT_WORDS = STRICT_SUBJECT_WORDS | _split_keywords("""
    subject student pupil child player athlete author employee worker member donor driver borrower subscriber visitor
    account household family animal mouse rat cow bird dog plant specimen lesion device machine engine vehicle cust
""")
FREQUENCY_WORDS = _split_keywords("freq frequency count counts n cases häufigkeit anzahl frecuencia effectif")


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """Statistics of one column. For a long table, the counts come from a sample of the rows."""

    column: Column
    column_index: int
    name_words: tuple[str, ...]  # in lower case; empty if the column has no name
    is_index: bool  # it is first and unnamed in a header, as the row names of pandas and R are
    has_text_values: bool
    is_integer: bool  # no value has a fraction; also true of categories and text
    value_count: int  # of the values that are not missing
    missing_fraction: float
    distinct_count: int
    min_frequency: int  # the row count of the rarest value
    normalized_entropy: float  # 1 if all values are equally frequent
    run_count: int  # of consecutive rows with one value

    @property
    def name(self) -> str:
        """The column's name."""
        return self.column.name

    @property
    def distinct_fraction(self) -> float:
        """The number of distinct values for each value: 1 if none repeats."""
        return self.distinct_count / max(self.value_count, 1)


def profile_columns(dataset: Dataset) -> list[ColumnProfile]:
    """Compute the profile of every column."""
    rows: slice | IntArray = slice(None)
    if dataset.row_count > SAMPLE_ROW_COUNT:
        # One row from each stratum, at an offset that no period in the table can follow.
        offsets = np.arange(SAMPLE_ROW_COUNT) ** 2 * GOLDEN_RATIO_FRACTION % 1
        edges = np.arange(SAMPLE_ROW_COUNT + 1) * dataset.row_count // SAMPLE_ROW_COUNT
        rows = edges[:-1] + (offsets * np.diff(edges)).astype(int)
    return [_profile_column(dataset, column_index, rows) for column_index in range(len(dataset.columns))]


def _profile_column(dataset: Dataset, column_index: int, rows: slice | IntArray) -> ColumnProfile:
    column = dataset.columns[column_index]
    is_unnamed = column.name == get_default_column_name(column_index)
    sampled = (
        column.values[rows] if column.strings is None else column.strings[rows].rank("dense").cast(float).to_numpy()
    )
    values = sampled[~np.isnan(sampled)]
    counts = _count_values(values)
    distinct_count = _correct_distinct_count(column, len(counts))
    fractions = counts / max(len(values), 1)
    has_numeric_categories = all(category == BLANK_CATEGORY or is_number(category) for category in column.categories)
    return ColumnProfile(
        column,
        column_index,
        name_words=() if is_unnamed else split_name(column.name),
        is_index=column_index == 0 and is_unnamed and bool(dataset.detected_options.header),
        has_text_values=column.type is ColumnType.TEXT or not has_numeric_categories,
        is_integer=bool((values == np.round(values)).all()),
        value_count=len(values),
        missing_fraction=1 - len(values) / max(len(sampled), 1),
        distinct_count=distinct_count,
        min_frequency=int(counts.min(initial=len(values))),
        normalized_entropy=float(-(fractions * np.log(fractions)).sum() / np.log(max(distinct_count, 2))),
        run_count=int(np.count_nonzero(np.diff(values))) + 1,
    )


def _count_values(values: FloatArray) -> IntArray:
    """Count each distinct value, without the 15 ms that the imports of `np.unique` take."""
    starts = np.flatnonzero(np.diff(np.sort(values), prepend=np.nan) != 0)
    return np.diff(starts, append=len(values))


def _correct_distinct_count(column: Column, sampled_count: int) -> int:
    """Allow for a rare value that the sample missed, and for equal numbers such as 1.1 and 1.10."""
    if column.type is not ColumnType.NUMBER:
        return len(column.categories) if column.type is ColumnType.CATEGORY and sampled_count < 2 else sampled_count
    distinct_count = sampled_count
    if distinct_count < 2:
        minimum = np.fmin.reduce(column.values)
        distinct_count = 0 if np.isnan(minimum) else 1 + int(minimum < np.fmax.reduce(column.values))
    if column.labels and len(column.labels.names) <= 2 * distinct_count:
        return max(distinct_count, len(column.labels.names))
    return distinct_count
