"""Runs the experiments that have no result yet, some at a time, in processes of their own."""

import contextlib
import multiprocessing
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from elmo_paper.reproduce.data_folder import find_data
from elmo_paper.reproduce.experiments import Experiment, ExperimentGrid, Stage, selected
from elmo_paper.reproduce.report import checked_report, write_report
from elmo_paper.reproduce.results import (
    DATA,
    Result,
    check_is_own,
    read_results,
    remove_cached_layers,
    set_aside,
    write_result,
)
from elmo_paper.reproduce.worker import start_worker
from elmo_tf import presets
from elmo_tf.engines.choice import checked_engine
from elmo_tf.errors import ElmoError, InputError
from elmo_tf.files.atomic import sole_writer
from elmo_tf.files.paths import local_path
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.word_vectors import holds_word_vectors

RUNS_PER_PROCESS = 8  # TensorFlow takes seconds to import, and keeps memory from every model.


def reproduce(
    data: Path,
    output: str,
    *,
    model: str | None,
    seeds: int,
    jobs: int,
    ablate: Sequence[str],
    only: list[str] | None,
    lm_tokens: int,
    task_options: dict[str, Any],
    running: dict[str, str],
    overwrite: bool = False,
) -> tuple[Path, list[Path]]:
    """Does what `elmo-tf reproduce` does. Returns the report, and the logs of runs that failed."""
    folder, failed = local_path(output), []
    checked_engine(running.get("engine"), running.get("precision", "float32"))
    check_is_own(folder)
    checked_report(folder, overwrite)
    with sole_writer(folder):
        for name in ("results", "logs"):
            (folder / name).mkdir(exist_ok=True)
        found, ablated = find_data(data, folder / DATA, lm_tokens), list(dict.fromkeys(ablate))
        done = read_results(folder)
        grids = [
            ExperimentGrid(found, folder, name, seeds, ablated, task_options, running).stages()
            for name in ([model] if model else presets.BUNDLED)
        ]
        # Without --model, a reproduction goes on with the bundled model that it began with.
        grid = min(grids, key=lambda stages: len(_from_other_commands(stages, done)))
        stages = _unfinished(selected(grid, only or ["*"]), done, folder)
        total = sum(len(stage.experiments) for stage in stages)
        if total and model and not holds_word_vectors(model):
            open_model(model, shapes_only=True)  # Or each run would fail on its own.
        outcomes = (one for stage in stages for one in _run_stage(stage, folder, jobs, overwrite))
        with contextlib.closing(outcomes):
            for count, (name, succeeded) in enumerate(outcomes, 1):
                print(f"{count}/{total} {name}{'' if succeeded else ' failed'}", file=sys.stderr)
                failed += [] if succeeded else [_log_path(folder, name)]
        report = write_report(folder, overwrite)
        if not failed and not only:
            remove_cached_layers(folder)
    return report, failed


def _from_other_commands(stages: list[Stage], done: dict[str, Result]) -> list[str]:
    """The results that these experiments would not give. Early ones leave `mini` unnamed."""
    unnamed = f" --model {presets.FIRST_DEFAULT} ", " "
    commands = {one.name: one.command for stage in stages for one in stage.experiments}
    return [
        name
        for name, command in commands.items()
        if name in done and done[name].command not in (command, command.replace(*unnamed))
    ]


def _unfinished(stages: list[Stage], done: dict[str, Result], folder: Path) -> list[Stage]:
    for name in _from_other_commands(stages, done):
        raise InputError(
            f"The result {name} in {folder} came from other flags or data. Resume with the same "
            "command from the same folder, or choose another --output."
        )
    return [Stage([e for e in s.experiments if e.name not in done], s.timed) for s in stages]


def _run_stage(
    stage: Stage, folder: Path, jobs: int, overwrite: bool
) -> Iterator[tuple[str, bool]]:
    """Yields each experiment's name as it ends, and whether it succeeded."""
    workers = 1 if stage.timed else jobs
    spawn, log = multiprocessing.get_context("spawn"), _log_path(folder, "tensorflow")
    at_once = RUNS_PER_PROCESS * workers
    for start in range(0, len(stage.experiments), at_once):
        with ProcessPoolExecutor(workers, spawn, start_worker, (workers, log)) as pool:
            part = stage.experiments[start : start + at_once]
            names = {pool.submit(_run, one, folder, overwrite): one.name for one in part}
            try:
                yield from ((names[future], future.result()) for future in as_completed(names))
            except BrokenProcessPool:
                raise ElmoError("A run was killed, perhaps for memory. Lower --jobs.") from None
            except BaseException:  # On an interrupt, the pool would wait for every run.
                for process in multiprocessing.active_children():
                    process.kill()
                raise


def _run(experiment: Experiment, folder: Path, overwrite: bool) -> bool:
    if experiment.output:
        set_aside(experiment.output)
    start = time.monotonic()
    with (
        _log_path(folder, experiment.name).open("w", 1, "utf-8") as log,
        contextlib.redirect_stderr(log),
        contextlib.redirect_stdout(log),
    ):
        try:
            output = experiment.run(overwrite)
        except Exception as error:  # The other experiments are still worth running.
            print(error if isinstance(error, ElmoError | OSError) else traceback.format_exc())
            return False
    result = Result(
        name=experiment.name,
        command=experiment.command,
        seed=experiment.seed,
        seconds=round(time.monotonic() - start, 1),
        output=output,
    )
    write_result(result, folder)
    return True


def _log_path(folder: Path, name: str) -> Path:
    return folder / "logs" / f"{name}.log"
