"""One step of training, the same on one device, on several, and on several machines."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from elmo_tf.bilm import BiLMState
from elmo_tf.loaders.keras_weights import Slot, arrays_of, assign_arrays
from elmo_tf.spec.arrays import Arrays
from elmo_tf.spec.stored_model import StoredModel
from elmo_training.batches import Batch
from elmo_training.objective import Objective
from elmo_training.optimizers import OPTIMIZERS, Gradient
from elmo_training.recipe import Recipe


class StepResult(NamedTuple):
    loss: float
    gradient_norm: float
    flags: list[bool]  # Each is true if it was on any worker.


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
            self._objective = Objective(model, recipe)
            self._optimizer_state = {
                f"{slot}/{name}": Slot([_filled_like(v, start) for v in variables], shape)
                for slot, start in self.optimizer.slot_starts
                for name, (variables, shape) in self._objective.trained.items()
            }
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
        norm, loss, *shares = self._strategy.experimental_local_results(summary)[0].numpy().tolist()
        return StepResult(loss, norm, [share > 0 for share in shares])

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

        places = [
            (name, part)
            for name, slot in self._objective.trained.items()
            for part in range(len(slot.variables))
        ]
        variables = [self._objective.trained[name].variables[part].value for name, part in places]
        with tf.GradientTape() as tape:
            loss, state = self._objective(batch, state, seed)
            loss_of_a_row = loss * recipe.unroll_steps
        gradients = _mean_over_replicas(tape.gradient(loss_of_a_row, variables), context)
        norm = tf.linalg.global_norm(gradients)
        if recipe.all_clip_norm_val is not None:
            gradients, _ = tf.clip_by_global_norm(gradients, recipe.all_clip_norm_val, norm)

        bilm_rate = tf.where(step < self._softmax_only_steps, 0.0, rate)
        for (name, part), variable, gradient in zip(places, variables, gradients, strict=True):
            slots = [
                self._optimizer_state[f"{slot}/{name}"].variables[part].value
                for slot, _ in self.optimizer.slot_starts
            ]
            own_rate = rate if name in self._objective.softmax else bilm_rate
            self.optimizer.apply(variable, slots, gradient, own_rate, step)
        means = context.all_reduce("MEAN", tf.concat([[loss], flags], axis=0))
        return state, tf.concat([[norm], means], axis=0)

    def weights(self) -> Arrays:
        return arrays_of(self._objective.trained)

    def positions(self) -> np.ndarray:
        return self._gather([self._positions])[0].numpy()

    def progress(self) -> Arrays:
        """All but the weights that going on from here needs."""
        state = self._gather(tf.nest.flatten(self._state))
        return {
            **arrays_of(self._optimizer_state),
            **{f"lstm_state/{index}": part.numpy() for index, part in enumerate(state)},
            "positions": self.positions(),
            "step": np.array(self.step),
        }

    def restore(self, progress: Arrays) -> None:
        """Takes what `progress` gave, or the optimiser's part of it alone."""
        assign_arrays(self._optimizer_state, progress)
        if "step" in progress:
            count = len(tf.nest.flatten(self._state))
            state = [progress[f"lstm_state/{index}"] for index in range(count)]
            self._state = self._distributed(tf.nest.pack_sequence_as(self._state, state))
            self._positions = self._distributed(progress["positions"])
            self.step = int(progress["step"])

    def _zero_state(self, rows: int) -> BiLMState:
        return tf.nest.map_structure(np.zeros_like, self._objective.bilm.start_state(rows))

    def _distributed(self, arrays: Any) -> Any:
        """Gives each replica its rows of each array."""

        def own_rows(context: tf.distribute.experimental.ValueContext) -> Any:
            count, replica = context.num_replicas_in_sync, context.replica_id_in_sync_group
            return tf.nest.map_structure(lambda a: tf.constant(np.split(a, count)[replica]), arrays)

        return self._strategy.experimental_distribute_values_from_function(own_rows)


def _filled_like(variable: keras.Variable, value: float) -> keras.Variable:
    return keras.Variable(keras.initializers.Constant(value), variable.shape, "float32", False)


def _mean_over_replicas(
    gradients: list[Gradient], context: tf.distribute.ReplicaContext
) -> list[Gradient]:
    """Sparse gradients stay sparse, with repeated rows summed, as the norm and Adagrad need."""
    dense = [gradient for gradient in gradients if not isinstance(gradient, tf.IndexedSlices)]
    dense_means = iter(context.all_reduce("MEAN", dense))

    def sparse_mean(gradient: tf.IndexedSlices) -> tf.IndexedSlices:
        rows, place = tf.unique(context.all_gather(gradient.indices, axis=0))
        values = context.all_gather(gradient.values, axis=0) / context.num_replicas_in_sync
        return tf.IndexedSlices(tf.math.unsorted_segment_sum(values, place, tf.size(rows)), rows)

    return [
        sparse_mean(gradient) if isinstance(gradient, tf.IndexedSlices) else next(dense_means)
        for gradient in gradients
    ]
