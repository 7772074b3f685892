"""The ways to split a string into tokens. `graph_tokenizers` has them in TensorFlow."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from elmo_tf.errors import InputError

Tokenizer = Literal["whitespace", "words", "prose", "characters"]
NEED_TENSORFLOW = "words", "prose"

# `prose` rewrites typographic marks as that benchmark has them.
PLAIN_MARKS = {
    "\u2018\u2019\u201a\u201b\u2039\u203a": "'",
    "\u201c\u201d\u201e\u201f\u00ab\u00bb": '"',
    "\u2013": "-",
    "\u2014": "--",
    "\u2026": "...",
}
_TO_PLAIN = {ord(mark): plain for marks, plain in PLAIN_MARKS.items() for mark in marks}


class Token(NamedTuple):
    """A token and its place: `text == sentence[start:end]`, unless `prose` rewrote a mark."""

    text: str
    start: int
    end: int


def checked_tokenizer(name: str) -> Tokenizer:
    for known in get_args(Tokenizer):
        if name == known:
            return known
    *others, last = map(repr, get_args(Tokenizer))
    raise InputError(f"tokenizer must be {', '.join(others)} or {last}, not {name!r}.")


def split(texts: Sequence[str], tokenizer: Tokenizer) -> list[list[str]]:
    if tokenizer == "whitespace":
        return [text.split() for text in texts]
    if tokenizer == "characters":
        return [list("".join(text.split())) for text in texts]
    if not texts:
        return []
    from elmo_tf.text.graph_tokenizers import split_now

    return [[token.decode() for token in row] for row in split_now(texts, tokenizer).to_list()]


def locate(text: str, tokens: Sequence[str]) -> list[Token]:
    """Finds the tokens in their text. Every tokenizer leaves out only white space."""
    # Marks are compared in their plain forms, since `prose` may have rewritten them.
    plain = text.translate(_TO_PLAIN)
    origins: Sequence[int] = range(len(text))
    if len(plain) > len(text):
        origins = [at for at, char in enumerate(text) for _ in _TO_PLAIN.get(ord(char), char)]
    located, end = [], 0
    for token in tokens:
        wanted = token.translate(_TO_PLAIN)
        start = plain.index(wanted, end)
        end = start + len(wanted)
        located.append(Token(token, origins[start], origins[end - 1] + 1))
    return located
