"""Runs the experiments that have no result yet, some at a time, in processes of their own."""

import contextlib
import io
import json
import multiprocessing
import runpy
import shlex
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from elmo_paper.reproduce.experiments import Experiment, Stage
from elmo_paper.reproduce.results import Result, read_results, write_result
from elmo_tf.errors import ElmoError, InputError
from elmo_tf.formats.atomic import sole_writer

Main = Callable[[list[str]], int]  # That of `elmo-tf`.
RUNS_PER_PROCESS = 8  # TensorFlow takes seconds to import, and keeps memory from every model.


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Unfinished runs are deleted, so the folder must be ours and no one else at work in it."""
    if any(folder.glob("[!.]*")) and not (folder / "results").is_dir():
        raise InputError(f"{folder} holds other files. Choose a new folder.")
    with sole_writer(folder):
        for name in ("results", "logs"):
            (folder / name).mkdir(exist_ok=True)
        yield


def unfinished(stages: list[Stage], folder: Path) -> list[Stage]:
    done = read_results(folder)
    for experiment in (one for stage in stages for one in stage.experiments):
        result = done.get(experiment.name)
        if result and result.command != shlex.join(experiment.command):
            raise InputError(
                f"The result {result.name} in {folder} came from other flags or data. Resume with "
                "the same command from the same folder, or choose another --output."
            )
    return [Stage([e for e in s.experiments if e.name not in done], s.alone) for s in stages]


def run_stage(
    stage: Stage, folder: Path, jobs: int, main: Main, start_worker: Callable[[int], None]
) -> Iterator[tuple[str, bool]]:
    """Yields each experiment's name as it ends, and whether it succeeded."""
    workers = 1 if stage.alone else jobs
    spawn = multiprocessing.get_context("spawn")
    at_once = RUNS_PER_PROCESS * workers
    for start in range(0, len(stage.experiments), at_once):
        with ProcessPoolExecutor(workers, spawn, start_worker, (workers,)) as pool:
            part = stage.experiments[start : start + at_once]
            names = {pool.submit(_run, one, folder, main): one.name for one in part}
            try:
                yield from ((names[future], future.result()) for future in as_completed(names))
            except BrokenProcessPool:
                raise ElmoError("A run was killed, perhaps for memory. Lower --jobs.") from None
            except BaseException:  # On an interrupt, the pool would wait for every run.
                for process in multiprocessing.active_children():
                    process.kill()
                raise


def _run(experiment: Experiment, folder: Path, main: Main) -> bool:
    if experiment.writes and experiment.writes.is_dir():
        shutil.rmtree(experiment.writes)
    printed, start = io.StringIO(), time.monotonic()
    with (
        (folder / "logs" / f"{experiment.name}.log").open("w", 1, "utf-8") as log,
        contextlib.redirect_stderr(log),
        contextlib.redirect_stdout(printed),
    ):
        try:
            if _execute(experiment.command, main):
                return False
        except (Exception, SystemExit):  # The other experiments are still worth running.
            traceback.print_exc()
            return False
    result = Result(
        name=experiment.name,
        command=shlex.join(experiment.command),
        seed=experiment.seed,
        seconds=round(time.monotonic() - start, 1),
        output=json.loads(printed.getvalue() or "{}"),
    )
    write_result(result, folder)
    return True


def _execute(command: list[str], main: Main) -> int:
    if command[0] == "elmo-tf":
        return main(command[1:])
    sys.argv = command[2:]
    runpy.run_module(command[2], run_name="__main__")
    return 0
