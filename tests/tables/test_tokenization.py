from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies

from nbgui.tables import tokenization
from nbgui.tables.tokenization import find_token_spans, tokenize_documents


def list_terms(*texts):
    """Return each text's sorted words, and its sorted pairs."""
    documents = tokenize_documents(pl.Series(texts, dtype=pl.String))
    words = documents.vocabulary.words
    names = [*words, *(f"{words[first]} {words[second]}" for first, second in documents.vocabulary.pairs)]
    results = []
    for index, length in enumerate(documents.lengths):
        terms = [names[term] for term in documents.take_rows(np.array([index])).term_indices]
        results.append((sorted(terms[:length]), sorted(terms[length:])))
    return results


@pytest.mark.parametrize(
    ("text", "words", "pairs"),
    [
        ("£50 NOW, now", [",", "00", "now", "£"], [", now", "00 now", "now ,", "£ 00"]),
        ("ＦＲＥＥ Приз", ["free", "приз"], ["free приз"]),
        ("नमस्ते दुनिया", ["दुनिया", "नमस्ते"], ["नमस्ते दुनिया"]),
        ("a 今日は ok go", ["a", "go", "ok", "は", "今", "今日", "日", "日は"], ["ok go"]),
        ("  ", [], []),
    ],
)
def test_tokenize_any_script(text, words, pairs):
    assert list_terms(text) == [(words, pairs)]
    assert sorted({span.word for span in find_token_spans(text)}) == words


def test_spans_index_the_original_text():
    message = "a  Ab, ab"
    assert [message[span.start : span.stop] for span in find_token_spans(message)] == ["a", "Ab", ",", "ab"]
    assert [span.start for span in find_token_spans(message)] == [0, 3, 5, 7]


@given(strategies.lists(strategies.lists(strategies.sampled_from("abcde"), max_size=5), max_size=8))
def test_blocks_share_one_vocabulary(documents):
    expected = [(sorted(set(words)), sorted(set(map(" ".join, pairwise(words))))) for words in documents]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(tokenization, "BLOCK_CHARACTER_COUNT", 10)
        assert list_terms(*(" ".join(words) or None for words in documents)) == expected


def test_row_hashes_distinguish_word_order():
    hashes = tokenize_documents(pl.Series(["dog bites man", "Dog  bites man", "man bites dog"])).hash_rows()
    assert hashes[0] == hashes[1] != hashes[2]
