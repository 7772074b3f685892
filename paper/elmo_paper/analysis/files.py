"""The place that an analysis writes to."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from elmo_tf.errors import InputError
from elmo_tf.formats.handles import Handle
from elmo_tf.formats.hdf5 import holds_weights
from elmo_tf.formats.paths import local_path


def checked_output(path: Handle, inputs: Iterable[Handle | None]) -> Path:
    """Refuses a bad place for a file before the work is done, not after."""
    target = local_path(path)
    for source in filter(None, inputs):
        with contextlib.suppress(OSError):
            if os.path.samefile(os.path.expanduser(source), target):
                raise InputError(f"The output would overwrite {source}. Choose another name.")
    if path == "-" or (os.path.exists(target) and not target.is_file()):
        raise InputError(f"{path} is not a plain file. Name one for the output.")
    if holds_weights(target):
        raise InputError(f"{path} holds a model's weights. Choose another name for the output.")
    folder = next(parent for parent in target.resolve().parents if os.path.exists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")
    return target
