import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from seqscore.encoding import get_encoding
from seqscore.scoring import score_label_sequences

import elmo_tf
from elmo_tasks import CRF, CRFLoss, SpanF1
from tests.support import assert_close, run_python

TAGS = ["B-X", "I-X", "B-Y", "I-Y", "O"]
RANDOM = np.random.default_rng(0)


def test_the_crf_and_its_loss_against_every_path():
    mask = np.array([[1, 1, 1, 0], [0, 1, 0, 1], [0, 0, 0, 0], [1, 0, 0, 0]], bool)
    inputs, gold = RANDOM.normal(size=(4, 4, 3)).astype("f"), RANDOM.integers(5, size=(4, 4))
    layer = CRF(TAGS)
    layer.build(inputs.shape)
    kernel, bias, transitions = weights = [RANDOM.normal(size=w.shape) for w in layer.weights]
    layer.set_weights(weights)
    outputs, loss = layer(inputs, mask=mask), 0
    assert not outputs.numpy()[~mask].any()
    for row, real in enumerate(mask):
        scores = inputs[row, real] @ kernel + bias
        totals = {
            path: sum(scores[at, tag] for at, tag in enumerate(path))
            + sum(transitions[pair] for pair in itertools.pairwise(path))
            for path in itertools.product(range(5), repeat=real.sum())
        }
        loss += np.log(np.exp(list(totals.values())).sum()) - totals[tuple(gold[row, real])]
        valid = [
            path
            for path in totals
            if all(b not in (1, 3) or a in (b - 1, b) for a, b in itertools.pairwise((4, *path)))
        ]
        assert tuple(outputs.numpy()[row, real].argmax(-1)) == max(valid, key=totals.get)
    for labels in (gold, np.where(mask, gold, -100), np.eye(5)[gold], gold[..., None]):
        assert_close(CRFLoss()(labels, outputs), loss / mask.sum())
    assert layer(inputs[:, :0], mask=mask[:, :0]).shape == (4, 0, 5)


def test_mistakes_with_a_crf_are_refused():
    layer, inputs, gold = CRF(5), tf.ones([1, 2, 3]), tf.zeros([1, 2])
    with pytest.raises(elmo_tf.InputError, match=r"no mask.*Masking\(\)"):
        layer(inputs)
    with tf.GradientTape() as tape:
        outputs = layer(keras.layers.Masking()(inputs))
        loss = keras.losses.sparse_categorical_crossentropy(gold, outputs)
    with pytest.raises(LookupError, match="CRFLoss"):
        tape.gradient(loss, layer.weights)
    with pytest.raises(elmo_tf.InputError, match="output of a CRF layer"):
        CRFLoss()(gold, outputs + 0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="one tag for each token"):
        CRFLoss()(gold[:, :1], outputs)
    for make, tags in [(CRF, 0), (CRF, {"O", "B-X"}), (SpanF1, 5), (SpanF1, ["NOUN", "VERB"])]:
        with pytest.raises(elmo_tf.InputError, match="tags"):
            make(tags)


@pytest.mark.parametrize("scheme", ["BIO", "BIOES", "BILOU"])
def test_span_f1_equals_seqscores(scheme):
    lengths = RANDOM.integers(1, 9, size=60)
    gold = [[TAGS[n] for n in RANDOM.integers(5, size=length)] for length in lengths]
    guess = [
        [tag if RANDOM.random() < 0.8 else str(RANDOM.choice(TAGS)) for tag in row] for row in gold
    ]
    expected = score_label_sequences(guess, gold, "BIO", repair="conlleval")[0].f1
    if scheme != "BIO":
        bio, encode = get_encoding("BIO"), get_encoding(scheme).encode_mentions
        gold, guess = (
            [
                encode(bio.decode_labels(bio.repair_labels(row, "conlleval")), len(row))
                for row in rows
            ]
            for rows in (gold, guess)
        )
    names = sorted({tag for row in gold + guess for tag in row})
    gold, guess = (
        tf.ragged.constant([[names.index(tag) for tag in row] for row in rows])
        for rows in (gold, guess)
    )
    mask, scores = tf.sequence_mask(lengths), tf.one_hot(guess.to_tensor(), len(names))
    masked = tf.identity(scores)
    masked._keras_mask = mask
    for arguments in [(gold, guess), (gold.to_tensor(), masked), (gold.to_tensor(), scores, mask)]:
        assert float(SpanF1(names)(*arguments)) == pytest.approx(expected)
    metric = SpanF1(names)
    for rows in (slice(20), slice(20, None)):
        metric.update_state(gold[rows], guess[rows])
    assert 0.3 < expected < 0.9 and float(metric.result()) == pytest.approx(expected)


def test_a_sequential_tagger_learns_and_loads_where_only_elmo_tf_is_imported(tmp_path):
    gold = tf.ragged.constant([[0, 1, 4], [2], [4, 0, 0], [2, 3]])
    inputs = tf.one_hot(gold, 5).to_tensor()
    lstm = keras.layers.Bidirectional(keras.layers.SimpleRNN(8, return_sequences=True))
    model = keras.Sequential([keras.layers.Masking(), lstm, keras.layers.Masking(), CRF(TAGS)])
    model.compile(keras.optimizers.Adam(0.1), CRFLoss(), metrics=[SpanF1(TAGS), "accuracy"])
    best = keras.callbacks.EarlyStopping("span_f1", patience=30, restore_best_weights=True)
    model.fit(inputs, gold.to_tensor(), epochs=30, callbacks=[best], verbose=0)
    results = model.test_on_batch(inputs, gold.to_tensor(), return_dict=True)
    assert (results["span_f1"], results["accuracy"]) == (1, 1)
    model.save(tmp_path / "tagger.keras")
    script = """
import sys, keras, numpy as np, elmo_tf
model = keras.saving.load_model(sys.argv[1])
gold = np.array([[0, 1, 4]])
print(model.test_on_batch(np.eye(5)[gold], gold, return_dict=True)["span_f1"])
"""
    assert float(run_python(script, tmp_path / "tagger.keras")) == 1
