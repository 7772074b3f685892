"""The task models' shared parts, against slow and obvious versions."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from elmo_tasks.examples import Document, Tagged
from elmo_tasks.kinds import TOKENS_PER_ROW
from elmo_tasks.models import batches, crf
from elmo_tasks.models.coref import SpanRanker
from elmo_tasks.models.entities import best_spans
from elmo_tasks.models.layers import BiLSTM
from elmo_tasks.models.tagging import Tagger
from elmo_tasks.training.baselines import BASELINES
from elmo_tasks.training.defaults import fitted_to_data, settings_for
from elmo_tf.text.graph_tokenizers import split_with_offsets
from elmo_tf.text.iob import spans
from elmo_tf.text.task_records import tagged_record
from elmo_tf.text.tokenizers import split
from tests.support import assert_close

LABELS = ["B-X", "B-Y", "I-X", "O"]


def test_a_spans_probability_is_that_of_every_path_that_has_it():
    random, lengths = np.random.default_rng(0), [4, 2, 1, 3, 0]
    scores, transitions = (random.normal(size=s).astype("f") for s in [(5, 4, 4), (4, 4)])
    tags = np.int32([[0, 2, 2, 1], [0, 0, 2, 2], [1, 0, 0, 0], [3, 0, 2, 2], [0, 0, 0, 0]])
    sizes, shares = best_spans(
        *map(tf.constant, (scores, transitions)),
        tf.sequence_mask(lengths),
        tf.constant(tags),
        LABELS,
    )
    expected = np.zeros((2, 5, 4))
    for row, length in enumerate(lengths):
        weights = {
            path: np.exp(
                scores[row, range(length), path].sum() + transitions[path[:-1], path[1:]].sum()
            )
            for path in itertools.product(range(4), repeat=length)
            if all(
                tag != 2 or before in (0, 2) for before, tag in zip((3, *path), path, strict=False)
            )
        }
        for found in spans(LABELS[tag] for tag in tags[row, :length]):
            own = sum(w for path, w in weights.items() if found in spans(LABELS[t] for t in path))
            expected[:, row, found[1]] = found[2] - found[1] + 1, own / sum(weights.values())
    assert_close([sizes.numpy(), shares.numpy()], list(expected))


def test_entities_are_placed_alike_in_python_and_in_a_graph_under_conventions():
    text, tokenizer = ' 👍🏽 "Zoë" (O’Neil) don’t.', "prose+negation+quotes+brackets"
    (tokens,) = split([text], tokenizer)
    found = tagged_record(text, tokens, ["B-X"] * len(tokens), None)["spans"]
    places = [(span["char_start"], span["char_end"]) for span in found]
    assert " ".join(text[start:end] for start, end in places) == '👍🏽 " Zoë " ( O ’Neil ) do n’t .'
    in_graph, starts, ends = split_with_offsets(tf.constant([text]), tokenizer, "UTF8_CHAR")
    assert [token.decode() for token in in_graph.values.numpy()] == tokens
    assert list(zip(starts.values.numpy(), ends.values.numpy(), strict=True)) == places
    (listed,) = tagged_record(None, ["a b", "", "c"], ["O", "O", "B-X"], [0, 0, 1])["spans"]
    assert (listed["char_start"], listed["char_end"], listed["probability"]) == (5, 6, 1)


@pytest.mark.parametrize("lengths", [[4, 2, 1, 3, 4, 0], [1]])
def test_the_crf_against_every_path(lengths):
    random, width = np.random.default_rng(0), max(lengths)
    scores = random.normal(size=(len(lengths), width, 4)).astype("f") + np.float32([0, 0, 1, 0])
    transitions, tags = (
        random.normal(size=(4, 4)).astype("f"),
        random.integers(4, size=scores.shape[:2]),
    )
    arguments = tf.constant(scores), tf.constant(transitions)
    likelihoods = crf.log_likelihood(*arguments, tf.constant(tags), tf.sequence_mask(lengths))
    best = crf.best_tags(*arguments, tf.sequence_mask(lengths), LABELS).numpy()
    for row, length in enumerate(lengths):
        totals = {
            path: sum(scores[row, at, tag] for at, tag in enumerate(path))
            + sum(transitions[pair] for pair in itertools.pairwise(path))
            for path in itertools.product(range(4), repeat=length)
        }
        expected = totals[tuple(tags[row, :length])] - np.logaddexp.reduce(
            [*totals.values(), -np.inf]
        )
        assert_close(likelihoods[row], expected)
        whole = [p for p in totals if not {(1, 2), (3, 2)} & set(itertools.pairwise((3, *p)))]
        assert tuple(best[row, :length]) == max(whole, key=totals.get)


def test_the_bilstm_and_its_gradient_against_that_of_keras():
    inputs, mask = tf.random.stateless_normal([2, 4, 3], [0, 0]), tf.sequence_mask([4, 2])
    ours = BiLSTM(5)
    theirs = keras.layers.Bidirectional(keras.layers.LSTM(5, return_sequences=True))
    ours.build(inputs.shape)
    theirs.build(inputs.shape)
    order = np.arange(20).reshape(4, 5)[[0, 2, 1, 3]].ravel()  # Keras's gates are i, f, j, o.
    kernels = [kernel.numpy()[:, order] for kernel in ours.kernels]
    bias = np.repeat([0, 1, 0, 0], 5)
    theirs.set_weights([array for kernel in kernels for array in (kernel[:3], kernel[3:], bias)])
    results = []
    for layer in ours, theirs:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = layer(inputs, mask=mask)
            loss = tf.sin(3 * outputs)
        results.append([outputs.numpy(), tape.gradient(loss, inputs).numpy()])
    assert_close(*results)


@given(st.lists(st.integers(0, 12_000), max_size=40), st.integers(1, 9))
def test_batches_hold_each_example_once_and_are_bounded(lengths, size):
    groups = batches.length_batches(Tagger, lengths, size, lengths)
    assert sorted(itertools.chain(*groups)) == list(range(len(lengths)))
    for group in groups:
        positions = len(group) * max(lengths[number] for number in group)
        assert len(group) == 1 or (len(group) <= size and positions <= batches.MAX_POSITIONS)


def test_the_parts_and_the_rows_of_a_document_keep_its_tokens_and_mentions():
    tokens = [str(number) for number in range(900)]
    document = Document("", [tokens[:300], tokens[300:310], tokens[310:]], [[(5, 6), (320, 322)]])
    rows = SpanRanker.rows(document)
    assert list(itertools.chain(*rows)) == tokens and max(map(len, rows)) == TOKENS_PER_ROW
    assert [part.clusters for part in SpanRanker.training_instances(document)] == [
        [[(5, 6)]],
        [[(10, 12)]],
    ]


@pytest.mark.parametrize(
    ("tokens", "count", "choices", "expected"),
    [
        (["It", "rose", "."], 12_000, {}, (3, 1, "auto")),
        (["北京", "大学", "。"], 500, {}, (25, 4, "whitespace")),
        (["北京"], 5, {"tokenizer": "words", "dev_every": 2}, (50, 2, "words")),
        (["a"], 5, {"epochs": 1}, (1, 1, "auto")),
    ],
)
def test_defaults_fit_the_data_and_yield_to_flags(tokens, count, choices, expected):
    choices = {"task": "tagging", **choices}
    settings = fitted_to_data(settings_for(choices, None), choices, [Tagged(tokens)] * count)
    assert (settings.epochs, settings.dev_every, settings.tokenizer) == expected


def test_trivial_baselines_read_only_the_training_labels():
    train = [Tagged(["a", "a", "a", "b", "c"], ["X", "X", "Y", "Y", "Y"])]
    assert BASELINES["tagging"](train, [Tagged(["a", "new"], ["Z", "Z"])])[0].tags == ["X", "Y"]
    train = [Document("", [["He", "ran"]], [[(0, 0)]])]
    (guess,) = BASELINES["coref"](train, [Document("", [["he", "ran"], ["He"]], [[(1, 1)]])])
    assert guess.clusters == [[(0, 0), (2, 2)]]
