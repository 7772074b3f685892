"""Sentences as Python callers give them: checked, split and grouped."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from elmo_tf.errors import InputError
from elmo_tf.files.streams import Item, chunks
from elmo_tf.text.tokenizers import Tokenizer, split
from elmo_tf.text.unspaced import UnspacedTextCheck

MAX_SENTENCE_TOKENS = 200_000

Sentence = str | Sequence[str]


def token_lists(sentences: Iterable[Sentence], tokenizer: Tokenizer) -> Iterator[list[str]]:
    """Lazily gives each sentence's tokens. A string is split; a list is taken as it is."""
    if isinstance(sentences, str):
        raise InputError(
            f"Expected a list of sentences, not one string. Write [{sentences[:40]!r}] for one."
        )
    if isinstance(sentences, bytes | Mapping | os.PathLike) or not isinstance(sentences, Iterable):
        raise InputError(f"Expected a list of sentences, not {type(sentences).__name__}.")
    # A table of pandas, Polars, Arrow or Hugging Face would give its column names, or whole rows.
    columns = getattr(sentences, "column_names", getattr(sentences, "columns", None))
    if columns is not None:
        raise InputError(
            f"Expected a list of sentences, not a {type(sentences).__name__} with the columns "
            f"{list(columns)!r:.100}. Pass the column that holds the text, as in table['text'], or "
            "'text' and not ['text'] in a ColumnTransformer."
        )
    return _split_lazily(sentences, tokenizer)


def _split_lazily(sentences: Iterable[Sentence], tokenizer: Tokenizer) -> Iterator[list[str]]:
    checked = ((f"Sentence {k}", _checked(k, sentence)) for k, sentence in enumerate(sentences))
    for place, tokens in split_all(checked, tokenizer):
        if len(tokens) > MAX_SENTENCE_TOKENS:
            raise InputError(
                f"{place} has {len(tokens):,} tokens, and the limit is {MAX_SENTENCE_TOKENS:,}. "
                "Split it."
            )
        yield tokens


def split_all(
    texts: Iterable[tuple[Item, str | list[str]]], tokenizer: Tokenizer
) -> Iterator[tuple[Item, list[str]]]:
    """Each text comes with its place. A string is split, and a list is taken as tokens."""
    check = UnspacedTextCheck(tokenizer)
    for chunk in chunks(texts, 256, lambda pair: len(pair[1]), 100_000):
        strings = [(place, text) for place, text in chunk if isinstance(text, str)]
        check(strings)
        sentences = iter(split([text for _, text in strings], tokenizer))
        for place, text in chunk:
            yield place, next(sentences) if isinstance(text, str) else text


def _checked(number: int, sentence: Any) -> str | list[str]:
    if isinstance(sentence, str):
        check_text(sentence, f"Sentence {number}")
        return sentence
    is_list = isinstance(sentence, Sequence) and not isinstance(sentence, bytes)
    if not is_list and not (isinstance(sentence, np.ndarray) and sentence.ndim):
        raise InputError(
            f"Sentence {number} is {sentence!r:.40}, of type {type(sentence).__name__}. "
            "A sentence is a string or a list of strings; for an empty cell, pass ''."
        )
    for position, token in enumerate(sentence):
        if not (isinstance(token, str) and token.isascii()):
            check_text(token, f"Sentence {number}, token {position}")
    return list(sentence)


def check_text(text: Any, place: str) -> None:
    if not isinstance(text, str):
        raise InputError(f"{place} is {text!r:.40}, of type {type(text).__name__}, not a string.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{place} holds {text[error.start]!r}, which is not a character. Decode the text "
            "with the encoding that it was saved in."
        ) from None
