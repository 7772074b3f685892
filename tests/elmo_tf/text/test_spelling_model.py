import gzip
import json
import random

import numpy as np
import pytest

import elmo_tf
from elmo_tf.text.spelling_model import SpellingModel
from elmo_tf.text.vocabulary import SPECIAL_WORDS, Vocabulary
from tests.support import CORPORA, DATA, assert_close, needs_corpora

MODEL = SpellingModel(Vocabulary([*SPECIAL_WORDS, "bank", "banks", "tank", "é"]))


@pytest.fixture(scope="module")
def bundled():
    return elmo_tf.load(engine="onnx")


@pytest.mark.parametrize("context", [b"ban", b"\xfe\xfe\xfe", b"xan", b"qqq"])
def test_the_next_bytes_probabilities_sum_to_one(context):
    total = sum(MODEL.next_byte_probability(context + bytes([byte])) for byte in range(256))
    assert total == pytest.approx(1)


def test_only_unknown_words_pay_and_likely_spellings_pay_less():
    known, marker, likely, unlikely = MODEL.log_probabilities(["bank", "<UNK>", "tanks", "sknat"])
    assert unlikely < likely < known == marker == 0


def test_gibberish_scores_worse_than_english(bundled):
    texts = ["The bank raised its rates on Monday .", "Xqz vbnk rsaied tsi rtaes nno Mndoya ."]
    (english, gibberish), closed = bundled.score(texts), bundled.score(texts, True)
    assert english == closed[0] and closed[1].perplexity < 100 < 1e4 < gibberish.perplexity
    spelling = gibberish.surprisal - closed[1].surprisal
    assert_close(spelling[:, 0], spelling[:, 1])
    assert np.array_equal(spelling[:, 0] > 0, gibberish.is_unknown)
    assert closed[1].forward - gibberish.forward == pytest.approx(spelling[:, 0].sum())


@pytest.mark.slow
@needs_corpora
def test_a_news_sentence_beats_its_copy_with_a_word_garbled(bundled):
    with gzip.open(CORPORA / "lm1b" / "test.txt.gz", "rt", encoding="utf-8") as file:
        sentences = [next(file).split() for _ in range(200)]
    chance = random.Random(0)

    def garbled(tokens):
        at = chance.choice([k for k, word in enumerate(tokens) if len(set(word)) > 2])
        word = tokens[at]
        while word == tokens[at]:
            word = "".join(chance.sample(word, len(word)))
        return [*tokens[:at], word, *tokens[at + 1 :]]

    pairs = zip(bundled.score(sentences), bundled.score(map(garbled, sentences)), strict=True)
    assert np.mean([own.perplexity < copy.perplexity for own, copy in pairs]) >= 0.97


def test_a_title_scores_as_in_the_models_corpus(cli):
    total = cli(
        "score", DATA / "cases" / "title.txt", "--model", "mini", "--engine", "onnx"
    ).out.splitlines()[-1]
    assert float(total.split("\t")[4]) == pytest.approx(238, abs=1)


def test_score_and_ngram_charge_alike(cli, tmp_path, scoring_model):
    (text := tmp_path / "text.txt").write_text("the bank sank .\nthe river rose .\n")

    def perplexities(*flags):
        scored = cli("score", text, "--model", scoring_model, "--engine", "onnx", *flags).out
        counted = cli("ngram", text, "--test", text, "--model", scoring_model, *flags).out
        return np.array([float(scored.split()[-2]), json.loads(counted)["perplexity"]])

    of_score, of_ngram = perplexities() / perplexities("--closed-vocabulary")
    assert of_score == pytest.approx(of_ngram, rel=1e-3) and of_score > 1.5
