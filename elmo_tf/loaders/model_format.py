"""What a model format declares of itself. `formats.py` lists them."""

import dataclasses
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from elmo_tf.errors import ModelError
from elmo_tf.spec.stored_model import StoredModel


class Wanted(NamedTuple):
    """What the caller needs of a model."""

    vocab_given: bool = False  # It has the vocabulary, so it wants the softmax and no vocab.txt.
    shapes_only: bool = False  # See `read_checked_arrays`.


@dataclasses.dataclass(frozen=True)
class ModelFormat:
    """Files are named by patterns in lower case. Only `read` may import TensorFlow."""

    description: str  # For messages.
    read: Callable[[Path, object, Wanted], StoredModel]  # Takes a path, and its name in messages.
    marks: tuple[str, ...]  # The files by which it is known. One is enough.
    others: tuple[str, ...] = ()  # What else belongs to it, and so no output may replace.
    is_folder: bool = True  # Or else the marked file is the whole model.
    json_keys: tuple[str, ...] = ()  # They tell its JSON files from bilm-tf's options.

    def is_marked(self, names: Iterable[str]) -> bool:
        return any(matches(name, self.marks) for name in names)

    def is_in(self, folder: Path, names: list[str]) -> bool:
        """Whether the folder that has these names surely holds such a model."""
        return self.is_marked(names)

    def owns(self, name: str, names: list[str]) -> bool:
        """Whether a model among `names` has this file or subfolder, or would take it for one."""
        return matches(name, self.marks + self.others)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns)


def visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MAC")))
    except OSError as error:
        raise ModelError(f"Cannot read {folder}: {error.strerror}.") from None
