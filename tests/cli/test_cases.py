"""Small files as people bring them, each of which stands for a kind that is easily misread."""

import csv
import json

import openpyxl
import pyarrow.parquet
import pytest

import elmo_tasks
from elmo_tasks.examples import Document, Labelled, Propositions, Tagged
from elmo_tasks.readers import classification, coref, entailment, qa, srl, tagging
from elmo_tf import ElmoWarning, InputError
from elmo_tf.loaders.word_vectors import read_word_vectors
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.records import read_records
from elmo_training.plan import Job, make_plan
from tests.support import ROOT, STANDARD

CASES = ROOT / "tests" / "data" / "cases"
SMALL = "--elmo", "none", "--epochs", "1", "--units", "2", "--embedding-dim", "2"
SENTENCES = [["Ola", "Dahl", "ran", "home"], ["cats", "like", "Oslo", "too"]]
ENTITIES = [["B-PER", "I-PER", "O", "O"], ["O", "O", "B-LOC", "O"]]
UPOS = [["PROPN", "PROPN", "VERB", "ADV"], ["NOUN", "VERB", "PROPN", "ADV"]]
TEXTS = {
    "two-rows.csv": ["Good film . Loved it", "Bad film"],
    "reviews.csv": [
        *("A fine film , really", "Dull and far too long", "The café was great"),
        *('He said " no " twice', "Lovely acting", "Awful script"),
    ],
    "plus.conllup": [" ".join(tokens) for tokens in SENTENCES],
}


def read(reader, name, **options):
    return reader.read(CASES / name, ReadOptions("words", **options))


def printed(output):
    return [json.loads(line) for line in output.out.splitlines()]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder, reviews = tmp_path_factory.mktemp("cases") / "task", CASES / "reviews.csv"
    small = {"elmo": "none", "epochs": 1, "units": 2, "embedding_dim": 2}
    elmo_tasks.train("classification", reviews, folder, dev=reviews, **small)
    return folder


@pytest.mark.parametrize("name", TEXTS)
def test_embed_reads_only_the_texts(cli, name):
    found = printed(cli("embed", CASES / name, "-", "--model", STANDARD, "--pooled"))
    assert [" ".join(record["tokens"]) for record in found] == TEXTS[name]
    assert [record["key"] for record in found] == [str(n) for n in range(len(found))]


def test_score_vectors_and_train_read_the_same_texts(cli, scoring_model, tmp_path):
    table = CASES / "two-rows.csv"
    scores = cli("score", table, "--model", scoring_model, "--id-column", "id").out
    assert [row.split("\t")[0] for row in scores.splitlines()] == ["key", "1", "2", "total"]
    cli("vectors", "counts", table, "--output", tmp_path / "v.txt", "--min-count", 1, "--dim", 2)
    assert {*read_word_vectors(tmp_path / "v.txt").words} == {*" ".join(TEXTS[table.name]).split()}

    job = Job([str(table)], tmp_path / "run", str(STANDARD / "options.json"))
    corpus = make_plan(job, 1).corpus
    assert (corpus.folder / "text").read_text() == "Good\tfilm\t.\nLoved\tit\nBad\tfilm\n"


def test_predictions_stay_in_step_with_their_rows(cli, classifier):
    def predict(name, *flags):
        return cli("task", "predict", classifier, CASES / name, *flags)

    assert len(printed(predict("one-column.csv"))) == 3
    output = predict("row-like-header.csv")
    assert len(printed(output)) == 3 and "line 3 equals the header" in output.err
    labels = [record["label"] for record in printed(predict("empty-cell.csv"))]
    assert [label is None for label in labels] == [False, True, False]


@pytest.mark.parametrize(
    ("name", "flags", "remedy"),
    [
        ("unknown-header.csv", "--text-column 2", "--header 1"),
        ("excel-unicode.txt", "--encoding utf-16", "--input-format tsv"),
    ],
)
def test_predict_asks_about_a_header(cli, classifier, name, flags, remedy):
    command = "task", "predict", classifier, CASES / name, *flags.split()
    assert remedy in cli.fails(*command)
    found = printed(cli(*command, *remedy.split(), "--id-column", 1))
    assert [record["key"] for record in found] == ["1", "2"]


def test_a_file_that_parses_both_ways_needs_the_flag(cli, classifier):
    command = "task", "evaluate", classifier, CASES / "quoted-break.tsv"
    assert "--quoting csv" in cli.fails(*command)
    for quoting, count in [("csv", 2), ("none", 3)]:
        assert printed(cli(*command, "--quoting", quoting))[0]["examples"] == count


def test_labels_in_another_case_are_refused(cli, classifier, tmp_path):
    capitals = CASES / "reviews-capitals.csv"
    train = "train", "classification", "--train", CASES / "reviews.csv", *SMALL
    for command in [("evaluate", classifier), (*train, "--output", tmp_path / "task", "--dev")]:
        message = cli.fails("task", *command, capitals)
        assert "'Pos'" in message and "'pos'" in message


def test_labelled_tables():
    assert read(classification, "records.json") == [Labelled(["a", "b"], "x"), Labelled(["c"], "y")]
    by_number = read(classification, "key-order.jsonl", text_column="1", label_column="2")
    assert by_number == [Labelled(["a"], "x"), Labelled(["b", "c"], "y")]
    examples = read(classification, "fasttext.txt")
    assert examples[0].tokens == ["warm", "bread"]
    assert [example.label for example in examples] == ["good", "bad", "good", "bad"]


def test_quoted_pairs_are_predicted_for_as_they_are_learnt():
    raw = entailment.read_raw(CASES / "pairs-quoted.tsv", ReadOptions("words"))
    labelled = read(entailment, "pairs-quoted.tsv")
    assert [pair[:2] for _, pair in raw] == [pair[:2] for pair in labelled]
    assert len(labelled) == 3 and labelled[2].premise == ["A", "girl", "sings", "."]


def test_tags_in_tables():
    assert read(tagging, "tags.jsonl") == [
        Tagged(["Ada", "ran"], ["B-PER", "O"]),
        Tagged(["Oslo", "x"], ["B-LOC", "O"]),
    ]
    assert read(tagging, "tags.csv") == [
        Tagged(["Ada", "moved"], ["B-PER", "O"]),
        Tagged(["Oslo"], ["B-LOC"]),
    ]
    first, _ = read(tagging, "tags-from-excel.txt", quoting="csv")
    assert first.tokens == ["He", "said", '"', "Oslo", ","]


@pytest.mark.parametrize(
    ("name", "options", "tags"),
    [
        ("io.conll", {"tag_scheme": "io"}, ENTITIES),
        ("spaces-then-tab.conllu", {}, UPOS),
        ("misc-ner.conllu", {"label_column": "misc:Tag"}, ENTITIES),
        ("plus.conllup", {"label_column": "ner"}, ENTITIES),
        ("props.conllu", {}, UPOS),
    ],
)
def test_tags_in_columns(name, options, tags):
    assert read(tagging, name, **options) == list(map(Tagged, SENTENCES, tags))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tags-from-excel.txt", {}, "line 3: .*--quoting csv"),
        ("tags-mixed-case.txt", {}, "line 2: the label 'per' is 'PER'"),
        ("inline.tsv", {}, "more than a token"),
        ("misc-ner.conllu", {"label_column": "misc"}, "--label-column misc:Tag"),
    ],
)
def test_tags_that_would_be_learnt_wrongly(name, options, message):
    with pytest.raises(InputError, match=message):
        read(tagging, name, **options)


def test_bare_tags_become_spans_by_a_flag_that_the_task_remembers(cli, tmp_path):
    data, folder = CASES / "io.conll", tmp_path / "task"
    assert read(tagging, "io.conll", tag_scheme="plain")[0].tags == ["PER", "PER", "O", "O"]
    files = "--train", data, "--dev", data, "--output", folder
    assert "--tag-scheme io" in cli.fails("task", "train", "tagging", *files, *SMALL)
    cli("task", "train", "tagging", *files, *SMALL, "--tag-scheme", "io")
    output = cli("task", "evaluate", folder, data)
    assert "recall" in printed(output)[0] and "--tag-scheme" not in output.err


def test_a_gap_in_the_words_numbers():
    words = ["Ola", "ran", "."]
    assert read(srl, "gap.gold_conll") == [Propositions(words, {1: ["B-ARG0", "B-V", "O"]})]
    assert read(coref, "gap.gold_conll") == [Document("d_0", [words], [[(0, 0)]])]


def test_an_answer_with_a_wrong_offset_is_realigned():
    with pytest.warns(ElmoWarning, match=r"qas\[0\]: the answer 'Lake Orn' .* nearest match: 1"):
        questions = read(qa, "offset.json")
    assert [(question.id, question.span) for question in questions] == [
        ("1", (4, 5)),
        ("2", (1, 1)),
    ]


@pytest.mark.parametrize(
    ("name", "words"),
    [("blank-word.vec", ["cat", "dog"]), ("phrase.vec", ["cat", "route 9", "dog"])],
)
def test_the_header_gives_the_vectors_size(name, words):
    vectors = read_word_vectors(CASES / name)
    assert vectors.words == words and vectors.matrix[-1] == pytest.approx([0.5, 0.6])


@pytest.mark.parametrize("flag", ["--vectors", "--model"])
def test_vectors_in_another_encoding(cli, tmp_path, flag):
    (tmp_path / "pets.txt").write_text("a cat\nthe cat\na dog\n")
    command = "neighbours", tmp_path / "pets.txt", "--word", "cat", "--sentence", "cat", "--json"
    command += "--model", STANDARD, flag, CASES / "bad-byte.vec"
    assert "--vectors-encoding" in cli.fails(*command)
    [found] = printed(cli(*command, "--vectors-encoding", "latin-1"))
    assert {near["word"] for near in found["words"]} == {"\x97", "dog"}


def test_fasta_under_another_name(cli, tmp_path):
    command = "embed", CASES / "comment.pro", "-", "--model", STANDARD, "--pooled"
    assert "--input-format fasta" in cli.fails(*command)
    [record] = printed(cli(*command, "--input-format", "fasta"))
    assert (record["key"], record["tokens"]) == ("p1", list("MKVLAAGHTRW"))

    titled = tmp_path / "titled.pro"
    titled.write_text("My proteins\n" + (CASES / "comment.pro").read_text())
    with pytest.warns(ElmoWarning, match="All before line 3 is skipped"):
        [record] = read_records(titled, ReadOptions(input_format="fasta"))
    assert record.text == "MKVLAAGHTRW"


def test_ids_stay_text_in_a_spreadsheet(cli, scoring_model):
    table = cli("score", CASES / "formula-ids.fasta", "--model", scoring_model).out
    keys = [row[0] for row in csv.reader(table.splitlines(), delimiter="\t")]
    assert keys[1:3] == ["'=1+1", "'@SUM(A1)"] and keys[4:6] == ['"q', "'-5"]


def embedding(path, *flags):
    return "embed", path, "-", "--model", STANDARD, "--pooled", *flags


def embedded(cli, path, *flags):
    return [" ".join(record["tokens"]) for record in printed(cli(*embedding(path, *flags)))]


@pytest.mark.parametrize(("name", "keys"), [("quotes.txt", "00011112222"), ("wrapped.txt", "004")])
def test_documents_give_whole_sentences(cli, name, keys):
    found = printed(cli(*embedding(CASES / name, "--split-sentences")))
    assert "".join(record["key"] for record in found) == keys
    assert all("".join(record["tokens"]).count(".") == 1 for record in found)


@pytest.mark.parametrize(
    ("name", "advice", "first", "count"),
    [
        ("labelled-tab.txt", ["--input-format tsv", "--text-column 1"], "Good film .", 4),
        ("labelled-comma.txt", ["--input-format csv", "--text-column 2"], "Good film .", 4),
        ("answers.txt", ["--input-format csv", "--text-column Q2"], "The staff were kind to us", 3),
        ("trailing-tab.tsv", ["--quoting none"], '" 7 inch screen', 4),
        ("tokens.tsv", ["--input-format conll"], "Aspirin eases pain", 2),
    ],
)
def test_following_the_advice_gives_the_texts(cli, name, advice, first, count):
    flags = []
    for step in advice:
        assert step.removesuffix(" Q2").rstrip(" 12") in cli.fails(*embedding(CASES / name, *flags))
        flags += step.split()
    flags += [] if "conll" in flags else ["--tokenizer", "words"]
    texts = embedded(cli, CASES / name, *flags)
    assert (texts[0], len(texts)) == (first, count)


def test_predict_does_not_take_words_for_sentences(cli, classifier):
    command = "task", "predict", classifier, CASES / "tokens.tsv"
    for flags in [(), ("--text-column", 1)]:
        assert "--input-format conll" in cli.fails(*command, *flags)
    assert len(printed(cli(*command, "--input-format", "conll"))) == 2


def test_parquet_keeps_a_fasta_id(cli, tmp_path):
    cli("embed", CASES / "domain.fasta", tmp_path / "a.parquet", "--model", STANDARD, "--pooled")
    assert pyarrow.parquet.read_table(tmp_path / "a.parquet")["key"].to_pylist() == ["P00001/18-25"]


def test_a_stray_cell_is_named(cli, tmp_path):
    assert "XFD6000. Delete the stray cell" in cli.fails(*embedding(CASES / "stray-cell.xlsx"))
    book = openpyxl.load_workbook(CASES / "stray-cell.xlsx")
    book.active["XFD6000"] = None
    book.save(tmp_path / "a.xlsx")
    assert embedded(cli, tmp_path / "a.xlsx") == ["A fine film", "Dull"]


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("reviews.csv", "--sheet 1"),
        ("domain.fasta", "--id-column id"),
        ("records.json", "--quoting csv"),
        ("records.json", "--header none"),
        ("quotes.txt", "--quoting none"),
        ("stray-cell.xlsx", "--encoding cp1252"),
        ("reviews.csv", "--text-column 1 --input-format text"),
    ],
)
def test_an_option_that_the_format_does_not_use_is_refused(cli, name, flags):
    assert f"{flags.split()[0]} has no effect" in cli.fails(
        *embedding(CASES / name, *flags.split())
    )
