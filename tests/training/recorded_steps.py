"""Repeats the ten steps that bilm-tf recorded. As a program, it does so as one of two workers."""

import numpy as np
import tensorflow as tf

from elmo_tf.loaders.handles import open_model
from elmo_training.batches import Batch
from elmo_training.devices import choose_devices
from elmo_training.initialization import open_parent
from elmo_training.recipe import Recipe
from elmo_training.trainer import Trainer
from tests.support import TRAINED, assert_close, read_json


def check_recorded_steps(strategy):
    steps = dict(np.load(TRAINED / "steps.npz"))
    rows, replicas = 6 // strategy.num_replicas_in_sync, strategy.num_replicas_in_sync

    def batch(step, replica):
        def both(name):
            arrays = [steps[name][step], steps[f"{name}_reverse"][step]]
            return np.int32(arrays)[:, replica * rows : (replica + 1) * rows].swapaxes(1, 2)

        words = both("tokens_characters").reshape(-1, 50) + 1
        inputs = np.arange(len(words), dtype="int32").reshape(2, 8, rows)
        unused = np.zeros((8, rows), bool), np.zeros((rows, 2), "int64")
        return Batch(words, inputs, both("next_token_id"), *unused)

    def dataset(context):
        own = np.split(np.arange(replicas), context.num_input_pipelines)[context.input_pipeline_id]
        batches = [batch(step, replica) for step in range(10) for replica in own]
        stacked = tf.nest.map_structure(lambda *parts: np.stack(parts), *batches)
        return tf.data.Dataset.from_tensor_slices(stacked).repeat()

    parent = open_parent(str(TRAINED / "checkpoint"), str(TRAINED / "vocab.txt"), None)
    recipe = Recipe(**read_json(TRAINED / "after_10_steps" / "options.json") | {"batch_size": rows})
    trainer = Trainer(strategy, parent.model, recipe, 10)
    trainer.restore(parent.adagrad_state)
    batches = iter(strategy.distribute_datasets_from_function(dataset))
    assert_close([trainer.train(batches, [False]).loss for _ in range(10)], steps["loss"], 1e-5)
    expected, actual = open_model(TRAINED / "after_10_steps").arrays, trainer.weights()
    assert_close([actual[name] for name in expected], list(expected.values()), 1e-5)


if __name__ == "__main__":
    check_recorded_steps(choose_devices().strategy)
