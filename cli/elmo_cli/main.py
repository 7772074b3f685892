"""Parses the command line, runs the command, and reports a mistake in one line."""

import contextlib
import importlib.metadata
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from elmo_cli.devices import set_up_devices
from elmo_cli.flags import Flags, Parser
from elmo_cli.unused import check_all_have_an_effect
from elmo_tf.errors import ElmoError

# Each is a module of this package.
COMMANDS = "embed", "pipeline", "score", "info", "convert", "train", "export", "serve"
ANALYSES = "vectors", "ngram", "neighbours", "probe", "compare", "explore"
COMMANDS_OF_THE_PAPER = "task", *ANALYSES, "reproduce"
PAPER_EXTRA = "gensim", "jinja2", "matplotlib", "nltk", "scipy", "seqscore", "sklearn"


def build_parser() -> Parser:
    parser = Parser(prog="elmo-tf", description="ELMo: deep contextualized word representations.")
    parser.add_argument("--version", action="version", version=f"elmo-tf {_version()}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in (*COMMANDS, *COMMANDS_OF_THE_PAPER):
        command = importlib.import_module(f"elmo_cli.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_flags(subparser)
        subparser.set_defaults(run=command.run, command=name)
    return parser


def _version() -> str:
    try:
        return importlib.metadata.version("elmo-tf")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with _signals_interrupt(), _flushing_stdout():
            return _run(build_parser().parse_args(arguments))
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except BrokenPipeError:
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}.")


def _run(flags: Flags) -> int:
    warnings.showwarning = _show_warning
    try:
        check_all_have_an_effect(flags)
        if getattr(flags, "cuda_device", None) is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = str(flags.cuda_device)
        set_up_devices(flags)
        flags.run(flags)
    except ElmoError as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in PAPER_EXTRA:
            raise
        remedy = "Install elmo-tf with its extra `paper`: pip install '.[paper]' in a clone."
        return _fail(f"This command needs {error.name}. {remedy}")
    return 0


def _fail(message: str, status: int = 1) -> int:
    with contextlib.suppress(OSError):  # After a hang-up there is no terminal to write to.
        print(f"elmo-tf: {' '.join(message.splitlines())}", file=sys.stderr)
    return status


@contextlib.contextmanager
def _signals_interrupt() -> Iterator[None]:
    """SIGTERM and SIGHUP act as Ctrl-C does, so that partial files are removed."""

    def hang_up(number: int, _: Any) -> None:
        signal.signal(number, signal.SIG_IGN)  # A closing terminal and its shell each send one.
        raise KeyboardInterrupt

    before = {signal.SIGTERM: signal.signal(signal.SIGTERM, signal.default_int_handler)}
    # Windows has no SIGHUP, and nohup asks for it to be ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        before[signal.SIGHUP] = signal.signal(signal.SIGHUP, hang_up)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _flushing_stdout() -> Iterator[None]:
    """A failure to write the results is raised here, where it can still be reported."""
    try:
        yield
    finally:
        try:
            print(end="", flush=True)
        except OSError as error:
            # Python flushes once more as it exits, and would print a second error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise OSError(error.errno, error.strerror, "standard output") from None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"elmo-tf: warning: {message}", file=sys.stderr)
