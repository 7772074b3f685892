"""Lets our layers be built and traced from a script that has turned TensorFlow 2's ways off."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf


@contextlib.contextmanager
def as_tensorflow_2() -> Iterator[None]:
    """Within it, ops run at once, `==` compares tensors' values, and a shape holds integers."""
    v1 = tf.compat.v1
    # `enable_eager_execution` is only for a program's start; this is how tf-keras does it later.
    with tf.__internal__.eager_context.eager_mode(), contextlib.ExitStack() as undo:
        if not tf.is_tensor(tf.constant(0) == 0):
            v1.enable_tensor_equality()
            undo.callback(v1.disable_tensor_equality)
        if not isinstance(tf.TensorShape([1])[0], int):
            v1.enable_v2_tensorshape()
            undo.callback(v1.disable_v2_tensorshape)
        yield
