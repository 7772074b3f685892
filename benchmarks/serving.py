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

ONE, MANY = "1 client, a sentence at a time", "16 clients, a sentence at a time"
LOCAL, BULK = "In process, 512 sentences", "1 client, 512 sentences"
CACHED = "In process, the same again, with every word cached"
COMPARISONS = (MANY, ONE), (BULK, LOCAL), (BULK, CACHED)


@contextlib.contextmanager
def served(base: Path) -> Iterator[tuple[str, str, int]]:
    """Yields a server's gRPC address, its REST URL and its process id."""
    command = [*COMMAND, "serve", base, "--port", "0", "--rest-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address, url = (server.stderr.readline().split()[-1] for _ in range(2))
            yield address, url, server.pid
        finally:
            server.terminate()


def run(flags: Namespace) -> None:
    architecture = flags.architectures[0]
    model = inputs.random_model(architecture, flags.scratch)
    sentences, local = inputs.shuffled_sentences(flags.text), elmo_tf.load(model)
    export = elmo_serving.export(model, flags.scratch / "served", max_tokens=1024)
    with served(export.parent) as (address, _, _):
        clients = [elmo_serving.Client(address) for _ in range(16)]
        cases = {
            ONE: (clients[:1], [[s] for s in sentences[:32]]),
            MANY: (clients, [[s] for s in sentences[:128]]),
            LOCAL: ([local], [sentences[:512]]),
            BULK: (clients[:1], [sentences[:512]]),
            CACHED: ([local], [sentences[:512]]),
        }
        for encoder in (local, *clients):
            encoder.embed(sentences[:1])
        speeds, latencies = {label: [] for label in cases}, {label: [] for label in cases}
        for _ in range(flags.rounds):
            local._engine.word_cache.clear()
            for label, (encoders, calls) in cases.items():
                start = time.perf_counter()
                latencies[label] += _share_out(encoders, calls)
                tokens = sum(len(sentence) for call in calls for sentence in call)
                speeds[label].append(tokens / (time.perf_counter() - start))
    print_table(
        f"Serving the {architecture} architecture",
        ["", "Tokens/s", "p50, ms", "p99, ms"],
        [
            [
                label,
                f"{median(speeds[label]):,.0f}",
                *(f"{1000 * s:,.0f}" for s in np.percentile(latencies[label], [50, 99])),
            ]
            for label in cases
        ],
    )
    print_table(
        "Serving: ratios",
        ["", "Against", "Speed"],
        [[one, other, ratio(speeds[one], speeds[other])] for one, other in COMPARISONS],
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
