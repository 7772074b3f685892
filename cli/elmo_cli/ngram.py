"""Print the perplexity of a Kneser-Ney n-gram model, to compare with that of `score`."""

import json

from elmo_cli.flags import MODEL_FILES, Flags, Parser, number, open_stored_model, read_options


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="the text to train on")
    add("--test", required=True, metavar="FILE", help="the text to score, with --model's words")
    add("--order", type=number(int, 1), default=3, metavar="N", help="default: 3")
    parser.add_shared("--closed-vocabulary", "--model", *MODEL_FILES)
    parser.add_text_flags()
    parser.add_shared("--tokenizer")


def run(flags: Flags) -> None:
    from elmo_paper.analysis.ngram import ngram_perplexity, read_within_limit
    from elmo_tf.errors import ModelError
    from elmo_tf.files.lines import check_readable
    from elmo_tf.readers.formats import check_options_apply
    from elmo_tf.readers.text_files import TextFiles

    check_readable(flags.test, *flags.files)
    check_options_apply(read_options(flags), [flags.test, *flags.files])
    model = open_stored_model(flags)
    if model.vocabulary is None:
        raise ModelError(
            "Perplexities compare only over one vocabulary, and this model has none. Name a model "
            "that `score` takes."
        )
    test, train = (
        read_within_limit(TextFiles(files, read_options(flags, model.tokenizer)), flags.order)
        for files in ([flags.test], flags.files)
    )
    words = model.vocabulary.words
    print(json.dumps(ngram_perplexity(train, test, words, flags.order, flags.closed_vocabulary)))
