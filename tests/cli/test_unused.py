"""An argument that would have no effect is refused, before any work."""

import shutil

import pytest

import elmo_tf
from tests.support import DATA, STANDARD

KERAS_FILE = DATA / "released" / "layer-1.keras"
TRAIN = "task train classification --train a.csv --output task"


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("embed a.csv out.npy --pooled --id-column id", "--id-column"),
        ("embed a.fasta out.hdf5 --id-column id", "--id-column"),
        ("embed a.fasta out.hdf5 --tokenizer words", "--tokenizer"),
        ("embed a.csv out.hdf5 --sheet 1", "--sheet"),
        ("embed a.csv out.hdf5 --engine onnx --cuda-device 0", "--cuda-device"),
        ("embed a.csv out.csv --words vocab.txt --start-column 1", "--start-column"),
        ("embed a.csv out.csv --words vocab.txt --forget-sentences", "--forget-sentences"),
        ("embed a.csv out.csv --pooled --keep-columns label", "--keep-columns"),
        ("probe pairs a.csv --text-column text", "--text-column"),
        ("probe pos --train a.csv --test a.csv --tokenizer prose", "--tokenizer"),
        ("score a.csv --precision int8 --tf32", "--tf32"),
        ("info --tf32", "--tf32"),
        (f"{TRAIN} --elmo none --precision int8", "--precision"),
        ("embed a.csv out.hdf5 --server 127.0.0.1:9 --cuda-device 0", "--cuda-device"),
        ("embed a.csv out.hdf5 --server 127.0.0.1:9 --vocab-file vocab.txt", "--vocab-file"),
        ("embed a.csv out.hdf5 --model-name other", "--model-name"),
        ("embed a.csv out.hdf5 --language de", "--language"),
        ("embed a.csv out.hdf5 --model standard --vocab-file vocab.txt", "--vocab-file"),
        ("export out --model model.keras --vocab-file vocab.txt", "--vocab-file"),
        ("convert standard out --half-softmax", "--half-softmax"),
        (f"{TRAIN} --elmo none --model standard", "--model"),
        (f"{TRAIN} --elmo top --l2 1", "--l2"),
        (f"{TRAIN} --tag-scheme io", "--tag-scheme"),
        (f"{TRAIN} --sheet 2", "--sheet"),
        (f"{TRAIN} --vectors-encoding cp1252", "--vectors-encoding"),
        ("vectors counts a.csv --output out.txt --epochs 2", "--epochs"),
        ("vectors counts a.csv --output out.txt --id-column id", "--id-column"),
        ("ngram a.csv --test a.csv --sheet 2", "--sheet"),
        ("neighbours a.csv --word a --sentence a --clusters 2", "--clusters"),
        ("neighbours a.csv --word a --picture out.png --any-word", "--any-word"),
    ],
)
def test_commands(cli, tmp_path, monkeypatch, line, named):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("id,text,label\n1,a b,x\n2,b a,y\n")
    (tmp_path / "a.fasta").write_text(">a\nMKV\n")
    (tmp_path / "vocab.txt").write_text("<S>\n</S>\n<UNK>\n")
    shutil.copy(KERAS_FILE, "model.keras")
    shutil.copytree(STANDARD, "standard")
    before = set(tmp_path.iterdir())
    error = cli.fails(*line.split())
    assert named in error and "no effect" in error
    assert set(tmp_path.iterdir()) == before


def test_a_vocabulary_for_a_keras_file_or_layer():
    for model in KERAS_FILE, elmo_tf.Elmo.from_preset(STANDARD):
        with pytest.raises(elmo_tf.InputError, match=r"vocab=.* no effect"):
            elmo_tf.load(model, vocab="vocab.txt")


def test_what_allennlp_takes_stays(cli, tmp_path):
    (tmp_path / "a.txt").write_text("Yes")
    flags = "--engine", "onnx", "--cuda-device", -1, "--include-package", "x", "--model", STANDARD
    assert "1 sentences" in cli("embed", tmp_path / "a.txt", tmp_path / "a.hdf5", *flags).err
