"""A linear-chain conditional random field: tags that depend on the tag before.

`scores` are `[B, T, K]`, and `transitions[i, j]` is the score of tag j after tag i.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from elmo_tasks.models.layers import IMPOSSIBLE


def log_likelihood(
    scores: tf.Tensor, transitions: tf.Tensor, tags: tf.Tensor, mask: tf.Tensor
) -> tf.Tensor:
    """Of each row's tags, against all the sequences that it could have had."""
    real = tf.cast(mask, tf.float32)
    moves = tf.gather_nd(transitions, tf.stack([tags[:, :-1], tags[:, 1:]], axis=-1))
    own = tf.reduce_sum(scores * tf.one_hot(tags, scores.shape[-1]), axis=-1)
    gold = tf.reduce_sum(own * real, axis=1) + tf.reduce_sum(moves * real[:, 1:], axis=1)

    factors = tf.exp(transitions)

    def add_token(totals: tf.Tensor, own: tf.Tensor) -> tf.Tensor:
        peak = tf.stop_gradient(tf.reduce_max(totals, axis=1, keepdims=True))
        return tf.math.log(tf.exp(totals - peak) @ factors) + peak + own

    # The roll leaves a spare last step, as `tf.scan` cannot run on none. It and padding do no harm:
    # each row's total is taken at its own last token.
    later = tf.scan(add_token, tf.roll(tf.transpose(scores, [1, 0, 2]), -1, 0), scores[:, 0])
    totals = tf.concat([scores[:, :1], tf.transpose(later, [1, 0, 2])], axis=1)
    last = tf.maximum(tf.math.count_nonzero(mask, axis=1) - 1, 0)
    return gold - tf.reduce_logsumexp(tf.gather(totals, last, batch_dims=1), axis=-1) * real[:, 0]


def best_tags(
    scores: tf.Tensor, transitions: tf.Tensor, mask: tf.Tensor, labels: Sequence[str]
) -> tf.Tensor:
    """The Viterbi path, `[B, T]`, in which `I-X` only ever follows `B-X` or `I-X`."""
    may_begin, may_follow = iob2_rules(labels)
    stay = tf.zeros_like(scores[:, 0], tf.int32) + tf.range(len(labels))

    def add_token(best: tuple[tf.Tensor, tf.Tensor], token: tuple[tf.Tensor, ...]) -> tuple:
        own, real, is_first = token
        moves = tf.where(is_first, may_begin[:, None], tf.transpose(transitions) + may_follow.T)
        paths = best[0][:, None, :] + moves  # [B, tag, tag before]
        return (
            tf.where(real, tf.reduce_max(paths, axis=-1) + own, best[0]),
            tf.where(real, tf.argmax(paths, axis=-1, output_type=tf.int32), stay),
        )

    is_first = tf.range(tf.shape(scores)[1]) == 0
    steps = tf.transpose(scores, [1, 0, 2]), tf.transpose(mask)[:, :, None], is_first
    totals, before = tf.scan(add_token, steps, (tf.zeros_like(scores[:, 0]), stay))
    last = tf.argmax(totals[-1], axis=-1, output_type=tf.int32)
    earlier = tf.scan(
        lambda tag, pointers: tf.gather(pointers, tag, batch_dims=1), before, last, reverse=True
    )
    return tf.transpose(tf.concat([earlier[1:], last[None]], axis=0))


def iob2_rules(labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Log-scores of beginning with each tag, `[K]`, and of each pair of tags, `[K, K]`."""
    known = set(labels)
    inside = np.array([tag.startswith("I-") and f"B-{tag[2:]}" in known for tag in labels])
    kinds = np.array([tag[2:] if tag.startswith(("B-", "I-")) else "" for tag in labels])
    broken = inside & (kinds[:, None] != kinds)
    return inside * np.float32(IMPOSSIBLE), broken * np.float32(IMPOSSIBLE)
