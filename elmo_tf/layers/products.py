"""Products with weight matrices, which are nearly all of ELMo's arithmetic."""

from collections.abc import Callable

import keras
import tensorflow as tf

Product = Callable[[tf.Tensor], tf.Tensor]


def times(kernel: keras.Variable, dtype: str) -> Product:
    """Returns `x -> x @ kernel`. The kernel is read and cast here, so call this outside a loop."""
    if replacement := getattr(kernel, "replacement_product", None):
        return replacement
    weights = tf.cast(tf.convert_to_tensor(kernel), dtype)
    return lambda inputs: tf.cast(inputs, dtype) @ weights


def affine(
    inputs: tf.Tensor, kernel: keras.Variable, bias: keras.Variable, dtype: str
) -> tf.Tensor:
    """`inputs @ kernel + bias`."""
    return tf.nn.bias_add(times(kernel, dtype)(inputs), tf.cast(tf.convert_to_tensor(bias), dtype))


def replace_product(kernel: keras.Variable, product: Product) -> None:
    """Has graphs that are traced from now on multiply by `kernel` in another way, such as int8."""
    kernel.replacement_product = product
