"""Lets Keras's `fit` take text under a distribution strategy."""

from typing import Any

import tensorflow as tf


def allow_in_current_strategy() -> None:
    """To learn the shapes of a batch, `fit` and `evaluate` average the replicas' first ones.

    Strings have no average, so any model of text fails there. After this call, the strategy in
    scope answers that one question with the first replica's batch.
    """
    strategy = tf.distribute.get_strategy()
    if strategy.num_replicas_in_sync == 1 or "reduce" in vars(strategy):
        return
    reduce = strategy.reduce

    def reduce_unless_text(reduce_op: Any, value: Any, axis: int | None) -> Any:
        first = strategy.experimental_local_results(value)[0]
        has_text = any(getattr(part, "dtype", None) is tf.string for part in tf.nest.flatten(first))
        return first if has_text else reduce(reduce_op, value, axis)

    strategy.reduce = reduce_unless_text
