"""Print each sentence's log-probabilities and perplexity, then the whole file's."""

import itertools
from typing import Any

from elmo_cli.flags import Flags, Parser, add_inference_flags, load_embedder, read_options
from elmo_cli.progress import with_progress


def add_flags(parser: Parser) -> None:
    parser.add_argument("input", help="lines of text, CoNLL-U or FASTA; - for standard input")
    add_inference_flags(parser)


def run(flags: Flags) -> None:
    from elmo_tf.layers.softmax import total_score
    from elmo_tf.text.records import read_records

    model = load_embedder(flags)
    records = read_records(flags.input, read_options(flags, model.tokenizer))
    # Training skips blank lines, so scoring them would only distort the total.
    records, to_score = itertools.tee(record for record in records if record.tokens)
    scores = model.score_iter(record.tokens for record in to_score)

    def printed() -> Any:
        pairs = with_progress(zip(records, scores, strict=True), flags)
        for number, (record, score) in enumerate(pairs):
            if number == 0:
                print("key\tpredictions\tforward\tbackward\tperplexity")
            _print_row(record.key, score)
            yield score

    _print_row("total", total_score(printed()))


def _print_row(key: str, score: Any) -> None:
    figures = (f"{figure:.4f}" for figure in (score.forward, score.backward, score.perplexity))
    print(key, score.predictions, *figures, sep="\t")
