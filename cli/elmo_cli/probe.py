"""Measure what a model knows of grammar, of parts of speech or of word senses."""

import json

from elmo_cli.flags import Flags, Parser, load_encoder, number, read_options, values_of

_OF_PAIRS = "direction", "closed_vocabulary", "good_column", "bad_column", "group_column"


def add_flags(parser: Parser) -> None:
    kinds = parser.add_subparsers(dest="kind", metavar="{pairs,pos,senses}", required=True)
    pairs = kinds.add_parser("pairs", help="minimal pairs, by which sentence is the likelier")
    add = pairs.add_argument
    add("files", nargs="+", metavar="FILE", help="BLiMP's JSON lines, or any table of pairs")
    add("--good-column", metavar="NAME", help="the acceptable sentence (default: sentence_good)")
    add("--bad-column", metavar="NAME", help="the other one (default: sentence_bad)")
    add("--group-column", metavar="NAME", help="to score apart (default: UID or group, if any)")
    text = "of the scores (default: forward, as in published figures)"
    pairs.add_choice("--direction", ["forward", "backward", "both"], text, default="forward")
    pairs.add_shared("--closed-vocabulary")
    pairs.add_model_flags()
    pairs.add_text_flags()

    pos = kinds.add_parser("pos", help="parts of speech, by a linear classifier")
    senses = kinds.add_parser("senses", help="word senses, by the nearest centroid")
    for kind, form in [
        (pos, "CoNLL-U, or columns of tokens and tags"),
        (senses, "NAME.data.xml, with NAME.gold.key.txt beside it"),
    ]:
        kind.add_argument("--train", required=True, metavar="FILE", help=form)
        kind.add_argument("--test", required=True, metavar="FILE", help="in the same format")
        kind.add_model_flags(or_vectors=True)
    add = pos.add_argument
    add("--max-tokens", type=number(int, 1), default=50_000, metavar="N", help="default: 50000")
    add("--seed", type=number(int, 0), default=0, metavar="N", help="of the training sample")
    pos.add_text_flags(labels=True)
    senses.add_argument(
        "--wordnet", metavar="PATH", help="index.sense or its folder (default: /usr/share/wordnet)"
    )


def run(flags: Flags) -> None:
    from elmo_tf.files.lines import check_readable

    check_readable(*(flags.files if flags.kind == "pairs" else [flags.train, flags.test]))
    encoder, options = load_encoder(flags), read_options(flags)
    if flags.kind == "pairs":
        from elmo_paper.analysis.pair_probe import probe_pairs

        scores = probe_pairs(encoder, *flags.files, reading=options, **values_of(flags, *_OF_PAIRS))
    elif flags.kind == "pos":
        from elmo_paper.analysis.pos_probe import probe_pos

        scores = probe_pos(encoder, flags.train, flags.test, flags.max_tokens, flags.seed, options)
    else:
        from elmo_paper.analysis.sense_probe import probe_senses

        scores = probe_senses(encoder, flags.train, flags.test, flags.wordnet)
    print(json.dumps(scores))
