"""Textual entailment: the enhanced sequential inference model (Chen et al. 2017)."""

from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from elmo_tasks.examples import Pair
from elmo_tasks.kinds import Entailment
from elmo_tasks.models.layers import BiLSTM, attend, compared, max_pooled, mean_pooled
from elmo_tasks.models.one_label import OneLabelModel
from elmo_tasks.models.task_model import Batch, Featurizer, Outputs
from elmo_tasks.models.words import Encoded


class ESIM(Entailment, OneLabelModel):
    sample = Pair(["a"], ["b"])
    json_fields: ClassVar = OneLabelModel.json_fields | {"premise": list, "hypothesis": list}

    def add_layers(self, units: int, dropout: float, labels: int) -> None:
        self.narrow = keras.layers.Dense(units, "relu")
        self.composer = BiLSTM(units, dropout)
        self.dropout = keras.layers.Dropout(dropout)
        self.hidden = keras.layers.Dense(units, "tanh")
        self.logits = keras.layers.Dense(labels)

    def call(self, batch: Batch, training: bool = False) -> Outputs:
        premise = self.encoder(batch["premise"], training=training)
        hypothesis = self.encoder(batch["hypothesis"], training=training)
        pooled = [
            *self._infer(premise, hypothesis, training),
            *self._infer(hypothesis, premise, training),
        ]
        features = self.dropout(tf.concat(pooled, axis=-1), training=training)
        return {"logits": self.logits(self.hidden(features))}

    def _infer(self, own: Encoded, other: Encoded, training: bool) -> list[tf.Tensor]:
        """Compares each word with those of the other sentence that it aligns to."""
        alignment = tf.matmul(own.states, other.states, transpose_b=True)
        aligned = attend(alignment, other.states, other.mask)
        states = self.narrow(tf.concat([aligned, *compared(own.states, aligned)], axis=-1))
        states = self.composer(states, mask=own.mask, training=training)
        return [mean_pooled(states, own.mask), max_pooled(states, own.mask)]

    def batch(self, examples: list[Pair], featurize: Featurizer) -> Batch:
        return {
            "premise": featurize([example.premise for example in examples]),
            "hypothesis": featurize([example.hypothesis for example in examples]),
            "labels": np.array(self.label_ids([example.label for example in examples])),
        }
