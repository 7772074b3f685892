"""Serve a page on 127.0.0.1 to try sentences on."""

import contextlib
import sys

from elmo_cli.flags import Flags, Parser, load_embedder, number, read_options
from elmo_cli.sentences import add_document_flags


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("corpus", nargs="*", metavar="CORPUS", help="files or folders to look words up in")
    port = number(int, 0, 65535)
    add("--port", type=port, default=8080, help="0 picks a free one (default: 8080)")
    add_document_flags(parser)
    parser.add_model_flags()
    parser.add_text_flags()


def run(flags: Flags) -> None:
    from elmo_paper.analysis.corpus import Corpus
    from elmo_paper.explore.answers import Explorer
    from elmo_paper.explore.concordance import Concordance
    from elmo_paper.explore.server import PageServer
    from elmo_tf.errors import refuse_unused
    from elmo_tf.presets import DEFAULT
    from elmo_tf.readers.formats import check_options_apply
    from elmo_tf.readers.read_options import FLAG_NAMES

    if not flags.corpus:
        unused = sorted(flags.given & {"split_sentences", *FLAG_NAMES} - {"tokenizer"})
        refuse_unused({f"--{name.replace('_', '-')}": True for name in unused}, "without a corpus")
    files = Corpus(flags.corpus).paths  # Before the model is opened, which may mean a download.
    check_options_apply(read_options(flags), files)
    with PageServer(flags.port) as server:
        model, concordance = load_embedder(flags), None
        if files:
            print("Reading the corpus.", file=sys.stderr)
            language = flags.language if flags.split_sentences else None
            corpus = Corpus(flags.corpus, read_options(flags, model.tokenizer), language)
            concordance = Concordance(corpus, model)
        name = flags.model or flags.weight_file or DEFAULT
        server.explorer = Explorer(model, name, concordance)
        with contextlib.suppress(KeyboardInterrupt):  # SIGTERM too.
            print(f"Open {server.url} in a browser. Ctrl-C stops it.", flush=True)
            server.serve_forever()
