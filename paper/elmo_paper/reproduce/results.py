"""The folder of a reproduction: its stored results, and the little that may be removed from it."""

import contextlib
import re
import time
from pathlib import Path
from typing import Any

import pydantic

from elmo_paper.reproduce.data_folder import DIGESTS
from elmo_tf.errors import ElmoError, InputError
from elmo_tf.files.atomic import replacing
from elmo_tf.files.json_files import check_version, read_json
from elmo_tf.spec.architecture import Section, validated

FORMAT_VERSION = 1
DATA, CACHE = "data", "cache"
_DIGEST = re.compile("[0-9a-f]{64}")
_CACHED_LAYERS = re.compile(r"[0-9a-f]{20}\.hdf5|\.[0-9a-f]{20}\.lock")  # Named by their digest.


class Result(Section):
    format_version: int = FORMAT_VERSION
    name: str
    command: str
    seed: int | None
    seconds: float
    output: dict[str, Any]

    @pydantic.field_validator("command")
    @classmethod
    def _upgraded(cls, command: str) -> str:
        """elmo-tf 0.1 stored that module under another name."""
        return command.replace(" -m elmo_training.reproduce.", " -m elmo_paper.reproduce.")


def result_path(folder: Path, name: str) -> Path:
    return folder / "results" / f"{name}.json"


def write_result(result: Result, folder: Path) -> None:
    with replacing(result_path(folder, result.name)) as partial:
        partial.write_text(result.model_dump_json() + "\n", "utf-8")


def read_result(path: Path) -> Result:
    values = read_json(path)
    check_version(values.get("format_version"), FORMAT_VERSION, path)
    return validated(Result, values, path)


def read_results(folder: Path) -> dict[str, Result]:
    results = map(read_result, sorted((folder / "results").glob("[!.]*.json")))
    return {result.name: result for result in results}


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
