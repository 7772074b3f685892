"""One step of training, the same on one device, on several, and on several machines."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from elmo_tf.bilm import BiLMState
from elmo_tf.loaders.keras_weights import arrays_of, assign_arrays
from elmo_tf.spec.arrays import Arrays
from elmo_tf.spec.stored_model import StoredModel
from elmo_training.batches import Batch
from elmo_training.descent import Descent
from elmo_training.objective import Objective
from elmo_training.optimizers import OPTIMIZERS
from elmo_training.recipe import Recipe


class StepResult(NamedTuple):
    loss: float
    gradient_norm: float
    flags: list[bool]  # Each is true if it was on any worker.

    @classmethod
    def of(cls, strategy: tf.distribute.Strategy, summary: tf.Tensor) -> Self:
        norm, loss, *shares = strategy.experimental_local_results(summary)[0].numpy().tolist()
        return cls(loss, norm, [share > 0 for share in shares])


def summary_of(loss: tf.Tensor, gradient_norm: tf.Tensor, flags: tf.Tensor) -> tf.Tensor:
    """A step's result as one tensor, the same on every replica."""
    context = tf.distribute.get_replica_context()
    return tf.concat(
        [[gradient_norm], context.all_reduce("MEAN", tf.concat([[loss], flags], 0))], 0
    )


class Trainer:
    """Holds all that a run changes. Every worker must call the same methods in the same order."""

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        model: StoredModel,
        recipe: Recipe,
        total_steps: int,
        softmax_only_steps: int = 0,
    ) -> None:
        self._strategy, self._recipe = strategy, recipe
        self._softmax_only_steps = softmax_only_steps
        self.optimizer = OPTIMIZERS[recipe.optimizer](recipe, total_steps)
        with strategy.scope():
            self.objective = Objective(model, recipe)
            self._descent = Descent(
                self.objective.trained, self.optimizer, recipe.all_clip_norm_val
            )
        rows = recipe.batch_size * strategy.num_replicas_in_sync
        self.step = 0
        self._state = self._distributed(self._zero_state(rows))
        self._positions = self._distributed(np.zeros([rows, 2], np.int64))
        self._run = tf.function(self._run_on_replicas, autograph=False)
        self._gather = tf.function(
            lambda values: [strategy.gather(value, axis=0) for value in values], autograph=False
        )

    def train(self, batches: Iterator[Batch], flags: list[bool]) -> StepResult:
        """Takes a step. `flags` are all-reduced with it, so that workers save and stop together."""
        rate = self.optimizer.learning_rate(self.step)
        self._positions, self._state, summary = self._run(
            batches,
            self._state,
            tf.constant(self.step, tf.int64),
            tf.constant(rate, tf.float32),
            tf.constant(flags, tf.float32),
        )
        self.step += 1
        return StepResult.of(self._strategy, summary)

    def _run_on_replicas(self, batches: Iterator[Batch], *arguments: Any) -> tuple[Any, ...]:
        batch = next(batches)
        step = tf.autograph.experimental.do_not_convert(self._replica_step)
        return batch.positions, *self._strategy.run(step, (batch, *arguments))

    def _replica_step(
        self, batch: Batch, state: BiLMState, step: tf.Tensor, rate: tf.Tensor, flags: tf.Tensor
    ) -> tuple[BiLMState, tf.Tensor]:
        context, recipe = tf.distribute.get_replica_context(), self._recipe
        replica = tf.cast(context.replica_id_in_sync_group, tf.int64)
        seed = tf.stack([(recipe.seed << 32) + replica, step])

        with tf.GradientTape() as tape:
            loss, state = self.objective(batch, state, seed)
            loss_of_a_row = loss * recipe.unroll_steps
        bilm_rate = tf.where(step < self._softmax_only_steps, 0.0, rate)
        rates = dict.fromkeys(self.objective.encoder, bilm_rate * recipe.encoder_rate_share)
        rates |= dict.fromkeys(self.objective.softmax, rate * recipe.softmax_rate_share)
        norm = self._descent.step(tape, loss_of_a_row, lambda n: rates.get(n, bilm_rate), step)
        return state, summary_of(loss, norm, flags)

    def weights(self) -> Arrays:
        return arrays_of(self.objective.trained)

    def positions(self) -> np.ndarray:
        return self._gather([self._positions])[0].numpy()

    def progress(self) -> Arrays:
        """All but the weights that going on from here needs."""
        state = self._gather(tf.nest.flatten(self._state))
        return {
            **arrays_of(self._descent.state),
            **{f"lstm_state/{index}": part.numpy() for index, part in enumerate(state)},
            "positions": self.positions(),
            "step": np.array(self.step),
        }

    def restore(self, progress: Arrays) -> None:
        """Takes what `progress` gave, or the optimiser's part of it alone."""
        assign_arrays(self._descent.state, progress)
        if "step" in progress:
            count = len(tf.nest.flatten(self._state))
            state = [progress[f"lstm_state/{index}"] for index in range(count)]
            self._state = self._distributed(tf.nest.pack_sequence_as(self._state, state))
            self._positions = self._distributed(progress["positions"])
            self.step = int(progress["step"])

    def _zero_state(self, rows: int) -> BiLMState:
        return tf.nest.map_structure(np.zeros_like, self.objective.bilm.start_state(rows))

    def _distributed(self, arrays: Any) -> Any:
        """Gives each replica its rows of each array."""

        def own_rows(context: tf.distribute.experimental.ValueContext) -> Any:
            count, replica = context.num_replicas_in_sync, context.replica_id_in_sync_group
            return tf.nest.map_structure(lambda a: tf.constant(np.split(a, count)[replica]), arrays)

        return self._strategy.experimental_distribute_values_from_function(own_rows)
