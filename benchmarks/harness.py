"""Contenders in processes of their own, timed in turns so that drift hits all alike."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

COMMAND = [sys.executable, "-m", "elmo_cli"]
CHECKOUT = Path(__file__).parent.parent


class Worker:
    """A script of `workers/`. Its class is built with `arguments`, and `ask` calls its methods.

    The script and the library come from `checkout`, which is this one by default.
    """

    def __init__(
        self,
        script: str,
        python: str | Path = sys.executable,
        onednn: bool | None = None,
        checkout: Path = CHECKOUT,
        **arguments: Any,
    ) -> None:
        setting = {} if onednn is None else {"TF_ENABLE_ONEDNN_OPTS": str(int(onednn))}
        setting["PYTHONPATH"] = os.pathsep.join(str(checkout / name) for name in ("", "training"))
        # Importing TensorFlow 2 sets this variable, and it would break TensorFlow 1.
        environment = {name: value for name, value in os.environ.items() if name != "TF2_BEHAVIOR"}
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, checkout / "benchmarks" / "workers" / f"{script}.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            env=environment | setting,
        )
        self.ask("__init__", **arguments)

    def ask(self, method: str, **arguments: Any) -> Any:
        print(json.dumps([method, arguments], default=str), file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply:
            self._errors.seek(0)
            raise RuntimeError(f"A worker failed:\n{self._errors.read()[-3000:]}")
        return json.loads(reply)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.communicate()
        self._errors.close()


def in_turns(
    workers: Mapping[str, Worker], rounds: int, method: str, **arguments: Any
) -> dict[str, list[float]]:
    """Each worker's seconds in each round."""
    seconds: dict[str, list[float]] = {name: [] for name in workers}
    for _ in range(rounds):
        for name, worker in workers.items():
            seconds[name].append(worker.ask(method, **arguments))
    return seconds


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def peak_mib(*arguments: object) -> int:
    """Runs `elmo-tf`, and returns its peak resident memory."""
    return measured(*arguments)[2]


def measured(*arguments: object) -> tuple[list[bytes], float, int]:
    """Runs `elmo-tf`, and returns its lines of output, its seconds and its peak memory in MiB."""
    # A small launcher, since a child's peak starts from the size of its parent.
    code = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"
    )
    command = [sys.executable, "-c", code, *COMMAND, *map(str, arguments)]
    start = time.perf_counter()
    *lines, peak = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return lines, time.perf_counter() - start, int(peak)
