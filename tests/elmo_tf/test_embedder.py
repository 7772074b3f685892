import io
import itertools
import math
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import copy as shallow_copy

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf

import elmo_tf
from elmo_tf.loaders.handles import open_model
from elmo_tf.scoring import total_score
from tests import numpy_elmo
from tests.support import (
    ARCHITECTURES,
    DATA,
    STANDARD,
    assert_close,
    read_arrays,
    read_json,
    recorded,
)


def test_a_sentence_depends_on_nothing_else(on_each_engine):
    alone = on_each_engine.embed(["a"])
    assert_close(on_each_engine.embed(["a"]), alone, 0)
    assert_close(on_each_engine.embed(["b c d", "a"])[1:], alone, 1e-5)
    assert_close(on_each_engine.embed_pooled(["a", "b c d"])[0], alone[0][0], 1e-5)


def test_choices_of_layers(standard):
    (every,) = standard.embed(["The bank rose"], "all")
    assert (every.shape, every.dtype) == ((3, 3, 16), np.float32)
    for choice, expected in [
        ("average", every.mean(0)),
        ("top", every[2]),
        (0, every[0]),
        (-2, every[1]),
    ]:
        assert_close(standard.embed(["The bank rose"], choice), [expected], 1e-6)
    assert_close(standard.embed_pooled(["The bank rose"], "all"), every.mean(1)[None], 1e-6)


@pytest.mark.parametrize("choice", ["bottom", 3, -4, True, None, 1.0, [0, 0], "mix"])
def test_a_wrong_choice_of_layers_fails_before_any_iteration(standard, choice):
    with pytest.raises(elmo_tf.ElmoError, match=r"layers"):
        standard.embed_iter(["a"], choice)


def test_empty_input_keeps_its_shape_and_place(on_each_engine):
    assert on_each_engine.embed([]) == []
    assert on_each_engine.embed_pooled([]).shape == (0, 16)
    assert [a.shape for a in on_each_engine.embed([[], "", "a", " \t"])] == [
        (0, 16),
        (0, 16),
        (1, 16),
        (0, 16),
    ]
    assert on_each_engine.embed([[]], "all")[0].shape == (3, 0, 16)
    assert_close(on_each_engine.embed_pooled([""]), np.zeros((1, 16)), 0)


def test_strings_are_split_and_lists_are_not(standard):
    assert [len(a) for a in standard.embed(["ab", "New\u00a0York", ["New York"], ("a", "")])] == [
        1,
        2,
        1,
        2,
    ]
    assert_close(standard.embed(np.array([["a", "b"]])), standard.embed(np.array(["a b"])), 0)


@pytest.mark.parametrize(
    ("sentences", "message"),
    [
        ("a b", r"Write \['a b'\]"),
        (None, "list of sentences"),
        ({"a": 1}, "list of sentences"),
        (["a", ["b", None]], "Sentence 1, token 1 is None"),
        ([[3]], "Sentence 0, token 0 is 3"),
        ([[["a"]]], "Sentence 0, token 0"),
        (["a", math.nan], "Sentence 1 is nan"),
        ([b"a b"], "Sentence 0.*bytes"),
        (["a \udcff"], "Sentence 0 holds"),
        (["a " * 200_001], "limit is 200,000"),
    ],
    ids=range(10),
)
def test_bad_sentences_are_named(standard, sentences, message):
    with pytest.raises(elmo_tf.InputError, match=message):
        standard.embed(sentences)


@pytest.mark.parametrize(
    "arguments",
    [{"precision": "half"}, {"tokenizer": "bpe"}, {"batch_size": 0}, {"options": "a.json"}],
)
def test_bad_arguments(arguments):
    with pytest.raises(elmo_tf.InputError):
        elmo_tf.load(STANDARD, **arguments)


def test_many_sentences_and_any_batch_size(on_each_engine, engine):
    sentences = [f"w{n % 50} " * (n % 7) + "end" for n in range(3000)]
    together = on_each_engine.embed(sentences)
    assert_close(
        elmo_tf.load(STANDARD, batch_size=32, engine=engine).embed(sentences[-129:]),
        together[-129:],
        1e-5,
    )


def test_embed_iter_is_lazy(standard):
    endless = (f"sentence {n}" for n in itertools.count())
    assert_close(
        list(itertools.islice(standard.embed_iter(endless), 2))[1:], standard.embed(["sentence 1"])
    )


def test_a_long_protein_is_exact(engine):
    protein = "".join(np.random.default_rng(0).choice(list("ACDEFGHIKLMNPQRSTVWY"), 1300))
    options, weights = read_json(STANDARD / "options.json"), read_arrays(STANDARD / "weights.hdf5")
    actual = elmo_tf.load(STANDARD, tokenizer="characters", engine=engine).embed([protein], "all")
    assert_close(actual, [numpy_elmo.layers(options, weights, protein)])


def test_a_protein_in_one_string_is_refused_and_a_cut_token_warns():
    elmo = elmo_tf.load(STANDARD)
    with pytest.raises(elmo_tf.InputError, match=r"no spaces.*'characters'"):
        elmo.embed(["MKV" * 30])
    with pytest.warns(elmo_tf.ElmoWarning, match="90 bytes.*cut short"):
        elmo.embed([["MKV" * 30]])


@pytest.mark.slow
def test_varying_shapes_neither_retrace_nor_leak(on_each_engine, engine):
    random = np.random.default_rng(0)

    def memory_after(calls):
        for _ in range(calls):
            lengths = random.integers(0, 12, random.integers(1, 9))
            on_each_engine.embed([[str(w) for w in random.integers(0, 10**6, n)] for n in lengths])
        return psutil.Process(os.getpid()).memory_info().rss

    warm = memory_after(500)
    assert memory_after(1500) - warm < 40 * 2**20
    assert engine == "onnx" or on_each_engine._engine._graph.cache_info().misses == 1


def test_models_and_threads_are_independent(on_each_engine, engine):
    other = elmo_tf.load(ARCHITECTURES[0], engine=engine)
    sentences, _ = recorded(STANDARD)
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda elmo: elmo.embed(sentences, "all"), [on_each_engine, other] * 4)
        )
    for result, folder in zip(results, [STANDARD, ARCHITECTURES[0]] * 4, strict=True):
        assert_close(result, recorded(folder)[1])


def test_priming_is_fixed_saved_and_undone(tmp_path, engine):
    text, sentences = ["The bank rose .", "It fell"], ["a b", "c"]
    carried = elmo_tf.load(STANDARD, stateful=True, batch_size=1, engine=engine)
    expected = carried.embed([*text, "c"])[2:]

    elmo = elmo_tf.load(STANDARD, engine=engine)
    unprimed = elmo.embed(sentences)
    elmo.prime(text)
    elmo.save(tmp_path / "primed")
    for model in (elmo, elmo, elmo_tf.load(tmp_path / "primed", engine=engine)):
        assert_close(model.embed(sentences)[1:], expected)
    assert_close(
        elmo_tf.Elmo.from_preset(tmp_path / "primed")(np.array(["c"], object))[0], expected[0]
    )
    elmo.prime([])
    assert_close(elmo.embed(sentences), unprimed, 0)


def test_scores_and_substitutes_follow_the_definition(scoring_model, engine):
    options, weights = (
        read_json(scoring_model / "options.json"),
        read_arrays(scoring_model / "weights.hdf5"),
    )
    words, tokens = (scoring_model / "vocab.txt").read_text().split(), ["the", "zebra", "rose"]
    x = np.array([numpy_elmo.encode_token(options, weights, t) for t in ["<S>", *tokens, "</S>"]])

    def log_probabilities(direction, inputs):
        top = numpy_elmo.run_direction(options, weights, direction, inputs)[-1]
        logits = top @ weights["softmax/W"].T + weights["softmax/b"]
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    ahead, behind = log_probabilities(0, x), log_probabilities(1, x[::-1])
    forward, backward = ahead[range(4), [3, 2, 5, 1]].sum(), behind[range(4), [5, 2, 3, 0]].sum()
    elmo = elmo_tf.load(scoring_model, engine=engine)
    empty, score = elmo.score(["", tokens], closed_vocabulary=True)
    assert_close(
        [score.forward, score.backward, empty.forward], [forward, backward, ahead[0, 1]], 1e-4
    )
    assert score.perplexity == pytest.approx(np.exp(-(forward + backward) / 8), rel=1e-5)

    fit = np.exp((ahead[0] + behind[2]) / 2)[3:]
    best = elmo.substitutes(tokens, 0, k=99)
    assert [word for word, _ in best] == [words[3 + index] for index in np.argsort(-fit)]
    assert_close([probability for _, probability in best], np.sort(fit / fit.sum())[::-1])
    with pytest.raises(elmo_tf.InputError, match="no position 3"):
        elmo.substitutes(tokens, 3)


def test_a_model_without_a_softmax_says_so(standard):
    with pytest.raises(elmo_tf.ModelError, match="no softmax"):
        standard.score(["a"])


def test_a_fine_tuned_layer_a_model_around_it_and_its_file(tmp_path):
    layer = elmo_tf.Elmo.from_preset(STANDARD, layer_norm=True, tokenizer="characters")
    layer.mixes[0].set_weights([np.array([1.0, 0.0, -1.0]), np.array(2.0)])
    layer.bilm.token_encoder.embeddings.assign(0.5 * layer.bilm.token_encoder.embeddings)
    inner = keras.Sequential([keras.Input((), dtype="string"), layer])
    model = keras.Sequential([keras.Input((), dtype="string"), inner])
    model.save(tmp_path / "tuned.keras")
    expected = layer(tf.constant(["abc"]))[0]
    assert_close(elmo_tf.load(tmp_path / "tuned.keras").embed(["abc"], "mix")[0], expected)
    stored = [elmo_tf.load(source)._stored() for source in (layer, model)]
    for copy in [*stored, open_model(tmp_path / "tuned.keras")]:
        assert_close(copy.arrays["char_embed"], layer.bilm.token_encoder.embeddings, 0)

    keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save(tmp_path / "other.keras")
    (tmp_path / "cut.keras").write_bytes((tmp_path / "tuned.keras").read_bytes()[:999])
    for name, cause in [("other", "0 Elmo layers"), ("cut", "not a whole"), ("none", "missing")]:
        with pytest.raises(elmo_tf.ElmoError, match=cause):
            elmo_tf.load(tmp_path / f"{name}.keras")


def test_unknown_words_and_each_tokens_surprisal(scoring_model):
    elmo = elmo_tf.load(scoring_model)
    scores = elmo.score(["the zzz bank qq", "the river bank qq", ""])
    forward, backward, predictions = first = pickle.loads(pickle.dumps(scores[0]))
    assert (first, predictions) == ((forward, backward, 5), 5)
    assert [score.unknown for score in (first, *scores[1:], total_score(scores))] == [2, 1, 0, 3]
    assert first.is_unknown.tolist() == [False, True, False, True]
    assert scores[2].surprisal.shape == (0, 2)

    weights = read_arrays(scoring_model / "weights.hdf5")
    top = elmo.embed(["the zzz bank qq"], "top")[0]
    for direction, before in enumerate([top[1, :8], top[3, 8:]]):  # Both predict "bank".
        logits = weights["softmax/W"] @ before + weights["softmax/b"]
        assert_close(first.surprisal[2, direction], np.log(np.exp(logits).sum()) - logits[4])


def test_a_pickle_keeps_the_weights_the_settings_and_the_state(scoring_model, engine):
    elmo = elmo_tf.load(
        scoring_model, tokenizer="characters", stateful=True, batch_size=2, engine=engine
    )
    elmo.prime(["x"])
    elmo.embed(["ab"])
    twin = pickle.loads(pickle.dumps(elmo))
    assert_close(twin.embed(["ab", "c"]), elmo.embed(["ab", "c"]))
    assert twin._stored().vocabulary.words == elmo._stored().vocabulary.words


@pytest.mark.parametrize(
    "model", [STANDARD, DATA / "bilm-tf-words", DATA / "manylangs/words-and-characters/model"]
)
def test_a_pickle_names_no_class_of_ours(model):
    """So classes can move and change. Only the function that reopens it has to stay."""
    named = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}:{name}")
            return super().find_class(module, name)

    elmo = elmo_tf.load(model, engine="onnx", stateful=True)
    elmo.embed(["a b"])
    twin = Noting(io.BytesIO(pickle.dumps(elmo))).load()
    ours = {name for name in named if not name.startswith("numpy")}
    assert ours == {"elmo_tf.embedder:_unpickle"}
    assert_close(twin.embed(["the bank"]), elmo.embed(["the bank"]))


def test_a_shallow_copy_shares_the_model_but_not_the_carried_state(tmp_path):
    stream = elmo_tf.load(STANDARD, stateful=True, engine="onnx")
    stream.embed(["a b"])
    assert_close(shallow_copy(stream).embed(["c"]), stream.embed(["c"]), 0)

    elmo = elmo_tf.load(STANDARD, engine="onnx")
    unprimed = list(elmo.cache(["c"], tmp_path / "a"))
    shallow_copy(elmo).prime(["a b"])
    primed = elmo.embed(["c"], "all")
    assert np.abs(primed[0] - unprimed[0]).max() > 0.01
    assert_close(list(elmo.cache(["c"], tmp_path / "a")), primed)


def test_columns_of_tables_are_sentences_and_whole_tables_are_refused(standard):
    import datasets
    import pandas as pd

    columns = {"text": ["a b", "c"]}
    frame, dataset = pd.DataFrame(columns, index=[5, 0]), datasets.Dataset.from_dict(columns)
    expected = standard.embed_pooled(columns["text"])
    mapped = dataset.map(lambda rows: {"v": standard.embed_pooled(rows["text"])}, batched=True)
    assert_close(np.array(mapped["v"]), expected)
    for table in (frame, dataset):
        assert_close(standard.embed_pooled(table["text"]), expected)
        with pytest.raises(elmo_tf.InputError, match=r"columns \['text'\].*table\['text'\]"):
            standard.embed(table)
    with pytest.raises(elmo_tf.InputError, match=r"Sentence 1 is nan.*empty cell"):
        standard.embed(pd.Series(["a", None]))
