"""Arrays that are seldom read, kept out of memory."""

import tempfile
import weakref
from collections.abc import Mapping

import numpy as np


class MappedArrays:
    """Copies them to a temporary file with no name, which nothing else can change or remove."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close).atexit = False
        self._places = {}
        for name, array in arrays.items():
            self._places[name] = array.dtype, "r", self._file.tell(), array.shape
            array.tofile(self._file)

    def arrays(self) -> dict[str, np.ndarray]:
        """Read-only. They take memory from when they are read until they are dropped."""
        return {n: np.asarray(np.memmap(self._file, *place)) for n, place in self._places.items()}
