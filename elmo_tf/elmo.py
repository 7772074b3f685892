"""Sections 3.2 and 3.3 of the paper: ELMo as a part of a task's model.

The biLM is frozen, and the task learns its own mix of the layers, with dropout and an L2 penalty.
"""

from collections.abc import Mapping
from typing import Any, Literal, Self

import keras
import tensorflow as tf

from elmo_tf.bilm import BiLM
from elmo_tf.errors import InputError, check_count
from elmo_tf.files.json_files import check_version
from elmo_tf.files.paths import Handle
from elmo_tf.layers.keras_workarounds import claim_bilm
from elmo_tf.layers.scalar_mix import ScalarMix
from elmo_tf.layers.token_mask import TokenMask, dict_of_tensors
from elmo_tf.spec.architecture import import_layers, part_class
from elmo_tf.spec.arrays import MIX
from elmo_tf.text.graph_tokenizers import split_in_graph
from elmo_tf.text.tokenizers import FIRST_TOKENIZERS, checked_tokenizer

# Of the layer's config and weights in a .keras file. It is written with the lowest that its parts
# need, or 4 for the tokenizer `auto`.
FORMAT_VERSION = 4


@keras.saving.register_keras_serializable(package="elmo_tf")
class Elmo(keras.layers.Layer):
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
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("autocast", False)  # It would round ids that come as floats.
        super().__init__(**kwargs)
        if not isinstance(bilm, BiLM):
            raise InputError(
                f"Elmo takes a BiLM. For a model's name, use Elmo.from_preset({bilm!r})."
            )
        check_count("num_outputs", num_outputs, 1024)
        if not 0 <= dropout < 1:
            raise InputError(f"dropout must be at least 0 and under 1, not {dropout!r}.")
        claim_bilm(bilm, self)
        self.bilm = bilm
        self.trainable_bilm = trainable_bilm
        self.tokenizer = checked_tokenizer(tokenizer)
        self.mixes = [
            ScalarMix(l2, layer_norm, dtype=self.dtype_policy, name=f"mix_{index}")
            for index in range(num_outputs)
        ]
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.supports_jit = False  # XLA has no strings.
        self._sentence_mask = TokenMask(self.tokenizer)
        self._built_on_tokens = False

        # No weight's shape depends on the input, so they exist from the start.
        if not bilm.built:
            bilm.build()
        for mix in self.mixes:
            mix.build([(None, None, bilm.dim)] * bilm.num_layers)
        self._set_trainable(self.trainable)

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

        stored = open_model(model, options, weights, vocab)
        layer = cls(
            build_bilm(stored, kwargs.get("dtype")),
            num_outputs,
            trainable_bilm,
            dropout,
            l2,
            stored.mix_layer_norm if layer_norm is None else layer_norm,
            tokenizer or stored.tokenizer,
            **kwargs,
        )
        if stored.has(MIX):
            for mix in layer.mixes:
                mix.set_weights([stored.arrays[name] for name in MIX])
        return layer

    @property
    def trainable(self) -> bool:
        return super().trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self._set_trainable(value)

    def _set_trainable(self, value: bool) -> None:
        # Keras would thaw the biLM along with any model around it.
        keras.layers.Layer.trainable.fset(self, value)
        self.bilm.trainable = value and self.trainable_bilm

    def build(self, input_shape: Any) -> None:
        if not isinstance(input_shape, Mapping):
            self._built_on_tokens = len(input_shape) == 2 and input_shape[1] is None

    def _is_sentences(self, inputs: Any) -> bool:
        if isinstance(inputs, Mapping | tf.RaggedTensor) or inputs.dtype != "string":
            return False
        # Where any number of tokens may come, a batch that happens to have one is still tokens.
        is_column = tuple(inputs.shape[1:]) == (1,) and not self._built_on_tokens
        return len(inputs.shape) == 1 or is_column

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = dict_of_tensors(inputs) if isinstance(inputs, Mapping) else inputs
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Any, training: bool | None = None) -> tf.Tensor | list[tf.Tensor]:
        if self._is_sentences(inputs):
            inputs = split_in_graph(tf.reshape(inputs, [-1]), self.tokenizer).to_tensor()
        layers, mask = self.bilm(inputs), self.bilm.token_mask(inputs)
        return self._one_or_all(
            [self.dropout(mix(layers, mask=mask), training=training) for mix in self.mixes]
        )

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self._one_or_all([self._mask(inputs)] * len(self.mixes))

    def compute_output_spec(self, inputs: Any, training: bool | None = None) -> Any:
        shape = (*self._mask(inputs).shape, self.bilm.dim)
        return self._one_or_all([keras.KerasTensor(shape, self.compute_dtype) for _ in self.mixes])

    def _mask(self, inputs: Any) -> Any:
        return (self._sentence_mask if self._is_sentences(inputs) else self.bilm.token_mask)(inputs)

    def _one_or_all(self, outputs: list[Any]) -> Any:
        return outputs[0] if len(outputs) == 1 else outputs

    def get_config(self) -> dict[str, Any]:
        encoder, keys = self.bilm.token_encoder, import_layers()
        parts = encoder, getattr(encoder, "forward_encoder", encoder), *self.bilm.stacks
        version = max(
            part_class(keys[type(p)]).format_version if type(p) in keys else 2 for p in parts
        )
        return {
            **super().get_config(),
            "format_version": version if self.tokenizer in FIRST_TOKENIZERS else 4,
            "bilm": keras.layers.serialize(self.bilm),
            "num_outputs": len(self.mixes),
            "trainable_bilm": self.bilm.trainable if self.trainable else self.trainable_bilm,
            "dropout": self.dropout.rate,
            "l2": self.mixes[0].l2,
            "layer_norm": self.mixes[0].layer_norm,
            "tokenizer": self.tokenizer,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        check_version(config.pop("format_version"), FORMAT_VERSION, "This Elmo layer")
        return cls(keras.layers.deserialize(config.pop("bilm")), **config)
