import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from elmo_tasks import metrics
from tests.support import assert_close


def tags(*sentences):
    return [sentence.split() for sentence in sentences]


def clusters(*groups):
    return [[(ord(letter), ord(letter)) for letter in group] for group in groups]


def test_a_stray_inside_tag_begins_a_span():
    [sentence] = tags("I-A I-A B-A O I-A I-B-C I-B-C")
    assert metrics.spans(sentence) == [("A", 0, 1), ("A", 2, 2), ("A", 4, 4), ("B-C", 5, 6)]


def test_span_tags_are_told_from_other_tags():
    assert metrics.is_iob2(iter(["O", "B-PER", "I-PER"]))
    assert not any(map(metrics.is_iob2, [[], ["O"], ["NOUN", "B-PER"], ["B-X", "E-X"]]))


def test_only_whole_spans_count():
    gold = tags("B-PER I-PER O B-LOC", "B-LOC O B-ORG O")
    predicted = tags("B-PER O O B-LOC", "O O O O")
    expected = {"precision": 50, "recall": 25, "f1": 100 / 3, "score": 100 / 3, "accuracy": 62.5}
    assert metrics.tagging(gold, predicted) == pytest.approx(expected)


def test_spans_stay_in_their_sentence():
    assert metrics.tagging(tags("B-A", "O"), tags("O", "B-A"))["score"] == 0
    assert metrics.tagging(tags("B-A", "B-A"), tags("B-A", "I-A"))["score"] == 100


def test_finding_nothing_or_inventing_spans_scores_nothing():
    assert metrics.tagging(tags("O O B-A"), tags("O O O"))["score"] == 0
    assert metrics.tagging(tags("O O O"), tags("O O B-A"))["score"] == 0


def test_other_tags_and_labels_are_scored_by_accuracy():
    assert metrics.tagging(tags("DET NOUN", "X X"), tags("DET VERB", "X X"))["score"] == 75
    assert metrics.accuracy(["a", "unseen"], ["a", "a"]) == {"score": 50, "accuracy": 50}


def test_lengths_must_agree():
    with pytest.raises(ValueError, match="Each token"):
        metrics.tagging(tags("O O", "O"), tags("O", "O O"))


@pytest.mark.parametrize(
    ("answers", "prediction", "exact", "f1"),
    [
        (["The Denver Broncos"], "denver  broncos!", 100, 100),
        (["Santa Clara, California", "Levi's Stadium"], "in Santa Clara", 0, 200 / 3),
        (["very very good"], "very", 0, 50),
        (["theatre"], "atre", 0, 0),
        (["1990"], "", 0, 0),
        ([], "", 100, 100),
        ([], "1990", 0, 0),
    ],
)
def test_squad(answers, prediction, exact, f1):
    expected = {"score": f1, "f1": f1, "exact_match": exact}
    assert metrics.squad([answers] * 2, [prediction] * 2) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("predicted", "precision", "recall"),
    [
        ("B-A1 B-A0 O O B-C-A1", 100, 100),  # The predicate and its particle do not count.
        ("B-A1 B-A0 B-V O O", 50, 50),  # Half an argument is wrong.
        ("B-A1 B-A0 B-V O B-A1", 100 / 3, 50),
        ("O B-C-A0 B-V O O", 100, 50),  # A continuation of nothing is an argument.
    ],
)
def test_srl_joins_continuations(predicted, precision, recall):
    scores = metrics.srl(tags("B-A1 B-A0 B-V B-C-V B-C-A1"), tags(predicted))
    assert (scores["precision"], scores["recall"]) == pytest.approx((precision, recall))


def test_coref_on_the_worked_example_of_pradhan_et_al():
    scores = metrics.coref([clusters("abc", "defg")], [clusters("ab", "cd", "fghi")])
    expected = {"muc": 40, "b_cubed": 500 / 11, "ceaf_e": 52}
    assert scores == pytest.approx(expected | {"score": sum(expected.values()) / 3})


def test_coref_sums_over_documents_before_dividing():
    scores = metrics.coref([clusters("abcd"), clusters("ab"), []], [clusters("abcd"), [], []])
    assert [scores[name] for name in ("muc", "b_cubed", "ceaf_e")] == pytest.approx(
        [600 / 7, 80, 200 / 3]
    )


def test_coref_counts_singletons():
    assert metrics.coref([clusters("ab", "c")], [clusters("c", "ba")])["score"] == 100
    scores = metrics.coref([clusters("ab", "c")], [clusters("ab")])
    assert (scores["muc"], scores["b_cubed"]) == pytest.approx((100, 80))


@pytest.mark.parametrize("name", ["tagging", "accuracy", "squad", "srl", "coref"])
def test_no_examples_score_zero(name):
    assert getattr(metrics, name)([], [])["score"] == 0


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("bcd")), min_size=1))
@pytest.mark.filterwarnings("ignore:A single label")
def test_each_labels_scores_and_the_confusion_matrix_against_scikit_learn(pairs):
    gold, predicted = map(list, zip(*pairs, strict=True))
    ours = metrics.by_label(gold, predicted)
    *shares, support = precision_recall_fscore_support(gold, predicted, zero_division=0)
    expected = np.transpose([*np.multiply(shares, 100), support])
    assert_close([list(one.values()) for one in ours["classes"].values()], expected)
    assert ours["macro_f1"] == pytest.approx(100 * shares[2].mean())
    matrix = [list(row.values()) for row in ours["confusion"].values()]
    assert matrix == confusion_matrix(gold, predicted).tolist()


def test_spans_and_roles_are_scored_by_their_type():
    gold, predicted = [["B-X", "I-X", "B-V"], ["B-X"]], [["B-X", "O", "B-V"], ["B-X"]]
    of_tags, of_roles = metrics.by_tag(gold, predicted), metrics.by_role(gold, predicted)
    half = {"precision": 50, "recall": 50, "f1": 50, "support": 2}
    assert (of_tags["classes"]["X"], of_tags["macro_f1"]) == (half, 75)
    assert of_roles["classes"] == {"X": half}
    assert of_tags["confusion"]["I-X"] == {"B-V": 0, "B-X": 0, "I-X": 0, "O": 1}
    assert list(metrics.by_tag([["NOUN", "O"]], [["NOUN", "NOUN"]])["classes"]) == ["NOUN", "O"]


def test_a_confusion_matrix_of_many_labels_leaves_out_its_zeros():
    labels = list(map(str, range(metrics.MAX_DENSE_LABELS + 1)))
    assert metrics.by_label(labels, labels)["confusion"]["7"] == {"7": 1}
