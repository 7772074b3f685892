"""ELMo's recurrent layer: an LSTM with a projection and clipping (Sak et al. 2014).

Shapes: B rows, T steps, H cell units, P output size.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from elmo_tf.engine.fusion import fused
from elmo_tf.layers.products import affine, times

Cell = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


class LSTMState(NamedTuple):
    """What one step hands to the next. Always float32, as rounding errors would pile up in it."""

    cell: tf.Tensor  # [B, H]
    output: tf.Tensor  # [B, P]


def _clip(values: tf.Tensor, limit: float | None) -> tf.Tensor:
    return values if limit is None else tf.clip_by_value(values, -limit, limit)


@keras.saving.register_keras_serializable(package="elmo_tf")
class ProjectedLSTM(keras.layers.Layer):
    """Maps `[B, T, features]` to `[B, T, P]`.

        i, j, f, o = x W_x + h W_h + b
        c = clip(sigmoid(f + 1) * c + sigmoid(i) * tanh(j))
        h = clip((sigmoid(o) * tanh(c)) W_p)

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

    def weigh_inputs(self, inputs: tf.Tensor) -> tf.Tensor:
        """`x W_x + b`. It needs no state, so one large product serves many steps."""
        return affine(inputs, self.kernel, self.bias, self.compute_dtype)

    def _update_cell(
        self, from_input: tf.Tensor, from_output: tf.Tensor, cell: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        i, j, f, o = (
            tf.cast(gate, tf.float32) for gate in tf.split(from_input + from_output, 4, 1)
        )
        cell = _clip(tf.sigmoid(f + 1) * cell + tf.sigmoid(i) * tf.tanh(j), self.cell_clip)
        return cell, tf.cast(tf.sigmoid(o) * tf.tanh(cell), self.compute_dtype)

    def step_function(self, fuse: bool = False) -> Callable[[tf.Tensor, LSTMState], LSTMState]:
        """One step, from `x W_x + b` and a state. Weights are read here, outside any loop."""
        recur = times(self.recurrent_kernel, self.compute_dtype)
        project = None if self.projection is None else times(self.projection, self.compute_dtype)
        update_cell: Cell = fused(self._update_cell) if fuse else self._update_cell

        def step(from_input: tf.Tensor, state: LSTMState) -> LSTMState:
            cell, output = update_cell(from_input, recur(state.output), state.cell)
            if project is not None:
                output = _clip(project(output), self.proj_clip)
            return LSTMState(cell, tf.cast(output, tf.float32))

        return step

    def unroll(
        self,
        inputs: tf.Tensor,
        state: LSTMState,
        mask: tf.Tensor | None = None,
        restart: tf.Tensor | None = None,
        fuse: bool = False,
    ) -> tuple[tf.Tensor, LSTMState]:
        """The fixed-shape driver, over `[T, B, features]`.

        `mask` and `restart` are `[T, B, 1]`. Where `restart` is true the step begins from zeros.
        """
        steps, rows = tf.shape(inputs)[0], tf.shape(inputs)[1]
        weighed = self.weigh_inputs(tf.reshape(inputs, [-1, inputs.shape[-1]]))
        from_inputs = tf.TensorArray(weighed.dtype, steps).unstack(
            tf.reshape(weighed, [steps, rows, 4 * self.units])
        )
        step = self.step_function(fuse)

        def advance(time: tf.Tensor, state: LSTMState, outputs: tf.TensorArray) -> tuple:
            if restart is not None:
                keep = 1 - tf.cast(restart[time], tf.float32)
                state = LSTMState(state.cell * keep, state.output * keep)
            new = step(from_inputs.read(time), state)
            output = new.output
            if mask is not None:
                output = tf.where(mask[time], output, 0.0)
                new = tf.nest.map_structure(lambda a, b: tf.where(mask[time], a, b), new, state)
            new = tf.nest.map_structure(lambda a, b: tf.ensure_shape(a, b.shape), new, state)
            return time + 1, new, outputs.write(time, output)

        outputs = tf.TensorArray(tf.float32, steps, element_shape=state.output.shape)
        _, state, outputs = tf.while_loop(
            lambda time, *_: time < steps, advance, (0, state, outputs), maximum_iterations=steps
        )
        return outputs.stack(), state

    def call(
        self,
        inputs: tf.Tensor,
        initial_state: tuple[tf.Tensor, tf.Tensor] | None = None,
        mask: tf.Tensor | None = None,
    ) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        if initial_state is None:
            rows = tf.shape(inputs)[0]
            initial_state = tf.zeros([rows, self.units]), tf.zeros([rows, self.projection_dim])
        state = LSTMState(*(tf.cast(part, tf.float32) for part in initial_state))
        if mask is not None:
            mask = tf.transpose(tf.cast(mask, tf.bool))[:, :, None]
        outputs, state = self.unroll(tf.transpose(inputs, [1, 0, 2]), state, mask)
        outputs = tf.cast(tf.transpose(outputs, [1, 0, 2]), self.compute_dtype)
        return (outputs, *state) if self.return_state else outputs

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        # Keras fills in `mask` by itself only where a call has one tensor argument.
        if kwargs.get("mask") is None and len(args) < 2:
            kwargs["mask"] = getattr(inputs, "_keras_mask", None)
        return super().__call__(inputs, *args, **kwargs)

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
