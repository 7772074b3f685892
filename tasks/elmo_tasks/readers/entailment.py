"""Premises and hypotheses, as in SNLI and MultiNLI."""

import itertools
from collections.abc import Iterable, Iterator

from elmo_tasks.examples import Pair
from elmo_tasks.readers.labelled import at_least_one, check_spellings
from elmo_tf.errors import InputError
from elmo_tf.files.lines import FilePath
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.source import Line, Source, tokenize
from elmo_tf.readers.tables.columns import Column
from elmo_tf.readers.tables.delimited import SEPARATORS, split_loosely
from elmo_tf.readers.tables.grids import ROWS_TO_HEADER
from elmo_tf.readers.tables.rows import TableRow, holds_objects, read_columns

_NAMES = [("sentence1", "premise"), ("sentence2", "hypothesis")]


def read(path: FilePath, options: ReadOptions) -> list[Pair]:
    """Leaves out the pairs on which the annotators did not agree."""
    label = Column(("gold_label", "label"), "--label-column", options.label_column, "label")
    rows = list(read_columns(Source(path, options), [*_sentence_columns(options), label]))
    # Hugging Face's copies number the three labels from 0, and write -1 for "-".
    undecided = "-1" if {row.cells[2] for row in rows} == {"-1", "0", "1", "2"} else "-"
    rows = at_least_one((row for row in rows if row.cells[2] != undecided), path)
    check_spellings((row.place, row.cells[2].lower()) for row in rows)
    pairs = _pairs(rows, options, allow_empty=False)
    return [pair._replace(label=row.cells[2].lower()) for row, pair in pairs]


def read_raw(path: FilePath, options: ReadOptions) -> Iterator[tuple[str, Pair]]:
    source, columns = Source(path, options), _sentence_columns(options)
    is_table = _is_table(source, columns)
    rows = read_columns(source, columns) if is_table else map(_two_sentences, source.lines)
    return ((row.key, pair) for row, pair in _pairs(rows, options))


def _sentence_columns(options: ReadOptions) -> list[Column]:
    first, _, second = (options.text_column or "").partition(",")
    chosen = [first.strip(), second.strip()] if second else ["", ""]
    flag = "--text-column PREMISE,HYPOTHESIS"
    return [Column(names, flag, name) for names, name in zip(_NAMES, chosen, strict=True)]


def _is_table(source: Source, columns: list[Column]) -> bool:
    """Or else each line is a premise, a tab and a hypothesis."""
    options = source.options
    if source.format not in ("auto", "tsv"):
        return source.format != "text"
    if columns[0].chosen or options.id_column or options.header or holds_objects(source):
        return True
    lines = itertools.product(source.head(ROWS_TO_HEADER), SEPARATORS)
    rows = (split_loosely(line.text, separator) for line, separator in lines)
    return any(all(column.candidates(cells) for column in columns) for cells in rows)


def _two_sentences(line: Line) -> TableRow:
    cells = line.text.split("\t") if line.text.strip() else ["", ""]
    if len(cells) < 2 or "".join(cells[2:]).strip():
        raise InputError(
            f"{line.place}: expected a premise, one tab and a hypothesis, not {line.text[:40]!r}. "
            "For a table, pass --text-column PREMISE,HYPOTHESIS."
        )
    return TableRow(line.place, str(line.place.number - 1), cells)


def _pairs(
    rows: Iterable[TableRow], options: ReadOptions, allow_empty: bool = True
) -> Iterator[tuple[TableRow, Pair]]:
    rows, to_split = itertools.tee(rows)
    texts = ((row.place, text) for row in to_split for text in row.cells[:2])
    sentences = tokenize(texts, options, allow_empty)
    return ((row, Pair(next(sentences), next(sentences))) for row in rows)
