"""The same numbers as bilm-tf, and as the definition written in NumPy."""

import h5py
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import elmo_serving
import elmo_tf
from elmo_tf import presets
from elmo_tf.engines.onnx import encoders as onnx_encoders
from elmo_tf.engines.onnx import stacks as onnx_stacks
from elmo_tf.kernels import encoders, ragged_driver, staggered
from elmo_tf.layers import CharacterIds, ScalarMix
from tests import numpy_elmo
from tests.onnx_files import layers_from_onnx
from tests.support import (
    ARCHITECTURES,
    REFERENCE,
    ROOT,
    STANDARD,
    TRAINED,
    assert_close,
    needs_reference,
    read_arrays,
    read_json,
    recorded,
    write_model,
)

every_recording = pytest.mark.parametrize(
    "folder", [*ARCHITECTURES, pytest.param(TRAINED, marks=needs_reference)], ids=lambda p: p.name
)


@every_recording
def test_layers_from_a_zero_state(folder, engine):
    sentences, expected = recorded(folder)
    assert_close(elmo_tf.load(folder, engine=engine).embed(sentences, "all"), expected)


@every_recording
def test_carried_state(folder, engine):
    sentences, first = recorded(folder)
    elmo = elmo_tf.load(folder, stateful=True, batch_size=len(sentences), engine=engine)
    assert_close(elmo.embed(sentences * 2, "all"), first + recorded(folder, "second_call")[1])
    elmo.reset()
    assert_close(elmo.embed(sentences, "all"), first)


@every_recording
def test_character_ids_and_mixes(folder):
    sentences, _ = recorded(folder)
    bilm = elmo_tf.Elmo.from_preset(folder).bilm
    wrapped = tf.ragged.constant([["<S>", *tokens, "</S>"] for tokens in sentences]).to_tensor()
    ids = CharacterIds(bilm.token_encoder.max_characters)(wrapped)
    np.testing.assert_array_equal(ids, np.load(folder / "expected.npz")["char_ids"])

    layers = bilm(tf.ragged.constant(sentences))
    for name, layer_norm in [("mix", False), ("mix_batch_norm", "batch")]:
        mix = ScalarMix(layer_norm=layer_norm)
        mix(layers)
        mix.set_weights([np.linspace(-0.5, 1, len(layers)), np.array(1.7)])
        rows = [row[: len(tokens)] for row, tokens in zip(mix(layers), sentences, strict=True)]
        assert_close(rows, recorded(folder, name)[1])


@needs_reference
def test_checkpoint_and_scores(engine):
    elmo = elmo_tf.load(TRAINED / "checkpoint", vocab=TRAINED / "vocab.txt", engine=engine)
    sentences, expected = recorded(TRAINED)
    assert_close(elmo.embed(sentences, "all"), expected)

    scores = read_json(TRAINED / "scores.json")
    carried = elmo_tf.load(
        TRAINED / "checkpoint",
        vocab=TRAINED / "vocab.txt",
        stateful=True,
        batch_size=1,
        engine=engine,
    )
    for model, name in (elmo, "zero_state"), (carried, "carried_state"):
        found = model.score(scores["sentences"], closed_vocabulary=True)
        assert_close([score[:2] for score in found], scores[name], 1e-3)


@needs_reference
def test_bilm_tf_fixture(engine):
    folder = REFERENCE / "bilm-tf-fixture"
    elmo = elmo_tf.load(folder, stateful=True, engine=engine)
    for index, batch in enumerate(
        zip(*read_json(folder / "lm_embeddings_sentences.json"), strict=True)
    ):
        for row, vectors in enumerate(elmo.embed(batch, "top")):
            with h5py.File(folder / f"lm_embeddings_{row}.hdf5") as file:
                assert_close(vectors, np.concatenate(file[str(index)][()], axis=-1))


def test_batches_whose_rows_are_rounded_up(on_each_engine, engine):
    sentences = [[f"w{n}", "a", str(n % 37)][: 1 + n % 3] for n in range(67)]
    options, weights = read_json(STANDARD / "options.json"), read_arrays(STANDARD / "weights.hdf5")
    expected = [numpy_elmo.layers(options, weights, tokens) for tokens in sentences]
    assert_close(on_each_engine.embed(sentences, "all"), expected)
    carried = elmo_tf.load(STANDARD, stateful=True, batch_size=67, engine=engine).embed(
        sentences * 2
    )
    alone = elmo_tf.load(STANDARD, stateful=True, batch_size=1, engine=engine).embed(
        sentences[-1:] * 2
    )
    assert_close(carried[66::67], alone)


def test_the_numpy_version_is_itself_right():
    options, weights = read_json(STANDARD / "options.json"), read_arrays(STANDARD / "weights.hdf5")
    sentences, expected = recorded(STANDARD)
    assert_close([numpy_elmo.layers(options, weights, tokens) for tokens in sentences], expected)


@pytest.mark.parametrize("is_counting", [False, True])
def test_where_agreement_ends(is_counting):
    """Even in float64, a tiny nudge to the first token fades on prose, but grows on a count."""
    prose = (ROOT / "LICENSE").read_text().split()
    tokens = [str(n % 97) if is_counting else prose[n] for n in range(1000)]
    folder = presets.FOLDER / "mini"
    options = read_json(folder / "options.json")
    weights = {n: a.astype(float) for n, a in read_arrays(folder / "weights.hdf5").items()}
    inputs = elmo_tf.load("mini", engine="onnx").embed([tokens], 0)[0][:, :128].astype(float)
    before = numpy_elmo.run_direction(options, weights, 0, inputs)[-1]
    inputs[0] += 1e-7
    moved = np.abs(numpy_elmo.run_direction(options, weights, 0, inputs)[-1] - before)[-97:].max()
    assert moved > 1e-2 if is_counting else moved < 1e-9


@st.composite
def architectures(draw):
    width = draw(st.integers(3, 14))
    filters = draw(
        st.lists(st.tuples(st.integers(1, width), st.integers(1, 4)), min_size=1, max_size=3)
    )
    size = draw(st.just(sum(count for _, count in filters)) | st.integers(1, 5))
    clips = st.none() | st.sampled_from([0.3, 1, 3])
    return {
        "char_cnn": {
            "activation": draw(st.sampled_from(["relu", "tanh"])),
            "embedding": {"dim": draw(st.integers(1, 4))},
            "filters": filters,
            "max_characters_per_token": width,
            "n_highway": draw(st.integers(0, 2)),
        },
        "lstm": {
            "dim": size + draw(st.sampled_from([0, 1, 7])),
            "projection_dim": size,
            "n_layers": draw(st.integers(1, 4)),
            "cell_clip": draw(clips),
            "proj_clip": draw(clips),
            "use_skip_connections": draw(st.booleans()),
        },
    }


TOKENS = st.sampled_from(["a", "b", "<S>", "</S>", "", "\0", "x" * 11]) | st.text(max_size=14)
BATCHES = st.lists(st.lists(TOKENS, max_size=9), min_size=2, max_size=8)


@settings(max_examples=15)
@given(architectures(), BATCHES, st.integers(0, 99))
def test_random_architectures(tmp_path_factory, options, batch, seed):
    weights = numpy_elmo.random_weights(options, seed)
    folder = write_model(tmp_path_factory.mktemp("model"), options, weights)
    batch = [*batch, ["y" * length for length in range(1, 15)]]
    expected = [numpy_elmo.layers(options, weights, tokens) for tokens in batch]
    for engine in ("tensorflow", "onnx"):
        assert_close(elmo_tf.load(folder, engine=engine).embed(batch, "all"), expected)
    assert_close(layers_from_onnx(elmo_serving.export(folder, folder / "a.onnx"), batch), expected)


@pytest.fixture(scope="module")
def in_small_pieces(engine):
    """The standard model, traced so that tiny batches span many chunks and groups."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ragged_driver, "NODES_PER_CHUNK", 5)
        patch.setattr(ragged_driver, "ROWS_WORTH_A_COPY", 12)
        patch.setattr(staggered, "LEAST_WIDTH", 1)
        patch.setattr(encoders, "WORDS_PER_GROUP", 3)
        patch.setattr(onnx_stacks, "NODES_PER_CHUNK", 5)
        patch.setattr(onnx_stacks, "WORD_NODES_PER_CHUNK", 7)
        patch.setattr(onnx_encoders, "WORDS_PER_GROUP", 3)
        elmo = elmo_tf.load(STANDARD, engine=engine)
        elmo.embed(["a"])
    return elmo


@settings(max_examples=40)
@given(BATCHES)
def test_random_ragged_batches(in_small_pieces, batch):
    options, weights = read_json(STANDARD / "options.json"), read_arrays(STANDARD / "weights.hdf5")
    batch = [*batch, batch[0], batch[1][:2], batch[1][-2:]]  # Shared beginnings and ends.
    expected = [numpy_elmo.layers(options, weights, tokens) for tokens in batch]
    assert_close(in_small_pieces.embed(batch, "all"), expected)
