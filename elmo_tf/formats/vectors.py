"""Writers of vectors: HDF5 in the layout of `allennlp elmo`, NumPy's .npz, and JSON lines."""

import json
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import h5py
import numpy as np

from elmo_tf.errors import InputError
from elmo_tf.formats.atomic import replacing
from elmo_tf.formats.hdf5 import new_file
from elmo_tf.formats.paths import local_path
from elmo_tf.text.records import Record

Vectors = Iterable[tuple[Record, np.ndarray]]

SENTENCE_INDEX = "sentence_to_index"
_FORMAT_OF_SUFFIX = {
    ".hdf5": "hdf5",
    ".h5": "hdf5",
    ".hdf": "hdf5",
    ".npz": "npz",
    ".jsonl": "jsonl",
}


def output_format_of(path: str, asked: str | None) -> str:
    output_format = asked or _FORMAT_OF_SUFFIX.get(Path(path).suffix.lower())
    if path == "-":
        if asked not in (None, "jsonl"):
            raise InputError(f"Only JSON lines can go to standard output, not {asked}.")
        return "jsonl"
    if output_format is None:
        raise InputError(
            f"The name {path} does not say what to write. End it in .hdf5, .npz or .jsonl, or "
            "pass --output-format."
        )
    return output_format


def write_vectors(
    vectors: Vectors, path: str, output_format: str, keep_sentences: bool, sentence_keys: bool
) -> None:
    """Streams to `path`, which changes only once all of them are written."""
    if path == "-":
        return _write_json_lines(vectors, sys.stdout, keep_sentences)
    if sentence_keys and output_format != "jsonl":
        vectors = _keyed_by_sentence(vectors)
    with replacing(local_path(path)) as partial:
        if output_format == "hdf5":
            _write_hdf5(vectors, partial, keep_sentences and not sentence_keys)
        elif output_format == "npz":
            _write_npz(vectors, partial)
        else:
            with partial.open("w", encoding="utf-8", newline="\n") as file:
                _write_json_lines(vectors, file, keep_sentences)


def _keyed_by_sentence(vectors: Vectors) -> Vectors:
    """Escapes what a key cannot hold as URLs do. A repeated sentence is stored once."""
    seen = {""}
    for record, array in vectors:
        key = record.text.replace("%", "%25").replace("/", "%2F")
        key = "%2E" if key == "." else key
        if key not in seen:
            seen.add(key)
            yield record._replace(key=key), array


def _write_hdf5(vectors: Vectors, path: Path, with_index: bool) -> None:
    index = {}
    with new_file(path) as file:
        for record, array in vectors:
            file[record.key] = array
            if with_index:
                index[record.text] = record.key
        if with_index:
            file[SENTENCE_INDEX] = np.array([json.dumps(index)], h5py.string_dtype())


def _write_npz(vectors: Vectors, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for record, array in vectors:
            with archive.open(f"{record.key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array)


def _write_json_lines(vectors: Vectors, file: TextIO, keep_sentences: bool) -> None:
    for record, array in vectors:
        fields = (
            {"key": record.key, "tokens": record.tokens} if keep_sentences else {"key": record.key}
        )
        file.write(f'{json.dumps(fields)[:-1]}, "vectors": ')
        _write_json_array(array, file)
        file.write("}\n")


def _write_json_array(array: np.ndarray, file: TextIO) -> None:
    """A vector at a time, with the nine digits that give back a float32 exactly."""
    file.write("[")
    if array.ndim == 1:
        file.write(",".join(map("{:.9g}".format, array.tolist())))
    else:
        for index, part in enumerate(array):
            file.write("," if index else "")
            _write_json_array(part, file)
    file.write("]")
