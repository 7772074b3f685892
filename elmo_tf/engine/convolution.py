"""Each filter's strongest response in each word, with little work spent on the fill."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from elmo_tf.engine.word_groups import in_groups_of_like_length


def strongest_responses(
    words: tf.Tensor, embeddings: tf.Tensor, kernels: Sequence[tf.Tensor], dtype: str
) -> tf.Tensor:
    """Convolves, and takes the maximum over positions.

    Args:
        words: `[N, characters]` ids.
        embeddings: `[ids, E]`.
        kernels: Each `[width, E, count]`.

    Returns:
        `[N, the sum of the counts]`.
    """
    characters = words.shape[1]
    # Padded with zeros to one width, all filters make a single matrix.
    widest = max(kernel.shape[0] for kernel in kernels)
    padded = [tf.pad(kernel, [[0, widest - kernel.shape[0]], [0, 0], [0, 0]]) for kernel in kernels]
    last_position = [characters - k.shape[0] for k in kernels for _ in range(k.shape[2])]
    features = len(last_position)
    matrix = tf.cast(tf.reshape(tf.concat(padded, axis=-1), [-1, features]), dtype)

    def convolve(group: tf.Tensor, longest: tf.Tensor) -> tf.Tensor:
        # Windows past the longest word hold only fill, so the first stands for them all.
        positions = tf.range(tf.minimum(longest + 1, characters))[:, None]
        places = tf.minimum(positions + tf.range(widest), characters - 1)
        windows = tf.transpose(tf.gather(group, places, axis=1), [1, 0, 2])
        embedded = tf.cast(tf.gather(embeddings, windows), dtype)  # [positions, words, widest, E]
        responses = tf.reshape(embedded, [-1, matrix.shape[0]]) @ matrix
        responses = tf.reshape(responses, [tf.size(positions), -1, features])
        # A filter does not count where it would hang over the token's end.
        overhang = tf.cast(tf.where(positions > last_position, -np.inf, 0.0), dtype)
        return tf.reduce_max(responses + overhang[:, None], axis=0)

    return in_groups_of_like_length(convolve, words, features, dtype)
