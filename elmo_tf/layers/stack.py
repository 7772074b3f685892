"""Section 3.1 of the paper: the L layers that read the tokens in one direction.

A stack is any Keras layer whose `call(inputs, mask=None)` maps `[B, T, P]` to a list with each
layer's `[B, T, P]`. Training and `stateful` also hand a state from one batch to the next, and so
need a `Stack`, whose state is passed in and returned.

Shapes: B rows, T steps, P the size of a vector.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from elmo_tf.errors import ModelError
from elmo_tf.layers.base import Layer

State = Any  # Each kind of stack has its own: nested tensors, whose first axis is B.
Dropout = Callable[[tf.Tensor], tf.Tensor]


class Stack(Layer):
    """A stack with state. A subclass writes `build`, `start_state` and `unroll`."""

    # Whether a state sums up all earlier text, so that it is worth carrying between sentences.
    is_recurrent = True

    def __init__(self, num_layers: int, units: int, projection_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_layers = num_layers
        self.units = units
        self.projection_dim = projection_dim

    def start_state(self, rows: int | tf.Tensor) -> State:
        """The state that a sentence starts from. Training starts from zeros of its shape."""
        raise NotImplementedError

    def set_start_state(self, state: State) -> None:
        """Keeps a state of one row, for `start_state` to give. Only `prime` needs this."""
        raise ModelError(f"prime sets a start state, and {type(self).__name__} stores none.")

    def unroll(
        self,
        inputs: tf.Tensor,
        state: State,
        mask: tf.Tensor | None = None,
        restart: tf.Tensor | None = None,
        dropout: Dropout = tf.identity,
    ) -> tuple[list[tf.Tensor], State]:
        """Gives each layer's `[T, B, P]` in float32, and the state after the last step.

        Args:
            inputs: `[T, B, P]`. Time comes first here.
            state: From `start_state`, or from the call before.
            mask, restart: See `scan`.
            dropout: To be applied to each layer's input.
        """
        raise NotImplementedError

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> list[tf.Tensor]:
        state = self.start_state(tf.shape(inputs)[0])
        inputs = swap_axes(tf.cast(inputs, tf.float32))
        layers, _ = self.unroll(inputs, state, mask=time_major_mask(mask))
        return [tf.cast(swap_axes(layer), self.compute_dtype) for layer in layers]

    def compute_mask(self, inputs: Any, mask: Any = None) -> list[Any]:
        return [mask] * self.num_layers

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [input_shape] * self.num_layers

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_layers": self.num_layers,
            "units": self.units,
            "projection_dim": self.projection_dim,
        }


def require_state(stack_class: type, feature: str) -> None:
    """Refuses a stack that has no `unroll`, or whose own `call` an inherited one would bypass."""
    latest = next(cls for cls in stack_class.__mro__ if {"call", "unroll"} & vars(cls).keys())
    if not issubclass(stack_class, Stack) or "unroll" not in vars(latest):
        raise ModelError(
            f"{feature} carries a state from batch to batch, and {stack_class.__name__} computes "
            "in a `call`, which has none. Make it a Stack that computes in `unroll`."
        )


def scan(
    step: Callable[[tf.Tensor, State], tuple[tf.Tensor, State]],
    inputs: tf.Tensor,
    state: State,
    output_size: int,
    mask: tf.Tensor | None = None,
    restart: tf.Tensor | None = None,
) -> tuple[tf.Tensor, State]:
    """Runs `output, state = step(inputs[t], state)` for each t. Gives `[T, B, output_size]`.

    Outputs and states are matrices, and are kept in float32. `mask` and `restart` are booleans
    `[T, B, 1]`. Where `mask` is false, the output is zeros and the state stays. Where `restart` is
    true, the step begins from a state of zeros.
    """
    steps = tf.shape(inputs)[0]
    input_array = tf.TensorArray(inputs.dtype, steps).unstack(inputs)

    def advance(t: tf.Tensor, state: State, outputs: tf.TensorArray) -> tuple:
        if restart is not None:
            keep = 1 - tf.cast(restart[t], tf.float32)
            state = tf.nest.map_structure(lambda part: part * keep, state)
        output, new = tf.nest.map_structure(_as_float32, step(input_array.read(t), state))
        if mask is not None:
            output = tf.where(mask[t], output, 0.0)
            new = tf.nest.map_structure(lambda a, b: tf.where(mask[t], a, b), new, state)
        new = tf.nest.map_structure(lambda a, b: tf.ensure_shape(a, b.shape), new, state)
        return t + 1, new, outputs.write(t, output)

    rows = tf.nest.flatten(state)[0].shape[0]
    outputs = tf.TensorArray(tf.float32, steps, element_shape=[rows, output_size])
    # XLA needs the maximum. A second condition would be joined to it on the GPU, at each step.
    _, state, outputs = tf.while_loop(
        lambda *_: True, advance, (0, state, outputs), maximum_iterations=steps
    )
    return outputs.stack(), state


def _as_float32(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)


def swap_axes(sequences: tf.Tensor) -> tf.Tensor:
    """From `[B, T, features]` to `[T, B, features]`, or back."""
    return tf.transpose(sequences, [1, 0, 2])


def time_major_mask(mask: tf.Tensor | None) -> tf.Tensor | None:
    """From Keras's `[B, T]` to `[T, B, 1]`."""
    return None if mask is None else swap_axes(tf.cast(mask, tf.bool)[:, :, None])
