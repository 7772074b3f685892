"""Print each sentence's log-probabilities and perplexity, then the whole file's."""

import itertools
import sys
from typing import Any

from elmo_cli.flags import Flags, Parser, add_inference_flags, load_embedder, read_options
from elmo_cli.progress import with_progress


def add_flags(parser: Parser) -> None:
    parser.add_argument("input", help="text, a table, CoNLL or FASTA; - for standard input")
    add_inference_flags(parser)


def run(flags: Flags) -> None:
    from elmo_tf.formats.tables import spreadsheet_writer
    from elmo_tf.layers.softmax import total_score
    from elmo_tf.text.records import read_records

    model = load_embedder(flags)
    records = read_records(flags.input, read_options(flags, model.tokenizer))
    # Training skips blank lines, so scoring them would only distort the total.
    records, to_score = itertools.tee(record for record in records if record.tokens)
    scores = model.score_iter(record.tokens for record in to_score)
    write_row = spreadsheet_writer(sys.stdout, "\t", ".4f")

    def printed() -> Any:
        pairs = with_progress(zip(records, scores, strict=True), flags)
        for number, (record, score) in enumerate(pairs):
            if number == 0:
                write_row(["key", "predictions", "forward", "backward", "perplexity"])
            write_row(_row(record.key, score))
            yield score

    write_row(_row("total", total_score(printed())))


def _row(key: str, score: Any) -> list[Any]:
    return [key, score.predictions, *map(float, (score.forward, score.backward, score.perplexity))]
