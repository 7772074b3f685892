"""Each part of a biLM as files hold it: its options, and the table of its arrays.

Names are bilm-tf's where it has them. Nothing here imports TensorFlow.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic
from pydantic import Field

from elmo_tf.spec.architecture import (
    START_STATE,
    Array,
    EncoderOptions,
    Section,
    Size,
    StackOptions,
)

WORD_TABLE = "embedding"

Clip = Annotated[float, Field(gt=0)] | None
MaxCharacters = Annotated[int, Field(ge=3, le=1024)]
HighwayCount = Annotated[int, Field(ge=0, le=64)]


class CharacterEmbedding(Section):
    dim: Size


class _CharacterOptions(EncoderOptions):
    """bilm-tf nests the size of a character's embedding, which a layer takes as it is."""

    def layer_arguments(self) -> dict[str, Any]:
        arguments = super().layer_arguments()
        arguments["embedding_dim"] = arguments.pop("embedding")["dim"]
        return arguments

    @classmethod
    def config_of(cls, layer: Any) -> dict[str, Any]:
        config = super().config_of(layer)
        return config | {"embedding": {"dim": config.get("embedding_dim")}}


def _highways(count: int, features: int, layer: str = "") -> Iterator[Array]:
    for k in range(count):
        for gate in ("carry", "transform"):
            name, highway = f"CNN_high_{k}", f"{layer}highways[{k}]"
            yield Array(f"{name}/W_{gate}", (features, features), f"{highway}.{gate}_kernel")
            yield Array(f"{name}/b_{gate}", (features,), f"{highway}.{gate}_bias")


def projection_arrays(features: int, size: int) -> Iterator[Array]:
    yield Array("CNN_proj/W_proj", (features, size), "projection")
    yield Array("CNN_proj/b_proj", (size,), "projection_bias")


class CNNOptions(_CharacterOptions):
    activation: Literal["relu", "tanh"]
    embedding: CharacterEmbedding
    filters: Annotated[tuple[tuple[Size, Size], ...], Field(min_length=1, max_length=64)]
    max_characters_per_token: MaxCharacters
    n_highway: HighwayCount = 0

    def _arrays_before_projection(self, characters: int, layer: str = "") -> Iterator[Array]:
        embedding = self.embedding.dim
        yield Array("char_embed", (characters, embedding), f"{layer}embeddings")
        for k, (width, count) in enumerate(self.filters):
            yield Array(f"CNN/W_cnn_{k}", (1, width, embedding, count), f"{layer}kernels[{k}]")
            yield Array(f"CNN/b_cnn_{k}", (count,), f"{layer}biases[{k}]")
        yield from _highways(self.n_highway, self.features, layer)

    @property
    def features(self) -> int:
        return sum(count for _, count in self.filters)

    def facts(self) -> dict[str, Any]:
        filters = ", ".join(f"{count} of width {width}" for width, count in self.filters)
        return {"filters": f"{filters}; {self.activation}", "highway layers": self.n_highway}

    @pydantic.field_validator("n_highway", mode="before")
    @classmethod
    def _null_is_zero(cls, value: Any) -> Any:
        return 0 if value is None else value

    @pydantic.model_validator(mode="after")
    def _filters_fit_a_token(self) -> Self:
        widest = max(width for width, _ in self.filters)
        if widest > self.max_characters_per_token:
            raise ValueError(
                f"a filter of width {widest} is wider than max_characters_per_token, "
                f"{self.max_characters_per_token}"
            )
        return self


class CharCNNOptions(CNNOptions):
    layer = "elmo_tf.layers:CharCNN"
    format_version = 1
    for_other_tools: ClassVar = {"n_characters": 262}

    # 261 in training and 262 once published. The weights are the same.
    n_characters: Literal[261, 262] = Field(262, exclude=True)

    def arrays(self, size: int, words: int) -> Iterator[Array]:
        yield from self._arrays_before_projection(261)
        if self.features != size:
            yield from projection_arrays(self.features, size)


class LSTMStackOptions(StackOptions):
    layer = "elmo_tf.layers:LSTMStack"
    format_version = 1

    cell_clip: Clip = None
    proj_clip: Clip = None
    use_skip_connections: bool = False

    def arrays(self, direction: int) -> Iterator[Array]:
        cells, size, start = self.dim, self.projection_dim, f"{START_STATE}RNN_{direction}"
        for k in range(self.n_layers):
            name, lstm = lstm_prefix(direction, k), f"lstms[{k}]"
            kernels = f"{lstm}.kernel {lstm}.recurrent_kernel"
            yield Array(f"{name}/W_0", (2 * size, 4 * cells), kernels)
            yield Array(f"{name}/B", (4 * cells,), f"{lstm}.bias")
            if cells != size:
                yield Array(f"{name}/W_P_0", (cells, size), f"{lstm}.projection")
        yield Array(f"{start}/cell", (self.n_layers, cells), "start_cell")
        yield Array(f"{start}/output", (self.n_layers, size), "start_output")

    def facts(self) -> dict[str, Any]:
        return {
            "LSTM": f"{self.n_layers} x {self.dim} cells, output {self.projection_dim}",
            "clips": f"cell {self.cell_clip or 'none'}, projection {self.proj_clip or 'none'}",
            "skip connections": "yes" if self.use_skip_connections else "no",
        }

    @pydantic.model_validator(mode="after")
    def _projection_narrows(self) -> Self:
        if self.projection_dim > self.dim:
            raise ValueError(f"projection_dim, {self.projection_dim}, exceeds dim, {self.dim}")
        return self


def lstm_prefix(direction: int, layer: int) -> str:
    return f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"


class CharLSTMOptions(_CharacterOptions):
    layer = "elmo_tf.layers:CharLSTM"

    embedding: CharacterEmbedding
    dim: Size  # Cells in each direction.
    max_characters_per_token: MaxCharacters
    n_highway: HighwayCount = 0

    def arrays(self, size: int, words: int) -> Iterator[Array]:
        embedding, gates = self.embedding.dim, 4 * self.dim
        yield Array("char_embed", (261, embedding), "embeddings")
        for k in (0, 1):
            yield Array(f"char_lstm_{k}/W_x", (embedding, gates), f"lstms[{k}].kernel")
            yield Array(f"char_lstm_{k}/W_h", (self.dim, gates), f"lstms[{k}].recurrent_kernel")
            yield Array(f"char_lstm_{k}/B", (gates,), f"lstms[{k}].bias")
        yield from _highways(self.n_highway, 2 * self.dim)
        if 2 * self.dim != size:
            yield from projection_arrays(2 * self.dim, size)

    def facts(self) -> dict[str, Any]:
        return {"character BiLSTM": f"2 x {self.dim} cells", "highway layers": self.n_highway}


class WordTableOptions(EncoderOptions):
    layer = "elmo_tf.layers:WordTable"
    reads_words = True

    def ids(self, words: Sequence[str], model: Any) -> np.ndarray:
        return np.array(model.vocabulary.ids(words), np.int32)[:, None]

    def arrays(self, size: int, words: int) -> Iterator[Array]:
        yield Array(WORD_TABLE, (words, size), "embeddings")


class TransformerStackOptions(StackOptions):
    layer = "elmo_tf.layers:TransformerStack"
    is_recurrent = False

    n_heads: Size
    window: Annotated[int, Field(ge=2, le=1024)]

    def arrays(self, direction: int) -> Iterator[Array]:
        size, distances = self.projection_dim, (self.window, self.n_heads)
        norms = {f"Transformer_{direction}/top_norm": "top_norm"}
        for k in range(self.n_layers):
            name, block = f"Transformer_{direction}/Block{k}", f"blocks[{k}]"
            norms |= {
                f"{name}/{n}_norm": f"{block}.{n}_norm" for n in ("attention", "feed_forward")
            }
            yield Array(f"{name}/distance_bias", distances, f"{block}.distance_bias")
            for product, shape in [
                ("qkv", (size, 3 * size)),
                ("attended", (size, size)),
                ("widen", (size, self.dim)),
                ("narrow", (self.dim, size)),
            ]:
                yield Array(f"{name}/W_{product}", shape, f"{block}.kernels[{product}]")
                yield Array(f"{name}/b_{product}", shape[1:], f"{block}.biases[{product}]")
        for name, norm in norms.items():
            yield Array(f"{name}/gain", (size,), f"{norm}.gain")
            yield Array(f"{name}/bias", (size,), f"{norm}.bias")

    def facts(self) -> dict[str, Any]:
        return {
            "transformer": f"{self.n_layers} x {self.dim} units, output {self.projection_dim}",
            "attention": f"{self.n_heads} heads over {self.window} tokens",
        }

    @pydantic.model_validator(mode="after")
    def _heads_share_a_vector(self) -> Self:
        if self.projection_dim % self.n_heads:
            raise ValueError(
                f"n_heads, {self.n_heads}, does not divide projection_dim, {self.projection_dim}"
            )
        return self
