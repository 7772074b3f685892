"""Sentiment, or any labels: the biattentive classification network (McCann et al. 2017)."""

from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from elmo_tasks.examples import Labelled
from elmo_tasks.kinds import Classification
from elmo_tasks.models.layers import BiLSTM, attend, compared, max_pooled, mean_pooled
from elmo_tasks.models.one_label import OneLabelModel
from elmo_tasks.models.task_model import Batch, Featurizer, Outputs


class BiattentiveClassifier(Classification, OneLabelModel):
    sample = Labelled(["a"])
    json_fields: ClassVar = OneLabelModel.json_fields | {"tokens": list}

    def add_layers(self, units: int, dropout: float, labels: int) -> None:
        self.narrow = keras.layers.Dense(2 * units, "relu")
        self.integrator = BiLSTM(units, dropout)
        self.salience = keras.layers.Dense(1, use_bias=False)
        self.dropout = keras.layers.Dropout(dropout)
        self.hidden = keras.layers.Dense(2 * units, "relu")
        self.logits = keras.layers.Dense(labels)

    def call(self, batch: Batch, training: bool = False) -> Outputs:
        states, mask = self.encoder(batch["text"], training=training)
        # With one text, biattention is between the text and itself.
        context = attend(tf.matmul(states, states, transpose_b=True), states, mask)
        states = self.narrow(tf.concat(compared(states, context), axis=-1))
        states = self.integrator(states, mask=mask, training=training)
        pooled = [
            max_pooled(states, mask),
            -max_pooled(-states, mask),
            mean_pooled(states, mask),
            attend(self.salience(states)[:, None, :, 0], states, mask)[:, 0],
        ]
        features = self.hidden(self.dropout(tf.concat(pooled, axis=-1), training=training))
        return {"logits": self.logits(features), "features": features}

    def batch(self, examples: list[Labelled], featurize: Featurizer) -> Batch:
        return {
            "text": featurize([example.tokens for example in examples]),
            "labels": np.array(self.label_ids([example.label for example in examples])),
        }
