"""The uses of words in a file: those of listed words, or the span that each record names."""

import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.files.lines import FilePath, display_name, read_lines
from elmo_tf.readers.documents import Passage
from elmo_tf.text.spans import WordFinder, check_span, touched
from elmo_tf.text.tokenizers import locate

# pandas writes 7.0 in a column that has had gaps. DWUG has both offsets in one cell.
_OFFSETS = re.compile(r"(-?\d{1,18})(?:\.0*)?|(\d{1,18}):(\d{1,18})")


class Use(NamedTuple):
    word: str
    start: int  # In its record's text.
    end: int
    rows: slice  # Its tokens in its sentence.


Uses = Iterator[tuple[Passage, list[Use]]]


def read_word_list(path: FilePath, encoding: str = "utf-8") -> list[str]:
    words = [word for _, line in read_lines(path, encoding) if (word := line.strip())]
    if not words:
        raise InputError(f"{display_name(path)} lists no words. Write one on each line.")
    return words


def uses_of_words(passages: Iterable[Passage], finder: WordFinder) -> Uses:
    """Only the sentences that hold one of the words."""
    unseen = dict.fromkeys(finder.words)
    for passage in passages:
        if found := finder.find(passage.record.tokens):
            tokens, offset = locate(passage.record.text, passage.record.tokens), passage.offsets[0]
            uses = []
            for word, rows in found:
                own = tokens[rows]
                uses.append(Use(word, offset + own[0].start, offset + own[-1].end, rows))
                unseen.pop(word, None)
            yield passage, uses
    if unseen:
        message = f"{len(unseen):,} of the listed words have no use: {list(unseen)!r:.200}."
        warnings.warn(message, ElmoWarning, 2)


def uses_at_spans(passages: Iterable[Passage]) -> Uses:
    """Each passage is a whole record, whose last two cells are the span's start and end."""
    for passage in passages:
        record, text, offset = passage.record, passage.whole, passage.offsets[0]
        place = f"{passage.place} (key {record.key!r:.60})"
        if not isinstance(text, str):
            raise InputError(f"{place} holds tokens, and a span counts characters. Give its text.")
        *cells, first, last = passage.cells
        start, end = _offset(first, 2), _offset(last, 3)
        check_span(text, start, end, place)
        rows = touched(locate(record.text, record.tokens), start - offset, end - offset, place)
        yield passage._replace(cells=cells), [Use(text[start:end], start, end, rows)]


def _offset(cell: str, group: int) -> Any:
    """What is no number stays as it is, for `check_span` to name."""
    match = _OFFSETS.fullmatch(cell.strip())
    return int(match[1] or match[group]) if match else cell
