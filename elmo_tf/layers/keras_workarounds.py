"""The two places where Keras's public interface leaves no clean way.

Each has a test that fails once Keras no longer needs it. Delete the workaround then.
"""

import gc
import sys
import weakref
from typing import Any

import keras
import tensorflow as tf

from elmo_tf.errors import InputError


def let_fit_take_distributed_strings() -> None:
    """To learn the shapes of a batch, `fit` and `evaluate` average the replicas' first ones.

    Strings have no average, so any model of text fails there, and a layer has no hook to prevent
    it. After this call, the strategy in scope answers that one caller with the first replica's
    batch. Every other reduction goes to the strategy's own method, unchanged.
    """
    strategy = tf.distribute.get_strategy()
    if strategy.num_replicas_in_sync == 1 or "reduce" in vars(strategy):
        return
    own_reduce = strategy.reduce

    def reduce(reduce_op: Any, value: Any, axis: int | None) -> Any:
        if sys._getframe(1).f_code.co_name == "_maybe_symbolic_build":
            return strategy.experimental_local_results(value)[0]
        return own_reduce(reduce_op, value, axis)

    strategy.reduce = reduce


def claim_bilm(bilm: keras.layers.Layer, layer: keras.layers.Layer) -> None:
    """Refuses a second layer on one biLM, as Keras would save a file that it cannot load.

    It stores the shared weights once, but then builds two biLMs from the layers' configs.
    """
    if owner := getattr(bilm, "owner", None):
        gc.collect()  # A Keras layer is full of cycles, so one that was dropped lingers until this.
        if owner() is not None:
            raise InputError(
                "This BiLM belongs to another Elmo layer. Call that layer again, and give it "
                "num_outputs for more mixes."
            )
    bilm.owner = weakref.ref(layer)
