"""`elmo_tasks.train` and `load`, on examples in memory, and how their results join back."""

import json

import numpy as np
import pandas as pd
import pytest

import elmo_tasks
from elmo_tasks import arguments, training
from elmo_tasks.data import read_labelled, read_raw
from elmo_tasks.examples import Labelled, Pair, Tagged
from elmo_tasks.settings import Settings
from elmo_tf import ElmoError, ElmoWarning, InputError, embedder
from elmo_tf.loaders import keras_weights
from elmo_tf.readers.read_options import ReadOptions
from tests.support import STANDARD, read_json
from tests.tasks.made_up import PEOPLE, PLACES

LABELS = {"loves": "+ very good", "hates": "=bad"}
PAIRS = [(f"{a} {verb} {b}", LABELS[verb]) for a in PEOPLE for verb in LABELS for b in PLACES]
GOOD, BAD = LABELS.values()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    output, opened = tmp_path_factory.mktemp("python") / "task", []
    sizes = {"units": 6, "embedding_dim": 8, "epochs": 30, "learning_rate": 0.02, "dropout": 0}
    with pytest.MonkeyPatch.context() as patch:
        open_model = training.open_model
        patch.setattr(training, "open_model", lambda m: opened.append(m) or open_model(m))
        built, new_bilm = [], keras_weights.new_bilm
        patch.setattr(keras_weights, "new_bilm", lambda *a: built.append(a) or new_bilm(*a))
        results = elmo_tasks.train(
            "classification", train=iter(PAIRS), output=output, model=STANDARD, **sizes
        )
    assert (opened, len(built)) == ([STANDARD], 1)
    assert read_json(output / "results.json") == {"format_version": 2, **results}
    return output


@pytest.fixture(scope="module")
def classifier(folder):
    return elmo_tasks.load(folder)


def test_without_dev_a_part_is_held_out(folder):
    results = read_json(folder / "results.json")
    assert (results["train_examples"], results["held_out_examples"]) == (22, 2)
    assert results["dev"] == {"score": 100, "accuracy": 100, "examples": 2}


@pytest.mark.parametrize(
    "texts",
    [
        ["Bo loves Rome", "", ["Bo", "hates", "Oslo"]],
        np.array(["Bo loves Rome", " ", "Bo hates Oslo"]),
        pd.Series(["Bo loves Rome", pd.NA, "Bo hates Oslo"], [9, 8, 7], "string", name="text"),
        pd.DataFrame({"Review": ["Bo loves Rome", np.nan, "Bo hates Oslo"]}),
        [{"text": "Bo loves Rome"}, {"text": None}, {"text": "Bo hates Oslo", "x": np.ones(2)}],
    ],
    ids=lambda texts: type(texts).__name__,
)
def test_text_n_is_prediction_n(texts, classifier):
    found = [(one["key"], one["label"]) for one in classifier.predict(texts)]
    assert found == [("0", GOOD), ("1", None), ("2", BAD)]


@pytest.mark.filterwarnings("ignore:This machine runs")
@pytest.mark.parametrize(
    ("flags", "expected", "tolerance"),
    [
        ([], ("onnx", "float32"), 0),
        (["--engine", "tensorflow"], ("tensorflow", "float32"), 2e-5),
        (["--precision", "int8", "--tf32"], ("onnx", "int8"), 0.05),
    ],
)
def test_the_flags_choose_what_runs_the_bilm(
    classifier, folder, cli, tmp_path, monkeypatch, flags, expected, tolerance
):
    (default,), started, start = classifier.predict(["Bo loves Rome"]), [], embedder.start_engine
    monkeypatch.setattr(embedder, "start_engine", lambda *a: started.append(a[1:]) or start(*a))
    (tmp_path / "in.txt").write_text("Bo loves Rome")
    found = json.loads(cli("task", "predict", folder, tmp_path / "in.txt", *flags).out)
    assert started == [expected]
    assert found["probabilities"] == pytest.approx(default["probabilities"], abs=tolerance)


def test_ids_and_labels_are_exact_in_json_and_stay_text_in_csv(classifier, folder, cli, tmp_path):
    frame = pd.DataFrame(
        {"no": ["007", "@x", "007"], "body": ["Bo loves Rome", "", "Bo hates Oslo"]}
    )
    found = classifier.predict(frame, id_column="no", text_column=2)
    assert [one["key"] for one in found] == ["007", "@x", "007"]
    assert list(found[0]["probabilities"]) == classifier.labels == [GOOD, BAD]
    assert classifier.predict([]) == []
    assert classifier.predict([{"#": "007", "text": "Bo"}], id_column="#")[0]["key"] == "007"

    frame.to_csv(tmp_path / "in.csv", index=False)
    command = "task", "predict", folder, tmp_path / "in.csv"
    cli(*command, tmp_path / "out.CSV", "--id-column", "no", "--text-column", "body")
    table = pd.read_csv(tmp_path / "out.CSV", dtype={"key": str})
    assert list(table["key"]) == ["007", "'@x", "007"]
    assert list(table["label"].fillna("")) == [f"'{GOOD}", "", f"'{BAD}"]
    assert table[f"probability_{BAD}"][2] == found[2]["probability"]
    assert ".csv" in cli.fails(*command, tmp_path / "out.xlsx")


def test_scores_for_each_class_and_their_report(classifier, folder, cli, tmp_path):
    examples = [("Bo loves Rome", GOOD), ("Bo hates Rome", GOOD), ("Di hates Oslo", BAD)]
    scores = classifier.evaluate(examples)
    assert scores["confusion"] == {GOOD: {GOOD: 1, BAD: 1}, BAD: {GOOD: 0, BAD: 1}}
    rows = [json.dumps({"text": text, "label": label}) for text, label in examples]
    (tmp_path / "test.jsonl").write_text("\n".join(rows))
    assert cli("task", "evaluate", folder, tmp_path / "test.jsonl", "--report").out == (
        "task\tclassification\nscore\t66.7\naccuracy\t66.7\nexamples\t3\nmacro_f1\t66.7\n\n"
        "class\tprecision\trecall\tf1\tsupport\n"
        "'+ very good\t100.0\t50.0\t66.7\t2\n'=bad\t50.0\t100.0\t66.7\t1\n\n"
        "gold \\ predicted\t'+ very good\t'=bad\n'+ very good\t1\t1\n'=bad\t0\t1\n"
    )


@pytest.mark.parametrize("label", ["+ Very Good", "+ very  good", "+very\xa0good"])
def test_another_spelling_of_a_label_is_refused(label, classifier, tmp_path):
    examples = [("Bo loves Rome", label)]
    with pytest.raises(InputError, match=r"is '\+ very good' in the training data"):
        classifier.evaluate(examples)
    for split in "dev", "test":
        with pytest.raises(InputError, match=f"labels in {split},"):
            elmo_tasks.train(
                "classification", PAIRS, tmp_path / "new", elmo="none", **{split: examples}
            )
    assert not list(tmp_path.iterdir())


def test_a_new_label_is_told_of_and_counts_as_a_mistake(classifier):
    with pytest.warns(ElmoWarning, match="'unsure'"):
        assert classifier.evaluate([("Bo loves Rome", "unsure")])["score"] == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epoch": 1}, "Did you mean epochs"),
        ({"epochs": 0}, "epochs"),
        ({"task": "sentiment"}, "classification"),
        ({"tokenizer": "spacy"}, "tokenizer"),
        ({"quoting": "CSV"}, "'csv' or 'none'"),
        ({"phrases": True}, "Give --dev"),
        ({"train": []}, "train holds no"),
        ({"train": None}, "not NoneType"),
        ({"train": {"text": ["a"], "label": ["b"]}}, "not dict"),
        ({"train": ["only a text"]}, r"train, example 1: expected \(text, label\)"),
        ({"train": [("a", "x"), ("b", None)]}, "train, example 2"),
        ({"train": [(b"a", "x")]}, "Decode"),
        ({"train": pd.DataFrame({"a": ["x"], "b": ["y"]})}, "text.column"),
        ({"task": "coref"}, "CoNLL-2012"),
    ],
)
def test_a_mistake_in_training_is_an_elmo_error(changes, message, tmp_path):
    usual = {"task": "classification", "train": PAIRS, "output": tmp_path / "new", "elmo": "none"}
    with pytest.raises(ElmoError, match=message):
        elmo_tasks.train(**usual | changes)


def test_a_mistake_in_predicting_is_an_elmo_error(classifier):
    for texts, message in [("Bo loves Rome.", "in a list"), (PAIRS, "expected a string")]:
        with pytest.raises(InputError, match=message):
            classifier.predict(texts)
    with pytest.raises(InputError, match="Did you mean id_column"):
        classifier.predict(["a"], id_colum="id")
    with pytest.raises(InputError, match="path"):
        elmo_tasks.load(None)


def read(task, examples, labelled):
    settings = Settings(task=task, text_column="as trained" if task == "classification" else None)
    with arguments.as_file(examples, task, ReadOptions(), "it", labelled) as (path, options):
        if labelled:
            return read_labelled(path, settings, options)
        return [example for _, example in read_raw(path, settings, options)]


def test_each_task_takes_its_examples_from_memory():
    assert read("classification", [("a b", np.int64(1))], True) == [Labelled(["a", "b"], "1")]
    assert read("tagging", [(["Bo", "."], ["S-PER", "O"])], True) == [
        Tagged(["Bo", "."], ["B-PER", "O"])
    ]
    assert read("entailment", [("a", "b", "yes")], True) == [Pair(["a"], ["b"], "yes")]
    assert read("entailment", [("a", "")], False) == [Pair(["a"], [])]
    answers = [{"text": "Rome", "answer_start": 3}]
    assert read("qa", [("In Rome", "Where?", answers)], True)[0].span == (1, 1)
    assert read("qa", [("In Rome", "Where?")], False)[0].question == ["Where", "?"]
    for task in "tagging", "srl":
        found = read(task, ["Bo ran.", None, ["New York"]], False)
        assert [one.tokens for one in found] == [["Bo", "ran", "."], [], ["New York"]]
    found = read("coref", ["Bo ran.\n\nHe fell.", ""], False)
    assert [one.sentences for one in found] == [[["Bo", "ran", "."], ["He", "fell", "."]], []]
