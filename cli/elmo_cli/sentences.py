"""The sentences that `embed`, `pipeline` and `score` work on, and their progress bar."""

import argparse
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

from elmo_cli.flags import Flags, Parser, read_options

Item = TypeVar("Item")


def add_sentence_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("input", help="text, a table, CoNLL or FASTA, plain or gzip; - for standard input")
    text = "of a table, with commas between, to copy into each row of results"
    add("--keep-columns", type=_names, default=[], metavar="NAMES", help=text)
    add_document_flags(parser)


def _names(text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    if not all(names):
        raise argparse.ArgumentTypeError(f"expected names such as item,condition, not {text!r}")
    return names


def kept_names(flags: Flags) -> list[str]:
    """Of the kept columns in the results."""
    return [f"column_{name}" if name.isdigit() else name for name in flags.keep_columns]


def add_document_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--split-sentences", action="store_true", help="each record is a document: split it")
    add("--language", default="en", type=str.lower, help="of those documents (default: en)")


def add_layer_flags(parser: Parser) -> None:
    add = parser.add_argument
    choice = parser.add_mutually_exclusive_group()
    for name, text in [
        ("average", "the mean of the layers (default)"),
        ("all", "every layer"),
        ("concat", "every layer, side by side in one vector"),
        ("top", "the top layer"),
        ("mix", "the learned mix that an export holds"),
    ]:
        choice.add_argument(f"--{name}", dest="layers", action="store_const", const=name, help=text)
    choice.add_argument("--layer", dest="layers", type=int, metavar="N", help="one layer, from 0")
    text = "these layers side by side, such as 0,2"
    choice.add_argument("--layers", type=_layers, metavar="N,N", help=text)
    parser.set_defaults(layers=None)
    add("--pooled", action="store_true", help="a vector for each sentence: its tokens' mean")


def _layers(text: str) -> str | list[int]:
    """A name is taken too, as in Python, and is checked with the model."""
    is_list = re.fullmatch(r"-?\d{1,9}(, ?-?\d{1,9})*", text)
    return list(map(int, text.split(","))) if is_list else text


def passages_of(flags: Flags, tokenizer: str, shard: tuple[int, int] = (0, 1)) -> Iterator[Any]:
    """Streams each sentence with its kept cells, and then a span's. `tokenizer` is the model's."""
    from elmo_tf.readers.documents import read_passages
    from elmo_tf.readers.formats import check_options_apply
    from elmo_tf.readers.source import Source
    from elmo_tf.readers.tables.columns import Column

    named = [("--keep-columns", name) for name in flags.keep_columns]
    if has_spans := bool(vars(flags).get("start_column")):
        named += [("--start-column", flags.start_column), ("--end-column", flags.end_column)]
    columns = [Column((name,), flag, name, "kept") for flag, name in named]
    options = read_options(flags, tokenizer)
    check_options_apply(options, [flags.input], has_parts=bool(columns))
    language = flags.language if flags.split_sentences else None
    source = Source(flags.input, options, keep_returns=has_spans)
    return read_passages(source, language, shard, columns)


def with_progress(items: Iterable[Item], flags: Flags) -> Iterable[Item]:
    from elmo_tf.files.streams import peek

    _, items = peek(items, 1)  # The engine starts here, which is no part of the work's pace.
    # The delay keeps a quick run, and a quick error, free of any bar.
    seconds = 0.2 if sys.stderr.isatty() and not flags.file_friendly_logging else 10
    return tqdm(items, unit=" sentences", mininterval=seconds, delay=seconds, smoothing=0)
