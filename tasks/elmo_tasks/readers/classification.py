"""Texts with one label each: any table, fastText's lines, or trees."""

from collections.abc import Iterator

from elmo_tasks.examples import Labelled
from elmo_tasks.readers.labelled import at_least_one, check_spellings
from elmo_tasks.readers.trees import read_trees, starts_a_tree
from elmo_tf.files.lines import FilePath
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.records import read_records
from elmo_tf.readers.source import Source, tokenize
from elmo_tf.readers.tables.columns import LABEL_NAMES, Column
from elmo_tf.readers.tables.rows import read_columns, text_column


def read(path: FilePath, options: ReadOptions) -> list[Labelled]:
    source = Source(path, options)
    if source.format in ("auto", "text") and starts_a_tree(source.first_text()):
        return at_least_one(read_trees(source.lines, options.phrases), path)
    label = Column(LABEL_NAMES, "--label-column", options.label_column, "label")
    rows = at_least_one(read_columns(source, [text_column(source), label]), path)
    check_spellings((row.place, row.cells[1]) for row in rows)
    texts = ((row.place, row.cells[0]) for row in rows)
    sentences = tokenize(texts, options, allow_empty=False)
    return [Labelled(tokens, row.cells[1]) for tokens, row in zip(sentences, rows, strict=True)]


def read_raw(path: FilePath, options: ReadOptions) -> Iterator[tuple[str, Labelled]]:
    return ((record.key, Labelled(record.tokens)) for record in read_records(path, options))
