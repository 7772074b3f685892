"""Print each sentence's log-probabilities and perplexity, then the whole file's."""

import itertools
import sys

from elmo_cli.flags import Flags, Parser, load_embedder
from elmo_cli.sentences import add_sentence_flags, sentences_of, with_progress


def add_flags(parser: Parser) -> None:
    add_sentence_flags(parser)
    parser.add_argument(
        "--surprisal", action="store_true", help="print a row for each token, not for each sentence"
    )
    parser.add_shared("--closed-vocabulary")
    parser.add_inference_flags()


def run(flags: Flags) -> None:
    from elmo_tf.files.lines import check_readable
    from elmo_tf.outputs.scores import write_scores, write_surprisal

    check_readable(flags.input)
    model = load_embedder(flags)
    # Training skips blank lines, so scoring them would only distort the total.
    sentences, to_score = itertools.tee(
        (record, offsets)
        for record, offsets in sentences_of(flags, model.tokenizer)
        if record.tokens
    )
    scores = model.score_iter((record.tokens for record, _ in to_score), flags.closed_vocabulary)
    scored = with_progress(zip(sentences, scores, strict=True), flags)
    write = write_surprisal if flags.surprisal else write_scores
    write(scored, sys.stdout, with_offsets=flags.split_sentences)
