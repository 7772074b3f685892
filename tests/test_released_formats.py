"""What users stored with a release must open in every later one. Never regenerate these samples."""

import gzip
import json
import pickle
import shutil
import tarfile

import keras
import pytest
import tensorflow as tf

import elmo_tasks
import elmo_tf
from elmo_cli.task import TASKS
from elmo_paper.reproduce.results import read_result
from elmo_serving import Client
from elmo_serving.server import Server
from elmo_tasks.data import read_labelled
from elmo_tasks.folder import StoredTask
from elmo_tasks.models.batches import padded_tokens
from tests.support import DATA, STANDARD, assert_close, read_arrays, recorded, run_python

RELEASED = DATA / "released"
SENTENCES, MIXES = recorded(STANDARD, "mix")
RAW = ["Mr. Lee doesn’t go."]
PICKLED_CLASSES = {  # By the modules that pickles of 0.1 name.
    "language_model": ["Score", "Substitute"],
    "engine.softmax": ["Score", "Substitute"],
    "tokenizers": ["Token"],
    "layers.char_lstm": ["CharLSTM"],
    "layers.character_ids": ["CharacterIds"],
    "layers.encoder_pair": ["EncoderPair"],
    "layers.transformer_stack": ["TransformerStack"],
    "layers.word_table": ["WordTable"],
}


def test_model_folder_1():
    elmo, expected = (
        elmo_tf.load(RELEASED / "model-1"),
        elmo_tf.load(STANDARD, tokenizer="characters"),
    )
    expected.prime(["the bank"])
    assert_close(elmo.embed(["ab"], "all"), expected.embed(["ab"], "all"))
    elmo.prime([])
    assert_close(elmo.embed(SENTENCES, "mix"), MIXES)


def test_a_pickled_vectorizer_keeps_the_default_model_of_its_day():
    earlier = pickle.loads((RELEASED / "vectorizer-1-unfitted.pickle").read_bytes())
    assert (earlier.model, earlier.layers) == ("mini", "top")
    assert pickle.loads(pickle.dumps(type(earlier)())).model is None


def test_pickled_results_and_layers_1():
    score, substitute, token, layer = pickle.loads((RELEASED / "objects-1.pickle").read_bytes())
    assert (score.predictions, round(score.perplexity)) == (4, 5683)
    assert (substitute.word, token.text, token.start) == ('"', "bank", 2)
    assert (type(layer), layer.max_characters) == (elmo_tf.layers.CharacterIds, 20)
    for module, names in PICKLED_CLASSES.items():
        for name in names:
            assert pickle.loads(f"celmo_tf.{module}\n{name}\n.".encode()).__name__ == name


@pytest.mark.parametrize("name", ["plain", "stateful", "onnx", "manylangs", "words", "vectorizer"])
def test_pickled_embedders_1(name):
    pickles, expected = pickle.loads(
        gzip.decompress((RELEASED / "embedders-1.pickle.gz").read_bytes())
    )
    model, texts = pickle.loads(pickles[name]), ["The bank rose.", "Mr. Li won’t go"]
    embed = model.transform if name == "vectorizer" else model.embed_pooled
    assert_close(embed(texts), expected[name])
    if name == "onnx":
        assert_close(model.score(texts, closed_vocabulary=True), expected["scores"], 1e-4)


def test_an_export_with_the_first_rules_keeps_them_on_the_server_and_in_the_client(tmp_path):
    with tarfile.open(RELEASED / "export-1-prose.tar.gz") as archive:
        archive.extractall(tmp_path / "1", filter="data")
    texts = ["Mr. O'Brien won’t go—ever…", "see a.org/b 👍🏽 gov\xadern cafe\u0301", "can't've\0x"]
    server = Server(tmp_path, port=0)
    try:
        in_graph = server.versions.current.signatures["raw_text"](text=tf.constant(texts))
        client = Client(server.address)
        vectors = client.embed_pooled(texts, "mix")
        served = client.served_model().predict("raw_text", {"text": texts}, list(in_graph))
    finally:
        server.stop()
    assert in_graph["tokens"][0, :2].numpy().tolist() == [b"Mr", b"."]
    assert_close(vectors, in_graph["default"])
    for name in "tokens", "token_starts", "token_ends":
        assert served[name].tolist() == in_graph[name].numpy().tolist()


def test_export_1():
    assert_close(elmo_tf.load(RELEASED / "export-1.tar.gz").embed(SENTENCES, "mix"), MIXES)


def test_keras_layer_1():
    model = keras.saving.load_model(RELEASED / "layer-1.keras")
    vectors = model(tf.constant([" ".join(tokens) for tokens in SENTENCES[:2]]))
    assert_close(vectors, [mix.mean(axis=0) for mix in MIXES[:2]])
    assert len(model.trainable_weights) == 2


@pytest.mark.parametrize("name", ["model-3", "export-3.tar.gz", "layer-3.keras"])
def test_elmoformanylangs_3(name):
    sentences, layers = recorded(DATA / "manylangs" / "pytorch-2")
    assert_close(elmo_tf.load(RELEASED / name).embed(sentences, "all"), layers)


def test_hub_keras_layer_1():
    script = """
import sys, keras, elmo_tf, tensorflow as tf
model = keras.saving.load_model(sys.argv[1])
print(model(tf.constant(sys.argv[2:])).numpy().tolist())
"""
    text = (" ".join(tokens) for tokens in SENTENCES[:2])
    vectors = json.loads(run_python(script, RELEASED / "hub-layer-1.keras", *text))
    assert_close(vectors, [mix.mean(axis=0) / 1.7 for mix in MIXES[:2]])  # It leaves gamma out.


@pytest.mark.parametrize("version", [1, 2])
def test_layer_cache(version, standard, tmp_path):
    path = tmp_path / "cache.hdf5"
    shutil.copy(RELEASED / f"layer-cache-{version}.hdf5", path)
    before = path.stat().st_ino
    assert_close(standard.cache(["Yes"], path)[0], recorded(STANDARD)[1][1])
    assert path.stat().st_ino == before


def test_training_run_1(cli, tmp_path):
    run = shutil.copytree(RELEASED / "run-1", tmp_path / "run")
    flags = "--config", RELEASED / "run-1.json", "--output", run, "--max-steps", 6
    assert "Resuming at step 3" in cli("train", RELEASED / "run-1.txt", *flags).err
    actual, expected = (
        read_arrays(run / "weights.hdf5"),
        read_arrays(RELEASED / "run-1-at-step-6.hdf5"),
    )
    assert_close([actual[name] for name in expected], list(expected.values()), 1e-5)


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    with tarfile.open(RELEASED / "tasks-1.tar.gz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("tasks"), filter="data")
    return folder


@pytest.mark.parametrize("task", TASKS)
def test_task_folder_1(task, tasks):
    model = StoredTask(tasks / task).build()
    examples = read_labelled(tasks / f"{task}.txt", model.settings)
    batch = tf.nest.map_structure(tf.constant, model.batch(examples[:1], padded_tokens))
    losses = json.loads((tasks / "losses.json").read_text())
    assert_close(model.objective(batch, model(batch)), losses[task])


def test_task_export_1_gives_what_it_holds(tasks, cli, tmp_path):
    server = Server(tasks / "export", port=0)
    try:
        signature = server.versions.current.signatures["serving_default"]
        assert signature(text=tf.constant(["Bo loves Rome ."]))["label"] == [b"good"]
        (record,) = Client(server.address).predict(["Bo loves Rome."])
        (tmp_path / "in.txt").write_text("Bo loves Rome.")
        flags = "--server", server.address, "--output-format", "tsv"
        table = cli("task", "predict", tmp_path / "in.txt", *flags).out
    finally:
        server.stop()
    assert 0.5 < record.pop("probability") <= 1
    assert record == {"key": "0", "label": "good", "tokens": ["Bo", "loves", "Rome."]}
    assert [line.split("\t")[1] for line in table.splitlines()] == ["label", "good"]


def test_keras_export_1(tmp_path):
    with tarfile.open(RELEASED / "keras-export-1.tar.gz") as archive:
        archive.extractall(tmp_path / "1", filter="data")
    server = Server(tmp_path, port=0)
    try:
        vectors = Client(server.address).predict([" ".join(tokens) for tokens in SENTENCES[:2]])
    finally:
        server.stop()
    assert_close(vectors, [mix.mean(axis=0) for mix in MIXES[:2]])


def test_experiment_result_1():
    result = read_result(RELEASED / "result-1.json")
    assert (result.name, result.seed, round(result.output["test"]["score"])) == (
        "tagging.elmo.0",
        0,
        75,
    )


def test_pipeline_folder_1_is_resumed(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "pipeline-1", tmp_path / "job"))
    command = "pipeline", "in.txt", "out", "--pooled", "--model", STANDARD, "--workers", 1
    assert "2 shards (2 from an earlier run)" in cli(*command, "--shard-tokens", 4).err


@pytest.fixture(scope="module")
def with_auto(tmp_path_factory):
    """The formats that first held the tokenizer `auto`, and what they make of `RAW`."""
    with tarfile.open(RELEASED / "tokenizer-auto.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("auto"), filter="data")
    return folder, json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("name", ["model-4", "layer-4.keras", "export-4"])
def test_models_4(with_auto, name):
    folder, expected = with_auto
    assert_close(elmo_tf.load(folder / name, engine="onnx").embed(RAW)[0], expected["vectors"])


def test_no_markers_layers_side_by_side_and_a_crf_5(tmp_path):
    with tarfile.open(RELEASED / "no-markers.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected, text = json.loads((tmp_path / "expected.json").read_text()), ["The bank rose ."]
    model = elmo_tf.load(tmp_path / "model-5", engine="onnx")
    assert_close(model.embed(text, [1, 0])[0], expected["vectors"])
    vectors, tags = keras.saving.load_model(tmp_path / "layer-5.keras")(tf.constant(text))
    assert_close(vectors[0], expected["vectors"])
    assert_close(tags[0], expected["tags"])


def test_task_2_and_exports_with_the_second_rules(with_auto):
    folder, expected = with_auto
    assert elmo_tasks.load(folder / "task-2").predict(RAW) == [expected["prediction"]]
    answers = []
    for name, method in [
        ("export-4", "embed"),
        ("keras-export-2", "predict"),
        ("task-export-2", "predict"),
    ]:
        server = Server(folder / name, port=0)
        try:
            answers += list(getattr(Client(server.address), method)(RAW))
        finally:
            server.stop()
    assert_close(answers[:2], [expected["vectors"]] * 2)
    assert answers[2] == expected["prediction"]
