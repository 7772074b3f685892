"""What the training loop, and `evaluate` and `predict`, need of a task's model."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

import elmo_tf
from elmo_tasks.kinds import Kind
from elmo_tasks.models.words import Text, WordEncoder
from elmo_tasks.settings import Lexicon, Settings

Batch = dict[str, Any]
Outputs = dict[str, Any]
# Pads rows of tokens, and adds their cached layers.
Featurizer = Callable[[Sequence[list[str]]], Text]


class TaskModel(Kind, keras.Model):
    """`call` maps a batch to scores. A prediction is an example with the model's labels."""

    drops_encoded: ClassVar[bool] = False  # Whether dropout follows the encoder, so it needs none.
    sample: ClassVar[Any]  # Any example, from which the layers learn their sizes.
    json_fields: ClassVar[dict[str, type]]  # What `as_json` gives, in a table's order.

    def __init__(self, settings: Settings, lexicon: Lexicon, elmo: elmo_tf.Elmo | None) -> None:
        super().__init__()
        self.settings, self.lexicon = settings, lexicon
        self.encoder = WordEncoder(settings, lexicon, elmo, drops_output=not self.drops_encoded)
        self._label_ids = {label: index for index, label in enumerate(lexicon.labels)}
        self.add_layers(settings.units, settings.dropout, len(lexicon.labels))
        self.built = True

    def add_layers(self, units: int, dropout: float, labels: int) -> None:
        raise NotImplementedError

    def batch(self, examples: list[Any], featurize: Featurizer) -> Batch:
        """The inputs and, for labelled examples, the targets."""
        raise NotImplementedError

    def objective(self, batch: Batch, outputs: Outputs) -> tf.Tensor:
        raise NotImplementedError

    def decode(self, outputs: Outputs) -> Outputs:
        """The part of decoding that runs in the graph."""
        return outputs

    def predictions(self, examples: list[Any], decoded: Outputs) -> list[Any]:
        raise NotImplementedError

    @staticmethod
    def score(gold: list[Any], predicted: list[Any]) -> dict[str, float]:
        raise NotImplementedError

    @staticmethod
    def class_scores(gold: list[Any], predicted: list[Any]) -> dict[str, Any]:
        """Scores for each class and a confusion matrix, where the task has classes."""
        return {}

    def as_json(self, prediction: Any) -> dict[str, Any]:
        raise NotImplementedError

    def label_ids(self, labels: Sequence[str | None]) -> list[int]:
        """A label that training never saw gets any id: only the loss uses these."""
        return [self._label_ids.get(label or "", 0) for label in labels]

    def task_weights(self) -> list[keras.Variable]:
        """All but the biLM's."""
        frozen = set(map(id, self.encoder.elmo.bilm.weights if self.encoder.elmo else []))
        return [weight for weight in self.weights if id(weight) not in frozen]


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
