import shutil

import numpy as np
import pytest
import tensorflow as tf

import elmo_tf
from elmo_tf.compat.simple_elmo import ElmoModel
from tests.support import STANDARD, TRAINED, assert_close, needs_reference, recorded

SENTENCES, FIRST = recorded(STANDARD)
SECOND = recorded(STANDARD, "second_call")[1]


@pytest.fixture(scope="module")
def model():
    model = ElmoModel()
    model.load(str(STANDARD))
    return model


def padded(arrays):
    longest = max(map(len, SENTENCES))
    return np.stack([np.pad(a, [(0, 0), (0, longest - a.shape[1]), (0, 0)]) for a in arrays])


def test_a_call_warms_up_on_its_first_batch_and_leaves_no_state(model):
    assert_close(model.get_elmo_vectors(SENTENCES), padded(SECOND).mean(1))
    assert_close(model.get_elmo_vectors(SENTENCES, layers="top"), padded(SECOND)[:, -1])
    assert_close(model.get_elmo_vectors(SENTENCES, warmup=False, layers="all"), padded(FIRST))
    assert_close(model.get_elmo_vectors(SENTENCES, False, "all", session=object()), padded(SECOND))


def test_averages_have_length_one(model):
    for layers, means in [
        ("average", [array.mean((0, 1)) for array in FIRST]),
        ("all", [array.mean(1) for array in FIRST]),
    ]:
        *vectors, empty = model.get_elmo_vector_average([*SENTENCES, []], False, layers)
        assert_close(vectors, [mean / np.linalg.norm(mean) for mean in means])
        assert not empty.any()


def test_substitutes_agree_with_scores(scoring_model):
    model = ElmoModel()
    model.load(scoring_model, full=True)
    text = "the bank fell"
    words, empty = model.get_elmo_substitutes([text, ""], topn=99, nodelimiters=False)
    assert ([word["word"] for word in words], empty) == (["the", "bank", "<UNK>"], [])

    def surprisal(word, side):
        scores = dict(zip(word[side]["candidate_words"], word[side]["logp"], strict=True))
        return np.logaddexp.reduce(word[side]["logp"]) - scores[word["word"]]

    (score,) = elmo_tf.load(scoring_model).score([text], closed_vocabulary=True)
    found = [[surprisal(word, side) for side in ("forward", "backward")] for word in words]
    assert_close(found, score.surprisal, 2e-4)  # Scores are rounded to four places.
    best = [index for index in words[0]["forward"]["candidates"] if index > 1][:3]
    assert model.get_elmo_substitutes([text])[0][0]["forward"]["candidates"] == best


@needs_reference
def test_full_reads_the_checkpoint_beside_dumped_weights(tmp_path):
    for file in (*TRAINED.glob("checkpoint/*"), TRAINED / "vocab.txt", TRAINED / "weights.hdf5"):
        shutil.copyfile(file, tmp_path / file.name)
    model = ElmoModel()
    model.load(tmp_path, full=True)
    (words,) = model.get_elmo_substitutes(["the"], topn=2)
    assert len(words[0]["forward"]["candidate_words"]) == 2


def test_calls_out_of_order_say_what_to_do(model):
    with pytest.raises(elmo_tf.ElmoError, match="Call load"):
        ElmoModel().get_elmo_vectors(SENTENCES)
    with pytest.raises(elmo_tf.ElmoError, match="full=True"):
        model.get_elmo_substitutes(["a"])
    with pytest.raises(elmo_tf.ElmoError, match="needs a softmax"):
        ElmoModel().load(STANDARD, full=True)


def test_a_script_with_its_own_graph_is_told_to_drop_it(model):
    for call in (lambda: ElmoModel().load(STANDARD), lambda: model.get_elmo_vectors(SENTENCES)):
        with tf.Graph().as_default(), pytest.raises(elmo_tf.InputError, match=r"Remove.*Graph"):
            call()
