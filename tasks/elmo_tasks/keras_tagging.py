"""What a user's own Keras tagger needs, and Keras lacks: a CRF, its loss, and F1 over spans.

Shapes: B sentences, T tokens, K tags.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from elmo_tasks.models import crf
from elmo_tf.errors import InputError, check_count
from elmo_tf.layers.base import Layer

_NO_MASK = (
    "A CRF must know where sentences end, but its input has no mask: LSTM and Bidirectional do not "
    "pass theirs on. Call it with mask=elmo.compute_mask(text), or put keras.layers.Masking() "
    "right after the Bidirectional."
)
_NOT_FROM_CRF = (
    "CRFLoss needs the output of a CRF layer as it is. Make that layer the model's last, and "
    "compute the loss in the same tf.function as the model."
)
_OPENING, _CLOSING = ("B-", "S-", "U-"), ("E-", "L-", "S-", "U-")


@keras.saving.register_keras_serializable(package="elmo_tf")
class CRF(Layer):
    """Maps masked `[B, T, features]` to the best sequence of tags, one-hot: float32 `[B, T, K]`.

    It takes the place of a tagger's last `Dense`, and trains with `CRFLoss`. Padding gives zeros.

    Args:
        tags: Their names, in the order of their ids, or only their number. With names, `I-X` is
            only ever chosen after `B-X` or `I-X`.
    """

    def __init__(self, tags: Sequence[str] | int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if hasattr(tags, "__len__"):
            self.tags: list[str] | int = _checked_names(tags)
        else:
            check_count("tags", tags)
            self.tags = int(tags)
        self._names = [""] * self.tags if isinstance(self.tags, int) else list(self.tags)
        self.input_spec = keras.InputSpec(ndim=3)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        count, exact = len(self._names), {"dtype": "float32", "autocast": False}
        self.kernel = self.add_weight((input_shape[-1], count), name="kernel", **exact)
        self.bias = self.add_weight((count,), "zeros", name="bias", **exact)
        self.transitions = self.add_weight((count, count), "zeros", name="transitions", **exact)

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        if mask is None:
            raise InputError(_NO_MASK)
        mask, transitions = tf.cast(mask, tf.bool), tf.convert_to_tensor(self.transitions.value)
        scores = tf.einsum("btf,fk->btk", tf.cast(inputs, tf.float32), self.kernel) + self.bias
        real, packed = _packed(mask, mask, tf.stop_gradient(scores))
        best = crf.best_tags(packed, tf.stop_gradient(transitions), real, self._names)
        places = tf.cumsum(tf.cast(mask, tf.int32), axis=1, exclusive=True)
        best = tf.where(mask, tf.gather(best, places, batch_dims=1), -1)
        # Any other loss would train nothing.
        guard = tf.raw_ops.PreventGradient(input=scores, message="Train a CRF with CRFLoss().")
        outputs = tf.where(mask[..., None], tf.one_hot(best, len(self._names)) + 0 * guard, 0.0)
        outputs.crf = scores, transitions, mask  # As Keras's softmax hands its logits to a loss.
        return outputs

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (*input_shape[:2], len(self._names))

    def compute_output_spec(self, inputs: Any, mask: Any = None) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), "float32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tags": self.tags}


@keras.saving.register_keras_serializable(package="elmo_tf")
class CRFLoss(keras.losses.Loss):
    """Minus the log-likelihood of the true tags under a `CRF`, per real token.

    The true tags are ids `[B, T]`, padded with anything or ragged, or one-hot.
    """

    def __init__(self, name: str = "crf_loss", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs | {"dtype": "float32"})

    def call(self, y_true: Any, y_pred: tf.Tensor) -> tf.Tensor:
        if not hasattr(y_pred, "crf"):
            # Under a strategy, Keras first tries a loss on placeholders.
            if tf.is_symbolic_tensor(y_pred) and y_pred.graph.name.startswith("scratch_graph"):
                return y_pred[..., 0]
            raise InputError(_NOT_FROM_CRF)
        scores, transitions, mask = y_pred.crf
        real, scores, tags = _packed(mask, mask, scores, tf.where(mask, _ids(y_true, mask), 0))
        losses = -crf.log_likelihood(scores, transitions, tags, real)
        # Keras masks and weights a loss by token, so each takes a share of its sentence's.
        shares = tf.cast(mask, tf.float32)
        return losses[:, None] * tf.math.divide_no_nan(shares, tf.reduce_sum(shares, 1, True))


@keras.saving.register_keras_serializable(package="elmo_tf")
class SpanF1(keras.metrics.Metric):
    """F1 over whole spans, from 0 to 1, as seqscore counts it with conlleval's repairs.

    Predictions and true tags are ids `[B, T]`, or scores `[B, T, K]`. Padding is what is masked,
    has a weight of 0, has an id below 0 or has scores that are all 0.

    Args:
        tags: Their names, in the order of their ids, in the scheme IOB1, IOB2, BIOES or BILOU.
    """

    def __init__(self, tags: Sequence[str], name: str = "span_f1", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.tags = _checked_names(tags)
        kinds = [t[2:] if t.startswith(("I-", *_OPENING, *_CLOSING)) else "" for t in self.tags]
        if not any(kinds):
            raise InputError(f"SpanF1 needs tags such as B-PER and I-PER, not {self.tags!r:.60}.")
        self._kinds = [["", *kinds].index(kind) for kind in kinds]  # 0 is outside any span.
        self._direction = "up"  # For EarlyStopping and ModelCheckpoint.
        self.counts = self.add_variable((2,), "zeros", "float32", name="counts")

    def update_state(self, y_true: Any, y_pred: tf.Tensor, sample_weight: Any = None) -> None:
        mask = getattr(y_pred, "_keras_mask", None)
        predicted = _ids(y_pred)
        gold, weights = _ids(y_true, predicted), tf.ones_like(predicted, tf.float32)
        for given in (each for each in (mask, sample_weight) if each is not None):
            given = tf.cast(_dense(given), tf.float32)
            weights *= given[:, None] if len(given.shape) == 1 else given
        is_real = (weights > 0) & (gold >= 0) & (predicted >= 0)
        weights, gold, predicted = _packed(is_real, weights, gold, predicted)
        wanted, found = (self._marks(tf.where(weights > 0, ids, -1)) for ids in (gold, predicted))

        # A true span was found if all its tokens have the same marks. It counts at its last.
        kinds, begins, ends = tf.unstack(wanted, axis=-1)
        span = tf.reshape(tf.cumsum(tf.reshape(begins, [-1])), tf.shape(begins))
        differs = tf.cast(tf.reduce_any(wanted != found, axis=-1), tf.int32) * kinds
        faults = tf.gather(tf.math.unsorted_segment_sum(differs, span, tf.size(span) + 1), span)
        counts = tf.stack([tf.where(faults == 0, 2 * ends, 0), ends + found[..., 2]])
        self.counts.assign_add(tf.reduce_sum(tf.cast(counts, tf.float32) * weights, [1, 2]))

    def _marks(self, ids: tf.Tensor) -> tf.Tensor:
        """`[B, T, 3]`: each token's kind of span, and whether it begins and ends one."""
        facts = [
            (kind, int(tag.startswith(_OPENING)), int(tag.startswith(_CLOSING)))
            for kind, tag in zip(self._kinds, self.tags, strict=True)
        ]
        rows = tf.gather([(0, 0, 0), *facts], tf.pad(ids + 1, [[0, 0], [1, 1]]))
        kinds, opens, closes = tf.unstack(rows, axis=-1)
        is_cut = (kinds[:, :-1] != kinds[:, 1:]) | (closes[:, :-1] + opens[:, 1:] > 0)
        cuts, kinds = tf.cast(is_cut, tf.int32), kinds[:, 1:-1]
        return tf.stack([kinds, cuts[:, :-1] * tf.sign(kinds), cuts[:, 1:] * tf.sign(kinds)], -1)

    def result(self) -> tf.Tensor:
        return tf.math.divide_no_nan(*tf.unstack(self.counts.value))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tags": self.tags}


def _checked_names(tags: Any) -> list[str]:
    names = [] if isinstance(tags, str | int | set | dict) else list(tags)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(
            f"tags must be a list of names in the order of their ids, not {tags!r:.60}."
        )
    return [str(name) for name in names]


def _dense(values: Any) -> tf.Tensor:
    is_ragged = isinstance(values, tf.RaggedTensor)
    return values.to_tensor() if is_ragged else tf.convert_to_tensor(values)


def _ids(tags: Any, like: tf.Tensor | None = None) -> tf.Tensor:
    """`[B, T]`, from ids or scores. -1 stands for a ragged row's padding, and for all zeros."""
    if isinstance(tags, tf.RaggedTensor) and len(tags.shape) == 2:
        tags = tf.cast(tags, tf.int32).to_tensor(-1)
    tags = _dense(tags)
    if len(tags.shape) == 3 and tags.shape[2] == 1:
        tags = tags[:, :, 0]
    elif len(tags.shape) == 3:
        tags = tf.where(tf.reduce_any(tags != 0, axis=-1), tf.argmax(tags, axis=-1), -1)
    if like is not None:
        message = "There must be one tag for each token. Give the model tokens, not sentences."
        tf.debugging.assert_equal(tf.shape(tags), tf.shape(like), message)
    return tf.cast(tags, tf.int32)


def _packed(mask: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
    """With each row's real tokens first, then zeros, and a spare step: a scan needs one."""
    places = tf.cumsum(tf.cast(mask, tf.int32), axis=1, exclusive=True)
    width = tf.shape(mask)[1] + 1
    targets = tf.where(mask, tf.range(tf.shape(mask)[0])[:, None] * width + places, -1)

    def packed(tensor: tf.Tensor) -> tf.Tensor:
        values = tf.cast(tensor, tf.int32) if tensor.dtype == tf.bool else tensor
        flat = tf.math.unsorted_segment_sum(values, targets, tf.shape(mask)[0] * width)
        return tf.cast(tf.reshape(flat, [-1, width, *tensor.shape[2:]]), tensor.dtype)

    return [packed(tensor) for tensor in tensors]
