"""Tokenized text: which words, and which pairs of adjacent words, each document contains."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The terms of a text column. A term's index is its position among the words, followed by the pairs."""

    words: Sequence[str]
    pairs: IntArray  # (pairs, 2): the indices of two adjacent words

    @property
    def term_count(self) -> int:
        """The number of words and pairs."""
        return len(self.words) + len(self.pairs)

    @cached_property
    def is_alphanumeric(self) -> BoolArray:
        """Whether each word consists of letters or digits, and is not punctuation."""
        return np.array([word[:1].isalnum() for word in self.words], bool)

    @cached_property
    def term_hashes(self) -> FloatArray:
        """A fixed random number for each term."""
        return make_term_hashes(self.term_count)


@dataclass(frozen=True, eq=False)
class DocumentTermMatrix:
    """The distinct terms of each document, in compressed sparse row form. A row's words precede its pairs."""

    vocabulary: Vocabulary
    row_offsets: IntArray  # (rows + 1,): row i holds term_indices[row_offsets[i] : row_offsets[i + 1]]
    term_indices: IntArray
    lengths: IntArray  # (rows,): the number of distinct words

    @cached_property
    def presence(self) -> csr_array:
        """A one where a document contains a term, with shape (rows, terms)."""
        ones = np.ones(len(self.term_indices), np.float32)
        row_offsets = self.row_offsets.astype(np.int32) if len(ones) < 2**31 else self.row_offsets
        return csr_array((ones, self.term_indices, row_offsets), (len(self.lengths), self.vocabulary.term_count))

    @cached_property
    def row_hashes(self) -> FloatArray:
        """A number for each document, equal for documents with the same terms."""
        return np.asarray(self.presence @ self.vocabulary.term_hashes)

    def hash_rows(self) -> Array:
        """Return `row_hashes` as 64-bit patterns."""
        return self.row_hashes.view(np.uint64)

    def take_rows(self, rows: slice | IntArray) -> DocumentTermMatrix:
        """Return the documents at `rows`, with the same vocabulary."""
        selected = self.presence[rows]
        return DocumentTermMatrix(self.vocabulary, selected.indptr, selected.indices, self.lengths[rows])


def make_term_hashes(term_count: int) -> FloatArray:
    """Return a fixed random number for each of `term_count` terms. A row's hash is the sum over its terms."""
    return np.random.default_rng(0).random(term_count)
