"""The experiments. Each is a command that anyone can run on its own."""

import dataclasses
import fnmatch
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elmo_paper.reproduce.data_folder import Data
from elmo_tasks.models import MODELS
from elmo_tf.errors import InputError

VARIANTS = "mini", "mini-char-lstm", "mini-words", "mini-transformer", "mini-taglm"
FRACTIONS = 0.03, 0.1, 0.3
PLACES = "input", "output", "both"
WORD, SENTENCE = "right", "Everyone has the right to a fair trial ."


@dataclasses.dataclass(frozen=True)
class Experiment:
    name: str
    command: list[str]
    seed: int | None = None
    writes: Path | None = None

    def needs(self, other: "Experiment") -> bool:
        return other is not self and str(other.writes) in self.command


@dataclasses.dataclass(frozen=True)
class Stage:
    """Experiments that need nothing of each other. Timed ones run `alone`."""

    experiments: list[Experiment]
    alone: bool = False


def selected(stages: list[Stage], patterns: list[str]) -> list[Stage]:
    """The experiments whose names match, and those that write what they read."""
    matches = [
        one
        for stage in stages
        for one in stage.experiments
        if any(fnmatch.fnmatch(one.name, pattern) for pattern in patterns)
    ]
    if not matches:
        raise InputError("--only matches no experiment. Names are like tagging.elmo.0.")

    def is_wanted(one: Experiment) -> bool:
        return one in matches or any(match.needs(one) for match in matches)

    return [Stage(list(filter(is_wanted, one.experiments)), one.alone) for one in stages]


def usual_place(task: str) -> str:
    return MODELS[task].defaults.get("elmo_at", "input")


@dataclasses.dataclass(frozen=True)
class Design:
    data: Data
    folder: Path
    model: str | None
    seeds: int
    ablated: list[str]
    task_options: dict[str, Any]  # For every task's run, unless the experiment varies them.

    def stages(self) -> list[Stage]:
        seeds = range(self.seeds)
        first = [experiment for seed in seeds for experiment in self._with_and_without(seed)]
        first += [experiment for seed in seeds for experiment in self._ablations(seed)]
        stages = [Stage([*first, *self._probes()])]
        if self.data.corpus:
            trained = [self._language_model(variant) for variant in VARIANTS]
            stages += [
                Stage([*self._static_vectors(), self._neighbours()]),
                Stage(trained, alone=True),
                Stage([self._compare_language_models()], alone=True),
                Stage([experiment for seed in seeds for experiment in self._methods(seed)]),
            ]
        return stages

    def _with_and_without(self, seed: int) -> Iterator[Experiment]:
        for task in filter(self.data.labelled.__contains__, MODELS):
            yield self._task(task, "elmo", seed)
            yield self._task(task, "none", seed, elmo="none")

    def _ablations(self, seed: int) -> Iterator[Experiment]:
        for task in filter(self.data.labelled.__contains__, self.ablated):
            yield self._task(task, "top", seed, elmo="top")
            yield self._task(task, "l2-1", seed, l2=1)
            for place in PLACES:
                if place != usual_place(task):
                    yield self._task(task, place, seed, elmo_at=place)
            for fraction in FRACTIONS:
                # Less data needs more passes. These runs still cost less than the full one.
                usual = (MODELS[task].defaults | self.task_options)["epochs"]
                epochs = round(usual * fraction**-0.5)
                less = {"train_fraction": fraction, "epochs": epochs, "dev_every": -(-epochs // 2)}
                yield self._task(task, f"elmo-{fraction}", seed, **less)
                yield self._task(task, f"none-{fraction}", seed, elmo="none", **less)

    def _methods(self, seed: int) -> Iterator[Experiment]:
        if "tagging" in self.data.labelled:
            for method in ("counts", "word2vec"):
                yield self._task("tagging", method, seed, elmo="none", vectors=self._path(method))
            taglm = {"elmo": "top", "elmo_at": "output"}
            yield self._task("tagging", "taglm", seed, model=self._path("mini-taglm"), **taglm)
            yield self._task("tagging", "short-elmo", seed, model=self._path("mini"))
            yield self._task("tagging", "top-output", seed, **taglm)

    def _task(self, task: str, condition: str, seed: int, **options: Any) -> Experiment:
        name = f"{task}.{condition}.{seed}"
        options = self.task_options | options
        if options.get("elmo") != "none":
            options = {"model": self.model, **options, "cache": self.folder / "cache"}
        flags = _flags(**self.data.labelled[task], **options, seed=seed, output=self._path(name))
        command = ["elmo-tf", "task", "train", task, *flags]
        return Experiment(name, command, seed, self._path(name))

    def _probes(self) -> Iterator[Experiment]:
        for kind, seed in ("pos", 0), ("senses", None):
            if files := self.data.labelled.get(kind):
                flags = _flags(
                    train=files["train"], test=files["test"], model=self.model, seed=seed
                )
                yield Experiment(f"probe.{kind}", ["elmo-tf", "probe", kind, *flags], seed)

    def _static_vectors(self) -> Iterator[Experiment]:
        for method in ("word2vec", "counts"):
            flags = _flags(seed=0, output=self._path(method))
            command = ["elmo-tf", "vectors", method, *map(str, self.data.corpus), *flags]
            yield Experiment(f"vectors.{method}", command, 0, self._path(method))

    def _neighbours(self) -> Experiment:
        picture = self.folder / "senses.png"
        flags = _flags(word=WORD, sentence=SENTENCE, model=self.model, picture=picture, seed=0)
        command = ["elmo-tf", "neighbours", *map(str, self.data.corpus), *flags, "--json"]
        return Experiment("neighbours", command, 0)

    def _language_model(self, variant: str) -> Experiment:
        flags = _flags(config=variant, epochs=1, batch_size=32, seed=0, output=self._path(variant))
        command = ["elmo-tf", "train", str(self.data.short_corpus["train"]), *flags]
        return Experiment(f"lm.{variant}", command, 0, self._path(variant))

    def _compare_language_models(self) -> Experiment:
        files = *self.data.short_corpus.values(), *map(self._path, VARIANTS)
        command = ["python", "-m", "elmo_training.reproduce.language_models", *map(str, files)]
        return Experiment("lm.compared", command)

    def _path(self, name: str) -> Path:
        return self.folder / "models" / (f"{name}.txt" if name in ("counts", "word2vec") else name)


def _flags(**options: Any) -> list[str]:
    chosen = {name: value for name, value in options.items() if value is not None}
    return [
        part for n, value in chosen.items() for part in (f"--{n.replace('_', '-')}", str(value))
    ]
