"""The parser, and the flags that several commands share."""

import argparse
import dataclasses
import functools
import math
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from absl.flags import argparse_flags

from elmo_tf import presets

Flags = argparse.Namespace

# As in elmo_tf.readers.source, which --help should not have to import.
INPUT_FORMATS = (
    *("text", "csv", "tsv", "json", "jsonl", "excel", "parquet"),
    *("fasttext", "conll", "conllu", "fasta"),
)
TOKENIZERS = "auto", "whitespace", "words", "prose", "characters"
MODEL_FILES = "--options-file", "--weight-file", "--vocab-file"

# The flags that several commands have, with their help and how they are parsed.
_SWITCH: dict[str, Any] = {"action": "store_true"}
_FILE = {"metavar": "FILE"}
_SHARED: dict[str, tuple[str, dict[str, Any]]] = {
    "--model": (
        f"a preset ({', '.join(presets.NAMES)}; default: {presets.DEFAULT}), or the folder, "
        "archive or URL of a model, checkpoint, run or export",
        {},
    ),
    "--options-file": ("the original options.json", _FILE),
    "--weight-file": ("the original HDF5 weights", _FILE),
    "--vocab-file": ("a bilm-tf checkpoint's vocabulary", _FILE),
    "--model-name": ("the model's name on the server (default: elmo)", {"default": "elmo"}),
    "--tokenizer": (
        "how a line is split (default: the model's own, else auto)",
        {"type": str.lower, "choices": TOKENIZERS},
    ),
    "--vectors-encoding": (
        "of word vectors (default: utf-8)",
        {"default": "utf-8", "metavar": "NAME"},
    ),
    "--closed-vocabulary": (
        "the paper's perplexity, in which an unknown word does not pay for its spelling",
        _SWITCH,
    ),
    "--forget-sentences": ("do not store the text with the vectors", _SWITCH),
    "--overwrite": ("replace a file that is not an earlier output", _SWITCH),
    "--tf32": ("on a GPU, round float32 products' inputs for speed", _SWITCH),
}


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

    def add_shared(self, *names: str) -> None:
        for name in names:
            text, parsing = _SHARED[name]
            self.add_argument(name, help=text, **parsing)

    def add_choice(self, name: str, choices: Sequence[str], text: str, **more: Any) -> None:
        """A flag that takes one of these words, in any letter case."""
        self.add_argument(name, type=str.lower, choices=choices, help=text, **more)

    def add_precision_flag(self, *more: str, default: str | None = "float32") -> None:
        text = "less than float32 is faster where the processor has instructions for it"
        self.add_choice("--precision", ["float32", "bfloat16", *more], text, default=default)

    def add_text_flags(self, labels: bool = False) -> None:
        """How files are read. `read_options` gathers these; `labels` is for labelled data."""
        add = self.add_argument_group("reading files").add_argument
        choose = functools.partial(add, type=str.lower)
        formats = ["auto", *INPUT_FORMATS]
        text = f"{', '.join(INPUT_FORMATS)} (default: by the file's name)"
        choose("--input-format", choices=formats, default="auto", metavar="NAME", help=text)
        add("--encoding", default="utf-8", help="of the text (default: utf-8)")
        add("--text-column", metavar="NAME", help="by name, or by number from 1 (default: text)")
        add("--id-column", metavar="NAME", help="of the results' keys (default: numbers from 0)")
        if labels:
            add("--label-column", metavar="NAME", help="such as label, xpos or misc:NER")
            text = "io: a run of a bare tag, such as PER, is a span"
            choose("--tag-scheme", choices=["io", "plain"], help=text)
        add("--header", type=_header, metavar="N", help="a table's header's line from 1, or none")
        text = "whether quotes enclose cells, or are part of the text"
        choose("--quoting", choices=["csv", "none"], help=text)
        add(
            "--sheet",
            metavar="NAME",
            help="of a workbook with several, by name or by number from 1",
        )

    def add_engine_flags(self) -> None:
        self.add_precision_flag("int8")
        text = "auto (default) is onnx on a CPU, and tensorflow for a GPU or bfloat16"
        self.add_choice("--engine", ["auto", "onnx", "tensorflow"], text, default="auto")
        self.add_shared("--tf32")

    def add_model_flags(self, or_vectors: bool = False) -> None:
        """Those of every command that runs a model. `load_embedder` opens it, or `load_encoder`."""
        text = _SHARED["--model"][0] + "; or a file of word vectors" * or_vectors
        self.add_argument("--model", help=text)
        self.add_shared(*MODEL_FILES, "--tokenizer", *["--vectors-encoding"] * or_vectors)
        self.add_engine_flags()

    def add_inference_flags(self) -> None:
        self.add_model_flags()
        self.add_text_flags()
        add = self.add_argument
        add("--batch-size", type=number(int, 1), help="the most sentences in a batch")
        add("--stateful", help="carry state between batches, as the original does", **_SWITCH)
        add("--cuda-device", type=number(int, -1), help="a GPU, or -1 for the CPU")
        add("--file-friendly-logging", help="show progress every 10 seconds only", **_SWITCH)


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


def values_of(flags: Flags, *names: str) -> dict[str, Any]:
    """Those flags as keywords, for a function whose arguments are named after them."""
    return {name: vars(flags)[name] for name in names}


def model_files(flags: Flags) -> dict[str, Any]:
    return {"vocab": flags.vocab_file, "options": flags.options_file, "weights": flags.weight_file}


def inputs_of(flags: Flags) -> list[str | None]:
    """The files that an output must not replace."""
    return [flags.input, vars(flags).get("words"), flags.model, *model_files(flags).values()]


def _loading(flags: Flags) -> dict[str, Any]:
    """The keywords of `elmo_tf.load` that the command line sets."""
    names = flags.given & {"precision", "engine", "stateful", "batch_size"}
    return values_of(flags, *sorted(names)) | model_files(flags)


def load_embedder(flags: Flags) -> Any:
    from elmo_tf.embedder import open_embedder

    return open_embedder(flags.model, tokenizer=flags.tokenizer, **_loading(flags))


def load_encoder(flags: Flags) -> Any:
    """As `load_embedder`, but --model may be a file of word vectors."""
    from elmo_paper.analysis import open_encoder

    encoding = vars(flags).get("vectors_encoding", "utf-8")
    return open_encoder(flags.model, encoding, flags.tokenizer, **_loading(flags))


def open_stored_model(flags: Flags) -> Any:
    from elmo_tf.loaders.handles import open_model

    model = open_model(flags.model, flags.options_file, flags.weight_file, flags.vocab_file)
    return dataclasses.replace(
        model, tokenizer=getattr(flags, "tokenizer", None) or model.tokenizer
    )
