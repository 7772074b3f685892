"""Learn static word vectors from co-occurrence counts, or with word2vec."""

from elmo_cli.flags import Flags, Parser, number, read_options, values_of

_OPTIONS = {
    "dim": "a vector's size (default: 100)",
    "window": "tokens of context on each side (default: 5)",
    "min_count": "rarer words get no vector (default: 3)",
    "max_words": "the most words to keep (default: 200,000)",
    "epochs": "with word2vec, passes over the text (default: 5)",
}


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    parser.add_choice("method", ["counts", "word2vec"], "counts: PPMI, then SVD")
    add("files", nargs="+", metavar="FILE", help="text, tables, CoNLL or FASTA, plain or gzip")
    add("--output", required=True, metavar="FILE", help="in word2vec's text format; may end in .gz")
    parser.add_shared("--overwrite")
    for name, text in _OPTIONS.items():
        add(f"--{name.replace('_', '-')}", type=number(int, 1), metavar="N", help=text)
    add("--skip-gram", action="store_true", help="with word2vec, in place of CBOW; slower")
    add("--seed", type=number(int, 0, 2**32 - 1), default=0, metavar="N", help="default: 0")
    parser.add_text_flags()
    parser.add_shared("--tokenizer")


def run(flags: Flags) -> None:
    from elmo_paper.analysis.static_vectors import train_word_vectors

    names = [*_OPTIONS, "output", "overwrite", "skip_gram", "seed"]
    options = {name: v for name, v in values_of(flags, *names).items() if v is not None}
    train_word_vectors(flags.method, *flags.files, reading=read_options(flags), **options)
