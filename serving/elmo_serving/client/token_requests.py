"""Sends sentences to a `tokens` signature in requests of a fit size, and takes the padding off."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from elmo_serving.client.connection import ServerError
from elmo_serving.client.served_model import ServedModel
from elmo_serving.exports.names import KEPT
from elmo_serving.limits import MAX_REQUEST_BYTES
from elmo_tf.errors import InputError
from elmo_tf.files.streams import chunks
from elmo_tf.spec.arrays import Arrays
from elmo_tf.text.padding import padded_rows

# Sentences are sorted by length within a window, so that little of a reply is padding.
TOKENS_PER_WINDOW = 16_384
SENTENCES_PER_WINDOW = 4096
REQUESTS_AT_ONCE = 4  # The server can merge them, and compute one while another travels.
POSITIONS_PER_REQUEST = 12_288
BYTES_PER_REQUEST = MAX_REQUEST_BYTES // 4

Answer = tuple[list[str], Arrays | None]  # A sentence and its outputs. An empty one has none.


def answers(
    model: ServedModel,
    signature: str,
    outputs: Sequence[str],
    sentences: Iterable[list[str]],
    batch_size: int,
) -> Iterator[Answer]:
    """Lazily and in order. Outputs with an axis of tokens may still be longer than the sentence."""
    numbered = enumerate(sentences)
    for pairs in chunks(numbered, SENTENCES_PER_WINDOW, lambda p: len(p[1]), TOKENS_PER_WINDOW):
        window = dict(pairs)
        numbers = sorted(filter(window.get, window), key=lambda number: -len(window[number]))
        sizes = [(len(window[n]), len("".join(window[n]).encode())) for n in numbers]
        groups = split_job(sizes, batch_size, POSITIONS_PER_REQUEST)
        requests = [{number: window[number] for number in numbers[group]} for group in groups]
        replies = in_parallel(lambda rows: _ask(model, signature, outputs, rows), requests)
        answered = {number: row for reply in replies for number, row in reply.items()}
        yield from ((tokens, answered.get(number)) for number, tokens in window.items())


def split_job(sizes: list[tuple[int, int]], most_rows: int, most_positions: int) -> list[slice]:
    """Cuts rows, given as their length and their bytes, into runs that each fit in a request."""
    starts, longest, total = [0], 0, 0
    for row, (length, size) in enumerate(sizes):
        count, longest, total = row - starts[-1] + 1, max(longest, length), total + size
        fits = count <= most_rows and count * longest <= most_positions
        if count > 1 and not (fits and total <= BYTES_PER_REQUEST):
            starts.append(row)
            longest, total = length, size
    ends = [*starts[1:], len(sizes)]
    return [slice(start, end) for start, end in zip(starts, ends, strict=True) if start < end]


def in_parallel(send: Callable, requests: list) -> list:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(send, requests))


def _ask(
    model: ServedModel, signature: str, outputs: Sequence[str], rows: dict[int, list[str]]
) -> dict[int, Arrays]:
    """The first row is the longest."""
    lengths = [len(row) for row in rows.values()]
    tokens = padded_rows([[token.encode() for token in row] for row in rows.values()], b"")
    try:
        inputs = {"tokens": tokens, "sequence_len": lengths}
        reply = model.predict(signature, inputs, [*outputs, *KEPT])
        read = int(reply["sequence_len"][0])
    except ServerError as error:
        if not (limit := re.search(r"has \d+ tokens, and the limit is ([\d,]+)", str(error))):
            raise
        read = int(limit[1].replace(",", ""))
    if read < lengths[0]:
        raise InputError(
            f"Sentence {next(iter(rows))} has {lengths[0]:,} tokens, and the served model reads "
            f"{read:,}. Split it, or export with a larger --max-tokens."
        )
    return {number: {n: reply[n][index] for n in outputs} for index, number in enumerate(rows)}
