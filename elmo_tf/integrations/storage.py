"""Files by path or by URL. A URL goes to whichever of Beam's file systems has its scheme."""

import contextlib
import glob
import math
import os
import posixpath
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any

from elmo_tf.errors import InputError
from elmo_tf.files.atomic import replacing
from elmo_tf.files.downloads import copy_tree
from elmo_tf.files.paths import is_url

UPLOAD = re.compile(r"\.upload-[0-9a-f]{32}")  # The name of a file until it is whole.


def set_options(values: dict[str, Any]) -> None:
    """Those of Beam's options that its file systems read, such as `s3_endpoint_url`."""
    from apache_beam.io.filesystems import FileSystems
    from apache_beam.options.pipeline_options import PipelineOptions

    FileSystems.set_options(PipelineOptions([], **values))


def absolute(path: str) -> str:
    """A name that means the same in a worker's directory."""
    if is_url(path):
        return path.rstrip("/")
    # The last part may be a link, whose own name says the format.
    folder, name = os.path.split(os.path.expanduser(path))
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


def resolved(path: str) -> str:
    """The one name of a file that links may give several."""
    return absolute(path) if is_url(path) else os.path.realpath(os.path.expanduser(path))


def match(pattern: str) -> list[str]:
    """The files that a glob names, sorted. `**` goes down through folders."""
    if is_url(pattern):
        return sorted(_match_remote(pattern))
    pattern = os.path.expanduser(pattern)
    paths = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    # A link that leads nowhere is kept, to be reported as a file that cannot be read.
    return sorted(path for path in paths if os.path.isfile(path) or not os.path.exists(path))


def _match_remote(pattern: str) -> list[str]:
    """By the rules of `glob`. Beam's own differ in `**` and in hidden names."""
    if exists(pattern):
        return [] if _is_folder(pattern) else [pattern]
    start = re.split(r"[*?[]", pattern)[0]
    if start == pattern:
        return []
    folder = start[: start.rindex("/") + 1]
    parts = pattern.removeprefix(folder).split("/")
    parts += ["*"] * (parts[-1] == "**")
    paths = _files_starting(start, math.inf if "**" in parts else len(parts))
    return [path for path in paths if _matches(path.removeprefix(folder).split("/"), parts)]


def _matches(names: list[str], parts: list[str]) -> bool:
    """Whether a path matches a glob, both split at their slashes."""
    if not names or not parts:
        return names == parts
    is_hidden = names[0].startswith(".") and not parts[0].startswith(".")
    if parts[0] == "**":
        return _matches(names, parts[1:]) or (not is_hidden and _matches(names[1:], parts))
    return not is_hidden and fnmatchcase(names[0], parts[0]) and _matches(names[1:], parts[1:])


def _files_starting(start: str, depth: float) -> Iterator[str]:
    """An object store lists every depth at once. HDFS lists one, with folders as empty files."""
    for file in _listing(start):
        if file.size_in_bytes or not _is_folder(file.path):
            yield file.path
        elif depth > 1:
            yield from _files_starting(f"{file.path}/", depth - 1)


def _listing(start: str) -> list[Any]:
    with _remote(start) as system:
        if system.has_dirs() and not system.exists(posixpath.dirname(start)):
            return []
        [found] = system.match([f"{glob.escape(start)}**"])
    return [file for file in found.metadata_list if not file.path.endswith("/")]


def _is_folder(url: str) -> bool:
    with contextlib.suppress(OSError), _remote(url) as system:
        if system.has_dirs():
            _listing(f"{url}/")  # HDFS refuses to list a file.
            return True
    return url.endswith("/")


def exists(path: str) -> bool:
    if not is_url(path):
        return os.path.exists(path)
    with _remote(path) as system:
        return system.exists(path)


def names_in(folder: str) -> set[str]:
    """Those of its files and folders. A folder that does not exist has none."""
    if not is_url(folder):
        return set(os.listdir(folder)) if os.path.exists(folder) else set()
    start = f"{folder}/"
    return {file.path.removeprefix(start).partition("/")[0] for file in _listing(start)}


def delete(folder: str, names: Iterable[str]) -> None:
    """Each name is that of a file which exists."""
    paths = [f"{folder}/{name}" for name in names]
    if not is_url(folder):
        for path in paths:
            Path(path).unlink(missing_ok=True)
    elif paths:
        with _remote(folder) as system:
            (_delete_on_gcs if system.scheme() == "gs" else system.delete)(paths)


def _delete_on_gcs(paths: list[str]) -> None:
    """A hundred in a request. Beam's file system takes three for each, and reads them as globs."""
    from apache_beam.io.gcp.gcsio import GcsIO

    # Beam keeps one set of credentials for a process: those with which these files were listed.
    for path, status in GcsIO(pipeline_options={}).delete_batch(paths):
        if status:
            raise OSError(f"the request to delete {path} was answered with {status}")


def delete_folder(folder: str) -> None:
    """With all that it holds, if it exists."""
    if not is_url(folder):
        if os.path.exists(folder):
            shutil.rmtree(folder)
        return
    with _remote(folder) as system:
        if not system.has_dirs() or system.exists(folder):
            system.delete([f"{folder}/"])  # With the slash, an object store does it in batches.


def read_bytes(path: str) -> bytes:
    with _opened(path) as file:
        return file.read()


def copy_into(path: str, target: IO[bytes]) -> None:
    with _opened(path) as file:
        shutil.copyfileobj(file, target)


def write_bytes(path: str, content: bytes) -> None:
    with writing(path) as partial:
        partial.write_bytes(content)


@contextlib.contextmanager
def local_copy(path: str, may_be_folder: bool = False) -> Iterator[Path]:
    """The path itself if it is local, or else a temporary copy of the same name."""
    if not is_url(path):
        yield Path(path)
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, posixpath.basename(path))
        copy_tree(path, copy, _inner_names if may_be_folder else lambda _: None, _download)
        yield copy


def _inner_names(url: str) -> set[str] | None:
    with contextlib.suppress(OSError):  # HDFS refuses to list a file.
        return names_in(url) or None
    return None


def _download(url: str, copy: Path) -> None:
    if not exists(url):
        raise InputError(f"Cannot read {url}: No such file or directory.")
    with copy.open("wb") as target:
        copy_into(url, target)


@contextlib.contextmanager
def writing(path: str) -> Iterator[Path]:
    """Yields a free local path. If the block succeeds, its content appears whole at `path`."""
    if not is_url(path):
        with replacing(Path(path)) as partial:
            yield partial
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch, "content")
        upload = f"{posixpath.dirname(path)}/.upload-{uuid.uuid4().hex}"
        with _remote(path) as system:
            with Path(scratch, "content").open("rb") as file, system.create(upload) as target:
                shutil.copyfileobj(file, target)
            if system.has_dirs() and system.exists(path):  # HDFS does not rename over a file.
                system.delete([path])
            system.rename([upload], [path])


@contextlib.contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    if not is_url(path):
        with open(path, "rb") as file:
            yield file
        return
    # Decompressing is the reader's job.
    with _remote(path) as system, system.open(path, compression_type="uncompressed") as file:
        yield file


@contextlib.contextmanager
def _remote(url: str) -> Iterator[Any]:
    """Beam's file system. Its failures become `OSError`s, which fail the bundle for a retry."""
    from apache_beam.io.filesystems import FileSystems

    try:
        system = FileSystems.get_filesystem(url)
    except ValueError as error:
        raise InputError(
            f"Beam has no file system set up for {url}. Install apache-beam[gcp] for gs://, [aws] "
            f"for s3://, [azure] for azfs:// or [hadoop] for hdfs://. It says: {error}"
        ) from None
    try:
        yield system
    except InputError:
        raise
    except Exception as error:  # Each store's client has its own classes.
        raise OSError(f"Cannot use {url}: {str(error).rstrip('.')}") from error
