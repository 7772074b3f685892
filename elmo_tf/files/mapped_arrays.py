"""Arrays that are seldom read, kept out of memory."""

import mmap
import tempfile
import weakref
from collections.abc import Mapping

import numpy as np


class MappedArrays:
    """Copies them to a temporary file with no name, which nothing else can change or remove."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close).atexit = False
        self._places: dict[str, tuple[tuple[int, ...], np.dtype, int]] = {}
        for name, array in arrays.items():
            self._places[name] = array.shape, array.dtype, self._file.tell()
            array.tofile(self._file)

    def arrays(self) -> dict[str, np.ndarray]:
        """Read-only. They take memory from when they are read until they are dropped."""
        mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return {
            name: np.ndarray(shape, dtype, mapped, offset)
            for name, (shape, dtype, offset) in self._places.items()
        }
