"""An output replaces only an earlier output of its own kind, and holds no text by surprise."""

import io
import json
import os
import shutil
import stat
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors
from matplotlib.figure import Figure

import elmo_serving
import elmo_tf
from elmo_paper.analysis.neighbours import find_neighbours
from elmo_paper.analysis.sense_picture import PICTURE
from elmo_paper.analysis.static_vectors import train_word_vectors
from elmo_tasks import results
from elmo_tasks.models import MODELS
from elmo_tf import InputError
from elmo_tf.compat.allennlp import ElmoEmbedder
from elmo_tf.files.atomic import replacing
from elmo_tf.outputs.earlier_vectors import embedded_vectors
from elmo_tf.outputs.formats import FORMATS
from elmo_tf.outputs.scores import scores_kind
from elmo_tf.outputs.vectors import Embedded, VectorFile
from elmo_tf.outputs.word_vectors import WORD_VECTORS
from elmo_tf.readers.records import Record
from tests.support import DATA, ROOT, STANDARD, read_arrays

MODEL = "--model", STANDARD, "--engine", "onnx"
BANK = ROOT / "examples" / "bank.txt"
KINDS = {"embed": embedded_vectors(16), "predictions": results.PREDICTIONS}
KINDS |= {"words": WORD_VECTORS, "senses": PICTURE, "score": scores_kind()}


@pytest.fixture(autouse=True)
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("Zanzibar secret rose .\n\nYes\n")


def kinds_that_replace(path, kinds=KINDS):
    found = []
    for name, kind in kinds.items():
        try:
            kind.checked(path)
        except InputError as refusal:
            assert "--overwrite" in str(refusal) and kind.checked(path, overwrite=True)
        else:
            found.append(name)
    return found


@pytest.mark.parametrize(("version", "count"), [(1, 39), (2, 11)])
def test_each_released_output_is_replaced_by_its_own_command_alone(version, count):
    with tarfile.open(DATA / "released" / f"outputs-{version}.tar.gz") as tar:
        tar.extractall("old", filter="data")
    paths = list(Path("old").iterdir())
    assert len(paths) == count
    for path in paths:
        own = next(filter(path.name.startswith, KINDS), "embed")
        assert kinds_that_replace(path) == ([own] if path.stat().st_size else list(KINDS)), path


@pytest.mark.parametrize("suffix", FORMATS)
def test_new_vectors_are_known_whatever_model_gave_them(suffix):
    keys = ['"a", \\', "sentence_to_index"] if suffix == "jsonl" else ["a", "b"]
    rows = [Embedded(Record(key, 1, "é", ['"]', "é"]), np.full(3, -1e-9, "f")) for key in keys]
    for written in rows, []:
        VectorFile(f"out.{suffix}", pooled=True).write(written, (3,))
        assert "embed" in kinds_that_replace(f"out.{suffix}")


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv", "parquet"])
@pytest.mark.parametrize("task", MODELS)
def test_every_tasks_predictions_are_known(task, suffix):
    row = {"key": "é"} | dict.fromkeys(MODELS[task].json_fields)
    results.write_predictions([row], task, ["very good", 'a,"b"'], "out", suffix)
    assert kinds_that_replace("out") == ["predictions"]


def test_look_alikes_from_other_programs_are_kept():
    os.mkdir("mine")
    matrix = np.random.default_rng(0).normal(size=(20, 16)).astype("f")
    row = {"key": "0", "tokens": ["a"], "vectors": [0.5, 0.25]}
    texts = {
        "vectors.jsonl": json.dumps(row) + "\n",
        "data.jsonl": '{"key": "0", "text": "a", "label": "b"}\n',
        "tagged.jsonl": '{"key": "0", "tokens": ["a"], "tags": ["O"]}\n',
        "data.csv": "key,text,label\n0,a,b\n",
        "labelled.csv": "key,vector_0,label\n0,1,a\n",
        "saved-again.csv": "key,vector_0\r\n0,1\r\n",
        "glove.txt": "the 0.418234 0.24968\n",
        "word2vec.txt": "1 2\nthe 0.418234 0.249681 \n",
        "fasttext.vec": "1 2\nthe 0.1073 0.0089\n",
        "drawing.svg": "<svg></svg>",
        "paper.pdf": "%PDF-1.5\n/Creator (elmo-tf neighbours)",
        "cut.npz": "PK\3\4",
        "blank-first.txt": "\nnotes",
    }
    for name, content in texts.items():
        Path("mine", name).write_text(content, newline="")
    for name, array in {"wide": np.tile(matrix, 2), "double": matrix.astype("d")}.items():
        np.save(f"mine/{name}.npy", array)
        np.savez(f"mine/{name}.npz", a=array)
    np.save("mine/row.npy", matrix[0])
    np.savez("mine/labelled.npz", x=matrix, y=np.arange(20))
    with h5py.File("mine/features.hdf5", "w") as file:
        file["features"] = matrix
    VectorFile("mine/extended.hdf5").write([Embedded(Record("0", 1, "a", ["a"]), matrix)], ())
    with h5py.File("mine/extended.hdf5", "a") as file:
        file["labels"] = np.arange(20)
    pd.DataFrame({"key": ["0"], "vector": [matrix[0]]}).to_parquet("mine/vectors.parquet")
    (words := KeyedVectors(16)).add_vectors(list(map(str, range(20))), matrix)
    words.save_word2vec_format("mine/gensim.txt")
    (figure := Figure(figsize=(10, 5), dpi=150)).text(0.5, 0.5, "mine", color="#0072b2")
    for suffix in "png", "svg", "pdf":
        figure.savefig(f"mine/chart.{suffix}")
    assert [path for path in Path("mine").iterdir() if kinds_that_replace(path)] == []


@pytest.mark.parametrize(
    "command",
    [
        "embed a.jsonl b.jsonl --model absent",
        "task predict absent a.jsonl b.jsonl",
        "vectors counts --output b.jsonl a.jsonl",
        "neighbours a.jsonl --word a --model absent --picture b.jsonl",
        "export served --model absent --archive b.jsonl",
    ],
)
def test_a_slip_is_refused_before_any_model_is_opened(cli, command):
    for name in "a.jsonl", "b.jsonl":
        Path(name).write_text('{"text": "a b"}\n')
    assert "pass --overwrite" in cli.fails(*command.split())
    assert Path("b.jsonl").read_text() == '{"text": "a b"}\n'
    assert sorted(os.listdir()) == ["a.jsonl", "b.jsonl", "in.txt"]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (["embed", "in.txt", *MODEL, "--pooled"], "out.npy"),
        (["task", "predict", "classification", "in.txt"], "out.csv"),
        (["vectors", "counts", BANK, "--dim", 4, "--min-count", 1, "--output"], "out.txt.gz"),
        (["neighbours", BANK, "--word", "bank", *MODEL[:2], "--clusters=1", "--picture"], "a.pdf"),
    ],
)
def test_overwrite_replaces_a_file_once_and_a_rerun_keeps_its_mode(cli, command, output):
    with tarfile.open(DATA / "released" / "tasks-1.tar.gz") as tar:
        tar.extractall(".", [one for one in tar if "classification/" in one.name], filter="data")
    Path(output).write_text("mine")
    os.chmod(output, 0o600)
    assert "--overwrite" in cli.fails(*command, output)
    cli(*command, output, "--overwrite")
    cli(*command, output)
    assert Path(output).read_bytes() != b"mine" and stat.S_IMODE(os.stat(output).st_mode) == 0o600


def test_a_matrix_of_another_width_is_kept(cli):
    np.save("mine.npy", np.ones((2, 768), np.float32))
    assert "--overwrite" in cli.fails("embed", "in.txt", "mine.npy", *MODEL, "--pooled")
    assert np.load("mine.npy").shape == (2, 768)


def test_overwrite_never_replaces_an_input_or_a_model(cli):
    shutil.copytree(STANDARD, "model")
    embed = "embed", "in.txt", "--overwrite", *MODEL
    assert "would overwrite" in cli.fails(*embed, "in.txt", "--output-format", "jsonl")
    assert "would overwrite" in cli.fails(*embed, "out.npz", "--vocab-path", "in.txt")
    assert "holds a model" in cli.fails(*embed, "model/weights.hdf5")
    export = "export", "served", "--overwrite", "--archive"
    assert "would overwrite" in cli.fails(*export, "in.txt", "--vocab-file", "in.txt")
    assert "holds a model" in cli.fails(*export, "model/options.json")


def test_overwrite_replaces_a_vocabulary_and_an_onnx_file(cli):
    for name in "words.txt", "model.onnx":
        Path(name).write_text("mine")
    cli("embed", "in.txt", "out.npz", *MODEL, "--vocab-path", "words.txt", "--overwrite")
    assert "Zanzibar" in Path("words.txt").read_text()
    cli("export", "model.onnx", *MODEL[:2], "--overwrite")
    assert b"character_ids" in Path("model.onnx").read_bytes()


def test_python_calls_refuse_and_overwrite_alike():
    elmo = ElmoEmbedder(STANDARD / "options.json", STANDARD / "weights.hdf5")
    small, query = {"dim": 4, "min_count": 1}, {"word": "bank", "model": STANDARD, "clusters": 1}
    calls = {
        "a.hdf5": lambda path, **more: elmo.embed_file(io.StringIO("a\n"), path, **more),
        "a.txt": lambda path, **more: train_word_vectors(
            "counts", BANK, output=path, **small, **more
        ),
        "a.svg": lambda path, **more: find_neighbours(BANK, picture=path, **query, **more),
        "a.onnx": lambda path, **more: elmo_serving.export(STANDARD, path, **more),
    }
    for name, call in calls.items():
        Path(name).write_text("mine")
        with pytest.raises(InputError, match="overwrite=True"):
            call(name)
        assert Path(name).read_text() == "mine"
        call(name, overwrite=True)
        assert Path(name).read_bytes() != b"mine"


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_no_one_else_can_read_a_partial_file(mode):
    (target := Path("in.txt")).chmod(mode)
    with replacing(target) as partial:
        partial.write_text("new")
        assert stat.S_IMODE(partial.parent.stat().st_mode) == 0o700
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", mode)


@pytest.mark.parametrize("suffix", ["hdf5", "npz", "npy", "parquet", "csv"])
def test_pooled_vectors_hold_no_text(cli, suffix):
    cli("embed", "in.txt", f"out.{suffix}", *MODEL, "--pooled")
    assert b"Zanzibar" not in Path(f"out.{suffix}").read_bytes()
    if suffix == "hdf5":
        assert list(read_arrays("out.hdf5")) == ["0", "1", "2"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_forgotten_sentences_are_nowhere(cli, suffix):
    Path("in.csv").write_text("id,text\na,Zanzibar secret rose .\n")
    command = "embed", "in.csv", f"out.{suffix}", *MODEL, "--pooled", "--forget-sentences"
    leaks = [["--use-sentence-keys"], ["--vocab-path", "words.txt"], ["--id-column", "text"]]
    for flags in leaks:
        assert "Zanzibar" not in cli.fails(*command, *flags)
    assert sorted(os.listdir()) == ["in.csv", "in.txt"]
    printed = cli(*command, *["--id-column", "id", "--split-sentences"] * (suffix != "npy"))
    assert b"Zanzibar" not in Path(f"out.{suffix}").read_bytes() + printed.err.encode()


def test_a_strangers_arrays_of_the_models_width_are_not_replaced(cli, tmp_path):
    (tmp_path / "one.txt").write_text("Yes")
    matrix = np.ones((30, elmo_tf.load(STANDARD, engine="onnx").dim), np.float32)
    np.save(tmp_path / "mine.npy", matrix)
    np.savez(tmp_path / "mine.npz", first=matrix, second=matrix[:9])
    for name in "mine.npy", "mine.npz":
        error = cli.fails("embed", tmp_path / "one.txt", tmp_path / name, *MODEL, "--pooled")
        assert "--overwrite" in error
