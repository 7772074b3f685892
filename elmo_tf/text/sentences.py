"""Finds the sentences of a document."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import sentencex

from elmo_tf.text.token_lists import check_text
from elmo_tf.text.wrapping import NUMBERED, layout_of

WINDOW_CHARACTERS = 5_000

# sentencex ends no sentence between two of these, however far apart. So it sees spaces in their
# place, but for an apostrophe inside a word and a short aside such as "(Proc. Natl. Acad. 4)".
_PAIRED = re.compile(
    r"""(?P<kept>(?<=\w)['’](?=\w)|(?<=[\w,] )[(\[]\w[^()\[\]]{0,80}(?<![:;-])[)\]])"""
    r"""|["'`“”„‟‘’‚‛«»‹›「」『』《》〈〉()\[\]（）<>\r\n]|--|—"""
)
_CLOSING = re.compile(
    r"""["'“”‘’«»‹›)\]>]+(?=\s|$)"""  # Some of these open in one language and close in another.
    r"|[”’」』》〉）)\]]+"
    r"|(\s([”’»)\]]|'')(?=\s|$))+"  # In French and in tokenised text.
)
_SPACED_QUOTE = re.compile(r' "(?=\s|$)')
_NEXT_WORD = re.compile(r"""["'”’»)\]]*+\s*+(?P<dash>—\s*+)?(?P<initial>[^,;])""")
_LINE = re.compile(r"[^\r\n]*(\r\n?|\n|$)")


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
    for offset, paragraph in _paragraphs(document):
        for start, end in itertools.pairwise([0, *_sentence_ends(paragraph, language), None]):
            if sentence := paragraph[start:end].strip():
                start = offset + paragraph.index(sentence, start)
                spans.append(Span(sentence, start, start + len(sentence)))
    return spans


def _paragraphs(document: str) -> Iterator[tuple[int, str]]:
    """Each run of lines that no sentence leaves, with its place."""
    lines = [line[0] for line in _LINE.finditer(document)]
    layout, start, end = layout_of(lines), 0, 0
    for line, below in itertools.pairwise([*lines, ""]):
        end += len(line)
        if not layout.continues(line, below):
            yield start, document[start:end]
            start = end


def _sentence_ends(paragraph: str, language: str) -> Iterator[int]:
    """All but the last, each after the marks that close its sentence."""
    plain = _PAIRED.sub(lambda mark: mark["kept"] or " " * len(mark[0]), paragraph).rstrip()
    if number := NUMBERED.match(plain):
        plain = " " * number.end() + plain[number.end() :]
    counted = quotes = 0
    for stop in _stops(plain, language):
        quotes, counted = quotes + paragraph.count('"', counted, stop), stop
        closing = _CLOSING.match(paragraph, stop) or (
            _SPACED_QUOTE.match(paragraph, stop) if quotes % 2 else None
        )
        end = closing.end() if closing else stop
        following = _NEXT_WORD.match(paragraph, end)
        is_in_speech = closing or (following and following["dash"])  # "Why?" she asked.
        if following and not (is_in_speech and following["initial"].islower()):
            yield end


def _stops(text: str, language: str) -> Iterator[int]:
    """A window at a time, as sentencex's time grows with the square of a paragraph's length."""
    start = 0
    while start < len(text):
        window = text[start : start + WINDOW_CHARACTERS]
        # The last sentence ends with the text, or else the window may have cut it.
        found = sentencex.get_sentence_boundaries(language, window)[:-1]
        yield from (start + len(window[: one["end_index"]].rstrip()) for one in found)
        if start + len(window) == len(text):
            return
        middle = len(window) // 2
        start += found[-1]["end_index"] if found else max(middle, window.find(" ", middle, -100))
