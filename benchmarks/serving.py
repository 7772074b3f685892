"""`elmo-tf serve` on 127.0.0.1 with the original architecture, against one client and no server."""

import contextlib
import subprocess
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

import elmo_serving
import elmo_tf
from benchmarks import inputs
from benchmarks.harness import COMMAND, print_table, ratio


@contextlib.contextmanager
def served(base: Path) -> Iterator[tuple[str, int]]:
    """Yields a server's address and process id."""
    with subprocess.Popen(
        [*COMMAND, "serve", base, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stderr.readline().split()[-1], server.pid
        finally:
            server.terminate()


def run(flags: Namespace) -> None:
    model, sentences = (
        inputs.random_model("original", flags.scratch),
        inputs.shuffled_sentences(flags.text),
    )
    local, export = elmo_tf.load(model), elmo_serving.export(model, flags.scratch / "served")
    with served(export.parent) as (address, _):
        clients = [elmo_serving.Client(address) for _ in range(16)]
        cases = {
            "1 client, a sentence at a time": (clients[:1], [[s] for s in sentences[:64]]),
            "16 clients, a sentence at a time": (clients, [[s] for s in sentences[:256]]),
            "In process, 512 sentences": ([local], [sentences[:512]]),
            "1 client, 512 sentences": (clients[:1], [sentences[:512]]),
        }
        for encoder in (local, *clients):
            encoder.embed(sentences[:1])
        speeds, latencies = {label: [] for label in cases}, {label: [] for label in cases}
        for _ in range(flags.rounds):
            for label, (encoders, calls) in cases.items():
                start = time.perf_counter()
                latencies[label] += _share_out(encoders, calls)
                tokens = sum(len(sentence) for call in calls for sentence in call)
                speeds[label].append(tokens / (time.perf_counter() - start))
    labels = list(cases)
    print_table(
        "Serving the original architecture",
        ["", "Tokens/s", "Against the row above", "p50, ms", "p99, ms"],
        [
            [
                label,
                f"{median(speeds[label]):,.0f}",
                ratio(speeds[label], speeds[labels[index - 1]]) if index % 2 else "",
                *(f"{1000 * s:,.0f}" for s in np.percentile(latencies[label], [50, 99])),
            ]
            for index, label in enumerate(labels)
        ],
    )


def _share_out(encoders: list, calls: list[list[list[str]]]) -> list[float]:
    """Each encoder makes the next call as soon as it is free. Returns each call's seconds."""
    remaining, seconds = iter(calls), []

    def work(encoder: elmo_serving.Client) -> None:
        for call in remaining:
            start = time.perf_counter()
            encoder.embed(call)
            seconds.append(time.perf_counter() - start)

    with ThreadPoolExecutor(len(encoders)) as pool:
        list(pool.map(work, encoders))
    return seconds
