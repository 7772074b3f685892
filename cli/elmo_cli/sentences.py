"""The sentences that `embed`, `pipeline` and `score` work on, and their progress bar."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

from elmo_cli.flags import Flags, Parser, read_options

Item = TypeVar("Item")


def add_sentence_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("input", help="text, a table, CoNLL or FASTA, plain or gzip; - for standard input")
    add_document_flags(parser)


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
        ("top", "the top layer"),
        ("mix", "the learned mix that an export holds"),
    ]:
        choice.add_argument(f"--{name}", dest="layers", action="store_const", const=name, help=text)
    choice.add_argument("--layer", dest="layers", type=int, metavar="N", help="one layer, from 0")
    parser.set_defaults(layers=None)
    add("--pooled", action="store_true", help="a vector for each sentence: its tokens' mean")


def sentences_of(flags: Flags, tokenizer: str, shard: tuple[int, int] = (0, 1)) -> Iterator[Any]:
    """Streams each sentence's record and offsets. `tokenizer` is the model's."""
    from elmo_tf.readers.documents import read_sentences
    from elmo_tf.readers.formats import check_options_apply
    from elmo_tf.readers.records import read_records
    from elmo_tf.readers.source import Source

    options = read_options(flags, tokenizer)
    check_options_apply(options, [flags.input])
    if flags.split_sentences:
        return read_sentences(Source(flags.input, options), flags.language, shard)
    records = itertools.islice(read_records(flags.input, options), shard[0], None, shard[1])
    return ((record, ()) for record in records)


def with_progress(items: Iterable[Item], flags: Flags) -> Iterable[Item]:
    from elmo_tf.files.streams import peek

    _, items = peek(items, 1)  # The engine starts here, which is no part of the work's pace.
    # The delay keeps a quick run, and a quick error, free of any bar.
    seconds = 0.2 if sys.stderr.isatty() and not flags.file_friendly_logging else 10
    return tqdm(items, unit=" sentences", mininterval=seconds, delay=seconds, smoothing=0)
