"""Section 3.2 of the paper, equation 1: a task's own weighting of the biLM's layers.

ELMo_k = gamma * sum_j s_j h_{k,j}        s = softmax(w), and `scalars` is w
"""

from collections.abc import Sequence
from typing import Any, Literal

import keras
import tensorflow as tf

from elmo_tf.errors import InputError
from elmo_tf.layers.base import Layer


def mix_layers(layers: Sequence[tf.Tensor], scalars: tf.Tensor, gamma: tf.Tensor) -> tf.Tensor:
    """`gamma * sum_j softmax(scalars)_j * layers_j`, in float32."""
    weights = tf.unstack(gamma * tf.nn.softmax(scalars))
    return tf.add_n(
        [weight * tf.cast(layer, tf.float32) for weight, layer in zip(weights, layers, strict=True)]
    )


def normalised(layer: tf.Tensor, mask: tf.Tensor, axes: list[int] | None = None) -> tf.Tensor:
    """Gives the values where `mask` is true a mean of 0 and a variance of 1, over `axes`."""
    layer = tf.cast(layer, tf.float32)
    count = tf.reduce_sum(tf.where(mask, tf.ones_like(layer), 0.0), axes, keepdims=True)

    def mean(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.where(mask, values, 0.0), axes, True) / tf.maximum(count, 1.0)

    centred = layer - mean(layer)
    return centred * tf.math.rsqrt(mean(centred**2) + 1e-12)


@keras.saving.register_keras_serializable(package="elmo_tf")
class ScalarMix(Layer):
    """Mixes a list of `[B, T, dim]` tensors into one, with zeros where masked.

    The weights `scalars` start at 0 and `gamma` at 1, so a new mix is the average.

    Args:
        l2: Adds `l2 * sum(scalars ** 2)` to the loss, which pulls the mix towards the average.
        layer_norm: `True` gives each layer a mean of 0 and a variance of 1 within each sentence.
            `"batch"` takes them over the whole batch, as the original does; a sentence's vectors
            then depend on its batch.
    """

    def __init__(
        self, l2: float = 0.0, layer_norm: bool | Literal["batch"] = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if layer_norm not in (False, True, "batch"):
            raise InputError(f"layer_norm must be False, True or 'batch', not {layer_norm!r}.")
        if not l2 >= 0:
            raise InputError(f"l2 must be 0 or more, not {l2!r}.")
        self.l2 = l2
        self.layer_norm = layer_norm

    def build(self, input_shape: Sequence[Any]) -> None:
        if not isinstance(input_shape[0], list | tuple):
            raise InputError(
                f"ScalarMix takes a list with a tensor for each layer, not one of shape "
                f"{input_shape}. Unstack it along its axis of layers."
            )
        penalty = keras.regularizers.L2(self.l2) if self.l2 else None
        options = {"dtype": "float32", "autocast": False}
        self.scalars = self.add_weight(
            (len(input_shape),), "zeros", regularizer=penalty, name="scalars", **options
        )
        self.gamma = self.add_weight((), "ones", name="gamma", **options)

    @property
    def layer_weights(self) -> tf.Tensor:
        """Each layer's share of the mix, `softmax(scalars)`. They add up to 1."""
        return tf.nn.softmax(self.scalars.value)

    def call(self, layers: Sequence[tf.Tensor], mask: Any = None) -> tf.Tensor:
        mask = self.compute_mask(layers, mask)
        real = tf.ones_like(layers[0][..., 0], tf.bool) if mask is None else tf.cast(mask, tf.bool)
        if self.layer_norm:
            axes = None if self.layer_norm == "batch" else list(range(1, len(layers[0].shape)))
            layers = [normalised(layer, real[..., None], axes) for layer in layers]
        mixed = mix_layers(layers, self.scalars.value, self.gamma.value)
        return tf.cast(tf.where(real[..., None], mixed, 0.0), self.compute_dtype)

    def compute_mask(self, layers: Any, mask: Any = None) -> Any:
        return mask[0] if isinstance(mask, list | tuple) else mask

    def compute_output_shape(self, input_shape: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "l2": self.l2, "layer_norm": self.layer_norm}
