"""What `embed` and `score` give joins back to the records that they were given."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

import elmo_tf
from tests.support import DATA, STANDARD, assert_close, read_arrays

TEXTS = {"007": "  The bank rose. It’s  a river. ", "a": "", "=b": 'Dr. Bo said "no". \nIt fell.'}
SENTENCES = ["The bank rose.", "It’s  a river.", "", 'Dr. Bo said "no".', "It fell."]
FLAGS = "--id-column", "id", "--tokenizer", "prose"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"id": list(TEXTS), "text": list(TEXTS.values())})
    frame.to_csv("in.csv", index=False, quoting=csv.QUOTE_ALL)
    frame.to_parquet("in.parquet")
    return "in.csv"


@pytest.fixture(scope="module")
def prose():
    return elmo_tf.load(STANDARD, tokenizer="prose")


def rows_of(printed):
    return list(csv.DictReader(io.StringIO(printed.out), delimiter="\t"))


def test_a_shard_of_all_layers_as_parquet(cli, table, prose):
    cli(
        "embed",
        table,
        "out.parquet",
        "--model",
        STANDARD,
        *FLAGS,
        "--pooled",
        "--all",
        "--shard=0/2",
    )
    written = pd.read_parquet("out.parquet")
    assert (list(written), list(written["key"])) == (["key", "vector"], ["007", "=b"])
    expected = prose.embed_pooled([TEXTS["007"], TEXTS["=b"]], "all")
    assert_close(np.array([np.stack(layers) for layers in written["vector"]]), expected)


@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
def test_sentences_keep_their_documents_id_and_their_offsets(name, cli, table, prose):
    cli("embed", name, "out.parquet", "--model", STANDARD, *FLAGS, "--pooled", "--split-sentences")
    written = pd.read_parquet("out.parquet")
    assert list(written["key"]) == ["007", "007", "a", "=b", "=b"]
    cut = [TEXTS[row.key][row.start : row.end] for row in written.itertuples()]
    assert cut == list(written["text"]) == SENTENCES
    assert_close(np.stack(written["vector"]), prose.embed_pooled(SENTENCES))


def test_offsets_in_named_arrays_and_json_lines(cli, table):
    flags = "--model", STANDARD, *FLAGS, "--split-sentences", "--shard", "0/3"
    cli("embed", table, "out.hdf5", *flags, "--forget-sentences")
    assert sorted(read_arrays("out.hdf5")) == ["007:17-31", "007:2-16"]
    lines = map(json.loads, cli("embed", table, "-", *flags).out.splitlines())
    assert [(one["key"], one["start"], one["end"]) for one in lines] == [
        ("007", 2, 16),
        ("007", 17, 31),
    ]


def test_tokens_are_not_split_into_sentences(cli, scoring_model):
    fasta = DATA / "cases" / "formula-ids.fasta"
    message = cli.fails("score", fasta, "--model", scoring_model, "--split-sentences")
    assert "Leave out --split-sentences" in message


def test_ids_in_the_table_of_scores_stay_text(cli, scoring_model):
    fasta = DATA / "cases" / "formula-ids.fasta"
    keys = [row["key"] for row in rows_of(cli("score", fasta, "--model", scoring_model))]
    assert keys == [
        "'=1+1",
        "'@SUM(A1)",
        "total",
        '"q',
        "'-5",
        "a/b",
        "..",
        "sentence_to_index",
        "total",
    ]


def test_scores_and_surprisal_of_a_documents_sentences(cli, table, scoring_model):
    command = "score", table, "--model", scoring_model, *FLAGS, "--split-sentences"
    *sentences, total = rows_of(cli(*command))
    assert [(row["key"], row["start"], row["unknown"]) for row in sentences[:2]] == [
        ("007", "2", "1"),
        ("007", "17", "3"),
    ]
    assert (len(sentences), total["key"], total["end"]) == (4, "total", "")

    tokens = [row for row in rows_of(cli(*command, "--surprisal")) if row["start"] == "2"]
    assert [(row["position"], row["token"], row["unknown"]) for row in tokens[:2]] == [
        ("0", "The", "1"),
        ("1", "bank", "0"),
    ]
    (expected,) = elmo_tf.load(scoring_model).score(["The bank rose ."])
    printed = [[row["forward_surprisal"], row["backward_surprisal"]] for row in tokens]
    assert_close(np.array(printed, float), expected.surprisal, 1e-4)


def test_raw_text_is_split_as_prose_without_a_flag(cli, table, prose):
    command = "embed", table, "out.npy", "--model", STANDARD, "--pooled"
    assert "warning" not in cli(*command).err
    assert_close(np.load("out.npy"), prose.embed_pooled(TEXTS.values()))
