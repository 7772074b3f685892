"""Files and folders that appear whole or not at all, and the locks that keep writers apart."""

import contextlib
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from elmo_tf.errors import InputError

_LOCK, _WORK = ".lock", "work"


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a free path near `target`, and renames it to `target` if the block succeeds.

    A file replaces a file. A folder replaces only an empty folder. Either keeps its mode.
    """
    target = Path(os.path.realpath(target))  # Write through a link, not over it.
    with _naming_failures(target):
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise InputError(f"{target} is a device or a pipe, and cannot be replaced by a file.")
        with scratch_folder(target.parent) as scratch:
            if target.is_file():  # It may be private, and so must its successor be meanwhile.
                _set_mode(scratch, 0o700)
            partial = scratch / target.name
            yield partial
            flush_to_disk(partial)
            if target.exists():
                _inherit_access(partial, target.stat())
            if partial.is_dir() and target.is_dir():
                target.rmdir()  # Windows renames nothing onto a folder, even an empty one.
            partial.replace(target)


def _inherit_access(path: Path, old: os.stat_result) -> None:
    if hasattr(os, "chown"):  # Windows has no owners of this kind.
        for owner, group in (-1, old.st_gid), (old.st_uid, -1):
            with contextlib.suppress(OSError):  # Only root may give a file away.
                os.chown(path, owner, group)
    # What one group was allowed must not pass to another.
    withheld = 0 if path.stat().st_gid == old.st_gid else stat.S_IRWXG
    _set_mode(path, stat.S_IMODE(old.st_mode) & ~withheld)


def _set_mode(path: Path, mode: int) -> None:
    with contextlib.suppress(OSError):  # FAT and some network drives give all files one mode.
        path.chmod(mode)


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yields an empty, hidden folder in `parent`, and removes it after the block.

    Its writer holds a lock, which the system frees however the process ends. So the next writer
    in `parent` can tell the folder of a killed process from one in use, and removes it.
    """
    remove_abandoned(parent)
    folder = parent / f".elmo-tf-{uuid.uuid4().hex[:12]}.partial"
    lock = _lock_of(folder)
    try:
        folder.mkdir(parents=True)
        # Some network file systems have no locks. Writing still works there, but not clearing.
        with contextlib.suppress(OSError, NotImplementedError):
            lock.acquire(timeout=0)
        work = folder / (_WORK if lock.is_locked else "unlocked")
        work.mkdir()
        yield work
    finally:
        _remove_scratch(folder, lock)


def remove_abandoned(parent: Path) -> None:
    """Removes the scratch folders in `parent` whose writers were killed."""
    for folder in parent.glob(".elmo-tf-*.partial"):
        lock = _lock_of(folder)
        with contextlib.suppress(OSError, NotImplementedError):  # In use, or another user's.
            if (folder / _WORK).exists():  # Until then, its writer may be about to take the lock.
                lock.acquire(timeout=0)
                _remove_scratch(folder, lock)


def _remove_scratch(folder: Path, lock: filelock.BaseFileLock) -> None:
    shutil.rmtree(folder / _WORK, ignore_errors=True)
    lock.release()  # Windows cannot remove a file that is open.
    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Makes `folder`, and keeps other runs out of it until the block ends."""
    with _naming_failures(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = _lock_of(folder).acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(
                f"Another process is writing to {folder}. Wait for it, or choose another output."
            ) from None
    with lock:
        remove_abandoned(folder)
        yield


def _lock_of(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / _LOCK, thread_local=False)


@contextlib.contextmanager
def _naming_failures(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        # A file inside a partial folder is named by the place that it was meant for.
        name = re.sub(rf"\.elmo-tf-\w+\.partial.{_WORK}.", "", str(target))
        raise InputError(f"Cannot write {name}: {reason}.") from error


def flush_to_disk(file_or_folder: Path) -> None:
    """Without this, a power cut could leave the new name on data that was never written."""
    for path in [file_or_folder, *file_or_folder.rglob("*")]:
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
