"""`elmo-tf serve` with the original architecture, against no batching and no server."""

import contextlib
import subprocess
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import tensorflow as tf

import elmo_serving
import elmo_tf
from benchmarks import inputs
from benchmarks.harness import COMMAND, print_table, ratio

ONE, MANY = "1 client, a sentence at a time", "16 clients, a sentence at a time"
LOCAL, BULK = "In process, 512 sentences", "1 client, 512 sentences"
CACHED = "In process, the same again, with every word cached"
UNBATCHED = "16 clients, of an export that does not batch"
COMPARISONS = (MANY, UNBATCHED), (MANY, ONE), (BULK, LOCAL), (BULK, CACHED)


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
    sentences, local = (
        inputs.shuffled_sentences(flags.text),
        elmo_tf.load(model, engine="tensorflow"),
    )
    export = elmo_serving.export(model, flags.scratch / "served")
    # The same graph, but for a plain call in the place of the batching op.
    with mock.patch.object(tf.raw_ops, "BatchFunction", lambda f, in_tensors, **_: f(*in_tensors)):
        unbatched = elmo_serving.export(model, flags.scratch / "unbatched")
    _print_lone_calls(export, unbatched, sentences[:32])
    with served(export.parent) as (address, _, _), served(unbatched.parent) as (other, _, _):
        clients, others = ([elmo_serving.Client(at) for _ in range(16)] for at in (address, other))
        cases = {
            ONE: (clients[:1], [[s] for s in sentences[:32]]),
            MANY: (clients, [[s] for s in sentences[:128]]),
            UNBATCHED: (others, [[s] for s in sentences[:64]]),
            LOCAL: ([local], [sentences[:512]]),
            BULK: (clients[:1], [sentences[:512]]),
            CACHED: ([local], [sentences[:512]]),
        }
        for encoder in (local, *clients, *others):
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


def _print_lone_calls(export: Path, unbatched: Path, sentences: list[list[str]]) -> None:
    modules = [tf.saved_model.load(str(folder)) for folder in (export, unbatched)]
    seconds = np.zeros((len(sentences), 2))
    for row, tokens in zip(seconds, sentences, strict=True):
        for index, module in enumerate(modules):
            start = time.perf_counter()
            module(tf.constant([" ".join(tokens)]))
            row[index] = time.perf_counter() - start
    figures = *np.median(seconds, axis=0), np.median(seconds[:, 0] - seconds[:, 1])
    header = ["Batching, ms", "No batching, ms", "Difference, ms"]
    print_table("A lone call, in process", header, [[f"{1000 * one:.1f}" for one in figures]])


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
