"""AllenNLP 0.9's `ElmoEmbedder` and `batch_to_ids`, with NumPy arrays for PyTorch's tensors."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np

import elmo_tf
from elmo_tf.engines.engine import Engine
from elmo_tf.errors import InputError, check_count
from elmo_tf.files.paths import Handle
from elmo_tf.files.streams import chunks
from elmo_tf.outputs.earlier_vectors import embedded_vectors
from elmo_tf.outputs.vectors import Embedded, VectorFile
from elmo_tf.presets import published_urls
from elmo_tf.readers.records import Record
from elmo_tf.text.spelling import spell
from elmo_tf.text.token_lists import token_lists

__all__ = ["ElmoEmbedder", "batch_to_ids"]

DEFAULT_OPTIONS_FILE, DEFAULT_WEIGHT_FILE = published_urls("original")
DEFAULT_BATCH_SIZE = 64
MAX_CHARACTERS = 50
STATEFUL_ROWS = 512


def batch_to_ids(batch: Sequence[Sequence[str]]) -> np.ndarray:
    """Gives int64 `[sentences, most tokens, 50]`, with zeros for padding."""
    sentences = list(token_lists(map(list, batch), "whitespace"))
    ids = np.zeros((len(sentences), max(map(len, sentences), default=0), MAX_CHARACTERS), np.int64)
    for row, tokens in zip(ids, sentences, strict=True):
        row[: len(tokens)] = spell(tokens, MAX_CHARACTERS)
    return ids


class ElmoEmbedder:
    """State does not carry over, unless `stateful` asks for AllenNLP's way and its numbers."""

    def __init__(
        self,
        options_file: Handle = DEFAULT_OPTIONS_FILE,
        weight_file: Handle = DEFAULT_WEIGHT_FILE,
        cuda_device: int = -1,
        *,
        stateful: bool = False,
    ) -> None:
        self.cuda_device = cuda_device
        self._model_files = options_file, weight_file
        self._rows = STATEFUL_ROWS if stateful else None
        with self._on_device():
            self._elmo = elmo_tf.load(
                tokenizer="whitespace",
                options=options_file,
                weights=weight_file,
                stateful=stateful,
                batch_size=self._rows,
                engine="onnx" if cuda_device < 0 else "tensorflow",
            )

    def _on_device(self) -> contextlib.AbstractContextManager:
        if self.cuda_device < 0:
            return contextlib.nullcontext()
        import tensorflow as tf

        return tf.device(f"GPU:{self.cuda_device}")

    def embed_sentence(self, sentence: Sequence[str]) -> np.ndarray:
        """Gives `[layers, tokens, dim]`."""
        return self.embed_batch([sentence])[0]

    def embed_batch(self, batch: Sequence[Sequence[str]]) -> list[np.ndarray]:
        if self._rows:
            check_count("With stateful=True, a batch's size", len(batch), self._rows)
        with self._on_device():
            return self._elmo.embed(map(list, batch), "all")

    def embed_sentences(
        self, sentences: Iterable[Sequence[str]], batch_size: int = DEFAULT_BATCH_SIZE
    ) -> Iterator[np.ndarray]:
        check_count("batch_size", batch_size)
        ours = Engine.sentences_per_batch, Engine.tokens_per_batch
        rows, tokens = (batch_size, np.inf) if self._rows else ours  # Only state depends on them.
        for batch in chunks(sentences, rows, len, tokens):
            yield from self.embed_batch(batch)

    def batch_to_embeddings(self, batch: Sequence[Sequence[str]]) -> tuple[np.ndarray, np.ndarray]:
        """Gives `[sentences, layers, most tokens, dim]` and its mask `[sentences, most tokens]`."""
        lengths = np.array([len(sentence) for sentence in batch], np.int64)
        mask = np.arange(lengths.max(initial=0)) < lengths[:, None]
        shape = len(batch), self._elmo.num_layers, mask.shape[1], self._elmo.dim
        activations = np.zeros(shape, np.float32)
        for row, layers in zip(activations, self.embed_batch(batch), strict=True):
            row[:, : layers.shape[1]] = layers
        return activations, mask.astype(np.int64)

    def embed_file(
        self,
        input_file: IO[str],
        output_file_path: Handle,
        output_format: str = "all",
        batch_size: int = DEFAULT_BATCH_SIZE,
        forget_sentences: bool = False,
        use_sentence_keys: bool = False,
        *,
        overwrite: bool = False,
    ) -> None:
        """Writes the HDF5 file of `elmo-tf embed`, and closes `input_file`."""
        choices = {"all": lambda a: a, "top": lambda a: a[-1], "average": lambda a: a.mean(0)}
        if output_format not in choices:
            raise InputError(f"output_format is 'all', 'top' or 'average', not {output_format!r}.")
        inputs = str(getattr(input_file, "name", "")), *self._model_files
        path = embedded_vectors(self._elmo.dim).checked(output_file_path, inputs, overwrite)
        output = VectorFile(
            str(path),
            "hdf5",
            keep_sentences=not forget_sentences,
            sentence_keys=use_sentence_keys,
            mark=self._elmo.mark(),
        )
        records, to_embed = itertools.tee(_records(input_file))
        arrays = self.embed_sentences((record.tokens for record in to_embed), batch_size)
        output.write(map(Embedded, records, map(choices[output_format], arrays)), ())
        input_file.close()


def _records(lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines):
        text = (line if number else line.removeprefix("\ufeff")).strip()
        yield Record(str(number), number + 1, text, text.split())
