"""Give the log-probabilities and perplexity of sentences, or the surprisal of their words."""

import itertools
import sys

from elmo_cli.flags import Flags, Parser, inputs_of, load_embedder
from elmo_cli.sentences import add_sentence_flags, kept_names, passages_of, with_progress


def add_flags(parser: Parser) -> None:
    add_sentence_flags(parser)
    add = parser.add_argument
    text = "a .csv, .tsv, .jsonl or .parquet file (default: a table on standard output)"
    add("output", nargs="?", default="-", help=text)
    parser.add_choice("--output-format", ["csv", "tsv", "jsonl", "parquet"], "default: by name")
    add("--surprisal", action="store_true", help="a row for each token, not for each sentence")
    add("--by-word", action="store_true", help="a row of surprisal for each word between spaces")
    add("--bits", action="store_true", help="logarithms to base 2, in place of natural ones")
    parser.add_shared("--closed-vocabulary", "--overwrite")
    parser.add_inference_flags()


def run(flags: Flags) -> None:
    from elmo_tf.files.lines import check_readable
    from elmo_tf.outputs.scores import ScoreFile, scores_kind

    if flags.output != "-":
        scores_kind(kept_names(flags)).checked(flags.output, inputs_of(flags), flags.overwrite)
    output = ScoreFile(
        flags.output,
        flags.output_format,
        unit="word" if flags.by_word else "token" if flags.surprisal else "sentence",
        kept=kept_names(flags),
        with_offsets=flags.split_sentences,
        bits=flags.bits,
    )
    check_readable(flags.input)
    model = load_embedder(flags)
    # Training skips blank lines, so scoring them would only distort the total.
    passages, to_score = itertools.tee(
        passage for passage in passages_of(flags, model.tokenizer) if passage.record.tokens
    )
    scores = model.score_iter((one.record.tokens for one in to_score), flags.closed_vocabulary)
    total = output.write(with_progress(zip(passages, scores, strict=True), flags))
    if flags.output != "-":
        print(f"Wrote {flags.output}. The perplexity is {total.perplexity:.4f}.", file=sys.stderr)
