"""The training loop: steps, checkpoints, and the ways that it ends."""

import contextlib
import dataclasses
import json
import math
import signal
import threading
import time
import zlib
from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from elmo_tf.engines.choice import warn_if_slower
from elmo_tf.errors import ElmoError, InputError
from elmo_tf.spec.arrays import MIX
from elmo_tf.spec.stored_model import StoredModel
from elmo_training.batches import batches
from elmo_training.checkpoints import LOGS, write_checkpoint
from elmo_training.devices import Devices
from elmo_training.encoder_fit import EncoderFit
from elmo_training.kept_model import KeptModel
from elmo_training.plan import Job, Plan, make_plan
from elmo_training.report import Report
from elmo_training.trainer import Trainer

FEWEST_STEPS_BETWEEN_SCORES = 10
Flags = Callable[[], list[bool]]


class TrainingError(ElmoError):
    """A run cannot go on. Its last checkpoint is intact."""


def train(job: Job, plan: Plan | None, devices: Devices, deadline: float) -> None:
    """Only the chief comes with a plan. Other workers make theirs from the files that it wrote."""
    try:
        _wait_for_all(devices.strategy)
        plan = plan or make_plan(job, devices.replicas, is_chief=False)
        _check_workers_agree(devices.strategy, plan)
        with _signals_caught() as signalled:
            _Run(job, plan, devices).train(deadline, signalled)
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        raise TrainingError(
            f"A worker was lost ({error.message.splitlines()[0][:120]}). Start all workers "
            "again with the same command to resume."
        ) from None
    except tf.errors.ResourceExhaustedError:
        raise TrainingError(
            "A device ran out of memory. Lower --batch-size, --unroll-steps or --negatives."
        ) from None


class _Run:
    def __init__(self, job: Job, plan: Plan, devices: Devices) -> None:
        self._job, self._plan, self._devices = job, plan, devices
        warn_if_slower(plan.recipe.precision)
        keras.utils.set_random_seed(plan.recipe.seed)
        steps = plan.total_steps, plan.settings["softmax_only_steps"]
        self._trainer = Trainer(devices.strategy, plan.model, plan.recipe, *steps)
        self._trainer.restore(plan.progress)
        self._fit, self._fit_step = None, int(plan.progress.get("fit/step", 0))
        if plan.targets:
            self._fit = EncoderFit(
                devices.strategy, self._trainer.objective, plan.targets, plan.recipe
            )
            self._fit.restore(plan.progress)
        self._kept = KeptModel(job.output, plan)
        self._mix = {name: array for name, array in plan.model.arrays.items() if name in MIX}
        # The variables hold them now, and a large softmax is gigabytes.
        plan.progress.clear()
        plan.model.arrays.clear()

    def train(self, deadline: float, signalled: threading.Event) -> None:
        job, trainer = self._job, self._trainer

        def flags() -> list[bool]:
            """Whether a checkpoint is due, time is up, and a signal has come."""
            now = time.monotonic()
            due = now - self._saved_at >= job.checkpoint_seconds
            return [due, now >= deadline, signalled.is_set()]

        if self._devices.is_chief:
            self._kept.resume(trainer.step)
        model = self._save()  # From here on the folder is a model.
        report = Report(self._plan, self._devices, job.output / LOGS, trainer.step)
        with contextlib.closing(report):
            if self._fit:
                model = self._fit_encoder(self._fit, flags, report)
            if not self._fit:
                self._score(model, report)
                self._train_bilm(flags, report)
                report.say_outcome(trainer.step, job.output, self._kept.best)
        _wait_for_all(self._devices.strategy)  # A worker that left early would look lost.

    def _fit_encoder(self, fit: EncoderFit, flags: Flags, report: Report) -> StoredModel:
        report.begin_fit(fit.step, fit.total_steps)
        paused = False
        while fit.step < fit.total_steps and not paused:
            result = fit.train(flags())
            self._check_finite("loss", [result.loss, result.gradient_norm])
            self._fit_step, paused = fit.step, any(result.flags[1:])
            if result.flags[0]:
                self._save()
            report.fit_step(fit.step, result)
        if fit.step >= fit.total_steps:
            self._fit = None
        model = self._save()
        report.end_fit(is_paused=self._fit is not None)
        return model

    def _train_bilm(self, flags: Flags, report: Report) -> None:
        plan, trainer = self._plan, self._trainer
        width = plan.model.architecture.encoder.max_characters
        dataset = batches(plan.corpus, plan.vocabulary, plan.recipe, width, trainer.positions())
        iterator = iter(self._devices.strategy.distribute_datasets_from_function(dataset))
        paused, interval = False, self._steps_between_scores()
        report.begin_training(trainer.step)
        while trainer.step < plan.total_steps and not paused:
            rate = trainer.optimizer.learning_rate(trainer.step)
            result = trainer.train(iterator, flags())
            self._check_finite("loss", [result.loss, result.gradient_norm])
            due, out_of_time, interrupted = result.flags
            paused = out_of_time or interrupted
            due |= paused or trainer.step == plan.total_steps or not trainer.step % interval
            # Saving comes before reporting, since a hang-up leaves no terminal to report to.
            model = self._save() if due else None
            report.step(trainer.step, result, rate)
            if not interrupted:  # It is scored when the run resumes.
                self._score(model, report)

    def _steps_between_scores(self) -> int:
        """A quarter of an epoch, as a model can overfit in one; more if --dev is long."""
        plan = self._plan
        if not plan.dev:
            return plan.total_steps
        epoch = min(plan.corpus.predictions / plan.tokens_per_step, plan.total_steps)
        steps = min(epoch, max(epoch / 4, sum(map(len, plan.dev)) / plan.tokens_per_step))
        return max(FEWEST_STEPS_BETWEEN_SCORES, math.ceil(steps))

    def _score(self, model: StoredModel | None, report: Report) -> None:
        if model and self._devices.is_chief and self._plan.dev:
            step = self._trainer.step
            report.dev_perplexity(step, self._kept.replace_if_better(model, step))
            self._saved_at = time.monotonic()

    def _save(self) -> StoredModel:
        model = dataclasses.replace(self._plan.model, arrays=self._trainer.weights() | self._mix)
        progress = self._trainer.progress() | {"fit/step": np.array(self._fit_step)}
        progress |= self._fit.progress() if self._fit else {}
        for array in (*model.arrays.values(), *progress.values()):
            self._check_finite("state", array)
        if self._devices.is_chief:
            write_checkpoint(self._job.output, model, progress, self._plan.settings)
            if not (self._plan.dev and self._trainer.step):
                self._kept.replace(model, self._trainer.step)
        self._saved_at = time.monotonic()
        return model

    def _check_finite(self, what: str, values: list[float] | np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise TrainingError(
                f"The {what} is not finite at step {self._trainer.step:,}. {self._job.output} "
                "keeps the last good checkpoint; resume from it with a lower --learning-rate."
            )


def _from_all(strategy: tf.distribute.Strategy, number: int) -> list[int]:
    own = strategy.experimental_distribute_values_from_function(
        lambda _: tf.constant([number], tf.int64)
    )
    return strategy.gather(own, axis=0).numpy().tolist()


def _wait_for_all(strategy: tf.distribute.Strategy) -> None:
    _from_all(strategy, 0)


def _check_workers_agree(strategy: tf.distribute.Strategy, plan: Plan) -> None:
    steps = [int(plan.progress.get(name, 0)) for name in ("step", "fit/step")]
    start = json.dumps([plan.settings, steps], sort_keys=True)
    if len(set(_from_all(strategy, zlib.crc32(start.encode())))) > 1:
        raise InputError(
            "The workers would start from different settings or steps. Give each the same "
            "command, and the same folder on a shared file system."
        )


@contextlib.contextmanager
def _signals_caught() -> Iterator[threading.Event]:
    """A signal only sets the event, so that the run can end its step and save a checkpoint."""
    signalled = threading.Event()
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGHUP, and nohup asks for it to be ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = [signal.signal(number, lambda *_: signalled.set()) for number in numbers]
    try:
        yield signalled
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
