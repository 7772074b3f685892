"""The Beam pipeline, and how it is run."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from elmo_pipeline.local_workers import LocalWorkers
from elmo_pipeline.output_folder import FileReport, InputFile
from elmo_pipeline.shards import ShardJob, cut_file, embed_shard
from elmo_tf.errors import ElmoError
from elmo_tf.files.paths import is_url
from elmo_tf.integrations import storage

METRICS_NAMESPACE = "elmo_tf"
# The in-process runner deals tasks out to its threads in advance. With several threads for each
# worker, one that is done early finds more to do.
_THREADS_PER_WORKER = 4


class InPlace:
    """On a cluster, Beam's worker does each task itself."""

    def run(self, task: Callable[..., Any], *arguments: Any) -> Any:
        return task(*arguments)


Workers = InPlace | LocalWorkers


def build(
    pipeline: beam.Pipeline, job: ShardJob, files: Sequence[InputFile], workers: Workers
) -> None:
    """Only names and counts pass between the steps. Text and vectors go straight to files."""
    reports = (
        pipeline
        | "Files" >> beam.Create(list(enumerate(files))).with_output_types(Any)
        | "CutIntoShards" >> beam.Map(_cut, job, workers)
    )
    embedded = (
        reports
        | "ShardsToEmbed" >> beam.FlatMap(lambda report: report.to_embed)
        | "ShareOut" >> beam.Reshuffle()
        | "Embed" >> beam.Map(_embed, job, workers)
    )
    waits_for = beam.pvalue.AsIter(reports), beam.pvalue.AsIter(embedded)
    _ = pipeline | "Once" >> beam.Create([None]) | "Finish" >> beam.Map(_finish, job, *waits_for)


def _cut(numbered_file: Any, job: ShardJob, workers: Workers) -> FileReport:
    number, file = numbered_file
    report = workers.run(cut_file, job, file, number == 0)
    _count(files_read=int(not report.is_unread), files_unread=int(report.is_unread))
    _count(rows_read=report.rows, tokens_read=report.tokens, bad_records=report.bad_records)
    _count(shards_to_embed=len(report.to_embed))
    return report


def _embed(shard: str, job: ShardJob, workers: Workers) -> str:
    rows, tokens = workers.run(embed_shard, job, shard)
    _count(shards_embedded=1, rows_embedded=rows, tokens_embedded=tokens)
    return shard


def _finish(_: Any, job: ShardJob, reports: Any, embedded: Any) -> None:
    """As a side input, `embedded` makes Beam wait for the last shard."""
    job.output.finish(reports)


def _count(**counts: int) -> None:
    for name, count in counts.items():
        Metrics.counter(METRICS_NAMESPACE, name).inc(count)


def run_on_runner(job: ShardJob, files: Sequence[InputFile], options: PipelineOptions) -> None:
    try:
        pipeline = beam.Pipeline(options=options)
        build(pipeline, job, files, InPlace())
        pipeline.run().wait_until_finish()
    except Exception as error:  # Each runner has its own classes, and puts a traceback in them.
        cause = (str(error).strip() or repr(error)).splitlines()[-1]
        raise ElmoError(f"The runner stopped: {cause}") from error
    if not job.output.is_finished():
        raise ElmoError(
            f"The job has not finished {job.output.name}. See the runner's log, and check that "
            "its workers write to the folder that this machine sees."
        )


def run_locally(
    job: ShardJob,
    files: Sequence[InputFile],
    options: PipelineOptions,
    count: int,
    preparations: Sequence[Callable[[], None]] = (),
) -> None:
    """Each of the `count` worker processes first calls the `preparations`."""
    if any(map(is_url, [job.output.path, *(f.path for f in files), *job.model.handles.values()])):
        given = options.get_all_options(drop_default=True)
        preparations = [*preparations, functools.partial(storage.set_options, given)]
    options.view_as(DirectOptions).direct_num_workers = count * _THREADS_PER_WORKER
    pipeline = beam.Pipeline(FnApiRunner(), options)
    workers = LocalWorkers(count, preparations)
    build(pipeline, job, files, workers)
    # In a thread, as the runner would answer an interrupt only after the tasks under way.
    with contextlib.closing(workers), ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(pipeline.run).result()
        except Exception as error:
            raise workers.failure or error from None
        finally:
            workers.stop()
