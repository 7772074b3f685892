"""Words and spans find their tokens under every tokenizer."""

import re

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies

import elmo_tf
from elmo_tf.scoring import Score, word_scores
from elmo_tf.text.spans import WordFinder
from elmo_tf.text.tokenizers import NAMES, split
from tests.support import assert_close

TEXT = "  “The 👩‍🔬 cafe\u0301’s bank…”  didn’t ri\u00adse \u00ad 😀, Mr. Bo. "


@pytest.fixture(scope="module", params=NAMES)
def elmo(request, scoring_model):
    return elmo_tf.load(scoring_model, tokenizer=request.param, engine="onnx")


def test_a_span_is_the_mean_of_the_tokens_that_it_touches(elmo):
    (tokens,), (rows,) = elmo.tokenize([TEXT]), elmo.embed([TEXT], "all")
    spans, expected = [], []
    for start in range(len(TEXT)):
        for end in range(start + 1, min(start + 9, len(TEXT) + 1)):
            own = [n for n, token in enumerate(tokens) if token.start < end and start < token.end]
            if own:
                spans += [(TEXT, start, np.int64(end)), ("Yes", 0, 1)]
                expected.append(rows[:, own].mean(axis=1))
    assert_close(elmo.embed_spans(iter(spans), "all")[::2], np.stack(expected))
    assert elmo.embed_spans([], [0, 2]).shape == (0, 32)


def test_words_surprisals_are_those_of_their_own_tokens(elmo):
    (tokens,), (score,) = elmo.tokenize([TEXT]), elmo.score([TEXT])
    words = word_scores(TEXT, [token.text for token in tokens], score)
    assert [word.word for word in words] == TEXT.split()
    for word in words:
        own = [word.start <= token.start < word.end for token in tokens]
        assert TEXT[word.start : word.end] == word.word
        assert_close(np.array([word.forward, word.backward]), score.surprisal[own].sum(axis=0))
    assert sum(word.forward for word in words) == pytest.approx(score.surprisal[:, 0].sum())
    assert sum(word.unknown for word in words) == score.unknown


@hypothesis.given(
    strategies.text("aA.,'’“…- \t\x1c\x85\u00a0\u00ad\u200b\u200d\u0301\u2000😀(", max_size=12),
    strategies.sampled_from(NAMES),
)
def test_no_token_is_lost_between_words(text, tokenizer):
    (tokens,), score = split([text], tokenizer), Score(0, 0, 0)
    score.surprisal, score.is_unknown = np.ones((len(tokens), 2)), np.zeros(len(tokens), bool)
    assert sum(word.forward for word in word_scores(text, tokens, score)) == len(tokens)


@pytest.mark.parametrize(
    ("span", "cause"),
    [
        (("a b", 2, 4), "Span 1: 2 to 4 is no span of a text of 3 characters"),
        (("a b", -1, 3), "Span 1: -1 to 3 is no span"),
        (("a b", 1, 1), "Span 1: 1 to 1 is no span"),
        (("a b", 1, 2), "Span 1: 1 to 2 holds only spaces"),
        (("a \u00ad b.", 2, 3), "Span 1 holds only characters that the tokenizer drops"),
        (("a b", 0, 1.5), "Span 1: an offset must be a whole number, not 1.5"),
        ((["a", "b"], 0, 1), "The text of span 1 is ['a', 'b']"),
        ("abc", "Span 1 is 'abc'. Pass a list of (text, start, end)"),
    ],
)
def test_a_bad_span_is_named(standard, span, cause):
    with pytest.raises(elmo_tf.InputError, match=re.escape(cause)):
        standard.embed_spans([("Yes", 0, 3), span])


def test_the_uses_of_listed_words():
    finder = WordFinder(["us", "US", "new york", "don't", "bank", "masse", "us"], "auto")
    tokens = ["Us", "US", "New", "York", "don", "'t", "don't", "banks", "Bank", "Maße", "new"]
    assert [(word, tokens[rows]) for word, rows in finder.find(tokens)] == [
        ("us", ["Us"]),
        ("US", ["US"]),
        ("new york", ["New", "York"]),
        ("don't", ["don", "'t"]),
        ("don't", ["don't"]),
        ("bank", ["Bank"]),
    ]
    assert not WordFinder(["US"], "auto").find(["us"])


def test_layers_side_by_side(standard):
    (every,) = standard.embed(["a b c"], "all")
    assert_close(standard.embed(["a b c"], "concat")[0], np.hstack(every), 0)
    assert_close(standard.embed(["a b c"], [-1, 0])[0], np.hstack(every[[2, 0]]), 0)
    assert standard.embed_pooled(["a", ""], (0, 2)).shape == (2, 32)
    for layers in [], [0, 3], [2, -1], [0, "top"], [True], np.arange(2):
        with pytest.raises(elmo_tf.InputError, match="a list of different indices"):
            standard.embed(["a"], layers)


def test_one_directions_substitutes_have_the_probabilities_of_its_scores(scoring_model, engine):
    elmo = elmo_tf.load(scoring_model, engine=engine)
    (score,) = elmo.score(["the bank rose ."])
    for index, direction in enumerate(["forward", "backward"]):
        found = dict(elmo.substitutes("the river rose .", 1, direction=direction))
        assert found["bank"] == pytest.approx(np.exp(-score.surprisal[1, index]), rel=1e-4)
        assert list(found.values()) == sorted(found.values(), reverse=True) and len(found) == 5
    after_the_end = dict(elmo.substitutes("the bank", 2, direction="forward"))
    assert after_the_end["rose"] == pytest.approx(np.exp(-score.surprisal[2, 0]), rel=1e-4)
    for position, direction in (2, "both"), (2, "backward"), (3, "forward"), (0, "left"):
        with pytest.raises(elmo_tf.InputError, match=r"no position|direction must"):
            elmo.substitutes("the bank", position, direction=direction)
