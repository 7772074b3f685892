"""Element-wise arithmetic as one XLA kernel forwards and one backwards."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `function` and its gradient. For training only: each new shape compiles anew.

    The gradient recomputes the intermediate values, which is faster than storing and fetching them.
    """

    def gradient(inputs: tuple[tf.Tensor, ...], upstream: tuple[tf.Tensor, ...]) -> Any:
        with tf.GradientTape() as tape:
            tape.watch([tensor for tensor in inputs if tensor.dtype.is_floating])
            outputs = function(*inputs)
        return tape.gradient(tf.nest.flatten(outputs), inputs, upstream)

    forward = tf.function(function, jit_compile=True, autograph=False)
    backward = tf.function(gradient, jit_compile=True, autograph=False)

    @tf.custom_gradient
    def call(*inputs: tf.Tensor) -> tuple[Any, Callable[..., Any]]:
        return forward(*inputs), lambda *upstream: backward(inputs, upstream)

    return call
