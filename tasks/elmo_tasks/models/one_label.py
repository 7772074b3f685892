"""What the models that give each example one label have in common."""

from typing import Any

import tensorflow as tf

from elmo_tasks import metrics
from elmo_tasks.task_model import Batch, Outputs, TaskModel, cross_entropy


class OneLabelModel(TaskModel):
    """`call` gives `logits`, `[B, K]`, and a batch has `labels`."""

    max_tokens = 10_000
    max_labels = 20_000

    def objective(self, batch: Batch, outputs: Outputs) -> tf.Tensor:
        return tf.reduce_mean(cross_entropy(batch["labels"], outputs["logits"]))

    def decide(self, outputs: Outputs) -> Outputs:
        probabilities = tf.nn.softmax(outputs["logits"])
        return {
            "label": tf.gather(self.lexicon.labels, tf.argmax(probabilities, axis=-1)),
            "probability": tf.reduce_max(probabilities, axis=-1),
        }

    def predictions(self, examples: list[Any], decided: Outputs) -> list[Any]:
        rows = zip(examples, decided["label"], decided["probability"].tolist(), strict=True)
        return [
            example._replace(label=label.decode(), probability=round(probability, 4))
            for example, label, probability in rows
        ]

    @staticmethod
    def labels_in(example: Any) -> list[str]:
        return [example.label]

    @staticmethod
    def score(gold: list[Any], predicted: list[Any]) -> dict[str, float]:
        return metrics.accuracy([one.label for one in gold], [one.label for one in predicted])
