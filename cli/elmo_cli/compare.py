"""Rank the words that two corpora use differently."""

import json
import sys
from typing import Any

from elmo_cli.flags import Flags, Parser, load_embedder, number, read_options, values_of
from elmo_cli.sentences import add_document_flags

_OPTIONS = "word", "picture", "overwrite", "layer", "min_count", "max_uses", "max_words", "seed"
_LEVEL = 0.01


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="a corpus: a file of text, a table or CoNLL, or a folder of them")
    add("b", metavar="B", help="the corpus to compare it with")
    add("--words", metavar="FILE", help="test only these words, one on each line")
    add("--word", type=str.strip, help="test only this word, or with --words this one too")
    add("--picture", metavar="FILE", help="a .png, .svg or .pdf of --word, or of the first word")
    parser.add_shared("--overwrite")
    add("--json", action="store_true", help="print every word that was tested, as JSON")
    for name, least, default, text in [
        ("--count", 1, 20, "words to print"),
        ("--min-count", 2, 10, "sentences that must hold a word, in each corpus"),
        ("--max-uses", 2, 100, "uses of a word to sample from each corpus"),
        ("--max-words", 1, 20_000, "words to test, from the most frequent down"),
    ]:
        text = f"{text} (default: {default:,})"
        add(name, type=number(int, least), default=default, metavar="N", help=text)
    add("--layer", type=int, default=-1, metavar="N", help="from 1 (default: the top one)")
    add("--seed", type=number(int, 0, 2**32 - 1), default=0, metavar="N", help="of the samples")
    add_document_flags(parser)
    parser.add_model_flags()
    parser.add_text_flags()


def run(flags: Flags) -> None:
    from elmo_paper.analysis.change import checked_picture, compare
    from elmo_paper.analysis.corpus import Corpus
    from elmo_tf.errors import refuse_unused
    from elmo_tf.readers.uses import read_word_list

    refuse_unused({"--count": flags.json and "count" in flags.given}, "with --json, which has all")
    # Before the model is opened, which may mean a download.
    files = Corpus([flags.a, flags.b]).paths
    words = read_word_list(flags.words, flags.encoding) if flags.words else None
    if flags.picture:
        checked_picture(flags.picture, [*files, flags.words], flags.overwrite)
    results = compare(
        flags.a,
        flags.b,
        model=load_embedder(flags),
        words=words,
        reading=read_options(flags),
        language=flags.language if flags.split_sentences else None,
        **values_of(flags, *_OPTIONS),
    )
    if flags.json:
        json.dump(results, sys.stdout)  # In pieces, as it may be tens of megabytes.
        print()
    else:
        _print_ranking(results["words"], flags.count)


def _print_ranking(words: list[dict[str, Any]], count: int) -> None:
    from elmo_paper.analysis.neighbours import excerpt, printable

    print(
        f"{'Word':<20} {'Change':>7} {'p':>6} {'Distance':>9} {'Uses in A':>10} {'Uses in B':>10}"
    )
    for row in words[:count]:
        figures = f"{row['change']:7.1f} {row['p_value']:6.3f} {row['distance']:9.3f}"
        counts = (f"{uses:10,}" for uses in row["counts"].values())
        print(f"{printable(row['word']):<20}", figures, *counts)
        for side, (use, *_) in row["examples"].items():
            text, start, end = use["text"], use["start"], use["end"]
            parts = [" ".join(part.split()) for part in (text[:start], text[start:end], text[end:])]
            before, word, after = excerpt(parts, 1, 36)
            print(f"  {side.upper()}: {before:>37} [{word}] {after}")
    changed = sum(row["p_value"] < _LEVEL for row in words)
    print(
        f"Words tested: {len(words):,}. With p < {_LEVEL}: {changed:,}. "
        f"Chance alone gives about {len(words) * _LEVEL:,.0f}."
    )
