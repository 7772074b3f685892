import json
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import elmo_tf
from elmo_tf.loaders.word_vectors import read_word_vectors
from tests.support import COMMAND, STANDARD, assert_close, read_arrays, run_python

LINES = ["The bank rose .", "", "a/b 100%", "The bank rose .", "."]
MODEL = "--model", STANDARD
AT_SPACES = "--tokenizer", "whitespace"


@pytest.fixture
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text("".join(f" {line}\n" for line in LINES))
    return "in.txt"


def test_allennlps_flags_and_layout(cli, text, standard):
    files = "--options-file", STANDARD / "options.json", "--weight_file", STANDARD / "weights.hdf5"
    cli("embed", text, "out.hdf5", "--all", *files, "--batch-size=2", "--file-friendly-logging")
    with h5py.File("out.hdf5") as file:
        assert_close([file[str(n)][()] for n in range(5)], standard.embed(LINES, "all"))
        assert (len(file), file["0"].dtype, file["sentence_to_index"].shape) == (6, "float32", (1,))
        index = json.loads(file["sentence_to_index"][0])
    assert index == {"The bank rose .": "3", "": "1", "a/b 100%": "2", ".": "4"}


def test_a_vocabulary_is_written_but_replaces_nothing(cli, text):
    flags = *MODEL, *AT_SPACES, "--include-package", "mine", "--vocab-path"
    cli("embed", text, "out.hdf5", *flags, "words.txt")
    assert Path("words.txt").read_text() == "<S>\n</S>\n<UNK>\n.\nThe\nbank\nrose\na/b\n100%\n"
    before = Path(text).read_text()
    assert "leaves it as it is" in cli("embed", text, "out.hdf5", *flags, text).err
    assert Path(text).read_text() == before
    assert "names the output" in cli.fails("embed", text, "new.hdf5", *flags, "./new.hdf5")


def test_sentence_keys(cli, text, standard):
    cli("embed", text, "out.h5", *MODEL, "--use-sentence-keys", "--layer", 0)
    arrays = read_arrays("out.h5")
    assert sorted(arrays) == ["%2E", "The bank rose .", "a%2Fb 100%25"]
    assert_close(arrays["%2E"], standard.embed(["."], 0)[0])
    cli("embed", text, "out.jsonl", *MODEL, "--use-sentence-keys")
    assert len(Path("out.jsonl").read_text().splitlines()) == len(LINES)


def test_shards_keep_their_line_numbers(cli, text, standard):
    cli("embed", text, "out.hdf5", *MODEL, "--top", "--shard", "1/2", "--forget-sentences")
    arrays = read_arrays("out.hdf5")
    assert list(arrays) == ["1", "3"]
    assert_close(list(arrays.values()), standard.embed(LINES[1::2], "top"))


def test_pooled_proteins_as_npz(cli, tmp_path, standard):
    (tmp_path / "in.fasta").write_text(">P1/1-3 name\nMKV\n>P2\nLA\n")
    cli("embed", tmp_path / "in.fasta", tmp_path / "out.npz", *MODEL, "--pooled")
    with np.load(tmp_path / "out.npz") as arrays:
        assert_close(
            [arrays["P1_1-3"], arrays["P2"]], list(standard.embed_pooled(["M K V", "L A"]))
        )


@pytest.mark.parametrize(("suffix", "opened"), [("hdf5", h5py.File), ("npz", np.load)])
def test_fasta_ids_keep_their_released_names_as_arrays(cli, tmp_path, suffix, opened):
    ids = "a/b", "a_b", ".", "sentence_to_index", "P1", "P1"
    (tmp_path / "in.fasta").write_text("".join(f">{one}\nMKV\n" for one in ids))
    cli("embed", tmp_path / "in.fasta", tmp_path / f"out.{suffix}", *MODEL, "--pooled")
    with opened(tmp_path / f"out.{suffix}") as file:
        assert set(file) == {"a_b", "a_b#2", ".#2", "sentence_to_index#2", "P1", "P1#2"}


def test_pipes_carry_results_and_nothing_else(standard):
    command = [*COMMAND, "embed", "-", "-", *MODEL]
    done = subprocess.run(command, input='\ufeffa "é\r\n\r\n'.encode(), capture_output=True)
    first, second = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, second) == (0, {"key": "1", "tokens": [], "vectors": []})
    assert all(b"sentences" in line for line in done.stderr.split(b"\r") if line.strip())
    assert first["tokens"] == ["a", '"', "é"]
    assert_close(first["vectors"], standard.embed(['a "é'])[0], 1e-6)


@pytest.mark.parametrize("output", ["out.hdf5", "out.npz", "out.jsonl"])
def test_a_failed_run_leaves_the_old_output(cli, tmp_path, output):
    (tmp_path / "in.txt").write_bytes(b"a\n" * 1500 + b"caf\xe9\n")
    (tmp_path / output).write_text("old")
    command = "embed", tmp_path / "in.txt", tmp_path / output, *MODEL, "--overwrite"
    assert "line 1501" in cli(*command, status=1).err
    assert (tmp_path / output).read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_full_disk_is_one_line(tmp_path):
    (tmp_path / "in.txt").write_text("a b c\n" * 3000)
    limited = "sh", "-c", 'ulimit -f 400; exec "$@"', "sh"
    command = [*limited, *COMMAND, "embed", "in.txt", "out.h5", *MODEL, "--engine", "onnx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr[-999:]
    assert "Cannot write" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.txt"]


def test_the_output_never_replaces_a_model(cli, text):
    cli("convert", STANDARD, "model")
    assert "holds a model" in cli.fails("embed", text, "model/weights.hdf5", "--model", "model")


def test_an_interrupted_run_leaves_the_old_output(tmp_path):
    (tmp_path / "out.hdf5").write_text("old")
    command = [*COMMAND, "embed", "-", tmp_path / "out.hdf5", *MODEL, "--overwrite"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while not list(tmp_path.glob(".*")) and process.poll() is None:
            time.sleep(0.1)
        time.sleep(0.5)
        process.send_signal(signal.SIGTERM)
        assert (process.wait(60), process.stderr.read()) == (130, b"elmo-tf: interrupted\n")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("none.txt out.npz", 1, "Cannot read none.txt"),
        ("in.txt out.dat", 1, "--output-format"),
        ("in.txt out.csv", 1, "Add --pooled"),
        ("in.txt - --pooled --output-format npy", 1, "standard output"),
        ("in.txt out.npy --pooled --use-sentence-keys", 1, "Write .parquet"),
        ("in.txt out.h5 --id-column id --use-sentence-keys", 1, "Keep one"),
        ("in.txt .", 1, "not a plain file"),
        ("in.txt in.txt --output-format jsonl", 1, "would overwrite"),
        ("in.txt in.txt/out.npz", 1, "Cannot write"),
        ("in.txt out.npz --layer 7", 1, "from 0 to 2"),
        ("in.txt out.npz --shard 2/2", 2, "from 0 to N-1"),
        ("in.txt out.npz --all --top", 2, "not allowed"),
        ("in.txt out.npz --batch-size 0", 2, "at least 1"),
    ],
)
def test_a_mistake_is_one_line(cli, text, arguments, status, message):
    assert message in cli.fails("embed", *arguments.split(), *MODEL, status=status)


def test_help_needs_no_tensorflow():
    code = "import sys, elmo_cli.main as m; m.build_parser().format_help(); print(*sys.modules)"
    assert not {"tensorflow", "numpy", "elmo_tf.embedder"} & set(run_python(code).split())


def test_score(cli, text, scoring_model):
    printed = cli("score", text, "--model", scoring_model, *AT_SPACES)
    rows = [line.split("\t") for line in printed.out.splitlines()]
    assert [row[0] for row in rows] == ["key", "0", "2", "3", "4", "total"]
    scores = np.array(elmo_tf.load(scoring_model).score(map(str.split, filter(None, LINES))))
    forward, backward, count = scores.sum(axis=0)
    perplexity = np.exp(-(forward + backward) / 2 / count)
    assert_close(np.array(rows[-1][1:], float), [count, forward, backward, perplexity, 4], 1e-3)
    assert [row[5] for row in rows] == ["unknown", "1", "2", "1", "0", "4"]
    assert "no softmax" in cli.fails("score", text, *MODEL)


def test_convert_and_info(cli, tmp_path, scoring_model):
    cli("convert", scoring_model, tmp_path / "new", "--tokenizer", "words", "--half-softmax")
    arrays = read_arrays(tmp_path / "new" / "weights.hdf5")
    assert (arrays["softmax/W"].dtype, arrays["char_embed"].dtype) == ("float16", "float32")
    lines = cli("info", "--model", tmp_path / "new").out.splitlines()
    facts = {name: value.strip() for name, value in (line.split(":") for line in lines)}
    parameters = sum(a.size for a in read_arrays(STANDARD / "weights.hdf5").values())
    assert facts["parameters"] == f"{parameters:,}"
    assert (facts["vectors"], facts["softmax"], facts["tokenizer"]) == (
        "3 layers of 16",
        "8 words",
        "words",
    )


def test_word_vectors_are_learned_and_looked_up_for_the_words_of_raw_text(cli, tmp_path):
    (tmp_path / "prose.txt").write_text("The bank rose, and fell.\n" * 300)
    files = [tmp_path / "prose.txt"] * 2
    command = "vectors", "counts", *files, "--dim", 2, "--output", tmp_path / "vectors.txt"
    assert "warning" not in cli(*command).err
    vectors = read_word_vectors(tmp_path / "vectors.txt")
    assert set(vectors.words) == {"The", "bank", "rose", ",", "and", "fell", "."}
    assert_close(vectors.embed(["The bank fell."]), vectors.embed([["The", "bank", "fell", "."]]))
