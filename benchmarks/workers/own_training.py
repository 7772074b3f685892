"""The trainer of `elmo-tf train`, with its data pipeline, a few steps at a time."""

from pathlib import Path

import protocol

from elmo_training.batches import batches
from elmo_training.devices import choose_devices
from elmo_training.plan import Job, make_plan
from elmo_training.trainer import Trainer


class Own:
    def __init__(self, vocabulary, corpus, output, precision="float32"):
        strategy = choose_devices(1).strategy
        Path(output).mkdir()
        overrides = {"precision": precision, "batch_size": 128}
        job = Job([corpus], Path(output), "small", overrides, vocab_file=vocabulary)
        plan = make_plan(job, devices=1)
        self.trainer = Trainer(strategy, plan.model, plan.recipe, plan.total_steps)
        dataset = batches(plan.corpus, plan.vocabulary, plan.recipe, 50, self.trainer.positions())
        self.batches = iter(strategy.distribute_datasets_from_function(dataset))

    def time(self, steps):
        return (
            sum(protocol.seconds(self.trainer.train, self.batches, []) for _ in range(steps))
            / steps
        )


protocol.serve(Own)
