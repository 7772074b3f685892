"""Find a word's nearest uses in a corpus, and draw how its uses fall into senses."""

import json
import sys
from typing import Any

from elmo_cli.flags import (
    Flags,
    Parser,
    add_model_file_flags,
    add_text_flags,
    add_tokenizer_flag,
    model_files,
    number,
    read_options,
)


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="the corpus: text, CoNLL-U or FASTA")
    add(
        "--word",
        required=True,
        type=str.strip,
        help="one token; the picture keeps to its letter case",
    )
    add("--sentence", help="a sentence that uses the word")
    add("--occurrence", type=number(int, 1), metavar="N", help="which use, if it has several")
    add("--count", type=number(int, 1), default=5, metavar="N", help="neighbours (default: 5)")
    add("--any-word", action="store_true", help="search the uses of all words, which is slower")
    add("--model", help="a model, or a file of word vectors (default: the bundled model)")
    add("--layer", type=int, default=-1, metavar="N", help="from 0 (default: the top one)")
    add("--vectors", metavar="FILE", help="static vectors to compare with (default: layer 0)")
    add("--picture", metavar="FILE", help="a .png, .svg or .pdf of the word's uses, clustered")
    add("--clusters", type=number(int, 1), default=5, metavar="N", help="drawn (default: 5)")
    add("--seed", type=number(int, 0, 2**32 - 1), default=0, metavar="N", help="of the picture")
    add("--json", action="store_true", help="print the results as JSON")
    add_model_file_flags(parser)
    add_text_flags(parser)
    add_tokenizer_flag(parser)


def run(flags: Flags) -> None:
    from elmo_paper.analysis import neighbours, open_encoder
    from elmo_tf.errors import InputError
    from elmo_tf.formats.paths import checked_output
    from elmo_tf.formats.word_vectors import read_word_vectors
    from elmo_tf.text.sentences import token_lists
    from elmo_tf.text.text_files import TextFiles

    if flags.sentence is None and not flags.picture:
        raise InputError("Give a --sentence to find neighbours for, a --picture to draw, or both.")
    if flags.picture:
        from elmo_paper.analysis import sense_clusters, sense_picture

        picture = checked_output(flags.picture, [*flags.files, flags.vectors, flags.model])
        sense_picture.picture_format(picture)
    encoder: Any = open_encoder(flags.model, **model_files(flags))
    tokenizer = flags.tokenizer or encoder.tokenizer
    corpus = TextFiles(flags.files, read_options(flags, tokenizer))
    results: dict[str, Any] = {}
    if flags.sentence is not None:
        (tokens,) = token_lists([flags.sentence], tokenizer)
        position = _chosen_position(neighbours.positions_of(flags.word, tokens), flags)
        word = tokens[position]
        if flags.vectors:
            static = read_word_vectors(flags.vectors)
        else:
            static = neighbours.context_free_vectors(encoder, corpus, word)
        results["words"] = neighbours.nearest_words(static, word, flags.count)
        results["uses"] = neighbours.nearest_uses(
            encoder, tokens, position, corpus, flags.count, flags.layer, flags.any_word
        )
        if not flags.json:
            _print_neighbours(results, flags.vectors or "layer 0")
    if flags.picture:
        results["senses"] = sense_clusters.cluster_senses(
            encoder, flags.word, corpus, flags.clusters, flags.layer, seed=flags.seed
        )
        sense_picture.save_picture(sense_picture.draw_senses(results["senses"]), picture)
        print(f"Wrote {picture}", file=sys.stderr)
    if flags.json:
        print(json.dumps(results))


def _chosen_position(positions: list[int], flags: Flags) -> int:
    from elmo_tf.errors import InputError

    if not positions:
        raise InputError(
            f"The sentence has no token {flags.word!r}. Put spaces around the word, or pass "
            "--tokenizer words."
        )
    if (flags.occurrence or 1) > len(positions) or (len(positions) > 1 and not flags.occurrence):
        raise InputError(
            f"Uses of {flags.word!r} in the sentence: {len(positions)}. Choose one with "
            "--occurrence, counting from 1."
        )
    return positions[(flags.occurrence or 1) - 1]


def _print_neighbours(results: dict[str, Any], source: str) -> None:
    from elmo_paper.analysis.neighbours import excerpt, printable

    print("Nearest uses, in context:")
    for use in results["uses"]:
        before, word, after = excerpt(use["tokens"], use["position"], 40)
        print(f"{use['cosine']:5.2f} {before:>41} [{word}] {after}".rstrip())
    print(f"Nearest words, out of context ({printable(source)}):")
    for near in results["words"]:
        print(f"{near['cosine']:5.2f}  {printable(near['word'])}")
