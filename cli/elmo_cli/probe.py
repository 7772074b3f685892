"""Measure what each layer knows of parts of speech or of word senses."""

import json

from elmo_cli.flags import MODEL_FILES, Flags, Parser, model_files, number, read_options


def add_flags(parser: Parser) -> None:
    kinds = parser.add_subparsers(dest="kind", metavar="{pos,senses}", required=True)
    pos = kinds.add_parser("pos", help="parts of speech, by a linear classifier")
    senses = kinds.add_parser("senses", help="word senses, by the nearest centroid")
    for kind, form in [
        (pos, "CoNLL-U, or columns of tokens and tags"),
        (senses, "NAME.data.xml, with NAME.gold.key.txt beside it"),
    ]:
        kind.add_argument("--train", required=True, metavar="FILE", help=form)
        kind.add_argument("--test", required=True, metavar="FILE", help="in the same format")
        kind.add_argument("--model", help="a model, or a file of word vectors (default: mini)")
        kind.add_shared(*MODEL_FILES, "--tf32", "--vectors-encoding")
    add = pos.add_argument
    add("--max-tokens", type=number(int, 1), default=50_000, metavar="N", help="default: 50000")
    add("--seed", type=number(int, 0), default=0, metavar="N", help="of the training sample")
    pos.add_text_flags(labels=True)
    senses.add_argument(
        "--wordnet", metavar="PATH", help="index.sense or its folder (default: /usr/share/wordnet)"
    )


def run(flags: Flags) -> None:
    from elmo_paper.analysis import open_encoder
    from elmo_tf.files.lines import check_readable

    check_readable(flags.train, flags.test)
    encoder = open_encoder(flags.model, flags.vectors_encoding, **model_files(flags))
    if flags.kind == "pos":
        from elmo_paper.analysis.pos_probe import probe_pos

        options = read_options(flags)
        scores = probe_pos(encoder, flags.train, flags.test, flags.max_tokens, flags.seed, options)
    else:
        from elmo_paper.analysis.sense_probe import probe_senses

        scores = probe_senses(encoder, flags.train, flags.test, flags.wordnet)
    print(json.dumps(scores))
