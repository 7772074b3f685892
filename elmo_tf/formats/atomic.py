"""Files and folders that appear whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from elmo_tf.errors import InputError


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a free path beside `target`, and renames it to `target` if the block succeeds.

    A file replaces a file. A folder replaces only an empty folder.
    """
    target = target.resolve()  # Write through a link, not over it.
    partial = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise InputError(f"{target} is a device or a pipe, and cannot be replaced by a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        flush_to_disk(partial)
        partial.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {os.strerror(error.errno) if error.errno else error}."
        ) from error
    finally:
        _remove(partial)


def remove_abandoned(target: Path) -> None:
    """Removes what killed writers of `target` left behind. No other may be at work."""
    for partial in target.parent.glob(f".{target.name}.*.partial"):
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def flush_to_disk(file_or_folder: Path) -> None:
    """Without this, a power cut could leave the new name on data that was never written."""
    for path in [file_or_folder, *file_or_folder.rglob("*")]:
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
