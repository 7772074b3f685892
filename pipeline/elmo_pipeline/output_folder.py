"""The folder that a job writes: its shards, and what makes it safe to run the job again."""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from elmo_pipeline.settings import FORMAT_VERSION, ShardSettings, read_settings
from elmo_tf.errors import InputError
from elmo_tf.files.atomic import remove_abandoned, sole_writer
from elmo_tf.files.paths import is_url
from elmo_tf.integrations import storage

# Readers of Parquet folders pass over names that begin with an underscore.
SETTINGS, SUMMARY, ERRORS = "_settings.json", "_summary.json", "_errors.jsonl"
SUCCESS, WORK = "_SUCCESS", "_work"

_SHARD = re.compile(r"(?P<file>part-[\w.-]*-[0-9a-f]{10})-\d{5,}-[0-9a-f]{16}\.parquet")
_IN_WORK = re.compile(
    rf"{_SHARD.pattern}\.json|errors-[0-9a-f]{{32}}\.jsonl|{storage.UPLOAD.pattern}"
)


class InputFile(NamedTuple):
    name: str  # As the user's glob gave it. Keys and messages show this.
    path: str
    prefix: str  # Of its shards' names.

    def shard_name(self, number: int, content: bytes) -> str:
        """It follows from the records, so a shard that exists under this name is the right one."""
        return f"{self.prefix}-{number:05}-{hashlib.sha256(content).hexdigest()[:16]}.parquet"


@dataclasses.dataclass
class FileReport:
    """What reading one input file gave."""

    file: InputFile
    shards: list[str] = dataclasses.field(default_factory=list)
    to_embed: list[str] = dataclasses.field(default_factory=list)  # Those that do not exist yet.
    rows: int = 0
    tokens: int = 0
    bad_records: int = 0
    is_whole: bool = True  # Whether it was read to its end.
    errors_path: str | None = None
    first_error: str | None = None

    @property
    def is_unread(self) -> bool:
        """A file of nothing but bad records was probably read with the wrong flags."""
        return not self.is_whole or (self.bad_records > 0 and not self.rows)


@dataclasses.dataclass
class Summary:
    complete: bool
    rows: int
    tokens: int
    shards: int
    shards_kept: int  # From an earlier run.
    bad_records: int
    unread_files: int
    first_error: str | None


class OutputFolder:
    def __init__(self, name: str) -> None:
        self.name, self.path = name, storage.resolved(name)

    def __truediv__(self, name: str) -> str:
        return f"{self.path}/{name}"

    def text_of(self, shard: str) -> str:
        """Where a shard's records wait to be embedded."""
        return self / f"{WORK}/{shard}.json"

    def find_inputs(self, patterns: Iterable[str]) -> list[InputFile]:
        """Each file once, however many globs or links name it, and none of this folder's."""
        names: dict[str, str] = {}
        for pattern in patterns:
            found = [(storage.resolved(name), name) for name in storage.match(pattern)]
            if not found:
                raise InputError(
                    f"No file matches {pattern}. Name files, or a glob such as 'corpus/*.jsonl'; "
                    "a folder, a pipe or standard input will not do."
                )
            found = [(path, name) for path, name in found if not path.startswith(self / "")]
            if not found:
                raise InputError(f"{pattern} lies in the output, {self.name}. Choose a new folder.")
            for path, name in found:
                names.setdefault(path, name)
        return list(map(self._input_file, names.values()))

    def _input_file(self, name: str) -> InputFile:
        """It is known by the way from here to it, so a corpus and its output can move together."""
        path = storage.absolute(name)
        way = path if is_url(path) or is_url(self.path) else os.path.relpath(path, self.path)
        label = re.sub(r"[^A-Za-z0-9.-]", "_", os.path.basename(path))[:40]
        digest = hashlib.sha256(os.fsencode(way)).hexdigest()[:10]
        name = os.fsencode(name).decode(errors="backslashreplace")  # A key must be UTF-8.
        return InputFile(name, path, f"part-{label}-{digest}")

    def earlier_settings(self) -> ShardSettings:
        """Those of its shards, if it has any. A folder that a job would spoil is refused."""
        if self.name in ("", "-") or "*" in self.name or os.path.isfile(self.path):
            raise InputError(f"The last name is the output, and {self.name!r} is not a folder.")
        names = {name for name in storage.names_in(self.path) if not name.startswith(".")}
        shards = _files_of_shards(names)
        others = names
        if SETTINGS in names:  # Then the user's notes may lie here too.
            others = {name for name in names - shards.keys() if name.endswith(".parquet")}
        if others:
            raise InputError(
                f"{self.name} holds {min(others)}, which is no part of a pipeline's output. Choose "
                "a new or empty folder."
            )
        settings = read_settings(self / SETTINGS) if names else {}
        return settings if shards else {}

    def _check(
        self, files: Sequence[InputFile], settings: ShardSettings, before: ShardSettings
    ) -> None:
        """Refuses to mix this job's shards with those of another."""
        if changed := [name for name in settings if before.get(name) != settings[name]]:
            raise InputError(
                f"{self.name} holds vectors whose setting `{changed[0]}` was "
                f"{before.get(changed[0])}, not {settings[changed[0]]}. Keep the settings to "
                "resume, or choose a new folder."
            )
        found = set(_files_of_shards(storage.names_in(self.path)).values())
        if strays := found - {file.prefix for file in files}:
            raise InputError(
                f"{self.name} holds shards of a file that is not among the inputs. Name that file "
                f"too, delete {min(strays)}-*, or choose a new folder."
            )

    @contextlib.contextmanager
    def claimed(
        self, files: Sequence[InputFile], settings: ShardSettings, before: ShardSettings
    ) -> Iterator[None]:
        """Readies the folder for a run. `before` comes from `earlier_settings`."""
        if before:
            self._check(files, settings, before)
        with contextlib.nullcontext() if is_url(self.path) else sole_writer(Path(self.path)):
            present = storage.names_in(self.path)
            storage.delete(self.path, [n for n in (SUCCESS, SUMMARY, ERRORS) if n in present])
            self._clear_work()
            self._write_json(SETTINGS, before | {"format_version": FORMAT_VERSION} | settings)
            yield

    def _clear_work(self) -> None:
        """It removes only what a job wrote there."""
        if not is_url(self.path):
            remove_abandoned(Path(self / WORK))
        names = storage.names_in(self / WORK)
        own = set(filter(_IN_WORK.fullmatch, names))
        if own == names:
            storage.delete_folder(self / WORK)
        else:
            storage.delete(self / WORK, own)

    def check_shared(self) -> None:
        """On a worker. What it wrote to a folder of its own machine would be lost."""
        if not storage.exists(self / SETTINGS):
            raise InputError(
                f"A worker cannot see {self.path}. Name an output that all machines share, such as "
                "a folder in a bucket."
            )

    def progress(self) -> tuple[int, int]:
        """How many of this run's shards are written, and how many are known so far."""
        texts = storage.names_in(self / WORK)
        waiting = {name.removesuffix(".json") for name in texts if name.endswith(".parquet.json")}
        return len(waiting & storage.names_in(self.path)), len(waiting)

    def finish(self, reports: Iterable[FileReport]) -> None:
        """Runs when every shard is written. It may be retried, wherever it was stopped."""
        if not self.is_finished():
            self._conclude(sorted(reports, key=lambda report: report.file))
        storage.delete(self.path, filter(storage.UPLOAD.fullmatch, storage.names_in(self.path)))
        self._clear_work()
        if self.summary().complete:
            storage.write_bytes(self / SUCCESS, b"\n")  # Beam cannot put an empty file on S3.

    def _conclude(self, reports: list[FileReport]) -> None:
        found = _files_of_shards(storage.names_in(self.path))
        wanted = {shard for report in reports for shard in report.shards}
        if missing := wanted - found.keys():
            raise InputError(f"{self / min(missing)} has gone. Run the same command again.")
        # Such a file may be read next time, so its old shards are worth keeping.
        unread = [report for report in reports if report.is_unread]
        spared = {report.file.prefix for report in unread}
        outdated = {name for name in found.keys() - wanted if found[name] not in spared}
        storage.delete(self.path, outdated)
        if parts := [report.errors_path for report in reports if report.errors_path]:
            with storage.writing(self / ERRORS) as partial, partial.open("wb") as errors:
                for part in parts:
                    storage.copy_into(part, errors)
        summary = Summary(
            complete=not unread,
            rows=sum(report.rows for report in reports),
            tokens=sum(report.tokens for report in reports),
            shards=len(wanted),
            shards_kept=len(wanted) - sum(len(report.to_embed) for report in reports),
            bad_records=sum(report.bad_records for report in reports),
            unread_files=len(unread),
            first_error=next((r.first_error for r in unread + reports if r.first_error), None),
        )
        self._write_json(SUMMARY, dataclasses.asdict(summary))

    def is_finished(self) -> bool:
        return storage.exists(self / SUMMARY)

    def summary(self) -> Summary:
        return Summary(**json.loads(storage.read_bytes(self / SUMMARY)))

    def _write_json(self, name: str, values: dict[str, Any]) -> None:
        storage.write_bytes(self / name, f"{json.dumps(values, indent=2)}\n".encode())


def _files_of_shards(names: Iterable[str]) -> dict[str, str]:
    """The shards among the names, each with its input file's prefix."""
    return {name: shard["file"] for name in names if (shard := _SHARD.fullmatch(name))}
