"""Premises and hypotheses, as in SNLI and MultiNLI."""

from collections.abc import Iterable, Iterator

from elmo_tasks.examples import Pair
from elmo_tasks.readers.json_values import starts_an_object
from elmo_tasks.readers.source import (
    FilePath,
    Line,
    at_least_one,
    lines_of,
    peek,
    suffix_of,
)
from elmo_tasks.readers.tables import Column, Row, check_spellings, read_columns
from elmo_tasks.readers.tokens import tokenize
from elmo_tf.errors import InputError
from elmo_tf.text.read_options import ReadOptions

_SENTENCES = [Column(("sentence1", "premise")), Column(("sentence2", "hypothesis"))]


def read(path: FilePath, options: ReadOptions) -> list[Pair]:
    """Leaves out the pairs on which the annotators did not agree."""
    label = Column(("gold_label", "label"), "--label-column", options.label_column, is_label=True)
    rows = list(read_columns(lines_of(path, options), [*_SENTENCES, label]))
    # Hugging Face's copies number the three labels from 0, and write -1 for "-".
    undecided = "-1" if {cells[2] for _, cells in rows} == {"-1", "0", "1", "2"} else "-"
    rows = [(place, [*pair, name.lower()]) for place, (*pair, name) in rows if name != undecided]
    check_spellings(at_least_one(rows, path))
    pairs = zip(_pairs(rows, options, allow_empty=False), rows, strict=True)
    return [pair._replace(label=cells[2]) for pair, (_, cells) in pairs]


def read_raw(path: FilePath, options: ReadOptions) -> Iterator[Pair]:
    first, lines = peek(lines_of(path, options))
    has_header = all(column.candidates(first.split("\t")) for column in _SENTENCES)
    if has_header or starts_an_object(first) or suffix_of(path) in (".csv", ".jsonl", ".json"):
        return _pairs(read_columns(lines, _SENTENCES), options)
    return _pairs(map(_two_sentences, lines), options)


def _two_sentences(line: Line) -> Row:
    cells = line.text.split("\t") if line.text.strip() else ["", ""]
    if len(cells) < 2 or "".join(cells[2:]).strip():
        raise InputError(
            f"{line.place}: expected a premise, one tab and a hypothesis, not {line.text[:40]!r}."
        )
    return line.place, cells


def _pairs(rows: Iterable[Row], options: ReadOptions, allow_empty: bool = True) -> Iterator[Pair]:
    lines = (Line(place, text) for place, cells in rows for text in cells[:2])
    sentences = tokenize(lines, options, allow_empty)
    return (Pair(premise, next(sentences)) for premise in sentences)
