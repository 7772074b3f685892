"""A user's own encoder or stack runs through its own code, or is refused by name."""

import json
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf

import elmo_serving
import elmo_tf
from elmo_tf.layers import CharCNN, LSTMStack, ProjectedLSTM
from elmo_tf.layers.characters import character_ids
from elmo_tf.layers.stack import Stack, scan
from elmo_tf.layers.token_encoder import TokenEncoder
from elmo_tf.spec import architecture as config
from tests.support import STANDARD, assert_close, read_json

TEXT = ["a b c", "", "d b"]


@keras.saving.register_keras_serializable(package="tests")
class Doubled(LSTMStack):
    def call(self, inputs, mask=None):
        return [2 * layer for layer in super().call(inputs, mask)]


@keras.saving.register_keras_serializable(package="tests")
class OnlyCall(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.supports_masking = True
        self.dense = keras.layers.Dense(4)

    def build(self, input_shape):
        self.dense.build(input_shape)

    def call(self, inputs, mask=None):
        return [self.dense(tf.cumsum(inputs, axis=1))]


class Negated(CharCNN):
    def call(self, character_ids):
        return -super().call(character_ids)


class Elman(Stack):
    def build(self, input_shape=None):
        self.kernel = self.add_weight((2 * self.projection_dim, self.projection_dim))

    def start_state(self, rows):
        return tf.zeros([rows, self.projection_dim])

    def unroll(self, inputs, state, mask=None, restart=None, dropout=tf.identity):
        def step(x, h):
            h = tf.tanh(tf.concat([x, h], axis=1) @ self.kernel)
            return h, h

        outputs, state = scan(step, dropout(inputs), state, self.projection_dim, mask, restart)
        return [outputs], state


class ElmanOptions(config.StackOptions):
    layer = f"{__name__}:Elman"

    def arrays(self, direction):
        size = self.projection_dim
        yield config.Array(f"Elman_{direction}/W", (2 * size, size), "kernel")


class ForgetfulOptions(ElmanOptions):
    scale: float = 1.0

    def layer_arguments(self):
        return {name: value for name, value in super().layer_arguments().items() if name != "scale"}


class MisshapenOptions(ElmanOptions):
    def arrays(self, direction):
        yield config.Array(f"Elman_{direction}/W", (3, 3), "kernel")


class DoubledOptions(config.part_class("lstm")):
    layer = f"{__name__}:Doubled"


@keras.saving.register_keras_serializable(package="tests")
class Bag(TokenEncoder):
    """The mean of a word's embedded characters."""

    def __init__(self, projection_dim, max_characters, **kwargs):
        super().__init__(**kwargs)
        self.projection_dim, self.max_characters = projection_dim, max_characters

    def build(self, input_shape=None):
        self.table = self.add_weight((262, self.projection_dim), "random_normal")

    def ids(self, words):
        return character_ids(words, self.max_characters)

    def call(self, ids):
        return tf.reduce_mean(tf.gather(self.table.value, ids), axis=-2)

    def get_config(self):
        own = {"projection_dim": self.projection_dim, "max_characters": self.max_characters}
        return super().get_config() | own


class BagOptions(config.EncoderOptions):
    layer = f"{__name__}:Bag"

    max_characters_per_token: int

    def arrays(self, size, words):
        yield config.Array("bag", (262, size), "table")


def elmo_of(stack=LSTMStack, encoder=CharCNN, **options):
    keras.utils.set_random_seed(0)
    stacks = (stack(2, 6, 4) if issubclass(stack, Stack) else stack() for _ in range(2))
    bilm = elmo_tf.BiLM(encoder([[1, 4]], 4, 2, num_highway=0, max_characters=8), *stacks)
    return elmo_tf.Elmo(bilm, **options)


@pytest.fixture(scope="module")
def stock():
    return elmo_tf.load(elmo_of()).embed(TEXT, "all")


def test_a_subclassed_stack_runs_through_its_own_call(stock):
    layer = elmo_of(Doubled)
    expected = [layers * np.float32([1, 2, 2])[:, None, None] for layers in stock]
    assert_close(layer(tf.constant(TEXT))[0], expected[0].mean(0))
    elmo = elmo_tf.load(layer)
    assert_close(elmo.embed(TEXT, "all"), expected)
    assert_close(pickle.loads(pickle.dumps(elmo)).embed(TEXT, "mix"), [a.mean(0) for a in expected])


def test_a_subclassed_encoder_runs_through_its_own_call(stock):
    layer = elmo_of(encoder=Negated)
    layer.set_weights(elmo_of().get_weights())
    assert_close(elmo_tf.load(layer).embed(TEXT, 0), [-layers[0] for layers in stock])


def test_a_stack_with_only_call_trains_under_fit_and_saves(tmp_path):
    text, layer = keras.Input((), dtype="string"), elmo_of(OnlyCall, trainable_bilm=True)
    assert (layer.bilm.num_layers, layer.bilm.dim) == (2, 8)
    model = keras.Model(text, keras.ops.sum(layer(text), axis=[1, 2]))
    model.compile("sgd", "mse")
    before = [weight.numpy() for weight in layer.trainable_weights]
    model.fit(tf.constant(TEXT), tf.ones(3), verbose=0)
    after = layer.trainable_weights
    assert len(after) == 9 and all(
        (a != b.numpy()).any() for a, b in zip(before, after, strict=True)
    )
    model.save(tmp_path / "model.keras")
    (vectors,) = elmo_tf.load(tmp_path / "model.keras").embed(TEXT[:1], "mix")
    assert_close(vectors, layer(tf.constant(TEXT))[0])
    assert layer(tf.constant([], tf.string)).shape == (0, 0, 8)


@pytest.mark.parametrize("own", [Doubled, OnlyCall, Negated])
def test_what_would_lose_its_behaviour_is_refused_by_name(own, tmp_path):
    layer = elmo_of(encoder=own) if own is Negated else elmo_of(own)
    elmo = elmo_tf.load(layer)
    attempts = [
        lambda: elmo.save(tmp_path / "saved"),
        lambda: elmo.cache(TEXT, tmp_path / "cache.hdf5"),
        lambda: elmo_serving.export(layer, tmp_path / "export"),
    ]
    if own is not Negated:
        attempts += [lambda: elmo_tf.load(layer, stateful=True), lambda: elmo.prime(TEXT)]
    for attempt in attempts:
        with pytest.raises(elmo_tf.ModelError, match=own.__name__):
            attempt()
    assert not list(tmp_path.iterdir())


def test_a_subclass_that_only_sets_arguments_is_still_stored(stock, tmp_path):
    class Fixed(LSTMStack):
        def __init__(self, *_):
            super().__init__(2, 6, 4)

        def describe(self):
            return "2 x 6"

    elmo_tf.load(elmo_of(Fixed)).save(tmp_path)
    assert_close(elmo_tf.load(tmp_path).embed(TEXT, "all"), stock)


def test_own_code_inside_a_stock_layer_is_not_lost(tmp_path):
    class Silent(ProjectedLSTM):
        def input_gates(self, inputs):
            return 0 * super().input_gates(inputs)

    class WithSilent(LSTMStack):
        def __init__(self, *_):
            super().__init__(1, 6, 4)
            self.lstms = [Silent(6, 4)]

    class Zeros(elmo_tf.BiLM):
        def run_plainly(self, *arguments):
            reading = super().run_plainly(*arguments)
            return reading._replace(layers=[0 * layer for layer in reading.layers])

    elmo = elmo_tf.load(elmo_of(WithSilent))
    assert not elmo.embed(TEXT, "top")[0].any()
    with pytest.raises(elmo_tf.ModelError, match="Silent has code"):
        elmo.save(tmp_path)
    layer = elmo_tf.Elmo(Zeros(CharCNN([[1, 4]], 4), LSTMStack(1, 6, 4), LSTMStack(1, 6, 4)))
    assert not layer(tf.constant(TEXT)).numpy().any()
    with pytest.raises(elmo_tf.ModelError, match="Zeros has code"):
        elmo_tf.load(layer)


def test_parts_that_do_not_fit_together():
    for parts, message in [
        ([keras.layers.Dense(4), LSTMStack(1, 6, 4), LSTMStack(1, 6, 4)], "max_characters"),
        ([CharCNN([[1, 4]], 4), LSTMStack(1, 6, 4), LSTMStack(2, 6, 4)], "equally many"),
        ([CharCNN([[1, 4]], 3), LSTMStack(1, 6, 4), LSTMStack(1, 6, 4)], "equally wide"),
    ]:
        with pytest.raises(elmo_tf.InputError, match=message):
            elmo_tf.Elmo(elmo_tf.BiLM(*parts))


def test_layers_of_another_width_are_refused():
    class Narrow(OnlyCall):
        def call(self, inputs, mask=None):
            return [inputs[..., :2]]

    with pytest.raises(elmo_tf.InputError, match=r"equally wide.*Narrow"):
        elmo_of(Narrow)


@pytest.fixture
def train_with(cli, tmp_path, monkeypatch):
    """Registers a stack as a new variant would be, and gives the arguments that train it."""

    def register(options_class):
        monkeypatch.setitem(config.STACKS, "own", f"{__name__}:{options_class.__name__}")
        options = read_json(STANDARD / "options.json") | {"batch_size": 2, "unroll_steps": 3}
        options["own"] = options.pop("lstm") | {"n_layers": 1}
        (tmp_path / "own.json").write_text(json.dumps(options))
        (tmp_path / "text").write_text("\n".join(TEXT * 20))
        flags = "--config", tmp_path / "own.json", "--output", tmp_path / "run", "--max-steps", 2
        return "train", tmp_path / "text", *flags

    return register


def test_training_refuses_a_stack_with_only_call(cli, train_with):
    assert "Doubled computes in a `call`" in cli.fails(*train_with(DoubledOptions))


def test_a_new_encoder_needs_only_its_table_and_its_layer(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(config.ENCODERS, "bag", f"{__name__}:BagOptions")
    layer = elmo_of(encoder=lambda *_, **__: Bag(4, max_characters=8))
    expected = layer(tf.constant(TEXT))
    elmo_tf.load(layer).save(tmp_path / "model")
    assert read_json(tmp_path / "model" / "options.json")["bag"] == {"max_characters_per_token": 8}
    assert "Bag:" in cli("info", "--model", tmp_path / "model").out

    reopened = elmo_tf.Elmo.from_preset(tmp_path / "model")
    keras.Sequential([keras.Input((), dtype="string"), reopened]).save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(tf.constant(TEXT)), expected)
    for name in "model", "model.keras":
        assert_close(elmo_tf.load(tmp_path / name).embed(TEXT[:1])[0], expected[0])


def test_a_new_stack_needs_only_its_table_and_its_layer(cli, train_with, tmp_path):
    cli(*train_with(ElmanOptions))
    assert "Elman:" in cli("info", "--model", tmp_path / "run").out
    elmo = elmo_tf.load(tmp_path / "run", stateful=True, batch_size=1)
    first, again = elmo.embed(["a b", "a b"])
    assert np.abs(first - again).max() > 1e-4
    exported = elmo_tf.load(elmo_serving.export(elmo, tmp_path / "export"))
    assert_close(exported.embed(["a b"])[0], first)


@pytest.mark.parametrize(
    ("options", "message"),
    [(ForgetfulOptions, "get_config lacks 'scale'"), (MisshapenOptions, "Elman_0/W has the shape")],
)
def test_a_table_that_disagrees_with_its_layer_is_named(cli, train_with, options, message):
    assert message in cli(*train_with(options), status=1).err
