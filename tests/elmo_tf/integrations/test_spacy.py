import pickle
import shutil

import numpy as np
import pytest
import spacy
from spacy.language import Language
from spacy.tokens import Doc

import elmo_tf
from tests.support import STANDARD, assert_close, run_python

TEXT = "The bank rose 😀.\n\nWe sat on the  “bank”. It rained."
SENTENCES = [
    ["The", "bank", "rose", "😀", "."],
    ["We", "sat", "on", "the", "“", "bank", "”", "."],
    ["It", "rained", "."],
]
TEXTS = [TEXT, "", " \n", "A bank."]


def pipeline(*before, **config):
    nlp = spacy.blank("xx")
    for name in before:
        nlp.add_pipe(name)
    nlp.add_pipe("elmo", config={"model": str(STANDARD)} | config)
    return nlp


@pytest.fixture(scope="module")
def nlp():
    return pipeline()


def assert_contextual(doc, standard):
    expected = np.concatenate(standard.embed(SENTENCES))
    words = [token for token in doc if not token.is_space]
    assert_close(np.stack([token.vector for token in words]), expected)
    assert_close(doc[3:7].vector, expected[3:6].mean(0))  # The line breaks do not count.
    assert_close(doc.vector, expected.mean(0))
    assert [token.has_vector for token in doc[4:7]] == [True, False, True]
    one, other = expected[[1, 10]] / np.linalg.norm(expected[[1, 10]], axis=1, keepdims=True)
    assert one @ other < 0.999
    for bank in words[1], doc[1:2], doc[1:2].as_doc():
        assert bank.similarity(words[10]) == pytest.approx(one @ other, abs=1e-5)


def test_vectors_are_those_of_each_sentence_in_any_batch(nlp, standard, monkeypatch):
    assert_contextual(nlp(TEXT), standard)
    embedder, batches = nlp.get_pipe("elmo").embedder, []
    run = embedder._run
    monkeypatch.setattr(embedder, "_run", lambda b, **k: batches.append(b) or run(b, **k))
    doc, empty, blank, _ = nlp.pipe(TEXTS)
    assert len(batches) == 1
    assert_contextual(doc, standard)
    for nothing in empty, blank, doc[2:2]:
        assert_close(nothing.vector, np.zeros(16))
        assert not nothing.has_vector and nothing.similarity(doc) == 0


def test_the_pipelines_own_sentences_win(nlp, standard):
    words, starts = ["a", "b", ".", "The", "c"], [True, True, False, False, False]
    doc = nlp(Doc(nlp.vocab, words, sent_starts=starts))
    assert_close(doc.tensor, np.concatenate(standard.embed([words[:1], words[1:]])))


def test_static_vectors_give_way_and_layers_are_chosen(standard):
    nlp = pipeline(layers="concat", engine="onnx")
    nlp.vocab.set_vector("bank", np.ones(5, "float32"))
    (layers,) = standard.embed([["A", "bank"]], "all")
    assert_close(nlp("A bank")[1].vector, layers[:, 1].ravel())
    with pytest.raises(elmo_tf.InputError, match="'bank' has no ELMo vector"):
        nlp("A bank").similarity(nlp.vocab["bank"])
    with pytest.raises(elmo_tf.InputError, match="'concat'"):
        pipeline(layers="all")


def test_it_must_follow_what_else_uses_the_tensor():
    nlp = pipeline("tok2vec")
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 96}
    nlp.add_pipe("tagger", config={"model": {"tok2vec": listener}})
    with pytest.raises(elmo_tf.InputError, match=r"tagger uses doc\.tensor.*after it"):
        nlp.get_pipe("elmo")(nlp.make_doc("a"))
    nlp.remove_pipe("elmo")
    assert nlp.add_pipe("elmo", config={"model": str(STANDARD)})(nlp.make_doc("a")).has_vector


def test_a_saved_pipeline_holds_its_model(standard, scoring_model, tmp_path):
    pipeline(model=str(scoring_model)).to_disk(tmp_path / "saved")
    nlp = pipeline(model=str(shutil.copytree(STANDARD, tmp_path / "model")))
    nlp.to_disk(tmp_path / "saved")
    shutil.rmtree(tmp_path / "model")
    assert not (tmp_path / "saved" / "elmo" / "vocab.txt").exists()
    from_bytes = pipeline(model="none").from_bytes(nlp.to_bytes())
    for copy in spacy.load(tmp_path / "saved"), from_bytes, pickle.loads(pickle.dumps(nlp)):
        assert_contextual(next(copy.pipe([TEXT])), standard)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_two_processes(nlp, standard):
    doc, *_ = nlp.pipe(TEXTS, n_process=2, batch_size=1)
    assert_contextual(doc, standard)
    ((doc, key),) = nlp.pipe([(TEXT, 7)], as_tuples=True, n_process=2)
    assert key == 7
    assert_contextual(doc, standard)
    assert not next(nlp.pipe([TEXT], disable=["elmo"])).user_hooks
    # Once this fails, spaCy keeps the hooks itself, and `nlp.pipe` needs no wrapper.
    (unhooked,) = Language.pipe(nlp, [TEXT], n_process=2)
    assert not unhooked.user_token_hooks


def test_it_needs_no_import_and_no_tensorflow():
    code = """
import spacy, sys
nlp = spacy.blank("en")
assert "elmo_tf.embedder" not in sys.modules
nlp.add_pipe("elmo", config={"model": sys.argv[1]})
print(nlp("A bank")[1].vector.shape, "tensorflow" in sys.modules)
"""
    assert run_python(code, STANDARD) == "(16,) False\n"
