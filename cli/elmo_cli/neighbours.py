"""Find a word's nearest uses in a corpus, and draw their clusters."""

import json
from typing import Any

from elmo_cli.flags import Flags, Parser, load_encoder, model_files, number, read_options, values_of

_OPTIONS = "word", "sentence", "occurrence", "count", "any_word", "layer", "vectors"
_PICTURE_OPTIONS = "picture", "overwrite", "clusters", "seed"


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="the corpus: text, tables, CoNLL or FASTA")
    add(
        "--word",
        required=True,
        type=str.strip,
        help="one token; only the picture is case-sensitive",
    )
    add("--sentence", help="a sentence that uses the word")
    add("--occurrence", type=number(int, 1), metavar="N", help="which use, if it has several")
    add("--count", type=number(int, 1), default=5, metavar="N", help="neighbours (default: 5)")
    add("--any-word", action="store_true", help="search the uses of all words, which is slower")
    add("--layer", type=int, default=-1, metavar="N", help="from 0 (default: the top one)")
    add("--vectors", metavar="FILE", help="static vectors to compare with (default: layer 0)")
    add("--picture", metavar="FILE", help="a .png, .svg or .pdf of the word's uses, clustered")
    parser.add_shared("--overwrite")
    add("--clusters", type=number(int, 1), default=5, metavar="N", help="drawn (default: 5)")
    add("--seed", type=number(int, 0, 2**32 - 1), default=0, metavar="N", help="of the picture")
    add("--json", action="store_true", help="print the results as JSON")
    parser.add_model_flags(or_vectors=True)
    parser.add_text_flags()


def run(flags: Flags) -> None:
    from elmo_paper.analysis.neighbours import find_neighbours
    from elmo_tf.files.lines import check_readable

    check_readable(*flags.files)
    if flags.picture:  # Before the model is opened, which may mean a download.
        from elmo_paper.analysis.sense_picture import PICTURE

        inputs = *flags.files, flags.vectors, flags.model, *model_files(flags).values()
        PICTURE.checked(flags.picture, inputs, flags.overwrite)
    results = find_neighbours(
        *flags.files,
        model=load_encoder(flags),
        reading=read_options(flags),
        **values_of(flags, *_OPTIONS, *_PICTURE_OPTIONS),
    )
    if flags.json:
        print(json.dumps(results))
    elif flags.sentence is not None:
        _print_neighbours(results, flags.vectors or "layer 0")


def _print_neighbours(results: dict[str, Any], source: str) -> None:
    from elmo_paper.analysis.neighbours import excerpt, printable, source_of

    print("Nearest uses, in context:")
    for use in results["uses"]:
        before, word, after = excerpt(use["tokens"], use["position"], 40)
        print(f"{use['cosine']:5.2f} {before:>41} [{word}] {after:<41} {source_of(use)}")
    print(f"Nearest words, out of context ({printable(source)}):")
    for near in results["words"]:
        print(f"{near['cosine']:5.2f}  {printable(near['word'])}")
