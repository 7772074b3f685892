"""The `embed` methods that a local model and a server's client have in common."""

import abc
import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from elmo_tf.errors import InputError
from elmo_tf.text.spans import check_span, touched
from elmo_tf.text.token_lists import Sentence, check_text, token_lists
from elmo_tf.text.tokenizers import Tokenizer, locate

Layers = str | int | list[int] | tuple[int, ...]


def layer_indices(layers: Layers, count: int) -> list[int]:
    """The layers that a choice needs, in its order."""
    if isinstance(layers, str) and layers in ("all", "average", "concat", "mix", "top"):
        return [count - 1] if layers == "top" else list(range(count))
    chosen: Sequence[Any] = layers if isinstance(layers, list | tuple) else [layers]
    indices = [
        int(index) % count
        for index in chosen
        if isinstance(index, int | np.integer) and not isinstance(index, bool)
        if -count <= index < count
    ]
    if indices and len(set(indices)) == len(chosen):
        return indices
    raise InputError(
        "layers must be 'average', 'all', 'concat', 'top', 'mix', a list of different indices or "
        f"an index from 0 to {count - 1}, not {layers!r}."
    )


def is_side_by_side(layers: Layers) -> bool:
    return isinstance(layers, list | tuple) or layers == "concat"


def vector_shape(layers: Layers, count: int, dim: int) -> tuple[int, ...]:
    """Of one token's result."""
    chosen = len(layer_indices(layers, count))
    return (count, dim) if layers == "all" else (dim * chosen if is_side_by_side(layers) else dim,)


def combined(arrays: Any, layers: Layers) -> np.ndarray:
    """Makes one result of the layers that `layer_indices` names, each `[tokens, dim]`."""
    if is_side_by_side(layers):
        return np.concatenate(arrays, axis=-1)
    return np.stack(arrays) if layers == "all" else functools.reduce(np.add, arrays) / len(arrays)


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

    @property
    def tokenizer(self) -> Tokenizer:
        """How strings are split."""
        return "auto"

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
                export holds, or `"all"` for arrays `[layers, tokens, dim]`. `"concat"`, or a list
                of indices, puts layers side by side in one longer vector.
        """
        return list(self.embed_iter(sentences, layers))

    def embed_pooled(self, sentences: Iterable[Sentence], layers: Layers = "average") -> np.ndarray:
        """Gives `[sentences, dim]`, or `[sentences, layers, dim]`: the means over tokens."""
        shape = vector_shape(layers, self.num_layers, self.dim)
        means = map(mean_over_tokens, self.embed_iter(sentences, layers))
        return np.fromiter(means, np.dtype((np.float32, shape)))

    def embed_spans(
        self, spans: Iterable[tuple[str, int, int]], layers: Layers = "average"
    ) -> np.ndarray:
        """Gives `[spans, dim]`: for each, the mean of the tokens that `text[start:end]` touches.

        Each span is a `(text, start, end)`. A text is embedded once, however many spans it has.
        """
        by_text = collections.defaultdict(list)
        for number, span in enumerate(spans):
            if not isinstance(span, tuple | list | np.ndarray) or len(span) != 3:
                raise InputError(
                    f"Span {number} is {span!r:.60}. Pass a list of (text, start, end) or, from a "
                    "table, zip(table['text'], table['start'], table['end'])."
                )
            text, start, end = span
            check_text(text, f"The text of span {number}")
            check_span(text, start, end, f"Span {number}")
            by_text[text].append((number, start, end))
        shape = vector_shape(layers, self.num_layers, self.dim)
        means = np.empty((sum(map(len, by_text.values())), *shape), np.float32)
        sentences, to_embed = itertools.tee(token_lists(list(by_text), self.tokenizer))
        arrays = self.embed_iter(to_embed, layers)
        for text, tokens, array in zip(by_text, sentences, arrays, strict=True):
            located = locate(text, tokens)
            for number, start, end in by_text[text]:
                rows = touched(located, start, end, f"Span {number}")
                means[number] = mean_over_tokens(array[..., rows, :])
        return means
