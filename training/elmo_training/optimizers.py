"""Adagrad and Adam that touch only the rows that a sparse gradient names.

Keras's optimisers update whole tables. These run on every replica, with the same gradient, and
write to that replica's own copy of a variable through its handle.
"""

from typing import TypeAlias

import tensorflow as tf

from elmo_training.recipe import Recipe

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices


class Adagrad:
    """The paper's optimiser: a constant rate, accumulators from 1, and no epsilon."""

    slot_starts = (("accumulator", 1.0),)

    def __init__(self, recipe: Recipe, total_steps: int) -> None:
        self._rate = recipe.peak_learning_rate

    def learning_rate(self, step: int) -> float:
        return self._rate

    def apply(
        self,
        variable: tf.Variable,
        slots: list[tf.Variable],
        gradient: Gradient,
        rate: tf.Tensor,
        step: tf.Tensor,
    ) -> None:
        common = {"var": variable.handle, "accum": slots[0].handle, "lr": rate}
        if isinstance(gradient, tf.IndexedSlices):
            tf.raw_ops.ResourceSparseApplyAdagrad(
                **common, grad=gradient.values, indices=gradient.indices
            )
        else:
            tf.raw_ops.ResourceApplyAdagrad(**common, grad=gradient)


class Adam:
    """Adam with decoupled weight decay on matrices. The rate rises, then falls linearly to zero."""

    slot_starts = ("mean", 0.0), ("square", 0.0)
    BETA_1, BETA_2, EPSILON = 0.9, 0.99, 1e-8

    def __init__(self, recipe: Recipe, total_steps: int) -> None:
        self._recipe, self._total_steps = recipe, total_steps
        self._warmup_steps = max(1, min(recipe.warmup_steps, total_steps // 10))

    def learning_rate(self, step: int) -> float:
        rising = (step + 1) / self._warmup_steps
        falling = (self._total_steps - step) / max(1, self._total_steps - self._warmup_steps)
        return self._recipe.peak_learning_rate * min(1.0, rising, falling)

    def apply(
        self,
        variable: tf.Variable,
        slots: list[tf.Variable],
        gradient: Gradient,
        rate: tf.Tensor,
        step: tf.Tensor,
    ) -> None:
        rows = gradient.indices if isinstance(gradient, tf.IndexedSlices) else None
        gradient = gradient if rows is None else gradient.values
        parts = [variable, *slots]
        value, mean, square = (part if rows is None else tf.gather(part, rows) for part in parts)

        count = tf.cast(step + 1, tf.float32)
        mean = self.BETA_1 * mean + (1 - self.BETA_1) * gradient
        square = self.BETA_2 * square + (1 - self.BETA_2) * tf.square(gradient)
        size = rate * tf.sqrt(1 - self.BETA_2**count) / (1 - self.BETA_1**count)
        if variable.shape.rank > 1:
            value = value * (1 - rate * self._recipe.weight_decay)
        value = value - size * mean / (tf.sqrt(square) + self.EPSILON)

        for part, new in zip(parts, [value, mean, square], strict=True):
            if rows is None:
                tf.raw_ops.AssignVariableOp(resource=part.handle, value=new)
            else:
                tf.raw_ops.ResourceScatterUpdate(resource=part.handle, indices=rows, updates=new)


OPTIMIZERS: dict[str, type[Adagrad | Adam]] = {"adagrad": Adagrad, "adam": Adam}
