"""The commands for studying words in context give rows that join back to their input."""

import json
import math
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from scipy.stats import binomtest

import elmo_tf
from elmo_cli.main import build_parser
from elmo_tf import presets
from elmo_tf.outputs.model_mark import model_mark
from tests.support import STANDARD, assert_close

TEXTS = ['The "bank" rose.', "  😀 “Bank”, it’s a bank. The river bank rose!", "", "No use"]
READERS = {
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False, precise_float=True),
    "csv": lambda path: pd.read_csv(path, dtype={"key": str, "item": str}, keep_default_na=False),
}


@pytest.fixture(autouse=True)
def stimuli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(
        {"item": ["007", "8", "9", "10"], "text": TEXTS, "word": ["a", "", "c", "d"]}
    )
    table.to_csv("in.csv", index=False)
    Path("words.txt").write_text("bank\n\nriver bank\nabsent\n")


@pytest.fixture(scope="module")
def elmo(scoring_model):
    return elmo_tf.load(scoring_model, engine="onnx")


@pytest.fixture
def run(cli, scoring_model):
    flags = "--model", scoring_model, "--engine", "onnx"

    def command(line):
        return cli(*line.split(), *flags)

    command.fails = lambda line: cli.fails(*line.split(), *flags)
    return command


@pytest.mark.parametrize("suffix", READERS)
def test_surprisal_by_word_joins_back(run, elmo, suffix):
    for _ in range(2):  # The second replaces the first.
        run(f"score in.csv out.{suffix} --surprisal --by-word --keep-columns item,3 --bits")
    table = READERS[suffix](f"out.{suffix}")
    assert list(table)[:7] == ["key", "item", "column_3", "position", "word", "start", "end"]
    assert list(table["item"].unique()) == ["007", "8", "10"]
    assert list(table["column_3"].unique()) == ["a", "", "d"]
    for key, words in table.groupby("key"):
        text = TEXTS[int(key)]
        assert (
            list(words.word) == text.split() == [text[w.start : w.end] for w in words.itertuples()]
        )
        assert list(words.position) == list(range(len(words)))
        sums = words[["forward_surprisal", "backward_surprisal"]].to_numpy().sum(axis=0)
        assert_close(sums * math.log(2), elmo.score([text])[0].surprisal.sum(axis=0), 1e-4)


def test_words_are_counted_through_a_documents_sentences(run, elmo):
    Path("in.txt").write_text(text := " It rose. 好。It fell. Yes")
    run("score in.txt out.parquet --by-word --split-sentences")
    words, sentences = pd.read_parquet("out.parquet"), elmo_tf.split_sentences(text)
    assert len(sentences) == 4 and list(words.position) == list(range(5))
    assert list(words.word) == text.split() == [text[w.start : w.end] for w in words.itertuples()]
    expected = sum(one.surprisal[:, 0].sum() for one in elmo.score(s.text for s in sentences))
    assert words.forward_surprisal.sum() == pytest.approx(expected)


def test_a_file_of_scores_has_no_total_and_bits_leave_perplexity_alone(run, elmo):
    (score,) = elmo.score(TEXTS[:1])
    said = run("score in.csv out.csv --bits --keep-columns item").err
    table = READERS["csv"]("out.csv")
    assert list(table.key) == ["0", "1", "3"]
    assert table.forward[0] == pytest.approx(score.forward / math.log(2))
    assert table.perplexity[0] == pytest.approx(score.perplexity)
    total = run("score in.csv --keep-columns item").out.splitlines()[-1].split("\t")
    assert total[:2] == ["total", ""] and total[5] in said


def test_scores_replace_nobodys_work(run):
    run("score in.csv out.csv --by-word")
    table = pd.read_csv("out.csv")
    table.insert(1, "reading_time", 250)
    table.to_csv("out.csv", index=False)
    assert "pass --overwrite" in run.fails("score in.csv out.csv --by-word")
    assert "would overwrite in.csv" in run.fails("score in.csv in.csv --overwrite")
    assert "would overwrite words.txt" in run.fails("embed in.csv words.txt --words words.txt")


@pytest.mark.parametrize("suffix", READERS)
def test_a_row_for_each_use(run, elmo, suffix):
    for _ in range(2):
        said = run(f"embed in.csv out.{suffix} --words words.txt --keep-columns item --layers 2,0")
    assert "1 of the listed words have no use: ['absent']" in said.err and "5 uses" in said.err
    uses = READERS[suffix](f"out.{suffix}")
    assert list(uses)[:5] == ["key", "item", "word", "start", "end"]
    spans = [(TEXTS[int(use.key)], use.start, use.end) for use in uses.itertuples()]
    assert [text[start:end] for text, start, end in spans] == [
        "bank",
        "Bank",
        "bank",
        "river bank",
        "bank",
    ]
    assert list(uses.word) == ["bank", "bank", "bank", "river bank", "bank"]
    vectors = uses.iloc[:, 5:].to_numpy() if suffix == "csv" else np.stack(uses.vector)
    assert_close(vectors, elmo.embed_spans(spans, [2, 0]))


def test_only_the_sentences_with_a_use_are_embedded(run, elmo, monkeypatch):
    seen, run_batch = [], elmo_tf.Embedder._run
    monkeypatch.setattr(
        elmo_tf.Embedder,
        "_run",
        lambda e, b, with_ends: seen.extend(b) or run_batch(e, b, with_ends),
    )
    Path("words.txt").write_text("river")
    run("embed in.csv out.parquet --words words.txt --split-sentences")
    (use,) = pd.read_parquet("out.parquet").itertuples()
    assert seen == [["The", "river", "bank", "rose", "!"]]
    assert TEXTS[int(use.key)][use.start : use.end] == "river"
    assert_close(use.vector, elmo.embed(seen[:1])[0][1])


def test_each_records_own_span(run, elmo):
    spans = [(TEXTS[0], 5, 9), (TEXTS[1], 5, 9), (TEXTS[1], 0, 3)]
    table = pd.DataFrame(spans, columns=["text", "from", "to"]).astype({"to": float})
    table.assign(both=[f"{start}:{end}" for _, start, end in spans]).to_csv("in.csv", index=False)
    for start, end in ("from", "to"), ("both", "both"):
        run(f"embed in.csv out.parquet --start-column {start} --end-column {end} --concat")
        uses = pd.read_parquet("out.parquet")
        assert list(uses.word) == ["bank", "Bank", "  😀"]
        assert_close(np.stack(uses.vector), elmo.embed_spans(spans, "concat"))


def test_a_span_is_not_moved_by_windows_line_breaks(run):
    command = "embed in.{} out.parquet --start-column a --end-column b".format
    for text in "One\r\nto\r\nbe a bank", "One\nto\nbe a bank":
        table = pd.DataFrame({"a": text.index("be"), "b": text.index(" a"), "text": [text]})
        table.to_csv("in.csv", index=False, lineterminator="\r\n")
        table.to_json("in.jsonl", orient="records", lines=True)
        if "\r" in text:
            assert "line 2: the text has a Windows line break" in run.fails(command("csv"))
        run(command("jsonl" if "\r" in text else "csv"))
        assert list(pd.read_parquet("out.parquet").word) == ["be"]


def test_kept_numbers_stay_numbers_and_formulas_stay_text(run):
    pd.DataFrame({"item": ["-0.5", "-1+A1"], "text": "a"}).to_csv("in.csv", index=False)
    run("score in.csv out.csv --keep-columns item")
    assert list(READERS["csv"]("out.csv")["item"]) == ["-0.5", "'-1+A1"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (
            "embed a.jsonl o.csv --start-column a --end-column b --id-column id",
            "(key 'x7'): 0 to 9",
        ),
        ("embed a.jsonl o.csv --start-column a --end-column id", "whole number, not 'x7'"),
        ("embed a.jsonl o.csv --start-column a --end-column b --text-column list", "holds tokens"),
        ("embed a.jsonl o.csv --start-column a", "needs both"),
        ("embed in.csv o.hdf5 --words words.txt", "End the name o.hdf5 in .parquet"),
        ("embed in.csv o.csv --words empty.txt", "lists no words"),
        ("embed in.csv o.hdf5 --layers 0,5", "a list of different indices"),
        ("score in.csv o.xlsx", "End the name o.xlsx in"),
        ("score in.csv o.csv --keep-columns absent", "expected one column 'absent'"),
        ("score in.csv o.csv --keep-columns word --by-word", "Give --keep-columns the number"),
        ("score words.txt o.csv --keep-columns a --input-format text", "needs a table"),
        ("probe pairs in.csv", "--good-column"),
        ("probe pairs in.csv --good-column text --bad-column word", "line 3: a text is empty"),
        ("probe pairs empty.txt", "no pairs"),
    ],
)
def test_mistakes(run, line, cause):
    Path("a.jsonl").write_text('{"id": "x7", "text": "a b", "a": 0, "b": 9, "list": ["a"]}\n')
    Path("empty.txt").write_text("\n")
    assert cause in run.fails(line)
    assert not list(Path().glob("o.*"))


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_minimal_pairs(run, elmo, direction):
    words = np.random.default_rng(0).choice(["the", "bank", "rose", "river", "Zed"], (40, 2, 4))
    pairs = pd.DataFrame([map(" ".join, pair) for pair in words], columns=["one", "other"])
    pairs.loc[0, "other"] = pairs.one[0]
    pairs["UID"] = ["a"] * 30 + ["b"] * 10
    good, bad = (np.array(elmo.score(pairs[name]))[:, :2] for name in ("one", "other"))
    gains = (good - bad) @ {"forward": [1, 0], "backward": [0, 1], "both": [1, 1]}[direction]
    right = (gains > 0) & (pairs.one != pairs.other)
    blimp = pairs.rename(columns={"one": "sentence_good", "other": "sentence_bad"})
    blimp[:25].to_json("a.jsonl", orient="records", lines=True)
    blimp[25:].to_json("b.jsonl", orient="records", lines=True)
    flag = f"--direction {direction}" * (direction != "forward")
    found = json.loads(run(f"probe pairs a.jsonl b.jsonl {flag}").out)
    for summary, own in (found, right), (found["groups"]["a"], right[:30]):
        interval = binomtest(own.sum(), len(own)).proportion_ci(method="wilson")
        assert summary["accuracy"] == pytest.approx(100 * own.mean())
        assert summary["interval"] == pytest.approx(np.multiply(100, interval), abs=0.006)
        assert (summary["pairs"], summary["ties"]) == (len(own), 1)
    pairs[["other", "one"]].to_csv("pairs.tsv", sep="\t", index=False)
    table = run(f"probe pairs pairs.tsv --good-column one --bad-column other {flag}").out
    assert json.loads(table) == found | {"groups": {}}


def test_outputs_record_their_model(run, cli, elmo, scoring_model, standard):
    for name in "a.hdf5", "a.npz", "a.parquet":
        run(f"embed in.csv {name} --pooled")
    run("embed in.csv uses.parquet --words words.txt")
    elmo.cache(["a"], "cache.hdf5")
    mark = elmo.mark()
    assert mark["elmo_model"] == scoring_model.name and len(mark["elmo_model_digest"]) == 16
    for name in "a.hdf5", "cache.hdf5":
        with h5py.File(name) as file:
            assert mark.items() <= dict(file.attrs).items()
    for name in "a.parquet", "uses.parquet":
        metadata = pyarrow.parquet.read_schema(name).metadata
        assert {key.decode(): value.decode() for key, value in metadata.items()} == mark
    with zipfile.ZipFile("a.npz") as file:
        assert json.loads(file.comment.removeprefix(b"elmo-tf embed")) == mark
    cli("embed", "in.csv", "a.hdf5", "--model", STANDARD, "--engine", "onnx")
    with h5py.File("a.hdf5") as file:  # Whichever engine has run it.
        assert dict(file.attrs) == standard.mark()
    assert standard.mark()["elmo_model_digest"] != mark["elmo_model_digest"]


def test_a_models_name_tells_nothing_of_its_owner():
    handles = None, "/home/bo/news/", "https://bo:secret@host/elmo/3?token=secret"
    names = [model_mark(handle, None)["elmo_model"] for handle in handles]
    assert names == [presets.DEFAULT, "news", "elmo/3"]


@pytest.mark.parametrize(
    "line",
    [
        *("embed a b", "pipeline a b", "score a", "neighbours a --word a", "probe pairs a"),
        *("compare a b", "explore"),
        *("probe pos --train a --test b", "probe senses --train a --test b"),
    ],
)
def test_commands_that_run_a_model_share_its_flags(line):
    wanted = {"model": "m", "engine": "onnx", "precision": "int8", "tokenizer": "words"}
    wanted |= {"options_file": "o", "weight_file": "w", "vocab_file": "v"}
    flags = build_parser().parse_args([*line.split(), *(f"--{n}={v}" for n, v in wanted.items())])
    assert wanted.items() <= vars(flags).items()
