import keras
import numpy as np
import pytest
import tensorflow as tf

import elmo_tf
from elmo_tf.layers import (
    CharacterIds,
    CharCNN,
    CharLSTM,
    EncoderPair,
    Highway,
    LSTMStack,
    ProjectedLSTM,
    ScalarMix,
    TransformerStack,
    WordTable,
)
from tests.support import assert_close


def floats(length):
    return tf.random.stateless_normal([2, length, 4], [0, length])


def strings(length):
    return tf.constant([["word"] * length, ["a"] + [""] * (length - 1)])


def encoder(**options):
    return CharCNN([[1, 3], [3, 5]], 4, embedding_dim=2, num_highway=1, max_characters=8, **options)


def table(**options):
    return WordTable(["<S>", "</S>", "<UNK>", "word"], 4, **options)


def bilm(**options):
    stacks = (LSTMStack(2, 6, 4, 3, 3, **options) for _ in range(2))
    return elmo_tf.BiLM(encoder(**options), *stacks, **options)


CASES = {
    "CharacterIds": (lambda **options: CharacterIds(8, **options), strings),
    "CharCNN": (encoder, lambda length: CharacterIds(8)(strings(length))),
    "Highway": (Highway, floats),
    "ProjectedLSTM": (lambda **options: ProjectedLSTM(6, 3, 1.0, 0.5, True, **options), floats),
    "LSTMStack": (lambda **options: LSTMStack(2, 6, 4, **options), floats),
    "ScalarMix": (lambda **options: ScalarMix(0.1, True, **options), lambda n: [floats(n)] * 3),
    "BiLM": (bilm, strings),
    "CharLSTM": (
        lambda **options: CharLSTM(3, 4, 2, 1, 8, **options),
        lambda length: CharacterIds(8)(strings(length)),
    ),
    "WordTables": (
        lambda **options: EncoderPair(table(**options), table(**options), **options),
        strings,
    ),
    "TransformerStack": (lambda **options: TransformerStack(2, 6, 4, 2, 3, **options), floats),
}


@pytest.mark.parametrize(("make", "inputs"), CASES.values(), ids=CASES)
def test_every_layer_saves_and_takes_any_length(make, inputs, tmp_path):
    symbols = keras.tree.map_structure(
        lambda tensor: keras.Input((None, *tensor.shape[2:]), dtype=tensor.dtype.name), inputs(3)
    )
    model = keras.Model(symbols, make()(symbols))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for length in (1, 5):
        expected = [np.array(output) for output in keras.tree.flatten(model(inputs(length)))]
        assert_close(keras.tree.flatten(loaded(inputs(length))), expected, 0)
        for symbol, output in zip(model.outputs, expected, strict=True):
            assert tf.TensorShape(symbol.shape).is_compatible_with(output.shape)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
@pytest.mark.parametrize("name", list(CASES)[1:])
def test_every_layer_under_mixed_precision(name, policy):
    make, inputs = CASES[name]
    exact, mixed = make(), make(dtype=policy)
    expected, _ = keras.tree.flatten(exact(inputs(3)))[0], mixed(inputs(3))
    mixed.set_weights(exact.get_weights())
    with tf.GradientTape() as tape:
        outputs = keras.tree.flatten(mixed(inputs(3)))
        loss = tf.add_n([tf.reduce_sum(tf.cast(output, tf.float32)) for output in outputs])
    assert outputs[0].dtype == policy.removeprefix("mixed_")
    assert_close(tf.cast(outputs[0], tf.float32), expected, 0.05)
    for gradient in tape.gradient(loss, mixed.trainable_weights):
        assert np.isfinite(tf.convert_to_tensor(gradient)).all()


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
