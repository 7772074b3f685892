"""The folder of a reproduction, in which nothing is removed that the experiments did not write."""

import contextlib
import re
import time
from pathlib import Path

from elmo_paper.reproduce.data_folder import DIGESTS
from elmo_paper.reproduce.results import read_results, result_path
from elmo_tf.errors import ElmoError, InputError
from elmo_tf.files.json_files import read_json

DATA, CACHE = "data", "cache"
_DIGEST = re.compile("[0-9a-f]{64}")
_CACHED_LAYERS = re.compile(r"[0-9a-f]{20}\.hdf5|\.[0-9a-f]{20}\.lock")  # Named by their digest.


def check_is_own(folder: Path) -> None:
    """Accepts a folder that a reproduction began, or that holds no file but stored results."""
    results = []
    with contextlib.suppress(ElmoError):
        digests = read_json(folder / DATA / DIGESTS).values()
        if (folder / "logs").is_dir() and all(_DIGEST.fullmatch(str(one)) for one in digests):
            return
    with contextlib.suppress(ElmoError):
        results = [result_path(folder, name) for name in read_results(folder)]
    for entry in folder.glob("[!.]*"):
        for path in [entry, *entry.rglob("*")]:
            if path.is_symlink() or not (path.is_dir() or path in results):
                raise InputError(
                    f"{folder} holds other files, such as {path}. Choose a new folder."
                )


def set_aside(unfinished: Path) -> None:
    """Frees a model's folder for a new run. It is kept, as a user may have put files in it."""
    if unfinished.is_dir() and any(unfinished.iterdir()):
        unfinished.rename(f"{unfinished}.unfinished-{time.time_ns()}")


def remove_cached_layers(folder: Path) -> None:
    if (folder / CACHE).is_symlink():  # The user chose that folder, and other runs may share it.
        return
    for path in (folder / CACHE).glob("*"):
        if _CACHED_LAYERS.fullmatch(path.name):
            path.unlink()
    with contextlib.suppress(OSError):  # It is missing, or it holds other files.
        (folder / CACHE).rmdir()
