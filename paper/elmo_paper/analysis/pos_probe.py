"""How well each layer tells parts of speech apart, by a linear classifier (the paper's Table 6)."""

import itertools
import random
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from elmo_paper.analysis import AnyEncoder, open_encoder
from elmo_tasks.examples import Tagged
from elmo_tasks.readers import tagging
from elmo_tasks.training.baselines import BASELINES
from elmo_tf.errors import InputError, check_count
from elmo_tf.files.paths import Handle
from elmo_tf.files.streams import chunks
from elmo_tf.readers.formats import check_options_apply
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.text.sentence_encoder import SentenceEncoder

MAX_NUMBERS = 2_000_000_000  # The training vectors of all layers are held: 8 GB.
MAX_TAGS = 2000
ITERATIONS = 300


def probe_pos(
    model: AnyEncoder,
    train: Handle,
    test: Handle,
    max_tokens: int = 50_000,
    seed: int = 0,
    options: ReadOptions | None = None,
) -> dict[str, Any]:
    """Gives the accuracy in percent of each of the `layers`, and of a `baseline`.

    That is each word's most frequent tag. Both learn from the same random sentences, as many as
    reach `max_tokens`.
    """
    check_count("max_tokens", max_tokens)
    check_options_apply(options := options or ReadOptions(), [train, test], has_parts=True)
    encoder = open_encoder(model)
    train_set, test_set = (_read(path, options) for path in (train, test))
    train_set = _sample(train_set, max_tokens, seed)
    classifiers = _fit_layers(encoder, train_set, train)
    right = np.zeros(encoder.num_layers)
    for chunk in chunks(test_set, -1, lambda sentence: len(sentence.tokens), 20_000):
        layers, tags = _vectors(encoder, chunk), np.array(_tags(chunk))
        right += [(c.predict(x) == tags).sum() for c, x in zip(classifiers, layers, strict=True)]
    gold, usual = _tags(test_set), _tags(BASELINES["tagging"](train_set, test_set))
    return {
        "layers": (100 * right / len(gold)).tolist(),
        "baseline": 100 * float(np.mean([a == b for a, b in zip(gold, usual, strict=True)])),
        "train_tokens": len(_tags(train_set)),
        "test_tokens": len(gold),
    }


def _read(path: Handle, options: ReadOptions) -> list[Tagged]:
    sentences = tagging.read(path, options)
    if not sentences or any(sentence.tags is None for sentence in sentences):
        raise InputError(f"{path} must hold sentences with a tag for each token.")
    return sentences


def _sample(sentences: list[Tagged], max_tokens: int, seed: int) -> list[Tagged]:
    shuffled = random.Random(seed).sample(sentences, len(sentences))
    ends = np.cumsum([len(sentence.tokens) for sentence in shuffled])
    return shuffled[: np.searchsorted(ends, max_tokens) + 1]


def _fit_layers(encoder: SentenceEncoder, train: list[Tagged], path: Handle) -> list[Pipeline]:
    tags = _tags(train)
    if not 2 <= len(set(tags)) <= MAX_TAGS:
        raise InputError(
            f"A probe needs from 2 to {MAX_TAGS:,} different tags, and found {len(set(tags)):,} "
            f"in {path}. Check which column holds them."
        )
    most = MAX_NUMBERS // (encoder.num_layers * encoder.dim)
    if len(tags) > most:
        raise InputError(f"With this model, --max-tokens must be below {most:,}.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # All layers get the same budget.
        return [
            make_pipeline(StandardScaler(), LogisticRegression(max_iter=ITERATIONS)).fit(x, tags)
            for x in _vectors(encoder, train)
        ]


def _vectors(encoder: SentenceEncoder, sentences: list[Tagged]) -> np.ndarray:
    """`[layers, tokens, dim]`, filled in place to hold each vector once."""
    ends = np.cumsum([0, *(len(sentence.tokens) for sentence in sentences)])
    vectors = np.empty((encoder.num_layers, ends[-1], encoder.dim), np.float32)
    arrays = encoder.embed_iter((sentence.tokens for sentence in sentences), "all")
    for (start, end), array in zip(itertools.pairwise(ends), arrays, strict=True):
        vectors[:, start:end] = array
    return vectors


def _tags(sentences: Iterable[Tagged]) -> list[str]:
    return [tag for sentence in sentences for tag in sentence.tags or []]
