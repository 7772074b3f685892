"""A file whose records are documents, read as their sentences."""

import itertools
from collections.abc import Iterator

from elmo_tf.errors import InputError
from elmo_tf.files.streams import chunks
from elmo_tf.readers.records import Record, Texts, is_plain_text, is_short_enough, texts_of
from elmo_tf.readers.source import Place, Source
from elmo_tf.text.sentences import Span, split_sentences
from elmo_tf.text.token_lists import split_all
from elmo_tf.text.wrapping import layout_of

Offsets = tuple[int, ...]  # A sentence's start and end in its document, or () for a whole record.

_LINES_TO_JUDGE_WRAPPING = 2000


def read_sentences(
    source: Source, language: str, shard: tuple[int, int] = (0, 1)
) -> Iterator[tuple[Record, Offsets]]:
    """Streams each sentence under its document's key. An empty document is one empty sentence.

    With `shard=(i, n)`, only every nth document is read, from the ith.
    """
    documents = itertools.islice(documents_of(source), shard[0], None, shard[1])
    spans, to_split = itertools.tee(
        (place, key, span)
        for place, key, text in documents
        for span in _sentences_in(text, language, place, source)
    )
    sentences = split_all(
        ((place, span.text) for place, _, span in to_split), source.options.tokenizer
    )
    for (place, tokens), (_, key, span) in zip(sentences, spans, strict=True):
        if is_short_enough(tokens, place, source):
            yield Record(key, place.number, span.text, tokens), (span.start, span.end)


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


def _sentences_in(text: str | list[str], language: str, place: Place, source: Source) -> list[Span]:
    if not isinstance(text, str):
        message = f"{place} holds tokens, not raw text. Leave out --split-sentences."
        source.reject(place, InputError(message))
        return []
    return split_sentences(text, language) or [Span("", 0, 0)]
