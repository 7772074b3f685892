"""The engine gives what the plain path defines."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import elmo_tf
from elmo_tf import kernels
from elmo_tf.layers import (
    CharacterIds,
    CharLSTM,
    EncoderPair,
    LSTMStack,
    TransformerStack,
    WordTable,
)
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.keras_weights import build_bilm
from tests.support import ARCHITECTURES, STANDARD, assert_close, recorded

# They share beginnings and ends. One is empty, and one token is longer than any model reads.
SENTENCES = [["a", "bc", "d"], ["a", "bc"], [], ["é" * 30, "bc", "d", "<S>"], ["d"]]


def paper():
    return build_bilm(open_model(STANDARD))


def separate_character_lstms():
    encoders = (CharLSTM(3, 4, 2, 1, 8) for _ in range(2))
    return elmo_tf.BiLM(EncoderPair(*encoders), LSTMStack(1, 6, 4), LSTMStack(1, 6, 4))


def words_and_transformers():
    stacks = (TransformerStack(1, 6, 4, 2, window=3) for _ in range(2))
    return elmo_tf.BiLM(WordTable(["<S>", "</S>", "<UNK>", "a", "d"], 4), *stacks)


@pytest.mark.parametrize("folder", ARCHITECTURES, ids=lambda path: path.name)
def test_the_plain_path_gives_bilm_tfs_vectors(folder):
    sentences, expected = recorded(folder)
    reading = build_bilm(open_model(folder)).run_plainly(tf.ragged.constant(sentences))
    assert_close(np.stack(reading.layers), np.concatenate(expected, axis=1))


@pytest.mark.parametrize("make", [paper, separate_character_lstms, words_and_transformers])
def test_vectors_and_gradients(make, monkeypatch):
    monkeypatch.setattr("elmo_tf.kernels.staggered.LEAST_WIDTH", 1)
    monkeypatch.setattr("elmo_tf.kernels.ragged_driver.ROWS_WORTH_A_COPY", 0)
    keras.utils.set_random_seed(0)
    bilm, results = make(), []
    bilm.build()
    assert kernels.knows(bilm.token_encoder, *bilm.stacks)
    for run in (bilm.run_plainly, bilm.run):
        with tf.GradientTape() as tape:
            reading = run(tf.ragged.constant(SENTENCES))
            outputs = [*reading.layers, *reading.softmax_inputs]
            loss = tf.add_n([tf.reduce_mean(tf.sin(output)) for output in outputs])
        gradients = tape.gradient(loss, bilm.trainable_weights)
        results.append([np.array(tf.convert_to_tensor(one)) for one in outputs + gradients])
    assert_close(*results)


@pytest.mark.parametrize("with_ends", [False, True])
def test_carried_state_and_character_ids(with_ends):
    bilm, ids = paper(), CharacterIds()(tf.ragged.constant(SENTENCES))
    sentences = tf.RaggedTensor.from_tensor(ids, list(map(len, SENTENCES)))
    state = tf.nest.map_structure(
        lambda part: tf.random.stateless_normal(part.shape, [0, 0]), bilm.start_state(5)
    )
    plain, fast = (
        [np.array(one) for one in tf.nest.flatten(run(sentences, state, with_ends))]
        for run in (bilm.run_plainly, bilm.run)
    )
    assert_close(fast, plain)
