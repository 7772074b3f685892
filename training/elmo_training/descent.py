"""From each replica's loss to the same new weights on all of them."""

from collections.abc import Callable

import keras
import tensorflow as tf

from elmo_tf.loaders.keras_weights import Slot
from elmo_training.optimizers import Adagrad, Adam, Gradient


class Descent:
    """Make it within the strategy's scope."""

    def __init__(
        self, trained: dict[str, Slot], optimizer: Adagrad | Adam, clip_norm: float | None
    ) -> None:
        self._trained, self._optimizer, self._clip_norm = trained, optimizer, clip_norm
        self.state = {
            f"{slot}/{name}": Slot([_filled_like(v, start) for v in variables], shape)
            for slot, start in optimizer.slot_starts
            for name, (variables, shape) in trained.items()
        }

    def step(
        self,
        tape: tf.GradientTape,
        loss: tf.Tensor,
        rate_of: Callable[[str], tf.Tensor],
        step: tf.Tensor,
    ) -> tf.Tensor:
        """Runs on a replica, and returns the gradient's norm. `rate_of` takes an array's name."""
        places = [
            (name, part)
            for name, slot in self._trained.items()
            for part in range(len(slot.variables))
        ]
        variables = [self._trained[name].variables[part].value for name, part in places]
        gradients = _mean_over_replicas(tape.gradient(loss, variables))
        norm = tf.linalg.global_norm(gradients)
        if self._clip_norm is not None:
            gradients, _ = tf.clip_by_global_norm(gradients, self._clip_norm, norm)
        for (name, part), variable, gradient in zip(places, variables, gradients, strict=True):
            slots = [
                self.state[f"{slot}/{name}"].variables[part].value
                for slot, _ in self._optimizer.slot_starts
            ]
            self._optimizer.apply(variable, slots, gradient, rate_of(name), step)
        return norm


def _filled_like(variable: keras.Variable, value: float) -> keras.Variable:
    return keras.Variable(keras.initializers.Constant(value), variable.shape, "float32", False)


def _mean_over_replicas(gradients: list[Gradient]) -> list[Gradient]:
    """Sparse gradients stay sparse, with repeated rows summed, as the norm and Adagrad need."""
    context = tf.distribute.get_replica_context()
    dense = [gradient for gradient in gradients if not isinstance(gradient, tf.IndexedSlices)]
    dense_means = iter(context.all_reduce("MEAN", dense) if dense else ())  # A word table has none.

    def sparse_mean(gradient: tf.IndexedSlices) -> tf.IndexedSlices:
        rows, place = tf.unique(context.all_gather(gradient.indices, axis=0))
        values = context.all_gather(gradient.values, axis=0) / context.num_replicas_in_sync
        return tf.IndexedSlices(tf.math.unsorted_segment_sum(values, place, tf.size(rows)), rows)

    return [
        sparse_mean(gradient) if isinstance(gradient, tf.IndexedSlices) else next(dense_means)
        for gradient in gradients
    ]
