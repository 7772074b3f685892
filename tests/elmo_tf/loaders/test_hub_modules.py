import hashlib
import os
import pickle
import shutil

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

import elmo_serving
import elmo_tf
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.hub import module as hub_module
from elmo_tf.loaders.hub.graph import Graph
from elmo_tf.loaders.hub.roles import Roles
from elmo_tf.spec.architecture import Architecture
from tests import numpy_elmo
from tests.hub_modules import (
    ARCHIVE,
    RECORDED,
    edited_graph,
    like_googles,
    rewrite_variables,
    unpacked,
    write_module,
)
from tests.support import ARCHITECTURES, STANDARD, assert_close, read_arrays, read_json, recorded

SENTENCES = read_json(RECORDED / "sentences.json")
PADDED = tf.ragged.constant(SENTENCES).to_tensor()
CELL = "bilm/RNN_1/RNN/MultiRNNCell/Cell1/rnn/while/lstm_cell"


def assert_as_recorded(rows, name="elmo"):
    with np.load(RECORDED / "expected.npz") as expected:
        for row, wanted, tokens in zip(rows, expected[name], SENTENCES, strict=True):
            assert_close(row[: len(tokens)], wanted[: len(tokens)])


@pytest.fixture
def module(tmp_path):
    return unpacked(tmp_path / "module")


@pytest.fixture
def runs(monkeypatch):
    """Each run of a module's own graph."""
    calls, run = [], Graph.run
    monkeypatch.setattr(Graph, "run", lambda *arguments: calls.append(1) or run(*arguments))
    return calls


def test_loaded_converted_as_a_layer_and_exported(module, cli, tmp_path, runs):
    facts = cli("info", "--model", ARCHIVE).out
    assert "TensorFlow 1 Hub module" in facts and "cell 3.0, projection 3.0" in facts
    assert not runs

    cli("convert", ARCHIVE, tmp_path / "converted")
    for handle in (module, tmp_path / "converted"):
        model = elmo_tf.load(handle)
        assert_as_recorded(model.embed(SENTENCES, "mix"))
        assert_as_recorded(model.embed(SENTENCES, "top"), "lstm_outputs2")
    assert_as_recorded(elmo_tf.Elmo.from_preset(module)(PADDED))

    assert f"export BASE_DIR --model {module}" in cli.fails("serve", module, "--port", 0)
    export = tf.saved_model.load(cli("export", tmp_path / "served", "--model", module).out.strip())
    lengths = tf.constant(list(map(len, SENTENCES)))
    outputs = export.signatures["tokens"](tokens=PADDED, sequence_len=lengths)
    for name in ("word_emb", "lstm_outputs1", "lstm_outputs2", "elmo"):
        assert_as_recorded(outputs[name], name)
    assert len(runs) == 1


def test_a_module_without_markers_is_run_without_them_everywhere(module, cli, tmp_path, runs):
    stored = open_model(module, shapes_only=True), open_model(like_googles(module))
    assert [model.architecture.sentence_markers for model in stored] == [True, False]
    proofs = len(runs)
    assert "not read" in cli("info", "--model", module).out
    cli("convert", module, tmp_path / "converted")
    assert len(runs) == proofs

    options, rows = (
        stored[0].architecture.as_options(),
        [SENTENCES[0], [], ["Yes"], SENTENCES[0][:2]],
    )
    expected = np.zeros((len(rows), 3, len(rows[0]), 32))
    for target, row in zip(expected, rows, strict=True):
        if row:
            target[:, : len(row)] = numpy_elmo.layers(options, stored[1].arrays, row, markers=False)
    each = [layers[:, : len(row)] for layers, row in zip(expected, rows, strict=True)]
    for engine in ("tensorflow", "onnx"):
        assert_close(elmo_tf.load(tmp_path / "converted", engine=engine).embed(rows, "all"), each)

    tokens, top = tf.ragged.constant(rows), expected[:, 2]
    layer = pickle.loads(pickle.dumps(elmo_tf.Elmo.from_preset(module, layers="top")))
    assert_close(layer(tokens), top)
    assert_close(layer.bilm.run_plainly(tokens).layers[2], np.concatenate(each, axis=1)[2])
    version = elmo_serving.export(layer, tmp_path / "served")
    inputs = {"tokens": tokens.to_tensor(), "sequence_len": tf.cast(tokens.row_lengths(), tf.int32)}
    export = tf.saved_model.load(version)
    assert_close(export.signatures["tokens"](**inputs)["lstm_outputs2"], top)
    session = onnxruntime.InferenceSession(elmo_serving.export(version, tmp_path / "model.onnx"))
    ids = elmo_tf.layers.CharacterIds()(tokens).numpy()
    assert_close(session.run(["lstm_outputs2"], {"character_ids": ids})[0], top)

    # With carried state a row is one stream of words, and an empty sentence adds none.
    stateful = elmo_tf.load(module, stateful=True, batch_size=1, engine="onnx")
    whole = numpy_elmo.layers(options, stored[1].arrays, ["a", "b"], markers=False)
    assert_close(stateful.embed([["a"], [], ["b"]], "top")[2][0, :16], whole[2, 1, :16])


@pytest.mark.skipif(not os.environ.get("ELMO_TF_NETWORK_TESTS"), reason="set ELMO_TF_NETWORK_TESTS")
def test_values_that_a_user_of_googles_module_has_published():
    (mixed,) = elmo_tf.load("https://tfhub.dev/google/elmo/2").embed(["the cat ate apple"], "mix")
    assert_close(mixed[0, :3], [0.30815446, 0.266304, 0.23561305], 1e-4)
    assert_close(mixed[3, -3:], [0.14826387, 0.46911317, 0.6117439], 1e-4)


def test_a_hub_url_is_fetched_once_and_hubs_own_cache_not_at_all(web, tmp_path, monkeypatch):
    web.answers["/elmo/3?tf-hub-format=compressed"] = 302, {"Location": "/3.tar.gz"}, b""
    shutil.copy(ARCHIVE, web.folder / "3.tar.gz")
    monkeypatch.setenv("TFHUB_CACHE_DIR", str(tmp_path))
    cached = f"{web.url}/elmo/2"
    folder = unpacked(tmp_path / hashlib.sha1(cached.encode()).hexdigest())
    for url in (f"{web.url}/elmo/3", f"{web.url}/elmo/3", cached):
        assert_close(open_model(url).arrays["mix/gamma"], 1.7)
    assert list(web.requests.values()) == [1, 1]

    (folder / "saved_model.pb").write_bytes(b"\xff")
    with pytest.raises(elmo_tf.ModelError, match=f"{folder} is damaged"):
        open_model(cached)
    assert (folder / "tfhub_module.pb").exists()


@pytest.mark.parametrize("folder", ARCHITECTURES, ids=lambda folder: folder.name)
def test_any_architecture_is_read_from_the_wiring_alone(folder, tmp_path):
    original = open_model(folder)
    options, layers = original.architecture.as_options(), original.architecture.stack.n_layers + 1
    module = write_module(tmp_path, options, original.arrays, np.linspace(-0.5, 1, layers), 1.7)
    sentences, expected = recorded(folder, "mix")
    assert_close(elmo_tf.load(module).embed(sentences, "mix"), expected)


@pytest.mark.parametrize("clips", [(900.7, None), (None, 0.3), (0.6, 800)], ids=str)
def test_clips_are_read_even_where_the_proof_would_not_reach_them(clips, tmp_path):
    options = read_json(STANDARD / "options.json")
    options["lstm"] |= dict(zip(["cell_clip", "proj_clip"], clips, strict=True))
    options["char_cnn"]["filters"] = [[3, 5]]
    module = write_module(tmp_path, options, numpy_elmo.random_weights(options), [0, 0, 0], 1)
    found = open_model(module, shapes_only=True).architecture
    assert found.as_options() == Architecture.from_options(options).as_options()


def test_fine_tuning_starts_from_a_module_and_keeps_its_mix(module, cli, tmp_path):
    like_googles(module)
    (tmp_path / "text.txt").write_text("the bank rose .\nthe river rose .\n" * 20)
    flags = "--from", module, "--output", tmp_path / "run", "--batch-size", 2, "--devices", 1
    for steps in (1, 2):  # The second resumes.
        cli("train", tmp_path / "text.txt", *flags, "--unroll-steps", 3, "--max-steps", steps)
    tuned = read_arrays(tmp_path / "run" / "weights.hdf5")
    assert_close(tuned["char_embed"], open_model(module).arrays["char_embed"], 0.01)
    assert_close(tuned["mix/scalars"], [-0.5, 0.25, 1])
    assert_close(tuned["mix/gamma"], 1.7)
    assert open_model(tmp_path / "run").architecture.sentence_markers  # It was trained with them.


def test_the_proof_refuses_a_graph_that_computes_something_else(module, cache):
    open_model(module)
    with edited_graph(module) as (_, nodes):
        nodes[f"{CELL}/add/y"].attr["value"].tensor.float_val[0] = 0.99  # Added to the forget gate.
    for _ in range(2):
        with pytest.raises(elmo_tf.ModelError, match="output elmo differs from ours by"):
            open_model(module)
    assert len(list(cache.iterdir())) == 1


def test_weights_that_amplify_rounding_pass_the_proof_unless_misread(tmp_path, monkeypatch, runs):
    options = read_json(STANDARD / "options.json")
    options["lstm"] |= {"dim": 256, "projection_dim": 64, "cell_clip": 3, "proj_clip": 3}
    weights = {
        name: array * np.float32(4 if "RNN" in name else 1)
        for name, array in numpy_elmo.random_weights(options).items()
    }
    module = write_module(tmp_path, options, weights, [0, 0, 0], 1)
    open_model(module)
    assert len(runs) == 2  # It took the nudged run.

    roles = Roles(Graph((module / "saved_model.pb").read_bytes(), module))
    monkeypatch.setattr(hub_module, "Roles", lambda _: roles)
    for section, key, wrong in [
        ("lstm", "cell_clip", 1.5),
        ("lstm", "proj_clip", 2.9),
        ("char_cnn", "activation", "tanh"),
    ]:
        with monkeypatch.context() as patch, pytest.raises(elmo_tf.ModelError, match="differs"):
            patch.setitem(roles.options[section], key, wrong)
            open_model(module)


def test_the_proof_starts_from_zeros_whatever_state_was_stored(module, runs):
    def with_state(name, array):
        return array + 1 if "/Variable" in name else array

    rewrite_variables(module, with_state)
    with tf.Graph().as_default():  # Nor does it matter what the caller is building.
        open_model(module)
    assert runs


def cut(name):
    def damage(module):
        (module / name).write_bytes((module / name).read_bytes()[:-999])

    return damage


def edit(change):
    def damage(module):
        with edited_graph(module) as (graph, nodes):
            change(graph, nodes)

    return damage


def needing(op):
    def change(graph, nodes):
        graph.saver_def.version = 2
        nodes["mul_3"].input.append(f"^{graph.graph_def.node.add(name='extra', op=op).name}")

    return edit(change)


def setting(*values):
    def change(_, nodes):
        for name, value in zip(["Minimum/y", "y"], values, strict=True):
            nodes[f"{CELL}/clip_by_value/{name}"].attr["value"].tensor.float_val[0] = value

    return edit(change)


def narrower(module):
    rewrite_variables(module, lambda name, array: array[:-1] if "W_proj" in name else array)


FAULTS = {
    "no graph": (lambda m: (m / "saved_model.pb").unlink(), "Cannot read saved_model.pb"),
    "no variables": (lambda m: shutil.rmtree(m / "variables"), "Cannot read variables.index"),
    "cut graph": (cut("saved_model.pb"), "saved_model.pb of .* cut short"),
    "cut index": (cut("variables/variables.index"), "variables of .* cut short"),
    "cut weights": (cut("variables/variables.data-00001-of-00002"), "variables of .* cut short"),
    "other sizes": (narrower, r"W_proj' of shape \[24, 16\].*\[23, 16\]"),
    "other outputs": (edit(lambda g, _: g.signature_def["tokens"].outputs.pop("elmo")), "not ELMo"),
    "other model": (
        edit(lambda _, nodes: setattr(nodes["bilm/CNN/Relu"], "op", "Sigmoid")),
        "not ELMo: it has no convolutions",
    ),
    "lost node": (edit(lambda _, n: n["mul_3"].input.append("gone")), "damaged.*gone"),
    "unlike clips": (setting(50, -50), "2 values of cell_clip"),
    "uneven clip": (setting(3, -50), "not evenly about zero"),
    "unused op": (edit(lambda g, _: g.graph_def.node.add(name="x", op="ReadFile")), "'ReadFile'"),
    "needed op": (needing("WriteFile"), "'WriteFile'.*Nothing was run"),
    "needed saver": (needing("SaveV2"), "'SaveV2'"),
    "call": (needing("StatefulPartitionedCall"), "'StatefulPartitionedCall'"),
    "op in a function": (
        edit(lambda g, _: g.graph_def.library.function.add().node_def.add(op="PyFunc")),
        "'PyFunc'",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_modules_get_one_line_and_are_neither_run_nor_kept(fault, module, web, cache, runs):
    damage, message = FAULTS[fault]
    damage(module)
    shutil.make_archive(web.folder / "bad", "tar", module)
    with pytest.raises(elmo_tf.ModelError, match=message) as error:
        open_model(f"{web.url}/bad.tar")
    assert "\n" not in str(error.value)
    assert not runs
    assert not list(cache.iterdir())
