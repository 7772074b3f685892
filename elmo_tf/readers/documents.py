"""A file whose records are documents, read as their sentences, each with its place."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from elmo_tf.errors import InputError
from elmo_tf.files.streams import chunks
from elmo_tf.readers.formats import GRID_FORMATS, OBJECT_FORMATS
from elmo_tf.readers.records import Record, Texts, is_plain_text, is_short_enough, texts_of
from elmo_tf.readers.source import Place, Source
from elmo_tf.readers.tables.columns import Column
from elmo_tf.readers.tables.rows import TableRow, read_columns, text_column
from elmo_tf.text.sentences import Span, split_sentences
from elmo_tf.text.token_lists import split_all
from elmo_tf.text.wrapping import layout_of

Offsets = tuple[int, ...]  # A sentence's start and end in its document, or () for a whole record.

_LINES_TO_JUDGE_WRAPPING = 2000
RECORDS_TO_JUDGE, _CHARACTERS_TO_JUDGE = 200, 2000


class KeptCell(str):
    """A cell that is copied from the input into the results."""


class Passage(NamedTuple):
    """A sentence, and what is known of the record that holds it."""

    record: Record
    offsets: tuple[int, int]  # Of `record.text` in the whole text.
    whole: str | list[str]
    cells: list[str]  # Of the further columns that were asked for.
    place: Place


def read_passages(
    source: Source,
    language: str | None = None,
    shard: tuple[int, int] = (0, 1),
    columns: Sequence[Column] = (),
) -> Iterator[Passage]:
    """Streams each record or, given a `language`, each of its sentences under the record's key.

    An empty record is one empty sentence. `shard=(i, n)` takes every nth record, from the ith.
    """
    rows = itertools.islice(_rows_of(source, language, columns), shard[0], None, shard[1])
    spans, to_split = itertools.tee(
        (row, span)
        for row in rows
        for span in _sentences_in(row.cells[0], language, row.place, source)
    )
    texts = (
        (row.place, span.text if isinstance(row.cells[0], str) else row.cells[0])
        for row, span in to_split
    )
    sentences = split_all(texts, source.options.tokenizer)
    for (place, tokens), ((_, key, (whole, *cells)), span) in zip(sentences, spans, strict=True):
        if is_short_enough(tokens, place, source):
            record = Record(key, place.number, span.text, tokens)
            yield Passage(record, (span.start, span.end), whole, list(map(KeptCell, cells)), place)


def read_sentences(source: Source, language: str) -> Iterator[tuple[Record, Offsets]]:
    return (passage[:2] for passage in read_passages(source, language))


def _rows_of(source: Source, language: str | None, columns: Sequence[Column]) -> Iterator[TableRow]:
    if not columns:
        texts = texts_of(source) if language is None else documents_of(source)
        return (TableRow(place, key, [text]) for place, key, text in texts)
    if source.format not in ("auto", *GRID_FORMATS, *OBJECT_FORMATS):
        raise InputError(
            f"{source.name} is read as {source.format}, and {columns[0].flag} needs a table. Leave "
            "it out, or name another format with --input-format."
        )
    return read_columns(source, [text_column(source), *columns])


def documents_of(source: Source) -> Texts:
    """Each record or, where plain text is wrapped, each paragraph under its first line's key."""
    texts = texts_of(source)
    if not is_plain_text(source):
        yield from texts
        return
    parts = chunks(texts, _LINES_TO_JUDGE_WRAPPING, lambda line: len(line[2]), 2_000_000)
    head = next(parts, [])
    layout = layout_of([str(text) for _, _, text in head])
    texts = itertools.chain(head, itertools.chain.from_iterable(parts))
    if not layout.is_wrapped:
        yield from texts
        return
    paragraph: list[str] = []
    texts, ahead = itertools.tee(texts)
    next(ahead)
    lines_below = itertools.chain((str(text) for _, _, text in ahead), [""])
    for (place, key, line), below in zip(texts, lines_below, strict=True):
        if not paragraph:
            first = place, key
        paragraph.append(str(line))
        if not layout.continues(str(line), below):
            if (text := "\n".join(paragraph)).strip():
                yield *first, text
            paragraph.clear()


def are_documents(texts: list[str], language: str) -> bool:
    """Whether most of the text is in records of several lines, or of three sentences or more."""

    def is_document(text: str) -> bool:
        return "\n" in text or len(split_sentences(text[:_CHARACTERS_TO_JUDGE], language)) >= 3

    return 2 * sum(len(text) for text in texts if is_document(text.strip())) > sum(map(len, texts))


def _sentences_in(
    text: str | list[str], language: str | None, place: Place, source: Source
) -> list[Span]:
    if language is None:
        whole = text if isinstance(text, str) else (" " * (source.format != "fasta")).join(text)
        sentence = whole.strip() if isinstance(text, str) else whole
        return [Span(sentence, start := whole.index(sentence), start + len(sentence))]
    if not isinstance(text, str):
        message = f"{place} holds tokens, not raw text. Leave out --split-sentences."
        source.reject(place, InputError(message))
        return []
    return split_sentences(text, language) or [Span("", 0, 0)]
