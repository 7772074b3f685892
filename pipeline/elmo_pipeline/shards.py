"""A worker's two tasks: to cut a file into shards of text, and to embed one shard.

Each writes whole files under names that follow from their content, so it can be retried freely.
"""

import dataclasses
import json
import math
import shutil
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import IO, Any

from elmo_pipeline.output_folder import WORK, FileReport, InputFile, OutputFolder
from elmo_tf.errors import InputError
from elmo_tf.files.streams import chunks
from elmo_tf.integrations import storage
from elmo_tf.integrations.model_source import ModelSource
from elmo_tf.outputs.model_mark import model_mark
from elmo_tf.outputs.tables import VARIES, write_parquet
from elmo_tf.readers.documents import read_sentences
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.records import records_of
from elmo_tf.readers.source import Place, Source
from elmo_tf.text.sentence_encoder import Layers, SentenceEncoder, mean_over_tokens, vector_shape

ShardRow = dict[str, Any]  # By column: `key` and `tokens`, and maybe `start`, `end` and `text`.

_loaded: dict[str, SentenceEncoder] = {}  # The model of this process's latest job, by the job's id.
_loading = threading.Lock()  # A runner's threads share it.

_FORGOTTEN_CAUSE = "--forget-sentences stores no cause. `elmo-tf embed` on the file shows it."


@dataclasses.dataclass(frozen=True)
class ShardJob:
    """All that a worker is told."""

    output: OutputFolder
    model: ModelSource
    digest: str  # Of the model as the job began.
    reading: ReadOptions
    shard_tokens: int
    prepare: Callable[[], None]  # Called in each process before it loads the model.
    layers: Layers = "average"
    pooled: bool = False
    keep_sentences: bool = True
    language: str | None = None  # Of the documents, if records are to be split into sentences.
    id: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)

    def settings(self) -> dict[str, Any]:
        """What a rerun may not change. How files are parsed it may, as errors ask for that."""
        return {
            "precision": self.model.settings["precision"],  # First, as the digest covers it too.
            "model": self.digest,
            "layers": self.layers,
            "pooled": self.pooled,
            "split-sentences": self.language is not None,
            "language": self.language,
            "forget-sentences": not self.keep_sentences,
            "tokenizer": self.reading.tokenizer,
            "text-column": self.reading.text_column,
            "id-column": self.reading.id_column,
            "sheet": self.reading.sheet,
        }


def cut_file(job: ShardJob, file: InputFile, is_first: bool) -> FileReport:
    """Reads a file from its start, as that alone shows where each record begins.

    Reading takes little time beside embedding, so the shards are what is shared out.
    """
    job.output.check_shared()
    report = FileReport(file)
    with tempfile.TemporaryFile() as errors:
        sentences = _good_sentences(job, report, errors)
        for shard in chunks(sentences, job.shard_tokens, _token_count, job.shard_tokens):
            _add_shard(shard, report, job.output)
        if is_first and not report.rows and not report.is_unread:
            _add_shard([], report, job.output)  # So that even an empty corpus has its columns.
        if report.first_error:
            report.errors_path = job.output / f"{WORK}/errors-{uuid.uuid4().hex}.jsonl"
            errors.seek(0)
            with storage.writing(report.errors_path) as partial, partial.open("wb") as copy:
                shutil.copyfileobj(errors, copy)
    return report


def _add_shard(shard: list[ShardRow], report: FileReport, output: OutputFolder) -> None:
    content = json.dumps(shard).encode()
    name = report.file.shard_name(len(report.shards), content)
    report.shards.append(name)
    report.rows += len(shard)
    report.tokens += sum(map(_token_count, shard))
    if not storage.exists(output / name):
        storage.write_bytes(output.text_of(name), content)
        report.to_embed.append(name)


def _token_count(sentence: ShardRow) -> int:
    return len(sentence["tokens"])


def _good_sentences(job: ShardJob, report: FileReport, errors: IO[bytes]) -> Iterator[ShardRow]:
    name, first_line = report.file.name, math.inf

    def record(line: int | None, error: InputError) -> None:
        nonlocal first_line
        cause = str(error) if job.keep_sentences else _FORGOTTEN_CAUSE  # A cause may quote text.
        errors.write(f"{json.dumps({'file': name, 'line': line, 'cause': cause})}\n".encode())
        if (line or 0) < first_line:  # The reader looks ahead, so it finds them out of order.
            first_line, report.first_error = line or 0, cause

    def reject(place: Place, error: InputError) -> None:
        report.bad_records += 1
        record(place.number, error)

    try:
        with storage.local_copy(report.file.path) as path:
            yield from _sentences(Source(path, job.reading, reject=reject, name=name), job.language)
    except InputError as error:
        report.is_whole = False
        record(None, error)


def _sentences(source: Source, language: str | None) -> Iterator[ShardRow]:
    has_ids = source.options.id_column or source.format == "fasta"
    prefix = "" if has_ids else f"{source.name}:"
    if language is None:
        for record in records_of(source):
            yield {"key": prefix + record.key, "tokens": record.tokens}
    else:
        for (key, _, text, tokens), (start, end) in read_sentences(source, language):
            yield {"key": prefix + key, "tokens": tokens, "start": start, "end": end, "text": text}


def embed_shard(job: ShardJob, name: str) -> tuple[int, int]:
    """Returns the numbers of rows and tokens."""
    sentences: list[ShardRow] = json.loads(storage.read_bytes(job.output.text_of(name)))
    if not storage.exists(job.output / name):  # An earlier try of this bundle may have got so far.
        model = _model_of(job)
        columns = _columns(job, model)
        arrays = model.embed_iter((sentence["tokens"] for sentence in sentences), job.layers)
        arrays = map(mean_over_tokens, arrays) if job.pooled else arrays
        rows = (
            [*map(sentence.get, list(columns)[:-1]), array]
            for sentence, array in zip(sentences, arrays, strict=True)
        )
        handle = job.model.handles["model"] or job.model.handles["weights"]
        with storage.writing(job.output / name) as partial:
            write_parquet(rows, columns, partial, model_mark(handle, job.digest))
    return len(sentences), sum(map(_token_count, sentences))


def _columns(job: ShardJob, model: SentenceEncoder) -> dict[str, Any]:
    columns: dict[str, Any] = {"key": str}
    if job.language is not None:
        columns |= {"start": int, "end": int} | ({"text": str} if job.keep_sentences else {})
    *layers, dim = vector_shape(job.layers, model.num_layers, model.dim)
    if job.pooled:
        return columns | {"vector": (*layers, dim)}
    columns |= {"tokens": list} if job.keep_sentences else {}
    return columns | {"vectors": (*layers, VARIES, dim)}


def _model_of(job: ShardJob) -> SentenceEncoder:
    with _loading:
        if job.id not in _loaded:
            _loaded.clear()
            job.prepare()
            _loaded[job.id] = job.model.load_unchanged(job.digest)
        return _loaded[job.id]
