import sys

import numpy as np
import pytest
import tensorflow as tf

from elmo_tf.loaders.handles import open_model
from elmo_training.batches import Batch
from elmo_training.optimizers import OPTIMIZERS, Adam
from elmo_training.recipe import Recipe
from elmo_training.sampled_softmax import log_expected_count, sample_negatives, sampled_loss
from elmo_training.trainer import Trainer
from tests import numpy_elmo
from tests.support import assert_close, needs_reference, write_model
from tests.training import cluster, numpy_step
from tests.training.recorded_steps import check_recorded_steps


@needs_reference
@pytest.mark.parametrize("devices", [1, 2])
def test_bilm_tfs_ten_steps(devices, mirrored):
    check_recorded_steps(mirrored if devices == 2 else tf.distribute.get_strategy())


@needs_reference
@pytest.mark.skipif(not cluster.is_available(), reason="needs a network namespace")
def test_bilm_tfs_ten_steps_on_two_workers():
    for status, errors in cluster.run_workers(
        [sys.executable, "-m", "tests.training.recorded_steps"]
    ):
        assert status == 0, errors


WORDS = ["<S>", "</S>", "<UNK>", "a", "ab", "bba"]
SMALLEST = {
    "char_cnn": {
        "activation": "relu",
        "embedding": {"dim": 2},
        "filters": [[1, 1], [2, 2]],
        "max_characters_per_token": 7,
        "n_characters": 262,
        "n_highway": 1,
    },
    "lstm": {
        "dim": 3,
        "projection_dim": 2,
        "n_layers": 2,
        "cell_clip": 0.8,
        "proj_clip": 0.4,
        "use_skip_connections": True,
    },
    "unroll_steps": 3,
    "dropout": 0.0,
    "learning_rate": 0.2,
    "all_clip_norm_val": 1.3,
}


@pytest.fixture(scope="module")
def numpy_run():
    ids = np.random.default_rng(0).integers(len(WORDS), size=(3, 2, 2, 4), dtype="int32")
    small = numpy_elmo.random_weights(SMALLEST, words=len(WORDS))
    start = {name: 2 * array for name, array in small.items()}  # So that the clips bind.
    return ids, start, *numpy_step.train(SMALLEST, start, WORDS, np.array(WORDS)[ids].tolist())


@pytest.mark.parametrize("devices", [1, 2])
def test_three_steps_are_those_of_numpy(devices, mirrored, numpy_run, tmp_path):
    ids, start, losses, norms, expected = numpy_run  # ids: [step, direction, row, time]
    assert min(norms) < SMALLEST["all_clip_norm_val"] < max(norms)
    assert all(np.abs(expected[name] - start[name]).max() > 1e-4 for name in start)

    strategy, rows = mirrored if devices == 2 else tf.distribute.get_strategy(), 2 // devices
    shares = ids.reshape(3, 2, devices, rows, 4).transpose(0, 2, 1, 4, 3).reshape(-1, 2, 4, rows)
    spellings = np.int32([numpy_elmo.spell(word, 7) for word in WORDS]) + 1
    unused = np.zeros((3, rows), bool), np.zeros((rows, 2), "int64")
    dataset = tf.data.Dataset.from_tensor_slices(shares).repeat()
    dataset = dataset.map(lambda share: Batch(spellings, share[:, :-1], share[:, 1:], *unused))
    batches = iter(strategy.distribute_datasets_from_function(lambda _: dataset))

    model = open_model(write_model(tmp_path, SMALLEST, start, WORDS))
    trainer = Trainer(strategy, model, Recipe(**SMALLEST, batch_size=rows), 3)
    steps = [trainer.train(batches, [False]) for _ in range(3)]
    assert_close([step.loss for step in steps], losses, 1e-5)
    assert_close([step.gradient_norm for step in steps], norms, 1e-5)
    actual = trainer.weights()
    assert_close([actual[name] for name in expected], list(expected.values()), 1e-6)


@pytest.mark.parametrize("count", [1, 12])
def test_the_sampled_loss_and_its_gradients_are_tensorflows(count):
    random = np.random.default_rng(0)
    variables = [tf.Variable(random.normal(size=s).astype("f")) for s in [(40, 5), (40,), (30, 5)]]
    weights, biases, outputs = variables
    negatives = sample_negatives(count, 40, tf.constant([1, 2], tf.int64))
    targets = np.int32([negatives.ids[0], *random.integers(0, 40, 29)])  # With an accidental hit.

    def expected_count(ids):
        probability = np.log((np.array(ids) + 2) / (np.array(ids) + 1)) / np.log(41)
        return np.float32(1 - (1 - probability) ** int(negatives.draws))

    sampled = (
        np.int64(negatives.ids),
        expected_count(targets)[:, None],
        expected_count(negatives.ids),
    )
    with tf.GradientTape(persistent=True) as tape:
        ours = sampled_loss(weights, biases, outputs + 0, tf.constant(targets), negatives)
        theirs = tf.nn.sampled_softmax_loss(
            weights, biases, np.int64(targets)[:, None], outputs, count, 40, sampled_values=sampled
        )
    assert_close(ours, theirs, 1e-5)
    for own, other in zip(
        tape.gradient(ours, variables), tape.gradient(theirs, variables), strict=True
    ):
        assert_close(tf.convert_to_tensor(own), tf.convert_to_tensor(other), 1e-5)
    assert isinstance(tape.gradient(ours, weights), tf.IndexedSlices)


def test_the_sampler_draws_as_tensorflows_does():
    trials = 4000

    @tf.function
    def both(trial):
        ours = sample_negatives(8, 30, tf.stack([7, trial]))
        every_word = tf.range(30, dtype=tf.int64)[None]
        theirs = tf.random.log_uniform_candidate_sampler(every_word, 30, 8, True, 30, seed=1)
        counts = tf.exp(log_expected_count(tf.range(30), ours, 30))
        return ours.ids, theirs.sampled_candidates, counts, theirs.true_expected_count[0]

    tf.random.set_seed(0)
    ours, theirs, *counts = map(np.array, zip(*map(both, tf.range(trials)), strict=True))
    assert all(len(set(row)) == 8 for row in ours)
    four_sigma = 4 * np.sqrt(2 * 0.25 / trials)
    assert_close(
        np.bincount(ours.ravel()) / trials, np.bincount(theirs.ravel()) / trials, four_sigma
    )
    assert_close(counts[0].mean(0), counts[1].mean(0), 0.01)
    np.testing.assert_array_equal(both(tf.constant(5))[0], ours[5])


def test_the_sampler_can_take_nearly_every_word():
    assert len(set(sample_negatives(999, 1000, tf.constant([0, 0])).ids.numpy())) == 999


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_sparse_update_is_the_dense_one_on_its_rows_alone(name):
    optimizer = OPTIMIZERS[name](Recipe(optimizer=name, weight_decay=0.5), 10)
    sparse = tf.IndexedSlices(tf.constant([[3.0, -4.0]]), tf.constant([1]), (3, 2))
    results = []
    for gradient in (sparse, tf.convert_to_tensor(sparse)):
        variable = tf.Variable(tf.ones([3, 2]))
        slots = [tf.Variable(tf.fill([3, 2], start)) for _, start in optimizer.slot_starts]
        optimizer.apply(variable, slots, gradient, tf.constant(0.1), tf.constant(0))
        results.append(variable.numpy())
    expected = [0.85, 1.05] if name == "adam" else [1 - 0.3 / 10**0.5, 1 + 0.4 / 17**0.5]
    assert_close(results[0], [[1, 1], expected, [1, 1]])
    assert_close(results[1][1], expected)


def test_adams_rate_rises_and_falls():
    adam = Adam(Recipe(learning_rate=1, warmup_steps=10), 110)
    assert [adam.learning_rate(step) for step in (0, 9, 10, 60, 109)] == [0.1, 1, 1, 0.5, 0.01]
