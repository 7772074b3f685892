"""The experiments. Each is a call of a function, and a command that makes the same call."""

import dataclasses
import fnmatch
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import elmo_tasks
from elmo_paper.analysis import open_encoder
from elmo_paper.analysis.neighbours import find_neighbours
from elmo_paper.analysis.pos_probe import probe_pos
from elmo_paper.analysis.sense_probe import probe_senses
from elmo_paper.analysis.static_vectors import train_word_vectors
from elmo_paper.reproduce import language_models
from elmo_paper.reproduce.data_folder import Data
from elmo_paper.reproduce.results import CACHE
from elmo_tasks.kinds import KINDS
from elmo_tf.errors import InputError

VARIANTS = "mini", "mini-char-lstm", "mini-words", "mini-transformer", "mini-taglm"
FRACTIONS = 0.03, 0.1, 0.3
PLACES = "input", "output", "both"
WORD, SENTENCE = "right", "Everyone has the right to a fair trial ."


# The command that calls each function. Stored results hold this text, so a change needs an upgrade.
COMMANDS: dict[Callable[..., Any], str] = {
    elmo_tasks.train: "elmo-tf task train {}",
    probe_pos: "elmo-tf probe pos {}",
    probe_senses: "elmo-tf probe senses {}",
    train_word_vectors: "elmo-tf vectors {}",
    find_neighbours: "elmo-tf neighbours {} --json",
    language_models.train_bilm: "elmo-tf train {}",
    language_models.compare: "python -m elmo_paper.reproduce.language_models {}",
}


@dataclasses.dataclass(frozen=True)
class Experiment:
    name: str
    function: Callable[..., dict[str, Any] | None]
    arguments: list[Any]
    options: dict[str, Any]  # Each keyword is the command's flag of the same name.

    def run(self, overwrite: bool = False) -> dict[str, Any]:
        writes_a_file = self.function in (train_word_vectors, find_neighbours)
        options: dict[str, Any] = self.options | ({"overwrite": overwrite} if writes_a_file else {})
        names = {"engine", "precision"} & options.keys()
        if names and self.function is not elmo_tasks.train:  # The others take an open model.
            running = {name: options.pop(name) for name in names}
            options["model"] = open_encoder(options["model"], **running)
        return self.function(*self.arguments, **options) or {}

    @property
    def command(self) -> str:
        words = list(map(str, self.arguments))
        for name, value in self.options.items():
            words += [] if value is None else [f"--{name.replace('_', '-')}", str(value)]
        return COMMANDS[self.function].format(shlex.join(words))

    @property
    def seed(self) -> int | None:
        return self.options.get("seed")

    @property
    def output(self) -> Path | None:
        return self.options.get("output")

    def depends_on(self, other: "Experiment") -> bool:
        inputs = *self.arguments, self.options.get("model"), self.options.get("vectors")
        return other.output is not None and other.output in inputs


@dataclasses.dataclass(frozen=True)
class Stage:
    """Experiments that do not depend on each other. Timed ones run one at a time."""

    experiments: list[Experiment]
    timed: bool = False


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
        return one in matches or any(match.depends_on(one) for match in matches)

    return [Stage(list(filter(is_wanted, one.experiments)), one.timed) for one in stages]


def default_place(task: str) -> str:
    return KINDS[task].defaults.get("elmo_at", "input")


@dataclasses.dataclass(frozen=True)
class ExperimentGrid:
    """Every experiment that the data allows, for every seed."""

    data: Data
    folder: Path
    model: str | None
    seeds: int
    ablated: list[str]
    task_options: dict[str, Any]  # For every task's run, unless the experiment varies them.
    running: dict[str, str] = dataclasses.field(default_factory=dict)  # The engine and precision.

    def stages(self) -> list[Stage]:
        seeds = range(self.seeds)
        first = [experiment for seed in seeds for experiment in self._with_and_without_elmo(seed)]
        first += [experiment for seed in seeds for experiment in self._ablations(seed)]
        stages = [Stage([*first, *self._probes()])]
        if self.data.corpus:
            trained = [self._language_model(variant) for variant in VARIANTS]
            stages += [
                Stage([*self._static_vectors(), self._neighbours()]),
                Stage(trained, timed=True),
                Stage([self._compare_language_models()], timed=True),
                Stage([experiment for seed in seeds for experiment in self._earlier_methods(seed)]),
            ]
        return stages

    def _with_and_without_elmo(self, seed: int) -> Iterator[Experiment]:
        for task in filter(self.data.labelled.__contains__, KINDS):
            yield self._task(task, "elmo", seed)
            yield self._task(task, "none", seed, elmo="none")

    def _ablations(self, seed: int) -> Iterator[Experiment]:
        for task in filter(self.data.labelled.__contains__, self.ablated):
            yield self._task(task, "top", seed, elmo="top")
            yield self._task(task, "l2-1", seed, l2=1)
            for place in PLACES:
                if place != default_place(task):
                    yield self._task(task, place, seed, elmo_at=place)
            for fraction in FRACTIONS:
                # Less data needs more passes. These runs still cost less than the full one.
                usual = (KINDS[task].defaults | self.task_options)["epochs"]
                epochs = round(usual * fraction**-0.5)
                less = {"train_fraction": fraction, "epochs": epochs, "dev_every": -(-epochs // 2)}
                yield self._task(task, f"elmo-{fraction}", seed, **less)
                yield self._task(task, f"none-{fraction}", seed, elmo="none", **less)

    def _earlier_methods(self, seed: int) -> Iterator[Experiment]:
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
            options = {**self._bilm, **options, "cache": self.folder / CACHE}
        options = {**self.data.labelled[task], **options, "seed": seed, "output": self._path(name)}
        return Experiment(name, elmo_tasks.train, [task], options)

    def _probes(self) -> Iterator[Experiment]:
        for kind, probe, seed in ("pos", probe_pos, {"seed": 0}), ("senses", probe_senses, {}):
            if files := self.data.labelled.get(kind):
                options = {"train": files["train"], "test": files["test"], **self._bilm}
                yield Experiment(f"probe.{kind}", probe, [], options | seed)

    def _static_vectors(self) -> Iterator[Experiment]:
        for method in ("word2vec", "counts"):
            arguments = [method, *self.data.corpus]
            options = {"seed": 0, "output": self._path(method)}
            yield Experiment(f"vectors.{method}", train_word_vectors, arguments, options)

    def _neighbours(self) -> Experiment:
        query = {"word": WORD, "sentence": SENTENCE, **self._bilm}
        options = {**query, "picture": self.folder / "senses.png", "seed": 0}
        return Experiment("neighbours", find_neighbours, self.data.corpus, options)

    def _language_model(self, variant: str) -> Experiment:
        text, output = self.data.short_corpus["train"], self._path(variant)
        options = {"config": variant, "epochs": 1, "batch_size": 32, "seed": 0, "output": output}
        return Experiment(f"lm.{variant}", language_models.train_bilm, [text], options)

    def _compare_language_models(self) -> Experiment:
        files = [*self.data.short_corpus.values(), *map(self._path, VARIANTS)]
        return Experiment("lm.compared", language_models.compare, files, {})

    @property
    def _bilm(self) -> dict[str, Any]:
        return {"model": self.model, **self.running}

    def _path(self, name: str) -> Path:
        return self.folder / "models" / (f"{name}.txt" if name in ("counts", "word2vec") else name)
