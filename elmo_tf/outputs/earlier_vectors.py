"""Tells the files that `embed` wrote, in this release or an earlier one, from all others."""

import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import h5py
import numpy as np

from elmo_tf.outputs.checks import OutputKind, first_line
from elmo_tf.outputs.model_mark import DIGEST, NAME
from elmo_tf.outputs.tables import written_columns
from elmo_tf.outputs.vectors import NPY_HEADER_BYTES, NPZ_COMMENT, SENTENCE_INDEX

_ARRAYS_TO_CHECK = 1000
_STRING = rb'"(?:[^"\\]|\\.)*+"'
# Other writers of JSON put a space after every comma or after none. Ours has none in the numbers.
_JSON_LINE = re.compile(
    rb'\{"key": %b(, "start": \d+, "end": \d+)?(, "tokens": \[(%b(, )?)*+\])?'
    rb', "vectors": \[[][,.\d+naife-]*+(\}\n)?' % (_STRING, _STRING)
)
_COLUMNS = re.compile(r"key( word start end| start end( text)?)?( vector|( vector(_\d+)+)++)")


def embedded_vectors(
    dim: int | None = None, count: Callable[[], int] | None = None, kept: Sequence[str] = ()
) -> OutputKind:
    """Early .npy and .npz files have no mark, and are byte for byte what NumPy would write.

    Once `dim` and the `count` of records are known, they count as ours only if they have those.
    """

    def recognises(path: Path) -> bool:
        if h5py.is_hdf5(path):
            return _is_hdf5_of_vectors(path)
        line = first_line(path)
        if line.startswith((np.lib.format.MAGIC_PREFIX, b"PK")):
            is_marked, shapes = _npz_shapes(path) if line[:2] == b"PK" else _npy_shapes(path)
            if is_marked or not _are_vectors(shapes, dim):
                return is_marked and _are_vectors(shapes)
            return not count or count() == (len(shapes) if line[:2] == b"PK" else shapes[0][1][0])
        return bool(_JSON_LINE.fullmatch(line) or _COLUMNS.fullmatch(written_columns(path, kept)))

    return OutputKind("embed", recognises)


Shapes = list[tuple[np.dtype, tuple[int, ...]]]


def _are_vectors(shapes: Shapes, dim: int | None = None) -> bool:
    return all(
        dtype == np.float32
        and len(shape) == len(shapes[0][1]) <= 3
        and shape[-1] == (dim or shapes[0][1][-1])
        for dtype, shape in shapes
    )


def _npy_shapes(path: Path) -> tuple[bool, Shapes]:
    matrix = np.load(path, mmap_mode="r")
    if matrix.ndim < 2:
        raise ValueError("Not a matrix.")
    return matrix.offset == NPY_HEADER_BYTES, [(matrix.dtype, matrix.shape)]


def _npz_shapes(path: Path) -> tuple[bool, Shapes]:
    shapes = []
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist()[: _ARRAYS_TO_CHECK if archive.comment else None]:
            if member.compress_type != zipfile.ZIP_STORED:
                raise ValueError("Compressed.")
            with archive.open(member) as file:
                np.lib.format.read_magic(file)
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            shapes.append((dtype, shape))
        return archive.comment.startswith(NPZ_COMMENT), shapes


def _is_hdf5_of_vectors(path: Path) -> bool:
    names: list[bytes] = []

    def note(name: bytes) -> bool | None:
        names.append(name)
        return len(names) == _ARRAYS_TO_CHECK or None

    with h5py.File(path, "r", locking=False) as file:
        file.id.links.iterate(note, order=h5py.h5.ITER_NATIVE)  # Sorting would read every name.
        has_index = SENTENCE_INDEX in file and file[SENTENCE_INDEX].dtype == object
        arrays = [file[name] for name in names if not has_index or name != SENTENCE_INDEX.encode()]
        # `new_file` writes version 2, which is neither h5py's default nor the latest.
        has_our_superblock = file.id.get_create_plist().get_version()[0] == 2
        return (
            (has_index or has_our_superblock)
            and set(file.attrs) <= {NAME, DIGEST}
            and not any(array.attrs for array in arrays)
            and _are_vectors([(array.dtype, array.shape) for array in arrays])
        )
