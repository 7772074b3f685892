"""Words and spans in a sentence, and the tokens that stand for them."""

import bisect
import collections
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from elmo_tf.errors import InputError
from elmo_tf.text.tokenizers import Token, Tokenizer, split


def check_span(text: str, start: Any, end: Any, place: object) -> None:
    for offset in start, end:
        if isinstance(offset, bool) or not isinstance(offset, numbers.Integral):
            raise InputError(f"{place}: an offset must be a whole number, not {offset!r:.40}.")
    if not 0 <= start < end <= len(text):
        raise InputError(
            f"{place}: {start} to {end} is no span of a text of {len(text):,} characters. Count "
            "characters from 0, and give as the end the first one after the span."
        )
    if text[start:end].isspace():
        raise InputError(f"{place}: {start} to {end} holds only spaces. Check the offsets.")


def touched(tokens: Sequence[Token], start: int, end: int, place: object = "The span") -> slice:
    """The tokens that have a character in `text[start:end]`."""
    first = bisect.bisect_right(tokens, start, key=lambda token: token.end)
    stop = bisect.bisect_left(tokens, end, key=lambda token: token.start)
    if first >= stop:
        raise InputError(f"{place} holds only characters that the tokenizer drops. Widen it.")
    return slice(first, stop)


class WordFinder:
    """Finds the uses of some words or phrases, as whole tokens.

    A word in lower case is found in any letter case. One with a capital is found only as written,
    so that "US" is not "us".
    """

    def __init__(self, words: Iterable[str], tokenizer: Tokenizer) -> None:
        self.words = list(dict.fromkeys(words))
        self._by_first_token = collections.defaultdict(list)
        capitals_first = sorted(self.words, key=str.islower)
        for word, tokens in zip(capitals_first, split(capitals_first, tokenizer), strict=True):
            for spelling in filter(None, [tokens, word.split()]):  # A corpus may have either.
                self._by_first_token[spelling[0].lower()].append((word, spelling))

    def find(self, tokens: list[str]) -> list[tuple[str, slice]]:
        """Each use in order: the word as it was listed, and its tokens."""
        found: dict[tuple[int, int], str] = {}
        for start, first in enumerate(tokens):
            for word, spelling in self._by_first_token.get(first.lower(), ()):
                here = tokens[start : start + len(spelling)]
                if spelling in (here, [token.lower() for token in here]):
                    found.setdefault((start, start + len(spelling)), word)
        return [(word, slice(*place)) for place, word in sorted(found.items())]
