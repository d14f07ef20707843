"""Splitting text in any script into words and pairs of adjacent words."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nbgui.bayes.arrays import IntArray, map_blocks
from nbgui.bayes.documents import DocumentTermMatrix, Vocabulary
from nbgui.progress import ProgressCallback, ignore_progress

# Scripts without spaces between words. Each character, and each two adjacent characters, count as a word.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
TOKEN_PATTERN = rf"[\w&&[^{UNSPACED_SCRIPTS}]]+|[{UNSPACED_SCRIPTS}]{{2,}}|\S"
UNSPACED_RUN_PATTERN = rf"^[{UNSPACED_SCRIPTS}]{{2,}}$"
BLOCK_CHARACTER_COUNT = 1_000_000


@dataclass(frozen=True)
class TokenSpan:
    """The position of a word in a message. Spans overlap in scripts without spaces."""

    start: int
    stop: int
    word: str


def tokenize_documents(strings: pl.Series, progress: ProgressCallback = ignore_progress) -> DocumentTermMatrix:
    """Return the words and word pairs of each of `strings`.

    Letters are folded to lower case and digits to 0, and each punctuation mark is a word.
    """
    strings = strings.fill_null("")
    if strings.is_empty():
        return _tokenize_block(strings)
    mean_length = strings.str.len_bytes().to_numpy().mean()
    block_size = int(BLOCK_CHARACTER_COUNT / max(mean_length, 10)) + 1
    blocks = list(map_blocks(lambda rows: _tokenize_block(strings[rows]), len(strings), block_size, progress))
    return _concatenate_blocks(blocks)


def find_token_spans(message: str) -> list[TokenSpan]:
    """Return the words that `tokenize_documents` finds in `message`, with their positions."""
    tokens = pl.Series([message]).str.extract_all(TOKEN_PATTERN)[0]
    ranges = []
    stop = 0
    for token, is_run in zip(tokens, tokens.str.contains(UNSPACED_RUN_PATTERN), strict=True):
        start = message.index(token, stop)
        stop = start + len(token)
        if is_run:
            ranges += [(index, index + size) for size in (1, 2) for index in range(start, stop - size + 1)]
        else:
            ranges.append((start, stop))
    words = _fold_tokens(pl.Series([message[start:stop] for start, stop in ranges], dtype=pl.String))
    return [TokenSpan(start, stop, word) for (start, stop), word in zip(ranges, words, strict=True)]


def _fold_tokens(tokens: pl.Series) -> pl.Series:
    return tokens.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\d", "0")


def _tokenize_block(strings: pl.Series) -> DocumentTermMatrix:
    """Tokenize `strings` with a vocabulary of their own."""
    tokens = pl.DataFrame({"token": strings.str.extract_all(TOKEN_PATTERN)}).with_row_index("row")
    tokens = tokens.explode("token").drop_nulls()
    spellings = tokens["token"].unique(maintain_order=True)
    if spellings.str.contains(UNSPACED_RUN_PATTERN).any():
        tokens = _split_unspaced_runs(tokens)
        spellings = tokens["token"].unique(maintain_order=True)
    folded_spellings = _fold_tokens(spellings)
    words = folded_spellings.unique(maintain_order=True)
    word_indices = _encode_strings(folded_spellings, words)[_encode_strings(tokens["token"], spellings)]
    row_indices = tokens["row"].to_numpy().astype(np.int64)

    is_pair = row_indices[1:] == row_indices[:-1]
    if "is_run" in tokens.columns:  # the words of a run overlap, and already include its pairs of characters
        is_run = tokens["is_run"].to_numpy()
        is_pair &= ~(is_run[1:] | is_run[:-1])
    pair_keys = (word_indices[:-1] * len(words) + word_indices[1:])[is_pair]
    pair_keys, pair_indices = np.unique(pair_keys, return_inverse=True)
    vocabulary = Vocabulary(words.to_list(), np.column_stack(np.divmod(pair_keys, max(len(words), 1))))

    # Sorting one key for each occurrence orders the terms within rows, and brings repeats together.
    term_count = max(vocabulary.term_count, 1)
    word_cells = row_indices * term_count + word_indices
    pair_cells = row_indices[1:][is_pair] * term_count + len(words) + pair_indices
    cells = np.sort(np.concatenate([word_cells, pair_cells]))
    cells = cells[np.diff(cells, prepend=-1) > 0]
    row_starts = np.arange(len(strings) + 1) * term_count
    row_offsets = np.searchsorted(cells, row_starts)
    lengths = np.searchsorted(cells, row_starts[:-1] + len(words)) - row_offsets[:-1]
    return DocumentTermMatrix(vocabulary, row_offsets, (cells % term_count).astype(np.int32), lengths)


def _encode_strings(values: pl.Series, categories: pl.Series) -> IntArray:
    """Return the index of each of `values` in `categories`."""
    return values.cast(pl.Enum(categories)).to_physical().to_numpy().astype(np.int64)


def _split_unspaced_runs(tokens: pl.DataFrame) -> pl.DataFrame:
    """Replace each run of an unspaced script with its characters and pairs of adjacent characters, marked `is_run`."""
    token = pl.col("token")
    is_run = token.str.contains(UNSPACED_RUN_PATTERN)
    pieces = token.str.extract_all("."), token.str.extract_all(".."), token.str.slice(1).str.extract_all("..")
    words = pl.when(is_run).then(pl.concat_list(pieces)).otherwise(pl.concat_list(token))
    return tokens.with_columns(token=words, is_run=is_run).explode("token")


def _concatenate_blocks(blocks: list[DocumentTermMatrix]) -> DocumentTermMatrix:
    """Join the rows of `blocks` under one vocabulary, with words in order of first occurrence."""
    if len(blocks) == 1:
        return blocks[0]
    word_indices: dict[str, int] = {}
    word_maps = [
        np.array([word_indices.setdefault(word, len(word_indices)) for word in block.vocabulary.words], np.int64)
        for block in blocks
    ]
    word_count = max(len(word_indices), 1)
    block_keys = [
        word_map[block.vocabulary.pairs] @ (word_count, 1) for block, word_map in zip(blocks, word_maps, strict=True)
    ]
    pair_keys, pair_indices = np.unique(np.concatenate(block_keys), return_inverse=True)
    pair_maps = np.split(len(word_indices) + pair_indices, np.cumsum([len(keys) for keys in block_keys])[:-1])
    term_indices = [
        np.concatenate([word_map, pair_map]).astype(np.int32)[block.term_indices]
        for block, word_map, pair_map in zip(blocks, word_maps, pair_maps, strict=True)
    ]
    return DocumentTermMatrix(
        Vocabulary(list(word_indices), np.column_stack(np.divmod(pair_keys, word_count))),
        np.cumsum(np.concatenate([[0], *(np.diff(block.row_offsets) for block in blocks)])),
        np.concatenate(term_indices),
        np.concatenate([block.lengths for block in blocks]),
    )
