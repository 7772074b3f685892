"""Words go through a reader in groups of like length, so short ones do not pay for long ones."""

from collections.abc import Callable

import tensorflow as tf

from elmo_tf.layers.characters import FILL_ID

WORDS_PER_GROUP = 128


def spelling_lengths(words: tf.Tensor) -> tf.Tensor:
    """How many of each word's ids come before its fill."""
    is_spelling = (words != FILL_ID) & (words != 0)
    return tf.reduce_max(tf.where(is_spelling, tf.range(words.shape[1]) + 1, 0), axis=1)


def in_groups_of_like_length(
    read: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], words: tf.Tensor, features: int, dtype: str
) -> tf.Tensor:
    """Maps `[N, characters]` ids to `[N, features]` with `read(group, its longest length)`."""
    lengths = spelling_lengths(words)
    order = tf.argsort(lengths)
    groups = tf.maximum(1, -(-tf.size(order) // WORDS_PER_GROUP))

    def add_group(index: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        members = order[index * WORDS_PER_GROUP : (index + 1) * WORDS_PER_GROUP]
        longest = tf.maximum(0, tf.reduce_max(tf.gather(lengths, members)))
        return index + 1, done.write(index, read(tf.gather(words, members), longest))

    done = tf.TensorArray(dtype, groups, element_shape=[None, features], infer_shape=False)
    _, done = tf.while_loop(
        lambda index, _: index < groups, add_group, (0, done), parallel_iterations=2
    )
    return tf.gather(done.concat(), tf.math.invert_permutation(order))
