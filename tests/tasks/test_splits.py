from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import elmo_tasks
from elmo_tasks.examples import Labelled, Tagged
from elmo_tasks.models import MODELS
from elmo_tasks.splits import check_labels, hold_out
from elmo_tf import ElmoWarning, InputError

CLASSIFIER = MODELS["classification"]


def labelled(labels):
    return [Labelled([str(number)], label) for number, label in enumerate(labels)]


def test_a_tenth_of_each_label_is_held_out_by_the_seed():
    examples = labelled("a" * 200 + "b" * 50 + "c" * 10 + "d")
    _, dev = hold_out(CLASSIFIER, examples, 0)
    assert Counter(one.label for one in dev) == {"a": 20, "b": 5, "c": 1}
    assert dev == hold_out(CLASSIFIER, examples, 0)[1] != hold_out(CLASSIFIER, examples, 1)[1]


@given(
    st.lists(st.tuples(st.integers(0, 20), st.sampled_from("aaabbcd")), min_size=1),
    st.integers(0, 9),
)
def test_training_keeps_every_label_and_shares_no_text_with_dev(rows, seed):
    examples = [Labelled([str(text)], label) for text, label in rows]
    train, dev = hold_out(CLASSIFIER, examples, seed)
    assert sorted(train + dev) == sorted(examples)
    assert {one.label for one in train} == {label for _, label in rows}
    assert not {one.tokens[0] for one in train} & {one.tokens[0] for one in dev}


@pytest.mark.parametrize(("labels", "count"), [("a", 0), ("ab", 0), ("aab", 1), ("aabb", 1)])
def test_a_tiny_file_spares_what_it_can(labels, count):
    assert len(hold_out(CLASSIFIER, labelled(labels), 0)[1]) == count


def test_the_only_sentence_with_a_tag_is_trained_on():
    examples = [Tagged(["a"], ["O"]), Tagged(["b", "c"], ["O", "B-X"])]
    for seed in range(4):
        assert hold_out(MODELS["tagging"], examples, seed) == (examples[1:], examples[:1])


def test_where_nothing_can_be_spared_a_warning_says_what_was_scored(tmp_path):
    sizes = {"elmo": "none", "units": 1, "embedding_dim": 1, "epochs": 1}
    with pytest.warns(ElmoWarning, match="too small to hold any out"):
        results = elmo_tasks.train("tagging", [(["a"], ["X"])], tmp_path / "task", **sizes)
    assert (results["held_out_examples"], results["dev"]["examples"]) == (0, 1)


def test_a_whole_number_that_pandas_wrote_as_a_float_is_another_spelling():
    with pytest.raises(InputError, match=r"'1\.0' is '1'"):
        check_labels(["1.0"], ["0", "1"], "dev")
