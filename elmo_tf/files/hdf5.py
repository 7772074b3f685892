"""Named arrays in one HDF5 file, read without following anything out of that file."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from elmo_tf.errors import ModelError, damage_refused


@contextlib.contextmanager
def open_datasets(path: Path, source: object) -> Iterator[dict[str, h5py.Dataset]]:
    """Yields the file's numeric datasets by their full names."""
    with (
        damage_refused(source, "HDF5 file of weights", RuntimeError, KeyError),
        h5py.File(path, "r", locking=False) as file,
    ):
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)
        yield {n: file[n] for n in links if _is_numeric_dataset(file, n, links[n], source)}


def _is_numeric_dataset(file: h5py.File, name: str, link: Any, source: object) -> bool:
    item = file[name] if isinstance(link, h5py.HardLink) else None
    is_dataset = isinstance(item, h5py.Dataset)
    if item is None or (is_dataset and (item.external or item.is_virtual)):
        raise ModelError(
            f"{name} in {source} is a link to data elsewhere, and links are not followed. "
            "Store the arrays in the file itself."
        )
    return is_dataset and item.dtype.kind in "fiu" and item.shape is not None


def holds_weights(path: Path) -> bool:
    with contextlib.suppress(OSError), h5py.File(path, "r", locking=False) as file:
        pairs = ("char_embed", "CNN"), ("RNN_0", "RNN_1"), ("Transformer_0", "Transformer_1")
        return any(one in file and other in file for one, other in pairs)
    return False


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[h5py.File]:
    """A file in which a full disk raises `OSError` at the write that meets it.

    By default HDF5 holds small writes back until a dataset is freed, where h5py cannot raise.
    """
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_file_locking(False, True)
    # Before HDF5 1.8, a group's names lay in one block. Once that outgrew the cache below, it would
    # be read and written again for each new dataset, in time that grows with their number squared.
    access.set_libver_bounds(h5py.h5f.LIBVER_V18, h5py.h5f.LIBVER_LATEST)
    file = h5py.File(h5py.h5f.create(os.fsencode(path), fapl=access))
    # The cache of metadata would otherwise grow with the number of datasets.
    cache = file.id.get_mdc_config()
    cache.max_size = cache.min_size = 2**20
    cache.set_initial_size = False
    file.id.set_mdc_config(cache)
    try:
        yield file
    except BaseException:
        with contextlib.suppress(OSError, RuntimeError):
            file.close()
        raise
    try:
        file.close()
    except RuntimeError as error:
        raise OSError(str(error)) from error


def write_datasets(arrays: Mapping[str, np.ndarray], path: Path) -> None:
    with new_file(path) as file:
        file.update(arrays)
