"""Local paths and URLs."""

import os
import re
from pathlib import Path

from elmo_tf.errors import InputError


def is_url(handle: object) -> bool:
    return isinstance(handle, str) and bool(re.match(r"[A-Za-z][A-Za-z0-9]+://", handle))


def local_path(target: str | os.PathLike) -> Path:
    """A place to write to. `Path` alone would take `gs://bucket` for a local folder `gs:`."""
    if is_url(target):
        raise InputError(f"Cannot write to {target}. Write to a local path, then copy it there.")
    return Path(target).expanduser()


Handle = str | os.PathLike
