"""Semantic roles: a deep BiLSTM tagger with a predicate marker (He et al. 2017).

The lowest BiLSTM runs on a sentence once, and finds its predicates where they are not given. The
higher ones run again for each predicate. Shapes: F such frames in the batch.
"""

from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from elmo_tasks import metrics
from elmo_tasks.examples import Propositions
from elmo_tasks.kinds import SemanticRoles
from elmo_tasks.models import crf
from elmo_tasks.models.layers import BiLSTM
from elmo_tasks.models.task_model import Batch, Featurizer, Outputs, TaskModel, cross_entropy
from elmo_tf.text.iob import spans_as_json
from elmo_tf.text.padding import padded_rows

LAYERS_PER_FRAME = 2
MARKED_DISTANCE = 8  # The marker tells how far the predicate is, up to this.
NOT_GIVEN = -1


class RoleLabeller(SemanticRoles, TaskModel):
    sample = Propositions(["a"])
    json_fields: ClassVar = {"tokens": list, "frames": list}

    def add_layers(self, units: int, dropout: float, labels: int) -> None:
        self.predicate_score = keras.layers.Dense(1)
        self.as_word, self.as_predicate = (keras.layers.Dense(2 * units) for _ in range(2))
        self.marker = keras.layers.Embedding(2 * MARKED_DISTANCE + 1, 2 * units, "lecun_normal")
        self.lstms = [BiLSTM(units, dropout) for _ in range(LAYERS_PER_FRAME)]
        self.tag_scores = keras.layers.Dense(labels)

    def call(self, batch: Batch, training: bool = False) -> Outputs:
        words, word_mask = self.encoder(batch["text"], training=training)
        predicate_scores, given = self.predicate_score(words)[:, :, 0], batch["is_predicate"]
        is_predicate = tf.where(given == NOT_GIVEN, predicate_scores > 0, given > 0) & word_mask
        # Each is a sentence and a position. The LSTM needs a row, so a spare one comes last.
        frames = tf.concat([tf.where(is_predicate), [[0, 0]]], axis=0)

        mask = tf.gather(word_mask, frames[:, 0])  # [F, T]
        distances = tf.range(tf.shape(mask, tf.int64)[1]) - frames[:, 1:]
        markers = tf.clip_by_value(distances + MARKED_DISTANCE, 0, 2 * MARKED_DISTANCE)
        states = tf.gather(self.as_word(words), frames[:, 0]) + self.marker(markers)
        states += self.as_predicate(tf.gather_nd(words, frames))[:, None]
        for lstm in self.lstms:
            states += lstm(states, mask=mask, training=training)
        return {
            "predicate_scores": predicate_scores,
            "word_mask": word_mask,
            "frames": frames,
            "scores": self.tag_scores(states),
            "mask": mask,
        }

    def objective(self, batch: Batch, outputs: Outputs) -> tf.Tensor:
        roles = cross_entropy(batch["tags"], outputs["scores"])
        predicates = tf.nn.sigmoid_cross_entropy_with_logits(
            tf.cast(batch["is_predicate"], tf.float32), outputs["predicate_scores"]
        )
        total = tf.reduce_sum(tf.where(outputs["mask"], roles, 0.0)[:-1])
        total += tf.reduce_sum(tf.where(outputs["word_mask"], predicates, 0.0))
        return total / tf.math.count_nonzero(outputs["word_mask"], dtype=tf.float32)

    def decode(self, outputs: Outputs) -> Outputs:
        """The likeliest tags that make whole spans."""
        labels = self.lexicon.labels
        free = tf.zeros([len(labels)] * 2)
        tags = crf.best_tags(outputs["scores"], free, outputs["mask"], labels)
        return {"frames": outputs["frames"][:-1], "tags": tags[:-1]}

    def batch(self, examples: list[Propositions], featurize: Featurizer) -> Batch:
        text = featurize([example.tokens for example in examples])
        is_predicate, tags = np.zeros(text.tokens.shape, np.int32), []
        for row, example in zip(is_predicate, examples, strict=True):
            row[:] = NOT_GIVEN if example.roles is None else 0
            for position, roles in sorted((example.roles or {}).items()):
                row[position] = 1
                tags.append(self.label_ids(roles))
        padded = padded_rows([*tags, []], 0, is_predicate.shape[1])
        return {"text": text, "is_predicate": is_predicate, "tags": padded}

    def predictions(self, examples: list[Propositions], decoded: Outputs) -> list[Propositions]:
        roles: list[dict[int, list[str]]] = [{} for _ in examples]
        for (row, position), tags in zip(decoded["frames"].tolist(), decoded["tags"], strict=True):
            length = len(examples[row].tokens)
            roles[row][position] = [self.lexicon.labels[tag] for tag in tags[:length]]
        return [Propositions(e.tokens, own) for e, own in zip(examples, roles, strict=True)]

    @staticmethod
    def score(gold: list[Any], predicted: list[Any]) -> dict[str, float]:
        return metrics.srl(_frames(gold), _frames(predicted))

    @staticmethod
    def class_scores(gold: list[Any], predicted: list[Any]) -> dict[str, Any]:
        return metrics.by_role(_frames(gold), _frames(predicted))

    def as_json(self, prediction: Any) -> dict[str, Any]:
        tokens = prediction.tokens
        frames = [
            {"predicate": at, "text": tokens[at], "arguments": _arguments(tokens, tags)}
            for at, tags in prediction.roles.items()
        ]
        return {"tokens": tokens, "frames": frames}


def _frames(examples: list[Any]) -> list[list[str]]:
    return [tags for example in examples for _, tags in sorted(example.roles.items())]


def _arguments(tokens: list[str], tags: list[str]) -> list[dict[str, Any]]:
    return [span for span in spans_as_json(tokens, tags) if span["label"] != "V"]
