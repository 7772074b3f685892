"""The sentences of a user's file, whatever its format. Every command reads through here."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from elmo_tf.errors import InputError
from elmo_tf.files.lines import FilePath
from elmo_tf.readers.conll import conll2012
from elmo_tf.readers.conll.token_tables import read_token_table
from elmo_tf.readers.formats import FORMATS
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.signs import looks_like
from elmo_tf.readers.source import Place, Source, check_length
from elmo_tf.readers.tables.rows import read_columns, text_column
from elmo_tf.text.token_lists import split_all


class Record(NamedTuple):
    key: str  # The user's id, or else the record's number from 0.
    line: int  # Where it begins, from 1: a line, or a row of Excel, Parquet or a JSON array.
    text: str
    tokens: list[str]


# What each format gives: a place, a key, and a text that is yet to be split or else its tokens.
Texts = Iterator[tuple[Place, str, str | list[str]]]


def read_records(path: FilePath, options: ReadOptions | None = None) -> Iterator[Record]:
    """Streams a file's sentences, empty ones too, in order. Ids are kept, even if they repeat."""
    return records_of(Source(path, options or ReadOptions()))


def records_of(source: Source) -> Iterator[Record]:
    texts, to_split = itertools.tee(texts_of(source))
    sentences = split_all(((place, text) for place, _, text in to_split), source.options.tokenizer)
    joiner = "" if source.format == "fasta" else " "
    for (place, tokens), (_, key, text) in zip(sentences, texts, strict=True):
        if is_short_enough(tokens, place, source):
            written = text.strip() if isinstance(text, str) else joiner.join(tokens)
            yield Record(key, place.number, written, tokens)


def is_short_enough(tokens: list[str], place: Place, source: Source) -> bool:
    try:
        check_length(len(tokens), place)
    except InputError as error:
        source.reject(place, error)
        return False
    return True


def is_plain_text(source: Source) -> bool:
    """Whether each line is a text. Under a neutral name, what looks like more is refused."""
    if source.format != "auto" or source.options.names_columns:
        return source.format == "text"
    if kind := looks_like(source):
        raise InputError(
            f"{source.name} looks like {kind}, but its name does not say so. Pass --input-format "
            f"{kind}, or --input-format text if each line is a sentence."
        )
    return True


def texts_of(source: Source) -> Texts:
    texts = _texts_by_format(source)
    return _undamaged(texts, source) if source.survives_bad_records else texts


def _undamaged(texts: Texts, source: Source) -> Texts:
    for place, key, text in texts:
        try:
            source.check_undamaged([key, text] if isinstance(text, str) else [key, *text], place)
        except InputError as error:
            source.reject(place, error)
        else:
            yield place, key, text


def _texts_by_format(source: Source) -> Texts:
    kind = FORMATS.get("text" if is_plain_text(source) else source.format)
    if kind and kind.holds == "texts":
        return kind.read(source)
    rows = read_columns(source, [text_column(source)])
    return ((place, key, text) for place, key, (text,) in rows)


def line_texts(source: Source) -> Texts:
    return ((place, str(place.number - 1), text) for place, text in source.lines)


def conll_texts(source: Source) -> Texts:
    options = source.options
    if conll2012.is_conll2012(source):
        if options.id_column:
            raise InputError(f"{source.name} has no ids for sentences. Leave out --id-column.")
        parts = (part for _, part in conll2012.documents_of(source))
        for number, rows in enumerate(itertools.chain.from_iterable(parts)):
            yield rows[0].place, str(number), conll2012.words(rows)
        return
    table = read_token_table(source)
    for number, sentence in enumerate(table.sentences):
        place = sentence.rows[0].place
        key: str | None = str(number)
        if options.id_column:
            key = table.id_of(sentence, options.id_column)
        if not key:
            raise InputError(
                f"{place}: the sentence has no comment `# {options.id_column} = ...`. Add one, "
                "or leave out --id-column."
            )
        yield place, key, table.tokens(sentence)
