"""Embed a corpus on Apache Beam: on this machine's cores, or on Dataflow, Flink or Spark."""

import contextlib
import functools
import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from elmo_cli.devices import set_up_devices
from elmo_cli.flags import Flags, Parser, model_files, number, read_options
from elmo_cli.sentences import add_document_flags, add_layer_flags
from elmo_tf.errors import ElmoError, InputError

BAD_RECORDS_STATUS = 3  # The output is complete, but for the records in the errors file.
PROGRESS_SECONDS = 10


def add_flags(parser: Parser) -> None:
    parser.epilog = "Other options, after the output, are Beam's, such as --project or --region."
    parser.set_defaults(passed_on=[])
    add = parser.add_argument
    add("inputs", nargs="+", metavar="input", help="a file or a quoted glob, as a path or a URL")
    add("output", help="a folder for the Parquet shards: a new one, or one to resume")
    add_document_flags(parser)
    add_layer_flags(parser)
    parser.add_shared("--forget-sentences")
    add(
        "--shard-tokens",
        type=number(int, 1, 10_000_000),
        default=100_000,
        metavar="N",
        help="the most tokens in a shard, the unit of work and of resuming (default: 100000)",
    )
    where = parser.add_mutually_exclusive_group().add_argument
    where(
        "--workers",
        type=number(int, 1, 256),
        metavar="N",
        help="local processes, which share the cores (default: one for each core, up to 8)",
    )
    where("--runner", metavar="NAME", help="Beam's, such as DataflowRunner or FlinkRunner")
    add(
        "--runner-option",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option that only the runner's job server knows, passed on unchecked",
    )
    parser.add_inference_flags()


def run(flags: Flags) -> None:
    from elmo_pipeline import local_workers
    from elmo_pipeline.output_folder import OutputFolder
    from elmo_tf.readers.formats import check_options_apply

    try:
        with _without_logging():  # Beam warns of each cloud library that it lacks.
            from apache_beam.io.filesystems import FileSystems

            from elmo_pipeline.beam_options import checked_options
            from elmo_pipeline.job import run_locally, run_on_runner
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != "apache_beam":
            raise
        raise ElmoError(
            "This command needs Apache Beam. Install elmo-tf with its extra `beam`: "
            "pip install '.[beam]' in a clone."
        ) from None

    options = checked_options(flags.runner, flags.passed_on, flags.runner_option)
    FileSystems.set_options(options)
    output = OutputFolder(flags.output)
    files = output.find_inputs(flags.inputs)
    job, before = _job(flags, output)
    if "begun_in_version" not in before:  # Otherwise, its settings may demand an idle option.
        check_options_apply(job.reading, [file.path for file in files])
    settings = job.settings() | {"tf32": flags.tf32}
    with output.claimed(files, settings, before), _showing_progress(output):
        if flags.runner:
            run_on_runner(job, files, options)
        else:
            prepare = functools.partial(_quieten_worker, warnings.showwarning)
            with _without_logging():
                count = flags.workers or local_workers.default_count()
                run_locally(job, files, options, count, [prepare])
    _report(output)


def _job(flags: Flags, output: Any) -> tuple[Any, dict[str, Any]]:
    """The job, and the settings of the shards that are there already.

    The model is opened here too, so that a mistake shows before any worker starts.
    """
    from elmo_pipeline.settings import default_tokenizer, upgraded
    from elmo_pipeline.shards import ShardJob
    from elmo_tf import presets
    from elmo_tf.embedder import Embedder
    from elmo_tf.integrations.model_source import ModelSource

    if flags.stateful:
        raise InputError("Shards are embedded in any order, so --stateful needs `elmo-tf embed`.")
    settings = {
        "precision": flags.precision,
        "engine": flags.engine,
        "batch_size": flags.batch_size,
    }

    def opened(name: str | None) -> tuple[ModelSource, Any, str]:
        source = ModelSource({"model": name, **model_files(flags)}, settings)
        model = source.open()
        return source, model, source.digest_of(model)

    source, model, digest = opened(flags.model)
    stored = output.earlier_settings()
    if stored and not any(source.handles.values()):  # It may have begun under the first default.
        _, its_model, its_digest = first = opened(presets.FIRST_DEFAULT)
        if upgraded(stored, its_model, its_digest)["model"] == its_digest:
            source, model, digest = first
    before = upgraded(stored, model, digest)
    layers = "average" if flags.layers is None else flags.layers
    Embedder(model, flags.precision, engine=flags.engine).embed_iter([], layers)  # Starts nothing.
    job = ShardJob(
        output,
        source,
        digest,
        read_options(flags, default_tokenizer(before, model)),
        flags.shard_tokens,
        functools.partial(set_up_devices, flags),
        layers,
        flags.pooled,
        keep_sentences=not flags.forget_sentences,
        language=flags.language if flags.split_sentences else None,
    )
    return job, before


def _quieten_worker(show_warning: Any) -> None:
    warnings.showwarning = show_warning
    logging.disable()


@contextlib.contextmanager
def _without_logging() -> Iterator[None]:
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


@contextlib.contextmanager
def _showing_progress(output: Any) -> Iterator[None]:
    """From the folder, which every runner fills in the same way."""

    def watch() -> None:
        with tqdm(unit=" shards", delay=PROGRESS_SECONDS, smoothing=0) as bar:
            while not ended.wait(PROGRESS_SECONDS):
                with contextlib.suppress(OSError):
                    done, known = output.progress()
                    if known:
                        bar.total = max(known, bar.total or 0)
                        bar.update(max(0, done - bar.n))
            bar.leave = False

    ended, watcher = threading.Event(), threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _report(output: Any) -> None:
    from elmo_pipeline.output_folder import ERRORS

    summary = output.summary()
    errors = f"{output.name.rstrip('/')}/{ERRORS}"
    if not summary.complete:
        raise InputError(
            f"{summary.first_error} {output.name} is not complete: {summary.unread_files:,} of the "
            f"files could not be read, as {errors} lists. A rerun keeps the finished shards."
        )
    kept = f" ({summary.shards_kept:,} from an earlier run)" * bool(summary.shards_kept)
    print(
        f"Wrote {_counted(summary.rows, 'sentence')}, {_counted(summary.tokens, 'token')}, to "
        f"{_counted(summary.shards, 'shard')}{kept} in {output.name}",
        file=sys.stderr,
    )
    if summary.bad_records:
        print(
            f"elmo-tf: Left out {_counted(summary.bad_records, 'bad record')}, which {errors} "
            f"lists. The first: {summary.first_error}",
            file=sys.stderr,
        )
        sys.exit(BAD_RECORDS_STATUS)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
