import json
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import nbgui
from nbgui.errors import UserError

FILLERS = [f"{first}{second}" for first in "bcdfghjklm" for second in ("an", "en", "in", "on", "un", "yn")]


def make_messages(row_count, seed):
    """Return messages on two topics whose words overlap. Every word has a twin, which repeats its evidence."""
    rng = np.random.default_rng(seed)
    y = (rng.random(row_count) < 0.3).astype(int)
    frequencies = np.random.default_rng(0).dirichlet(np.full(len(FILLERS), 4.0), 2)
    messages = (rng.choice(FILLERS, rng.integers(3, 12), p=frequencies[label]) for label in y)
    return pl.DataFrame({"text": [" ".join(f"{word} {word}o" for word in words) for words in messages]}), y


def fit_phrases(phrases):
    """Fit a model on each class's `phrases`, surrounded by random words."""
    rng = np.random.default_rng(0)
    rows = [
        (" ".join([*rng.choice(FILLERS, 2), phrase, *rng.choice(FILLERS, 2)]), label)
        for label, class_phrases in phrases.items()
        for phrase in class_phrases * 40
    ]
    table = pl.DataFrame(rows, ["text", "label"], orient="row")
    return nbgui.NaiveBayes(types={"text": "text"}).fit(table[["text"]], table["label"])


def predict_texts(model, *texts):
    return model.predict_proba(pl.DataFrame({"text": texts}))


@pytest.fixture(scope="module")
def sentiment_model():
    return fit_phrases({"negative": ["not good", "so bad", "don't"], "positive": ["so good", "not bad", "delighted"]})


def test_pairs_capture_negation(sentiment_model):
    probabilities = predict_texts(sentiment_model, "not good", "so good", "not bad", "so bad")[:, 1]
    assert_allclose(probabilities, [0, 1, 1, 0], atol=0.1)


def test_curly_apostrophe_equals_straight_one(sentiment_model):
    curly, straight = predict_texts(sentiment_model, "Don’t", "Don't")
    assert_allclose(curly, straight)
    assert straight[0] > 0.9


def test_subwords_score_an_unseen_inflection(sentiment_model):
    inflected, unrelated = predict_texts(sentiment_model, "ban delightful", "ban xyzzy")[:, 1]
    assert inflected > unrelated + 0.15


@pytest.mark.parametrize("text", ["delightful", "xyzzy ' qwrt", ""])
def test_message_without_known_word_gets_prior(sentiment_model, text):
    table_model = sentiment_model.table_model_
    is_unknown = table_model.classifier.get_likelihood(0).find_unknown_documents(table_model.encode_row({"text": text}))
    assert is_unknown.tolist() == [bool(text)]
    assert_allclose(predict_texts(sentiment_model, text), [[0.5, 0.5]])
    assert not sentiment_model.explain({"text": text}).terms.any()


def test_word_terms_include_pairs_and_sum_to_score(sentiment_model):
    text = "Not good, not good delightful"
    explanation = sentiment_model.explain({"text": text})
    log_odds = dict(zip(explanation.names, explanation.terms[1] - explanation.terms[0], strict=True))
    assert list(log_odds) == ["any text", "“not”", "“good”", "“,”", "“delightful”"]
    assert max(log_odds["“not”"], log_odds["“good”"]) < -0.3 < log_odds["“,”"] == 0 < log_odds["“delightful”"]
    assert_allclose(np.exp(explanation.log_posterior), predict_texts(sentiment_model, text)[0])


def test_top_word_has_its_log_odds_in_a_one_word_message(sentiment_model):
    [(word, log_odds)] = sentiment_model.table_model_.classifier.get_likelihood(0).find_top_words(1, 1)
    assert word == "delighted"
    assert log_odds == pytest.approx(np.diff(sentiment_model.explain({"text": word}).terms[:, 1])[0])


def test_probabilities_are_calibrated_with_redundant_words():
    X, y = make_messages(1500, 1)
    X_test, y_test = make_messages(3000, 2)
    probabilities = nbgui.NaiveBayes().fit(X, y).predict_proba(X_test)[:, 1]
    peer = make_pipeline(CountVectorizer(), MultinomialNB()).fit(X["text"].to_list(), y)
    assert log_loss(y_test, probabilities) < 0.9 * log_loss(y_test, peer.predict_proba(X_test["text"].to_list()))
    is_confident = probabilities > 0.7
    assert probabilities[is_confident].mean() == pytest.approx(y_test[is_confident].mean(), abs=0.05)


@pytest.mark.parametrize("copy_count", [1, 4])
def test_random_labels_give_no_confidence(copy_count):
    X, _ = make_messages(300, 1)
    X_test, y = make_messages(300, 2)
    rows = np.tile(np.arange(300), copy_count)
    assert nbgui.NaiveBayes().fit(X[rows], y[rows]).predict_proba(X_test)[:, 1].std() < 0.1


def test_weights_equal_repeated_rows():
    X, y = make_messages(200, 1)
    weights = 1 + np.arange(200) % 3
    rows = np.repeat(np.arange(200), weights)
    expected = nbgui.NaiveBayes().fit(X[rows], y[rows]).predict_proba(X)
    assert_allclose(nbgui.NaiveBayes().fit(X, y, sample_weight=weights).predict_proba(X), expected)


@pytest.mark.filterwarnings("ignore:.*holds words")
def test_saved_model_predicts_the_same_and_omits_single_messages(tmp_path):
    X, y = make_messages(100, 1)
    X[0, "text"] += " secret secrets"
    X[1, "text"] += " twice it’s"
    X[2, "text"] += " twice it's"
    model = nbgui.NaiveBayes().fit(X, y)
    model.save(tmp_path / "model.json")
    record = json.loads((tmp_path / "model.json").read_text())["likelihoods"][0]["data"]
    assert "twice" in record["words"]
    assert record["words"] == sorted(record["words"])
    assert "ecre" not in json.dumps(record)
    assert_allclose(nbgui.load(tmp_path / "model.json").predict_proba(X), model.predict_proba(X))
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


@pytest.mark.filterwarnings("ignore:.*holds words")
def test_stored_pair_outside_the_words_is_rejected(sentiment_model, tmp_path):
    sentiment_model.save(tmp_path / "model.json")
    content = json.loads((tmp_path / "model.json").read_text())
    content["likelihoods"][0]["data"]["pairs"][-1][1] = 10**6
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match="`pairs` must hold"):
        nbgui.load(tmp_path / "model.json")
