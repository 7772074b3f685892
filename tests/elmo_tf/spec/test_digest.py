import dataclasses

import numpy as np

from elmo_tf.loaders.handles import open_model
from elmo_tf.spec.digest import model_hash
from elmo_tf.text.vocabulary import Vocabulary
from tests.support import DATA, STANDARD


def changes(model, arrays=None, **fields):
    """Whether the digest of the layers changes, and whether that with the mix does."""
    other = dataclasses.replace(model, arrays=model.arrays | (arrays or {}), **fields)
    return [
        model_hash(model, "float32", mix).digest() != model_hash(other, "float32", mix).digest()
        for mix in (False, True)
    ]


def test_it_follows_the_weights_and_the_start_state_but_not_the_softmax(scoring_model):
    model = open_model(scoring_model)
    for name, array in model.arrays.items():
        assert changes(model, {name: array + 1}) == [not name.startswith("softmax/")] * 2
    assert all(changes(model, {"start_state/RNN_0/cell": np.ones(3)}))
    assert not any(changes(model, source_format="another"))


def test_it_follows_options_that_change_no_array():
    model = open_model(STANDARD)
    stack = model.architecture.stack.model_copy(update={"cell_clip": 0.125})
    assert all(changes(model, architecture=dataclasses.replace(model.architecture, stack=stack)))


def test_the_mix_counts_only_where_it_is_asked_for():
    model = open_model(STANDARD)
    model.arrays.update({"mix/scalars": np.zeros(3), "mix/gamma": np.ones(())})
    assert changes(model, {"mix/scalars": np.arange(3.0)}) == [False, True]
    assert changes(model, {"mix/gamma": np.array(2.0)}) == [False, True]
    assert changes(model, mix_layer_norm=True) == [False, True]


def test_it_follows_a_word_tables_words():
    model = open_model(DATA / "released" / "run-2-words-transformer")
    *words, one, other = model.vocabulary.words
    assert all(changes(model, vocabulary=Vocabulary([*words, other, one])))


def test_it_follows_both_dictionaries():
    model = open_model(DATA / "manylangs" / "words-and-characters" / "model")
    for kind in ("characters", "words"):
        turned = {kind: getattr(model.encoder_data, kind)[::-1]}
        assert all(changes(model, encoder_data=dataclasses.replace(model.encoder_data, **turned)))
