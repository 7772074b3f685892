"""Question answering: bidirectional attention flow with self-attention (Clark and Gardner 2018).

Shapes: B questions of Q tokens, each with a passage of T.
"""

from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from elmo_tasks import metrics
from elmo_tasks.examples import Question, answered
from elmo_tasks.kinds import Answering
from elmo_tasks.models.layers import BiLSTM, attend, masked
from elmo_tasks.models.task_model import Batch, Featurizer, Outputs, TaskModel, cross_entropy
from elmo_tasks.models.words import lower
from elmo_tf.text.tokenizers import Token

MAX_ANSWER_TOKENS = 17


class Similarity(keras.layers.Layer):
    """`w . [a; b; a * b]` for each pair, without making the `[B, T, Q, features]` tensor."""

    def build(self, first_shape: tuple[Any, ...]) -> None:
        self.kernel = self.add_weight((3, first_shape[-1]), name="kernel")

    def call(self, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        of_first, of_second, of_product = tf.unstack(self.kernel.value)
        pairs = tf.matmul(first, second * of_product + of_first, transpose_b=True)
        return pairs + tf.reduce_sum(second * of_second, axis=-1)[:, None]


class AttentionFlow(Answering, TaskModel):
    sample = Question("", "a", [Token("a", 0, 1)], ["b"])
    json_fields: ClassVar = {"id": str, "answer": str, "start": int, "end": int}

    def add_layers(self, units: int, dropout: float, labels: int) -> None:
        self.narrow = keras.layers.Dense(2 * units)
        self.question_similarity, self.self_similarity = Similarity(), Similarity()
        self.merge_question = keras.layers.Dense(2 * units, "relu")
        self.merge_self = keras.layers.Dense(2 * units, "relu")
        self.self_lstm, self.start_lstm, self.end_lstm = (BiLSTM(units, dropout) for _ in range(3))
        self.start_score, self.end_score = (keras.layers.Dense(1, use_bias=False) for _ in range(2))

    def call(self, batch: Batch, training: bool = False) -> Outputs:
        question, question_mask = self.encoder(batch["question"], training=training)
        passages, masks = self.encoder(batch["passages"], training=training)
        question = self.narrow(question)
        passage, mask, words = (
            tf.gather(part, batch["passage_of_question"])
            for part in (self.narrow(passages), masks, lower(batch["passages"].tokens))
        )

        similarity = self.question_similarity(passage, question)  # [B, T, Q]
        to_question = attend(similarity, question, question_mask)
        relevance = tf.reduce_max(masked(similarity, question_mask[:, None]), axis=-1)
        to_passage = attend(relevance[:, None], passage, mask)
        # Not in the paper's model: a few thousand questions are too few to learn word matching.
        is_asked = tf.reduce_any(words[:, :, None] == lower(batch["question"].tokens)[:, None], -1)
        match = 4 * tf.cast(is_asked & mask, tf.float32)[:, :, None]
        flow = [passage, to_question, passage * to_question, passage * to_passage, match]
        states = self.merge_question(tf.concat(flow, axis=-1))

        context = self.self_lstm(states, mask=mask, training=training)
        others = ~tf.eye(tf.shape(context)[1], dtype=tf.bool)
        to_self = attend(masked(self.self_similarity(context, context), others), context, mask)
        states += self.merge_self(tf.concat([context, to_self, context * to_self], axis=-1))

        starts = self.start_lstm(states, mask=mask, training=training)
        ends = self.end_lstm(states + starts, mask=mask, training=training)
        return {
            "start": masked(self.start_score(starts)[:, :, 0], mask),
            "end": masked(self.end_score(ends)[:, :, 0], mask),
        }

    def objective(self, batch: Batch, outputs: Outputs) -> tf.Tensor:
        start = cross_entropy(batch["span"][:, 0], outputs["start"])
        return tf.reduce_mean(start + cross_entropy(batch["span"][:, 1], outputs["end"]))

    def batch(self, examples: list[Question], featurize: Featurizer) -> Batch:
        passages: dict[tuple[str, ...], int] = {}  # Questions share them.
        numbers = [passages.setdefault(tuple(self.rows(e)[0]), len(passages)) for e in examples]
        return {
            "passages": featurize(list(map(list, passages))),
            "passage_of_question": np.array(numbers),
            "question": featurize([example.question for example in examples]),
            "span": np.array([example.span or (0, 0) for example in examples]),
        }

    def predictions(self, examples: list[Question], decoded: Outputs) -> list[Question]:
        ends = np.pad(decoded["end"], [(0, 0), (0, MAX_ANSWER_TOKENS - 1)], constant_values=-np.inf)
        windows = np.lib.stride_tricks.sliding_window_view(ends, MAX_ANSWER_TOKENS, axis=1)
        best = (decoded["start"][:, :, None] + windows).reshape(len(examples), -1).argmax(axis=1)
        spans = zip(examples, *np.divmod(best, MAX_ANSWER_TOKENS), strict=True)
        return [answered(example, int(first), int(first + more)) for example, first, more in spans]

    @staticmethod
    def score(gold: list[Any], predicted: list[Any]) -> dict[str, float]:
        return metrics.squad([one.answers for one in gold], [one.answers[0] for one in predicted])

    def as_json(self, prediction: Any) -> dict[str, Any]:
        (answer,) = prediction.answers
        start = prediction.passage[prediction.span[0]].start if answer else 0
        return {"id": prediction.id, "answer": answer, "start": start, "end": start + len(answer)}
