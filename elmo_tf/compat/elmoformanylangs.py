"""The `Embedder` of the package elmoformanylangs."""

from collections.abc import Iterable, Sequence

import numpy as np

import elmo_tf
from elmo_tf.files.paths import Handle
from elmo_tf.text.sentence_encoder import Layers

__all__ = ["Embedder"]

_LAYER_CODES: dict[int, Layers] = {-1: "average", -2: "all"}


class Embedder:
    """State does not carry over. That package carries it, between batches that it shuffles."""

    def __init__(self, model_dir: Handle, batch_size: int = 64) -> None:
        """`batch_size` is unused: it changes no result, and our own batches are faster."""
        self.model_dir, self.batch_size = model_dir, batch_size
        self._elmo = elmo_tf.load(model_dir, tokenizer="whitespace")

    def sents2elmo(
        self, sents: Iterable[Sequence[str]], output_layer: int = -1
    ) -> list[np.ndarray]:
        """Gives `[tokens, dim]` for each sentence: a layer from 0, or with -1 their average.

        With -2, it gives `[layers, tokens, dim]`.
        """
        return self._elmo.embed(map(list, sents), _LAYER_CODES.get(output_layer, output_layer))
