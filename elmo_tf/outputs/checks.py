"""What an output may replace: an earlier one of its kind, and never an input or a model."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from elmo_tf.errors import InputError
from elmo_tf.files.paths import local_path
from elmo_tf.loaders.formats import is_part_of_model

MAX_FIRST_LINE_BYTES = 2**24


def checked_output(
    path: str | os.PathLike, inputs: Iterable[str | os.PathLike | None] = ()
) -> Path:
    """Refuses a bad place for a file before the work is done: an input, or a part of a model.

    Among the inputs, `-` is standard input; `None` and names of no file, such as presets, are
    ignored. A caller that can write to standard output does so without asking here.
    """
    target = local_path(path)
    real = Path(os.path.realpath(target))
    for source in filter(None, inputs):
        if _is_same_file(source, real):
            name = "the file on standard input" if source == "-" else source
            raise InputError(f"The output would overwrite {name}. Choose another name.")
    if path == "-" or (os.path.exists(target) and not os.path.isfile(target)):
        raise InputError(f"{path} is not a plain file. Name one for the output.")
    folder = next(parent for parent in real.parents if os.path.exists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")
    # A model's file may itself be a link, to a file that does not look like a model's.
    link = Path(os.path.realpath(target.parent), target.name)
    if any(map(is_part_of_model, {real, link})):
        held = "holds a model, or part of one, which is never overwritten"
        harm = held if real.exists() else "is a name that a model needs"
        raise InputError(f"{path} {harm}. Choose another name or folder for the output.")
    return target


class OutputKind(NamedTuple):
    """What one command writes. `recognises` tells it by a file's contents, never by its name."""

    command: str
    recognises: Callable[[Path], bool]

    def checked(
        self,
        path: str | os.PathLike,
        inputs: Iterable[str | os.PathLike | None] = (),
        overwrite: bool = False,
    ) -> Path:
        """As `checked_output`, and without `overwrite` it also refuses any file of another kind."""
        target = checked_output(path, inputs)
        if target.exists() and target.stat().st_size and not (overwrite or self._wrote(target)):
            raise InputError(
                f"{path} exists, and does not look like an earlier output of `{self.command}`. "
                "Choose another name, or pass --overwrite (in Python, overwrite=True)."
            )
        return target

    def _wrote(self, path: Path) -> bool:
        try:
            return self.recognises(path)
        except Exception:  # A stranger's file can make a parser raise anything.
            return False


def first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(MAX_FIRST_LINE_BYTES)


def _is_same_file(source: str | os.PathLike, target: Path) -> bool:
    try:
        opened = sys.stdin.fileno() if source == "-" else os.path.expanduser(source)
        return os.path.samestat(os.stat(opened), target.stat())
    except (OSError, ValueError):
        return False
