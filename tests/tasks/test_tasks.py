"""Each task through the command: it learns, saves, reloads and predicts."""

import contextlib
import csv
import functools
import io
import json
import os
import shutil
from pathlib import Path

import grpc
import h5py
import numpy as np
import pyarrow.parquet
import pytest
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

import elmo_tasks
import elmo_tf
from elmo_cli.main import build_parser
from elmo_cli.task import TASKS
from elmo_serving import Client
from elmo_serving.server import Server
from elmo_tasks.data import read_labelled
from elmo_tasks.folder import StoredTask
from elmo_tasks.models.batches import padded_tokens
from elmo_tasks.results import write_predictions
from tests.serving.callers import assert_callers_are_alone, text_requests
from tests.support import STANDARD, assert_close, read_json
from tests.tasks import made_up

SMALL = "--units", 12, "--embedding-dim", 8, "--batch-size", 8, "--learning-rate", 0.02
STEADY = "--epochs", 16, "--dev-every", 8, "--dropout", 0, "--learning-rate", 0.008
FLAGS = {
    "tagging": ("--elmo", "top", "--elmo-at", "output"),
    "classification": ("--layer-norm", "--text-column", "text", *STEADY),
    "entailment": STEADY,
    "coref": ("--epochs", 4),
}
SENTENCE = "today Bo likes New York ."


def span(start, end, **more):
    return {**more, "start": start, "end": end, "text": " ".join(SENTENCE.split()[start:end])}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A task's folder, trained once. Its biLM is deleted afterwards, and the folder is moved."""

    @functools.cache
    def train(task):
        scratch = tmp_path_factory.mktemp(task)
        bilm = shutil.copytree(STANDARD, scratch / "bilm")
        flags = ["--model", bilm, "--output", scratch / "first", "--epochs", 8, *SMALL]
        for seed, (name, count) in enumerate([("train", 64), ("dev", 16), ("test", 24)]):
            flags += [f"--{name}", made_up.write(task, scratch / name, count, seed)]
        parsed = build_parser().parse_args(
            map(str, ["task", "train", task, *flags, *FLAGS.get(task, ())])
        )
        with contextlib.redirect_stdout(io.StringIO()):
            parsed.run(parsed)
        shutil.rmtree(bilm)
        assert not list(scratch.glob(".*"))
        return (scratch / "first").rename(scratch / "moved")

    return train


@pytest.fixture(scope="module", autouse=True)
def loaded_once():
    """Tracing a task takes far longer than predicting, so tests share it while its files last."""
    load = elmo_tasks.load
    by_settings = functools.cache(lambda folder, _, **running: load(folder, **running))

    def shared(folder, engine="auto", precision="float32"):
        settings = Path(folder) / "task.json"
        stored = settings.exists() and settings.read_bytes()
        return by_settings(Path(folder), stored, engine=engine, precision=precision)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(elmo_tasks, "load", shared)
        yield


def predict(cli, folder, text):
    (folder.parent / "input").write_text(text, "utf-8")
    printed = cli("task", "predict", folder, folder.parent / "input").out
    return [json.loads(line) for line in printed.splitlines()]


@pytest.mark.parametrize("task", TASKS)
def test_it_learns_and_scores_the_same_once_reloaded(task, trained, cli):
    folder = trained(task)
    results = read_json(folder / "results.json")
    assert results["test"]["score"] >= 95
    assert results["dev"]["score"] == max(epoch["dev"] for epoch in results["epochs"])
    printed = json.loads(cli("task", "evaluate", folder, folder.parent / "test").out)
    by_class = {name: printed.pop(name, None) for name in ("macro_f1", "classes", "confusion")}
    assert printed == pytest.approx({"task": task, **results["test"]})
    assert all(by_class.values()) == (task not in ("qa", "coref"))


@pytest.mark.parametrize("task", sorted(set(TASKS) - {"coref"}))
def test_an_example_is_untouched_by_the_padding_and_the_others_in_its_batch(task, trained):
    model = StoredTask(trained(task)).build()
    examples = read_labelled(trained(task).parent / "test", model.settings)
    examples.sort(key=lambda example: sum(map(len, model.rows(example))))

    def outputs(some):
        # Random layers in the padding, where a cache has zeros.
        def featurize(rows):
            tokens = padded_tokens(rows).tokens
            layers = np.random.default_rng(0).normal(
                size=(3, *tokens.shape, model.encoder.elmo.bilm.dim)
            )
            layers[:, tokens != ""] = np.cos(np.arange(layers.shape[-1]))
            return padded_tokens(rows)._replace(layers=tuple(layers.astype("f")))

        return model(tf.nest.map_structure(tf.constant, model.batch(some, featurize)))

    alone, together = outputs(examples[:1]), outputs([examples[0], examples[-1]])
    for name in {"scores", "logits", "start", "end"} & set(alone):
        own = alone[name][0]
        assert_close(together[name][0][: len(own)], own, 1e-4)


def test_tagging_raw_text(trained, cli):
    first, blank = predict(cli, trained("tagging"), "today Bo likes New York.\n\n")
    assert first["tags"] == ["O", "B-PER", "O", "B-LOC", "I-LOC", "O"]
    assert all(0.5 < found.pop("probability") <= 1 for found in first["spans"])
    assert first["spans"] == [
        span(1, 2, label="PER", char_start=6, char_end=8),
        span(3, 5, label="LOC", char_start=15, char_end=23),
    ]
    assert blank == {"key": "1", "tokens": [], "tags": [], "spans": []}


def test_batches_of_no_tokens_and_of_one(trained, cli):
    lines = predict(cli, trained("tagging"), "\n" * 64 + "Bo\n")
    assert [len(line["tags"]) for line in lines] == [0] * 64 + [1]


def test_classifying_raw_text(trained, cli):
    found = predict(cli, trained("classification"), "Bo loves Rome.\n\nAda hates Oslo, so.\n")
    assert len(found[2]["tokens"]) == 6  # Not a table, though training named a column.
    assert [found[0]["label"], found[2]["label"]] == ["good", "bad"]
    assert all(0.5 <= line["probability"] <= 1 for line in found[::2])
    assert found[0]["probabilities"]["good"] == found[0]["probability"]
    assert sum(found[0]["probabilities"].values()) == pytest.approx(1, abs=1e-4)
    no_label = {"label": None, "probability": None, "probabilities": None}
    assert found[1] == {"key": "1", "tokens": [], **no_label}


def test_entailment_of_raw_pairs(trained, cli):
    found = predict(cli, trained("entailment"), "Bo loves Rome.\tgood\nBo hates Rome.\tgood\n")
    assert [line["label"] for line in found] == ["entailment", "contradiction"]


def test_answers_are_cut_from_the_context_as_it_was_written(trained, cli):
    asked = [{"context": "Bo likes New  York.", "question": "Where is it?", "id": "q"}]
    asked.append({"context": "", "question": "Who?", "id": "empty"})
    assert predict(cli, trained("qa"), "\n".join(map(json.dumps, asked))) == [
        {"key": "q", "id": "q", "answer": "New  York", "start": 9, "end": 18},
        {"key": "empty", "id": "empty", "answer": "", "start": 0, "end": 0},
    ]


def test_roles_of_raw_text_whose_predicates_are_not_given(trained, cli):
    found, blank = predict(cli, trained("srl"), f"{SENTENCE}\n\n")
    arguments = [span(1, 2, label="ARG0"), span(3, 5, label="ARG1")]
    assert found["frames"] == [{"predicate": 2, "text": "likes", "arguments": arguments}]
    assert blank["frames"] == []


def test_coreference_in_raw_documents(trained, cli):
    text = "Bo likes Rome. Ada hates Oslo. Bo fears Oslo.\n\nCy\n"
    found, _ = predict(cli, trained("coref"), text)
    assert [[mention["start"] for mention in one] for one in found["clusters"]] == [[0, 8], [4]]


def test_only_the_mix_of_all_layers_learns_their_weights(trained):
    top, mix = (read_json(trained(t) / "results.json")["layer_weights"] for t in TASKS[:2])
    assert top == {"output": [0, 0, 1]}
    assert list(mix) == ["input", "output"] and mix["input"] != mix["output"]
    with h5py.File(STANDARD / "weights.hdf5") as before:
        reopened = StoredTask(trained("classification")).build()
        after = reopened.encoder.elmo.bilm.token_encoder.embeddings
        assert_close(after.numpy(), before["char_embed"][()], 0)


def test_a_label_that_training_never_saw_is_a_mistake_of_the_model(trained, cli, tmp_path):
    (tmp_path / "new").write_text("Bo\tB-PER\nlikes\tO\nRome\tB-CITY\n.\tO\n")
    scores = json.loads(cli("task", "evaluate", trained("tagging"), tmp_path / "new").out)
    assert scores["score"] == pytest.approx(50)


def test_exports_answer_in_the_cpp_loader_and_from_the_server(trained, cli, tmp_path):
    cli("task", "export", trained("tagging"), tmp_path / "tagger", "--max-tokens", 6)
    server = Server(tmp_path / "tagger", port=0)
    try:
        assert_tagger_is_served(tmp_path / "tagger" / "1", server, trained("tagging"))
        assert_served_as_local(server, trained("tagging"), cli, tmp_path)
        with pytest.raises(elmo_tf.InputError, match="has 7 tokens"):
            Client(server.address).predict([f"{SENTENCE} More"])
        other = "task", "predict", trained("classification"), "--server", server.address
        assert "is for classification" in cli.fails(*other)
    finally:
        server.stop()

    cli("task", "export", trained("classification"), tmp_path / "classifier", "--truncate")
    server = Server(tmp_path / "classifier", port=0)
    try:
        request = predict_pb2.PredictRequest(model_spec={"name": "elmo"})
        request.inputs["text"].CopyFrom(
            tf.make_tensor_proto(["Bo loves Rome.", "Di hates Oslo.", ""])
        )
        with grpc.insecure_channel(server.address) as channel:
            reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, 60)
        assert_served_as_local(server, trained("classification"), cli, tmp_path)
    finally:
        server.stop()
    assert tf.make_ndarray(reply.outputs["label"]).tolist() == [b"good", b"bad", b""]
    assert "Only tagging" in cli.fails("task", "export", trained("srl"), tmp_path / "roles")
    assert "--server" in cli.fails("task", "predict")


def assert_tagger_is_served(export, server, folder):
    texts = ["  👍 Bo likes New  York.", "", "Cy"]
    padded = {"tokens": [SENTENCE.split(), ["Cy"] * 6], "sequence_len": [6, 1]}
    requests = [("entities", {"text": texts}, None), ("tokens", padded, None)]
    requests += text_requests("serving_default", "text") + text_requests("entities", "text")
    entities, of_tokens, *_ = assert_callers_are_alone(export, server, requests)
    expected = ["O", "B-PER", "O", "B-LOC", "I-LOC", "O"]
    assert of_tokens["tags"].tolist() == [expected, ["B-PER", *[""] * 5]]
    records = elmo_tasks.load(folder).predict(texts)
    places = [(span["char_start"], span["char_end"]) for span in records[0]["spans"]]
    assert [texts[0][start:end] for start, end in places[-2:]] == ["Bo", "New  York"]
    for row, record in enumerate(records):
        count = entities["count"][row]
        for name in "label", "char_start", "char_end":
            assert entities[f"{name}s"][row, :count].tolist() == [s[name] for s in record["spans"]]
        shares = [span["probability"] for span in record["spans"]]
        assert entities["probabilities"][row, :count].tolist() == pytest.approx(shares, abs=1e-4)
    reply = server.versions.current.signatures["default"](text=tf.constant([b"\xff a"]))
    assert reply["tokens"].numpy().tolist() == [["\ufffd".encode(), b"a"]]


def assert_served_as_local(server, folder, cli, tmp_path):
    texts = [SENTENCE, "", " Di  hates Oslo."]
    with Client(server.address) as client:
        assert client.predict(texts) == elmo_tasks.load(folder).predict(texts)
    (source := tmp_path / "texts.txt").write_text("\n".join(texts))
    local, served = tmp_path / "local.csv", tmp_path / "served.csv"
    cli("task", "predict", folder, source, local)
    cli("task", "predict", "--server", server.address, source, served)
    assert served.read_bytes() == local.read_bytes()
    cli("task", "predict", folder, source, served, "--server", server.address)
    assert served.read_bytes() == local.read_bytes()


def test_pretrained_vectors_reach_words_that_training_never_saw(cli, tmp_path):
    words = [f"w{number}" for number in range(150)]
    kinds = dict(zip(words, np.random.default_rng(0).choice([-1, 1], len(words)), strict=True))
    (tmp_path / "vectors.txt").write_text("".join(f"{w} {3 * k} 1\n" for w, k in kinds.items()))
    for name, part in [("train.csv", words[:120]), ("dev.csv", words[120:])]:
        rows = "".join(f"{word.upper()},{kinds[word]}\n" for word in part)
        (tmp_path / name).write_text("text,label\n" + rows)
    files = "--train", tmp_path / "train.csv", "--dev", tmp_path / "dev.csv"
    flags = "--model", tmp_path / "vectors.txt", "--train-fraction", 0.5, "--epochs", 6, *SMALL
    printed = cli("task", "train", "classification", *files, *flags, "--output", tmp_path / "task")
    assert json.loads(printed.out)["train_examples"] == 60
    (tmp_path / "vectors.txt").unlink()
    assert json.loads(cli("task", "evaluate", tmp_path / "task", files[3]).out)["score"] == 100


def test_mistakes_get_one_line_and_lose_nothing(trained, cli, tmp_path):
    folder, data = trained("tagging"), trained("tagging").parent / "dev"
    train = "task", "train", "tagging", "--train", data, "--dev", data, "--elmo", "none", "--output"
    assert "not an empty folder" in cli.fails(*train, folder)
    assert "dropout" in cli.fails(*train, tmp_path / "new", "--dropout", 1)
    (tmp_path / "bad").write_text("a\tO\nb\tO\nc\n")
    assert "line 3" in cli.fails(*train, tmp_path / "new", "--test", tmp_path / "bad")
    assert not (tmp_path / "new").exists()
    assert "overwrite" in cli.fails("task", "predict", folder, data, data)
    os.mkfifo(tmp_path / "pipe")
    assert "not a plain file" in cli.fails("task", "predict", folder, data, tmp_path / "pipe")
    assert "has no task.json" in cli.fails("task", "evaluate", tmp_path, data)
    (tmp_path / "long").write_text("a " * 1001)
    assert "limit is 1,000" in cli.fails("task", "predict", trained("srl"), tmp_path / "long")

    copy = shutil.copytree(folder, tmp_path / "copy")
    for change, message in [({"units": 5}, "does not belong"), ({"format_version": 3}, "Upgrade")]:
        (copy / "task.json").write_text(json.dumps(read_json(folder / "task.json") | change))
        assert message in cli.fails("task", "evaluate", copy, data)


@pytest.mark.parametrize("task", TASKS)
def test_predictions_as_tables_hold_what_json_lines_hold(task, trained, tmp_path):
    asked = {"context": SENTENCE, "question": "Who ?"}
    lines = {"qa": [json.dumps(asked), json.dumps(asked | {"context": ""})]}
    lines["entailment"] = [f"{SENTENCE}\tgood", f"{SENTENCE}\t"]
    (tmp_path / "in").write_text("\n".join(lines.get(task, [SENTENCE, "", "=Bo"])) + "\n")
    model = elmo_tasks.load(trained(task))
    predictions = model.predict(tmp_path / "in")
    assert [one["key"] for one in predictions] == list("012")[: len(predictions)]
    expected = []
    for one in predictions:
        row = {name: json.dumps(v) if isinstance(v, list) else v for name, v in one.items()}
        if "probabilities" in row:
            probabilities = row.pop("probabilities") or dict.fromkeys(model.labels)
            row |= {f"probability_{label}": value for label, value in probabilities.items()}
        expected.append(row)
    for name in "csv", "parquet":
        write_predictions(predictions, task, model.labels, str(tmp_path / name), name)
    assert pyarrow.parquet.read_table(tmp_path / "parquet").to_pylist() == expected
    with (tmp_path / "csv").open(newline="") as file:
        for cells, row in zip(csv.DictReader(file), expected, strict=True):
            assert {
                n: type(row[n])(c) if row[n] is not None else c or None for n, c in cells.items()
            } == row
