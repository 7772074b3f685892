"""The one training loop of all tasks."""

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from elmo_tasks.batches import any_size, grouped, lengths_of
from elmo_tasks.task_model import Batch, TaskModel, TextOf
from elmo_tf.errors import InputError

CLIP_NORM = 5.0
WARMUP_SHARE = 0.05
LENGTH_NOISE = 0.1  # Batches hold like lengths, but not the same examples in each epoch.


def epochs(model: TaskModel, lessons: list[Any], text_of: TextOf) -> Iterator[float]:
    """Trains with Adam, and yields each epoch's mean loss. The rate rises, then falls to zero."""
    settings = model.settings
    lengths = lengths_of(type(model), lessons, "the training data")
    # Examples that begin with the same row, as the questions on a passage do, stay together.
    firsts: dict[tuple[str, ...], int] = {}
    kin = [firsts.setdefault(tuple(model.rows(one)[0]), len(firsts)) for one in lessons]
    random = np.random.default_rng(settings.seed)

    optimizer = keras.optimizers.Adam(settings.learning_rate, 0.9, 0.99, global_clipnorm=CLIP_NORM)
    optimizer.build(model.trainable_weights)

    @tf.function(input_signature=[any_size(model.batch(lessons[:1], text_of))], autograph=False)
    def step(batch: Batch) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = model.objective(batch, model(batch, training=True)) + sum(model.losses)
        gradients = tape.gradient(loss, model.trainable_weights)
        # Dense, or the norm would count a word's repeats apart.
        optimizer.apply(list(map(tf.convert_to_tensor, gradients)), model.trainable_weights)
        return loss

    for epoch in range(settings.epochs):
        noise = random.uniform(1 - LENGTH_NOISE, 1 + LENGTH_NOISE, len(firsts))[kin]
        groups, losses = grouped(type(model), lengths, settings.batch_size, lengths * noise), []
        order = tqdm(random.permutation(len(groups)), leave=False, disable=None, unit=" steps")
        for done, index in enumerate(order):
            progress = (epoch + (done + 0.5) / len(groups)) / settings.epochs
            share = min(progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE))
            optimizer.learning_rate = share * settings.learning_rate
            losses.append(float(step(model.batch([lessons[n] for n in groups[index]], text_of))))
            if not math.isfinite(losses[-1]):
                raise InputError(
                    f"The loss is not finite in epoch {epoch + 1}. Lower --learning-rate."
                )
        yield float(np.mean(losses))
