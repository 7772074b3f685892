"""Section 3.1 of the paper: training maximises the log-likelihood of both directions.

    sum_k  log p(t_k | t_1 ... t_{k-1})  +  log p(t_k | t_{k+1} ... t_N)

The directions share the token encoder and the softmax, and each has its own stack.
"""

import itertools

import keras
import tensorflow as tf

from elmo_tf import kernels
from elmo_tf.bilm import BiLMState
from elmo_tf.layers.token_encoder import for_directions
from elmo_tf.loaders.keras_weights import Slot, build_bilm, named_variables
from elmo_tf.spec.arrays import softmax_names
from elmo_tf.spec.stored_model import StoredModel
from elmo_training.batches import Batch
from elmo_training.recipe import Recipe
from elmo_training.sampled_softmax import full_loss, sample_negatives, sampled_loss


class Objective:
    def __init__(self, model: StoredModel, recipe: Recipe) -> None:
        self._recipe = recipe
        self.bilm = build_bilm(
            model, "mixed_bfloat16" if recipe.precision != "float32" else "float32"
        )
        names = softmax_names(model.architecture)
        self._softmax_of_direction = names[0], names[-1]
        self.softmax = {
            name: keras.Variable(model.arrays[name], dtype="float32")
            for pair in names
            for name in pair
        }
        self.trained: dict[str, Slot] = {
            name: slot
            for name, slot in named_variables(self.bilm).items()
            if slot.variables[0].trainable
        } | {name: Slot([v], v.shape) for name, v in self.softmax.items()}
        of_encoder = set(map(id, self.bilm.token_encoder.weights))
        self.encoder = {n: s for n, s in self.trained.items() if id(s.variables[0]) in of_encoder}

    def __call__(
        self, batch: Batch, state: BiLMState, seed: tf.Tensor
    ) -> tuple[tf.Tensor, BiLMState]:
        """The loss, and the new state. The loss is the mean of -log p over both directions."""
        recipe, uses = self._recipe, itertools.count()

        def fresh_seed() -> tf.Tensor:
            return tf.random.experimental.stateless_fold_in(seed, next(uses))

        def dropout(values: tf.Tensor) -> tf.Tensor:
            return tf.nn.experimental.stateless_dropout(values, recipe.dropout, fresh_seed())

        encoder = self.bilm.token_encoder
        word_vectors = for_directions(encoder, kernels.encode(encoder, batch.words))
        restart = batch.starts[:, :, None] if recipe.reset_state else None
        losses, new_state = [], []
        for direction, stack in enumerate(self.bilm.stacks):
            inputs = tf.gather(word_vectors[direction], batch.inputs[direction])  # [T, B, P]
            layers, final = kernels.unroll(
                stack, inputs, state[direction], restart=restart, dropout=dropout
            )
            outputs = tf.reshape(dropout(layers[-1]), [-1, stack.projection_dim])  # [T * B, P]
            outputs = tf.cast(outputs, stack.compute_dtype)
            targets = tf.reshape(batch.targets[direction], [-1])
            weights, biases = (self.softmax[n].value for n in self._softmax_of_direction[direction])
            if recipe.samples_from(weights.shape[0]):
                count = recipe.n_negative_samples_batch
                negatives = sample_negatives(count, weights.shape[0], fresh_seed())
                losses.append(sampled_loss(weights, biases, outputs, targets, negatives))
            else:
                losses.append(full_loss(weights, biases, outputs, targets))
            new_state.append(final)
        return tf.reduce_mean(losses), (new_state[0], new_state[1])
