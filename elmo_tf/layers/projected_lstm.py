"""Section 3.4 of the paper: an LSTM with a projection and clipping (Sak et al. 2014).

Shapes: B rows, T steps, H cell units, P output size.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from elmo_tf.layers.base import Layer
from elmo_tf.layers.stack import scan, swap_axes, time_major_mask
from elmo_tf.layers.weights import affine, read_as

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]


class LSTMState(NamedTuple):
    """What one step hands to the next. Always float32, as rounding errors would pile up in it."""

    cell: tf.Tensor  # [B, H]
    output: tf.Tensor  # [B, P]


def _clip(values: tf.Tensor, limit: float | None) -> tf.Tensor:
    return values if limit is None else tf.clip_by_value(values, -limit, limit)


@keras.saving.register_keras_serializable(package="elmo_tf")
class ProjectedLSTM(Layer):
    """Maps `[B, T, features]` to `[B, T, P]`.

        i, j, f, o = x W_x + h W_h + b
        c = clip(sigmoid(f + 1) * c + sigmoid(i) * tanh(j))
        h = clip((sigmoid(o) * tanh(c)) W_p)

    i is the input gate, j the candidate, f the forget gate with a bias of 1, and o the output gate.
    A masked step leaves the state as it is and outputs zeros. The mask is passed on.

    Args:
        units: H, the size of the cell.
        projection_dim: P. If it is `None` or equals `units`, there is no `W_p` and `h` is not
            clipped.
        cell_clip: The bound on `c`, or `None`.
        proj_clip: The bound on `h`, or `None`.
        return_state: Whether to return `(outputs, cell, output)` instead of `outputs`. Pass
            `initial_state=(cell, output)` to go on from there.
    """

    def __init__(
        self,
        units: int,
        projection_dim: int | None = None,
        cell_clip: float | None = None,
        proj_clip: float | None = None,
        return_state: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("autocast", False)  # It would round the state.
        super().__init__(**kwargs)
        self.units = units
        self.projection_dim = projection_dim or units
        self.cell_clip = cell_clip
        self.proj_clip = proj_clip
        self.return_state = return_state

    def build(self, inputs_shape: tuple[Any, ...]) -> None:
        features, size, gates = inputs_shape[-1], self.projection_dim, 4 * self.units
        # The original draws W_x and W_h as one Glorot matrix.
        limit = (6 / (features + size + gates)) ** 0.5
        self.kernel = self.add_weight(
            (features, gates), keras.initializers.RandomUniform(-limit, limit), name="kernel"
        )
        self.recurrent_kernel = self.add_weight(
            (size, gates), keras.initializers.RandomUniform(-limit, limit), name="recurrent_kernel"
        )
        self.bias = self.add_weight((gates,), "zeros", name="bias")
        self.projection = None
        if size != self.units:
            self.projection = self.add_weight((self.units, size), name="projection")

    def input_gates(self, inputs: tf.Tensor) -> tf.Tensor:
        """`x W_x + b`. It needs no state, so one large product serves many steps."""
        return affine(inputs, self.kernel, self.bias, self.compute_dtype)

    def step_function(
        self, compiler: Compiler | None = None, layout: Callable[[Any], Any] = lambda w_h: w_h
    ) -> Callable[[tf.Tensor, LSTMState], tuple[tf.Tensor, LSTMState]]:
        """One step, from `x W_x + b` and a state. Weights are read here, outside any loop.

        For speed alone, kernels pass a `compiler` for the element-wise part, or a `layout` for W_h.
        """
        dtype = self.compute_dtype
        w_h, w_p = layout(read_as(self.recurrent_kernel, dtype)), read_as(self.projection, dtype)

        def update_cell(from_x: tf.Tensor, from_h: tf.Tensor, c: tf.Tensor) -> tuple:
            i, j, f, o = (tf.cast(gate, tf.float32) for gate in tf.split(from_x + from_h, 4, 1))
            c = _clip(tf.sigmoid(f + 1) * c + tf.sigmoid(i) * tf.tanh(j), self.cell_clip)
            return c, tf.cast(tf.sigmoid(o) * tf.tanh(c), dtype)

        update = compiler(update_cell) if compiler else update_cell

        def step(from_x: tf.Tensor, state: LSTMState) -> tuple[tf.Tensor, LSTMState]:
            c, h = update(from_x, tf.cast(state.output, dtype) @ w_h, state.cell)
            if w_p is not None:
                h = _clip(h @ w_p, self.proj_clip)
            h = tf.cast(h, tf.float32)
            return h, LSTMState(c, h)

        return step

    def unroll(
        self,
        inputs: tf.Tensor,
        state: LSTMState,
        mask: tf.Tensor | None = None,
        restart: tf.Tensor | None = None,
        compiler: Compiler | None = None,
    ) -> tuple[tf.Tensor, LSTMState]:
        """Runs over `[T, B, features]`. `scan` explains `mask` and `restart`."""
        steps, rows = tf.shape(inputs)[0], tf.shape(inputs)[1]
        gates = self.input_gates(tf.reshape(inputs, [-1, inputs.shape[-1]]))
        gates = tf.reshape(gates, [steps, rows, 4 * self.units])
        return scan(self.step_function(compiler), gates, state, self.projection_dim, mask, restart)

    def call(
        self,
        inputs: tf.Tensor,
        initial_state: tuple[tf.Tensor, tf.Tensor] | None = None,
        mask: tf.Tensor | None = None,
        inputs_mask: tf.Tensor | None = None,  # Keras's name for it, where there is a state too.
    ) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        if initial_state is None:
            rows = tf.shape(inputs)[0]
            initial_state = tf.zeros([rows, self.units]), tf.zeros([rows, self.projection_dim])
        state = LSTMState(*(tf.cast(part, tf.float32) for part in initial_state))
        mask = time_major_mask(inputs_mask if mask is None else mask)
        outputs, state = self.unroll(swap_axes(inputs), state, mask)
        outputs = tf.cast(swap_axes(outputs), self.compute_dtype)
        return (outputs, *state) if self.return_state else outputs

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return [mask, None, None] if self.return_state else mask

    def compute_output_spec(self, inputs: keras.KerasTensor, *args: Any, **kwargs: Any) -> Any:
        outputs = keras.KerasTensor((*inputs.shape[:2], self.projection_dim), self.compute_dtype)
        sizes = self.units, self.projection_dim
        state = (keras.KerasTensor((inputs.shape[0], size), "float32") for size in sizes)
        return (outputs, *state) if self.return_state else outputs

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "projection_dim": self.projection_dim,
            "cell_clip": self.cell_clip,
            "proj_clip": self.proj_clip,
            "return_state": self.return_state,
        }
