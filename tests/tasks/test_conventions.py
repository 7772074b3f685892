import pytest
import tensorflow as tf

import elmo_serving
import elmo_tasks
from elmo_serving.server import Server
from elmo_tasks.training.conventions import tokenizer_like
from elmo_tf.text.tokenizers import split
from tests.support import STANDARD

RAW = "“I don’t think it's a well-known film (by O'Brien).”"


@pytest.mark.parametrize(
    "tokenised",
    [
        "\" I don 't think it 's a well-known film ( by O 'Brien ) . \"",
        "\" I do n't think it 's a well - known film ( by O'Brien ) . \"",
        "`` I do n't think it 's a well-known film -LRB- by O'Brien -RRB- . ''",
        "\" I don't think it's a well-known film ( by O'Brien ) . \"",
        '" I do n’t think it ’s a well-known film ( by O’Brien ) . "',
    ],
)
def test_raw_text_is_split_as_the_data_was(tokenised):
    rows = [tokenised.split(), ["It", "is", "a", "good", "film", ",", "and", "long", "."]]
    assert split([RAW], tokenizer_like(rows, "auto")) == [tokenised.split()]


@pytest.mark.parametrize(
    "text", ["我们 喜欢 电影", "we left early, then it was over and we slept."]
)
def test_data_that_no_rule_gives_is_split_at_spaces(text):
    assert tokenizer_like([text.split()], "auto") == "whitespace"


@pytest.mark.parametrize(
    "texts",
    [
        ["POS*TESCO 12/03 card#1234", "rent 03/2024", "Thanks, it isn't paid."],
        ["j’aime ce film", "c’est nul !", "Oui, c’est bien."],
    ],
)
def test_raw_training_text_keeps_the_tokenizer_that_split_it(texts):
    assert tokenizer_like(split(texts, "auto"), "auto") == "auto"


def test_each_clitic_follows_the_data_and_a_tie_takes_a_form_that_it_has():
    rows = [["I'm", "sure", "it", "'s", "so", ":", "do", "n't", "or", "don't"]]
    tokenizer = tokenizer_like(rows, "auto")
    assert split(["I'm sure it's not, don't"], tokenizer) == [
        ["I'm", "sure", "it", "'s", "not", ",", "do", "n't"]
    ]


def test_a_task_keeps_the_convention_in_its_folder_and_its_export(cli, tmp_path):
    examples = [("I do n't like it .", "neg"), ("I like it .", "pos")] * 10
    options = {"model": STANDARD, "epochs": 1, "units": 4}
    elmo_tasks.train("classification", examples, tmp_path / "task", **options)
    texts = ["I don’t like it.", "I don't like it", "I do n't like it ."]
    local = elmo_tasks.load(tmp_path / "task").predict(texts)
    assert [record["tokens"][:4] for record in local] == [["I", "do", "n't", "like"]] * 3

    cli("task", "export", tmp_path / "task", tmp_path / "served")
    server = Server(tmp_path / "served", port=0)
    try:
        with elmo_serving.Client(server.address) as client:
            assert [one["tokens"] for one in client.predict(texts)] == [o["tokens"] for o in local]
    finally:
        server.stop()
    in_graph = tf.saved_model.load(str(tmp_path / "served" / "1")).signatures["serving_default"]
    probabilities = in_graph(text=tf.constant(texts))["probability"].numpy().tolist()
    assert probabilities == pytest.approx([record["probability"] for record in local], abs=1e-4)
