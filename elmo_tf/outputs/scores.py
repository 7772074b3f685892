"""What `elmo-tf score` writes: a row for each sentence, token or word."""

import dataclasses
import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from elmo_tf.files.streams import peek
from elmo_tf.outputs.checks import OutputKind
from elmo_tf.outputs.formats import table_format
from elmo_tf.outputs.tables import (
    Columns,
    Row,
    spreadsheet_writer,
    with_key,
    write_table,
    written_columns,
)
from elmo_tf.readers.documents import Passage
from elmo_tf.scoring import Score, total_score, word_scores

Scored = Iterable[tuple[Passage, Score]]

_OFFSETS = {"start": int, "end": int}
_SURPRISALS = {"forward_surprisal": float, "backward_surprisal": float}
_TOTALS = {"forward": float, "backward": float, "perplexity": float}
_COLUMNS: dict[str, dict[str, type]] = {
    "sentence": {"predictions": int, **_TOTALS, "unknown": int},
    "token": {"position": int, "token": str, **_SURPRISALS, "unknown": int},
    "word": {"position": int, "word": str, **_OFFSETS, **_SURPRISALS, "unknown": int},
}


def scores_kind(kept: Sequence[str] = ()) -> OutputKind:
    def recognises(path: Path) -> bool:
        names = written_columns(path, kept).removesuffix(" start end")
        return any(names == " ".join(["key", *columns]) for columns in _COLUMNS.values())

    return OutputKind("score", recognises)


@dataclasses.dataclass
class ScoreFile:
    """Where scores go and how, as `score`'s flags say. Making one checks that they agree."""

    path: str = "-"
    asked_format: str | None = None
    unit: Literal["sentence", "token", "word"] = "sentence"
    kept: Sequence[str] = ()
    with_offsets: bool = False  # Those of each sentence. A word always has its own.
    bits: bool = False

    def __post_init__(self) -> None:
        self._format = table_format(self.path, self.asked_format)
        self._nats_per_unit = math.log(2) if self.bits else 1.0
        offsets = _OFFSETS if self.with_offsets and self.unit != "word" else {}
        self._columns: Columns = with_key(self.kept, _COLUMNS[self.unit] | offsets)

    def write(self, scored: Scored) -> Score:
        """Returns the total. Only the table that is printed for people has it as a row."""
        total = Score(0.0, 0.0, 0)

        def counted() -> Scored:
            nonlocal total
            for passage, score in scored:
                total = total_score([total, score])
                yield passage, score

        rows = self._word_rows(counted()) if self.unit == "word" else self._rows(counted())
        _, rows = peek(rows, 1)  # The header waits, so that a refused input prints nothing.
        if self.path != "-" or self.asked_format:
            write_table(rows, self._columns, self.path, self._format)
            return total
        write_row = spreadsheet_writer(sys.stdout, "\t", ".4f")
        for row in itertools.chain([list(self._columns)], rows):
            write_row(row)
        if self.unit == "sentence":
            offsets = [None, None] * self.with_offsets
            write_row(["total", *[None] * len(self.kept), *self._figures(total), *offsets])
        return total

    def _figures(self, score: Score) -> Row:
        forward, backward = (one / self._nats_per_unit for one in score[:2])
        return [score.predictions, forward, backward, score.perplexity, score.unknown]

    def _rows(self, scored: Scored) -> Iterator[Row]:
        for passage, score in scored:
            key = [passage.record.key, *passage.cells]
            offsets = passage.offsets if self.with_offsets else ()
            if self.unit == "sentence":
                yield [*key, *self._figures(score), *offsets]
                continue
            surprisals = (score.surprisal / self._nats_per_unit).tolist()
            tokens = zip(passage.record.tokens, surprisals, score.is_unknown, strict=True)
            for position, (token, surprisal, is_unknown) in enumerate(tokens):
                yield [*key, position, token, *surprisal, int(is_unknown), *offsets]

    def _word_rows(self, scored: Scored) -> Iterator[Row]:
        """Positions run through a record, and a word is one row even if a sentence ends in it."""
        for _, sentences in itertools.groupby(scored, lambda pair: pair[0].place):
            rows: list[list] = []
            end = None
            for passage, score in sentences:
                record, offset = passage.record, passage.offsets[0]
                for word in word_scores(record.text, record.tokens, score):
                    if offset + word.start != end:
                        key = record.key, *passage.cells
                        rows.append([*key, len(rows), "", offset + word.start, 0, 0.0, 0.0, 0])
                    text, start, _, forward, backward, unknown = rows[-1][-6:]
                    end = offset + word.end
                    forward += word.forward / self._nats_per_unit
                    backward += word.backward / self._nats_per_unit
                    unknown += word.unknown
                    rows[-1][-6:] = text + word.word, start, end, forward, backward, unknown
            yield from rows
