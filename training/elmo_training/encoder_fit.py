"""Before a run with `--vectors`, the token encoder learns to give those vectors from spellings."""

import math

import numpy as np
import tensorflow as tf

from elmo_tf import kernels
from elmo_tf.layers.token_encoder import for_directions, token_ids
from elmo_tf.loaders.keras_weights import arrays_of, assign_arrays
from elmo_tf.spec.arrays import Arrays, Shape
from elmo_training.descent import Descent
from elmo_training.objective import Objective
from elmo_training.optimizers import Adam
from elmo_training.recipe import WORDS_PER_FIT_STEP, Recipe
from elmo_training.trainer import StepResult, summary_of
from elmo_training.word_targets import WordTargets

LEARNING_RATE, CLIP_NORM = 0.02, 1.0
# Adam moves each weight equally far, so a matrix with more inputs than this takes smaller steps.
FULL_RATE_INPUTS = 300


class EncoderFit:
    """Lowers the squared error. Every worker must call the same methods in the same order."""

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        objective: Objective,
        targets: WordTargets,
        recipe: Recipe,
    ) -> None:
        self._strategy, self._targets, self._seed = strategy, targets, recipe.seed
        total_steps = recipe.fit_steps_for(len(targets.words))
        self._encoder = objective.bilm.token_encoder
        self._optimizer = Adam(Recipe(optimizer="adam", learning_rate=LEARNING_RATE), total_steps)
        with strategy.scope():
            self._descent = Descent(objective.encoder, self._optimizer, CLIP_NORM)
        self._state = {f"fit/{name}": slot for name, slot in self._descent.state.items()}
        self._rate_shares = {
            name: min(1, FULL_RATE_INPUTS / slot.shape[0]) if _is_matrix(name, slot.shape) else 1
            for name, slot in objective.encoder.items()
        }
        self._ids = token_ids(self._encoder, tf.constant(targets.words)).numpy()
        self._cumulative_chances = np.cumsum(targets.chances)[:-1]
        on_replica = tf.autograph.experimental.do_not_convert(self._replica_step)
        self._run = tf.function(lambda *inputs: strategy.run(on_replica, inputs), autograph=False)
        self.step, self.total_steps = 0, total_steps

    def train(self, flags: list[bool]) -> StepResult:
        """Its loss is the share of the vectors' variance that the encoder leaves unexplained."""
        draws = np.random.default_rng([self._seed, self.step]).random(WORDS_PER_FIT_STEP)
        rows = np.searchsorted(self._cumulative_chances, draws)
        summary = self._run(
            tf.constant(self._ids[rows]),
            tf.constant(self._targets.vectors[rows]),
            tf.constant(self.step, tf.int64),
            tf.constant(self._optimizer.learning_rate(self.step), tf.float32),
            tf.constant(flags, tf.float32),
        )
        self.step += 1
        return StepResult.of(self._strategy, summary)

    def _replica_step(
        self, ids: tf.Tensor, vectors: tf.Tensor, step: tf.Tensor, rate: tf.Tensor, flags: tf.Tensor
    ) -> tf.Tensor:
        context = tf.distribute.get_replica_context()
        replicas = context.num_replicas_in_sync
        own = slice(context.replica_id_in_sync_group, None, replicas)
        length = math.sqrt(vectors.shape[1])  # Then each number has a variance of about 1.
        with tf.GradientTape() as tape:
            outputs = for_directions(self._encoder, kernels.encode(self._encoder, ids[own]))
            errors = tf.reduce_mean(tf.square(tf.stack(outputs) / length - vectors[own]), axis=0)
            loss = tf.reduce_sum(errors) * replicas / WORDS_PER_FIT_STEP
        norm = self._descent.step(tape, loss, lambda name: rate * self._rate_shares[name], step)
        return summary_of(loss, norm, flags)

    def progress(self) -> Arrays:
        return arrays_of(self._state) | self._targets.as_arrays()

    def restore(self, progress: Arrays) -> None:
        assign_arrays(self._state, progress)
        self.step = int(progress.get("fit/step", 0))


def _is_matrix(name: str, shape: Shape) -> bool:
    """A table of characters or words is not: each input takes one row of it."""
    return len(shape) == 2 and "embed" not in name
