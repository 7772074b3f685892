"""Sections 3.1 and 3.4 of the paper: one direction's LSTM layers, with residual connections.

h_1 = LSTM_1(x)
h_j = LSTM_j(h_{j-1}) + h_{j-1}        for j = 2 ... L
"""

from typing import Any

import keras
import tensorflow as tf

from elmo_tf.layers.projected_lstm import Compiler, LSTMState, ProjectedLSTM
from elmo_tf.layers.stack import Dropout, Stack
from elmo_tf.layers.weights import inherited

StackState = tuple[LSTMState, ...]


@keras.saving.register_keras_serializable(package="elmo_tf")
class LSTMStack(Stack):
    """Maps `[B, T, P]` to a list with each layer's `[B, T, P]`.

    With `skip_connections`, each layer after the first adds its input to its output. The other
    arguments are those of `ProjectedLSTM`. The state starts from two weights that are never
    trained, and are zero unless the model was primed.
    """

    def __init__(
        self,
        num_layers: int,
        units: int,
        projection_dim: int,
        cell_clip: float | None = None,
        proj_clip: float | None = None,
        skip_connections: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_layers, units, projection_dim, **kwargs)
        self.cell_clip = cell_clip
        self.proj_clip = proj_clip
        self.skip_connections = skip_connections
        self.lstms = [
            ProjectedLSTM(
                units,
                projection_dim,
                cell_clip,
                proj_clip,
                name=f"lstm_{k}",
                **inherited(self),
            )
            for k in range(num_layers)
        ]

    def build(self, input_shape: tuple[int | None, ...] | None = None) -> None:
        for lstm in self.lstms:
            lstm.build((None, None, self.projection_dim))
        self.start_cell, self.start_output = (
            self.add_weight(
                (self.num_layers, size),
                "zeros",
                "float32",
                trainable=False,
                autocast=False,
                name=name,
            )
            for name, size in [("start_cell", self.units), ("start_output", self.projection_dim)]
        )

    def start_state(self, rows: int | tf.Tensor) -> StackState:
        cells, outputs = tf.unstack(self.start_cell), tf.unstack(self.start_output)
        return tuple(
            LSTMState(tf.tile(cell[None], [rows, 1]), tf.tile(output[None], [rows, 1]))
            for cell, output in zip(cells, outputs, strict=True)
        )

    def set_start_state(self, state: StackState) -> None:
        self.start_cell.assign(tf.concat([layer.cell for layer in state], axis=0))
        self.start_output.assign(tf.concat([layer.output for layer in state], axis=0))

    def unroll(
        self,
        inputs: tf.Tensor,
        state: StackState,
        mask: tf.Tensor | None = None,
        restart: tf.Tensor | None = None,
        dropout: Dropout = tf.identity,
        compiler: Compiler | None = None,
    ) -> tuple[list[tf.Tensor], StackState]:
        layers, new_state = [], []
        for index, lstm in enumerate(self.lstms):
            inputs = dropout(inputs)
            outputs, final = lstm.unroll(inputs, state[index], mask, restart, compiler)
            inputs = outputs + inputs if self.skip_connections and index > 0 else outputs
            layers.append(inputs)
            new_state.append(final)
        return layers, tuple(new_state)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "cell_clip": self.cell_clip,
            "proj_clip": self.proj_clip,
            "skip_connections": self.skip_connections,
        }
