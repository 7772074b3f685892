"""Learn static word vectors from co-occurrence counts, or with word2vec."""

import sys

from elmo_cli.flags import Flags, Parser, add_text_flags, add_tokenizer_flag, number, read_options

_OPTIONS = {
    "dim": "a vector's size (default: 100)",
    "window": "tokens of context on each side (default: 5)",
    "min_count": "rarer words get no vector (default: 3)",
    "max_words": "the most words to keep (default: 200,000)",
    "epochs": "with word2vec, passes over the text (default: 5)",
}


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("method", type=str.lower, choices=["counts", "word2vec"], help="counts: PPMI, then SVD")
    add("files", nargs="+", metavar="FILE", help="lines of text, CoNLL-U or FASTA, plain or gzip")
    add("--output", required=True, metavar="FILE", help="in word2vec's text format; may end in .gz")
    for name, text in _OPTIONS.items():
        add(f"--{name.replace('_', '-')}", type=number(int, 1), metavar="N", help=text)
    add("--skip-gram", action="store_true", help="with word2vec, in place of CBOW; slower")
    add("--seed", type=number(int, 0, 2**32 - 1), default=0, metavar="N", help="default: 0")
    add_text_flags(parser)
    add_tokenizer_flag(parser)


def run(flags: Flags) -> None:
    from elmo_tf.errors import InputError
    from elmo_tf.formats.paths import checked_output
    from elmo_tf.formats.word_vectors import MODEL_SUFFIXES, write_word_vectors
    from elmo_tf.text.text_files import TextFiles

    output = checked_output(flags.output, flags.files)
    if output.name.lower().endswith(MODEL_SUFFIXES):
        raise InputError(f"{output} would be taken for a model. End its name in .txt or .txt.gz.")
    text = TextFiles(flags.files, read_options(flags))
    options = {name: vars(flags)[name] for name in _OPTIONS if vars(flags)[name] is not None}
    if flags.method == "word2vec":
        from elmo_paper.analysis.word2vec import word2vec_vectors

        vectors = word2vec_vectors(text, seed=flags.seed, skip_gram=flags.skip_gram, **options)
    elif flags.epochs or flags.skip_gram:
        raise InputError("--epochs and --skip-gram are for word2vec, not for counts.")
    else:
        from elmo_paper.analysis.counts import count_vectors

        vectors = count_vectors(text, seed=flags.seed, **options)
    write_word_vectors(vectors, output)
    print(
        f"Wrote {len(vectors.words):,} vectors of size {vectors.dim} to {output}", file=sys.stderr
    )
