"""Remote files, fetched once into a cache that several processes may share."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from elmo_tf.errors import ElmoError, ModelError
from elmo_tf.files.atomic import replacing


class Unavailable(ModelError):
    """The server gave no proper answer, so the file may well be there."""


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def cache_folder() -> Path:
    if own := os.environ.get("ELMO_TF_CACHE"):
        return Path(own).expanduser()
    if hub := os.environ.get("TFHUB_CACHE_DIR"):
        return Path(hub).expanduser() / "elmo-tf"
    import pooch

    return pooch.os_cache("elmo-tf")


@contextlib.contextmanager
def cached(url: str, fetch: Callable[[str, Path], None]) -> Iterator[Path]:
    """Yields what `fetch(url, path)` made, now or before. An `ElmoError` in the block evicts it."""
    entry = _place_for(url)
    with _locked(entry):
        if not entry.exists():
            with replacing(entry) as partial:
                partial.mkdir()
                fetch(url, partial / "content")
        try:
            yield entry / "content"
        except ElmoError:
            shutil.rmtree(entry, ignore_errors=True)
            raise


def _place_for(url: str) -> Path:
    return cache_folder() / hashlib.sha256(url.encode()).hexdigest()[:32]


@contextlib.contextmanager
def _locked(entry: Path) -> Iterator[None]:
    """Keeps other processes off an entry. One that is complete may be read without the lock."""
    lock = filelock.FileLock(f"{entry}.lock")
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        if not os.path.exists(entry / "content"):
            raise ModelError(
                f"Cannot use the cache {entry.parent}: {error.strerror}. Set ELMO_TF_CACHE to a "
                "folder that you can write to."
            ) from None
    try:
        yield
    finally:
        if not entry.exists():
            with contextlib.suppress(OSError):  # A waiting process then locks a new file.
                os.unlink(lock.lock_file)
        lock.release()


def download(url: str, target: Path) -> None:
    if not is_http(url):
        with _file_system(url) as files:
            return files.copy(url, str(target))
    from elmo_tf.files import resumable  # It imports requests.

    unfinished = _place_for(url).with_suffix(".unfinished")
    with _locked(unfinished):
        try:
            resumable.download_resuming(url, target, unfinished)
        except resumable.DownloadFailed as error:
            kind = Unavailable if isinstance(error, resumable.MayPass) else ModelError
            raise kind(_failure(url, str(error))) from None


def bucket_listing(url: str) -> list[str] | None:
    """The names in a folder of a file system such as `gs://`, or `None` if it is no folder."""
    with _file_system(url) as files:
        return [name.rstrip("/") for name in files.listdir(url)] if files.isdir(url) else None


def copy_tree(
    url: str,
    target: Path,
    listing: Callable[[str], Iterable[str] | None] = bucket_listing,
    copy_file: Callable[[str, Path], None] = download,
) -> None:
    """Copies a file or a folder, by default through TensorFlow's file systems."""
    if (names := listing(url)) is None:
        return copy_file(url, target)
    target.mkdir()
    for name in names:
        if name == Path(name).name and name not in ("", ".."):
            copy_tree(f"{url.rstrip('/')}/{name}", target / name, listing, copy_file)


@contextlib.contextmanager
def _file_system(url: str) -> Iterator[Any]:
    import tensorflow as tf

    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        raise ModelError(_failure(url, error.message)) from None


def _failure(url: str, reason: str) -> str:
    return (
        f"Cannot download {url}: {' '.join(reason.split())[:200]}. Check the address and try "
        "again, or fetch it yourself and name the local copy."
    )
