"""Named entities, or any tags: two BiLSTMs and a CRF (Lample et al. 2016).

With `--elmo top --elmo-at output` it is TagLM (Peters et al. 2017).
"""

from typing import Any, ClassVar

import keras
import tensorflow as tf

from elmo_tasks import metrics
from elmo_tasks.examples import Tagged
from elmo_tasks.kinds import Tagging
from elmo_tasks.models import crf
from elmo_tasks.models.entities import best_spans
from elmo_tasks.models.layers import BiLSTM
from elmo_tasks.models.task_model import Batch, Featurizer, Outputs, TaskModel
from elmo_tf.text.padding import padded_rows
from elmo_tf.text.task_records import tagged_record


class Tagger(Tagging, TaskModel):
    drops_encoded = True
    sample = Tagged(["a"])
    json_fields: ClassVar = {"tokens": list, "tags": list, "spans": list}

    def add_layers(self, units: int, dropout: float, labels: int) -> None:
        self.lstm = BiLSTM(units, dropout)
        self.tag_scores = keras.layers.Dense(labels)
        self.transitions = self.add_weight((labels, labels), "zeros", name="transitions")

    def call(self, batch: Batch, training: bool = False) -> Outputs:
        states, mask = self.encoder(batch["text"], training=training)
        states = self.lstm(states, mask=mask, training=training)
        return {"scores": self.tag_scores(states), "mask": mask}

    def objective(self, batch: Batch, outputs: Outputs) -> tf.Tensor:
        scores, mask = outputs["scores"], outputs["mask"]
        return -tf.reduce_mean(crf.log_likelihood(scores, self.transitions, batch["tags"], mask))

    def decode(self, outputs: Outputs) -> Outputs:
        labels, mask = self.lexicon.labels, outputs["mask"]
        tags = crf.best_tags(outputs["scores"], self.transitions, mask, labels)
        lengths, probabilities = best_spans(outputs["scores"], self.transitions, mask, tags, labels)
        spans = {"span_lengths": lengths, "span_probabilities": probabilities}
        return {"tags": tf.where(mask, tf.gather(labels, tags), ""), **spans}

    def batch(self, examples: list[Tagged], featurize: Featurizer) -> Batch:
        text = featurize([example.tokens for example in examples])
        tags = [self.label_ids(example.tags or []) for example in examples]
        return {"text": text, "tags": padded_rows(tags, 0, text.tokens.shape[1])}

    def predictions(self, examples: list[Tagged], decoded: Outputs) -> list[Tagged]:
        rows = zip(examples, decoded["tags"], decoded["span_probabilities"].tolist(), strict=True)
        return [
            example._replace(
                tags=[tag.decode() for tag in tags[: len(example.tokens)]], probabilities=shares
            )
            for example, tags, shares in rows
        ]

    @staticmethod
    def score(gold: list[Any], predicted: list[Any]) -> dict[str, float]:
        return metrics.tagging([one.tags for one in gold], [one.tags for one in predicted])

    @staticmethod
    def class_scores(gold: list[Any], predicted: list[Any]) -> dict[str, Any]:
        return metrics.by_tag([one.tags for one in gold], [one.tags for one in predicted])

    def as_json(self, prediction: Tagged) -> dict[str, Any]:
        tokens, tags, text, probabilities = prediction
        return tagged_record(text, tokens, tags or [], probabilities)
