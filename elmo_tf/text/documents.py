"""A file whose records are documents, read as their sentences."""

import itertools
from collections.abc import Iterator

from elmo_tf.errors import InputError
from elmo_tf.text.records import Record, is_short_enough, texts_of
from elmo_tf.text.segmentation import Span, split_sentences
from elmo_tf.text.source import Place, Source, split_texts

Offsets = tuple[int, ...]  # A sentence's start and end in its document, or () for a whole record.


def read_sentences(
    source: Source, language: str, shard: tuple[int, int] = (0, 1)
) -> Iterator[tuple[Record, Offsets]]:
    """Streams each sentence under its document's key. An empty document is one empty sentence.

    With `shard=(i, n)`, only every nth document is read, from the ith.
    """
    documents = itertools.islice(texts_of(source), shard[0], None, shard[1])
    spans, to_split = itertools.tee(
        (place, key, span)
        for place, key, text in documents
        for span in _sentences_in(text, language, place, source)
    )
    sentences = split_texts(((place, span.text) for place, _, span in to_split), source.options)
    for (place, tokens), (_, key, span) in zip(sentences, spans, strict=True):
        if is_short_enough(tokens, place, source):
            yield Record(key, place.number, span.text, tokens), (span.start, span.end)


def _sentences_in(text: str | list[str], language: str, place: Place, source: Source) -> list[Span]:
    if not isinstance(text, str):
        message = f"{place} holds tokens, not raw text. Leave out --split-sentences."
        source.reject(place, InputError(message))
        return []
    return split_sentences(text, language) or [Span("", 0, 0)]
