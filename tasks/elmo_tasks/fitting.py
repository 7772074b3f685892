"""What the training loop starts from: an untrained model, and the biLM's layers for its data."""

import sys
from pathlib import Path
from typing import Any, cast

import keras
import numpy as np

from elmo_tasks.batches import cached_featurizer, padded_tokens
from elmo_tasks.kinds import KINDS, Kind
from elmo_tasks.models import new_model
from elmo_tasks.settings import Lexicon, Settings
from elmo_tasks.splits import Splits
from elmo_tasks.task_model import Featurizer, TaskModel
from elmo_tasks.words import repeated_words
from elmo_tf.embedder import Embedder
from elmo_tf.engines.tensorflow.engine import TensorFlowEngine
from elmo_tf.loaders.word_vectors import WordVectors
from elmo_tf.spec.stored_model import StoredModel

# Files of vectors begin with the most frequent. Rarer ones are kept if the task's files have them.
COMMON_PRETRAINED_WORDS = 200_000


def untrained(
    settings: Settings,
    labels: list[str],
    bilm: StoredModel | None,
    vectors: WordVectors | None,
    train: list[Any],
    dev: list[Any],
) -> tuple[TaskModel, Embedder | None]:
    """The model, and an Embedder that runs the very biLM that is in it."""
    kind = KINDS[settings.task]
    # A row that many examples share, such as a passage, is still one use of its words.
    rows = dict.fromkeys(tuple(row) for example in train for row in kind.rows(example))
    words: list[str] = []
    matrix = np.zeros((0, 0), np.float32)
    if vectors:
        tokens = {token for one in train + dev for row in kind.rows(one) for token in row}
        words, matrix = _pretrained(vectors, tokens | {token.lower() for token in tokens})
    lexicon = Lexicon(
        labels=labels,
        learned_words=repeated_words(rows),
        pretrained_words=words,
        pretrained_dim=matrix.shape[1],
    )
    keras.utils.set_random_seed(settings.seed)
    embedder = Embedder(bilm) if bilm else None
    engine = cast(TensorFlowEngine, embedder._start()) if embedder else None
    model = new_model(settings, lexicon, engine.bilm if engine else None)
    if words:
        model.encoder.pretrained.assign(np.pad(matrix, [(1, 0), (0, 0)]))
    return model, embedder


def _pretrained(vectors: WordVectors, needed: set[str]) -> tuple[list[str], np.ndarray]:
    kept = [n for n, w in enumerate(vectors.words) if n < COMMON_PRETRAINED_WORDS or w in needed]
    return [vectors.words[number] for number in kept], vectors.matrix[kept]


def featurizers(
    kind: type[Kind], embedder: Embedder | None, name: str, splits: Splits, folder: Path | None
) -> dict[str, Featurizer]:
    if embedder is None or folder is None:
        return dict.fromkeys(splits, padded_tokens)
    print("Running the biLM once over the data", file=sys.stderr)
    return {
        split: cached_featurizer(
            embedder, name, (row for one in examples for row in kind.rows(one)), folder
        )
        for split, examples in splits.items()
    }
