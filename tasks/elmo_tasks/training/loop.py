"""The one training loop of all tasks, and what it starts from: a model, and cached layers."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from elmo_tasks.folder import write_task
from elmo_tasks.kinds import KINDS, Kind, lengths_of, text_ids
from elmo_tasks.models import new_model
from elmo_tasks.models.batches import (
    Predictor,
    batch_signature,
    cached_featurizer,
    length_batches,
    padded_tokens,
)
from elmo_tasks.models.task_model import Batch, Featurizer, TaskModel
from elmo_tasks.models.words import repeated_words
from elmo_tasks.settings import Lexicon, Settings
from elmo_tasks.splits import Splits
from elmo_tf.embedder import Embedder
from elmo_tf.errors import InputError
from elmo_tf.loaders.keras_weights import build_bilm
from elmo_tf.loaders.word_vectors import WordVectors
from elmo_tf.spec.stored_model import StoredModel

# Files of vectors begin with the most frequent. Rarer ones are kept if the task's files have them.
COMMON_WORDS = 200_000
CLIP_NORM = 5.0
WARMUP_SHARE = 0.05
LENGTH_NOISE = 0.1  # Batches hold similar lengths, but not the same examples in each epoch.


def untrained(
    settings: Settings,
    labels: list[str],
    bilm: StoredModel | None,
    vectors: WordVectors | None,
    train: list[Any],
    dev: list[Any],
) -> TaskModel:
    kind = KINDS[settings.task]
    # A row that many examples share, such as a passage, is still one use of its words.
    rows = dict.fromkeys(tuple(row) for example in train for row in kind.rows(example))
    words: list[str] = []
    matrix = np.zeros((0, 0), np.float32)
    if vectors:
        tokens = {token for one in train + dev for row in kind.rows(one) for token in row}
        tokens |= {token.lower() for token in tokens}
        kept = [n for n, w in enumerate(vectors.words) if n < COMMON_WORDS or w in tokens]
        words, matrix = [vectors.words[number] for number in kept], vectors.matrix[kept]
    lexicon = Lexicon(
        labels=labels,
        learned_words=repeated_words(rows),
        pretrained_words=words,
        pretrained_dim=matrix.shape[1],
    )
    keras.utils.set_random_seed(settings.seed)
    model = new_model(settings, lexicon, build_bilm(bilm) if bilm else None)
    if words:
        model.encoder.pretrained.assign(np.pad(matrix, [(1, 0), (0, 0)]))
    return model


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


def fit(
    model: TaskModel,
    bilm: StoredModel | None,
    splits: dict[str, list[Any]],
    featurizers: dict[str, Featurizer],
    folder: Path,
) -> dict[str, Any]:
    """Keeps the epoch that is best on dev, in `folder`, and scores only that one on test."""
    settings, predictor = model.settings, Predictor(model)

    def scores_on(name: str) -> dict[str, float]:
        predicted = list(predictor.predict(splits[name], name, featurizers[name]))
        return model.score(splits[name], predicted) | {"examples": len(predicted)}

    history, best_scores, best_weights = [], {"score": -math.inf}, []
    for epoch, loss in enumerate(_epochs(model, splits["train"], featurizers["train"]), 1):
        if (settings.epochs - epoch) % settings.dev_every:
            continue
        scores = scores_on("dev")
        history.append({"epoch": epoch, "loss": loss, "dev": scores["score"]})
        print(f"Epoch {epoch}: loss {loss:.3f}, dev {scores['score']:.2f}", file=sys.stderr)
        if scores["score"] >= best_scores["score"]:
            best_scores, best_weights = scores, [w.numpy() for w in model.trainable_weights]
            write_task(model, bilm, folder)
    for weight, array in zip(model.trainable_weights, best_weights, strict=True):
        weight.assign(array)
    test = {"test": scores_on("test")} if "test" in splits else {}
    return {"epochs": history, "dev": best_scores, **test}


def _epochs(model: TaskModel, instances: list[Any], featurize: Featurizer) -> Iterator[float]:
    """Trains with Adam, and yields each epoch's mean loss. The rate rises, then falls to zero."""
    settings = model.settings
    lengths = lengths_of(type(model), instances, "the training data")
    # The questions on a passage share their noise, so that they come in one batch.
    text_of_instance = text_ids(type(model), instances)
    random = np.random.default_rng(settings.seed)

    optimizer = keras.optimizers.Adam(settings.learning_rate, 0.9, 0.99, global_clipnorm=CLIP_NORM)
    optimizer.build(model.trainable_weights)

    signature = batch_signature(model.batch(instances[:1], featurize))

    @tf.function(input_signature=[signature], autograph=False)
    def step(batch: Batch) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = model.objective(batch, model(batch, training=True)) + sum(model.losses)
        gradients = tape.gradient(loss, model.trainable_weights)
        # Dense, or the norm would count a word's repeats apart.
        optimizer.apply(list(map(tf.convert_to_tensor, gradients)), model.trainable_weights)
        return loss

    for epoch in range(settings.epochs):
        noise = random.uniform(1 - LENGTH_NOISE, 1 + LENGTH_NOISE, max(text_of_instance) + 1)
        noisy_lengths = lengths * noise[text_of_instance]
        groups = length_batches(type(model), lengths, settings.batch_size, noisy_lengths)
        losses = []
        order = tqdm(random.permutation(len(groups)), leave=False, disable=None, unit=" steps")
        for done, index in enumerate(order):
            progress = (epoch + (done + 0.5) / len(groups)) / settings.epochs
            share = min(progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE))
            optimizer.learning_rate = share * settings.learning_rate
            batch = model.batch([instances[number] for number in groups[index]], featurize)
            losses.append(float(step(batch)))
            if not math.isfinite(losses[-1]):
                raise InputError(
                    f"The loss is not finite in epoch {epoch + 1}. Lower --learning-rate."
                )
        yield float(np.mean(losses))
