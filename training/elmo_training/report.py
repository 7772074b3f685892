"""What the user sees of a run: a progress bar, a few lines, and TensorBoard's curves."""

import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
from tqdm import tqdm

from elmo_tf.errors import ElmoError
from elmo_training.devices import Devices
from elmo_training.kept_model import Best
from elmo_training.plan import Plan
from elmo_training.trainer import StepResult

STEPS_PER_POINT = 10


class Report:
    """Silent on all workers but the chief."""

    def __init__(self, plan: Plan, devices: Devices, logs: Path, step: int) -> None:
        self._plan, self._is_chief, self._logs = plan, devices.is_chief, logs
        recipe, replicas = plan.recipe, devices.replicas
        sampled = recipe.samples_from(len(plan.vocabulary))
        # A sampled loss is far below the true one, so it is never shown as a perplexity.
        self._loss_name = "sampled_loss" if sampled else "loss"
        self._losses: list[float] = []
        self._point_at = time.monotonic()

        kind = "GPU" if tf.config.list_logical_devices("GPU") else "CPU"
        self._say(
            f"{plan.corpus.sentences:,} sentences, {plan.corpus.tokens:,} tokens, "
            f"{len(plan.vocabulary):,} words in the vocabulary. {plan.total_steps:,} steps of "
            f"{plan.tokens_per_step:,} tokens on {replicas} {kind} device{'s' * (replicas > 1)}."
        )
        self._say(f"The vocabulary covers {plan.coverage:.1%} of the tokens.")
        if recipe.sample_softmax and not sampled:
            self._say(
                f"Using the full softmax: the vocabulary has no more words than the "
                f"{recipe.n_negative_samples_batch:,} negatives."
            )
        if step:
            self._say(f"Resuming at step {step:,}.")
        with self._writing_logs():
            self._writer = (
                tf.summary.create_file_writer(str(logs), flush_millis=10_000)
                if self._is_chief
                else tf.summary.create_noop_writer()
            )
        self._bar = tqdm(disable=True)

    def begin_fit(self, step: int, total_steps: int) -> None:
        targets = self._plan.targets
        assert targets is not None
        self._say(
            f"The vectors cover {targets.counts.sum() / self._plan.corpus.tokens:.1%} of the "
            f"tokens. Fitting the token encoder to those of {len(targets.words):,} words."
        )
        self._begin_bar(step, total_steps, " steps")

    def fit_step(self, step: int, result: StepResult) -> None:
        self._losses = [*self._losses[1 - STEPS_PER_POINT :], result.loss]
        self._bar.set_postfix(explained=f"{self._explained():.0%}", refresh=False)
        if step % STEPS_PER_POINT == 0:
            self._plot("fit/explained_variance", self._explained(), step)
        self._bar.update()

    def end_fit(self, is_paused: bool) -> None:
        self._bar.close()
        if is_paused:
            self._say("Paused while fitting. The same command resumes.")
        elif self._losses:
            self._say(f"The encoder explains {self._explained():.0%} of the vectors' variance.")

    def _explained(self) -> float:
        return 1 - sum(self._losses) / len(self._losses)

    def begin_training(self, step: int) -> None:
        size = self._plan.tokens_per_step
        self._begin_bar(step * size, self._plan.total_steps * size, " tokens")

    def _begin_bar(self, done: int, total: int, unit: str) -> None:
        self._losses, self._point_at = [], time.monotonic()
        self._bar = tqdm(
            initial=done,
            total=max(done, total),
            unit=unit,
            unit_scale=True,
            smoothing=0.05,
            mininterval=0.5 if sys.stderr.isatty() else 30,
            disable=not self._is_chief,
        )

    def step(self, step: int, result: StepResult, learning_rate: float) -> None:
        self._losses.append(result.loss)
        if step % STEPS_PER_POINT == 0 or step == self._plan.total_steps:
            loss, now = sum(self._losses) / len(self._losses), time.monotonic()
            speed = len(self._losses) * self._plan.tokens_per_step / (now - self._point_at)
            self._bar.set_postfix({self._loss_name: f"{loss:.3f}"}, refresh=False)
            self._plot(f"train/{self._loss_name}", loss, step)
            self._plot("train/gradient_norm", result.gradient_norm, step)
            self._plot("train/learning_rate", learning_rate, step)
            self._plot("train/tokens_per_second", speed, step)
            self._losses, self._point_at = [], now
        self._bar.update(self._plan.tokens_per_step)

    def dev_perplexity(self, step: int, perplexity: float) -> None:
        self._plot("dev/perplexity", perplexity, step)
        tqdm.write(f"Step {step:,}: dev perplexity {perplexity:.2f}", sys.stdout)
        sys.stdout.flush()

    def say_outcome(self, step: int, folder: Path, best: Best | None) -> None:
        self._bar.close()
        if step < self._plan.total_steps:
            self._say(f"Paused at step {step:,}. The same command resumes.")
        else:
            self._say(f"Finished at step {step:,}. The model is in {folder}.")
        if best and best.step:
            self._say(
                f"The model is that of step {best.step:,}, the best on --dev, with a perplexity "
                f"of {best.perplexity:.2f}."
            )
        elif best:
            self._say(
                f"Training has not helped: no checkpoint beat step 0 on --dev, so {folder} holds "
                "the weights that the run began with."
            )

    def close(self) -> None:
        self._bar.close()
        with self._writing_logs():
            self._writer.flush()
            self._writer.close()

    def _plot(self, name: str, value: float, step: int) -> None:
        with self._writing_logs(), self._writer.as_default():
            tf.summary.scalar(name, value, step)

    @contextlib.contextmanager
    def _writing_logs(self) -> Iterator[None]:
        """TensorFlow raises the same error for a full disk as for a device out of memory."""
        try:
            yield
        except tf.errors.OpError as error:
            reason = error.message.splitlines()[0].rpartition("}} ")[2]  # After the op's name.
            raise ElmoError(
                f"Cannot write TensorBoard's logs in {self._logs} ({reason}). Once that is fixed, "
                "the same command resumes."
            ) from None

    def _say(self, line: str) -> None:
        if self._is_chief:
            tqdm.write(line, sys.stderr)
