import atexit
import functools
import gc
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import elmo_serving
import elmo_tf
from elmo_serving.exports import bilm as bilm_export
from elmo_serving.exports.merging import release_queues_with
from elmo_tf.text.padding import padded_rows
from tests.serving.waiting import wait_until
from tests.support import (
    ARCHITECTURES,
    DATA,
    STANDARD,
    TRAINED,
    assert_close,
    needs_reference,
    read_arrays,
    recorded,
    run_python,
)

# Another environment's Python checks the export under another version of TensorFlow.
LOADER = (
    os.environ.get("ELMO_TF_LOADER_PYTHON", sys.executable),
    Path(__file__).with_name("cpp_loader.py"),
)


@functools.cache
def loader(has_text_ops):
    """Starting TensorFlow takes longer than a test, so exports share a process until ours ends.

    Those that need tensorflow-text have their own, so that no other can lean on it unnoticed.
    """
    process = subprocess.Popen(LOADER, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(process.communicate)
    return process


def run_in_cpp(export, requests, threads=1):
    """Each request's outputs, or the message of its failure."""
    process = loader(b"RegexSplitWithOffsets" in (export / "saved_model.pb").read_bytes())
    print(json.dumps([str(export), requests, threads]), file=process.stdin, flush=True)
    if not (replies := process.stdout.readline()):
        loader.cache_clear()
        pytest.fail("The C++ loader failed. Its error is in the captured stderr.")
    return [
        reply if isinstance(reply, str) else {name: np.array(v) for name, v in reply.items()}
        for reply in json.loads(replies)
    ]


def assert_reply_holds(reply, layers, mixes):
    width = max(len(mix) for mix in mixes)
    names = sorted(name for name in reply if name.startswith("lstm_outputs"))
    stacked = np.stack([np.tile(reply["word_emb"], 2), *(reply[name] for name in names)], axis=1)
    assert_close(stacked, [np.pad(a, [[0, 0], [0, width - a.shape[1]], [0, 0]]) for a in layers])
    assert_close(reply["elmo"], [np.pad(mix, [[0, width - len(mix)], [0, 0]]) for mix in mixes])
    assert_close(reply["default"], [mix.mean(0) for mix in mixes])
    assert reply["sequence_len"].tolist() == [len(mix) for mix in mixes]
    assert not reply["truncated"].any()


@pytest.mark.parametrize(
    "folder", [*ARCHITECTURES, pytest.param(TRAINED, marks=needs_reference)], ids=lambda p: p.name
)
def test_every_signature_through_the_cpp_loader(folder, tmp_path):
    layer, raw_text = elmo_tf.Elmo.from_preset(folder), folder == STANDARD
    layer.mixes[0].set_weights([np.linspace(-0.5, 1, layer.bilm.num_layers), np.array(1.7)])
    (sentences, layers), (_, mixes) = recorded(folder), recorded(folder, "mix")
    width = max(map(len, sentences))
    # Only sequence_len tells what is padding.
    tokens = [row + row[:1] * (width - len(row)) for row in sentences]
    plain = [0, 1, 2, 7]
    text = {"text": [" ".join(sentences[row]) for row in plain]}
    requests = [("tokens", {"tokens": tokens, "sequence_len": list(map(len, sentences))})]
    requests += [
        ("padded_tokens", {"tokens": padded_rows([sentences[r] for r in plain], "").tolist()})
    ]
    requests += [("serving_default", text), ("default", text)]
    requests += [("raw_text", {"text": [t.replace(" .", ".") for t in text["text"]]})] * raw_text

    first, *others = run_in_cpp(elmo_serving.export(layer, tmp_path, raw_text=raw_text), requests)
    assert_reply_holds(first, layers, mixes)
    for reply in others:
        assert_reply_holds(reply, [layers[row] for row in plain], [mixes[row] for row in plain])
    if raw_text:
        places = [
            others[-1][name][0, 6:8].tolist() for name in ("tokens", "token_starts", "token_ends")
        ]
        assert places == [["Monday", "."], [29, 35], [35, 36]]


def test_stock_ops_and_weights_stored_once(export):
    saved = saved_model_pb2.SavedModel.FromString((export / "saved_model.pb").read_bytes())
    functions = saved.meta_graphs[0].graph_def.library.function
    assert not any("_XlaMustCompile" in function.attr for function in functions)
    assert all(hasattr(tf.raw_ops, node.op) for function in functions for node in function.node_def)
    # A server's TensorFlow is older than ours, and refuses an attribute that it does not know.
    (batching,) = (n for f in functions for n in f.node_def if n.op == "BatchFunction")
    assert {name for name in batching.attr if not name.startswith("_")} == {
        *("f", "Tin", "Tcaptured", "Tout", "shared_name", "num_batch_threads"),
        *("max_batch_size", "max_enqueued_batches", "batch_timeout_micros"),
    }
    shapes = [
        shape for _, shape in tf.train.list_variables(str(export / "variables" / "variables"))
    ]
    weights = sum(array.size for array in read_arrays(STANDARD / "weights.hdf5").values())
    start_state, mix, object_graph = 2 * 2 * (24 + 8), 3 + 1, 1
    assert sum(np.prod(shape) for shape in shapes) == weights + start_state + mix + object_graph


def test_a_row_is_cut_only_when_asked_and_then_flagged(export, cli, tmp_path):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Row 1 has 101 .* 100.*--truncate"):
        tf.saved_model.load(str(export))(tf.constant(["a " * 100, "a " * 101]))
    cli("export", tmp_path, "--model", STANDARD, "--max-tokens", 100, "--truncate")
    loaded = tf.saved_model.load(str(tmp_path / "1"))
    signatures = loaded.signatures
    reply = signatures["padded_tokens"](tokens=tf.constant([["a"] * 101, ["a"] * 100 + [""]]))
    assert reply["truncated"].numpy().tolist() == [True, False]
    tokens, lengths = tf.constant([["a", b"\xff"]] * 4), tf.constant([2, 9, -1, 0])
    reply = signatures["tokens"](tokens=tokens, sequence_len=lengths)
    assert reply["sequence_len"].numpy().tolist() == [2, 2, 0, 0]
    assert reply["truncated"].numpy().tolist() == [False, True, True, False]
    reply = signatures["default"](
        text=tf.constant(["a " * 101, "a " * 100, "", b"\xff\xc2 \xe2\x80"])
    )
    assert reply["sequence_len"].numpy().tolist() == [100, 100, 0, 2]
    assert reply["truncated"].numpy().tolist() == [True, False, False, False]
    assert np.isfinite(reply["default"]).all()
    assert signatures["default"](text=tf.constant([], tf.string))["elmo"].shape == (0, 0, 16)

    # Once this fails, TensorFlow frees a queue itself, or names its class otherwise.
    gc.collect()
    threads, owner = psutil.Process().num_threads(), set()
    release_queues_with(owner, loaded)
    del owner
    wait_until(lambda: psutil.Process().num_threads() < threads)


def test_it_is_reusable_with_none_of_our_code(export):
    code = """if True:
        import json, sys, tensorflow as tf
        model = tf.saved_model.load(sys.argv[1])
        with tf.GradientTape() as tape:
            vectors = model(tf.constant(["Yes", "a b"]), training=True)
        gradients = tape.gradient(vectors, model.trainable_variables)
        assert "elmo_tf" not in sys.modules
        print(json.dumps([
            vectors[0].numpy().tolist(),
            [[gradient.shape.as_list(), bool(tf.norm(gradient) > 0)] for gradient in gradients],
            [float(loss()) for loss in model.regularization_losses],
        ]))
    """
    vector, gradients, penalties = json.loads(run_python(code, export))
    assert_close(vector, recorded(STANDARD, "mix")[1][1][0])
    assert gradients == [[[3], True], [[], True]]
    assert_close(penalties, [0.5 * (0.25 + 0.0625 + 1)])


@pytest.mark.parametrize(
    ("signature", "rows"),
    [("serving_default", ["a b", "c"]), ("padded_tokens", [["a", "b"], ["c", ""]])],
)
def test_its_mix_trains_in_a_tfsm_layer(export, keras_as_on_a_gpu, signature, rows):
    layer = keras.layers.TFSMLayer(str(export), call_endpoint=signature)
    layer.supports_jit = False
    rows = tf.constant(rows)
    text = keras.Input([None] * (rows.ndim - 1), dtype="string")
    model = keras.Model(text, layer(text)["default"])
    assert_close(model(rows), elmo_tf.load(export).embed_pooled(["a b", "c"], "mix"))
    model.compile("sgd", "mse")
    model.fit(rows, tf.zeros([2, 16]), verbose=0)
    scalars, gamma = layer.trainable_weights
    assert (scalars.shape, gamma.numpy() < 1.7) == ((3,), True)


def test_every_hub_style_path_loads(export, web, tmp_path):
    sentences, mixes = recorded(STANDARD, "mix")
    archive = export.with_name("1.tar.gz")
    web.answers["/elmo/1?tf-hub-format=compressed"] = 302, {"Location": "/blob"}, b""
    shutil.copy(archive, web.folder / "blob")
    for path in export.rglob("*"):
        if path.is_file():
            target = f"ram://exports/7/{path.relative_to(export)}"
            tf.io.gfile.makedirs(os.path.dirname(target))
            tf.io.gfile.copy(str(path), target, overwrite=True)
    for handle in (export, export.parent, archive, f"{web.url}/elmo/1", "ram://exports"):
        engine = "tensorflow" if handle is export else "onnx"  # Which has nothing to trace.
        assert_close(elmo_tf.load(handle, engine=engine).embed(sentences, "mix"), mixes)
    assert_close(elmo_tf.Elmo.from_preset(f"{web.url}/elmo/1")(tf.constant(["Yes"]))[0], mixes[1])
    assert web.requests["/blob"] == 1


def test_two_processes_share_one_download(web):
    archive = Path(shutil.make_archive(web.folder / "elmo", "gztar", STANDARD)).read_bytes()
    # The first is kept waiting, so that the second comes while it downloads.
    web.answers["/elmo.tar.gz"] = lambda _: time.sleep(1) or (200, {}, archive)
    url = f"{web.url}/elmo.tar.gz"
    code = f"import elmo_tf; assert elmo_tf.load('{url}', engine='onnx').dim == 16"
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [process.wait(300) for process in processes] == [0, 0]
    assert web.requests == {"/elmo.tar.gz": 1}


def test_a_tuned_primed_normed_layer_keeps_it_all(tmp_path):
    primed = elmo_tf.load(STANDARD, tokenizer="characters")
    primed.prime(["some text"])
    primed.save(tmp_path / "primed")
    layer = elmo_tf.Elmo.from_preset(tmp_path / "primed", trainable_bilm=True, layer_norm=True)
    for weight in layer.trainable_weights:
        weight.assign(weight * 0.9 + 0.01)
    text, export = tf.constant(["abc", "d"]), elmo_serving.export(layer, tmp_path / "base")
    expected = layer(text).numpy()
    assert_close(
        tf.saved_model.load(str(export)).signatures["default"](text=text)["elmo"], expected
    )
    elmo_tf.load(export).save(tmp_path / "again")
    assert_close(
        elmo_tf.load(tmp_path / "again").embed(["abc", "d"], "mix"), [expected[0], expected[1, :1]]
    )


def test_the_command_adds_a_version_in_bfloat16(cli, standard, tmp_path):
    (tmp_path / "9.tar.gz").touch()
    assert (
        cli("export", tmp_path, "--model", STANDARD, "--precision", "bfloat16").out
        == f"{tmp_path}/10\n"
    )
    assert sorted(os.listdir(tmp_path)) == ["10", "9.tar.gz"]
    vectors = tf.saved_model.load(str(tmp_path / "10"))(tf.constant(["a b"]))
    assert vectors.dtype == tf.float32
    for actual in (vectors, elmo_tf.load(tmp_path).embed_pooled(["a b"])):
        assert_close(actual, standard.embed_pooled(["a b"]), 0.05)


def test_refusals_and_failures_leave_no_version(tmp_path, monkeypatch):
    with pytest.raises(elmo_tf.ModelError, match="layer_norm='batch'"):
        elmo_serving.export(elmo_tf.Elmo.from_preset(STANDARD, layer_norm="batch"), tmp_path)
    with pytest.raises(elmo_tf.InputError, match="never overwritten"):
        elmo_serving.export(STANDARD, tmp_path, archive=DATA)

    def fill_the_disk(model, l2, folder, *_):
        folder.mkdir()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(bilm_export, "write_saved_model", fill_the_disk)
    with pytest.raises(elmo_tf.InputError, match="No space"):
        elmo_serving.export(STANDARD, tmp_path)
    assert not os.listdir(tmp_path)


def test_an_empty_tokenizer_means_the_models_own(tmp_path):
    with pytest.raises(elmo_tf.ModelError, match="no model"):  # The tokenizer passed its check.
        elmo_serving.export("absent", tmp_path, tokenizer="")
