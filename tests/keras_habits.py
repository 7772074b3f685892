"""Every public layer in a small tagger of each style. A fresh process imports this to load them."""

import pickle
from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

import elmo_tasks
import elmo_tf
from elmo_tf import layers
from elmo_tf.compat.hub import KerasLayer
from tests.support import assert_close

STYLES = "functional", "sequential", "subclassed"
ROWS = [["the", "bank", "rose"], ["a"], ["it", "rose", "."], ["bank"]]
TAGS = np.array([[0, 1, 2], [1, 0, 0], [2, 0, 1], [0, 0, 0]])
OTHER_ROWS = [["a", "bank", "of", "the", "river"], ["rose", "."]]


def sentences(rows):
    return tf.constant([" ".join(row) for row in rows])


def tokens(rows):
    return tf.ragged.constant(rows).to_tensor()


def ids(rows):
    return layers.CharacterIds(8)(tokens(rows))


def vectors(rows):
    return tf.sin(tf.cast(ids(rows)[..., 1:5], tf.float32))  # Zeros at padding.


def cnn(**options):
    return layers.CharCNN([[1, 3], [3, 5]], 4, 2, num_highway=1, max_characters=8, **options)


def table(**options):
    return layers.WordTable(["<S>", "</S>", "<UNK>", "bank"], 4, **options)


def manylangs(**options):
    characters = ["<oov>", "<pad>", "<bow>", "<eow>", "<bos>", "<eos>", "a", "b"]
    return layers.ManyLangsCNN(
        characters, [[2, 3]], 4, ["<oov>", "a"], 2, 2, "relu", 1, 8, **options
    )


def bilm(**options):
    return elmo_tf.BiLM(table(), *(layers.LSTMStack(1, 6, 4) for _ in range(2)), **options)


def elmo(**options):
    return elmo_tf.Elmo(bilm(), l2=0.1, layer_norm=True, **options)


class Case(NamedTuple):
    make: Callable
    inputs: Callable
    has_mask: bool = True  # Whether its outputs carry one.


CASES = {
    "Elmo": Case(elmo, tokens),
    "BiLM": Case(bilm, tokens),
    "KerasLayer": Case(
        lambda trainable=True: KerasLayer(elmo(), trainable, output_key="elmo"), sentences, False
    ),
    "CharacterIds": Case(lambda **options: layers.CharacterIds(8, **options), tokens, False),
    "CharCNN": Case(cnn, ids, False),
    "CharLSTM": Case(lambda **options: layers.CharLSTM(3, 4, 2, 1, 8, **options), ids, False),
    "WordTable": Case(table, tokens, False),
    "EncoderPair": Case(lambda **options: layers.EncoderPair(cnn(), cnn(), **options), ids, False),
    "ManyLangsCNN": Case(manylangs, tokens, False),
    "Highway": Case(layers.Highway, vectors),
    "ProjectedLSTM": Case(
        lambda **options: layers.ProjectedLSTM(6, 3, 1.0, 0.5, True, **options), vectors
    ),
    "LSTMStack": Case(lambda **options: layers.LSTMStack(2, 6, 4, **options), vectors),
    "TransformerStack": Case(
        lambda **options: layers.TransformerStack(1, 6, 4, 2, 3, **options), vectors
    ),
    "ScalarMix": Case(lambda **options: layers.ScalarMix(0.1, True, **options), vectors),
    "CRF": Case(lambda **options: elmo_tasks.CRF(["B-X", "I-X", "O"], **options), vectors),
}


@keras.saving.register_keras_serializable(package="tests")
class TwoLayers(keras.layers.Layer):
    def call(self, inputs):
        return [inputs, inputs * inputs]

    def compute_mask(self, inputs, mask=None):
        return [mask, mask]


@keras.saving.register_keras_serializable(package="tests")
class Joined(keras.layers.Layer):
    """A layer's outputs for each token, as one tensor of floats."""

    def call(self, outputs):
        of_tokens = [one for one in keras.tree.flatten(outputs) if len(one.shape) == 3]
        return tf.sin(tf.concat([tf.cast(one, tf.float32) for one in of_tokens], -1))

    def compute_mask(self, outputs, mask=None):
        return keras.tree.flatten(mask)[0]


@keras.saving.register_keras_serializable(package="tests")
class Subclassed(keras.Model):
    def __init__(self, case, **kwargs):
        super().__init__(**kwargs)
        self.case, self.steps = case, steps_of(case)

    def call(self, inputs):
        return through(self.steps, inputs)

    def get_config(self):
        return {**super().get_config(), "case": self.case}


def before(name):
    """The layers that make its input."""
    masking = [keras.layers.Masking()] if CASES[name].inputs is vectors else []
    return masking + ([TwoLayers()] if name == "ScalarMix" else [])


def steps_of(name, **options):
    head = [] if name == "CRF" else [Joined(), keras.layers.Dense(3)]
    return [*before(name), CASES[name].make(**options), *head]


def through(steps, inputs):
    for step in steps:
        inputs = step(inputs)
    return inputs


def spec_of(name):
    example = CASES[name].inputs(ROWS)
    return tf.TensorSpec([None, None, *example.shape[2:]][: len(example.shape)], example.dtype)


def model_of(name, style):
    """Only the functional one is told what it takes."""
    if style == "subclassed":
        return Subclassed(name)
    if style == "sequential":
        return keras.Sequential(steps_of(name))
    inputs = keras.Input(tuple(spec_of(name).shape[1:]), dtype=spec_of(name).dtype.name)
    return keras.Model(inputs, through(steps_of(name), inputs))


def layer_in(model, name):
    (layer,) = (layer for layer in model.layers if type(layer).__name__ == name)
    return layer


def loss_of(name):
    crossentropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return elmo_tasks.CRFLoss() if name == "CRF" else crossentropy


def check_stored(folder):
    """Opens all that test_keras_conformance.py has stored."""
    for name, case in CASES.items():
        inputs = case.inputs(OTHER_ROWS)
        for style in STYLES:
            stem = f"{folder}/{name}-{style}"
            loaded = keras.saving.load_model(f"{stem}.keras")
            assert_close(loaded(inputs), np.load(f"{stem}.npy"), 1e-6)
        fresh = model_of(name, "functional")
        fresh.load_weights(f"{folder}/{name}.weights.h5")
        with open(f"{folder}/{name}.pickle", "rb") as file:
            unpickled = pickle.load(file)
        for model in fresh, unpickled:
            assert_close(model(inputs), np.load(f"{folder}/{name}-functional.npy"), 1e-6)
        export = tf.saved_model.load(f"{folder}/{name}")
        assert_close(export.serve(inputs), np.load(f"{folder}/{name}-subclassed.npy"))
