"""The loss of predicting a word, against all words or against a sample (Jean et al. 2015).

Shapes: N predictions, P their size, V words, K negatives.
"""

import math
from typing import NamedTuple

import tensorflow as tf

from elmo_tf.kernels.fusion import fused
from elmo_tf.kernels.host import on_host


class Negatives(NamedTuple):
    ids: tf.Tensor  # [K], distinct
    draws: tf.Tensor  # How many draws it took to find them.


@on_host
def sample_negatives(count: int, vocabulary_size: int, seed: tf.Tensor) -> Negatives:
    """Draws log-uniformly, which is Zipf's law for words sorted by frequency, until `count` differ.

    TensorFlow's own sampler has a random state that no checkpoint holds.
    """

    def draw_more(drawn: tf.Tensor) -> list[tf.Tensor]:
        size = tf.size(drawn)
        fresh_seed = tf.random.experimental.stateless_fold_in(seed, size)
        uniform = tf.random.stateless_uniform([size + 2 * count], fresh_seed, dtype=tf.float64)
        ids = tf.cast(tf.exp(uniform * math.log(vocabulary_size + 1)), tf.int32) - 1
        return [tf.concat([drawn, tf.minimum(ids, vocabulary_size - 1)], axis=0)]

    (drawn,) = tf.while_loop(
        lambda drawn: tf.size(tf.unique(drawn).y) < count,
        draw_more,
        [tf.zeros([0], tf.int32)],
        shape_invariants=[tf.TensorShape([None])],
    )
    distinct, rank = tf.unique(drawn)
    return Negatives(
        tf.ensure_shape(distinct[:count], [count]), tf.where(rank == count - 1)[0, 0] + 1
    )


def log_expected_count(ids: tf.Tensor, negatives: Negatives, vocabulary_size: int) -> tf.Tensor:
    """The log of how often each word would be among negatives that took so many draws."""
    probability = tf.math.log1p(1 / tf.cast(ids + 1, tf.float64)) / math.log(vocabulary_size + 1)
    draws, count = tf.cast(negatives.draws, tf.float64), tf.size(negatives.ids, tf.int64)
    drawn_at_least_once = -tf.math.expm1(draws * tf.math.log1p(-probability))
    # As in TensorFlow's sampler, draws that never repeated count as plain sampling.
    expected = tf.where(negatives.draws == count, draws * probability, drawn_at_least_once)
    return tf.cast(tf.math.log(expected), tf.float32)


def sampled_loss(
    weights: tf.Variable,
    biases: tf.Variable,
    outputs: tf.Tensor,
    targets: tf.Tensor,
    negatives: Negatives,
) -> tf.Tensor:
    """The `[N]` cross-entropies. The gradient touches only the targets' and the negatives' rows."""

    def corrected_biases(ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(biases, ids) - log_expected_count(ids, negatives, weights.shape[0])

    target_products = tf.reduce_sum(tf.cast(outputs, tf.float32) * tf.gather(weights, targets), 1)
    negative_weights = tf.cast(tf.gather(weights, negatives.ids), outputs.dtype)
    return fused(_cross_entropy)(
        target_products + corrected_biases(targets),
        tf.matmul(outputs, negative_weights, transpose_b=True),
        corrected_biases(negatives.ids),
        targets,
        negatives.ids,
    )


def _cross_entropy(
    target_logits: tf.Tensor,  # [N]
    negative_products: tf.Tensor,  # [N, K]
    negative_biases: tf.Tensor,  # [K]
    targets: tf.Tensor,
    negatives: tf.Tensor,
) -> tf.Tensor:
    logits = tf.cast(negative_products, tf.float32) + negative_biases
    logits = tf.where(targets[:, None] == negatives, -1e30, logits)  # A target is no negative.
    return tf.nn.softplus(tf.reduce_logsumexp(logits, axis=1) - target_logits)


def full_loss(
    weights: tf.Variable, biases: tf.Variable, outputs: tf.Tensor, targets: tf.Tensor
) -> tf.Tensor:
    products = tf.matmul(outputs, tf.cast(weights, outputs.dtype), transpose_b=True)
    return tf.nn.sparse_softmax_cross_entropy_with_logits(
        targets, tf.cast(products, tf.float32) + biases
    )
