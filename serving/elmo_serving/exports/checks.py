"""What a graph asks of a request before it may meet another's. One that fails here fails alone."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from elmo_serving.limits import MAX_POSITIONS, MAX_TEXT_BYTES_PER_POSITION


def traced(*inputs: Any) -> Callable[[Callable[..., Any]], Any]:
    return tf.function(input_signature=inputs, autograph=False)


def provided(holds: tf.Tensor, value: Any, message: str, *numbers: Any) -> Any:
    """Gives `value` only once the check has passed, so that nothing works on it before."""
    check = tf.raw_ops.Assert(condition=holds, data=[tf.strings.format(message, numbers)])
    with tf.control_dependencies([check]):
        return tf.nest.map_structure(tf.identity, value)


def as_declared(tensors: Sequence[tf.Tensor], specs: Sequence[tf.TensorSpec]) -> list[tf.Tensor]:
    """Neither a session nor a loaded signature compares a tensor's shape with its input's."""
    checked = list(tensors)
    for index, spec in enumerate(specs):
        # Without a static shape, or the check would be answered while it is traced.
        shape = tf.shape(tf.compat.v1.placeholder_with_default(tensors[index], None))
        wanted = [size or -1 for size in spec.shape]
        sizes = tf.pad(shape, [[0, len(wanted)]])[: len(wanted)]
        fits = tf.reduce_all((sizes == wanted) | tf.equal(wanted, -1))
        message = f"{spec.name} must have the shape {wanted}, where -1 is any size, not {{}}."
        checked = provided(fits & (tf.size(shape) == len(wanted)), checked, message, shape)
    checked = [tf.ensure_shape(one, spec.shape) for one, spec in zip(checked, specs, strict=True)]
    rows = tf.stack([tf.shape(tensor)[0] for tensor in checked])
    message = (
        f"Every input must have the same number of rows, but {', '.join(s.name for s in specs)} "
    )
    return provided(tf.reduce_all(rows == rows[0]), checked, message + "have {}.", rows)


class RowLimit(NamedTuple):
    """A row may have `max_tokens`. A longer one fails its request or, with `truncate`, is cut."""

    max_tokens: int
    truncate: bool = False

    @property
    def positions(self) -> int:
        """The most rows times the longest row, of a request and of a merged batch."""
        return max(MAX_POSITIONS, self.max_tokens)

    def sized(self, value: Any, *axes: Any) -> Any:
        positions = tf.reduce_prod([tf.maximum(tf.cast(size, tf.int64), 1) for size in axes])
        message = (
            "Rows times the longest row come to {} tokens, and the limit is "
            f"{self.positions:,}. Split the request."
        )
        return provided(positions <= self.positions, value, message, positions)

    def splittable(self, text: tf.Tensor) -> tf.Tensor:
        """Text is measured by splitting it, so that work needs a bound of its own."""
        most = self.positions * MAX_TEXT_BYTES_PER_POSITION
        size = tf.reduce_sum(tf.cast(tf.strings.length(text), tf.int64))
        message = f"The text has {{}} bytes, and the limit is {most:,}. Split the request."
        return self.sized(provided(size <= most, text, message, size), tf.size(text))

    def short(self, value: Any, lengths: tf.Tensor) -> Any:
        lengths = tf.pad(lengths, [[0, 1]])  # There may be no rows.
        longest = tf.reduce_max(lengths)
        message = (
            f"Row {{}} has {{}} tokens, and the limit is {self.max_tokens:,}. Split it, or export "
            "with a larger --max-tokens or with --truncate."
        )
        return provided(longest <= self.max_tokens, value, message, tf.argmax(lengths), longest)

    def width(self, lengths: tf.Tensor, given: tf.Tensor | None = None) -> tf.Tensor:
        """How many positions to keep of each row: the longest's, or those `given`. All checked."""
        width = tf.reduce_max(tf.pad(lengths, [[0, 1]])) if given is None else given
        width = tf.cast(tf.minimum(width, self.max_tokens), tf.int32)
        width = width if self.truncate else self.short(width, lengths)
        return self.sized(width, tf.size(lengths), width)
