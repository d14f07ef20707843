"""The likelihood of running text: each word, sub-word and word pair of a document adds its own evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self, override
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
lazy from scipy.sparse import csr_array

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray
from nbgui.bayes.data import Samples, TrainingSet
from nbgui.bayes.documents import DocumentTermMatrix, Vocabulary
from nbgui.bayes.likelihoods.base import Likelihood, Term, validate_array
from nbgui.bayes.statistics import SufficientStatistics
from nbgui.progress import ProgressCallback
from nbgui.serialization import Count, Record
lazy from nbgui.bayes.likelihoods.text_training import Corpus, FeatureKind, fit_feature_scores

SUBWORD_LENGTH = 4  # counting a space at each end of the word
MAX_SUBWORD_SOURCE_LENGTH = 30  # a longer word gives only the sub-words of its beginning
STRAIGHT_QUOTES = {"’": "'", "‘": "'", "“": '"', "”": '"'}


class TextRecord(Record, frozen=True):
    """The stored form of a `TextLikelihood`."""

    offset: list[float]
    words: list[str]
    scores: list[list[float]]  # (words + subwords + pairs, classes)
    subwords: list[str] | None = None  # absent from format version 2
    pairs: list[tuple[Count, Count]] = []  # indices into `words`


@dataclass(frozen=True, eq=False)
class FeatureIndex:
    """The names of text features. A feature's index is its position among the words, sub-words and pairs."""

    words: Sequence[str]
    subwords: Sequence[str]
    pair_keys: IntArray  # ascending: the first word's index times the number of words, plus the second's
    folds_quotes: bool = True

    @classmethod
    def from_vocabulary(cls, vocabulary: Vocabulary) -> Self:
        """Return every feature of the terms in `vocabulary`."""
        word_indices: dict[str, int] = {}
        word_map = [
            word_indices.setdefault(STRAIGHT_QUOTES.get(word, word), len(word_indices)) for word in vocabulary.words
        ]
        subwords = dict.fromkeys(subword for word in word_indices for subword in _split_subwords(word))
        pair_keys = np.sort(np.array(word_map, np.int64)[vocabulary.pairs] @ (len(word_indices), 1))
        return cls(list(word_indices), list(subwords), pair_keys[np.diff(pair_keys, prepend=-1) > 0])

    @cached_property
    def kinds(self) -> IntArray:
        """The `FeatureKind` of each feature."""
        return np.repeat(np.array(FeatureKind, np.uint8), [len(self.words), len(self.subwords), len(self.pair_keys)])

    def find_words(self, vocabulary: Vocabulary) -> IntArray:
        """Return the feature index of each word of `vocabulary`, or -1."""
        replacements = STRAIGHT_QUOTES if self.folds_quotes else {}
        indices = [self._word_indices.get(replacements.get(word, word), -1) for word in vocabulary.words]
        return np.array(indices, np.int64)

    def get_term_features(self, vocabulary: Vocabulary) -> csr_array:
        """Return a one for each feature of each term of `vocabulary`, with shape (terms, features)."""
        if vocabulary not in self._term_features:
            self._term_features[vocabulary] = self._map_terms(vocabulary)
        return self._term_features[vocabulary]

    def __getstate__(self) -> dict[str, object]:
        """Omit the cache, so that scikit-learn can send a fitted estimator to another process."""
        return {name: value for name, value in vars(self).items() if name != "_term_features"}

    @cached_property
    def _term_features(self) -> WeakKeyDictionary[Vocabulary, csr_array]:
        return WeakKeyDictionary()

    def _map_terms(self, vocabulary: Vocabulary) -> csr_array:
        word_features = self.find_words(vocabulary)
        known_words = np.flatnonzero(word_features >= 0)
        subword_cells = [
            (term_index, self._subword_indices[subword])
            for term_index, word in enumerate(vocabulary.words)
            for subword in _split_subwords(word)
            if subword in self._subword_indices
        ]
        subword_terms, subword_features = np.array(subword_cells, np.int64).reshape(-1, 2).T

        members = word_features[vocabulary.pairs]
        keys = np.where(members.min(axis=1) >= 0, members @ (len(self.words), 1), -1)
        positions = np.searchsorted(self.pair_keys, keys)
        known_pairs = np.flatnonzero(np.append(self.pair_keys, -2)[positions] == keys)
        pair_features = len(self.words) + len(self.subwords) + positions[known_pairs]

        terms = np.concatenate([known_words, subword_terms, len(vocabulary.words) + known_pairs], dtype=np.int32)
        features = np.concatenate([word_features[known_words], subword_features, pair_features], dtype=np.int32)
        return csr_array((np.ones(len(terms), np.float32), (terms, features)), (vocabulary.term_count, len(self.kinds)))

    @cached_property
    def _word_indices(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def _subword_indices(self) -> dict[str, int]:
        return {subword: index for index, subword in enumerate(self.subwords, len(self.words))}


@lru_cache(maxsize=50_000)
def _split_subwords(word: str) -> tuple[str, ...]:
    """Return the distinct character n-grams of `word`, with a space added at each end."""
    padded = f" {word} "[:MAX_SUBWORD_SOURCE_LENGTH]
    starts = range(len(padded) - SUBWORD_LENGTH + 1)
    return tuple(dict.fromkeys(padded[start : start + SUBWORD_LENGTH] for start in starts))


# The folds of a cross-validation share one vocabulary, and so one index.
_FEATURE_INDICES: WeakKeyDictionary[Vocabulary, FeatureIndex] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class TextLikelihood(Likelihood):
    """One text column.

    A document adds `offset`, and its features' scores divided by the square root of its number of distinct words.
    A document with no known word adds nothing.
    """

    name: ClassVar[str] = "words"

    features: IntArray  # the one column
    index: FeatureIndex  # may name more features than were kept
    kept_indices: IntArray  # into `index`, ascending
    scores: FloatArray  # (kept features, classes)
    offset: FloatArray  # (classes,)

    @classmethod
    @override
    def fit(cls, training: TrainingSet, features: IntArray, progress: ProgressCallback) -> Self:
        """Learn the scores of the text column `features[0]`."""
        documents = training.samples.texts[int(features[0])]
        if documents.vocabulary not in _FEATURE_INDICES:
            _FEATURE_INDICES[documents.vocabulary] = FeatureIndex.from_vocabulary(documents.vocabulary)
        index = _FEATURE_INDICES[documents.vocabulary]

        def get_values(rows: IntArray) -> csr_array:
            values = documents.presence[rows]
            values.data /= np.repeat(np.sqrt(documents.lengths[rows], dtype=np.float32), np.diff(values.indptr))
            return values

        term_features = index.get_term_features(documents.vocabulary)
        corpus = Corpus(documents.presence, get_values, documents.row_hashes, term_features, index.kinds)
        result = fit_feature_scores(corpus, training, progress)
        return cls(features, index, result.feature_indices, result.scores, result.offset)

    @override
    def compute_log_likelihood(self, samples: Samples) -> FloatArray:
        """Return each document's score for each class: (rows, classes)."""
        documents = self._get_documents(samples)
        sums = self._sum_scores(documents.presence @ self.index.get_term_features(documents.vocabulary))
        totals = sums / np.sqrt(np.maximum(documents.lengths, 1))[:, None] + self.offset
        return np.where(self._find_scored_documents(documents)[:, None], totals, 0)

    @override
    def compute_contributions(self, samples: Samples) -> tuple[FloatArray, FloatArray]:
        """Return the log-likelihood as the contribution of the one column, and a zero intercept."""
        return self.compute_log_likelihood(samples)[:, :, None], np.zeros(len(self.offset))

    @override
    def compute_log_terms(self, sample: Samples) -> tuple[Sequence[Term], FloatArray]:
        """Return the offset and a term for each word, which includes its sub-words and half of each of its pairs."""
        documents = self._get_documents(sample)
        vocabulary = documents.vocabulary
        word_count = int(documents.lengths[0])
        word_indices, pair_indices = np.split(documents.term_indices, [word_count])
        term_scores = self._sum_scores(self.index.get_term_features(vocabulary)[documents.term_indices])
        word_scores, pair_scores = np.split(term_scores, [word_count])
        order = np.argsort(word_indices)
        for members in vocabulary.pairs[pair_indices - len(vocabulary.words)].T:
            np.add.at(word_scores, order[np.searchsorted(word_indices, members, sorter=order)], pair_scores / 2)

        features = tuple(self.features.tolist())
        terms = [Term(features), *(Term(features, word=vocabulary.words[index]) for index in word_indices.tolist())]
        values = np.vstack([self.offset, word_scores / np.sqrt(max(word_count, 1))]).T
        return terms, values if self._find_scored_documents(documents)[0] else np.zeros(values.shape)

    def find_unknown_documents(self, samples: Samples) -> BoolArray:
        """Return which documents are not empty, yet contain no known word: (rows,)."""
        documents = self._get_documents(samples)
        return np.asarray((documents.lengths > 0) & ~self._find_known_documents(documents))

    def find_top_words(self, class_index: int, max_count: int) -> list[tuple[str, float]]:
        """Return the words that most favor a class over the best other class, with their log-odds on their own."""
        margins = self._word_scores[:, class_index] - np.delete(self._word_scores, class_index, axis=1).max(axis=1)
        best = np.argsort(-margins, kind="stable")[:max_count]
        return [(self.kept_words[index], float(margins[index])) for index in best if margins[index] > 0]

    @override
    def compute_density(self, feature: int, values: FloatArray) -> FloatArray:
        """Return ones, because text has no density to plot."""
        return np.ones((len(values), len(self.offset)))

    @override
    def get_parameters(self, feature: int) -> dict[str | int, FloatArray]:
        """Return the offset of each class."""
        return {"offset": self.offset}

    @override
    def to_record(self) -> TextRecord:
        """Return the kept features, sorted, because their order of first occurrence would spell out documents."""
        index = self.index
        ends = np.cumsum([len(index.words), len(index.subwords)])
        kept_words, kept_subwords, kept_pairs = np.split(self.kept_indices, np.searchsorted(self.kept_indices, ends))
        subwords = [index.subwords[position] for position in (kept_subwords - ends[0]).tolist()]
        members = np.column_stack(np.divmod(index.pair_keys[kept_pairs - ends[1]], max(len(index.words), 1)))
        # A pair may hold a word that was not kept, such as a quote that two documents spell differently.
        word_features = sorted({*kept_words.tolist(), *members.ravel().tolist()}, key=index.words.__getitem__)
        ranks = np.zeros(len(index.words), np.int64)
        ranks[word_features] = np.arange(len(word_features))
        subword_order = sorted(range(len(subwords)), key=subwords.__getitem__)
        pair_order = np.lexsort(ranks[members].T[::-1])
        order = np.concatenate([np.array(word_features, np.intp), kept_subwords[subword_order], kept_pairs[pair_order]])
        return TextRecord(
            self.offset.tolist(),
            [index.words[feature] for feature in word_features],
            self._padded_scores[self._score_rows[order]].tolist(),
            sorted(subwords) if index.folds_quotes else None,
            list(map(tuple, ranks[members][pair_order].tolist())),
        )

    @classmethod
    @override
    def from_record(cls, data: Any, features: IntArray, statistics: SufficientStatistics) -> Self:
        """Restore the likelihood from parsed JSON. A ValueError names the invalid field."""
        if len(features) != 1 or features[0] not in statistics.text_features:
            raise ValueError(f"`features` must name one text column, got {features.tolist()}")
        record = msgspec.convert(data, TextRecord)
        members = np.array(record.pairs, np.int64).reshape(-1, 2)
        pair_keys = members @ (len(record.words), 1)
        if (members >= len(record.words)).any() or (np.diff(pair_keys) <= 0).any():
            raise ValueError(f"`pairs` must hold ascending, distinct pairs of indices below {len(record.words)}")
        index = FeatureIndex(record.words, record.subwords or [], pair_keys, folds_quotes=record.subwords is not None)
        scores = validate_array("scores", record.scores, len(index.kinds), statistics.class_count)
        offset = validate_array("offset", record.offset, statistics.class_count)
        return cls(features, index, np.arange(len(scores)), scores, offset)

    def _get_documents(self, samples: Samples) -> DocumentTermMatrix:
        return samples.texts[int(self.features[0])]

    def _sum_scores(self, feature_counts: csr_array) -> FloatArray:
        """Return the total score of each row of `feature_counts`, which has shape (rows, features of the index)."""
        structure = feature_counts.data, self._score_rows[feature_counts.indices], feature_counts.indptr
        kept_counts = csr_array(structure, (feature_counts.shape[0], len(self._padded_scores)))
        return np.asarray(kept_counts @ self._padded_scores)

    def _find_scored_documents(self, documents: DocumentTermMatrix) -> BoolArray:
        """Return which documents add to the score. Models of format version 2 score any that is not empty."""
        return self._find_known_documents(documents) if self.index.folds_quotes else documents.lengths > 0

    def _find_known_documents(self, documents: DocumentTermMatrix) -> BoolArray:
        """Return which documents have a known word. Punctuation counts only in one that has nothing else."""
        vocabulary = documents.vocabulary
        is_known = np.isin(self.index.find_words(vocabulary), self.kept_indices[: len(self.kept_words)])
        flags = np.column_stack([is_known, vocabulary.is_alphanumeric, is_known & vocabulary.is_alphanumeric])
        word_presence = documents.presence[:, : len(vocabulary.words)]
        has_known, has_alphanumeric, has_both = (word_presence @ flags.astype(np.float32)).T > 0
        return np.asarray(np.where(has_alphanumeric, has_both, has_known))

    @cached_property
    def _padded_scores(self) -> FloatArray:
        """The scores, followed by a row of zeros for the features that were not kept."""
        return np.pad(self.scores, ((0, 1), (0, 0)))

    @cached_property
    def _score_rows(self) -> IntArray:
        """The row of `_padded_scores` for each feature of the index."""
        rows = np.full(len(self.index.kinds), len(self.scores), np.int32)
        rows[self.kept_indices] = np.arange(len(self.scores))
        return rows

    @cached_property
    def kept_words(self) -> list[str]:
        """The words that have a score of their own."""
        return [self.index.words[index] for index in self.kept_indices[self.kept_indices < len(self.index.words)]]

    @cached_property
    def _word_scores(self) -> FloatArray:
        """The score of each of `kept_words` together with its sub-words: (words, classes)."""
        return self._sum_scores(self.index.get_term_features(Vocabulary(self.kept_words, np.zeros((0, 2), np.intp))))
