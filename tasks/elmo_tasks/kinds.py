"""Each task's defaults and limits, and what it sees in an example. None of it needs TensorFlow."""

import itertools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from elmo_tasks.examples import Document, Pair, Propositions, Question, Tagged
from elmo_tf.errors import InputError
from elmo_tf.files.streams import chunks

TOKENS_PER_ROW = 80  # Sentences are packed into rows, or most of a batch would be padding.
TOKENS_PER_SEGMENT = 500
SINGLETON = "singleton"  # The only label: the training data marks mentions that have no link.


class Kind:
    """A task's model inherits from its kind."""

    defaults: ClassVar[dict[str, Any]] = {}
    max_tokens: ClassVar[int]  # Of an example. It bounds what attention and decoding hold.
    min_labels: ClassVar[int] = 1
    max_labels: ClassVar[int] = 2000
    max_batch_size: ClassVar[int] = 4096
    max_position_pairs: ClassVar[int] = 20_000_000  # Of a batch: its rows times its width squared.

    @staticmethod
    def rows(example: Any) -> list[list[str]]:
        """The runs of tokens that go through the biLM, each on its own."""
        return [example.tokens]

    @staticmethod
    def labels_in(example: Any) -> list[str]:
        return []

    @staticmethod
    def training_instances(example: Any) -> list[Any]:
        """What the model is trained on: the example itself, parts of it, or nothing."""
        return [example]


class Tagging(Kind):
    defaults: ClassVar = {"epochs": 3, "learning_rate": 0.008}
    max_tokens = 200_000

    @staticmethod
    def labels_in(example: Tagged) -> list[str]:
        return example.tags or []


class OneLabel(Kind):
    max_tokens = 10_000
    max_labels = 20_000

    @staticmethod
    def labels_in(example: Any) -> list[str]:
        return [example.label]


class Classification(OneLabel):
    defaults: ClassVar = {"elmo_at": "both", "epochs": 3, "dropout": 0.3, "embedding_scale": 10}


class Entailment(OneLabel):
    defaults: ClassVar = {"elmo_at": "both", "epochs": 4, "embedding_scale": 10}

    @staticmethod
    def rows(example: Pair) -> list[list[str]]:
        return [example.premise, example.hypothesis]


class Answering(Kind):
    defaults: ClassVar = {"elmo_at": "both", "units": 48, "epochs": 2}
    max_tokens = 10_000
    min_labels = 0

    @staticmethod
    def rows(example: Question) -> list[list[str]]:
        return [[token.text for token in example.passage], example.question]

    @staticmethod
    def training_instances(example: Question) -> list[Question]:
        """The model always answers, so it cannot train on a question without an answer."""
        return [example] if example.span else []


class SemanticRoles(Kind):
    defaults: ClassVar = {"epochs": 3, "batch_size": 16, "dropout": 0.1, "learning_rate": 0.008}
    max_tokens = 1000
    max_position_pairs = 1_000_000  # Predicates grow with length, and each runs on the sentence.

    @staticmethod
    def labels_in(example: Propositions) -> list[str]:
        return [tag for tags in (example.roles or {}).values() for tag in tags]


class Coreference(Kind):
    defaults: ClassVar = {"epochs": 4}
    max_tokens = 50_000
    min_labels = 0
    max_batch_size = 1

    @staticmethod
    def rows(example: Document) -> list[list[str]]:
        parts = (
            list(part)
            for sentence in example.sentences
            for part in chunks(sentence, TOKENS_PER_ROW, len, np.inf)
        )
        packed = chunks(parts, TOKENS_PER_ROW, len, TOKENS_PER_ROW)
        return [list(itertools.chain(*row)) for row in packed]

    @staticmethod
    def labels_in(example: Document) -> list[str]:
        return [SINGLETON for cluster in example.clusters or [] if len(cluster) == 1]

    @staticmethod
    def training_instances(example: Document) -> list[Document]:
        """Segments of the document, which give more training steps for the same work."""
        parts, start = [], 0
        for sentences in chunks(example.sentences, TOKENS_PER_SEGMENT, len, TOKENS_PER_SEGMENT):
            end = start + sum(map(len, sentences))
            clusters = [
                [(a - start, b - start) for a, b in cluster if start <= a and b < end]
                for cluster in example.clusters or []
            ]
            parts.append(Document(example.name, sentences, list(filter(None, clusters))))
            start = end
        return parts


KINDS: dict[str, type[Kind]] = {
    "tagging": Tagging,
    "classification": Classification,
    "entailment": Entailment,
    "qa": Answering,
    "srl": SemanticRoles,
    "coref": Coreference,
}


def lengths_of(
    kind: type[Kind], examples: Sequence[Any], source: object, first: int = 1
) -> list[int]:
    """Refuses an example that is too long. The longest row decides a batch's padding."""
    lengths = []
    for number, example in enumerate(examples, first):
        rows = list(map(len, kind.rows(example)))
        if sum(rows) > kind.max_tokens:
            raise InputError(
                f"Example {number:,} of {source} has {sum(rows):,} tokens, and this task's limit "
                f"is {kind.max_tokens:,}. Split it."
            )
        lengths.append(max(rows, default=0))
    return lengths


def text_ids(kind: type[Kind], examples: Sequence[Any]) -> list[int]:
    """Examples get the same number if their first text is the same, as a passage's questions do."""
    ids: dict[tuple[str, ...], int] = {}
    first_rows = (next(iter(kind.rows(example)), []) for example in examples)
    return [ids.setdefault(tuple(row), len(ids)) for row in first_rows]
