"""The spans that a CRF's best tags mark, and how sure it is of each.

A span's probability is that of all the tag sequences in which it has this label and these ends:

    p(y_first) * p(y_first+1 | y_first) * ... * p(y_last | y_last-1) * p(no I- tag follows | y_last)
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from elmo_tasks.models.crf import iob2_rules


def best_spans(
    scores: tf.Tensor, transitions: tf.Tensor, mask: tf.Tensor, tags: tf.Tensor, labels: list[str]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each span's number of tokens and its probability, at its first token in `[B, T]` zeros."""
    kinds = np.array([tag[2:] if tag.startswith(("B-", "I-")) else "" for tag in labels])
    if not any(kinds):
        return tf.zeros_like(tags), tf.zeros_like(tags, tf.float32)
    is_inside = np.array([tag.startswith("I-") for tag in labels])
    goes_on = is_inside & (kinds[:, None] == kinds)  # [tag, next tag]
    inside = mask & tf.gather(kinds != "", tags)
    extends = tf.gather_nd(goes_on, tf.stack([tags, _next(tags)], axis=-1)) & _next(mask)
    opens = inside & ~_previous(extends)

    marginals, following = _chain(scores, transitions, mask, tags, labels)
    first = tf.gather(marginals, tags, batch_dims=2)
    ends = 1 - tf.reduce_sum(following * tf.gather(goes_on.astype(np.float64), tags), axis=-1)
    onward = tf.where(extends, tf.gather(following, _next(tags), batch_dims=2), ends)
    factors = tf.where(opens, first * onward, onward)

    places = tf.where(opens)
    span_of_token = tf.cumsum(tf.cast(opens[inside], tf.int32)) - 1
    sizes = tf.math.segment_sum(tf.ones_like(span_of_token), span_of_token)
    products = tf.cast(tf.math.segment_prod(factors[inside], span_of_token), tf.float32)
    shape = tf.shape(tags, tf.int64)
    return tf.scatter_nd(places, sizes, shape), tf.scatter_nd(places, tf.nn.relu(products), shape)


def _chain(
    scores: tf.Tensor,
    transitions: tf.Tensor,
    mask: tf.Tensor,
    tags: tf.Tensor,
    labels: Sequence[str],
) -> tuple[tf.Tensor, tf.Tensor]:
    """Forward and backward: each tag's probability, and each next tag's after the one in `tags`.

    Both are `[B, T, K]`, and count only the sequences that `best_tags` may choose.
    """
    may_begin, may_follow = iob2_rules(labels)
    moves = tf.exp(tf.cast(transitions + may_follow, tf.float64))
    own = tf.nn.softmax(tf.cast(scores, tf.float64)) * tf.cast(mask, tf.float64)[:, :, None]
    steps = tf.transpose(own, [1, 0, 2])

    def back(later: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        rest = tf.where(step[1], tf.matmul(later, moves, transpose_b=True), 1)
        return _shares(step[0] * rest)

    # How well each tag fits its token and all after it; and how well it fits all before it.
    from_here = tf.scan(
        back, (steps, tf.transpose(_next(mask))[:, :, None]), steps[0], reverse=True
    )
    start = tf.ones_like(steps[0]) * np.exp(may_begin, dtype=np.float64)
    after = tf.scan(lambda before, step: _shares(before * step) @ moves, steps, start)
    marginals = _shares(tf.concat([start[None], after[:-1]], axis=0) * from_here)
    following = _shares(tf.gather(moves, tags) * _next(tf.transpose(from_here, [1, 0, 2])))
    return tf.transpose(marginals, [1, 0, 2]), following


def _shares(weights: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights, axis=-1, keepdims=True))


def _next(rows: tf.Tensor) -> tf.Tensor:
    return tf.concat([rows[:, 1:], tf.zeros_like(rows[:, :1])], axis=1)


def _previous(rows: tf.Tensor) -> tf.Tensor:
    return tf.concat([tf.zeros_like(rows[:, :1]), rows[:, :-1]], axis=1)
