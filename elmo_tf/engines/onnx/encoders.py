"""Token encoders: from the ids of N words to their `[N, P]` vectors, for each direction."""

from collections.abc import Callable

import numpy as np

from elmo_tf.engines.onnx.graph import INT32, INT64, Value
from elmo_tf.engines.onnx.products import Products, float32_products
from elmo_tf.spec.architecture import BACKWARD
from elmo_tf.spec.arrays import Arrays
from elmo_tf.spec.manylangs import WORD_EMBEDDINGS
from elmo_tf.spec.parts import WORD_TABLE
from elmo_tf.spec.stored_model import StoredModel

WORDS_PER_GROUP = 128
# Highways this narrow stay float32. They are little of the work, and trained ones magnify rounding.
NARROW_HIGHWAY = 1024


def encode(model: StoredModel, ids: Value, products: Products) -> list[Value]:
    """One result for both directions, or one for each."""
    return [
        ENCODERS[model.architecture.encoder_key](_Encoder(model, prefix, products), ids)
        for prefix in ["", BACKWARD][: 1 + model.architecture.separate_directions]
    ]


class _Encoder:
    def __init__(self, model: StoredModel, prefix: str, products: Products) -> None:
        self._products = products
        self._options = model.architecture.encoder.model_dump()
        self._fill_id = np.int32(model.architecture.encoder.fill_id(model))
        self._arrays: Arrays = {
            name.removeprefix(prefix): array
            for name, array in model.arrays.items()
            if name.startswith(prefix)
        }

    def looked_up(self, ids: Value, table: str) -> Value:
        return ids.graph.Gather(self._arrays[table], ids.graph.Gather(ids, 0, axis=1))

    def spelled(self, ids: Value, features: Callable[..., Value], word_table: str = "") -> Value:
        """Words go in groups of like length, so that short ones do not pay for long ones.

        If the model has that `word_table`, a word's row in it comes before its characters.
        """
        g = ids.graph
        width = self._options["max_characters_per_token"]
        characters = g.Slice(ids, [-width], [width + 1], [1])
        is_spelling = g.Not(g.Equal(characters, self._fill_id)) & (characters > np.int32(0))
        ends = g.Cast(is_spelling, to=INT64) * np.arange(1, width + 1)
        count = ids.length()
        lengths, order = g.TopK(g.ReduceMax(ends, axes=[1], keepdims=0), count, outputs=2)

        def encode_group(span: slice, _: list[Value]) -> tuple[list[Value], list[Value]]:
            x = self._highways(features(self, characters[order[span]], lengths[span]))
            if word_table in self._arrays:
                x = g.Concat(self.looked_up(ids[order[span]], word_table), x, axis=1)
            if "CNN_proj/W_proj" in self._arrays:
                (x,) = float32_products(x, [self._affine("CNN_proj", "proj")])
            return [x], []

        (vectors,), _ = g.loop(g.even_splits(count, WORDS_PER_GROUP), encode_group)
        return vectors[g.TopK(order, count, largest=0, outputs=2)[1]]

    def _embedded(self, characters: Value) -> Value:
        table = np.pad(self._arrays["char_embed"], [(1, 0), (0, 0)])  # Row 0 is for padding.
        return characters.graph.Gather(table, characters)

    def convolve(self, characters: Value, lengths: Value) -> Value:
        """From `[N, characters]` ids, with the longest word first, to `[N, features]`."""
        g, filters = characters.graph, self._options["filters"]
        embedded, strongest = self._embedded(characters), []
        for k, (width, count) in enumerate(filters):
            # Windows past the longest word hold only fill, so the first stands for them all.
            last = g.Min(lengths[:1], [self._options["max_characters_per_token"] - width])
            shifted = (g.Slice(embedded, [at], last + (at + 1), [1]) for at in range(width))
            windows = g.Concat(*shifted, axis=2)
            responses = windows @ self._arrays[f"CNN/W_cnn_{k}"].reshape(-1, count)
            strongest.append(g.ReduceMax(responses, axes=[1], keepdims=0))
        biases = np.concatenate([self._arrays[f"CNN/b_cnn_{k}"] for k in range(len(filters))])
        return g.node(self._options["activation"].title(), g.Concat(*strongest, axis=1) + biases)

    def run_lstms(self, characters: Value, lengths: Value) -> Value:
        """As `convolve`. ONNX has this LSTM, with the gates in another order."""
        g, cells = characters.graph, self._options["dim"]

        def both_directions(name: str, forget_bias: float = 0.0) -> np.ndarray:
            stacked = np.stack([self._arrays[f"char_lstm_{k}/{name}"].T for k in (0, 1)])
            i, j, f, o = np.split(stacked, 4, axis=1)
            return np.concatenate([i, o, f + forget_bias, j], axis=1)

        lengths = g.Max(lengths, 1)
        _, last = g.LSTM(
            self._embedded(g.Transpose(characters)[: lengths[:1]]),
            both_directions("W_x"),
            both_directions("W_h"),
            np.pad(both_directions("B", 1.0), [(0, 0), (0, 4 * cells)]),
            g.Cast(lengths, to=INT32),
            hidden_size=cells,
            direction="bidirectional",
            outputs=2,
        )
        return g.Concat(last[0], last[1], axis=1)

    def _highways(self, x: Value) -> Value:
        g = x.graph
        for k in range(self._options["n_highway"]):
            terms = [self._affine(f"CNN_high_{k}", name) for name in ("carry", "transform")]
            is_wide = len(terms[0][0]) > NARROW_HIGHWAY
            carry, transform = (self._products if is_wide else float32_products)(x, terms)
            x = x + g.Sigmoid(carry) * (g.Relu(transform) - x)
        return x

    def _affine(self, group: str, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._arrays[f"{group}/W_{name}"], self._arrays[f"{group}/b_{name}"]


ENCODERS: dict[str, Callable[[_Encoder, Value], Value]] = {
    "char_cnn": lambda encoder, ids: encoder.spelled(ids, _Encoder.convolve),
    "char_lstm": lambda encoder, ids: encoder.spelled(ids, _Encoder.run_lstms),
    "manylangs_cnn": lambda encoder, ids: encoder.spelled(ids, _Encoder.convolve, WORD_EMBEDDINGS),
    "word_table": lambda encoder, ids: encoder.looked_up(ids, WORD_TABLE),
}
