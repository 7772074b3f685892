"""The `embed` methods that a local model and a server's client have in common."""

import abc
from collections.abc import Iterable, Iterator

import numpy as np

from elmo_tf.errors import InputError
from elmo_tf.text.token_lists import Sentence

Layers = str | int


def layer_indices(layers: Layers, count: int) -> list[int]:
    """The layers that a choice needs."""
    if isinstance(layers, str) and layers in ("all", "average", "mix", "top"):
        return [count - 1] if layers == "top" else list(range(count))
    is_index = isinstance(layers, int | np.integer) and not isinstance(layers, bool)
    if is_index and -count <= int(layers) < count:
        return [int(layers) % count]
    raise InputError(
        f"layers must be 'average', 'all', 'top', 'mix' or an index from 0 to {count - 1}, "
        f"not {layers!r}."
    )


def mean_over_tokens(vectors: np.ndarray) -> np.ndarray:
    """Zeros for a sentence with no tokens."""
    return (vectors.sum(-2, dtype=np.float64) / max(1, vectors.shape[-2])).astype(np.float32)


class SentenceEncoder(abc.ABC):
    @property
    @abc.abstractmethod
    def dim(self) -> int:
        """The size of a token's vector."""

    @property
    @abc.abstractmethod
    def num_layers(self) -> int:
        """The number of layers, the token layer included."""

    @abc.abstractmethod
    def embed_iter(
        self, sentences: Iterable[Sentence], layers: Layers = "average"
    ) -> Iterator[np.ndarray]:
        """Like `embed`, but lazily, in order and in bounded memory."""

    def embed(self, sentences: Iterable[Sentence], layers: Layers = "average") -> list[np.ndarray]:
        """Gives a float32 array `[tokens, dim]` for each sentence.

        Args:
            sentences: Each a string, which is split, or a list of tokens.
            layers: `"average"`, `"top"`, a layer's index, `"mix"` for the learned mix that an
                export holds, or `"all"` for arrays `[layers, tokens, dim]`.
        """
        return list(self.embed_iter(sentences, layers))

    def embed_pooled(self, sentences: Iterable[Sentence], layers: Layers = "average") -> np.ndarray:
        """Gives `[sentences, dim]`, or `[sentences, layers, dim]`: the means over tokens."""
        shape = (self.num_layers, self.dim) if layers == "all" else (self.dim,)
        means = map(mean_over_tokens, self.embed_iter(sentences, layers))
        return np.fromiter(means, np.dtype((np.float32, shape)))
