"""What the models that give each example one label have in common."""

from typing import Any, ClassVar

import tensorflow as tf

from elmo_tasks import metrics
from elmo_tasks.models.task_model import Batch, Outputs, TaskModel, cross_entropy
from elmo_tf.text.task_records import label_fields


class OneLabelModel(TaskModel):
    """`call` gives `logits`, `[B, K]`, and a batch has `labels`."""

    json_fields: ClassVar = {"label": str, "probability": float, "probabilities": dict}

    def objective(self, batch: Batch, outputs: Outputs) -> tf.Tensor:
        return tf.reduce_mean(cross_entropy(batch["labels"], outputs["logits"]))

    def decode(self, outputs: Outputs) -> Outputs:
        probabilities = tf.nn.softmax(outputs["logits"])
        return {
            "label": tf.gather(self.lexicon.labels, tf.argmax(probabilities, axis=-1)),
            "probability": tf.reduce_max(probabilities, axis=-1),
            "probabilities": probabilities,
        }

    def predictions(self, examples: list[Any], decoded: Outputs) -> list[Any]:
        """An empty text gets no label, as it would be only the model's bias."""
        rows = zip(examples, decoded["label"], decoded["probabilities"], strict=True)
        return [
            example._replace(label=label.decode(), probabilities=probabilities)
            if all(self.rows(example))
            else example._replace(label=None)
            for example, label, probabilities in rows
        ]

    @staticmethod
    def score(gold: list[Any], predicted: list[Any]) -> dict[str, float]:
        return metrics.accuracy([one.label for one in gold], [one.label for one in predicted])

    @staticmethod
    def class_scores(gold: list[Any], predicted: list[Any]) -> dict[str, Any]:
        return metrics.by_label([one.label for one in gold], [one.label for one in predicted])

    def as_json(self, prediction: Any) -> dict[str, Any]:
        fields = prediction._asdict()
        fields |= label_fields(prediction.label, self.lexicon.labels, prediction.probabilities)
        return {name: fields[name] for name in self.json_fields}
