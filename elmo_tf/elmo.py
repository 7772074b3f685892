"""Sections 3.2 and 3.3 of the paper: ELMo as a part of a task's model.

The biLM is frozen, and the task learns its own mix of the layers, with dropout and an L2 penalty.
"""

import os
from collections.abc import Mapping
from typing import Any, Literal, Self

import keras
import tensorflow as tf

from elmo_tf.bilm import BiLM
from elmo_tf.errors import InputError, check_count, refuse_unused
from elmo_tf.files.json_files import check_version
from elmo_tf.files.paths import Handle
from elmo_tf.forks import check_tensorflow_can_run
from elmo_tf.layers.base import Layer, layers_within, require_tensorflow
from elmo_tf.layers.keras_workarounds import claim_bilm
from elmo_tf.layers.scalar_mix import ScalarMix
from elmo_tf.layers.token_mask import TokenMask, dict_of_tensors, tokens_in
from elmo_tf.spec.architecture import import_layers, part_class
from elmo_tf.spec.arrays import MIX
from elmo_tf.text.graph_tokenizers import split_in_graph
from elmo_tf.text.sentence_encoder import Layers, layer_indices
from elmo_tf.text.tokenizers import FIRST_TOKENIZERS, checked_tokenizer

# Of the layer's config and weights in a .keras file. It is written with the lowest that its parts
# need: 4 for the tokenizer `auto`, and 5 for `layers` or a biLM without sentence markers.
FORMAT_VERSION = 5


@keras.saving.register_keras_serializable(package="elmo_tf")
class Elmo(Layer):
    """Turns text into masked vectors `[batch, tokens, dim]`, a learned mix of a biLM's layers.

    It takes sentences (strings `[B]` or `[B, 1]`), tokens (strings `[B, T]` padded with `""`, or
    ragged), TF Hub's dict of `tokens` and `sequence_len`, or character ids
    (`[B, T, max_characters]`). Padding gives zeros.

    Args:
        bilm: The language model. `from_preset` loads a trained one.
        num_outputs: The number of mixes. With more than one, the layer returns a list.
        trainable_bilm: Whether training changes the biLM as well as the mixes.
        dropout: The rate on each output, in training.
        l2, layer_norm: See `ScalarMix`.
        tokenizer: How sentences are split. See `elmo_tf.load`.
        layers: In place of the mix: `"top"` or an index for one layer, or `"concat"` or a list of
            indices for layers side by side.
    """

    def __init__(
        self,
        bilm: BiLM,
        num_outputs: int = 1,
        trainable_bilm: bool = False,
        dropout: float = 0.0,
        l2: float = 0.0,
        layer_norm: bool | Literal["batch"] = False,
        tokenizer: str = "auto",
        layers: Layers = "mix",
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("autocast", False)  # It would round ids that come as floats.
        trainable = kwargs.pop("trainable", True)
        super().__init__(**kwargs)
        if not isinstance(bilm, BiLM):
            raise InputError(
                f"Elmo takes a BiLM. For a model's name, use Elmo.from_preset({bilm!r})."
            )
        check_count("num_outputs", num_outputs, 1024)
        if not 0 <= dropout < 1:
            raise InputError(f"dropout must be at least 0 and under 1, not {dropout!r}.")
        # No weight's shape depends on the input, so they exist from the start.
        if not bilm.built:
            bilm.build()
        self._indices = _indices_of(layers, bilm.num_layers)
        if self._indices:
            of_mix = {"num_outputs": num_outputs > 1, "l2": l2 > 0, "layer_norm": layer_norm}
            refuse_unused(of_mix, f"with layers={layers!r}")
        claim_bilm(bilm, self)
        self.bilm = bilm
        self.tokenizer = checked_tokenizer(tokenizer)
        self.mixes = [
            ScalarMix(l2, layer_norm, dtype=self.dtype_policy, name=f"mix_{index}")
            for index in range(num_outputs)
        ]
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.supports_jit = False  # XLA has no strings.
        self._sentence_mask = TokenMask(self.tokenizer)
        self.built_on_tokens = False
        for mix in self.mixes:
            mix.build([(None, None, bilm.dim)] * bilm.num_layers)
            mix.trainable = not self._indices
        if not (trainable_bilm and bilm.trainable):  # A part that came frozen stays so.
            self.trainable_bilm = trainable_bilm
        self.trainable = trainable

    @classmethod
    def from_preset(
        cls,
        model: Handle | None = None,
        num_outputs: int = 1,
        trainable_bilm: bool = False,
        dropout: float = 0.0,
        l2: float = 0.0,
        layer_norm: bool | Literal["batch"] | None = None,
        tokenizer: str | None = None,
        *,
        layers: Layers = "mix",
        options: Handle | None = None,
        weights: Handle | None = None,
        vocab: Handle | None = None,
        **kwargs: Any,
    ) -> Self:
        """Builds the layer on any model that `elmo_tf.load` opens.

        The tokenizer is the model's own by default. So are the mix and its layer norm, where the
        model has them. `vocab` names the words of a word table that is stored without them.
        """
        from elmo_tf.loaders.handles import open_model
        from elmo_tf.loaders.keras_weights import build_bilm

        require_tensorflow()
        stored = open_model(model, options, weights, vocab)
        if layer_norm is None:
            layer_norm = stored.mix_layer_norm and not _indices_of(
                layers, stored.outline.num_layers
            )
        layer = cls(
            build_bilm(stored, kwargs.get("dtype")),
            num_outputs,
            trainable_bilm,
            dropout,
            l2,
            layer_norm,
            tokenizer or stored.tokenizer,
            layers,
            **kwargs,
        )
        if stored.has(MIX):
            for mix in layer.mixes:
                mix.set_weights([stored.arrays[name] for name in MIX])
        return layer

    def save_to_preset(self, folder: str | os.PathLike, mix: int | None = None) -> None:
        """Writes the biLM, the mix and a model card to a new folder, which `from_preset` reads.

        A preset holds one mix, so with several outputs `mix` says which.
        """
        from elmo_tf.loaders.keras_weights import stored_model_of
        from elmo_tf.outputs.preset import write_preset

        last = len(self.mixes) - 1
        if mix not in range(last + 1) and (last or mix is not None):
            raise InputError(f"A preset holds one mix. Choose it with mix=, from 0 to {last}.")
        if self.mixes[0].layer_norm == "batch":
            raise InputError(
                "A preset cannot hold a mix with layer_norm='batch'. Save the whole Keras model."
            )
        write_preset(stored_model_of(self, mix or 0), folder)

    @property
    def trainable(self) -> bool:
        return super().trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        """Thaws only what it froze. Keras would thaw the biLM along with any model around it."""
        parts = [*layers_within(self)[1:], *self.weights]
        if self.trainable:
            self._frozen = frozenset(id(part) for part in parts if not part.trainable)
        keras.layers.Layer.trainable.fset(self, value)
        for part in parts if value else ():
            part.trainable = id(part) not in self._frozen

    @property
    def trainable_bilm(self) -> bool:
        """Whether the biLM trains while the layer does. Compile again after changing it."""
        return self.bilm.trainable if self.trainable else id(self.bilm) not in self._frozen

    @trainable_bilm.setter
    def trainable_bilm(self, value: bool) -> None:
        trainable, self.trainable = self.trainable, True
        self.bilm.trainable = value
        self.trainable = trainable

    def build(self, input_shape: Any) -> None:
        if not isinstance(input_shape, Mapping):
            self.built_on_tokens = len(input_shape) == 2 and input_shape[1] != 1

    def _is_sentences(self, shape: Any) -> bool:
        # In a model of tokens, a batch that happens to be one token wide is still tokens.
        return len(shape) == 1 or (tuple(shape[1:]) == (1,) and not self.built_on_tokens)

    def _holds_sentences(self, inputs: Any) -> bool:
        is_dense = not isinstance(inputs, Mapping | tf.RaggedTensor)
        return is_dense and tokens_in(inputs).dtype == "string" and self._is_sentences(inputs.shape)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        check_tensorflow_can_run()
        inputs = dict_of_tensors(inputs) if isinstance(inputs, Mapping) else inputs
        is_traced = isinstance(inputs, keras.KerasTensor) or not tf.executing_eagerly()
        if not (self.built or is_traced or isinstance(inputs, tf.RaggedTensor)):
            self.build((None,))  # Outside a model, one call says nothing of the next.
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Any, training: bool | None = None) -> tf.Tensor | list[tf.Tensor]:
        if self._holds_sentences(inputs):
            inputs = split_in_graph(tf.reshape(tokens_in(inputs), [-1]), self.tokenizer).to_tensor()
        layers, mask = self.bilm(inputs), self.bilm.token_mask(inputs)
        if self._indices:
            side_by_side = tf.concat([layers[index] for index in self._indices], axis=-1)
            return self.dropout(side_by_side, training=training)
        return self._one_or_all(
            [self.dropout(mix(layers, mask=mask), training=training) for mix in self.mixes]
        )

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self._one_or_all([self._mask(inputs)] * len(self.mixes))

    def dtype_of_input(self, shape: tuple[int | None, ...]) -> str:
        return self.bilm.dtype_of_input(shape)

    def compute_output_shape(self, input_shape: Any) -> Any:
        if not isinstance(input_shape, Mapping) and self._is_sentences(input_shape):
            input_shape = input_shape[0], None
        *tokens, dim = self.bilm.compute_output_shape(input_shape)[0]
        return self._one_or_all([(*tokens, dim * (len(self._indices) or 1))] * len(self.mixes))

    def _mask(self, inputs: Any) -> Any:
        is_text = self._holds_sentences(inputs)
        return (self._sentence_mask if is_text else self.bilm.token_mask)(inputs)

    def _one_or_all(self, outputs: list[Any]) -> Any:
        return outputs[0] if len(outputs) == 1 else outputs

    def get_config(self) -> dict[str, Any]:
        encoder, keys = self.bilm.token_encoder, import_layers()
        parts = encoder, getattr(encoder, "forward_encoder", encoder), *self.bilm.stacks
        version = max(
            part_class(keys[type(p)]).format_version if type(p) in keys else 2 for p in parts
        )
        version = version if self.tokenizer in FIRST_TOKENIZERS else 4
        return {
            **super().get_config(),
            "format_version": 5 if self._indices or not self.bilm.sentence_markers else version,
            "bilm": keras.layers.serialize(self.bilm),
            "num_outputs": len(self.mixes),
            "trainable_bilm": self.trainable_bilm,
            "dropout": self.dropout.rate,
            "l2": self.mixes[0].l2,
            "layer_norm": self.mixes[0].layer_norm,
            "tokenizer": self.tokenizer,
            **({"layers": list(self._indices)} if self._indices else {}),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        check_version(config.pop("format_version"), FORMAT_VERSION, "This Elmo layer")
        return cls(keras.layers.deserialize(config.pop("bilm")), **config)


def _indices_of(layers: Layers, count: int) -> tuple[int, ...]:
    """The layers to put side by side. There are none for the mix."""
    name = layers if isinstance(layers, str) else None
    if name in ("all", "average"):
        raise InputError(
            f"The layer has no layers={name!r}. 'concat' gives all, and a new mix is the average."
        )
    return () if name == "mix" else tuple(layer_indices(layers, count))
