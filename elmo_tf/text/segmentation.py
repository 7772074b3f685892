"""Finds the sentences of a document."""

from collections.abc import Iterator
from typing import NamedTuple

import sentencex

from elmo_tf.text.sentences import check_text

WINDOW_CHARACTERS = 20_000


class Span(NamedTuple):
    """A sentence and its place: `text == document[start:end]`."""

    text: str
    start: int
    end: int


def split_sentences(document: str, language: str = "en") -> list[Span]:
    """Finds a document's sentences, without the white space around them.

    `language` is a code such as `"de"`, and chooses the abbreviations that end no sentence.
    """
    check_text(document, "The document")
    spans = []
    for start, end in _boundaries(document, language):
        if sentence := document[start:end].strip():
            start = document.index(sentence, start)
            spans.append(Span(sentence, start, start + len(sentence)))
    return spans


def _boundaries(document: str, language: str) -> Iterator[tuple[int, int]]:
    """A window at a time, as sentencex's time grows with the square of a paragraph's length."""
    start, size = 0, WINDOW_CHARACTERS
    while start < len(document):
        found = sentencex.get_sentence_boundaries(language, document[start : start + size])
        is_last = start + size >= len(document)
        whole = found if is_last else found[:-1]  # The window may have cut its last sentence.
        yield from ((start + one["start_index"], start + one["end_index"]) for one in whole)
        if is_last:
            return
        start, size = (
            (start + whole[-1]["end_index"], WINDOW_CHARACTERS) if whole else (start, 2 * size)
        )
