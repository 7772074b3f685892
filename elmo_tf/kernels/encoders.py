"""Token encoders, with little work spent on the fill that follows a word's characters."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from elmo_tf.layers import CharCNN, CharLSTM, EncoderPair, ManyLangsCNN, WordTable
from elmo_tf.layers.char_cnn import ACTIVATIONS, highways_and_projection
from elmo_tf.layers.characters import spelling_lengths

WORDS_PER_GROUP = 128


def encode(encoder: keras.layers.Layer, ids: tf.Tensor) -> tf.Tensor:
    """What `encoder(ids)` gives for N words. None of them may be padding."""
    if width := encoder.max_characters:
        ids = tf.ensure_shape(ids, [None, width])
    kernel = ENCODERS.get(type(encoder))
    return kernel(encoder, ids) if kernel else encoder(ids)


def _char_cnn(encoder: CharCNN, ids: tf.Tensor) -> tf.Tensor:
    table, dtype = tf.pad(encoder.embeddings, [[1, 0], [0, 0]]), encoder.compute_dtype
    biases = tf.cast(tf.concat(encoder.biases, axis=0), dtype)
    features = _strongest_responses(ids, encoder.fill_id, table, encoder.kernels, dtype) + biases
    return highways_and_projection(encoder, ACTIVATIONS[encoder.activation](features))


ENCODERS: dict[type, Callable[[Any, tf.Tensor], tf.Tensor]] = {
    CharCNN: _char_cnn,
    CharLSTM: lambda lstm, ids: _bucketed(
        lambda words, _: lstm(words), ids, lstm.fill_id, lstm.projection_dim, lstm.compute_dtype
    ),
    ManyLangsCNN: lambda many, ids: many.project(ids[:, 0], encode(many.cnn, ids[:, 1:])),
    WordTable: lambda table, ids: table(ids),
    EncoderPair: lambda pair, ids: tf.concat(
        [encode(pair.forward_encoder, ids), encode(pair.backward_encoder, ids)], axis=-1
    ),
}


def _strongest_responses(
    words: tf.Tensor, fill_id: int, embeddings: tf.Tensor, kernels: Sequence[tf.Tensor], dtype: str
) -> tf.Tensor:
    """Convolves, and takes the maximum over positions.

    Args:
        words: `[N, characters]` ids.
        fill_id: The id that follows a word's end.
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

    return _bucketed(convolve, words, fill_id, features, dtype)


def _bucketed(
    encode_group: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    words: tf.Tensor,
    fill_id: int,
    features: int,
    dtype: str,
) -> tf.Tensor:
    """Maps `[N, characters]` ids to `[N, features]` with `encode_group(group, its longest length)`.

    Words are bucketed by length, so that short ones do not pay for long ones.
    """
    lengths = spelling_lengths(words, fill_id)
    order = tf.argsort(lengths)
    groups = tf.maximum(1, -(-tf.size(order) // WORDS_PER_GROUP))

    def add_group(index: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        members = order[index * WORDS_PER_GROUP : (index + 1) * WORDS_PER_GROUP]
        longest = tf.maximum(0, tf.reduce_max(tf.gather(lengths, members)))
        return index + 1, done.write(index, encode_group(tf.gather(words, members), longest))

    done = tf.TensorArray(dtype, groups, element_shape=[None, features], infer_shape=False)
    _, done = tf.while_loop(
        lambda index, _: index < groups, add_group, (0, done), parallel_iterations=2
    )
    return tf.gather(done.concat(), tf.math.invert_permutation(order))
