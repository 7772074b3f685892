import keras
import numpy as np
import tensorflow as tf

import elmo_tf
from elmo_tf.layers import CharacterIds, CharCNN, LSTMStack, ProjectedLSTM, ScalarMix
from tests.support import assert_close


def floats(length):
    return tf.random.stateless_normal([2, length, 4], [0, length])


def bilm():
    encoder = CharCNN([[1, 3], [3, 5]], 4, embedding_dim=2, num_highway=1, max_characters=8)
    return elmo_tf.BiLM(encoder, *(LSTMStack(2, 6, 4, 3, 3) for _ in range(2)))


def test_lstm_state_goes_in_and_out():
    lstm, inputs = ProjectedLSTM(6, 3, return_state=True), floats(5)
    whole, *final = lstm(inputs)
    head, *state = lstm(inputs[:, :2])
    tail, *state = lstm(inputs[:, 2:], initial_state=state)
    assert_close(tf.concat([head, tail], axis=1), whole, 1e-6)
    assert_close(state[0], final[0], 1e-6)


def test_lstm_skips_masked_steps_and_passes_the_mask_on():
    embed, lstm = keras.layers.Embedding(5, 4, mask_zero=True), ProjectedLSTM(6, 3)
    state = tf.ones([1, 6]), tf.ones([1, 3])
    padded = lstm(embed(np.array([[0, 1, 0, 2]])), initial_state=state)
    assert_close(padded[:, 1::2], lstm(embed(np.array([[1, 2]])), initial_state=state), 1e-6)
    assert not padded.numpy()[:, ::2].any()
    assert padded._keras_mask.numpy().tolist() == [[False, True, False, True]]


def test_both_drivers_agree():
    model, tokens = bilm(), tf.constant([["<S>", "a", "bc", "d"]])
    ragged = model(tokens[:, 1:])
    fixed = model.forward_stack(model.token_encoder(CharacterIds(8)(tokens)))
    assert_close(fixed[-1][:, 1:], ragged[-1][..., :4], 1e-6)


def test_mix_penalty_and_norm_within_a_sentence():
    mix, layers = ScalarMix(l2=0.5, layer_norm=True), [floats(5), floats(5)]
    mask = tf.sequence_mask([3, 0], 5)
    mixed = mix(layers, mask=mask).numpy()
    real = layers[0][0, :3].numpy()
    assert_close(mixed[0, :3], (real - real.mean()) / real.std())
    assert not mixed[0, 3:].any()
    assert not mixed[1].any()
    mix.set_weights([np.array([1.0, -2.0]), np.array(3.0)])
    assert_close(mix.losses, [2.5])
    assert_close(mix.layer_weights, np.array([0.95257, 0.04743]))


def test_a_bilm_takes_a_token_encoder_of_the_users_own():
    class FirstLetter(keras.layers.Layer):
        max_characters, projection_dim = 3, 4

        def check_width(self, ids):
            assert ids.shape[-1] == 3

        def call(self, ids):
            return tf.one_hot(ids[:, 1] % 4, 4)

    stacks = (elmo_tf.layers.LSTMStack(1, 8, 4) for _ in range(2))
    tokens, _ = elmo_tf.BiLM(FirstLetter(), *stacks)(tf.constant([["a", "b"]]))
    assert_close(tokens, [np.tile(np.eye(4)[[2, 3]], 2)])
