"""Documents and their clusters of mentions, from CoNLL-2012."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

from elmo_tasks.examples import Document, TokenSpan
from elmo_tasks.readers.labelled import at_least_one
from elmo_tf.errors import InputError
from elmo_tf.files.lines import FilePath
from elmo_tf.readers.conll import conll2012
from elmo_tf.readers.conll.conll2012 import WordRows, read_documents, words
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.records import is_plain_text, records_of
from elmo_tf.readers.source import Line, Place, Source, check_length, tokenize
from elmo_tf.text.sentences import split_sentences
from elmo_tf.text.wrapping import layout_of

_MARK = re.compile(r"(\()?(\d+)(\))?")
_CELL = re.compile(r"[-_]|(?:(?:\(\d++\)?+|\d++\))\|?)++")


def read(path: FilePath, options: ReadOptions) -> list[Document]:
    documents = [
        Document(name, [words(sentence) for sentence in sentences], _clusters(sentences))
        for name, sentences in read_documents(path, options)
    ]
    hint = "In CoNLL-2012 the last column marks mentions, such as (7)."
    at_least_one((document for document in documents if document.clusters), path, hint)
    return documents


def read_raw(path: FilePath, options: ReadOptions) -> Iterator[tuple[str, Document]]:
    """A document is a run of lines between blank ones, or a table's cell."""
    source = Source(path, options)
    if source.format in ("auto", "conll") and conll2012.is_conll2012(source):
        for name, sentences in conll2012.documents_of(source):
            yield name, Document(name, [words(sentence) for sentence in sentences])
    elif is_plain_text(source):
        runs = itertools.groupby(source.lines, lambda line: bool(line.text.strip()))
        for number, lines in enumerate(list(run) for is_text, run in runs if is_text):
            yield str(number), _document(str(number), lines, options)
    else:
        for key, line, text, _ in records_of(source):
            lines = [Line(Place(source.name, line), part) for part in text.splitlines()]
            yield key, _document(key, lines, options)


def _document(name: str, lines: list[Line], options: ReadOptions) -> Document:
    written = [line.text for line in lines]
    parts = [Line(lines[0].place, "\n".join(written))] if layout_of(written).is_wrapped else lines
    texts = ((place, span.text) for place, text in parts for span in split_sentences(text))
    sentences, length = [], 0
    for tokens in filter(None, tokenize(texts, options)):
        sentences.append(tokens)
        length += len(tokens)
        check_length(length, lines[0].place)
    return Document(name, sentences)


def _clusters(sentences: list[WordRows]) -> list[list[TokenSpan]]:
    """In the order of the text. A span that is marked twice stays in its first cluster."""
    rows = [row for sentence in sentences for row in sentence]
    check_length(len(rows), rows[0][0])
    unclosed: dict[str, list[int]] = defaultdict(list)
    entity_of: dict[TokenSpan, str] = {}
    for position, (place, cells) in enumerate(rows):
        if not _CELL.fullmatch(cells[-1]):
            raise InputError(
                f"{place}: the last column has {cells[-1][:40]!r}. Expected -, or the brackets "
                "of mentions, such as (7, 7) or (7)|(8."
            )
        for opens, entity, closes in _MARK.findall(cells[-1]):
            if opens:
                unclosed[entity].append(position)
            if closes and not unclosed[entity]:
                raise InputError(f"{place}: {entity}) closes a mention that was never opened.")
            if closes:
                entity_of.setdefault((unclosed[entity].pop(), position), entity)
    for entity, starts in unclosed.items():
        if starts:
            raise InputError(f"{rows[starts[0]][0]}: the mention ({entity} is never closed.")
    clusters = defaultdict(list)
    for span, entity in sorted(entity_of.items()):
        clusters[entity].append(span)
    return list(clusters.values())
