"""The parser, and the flags that several commands share."""

import argparse
import math
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from absl.flags import argparse_flags

Flags = argparse.Namespace

# As in elmo_tf.readers.source, which --help should not have to import.
INPUT_FORMATS = (
    *("text", "csv", "tsv", "json", "jsonl", "excel", "parquet"),
    *("fasttext", "conll", "conllu", "fasta"),
)
TOKENIZERS = "auto", "whitespace", "words", "prose", "characters"


class Parser(argparse_flags.ArgumentParser):
    """Takes `--vocab_file` for `--vocab-file`, and reports a mistake in one line."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(inherited_absl_flags=None, allow_abbrev=False, **kwargs)

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:
        if args is not None:
            args = [re.sub(r"^--\w[\w-]*", lambda name: name[0].replace("_", "-"), a) for a in args]
        flags, unknown = super().parse_known_args(args, namespace)
        if "given" not in flags:  # The innermost command's parser comes first, and knows them.
            flags.given = {name for name, v in vars(flags).items() if v != self.get_default(name)}
        if self.get_default("passed_on") is not None:  # This command hands them to a library.
            flags.passed_on, unknown = unknown, []
        return flags, unknown

    def error(self, message: str) -> NoReturn:
        print(f"{self.prog}: {message}. See {self.prog} --help.", file=sys.stderr)
        sys.exit(2)


def number(kind: type, least: float, most: float = math.inf) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if least <= kind(text) <= most:
                return kind(text)
        except ValueError:
            pass
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        noun = "whole number" if kind is int else "number"
        raise argparse.ArgumentTypeError(f"expected a {noun} {bounds}, not {text!r}")

    return parse


def add_model_flags(parser: Parser) -> None:
    parser.add_argument(
        "--model",
        help="a preset (mini, small, medium, original, original-5.5b), or the folder, archive or "
        "URL of a model, checkpoint, run or export (default: mini, the bundled model)",
    )
    add_model_file_flags(parser)


def add_model_file_flags(parser: Parser) -> None:
    parser.add_argument("--options-file", metavar="FILE", help="the original options.json")
    parser.add_argument("--weight-file", metavar="FILE", help="the original HDF5 weights")
    parser.add_argument("--vocab-file", metavar="FILE", help="a bilm-tf checkpoint's vocabulary")


def add_tokenizer_flag(parser: Parser) -> None:
    parser.add_argument(
        "--tokenizer",
        type=str.lower,
        choices=TOKENIZERS,
        help="how a line is split (default: the model's own, else auto)",
    )


def add_closed_vocabulary_flag(parser: Parser) -> None:
    parser.add_argument(
        "--closed-vocabulary",
        action="store_true",
        help="the paper's perplexity, in which an unknown word does not pay for its spelling",
    )


def add_text_flags(parser: Parser, labels: bool = False) -> None:
    """How files are read. `read_options` gathers these; `labels` is for labelled data."""
    add = parser.add_argument_group("reading files").add_argument
    add(
        "--input-format",
        type=str.lower,
        choices=["auto", *INPUT_FORMATS],
        default="auto",
        metavar="NAME",
        help=f"{', '.join(INPUT_FORMATS)} (default: by the file's name)",
    )
    add("--encoding", default="utf-8", help="of the text (default: utf-8)")
    add("--text-column", metavar="NAME", help="by name, or by number from 1 (default: text)")
    add("--id-column", metavar="NAME", help="of the results' keys (default: numbers from 0)")
    if labels:
        add("--label-column", metavar="NAME", help="such as label, xpos or misc:NER")
        add(
            "--tag-scheme",
            type=str.lower,
            choices=["io", "plain"],
            help="io: a run of a bare tag, such as PER, is a span",
        )
    add("--header", type=_header, metavar="N", help="a table's header's line from 1, or none")
    add(
        "--quoting",
        type=str.lower,
        choices=["csv", "none"],
        help="whether quotes enclose cells, or are part of the text",
    )
    add("--sheet", metavar="NAME", help="of a workbook with several, by name or by number from 1")


def add_vectors_encoding_flag(parser: Parser) -> None:
    parser.add_argument(
        "--vectors-encoding",
        default="utf-8",
        metavar="NAME",
        help="of word vectors (default: utf-8)",
    )


def _header(text: str) -> int:
    if text.lower() == "none":
        return 0
    if not re.fullmatch("[1-9][0-9]{0,5}", text):
        raise argparse.ArgumentTypeError(f"expected a line's number from 1, or none, not {text!r}")
    return int(text)


def read_options(flags: Flags, tokenizer: str | None = None) -> Any:
    """The flags as `ReadOptions`. `tokenizer` is the model's, which --tokenizer overrides."""
    from elmo_tf.readers.read_options import FLAG_NAMES, ReadOptions

    given = {name: vars(flags).get(name) for name in FLAG_NAMES}
    given["tokenizer"] = given["tokenizer"] or tokenizer
    return ReadOptions(**{name: value for name, value in given.items() if value is not None})


def add_precision_flag(parser: Parser, *more: str, default: str | None = "float32") -> None:
    parser.add_argument(
        "--precision",
        type=str.lower,
        choices=["float32", "bfloat16", *more],
        default=default,
        help="less than float32 is faster where the processor has instructions for it",
    )


def add_tf32_flag(parser: Parser) -> None:
    parser.add_argument(
        "--tf32", action="store_true", help="on a GPU, round float32 products' inputs for speed"
    )


def add_inference_flags(parser: Parser) -> None:
    add_model_flags(parser)
    add_text_flags(parser)
    add_tokenizer_flag(parser)
    add_precision_flag(parser, "int8")
    parser.add_argument(
        "--engine",
        type=str.lower,
        choices=["tensorflow", "onnx"],
        help="onnx starts sooner, and runs on the CPU (default: tensorflow, or onnx for int8)",
    )
    add_tf32_flag(parser)
    parser.add_argument("--batch-size", type=number(int, 1), help="the most sentences in a batch")
    parser.add_argument(
        "--stateful", action="store_true", help="carry state between batches, as the original does"
    )
    parser.add_argument("--cuda-device", type=number(int, -1), help="a GPU, or -1 for the CPU")
    parser.add_argument(
        "--file-friendly-logging", action="store_true", help="show progress every 10 seconds only"
    )


def model_files(flags: Flags) -> dict[str, Any]:
    return {"vocab": flags.vocab_file, "options": flags.options_file, "weights": flags.weight_file}


def load_embedder(flags: Flags) -> Any:
    from elmo_tf.embedder import open_embedder

    return open_embedder(
        flags.model,
        flags.precision,
        flags.tokenizer,
        stateful=flags.stateful,
        batch_size=flags.batch_size,
        engine=flags.engine,
        **model_files(flags),
    )


def open_stored_model(flags: Flags) -> Any:
    import dataclasses

    from elmo_tf.loaders.handles import open_model

    model = open_model(flags.model, flags.options_file, flags.weight_file, flags.vocab_file)
    return dataclasses.replace(
        model, tokenizer=getattr(flags, "tokenizer", None) or model.tokenizer
    )
