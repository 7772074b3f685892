"""What `elmo-tf score` prints: a tab-separated row for each sentence, or for each token."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

from elmo_tf.files.streams import peek
from elmo_tf.outputs.tables import Row, spreadsheet_writer
from elmo_tf.readers.documents import Offsets
from elmo_tf.readers.records import Record
from elmo_tf.scoring import Score, total_score

Scored = Iterable[tuple[tuple[Record, Offsets], Score]]

SENTENCE_COLUMNS = "key", "predictions", "forward", "backward", "perplexity", "unknown"
TOKEN_COLUMNS = "key", "position", "token", "forward_surprisal", "backward_surprisal", "unknown"


def write_scores(scored: Scored, file: TextIO, with_offsets: bool) -> None:
    scored, write_row = _begin(scored, file, SENTENCE_COLUMNS, with_offsets)

    def written() -> Iterator[Score]:
        for (record, offsets), score in scored:
            write_row([record.key, *_figures(score), *offsets])
            yield score

    write_row(["total", *_figures(total_score(written())), *[None, None] * with_offsets])


def _figures(score: Score) -> list[Any]:
    return [score.predictions, score.forward, score.backward, score.perplexity, score.unknown]


def write_surprisal(scored: Scored, file: TextIO, with_offsets: bool) -> None:
    scored, write_row = _begin(scored, file, TOKEN_COLUMNS, with_offsets)
    for (record, offsets), score in scored:
        tokens = zip(record.tokens, score.surprisal.tolist(), score.is_unknown, strict=True)
        for position, (token, surprisal, is_unknown) in enumerate(tokens):
            write_row([record.key, position, token, *surprisal, int(is_unknown), *offsets])


def _begin(
    scored: Scored, file: TextIO, columns: Row, with_offsets: bool
) -> tuple[Scored, Callable[[Row], None]]:
    """The header waits for the first score, so that a refused input prints nothing."""
    _, scored = peek(scored, 1)
    write_row = spreadsheet_writer(file, "\t", ".4f")
    write_row([*columns, *["start", "end"] * with_offsets])
    return scored, write_row
