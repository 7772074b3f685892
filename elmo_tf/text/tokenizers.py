"""The three ways to split a string into tokens, in Python and in a TensorFlow graph."""

import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
import tensorflow as tf

from elmo_tf.errors import InputError

Tokenizer = Literal["whitespace", "words", "characters"]

# Exactly the characters at which Python's str.split() splits, in RE2's notation.
_SPACES = (
    r"\t-\r\x1c-\x20\x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}"
)
_LETTERS = r"[^\p{Han}\pC\pP\pS\pZ]+"
# The conventions of the One Billion Word benchmark, on which the English models were trained.
_WORD = "|".join(
    [
        r"(?:\pL\.){2,}",  # U.S.
        rf"(?:\pN+(?:[.,:]\pN+)+|{_LETTERS})(?:[-&]?{_LETTERS})*",  # 3.5, well-known, AT&T
        r"['\x{2019}](?i:s|t|d|m|re|ve|ll)\b",  # can 't
        r"\.\.\.|--",
        rf"[^{_SPACES}]\pM*",
    ]
)
_TOKEN_PATTERNS = {"whitespace": f"[^{_SPACES}]+", "words": _WORD, "characters": f"[^{_SPACES}]"}


class Token(NamedTuple):
    """A token and its place: `text == sentence[start:end]`."""

    text: str
    start: int
    end: int


def checked_tokenizer(name: str) -> Tokenizer:
    for known in get_args(Tokenizer):
        if name == known:
            return known
    raise InputError(f"tokenizer must be 'whitespace', 'words' or 'characters', not {name!r}.")


def split_in_graph(texts: tf.Tensor, tokenizer: Tokenizer) -> tf.RaggedTensor:
    """Splits `[B]` strings into `[B, (tokens)]`. Only `"words"` needs tensorflow-text's ops."""
    if tokenizer == "words":
        return split_with_byte_offsets(texts, tokenizer)[0]
    if tokenizer == "characters":
        texts = tf.strings.regex_replace(texts, "(?s)(.)", r" \1 ")
    return tf.strings.split(tf.strings.regex_replace(texts, f"[{_SPACES}]", " "))


def split_with_byte_offsets(
    texts: tf.Tensor, tokenizer: Tokenizer
) -> tuple[tf.RaggedTensor, tf.RaggedTensor, tf.RaggedTensor]:
    """Tokens, their starts and their ends, each `[B, (tokens)]`."""
    import tensorflow_text  # Slow to import, and most programs never need it.

    token = _TOKEN_PATTERNS[tokenizer]
    texts = tf.strings.regex_replace(texts, r"\x00", " ")  # The op would end the text at a NUL.
    return tensorflow_text.regex_split_with_offsets(texts, f"[{_SPACES}]+|{token}", token)


@functools.cache
def _traced_splitter(tokenizer: Tokenizer) -> tf.types.experimental.PolymorphicFunction:
    return tf.function(
        lambda texts: split_in_graph(texts, tokenizer),
        input_signature=[tf.TensorSpec([None], tf.string)],
        autograph=False,
    )


def split(texts: Sequence[str], tokenizer: Tokenizer) -> list[list[str]]:
    if tokenizer == "whitespace":
        return [text.split() for text in texts]
    if tokenizer == "characters":
        return [list("".join(text.split())) for text in texts]
    rows = _traced_splitter(tokenizer)(tf.constant(texts, tf.string)).to_list() if texts else []
    return [[token.decode() for token in row] for row in rows]


def count_tokens(texts: Sequence[bytes] | np.ndarray, tokenizer: Tokenizer) -> list[int]:
    """By the graph's rule, which also covers bytes that are not UTF-8."""
    return np.diff(_traced_splitter(tokenizer)(tf.constant(texts, tf.string)).row_splits).tolist()


def locate(text: str, tokens: Sequence[str]) -> list[Token]:
    """Finds the tokens in their text. Every tokenizer leaves out only white space."""
    located, end = [], 0
    for token in tokens:
        start = text.index(token, end)
        end = start + len(token)
        located.append(Token(token, start, end))
    return located
