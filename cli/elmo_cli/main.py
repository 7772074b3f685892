"""Parses the command line, and only then imports TensorFlow and runs the command."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from elmo_cli import (
    convert,
    embed,
    export,
    info,
    neighbours,
    ngram,
    probe,
    reproduce,
    score,
    serve,
    task,
    train,
    vectors,
)
from elmo_cli.flags import Parser

COMMANDS = embed, score, info, convert, train, export, serve
COMMANDS_OF_THE_PAPER = task, vectors, ngram, neighbours, probe, reproduce
PAPER_EXTRA = "gensim", "jinja2", "matplotlib", "nltk", "scipy", "seqscore", "sklearn"


def build_parser() -> Parser:
    parser = Parser(prog="elmo-tf", description="ELMo: deep contextualized word representations.")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in (*COMMANDS, *COMMANDS_OF_THE_PAPER):
        name = command.__name__.rpartition(".")[2]
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_flags(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    flags = build_parser().parse_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that partial files are removed.
    warnings.showwarning = _show_warning
    try:
        if getattr(flags, "cuda_device", None) is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = str(flags.cuda_device)
        import_tensorflow_quietly()
        from elmo_tf import ElmoError

        try:
            flags.run(flags)
            sys.stdout.flush()
        except ElmoError as error:
            print(f"elmo-tf: {' '.join(str(error).splitlines())}", file=sys.stderr)
            return 1
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] not in PAPER_EXTRA:
                raise
            remedy = "Install elmo-tf with its extra `paper`: pip install '.[paper]' in a clone."
            print(f"elmo-tf: This command needs {error.name}. {remedy}", file=sys.stderr)
            return 1
    except KeyboardInterrupt:
        print("elmo-tf: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"elmo-tf: warning: {message}", file=sys.stderr)


def import_tensorflow_quietly() -> None:
    """Its native libraries write some lines before they read their log level."""
    if "tensorflow" in sys.modules or os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        return
    stderr, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        tf.config.list_physical_devices()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(nowhere)
