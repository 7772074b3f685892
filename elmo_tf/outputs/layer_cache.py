"""A frozen biLM's layers for some sentences, computed once and kept on disk."""

import hashlib
import itertools
import json
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from elmo_tf.errors import ElmoWarning, InputError, check_count
from elmo_tf.files.atomic import replacing
from elmo_tf.files.hdf5 import new_file
from elmo_tf.files.json_files import check_version
from elmo_tf.outputs.checks import checked_output
from elmo_tf.outputs.model_mark import ModelMark

if TYPE_CHECKING:
    import tensorflow as tf

FORMAT_VERSION = 2  # Version 1 has no checksums.
_VERSION_KEY = "elmo_tf_layer_cache"


class CachedLayers(Sequence[np.ndarray]):
    """Item n is sentence n's `[layers, tokens, dim]`. Make one with `Embedder.cache`."""

    def __init__(self, path: Path) -> None:
        file = h5py.File(path, "r", locking=False)
        self._vectors, self._splits = file["vectors"], file["row_splits"][()]

    def __len__(self) -> int:
        return len(self._splits) - 1

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        number = range(len(self))[index]
        return self._vectors[self._splits[number] : self._splits[number + 1]].swapaxes(0, 1)

    def dataset(
        self, labels: Sequence[Any] | None = None, batch_size: int = 32, shuffle: bool = False
    ) -> "tf.data.Dataset":
        """Batches for Keras: a tuple with each layer's `[batch, tokens, dim]`, then the labels.

        Padding is zeros, also in labels that are sequences. `shuffle` differs in each epoch.
        """
        import tensorflow as tf

        check_count("batch_size", batch_size)
        _, num_layers, dim = self._vectors.shape

        def read(number: tf.Tensor) -> tuple[tf.Tensor, ...]:
            layers = tf.numpy_function(self.__getitem__, [number], tf.float32)
            return tuple(tf.unstack(tf.ensure_shape(layers, [num_layers, None, dim])))

        numbers = tf.data.Dataset.range(len(self))
        numbers = numbers.shuffle(max(1, len(self))) if shuffle else numbers
        if labels is None:
            examples = numbers.map(lambda number: (read(number),))
        else:
            table = self._table(labels)
            examples = numbers.map(lambda number: (read(number), table[number]))
        return examples.padded_batch(batch_size).prefetch(2)

    def _table(self, labels: Any) -> "tf.Tensor | tf.RaggedTensor":
        import tensorflow as tf

        if len(labels) != len(self):
            raise InputError(f"There are {len(labels):,} labels for {len(self):,} sentences.")
        if tf.is_tensor(labels) or len({np.shape(label) for label in labels}) < 2:
            return tf.convert_to_tensor(labels)
        for number, (tags, tokens) in enumerate(zip(labels, np.diff(self._splits), strict=True)):
            if np.shape(tags)[:1] != (tokens,):
                raise InputError(
                    f"Sentence {number} has {tokens} tokens, but the labels {tags!r:.60}."
                )
        return tf.ragged.constant(labels, ragged_rank=1)


def cached_layers(
    path: Path,
    of_model: "hashlib._Hash",
    token_shape: tuple[int, int],
    sentences: list[list[str]],
    compute: Callable[[], Iterator[np.ndarray]],
    mark: Callable[[], ModelMark],
) -> CachedLayers:
    """`of_model` comes from `model_hash`, and `token_shape` is `(layers, dim)`.

    The digest alone decides whether a file is this model's, as early ones have no `mark`.
    """
    with_text = of_model.copy()
    for tokens in sentences:
        with_text.update(json.dumps(tokens).encode())
    digest, splits = with_text.hexdigest(), np.cumsum([0, *map(len, sentences)])
    if not path.exists() or not _is_reusable(path, digest, splits):
        shape = splits[-1], *token_shape
        with replacing(checked_output(path)) as partial, new_file(partial) as file:
            file.attrs.update({_VERSION_KEY: FORMAT_VERSION, "digest": digest} | mark())
            file["row_splits"] = splits
            vectors, checksums = file.create_dataset("vectors", shape, np.float32), []
            for start, end, layers in zip(splits[:-1], splits[1:], compute(), strict=True):
                vectors[start:end] = rows = layers.swapaxes(0, 1)
                checksums.append(_checksum(rows))
            file["checksums"] = np.array(checksums, np.uint32)  # One for each sentence.
    return CachedLayers(path)


def _checksum(rows: np.ndarray) -> int:
    return zlib.crc32(rows.astype("<f4").tobytes())


def _is_reusable(path: Path, digest: str, splits: np.ndarray) -> bool:
    """Whether the cache is that of this model and text, and undamaged."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            version = int(file.attrs[_VERSION_KEY])
            check_version(version, FORMAT_VERSION, path)
            if file.attrs["digest"] != digest:
                return False
            if _is_intact(file, version, splits):
                return True
    except (OSError, KeyError):
        raise InputError(
            f"{path} exists and is not a cache of layers. Delete it, or choose another name."
        ) from None
    warnings.warn(f"{path} is damaged, so its layers are computed again.", ElmoWarning, 4)
    return False


def _is_intact(file: h5py.File, version: int, splits: np.ndarray) -> bool:
    try:
        vectors = file["vectors"]
        if not np.array_equal(file["row_splits"], splits):
            return False
        sentences = (vectors[start:end] for start, end in itertools.pairwise(splits))
        if version == 1:  # All that can be seen there is a token whose vectors were zeroed.
            return all(rows.any(axis=(1, 2)).all() for rows in sentences)
        return np.array_equal(file["checksums"], list(map(_checksum, sentences)))
    except (OSError, KeyError, RuntimeError):
        return False
