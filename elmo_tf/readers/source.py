"""An open file: its format, and its lines, each with the place that an error about it names."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from elmo_tf.errors import InputError
from elmo_tf.files.lines import FilePath, check_undamaged, display_name, read_lines
from elmo_tf.files.streams import chunks
from elmo_tf.readers.formats import format_of
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.text.token_lists import MAX_SENTENCE_TOKENS, split_all

# A JSON document is read whole. SQuAD 2.0's training file is one line of 42 million characters.
MAX_DOCUMENT_CHARACTERS = 500_000_000

Item = TypeVar("Item")


class Place(NamedTuple):
    file: str
    number: int  # From 1.
    unit: str = "line"

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.number}"


class Line(NamedTuple):
    place: Place
    text: str


class Row(NamedTuple):
    place: Place
    cells: list[str]


# Is told of a record that cannot be read. If it returns, reading goes on without that record.
Reject = Callable[[Place, InputError], None]


def stop_reading(place: Place, error: InputError) -> None:
    raise error from None


class Source:
    """A file that is read once, as standard input must be. It is opened when first read.

    A fault in one record goes to `reject`. One that leaves the rest in doubt is always raised.
    """

    def __init__(
        self,
        path: FilePath,
        options: ReadOptions,
        may_be_json: bool = False,
        reject: Reject = stop_reading,
        name: str | None = None,
        keep_returns: bool = False,
    ) -> None:
        self.path, self.options, self.reject = path, options, reject
        self.name = name = name or display_name(path)
        self.format = format_of(path, options.input_format)
        self.survives_bad_records = reject is not stop_reading
        limit = MAX_DOCUMENT_CHARACTERS if may_be_json or self.format == "json" else None
        numbered = read_lines(
            path,
            options.encoding,
            max_characters=limit,
            keep_damaged=self.survives_bad_records,
            name=name,
            keep_returns=keep_returns,
        )
        self.lines: Iterator[Line] = (Line(Place(name, number), text) for number, text in numbered)
        self._rejected_ahead: list[int] = []
        self._next_number = 0

    def reject_row(self, place: Place, error: InputError) -> None:
        """Rejects a table's row that has no number yet. It still uses one up."""
        self.reject(place, error)
        heapq.heappush(self._rejected_ahead, place.number)

    def number_row(self, place: Place) -> int:
        """The next row's number from 0. Looking ahead may have rejected rows below it already."""
        while self._rejected_ahead and self._rejected_ahead[0] < place.number:
            heapq.heappop(self._rejected_ahead)
            self._next_number += 1
        self._next_number += 1
        return self._next_number - 1

    def check_undamaged(self, texts: Iterable[str], place: Place) -> None:
        if self.survives_bad_records:  # Otherwise reading the line has failed already.
            check_undamaged("".join(texts), place, self.options.encoding)

    def head(self, count: int) -> list[Line]:
        """The first lines that are not blank. They stay in `lines`."""
        self.lines, ahead = itertools.tee(self.lines)
        return first_lines((line for line in ahead if line.text.strip()), count)

    def first_text(self) -> str:
        return "".join(line.text.strip() for line in self.head(1))


def first_lines(lines: Iterable[Line], count: int) -> list[Line]:
    """Fewer than `count` of very long lines, so that looking ahead takes little memory."""
    return next(chunks(lines, count, lambda line: len(line.text), 20_000_000), [])


def tokenize(
    texts: Iterable[tuple[Place, str | list[str]]], options: ReadOptions, allow_empty: bool = True
) -> Iterator[list[str]]:
    """A string is split, and a list is taken as it is."""
    for place, tokens in split_all(texts, options.tokenizer):
        if not tokens and not allow_empty:
            raise InputError(f"{place}: a text is empty. Fill it in, or remove it.")
        check_length(len(tokens), place)
        yield tokens


def check_length(tokens: int, place: Place) -> None:
    if tokens > MAX_SENTENCE_TOKENS:
        raise InputError(
            f"{place}: a sentence may have at most {MAX_SENTENCE_TOKENS:,} tokens. Split it."
        )
