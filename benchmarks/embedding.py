"""Inference against simple-elmo."""

import contextlib
import functools
from argparse import Namespace
from statistics import median

import numpy as np

import elmo_serving
from benchmarks import inputs
from benchmarks.harness import Worker, in_turns, print_table, ratio
from elmo_tf.engines.choice import ENGINES
from elmo_tf.spec.architecture import Architecture
from elmo_training.recipe import read_config

PEER = "simple-elmo"
DEFAULT = "No flags"
CONTENDERS = {
    DEFAULT: {},
    "int8": {"precision": "int8"},
    "Engine tensorflow": {"engine": "tensorflow", "onednn": True},  # As the commands have it.
    "bfloat16": {"precision": "bfloat16", "onednn": True},
    "Keras layer, batches of 32": {"door": "layer", "batch_size": 32},
    "Exported graph": {"door": "export"},
}
BULK, ONE, PROTEINS = "512 sentences", "One sentence", "8 proteins"


def run(flags: Namespace) -> None:
    rows = []
    for name in flags.architectures:
        with contextlib.ExitStack() as stack:
            rows += _compare(name, flags, stack)
    header = ["", "", BULK, ONE, PROTEINS, "Share of the limit", "Peak MiB", "Largest difference"]
    print_table(f"Tokens a second, and against {PEER}", header, rows)


def _compare(name: str, flags: Namespace, stack: contextlib.ExitStack) -> list[list[object]]:
    model = inputs.random_model(name, flags.scratch)
    sentences = inputs.shuffled_sentences(flags.text)
    bulk, one = sentences[:512], [next(tokens for tokens in sentences if len(tokens) == 20)]
    export = elmo_serving.export(model, flags.scratch / f"{name}-export")
    python = flags.peers / PEER / "bin" / "python"
    peers = {
        f"oneDNN {'on' if onednn else 'off'}": stack.enter_context(
            Worker("peer_embedding", python, onednn, model=model)
        )
        for onednn in (False, True)
    }
    own = {
        label: stack.enter_context(
            Worker("own_embedding", model=export if "Export" in label else model, **arguments)
        )
        for label, arguments in CONTENDERS.items()
    }
    expected, _, *vectors = (
        np.array(worker.ask("vectors", sentences=bulk[:16])) for worker in (peers | own).values()
    )

    cells: dict[str, list[object]] = {label: [name, label] for label in [PEER, *own]}
    speeds = {}
    for title, text, sizes, repeats in [
        (BULK, bulk, flags.peer_batch_sizes, 1),
        (ONE, one, (1,), 5),
        (PROTEINS, inputs.proteins(8, 100), (8,), 1),
    ]:
        setting, peer = _best_peer(peers, text, sizes)
        tokens = sum(map(len, text))
        print(f"{name}, {title}: {tokens:,} tokens. {PEER} is best with {setting}.", flush=True)
        seconds = in_turns({PEER: peer} | own, flags.rounds * repeats, "time", sentences=text)
        speeds[title] = {label: tokens / median(times) for label, times in seconds.items()}
        for label, times in seconds.items():
            against = f": {ratio(seconds[PEER], times)}" if label in own else ""
            cells[label].append(f"{speeds[title][label]:,.0f}{against}")

    work = _least_work(Architecture.from_options(read_config(name)), bulk) / sum(map(len, bulk))
    cells[PEER] += ["", min(peer.ask("peak_mib") for peer in peers.values()), ""]
    for (label, worker), found in zip(own.items(), vectors, strict=True):
        limit = _matmul_limits()[CONTENDERS[label].get("precision", "float32")]
        share, difference = work * speeds[BULK][label] / limit, np.abs(found - expected).max()
        cells[label] += [f"{share:.0%}", worker.ask("peak_mib"), f"{difference:.0e}"]

    _compare_warm_cache(name, own[DEFAULT], [bulk, one], sentences[512:], flags.rounds)
    if flags.chart and name == flags.architectures[0]:
        from benchmarks.chart import draw

        shown = {PEER: PEER, "elmo-tf": DEFAULT, "elmo-tf, int8": "int8"}
        drawn = {title: {n: speeds[title][key] for n, key in shown.items()} for title in speeds}
        draw(drawn, name, flags.chart)
    return list(cells.values())


@functools.cache
def _matmul_limits() -> dict[str, float]:
    """The machine's FLOP/s in each precision, whichever engine reaches them."""
    with Worker("matmul", onednn=True) as worker:
        rates = {
            (precision, engine): worker.ask("rate", engine=engine, precision=precision)
            for engine, precisions in ENGINES.items()
            for precision in precisions
        }
    rows = [(*pair, round(rate / 1e9)) for pair, rate in rates.items()]
    print_table("Matmul rate", ["", "", "GFLOP/s"], rows)
    return {
        precision: rates[precision, engine] for precision, engine in sorted(rates, key=rates.get)
    }


def _compare_warm_cache(
    name: str, worker: Worker, texts: list[list[list[str]]], other: list[list[str]], rounds: int
) -> None:
    rows = []
    for text in texts:
        after = [tokens for tokens in other if tokens not in text]
        pairs = [
            [worker.ask("time", sentences=text, after=seen) for seen in ((), after)]
            for _ in range(rounds * (5 if len(text) == 1 else 1))
        ]
        rows.append([len(text), ratio(*zip(*pairs, strict=True))])
    title = f"{name}: no flags, with the words of {len(other):,} other sentences cached"
    print_table(title, ["Sentences", "Against no words cached"], rows)


def _best_peer(
    peers: dict[str, Worker], text: list[list[str]], sizes: tuple[int, ...]
) -> tuple[str, Worker]:
    trials = {}
    for size in sizes:
        for label, worker in peers.items():
            worker.ask("set_batch_size", size=size)
            tries = 5 if len(text) == 1 else 1
            trials[label, size] = min(worker.ask("time", sentences=text) for _ in range(tries))
    label, size = min(trials, key=trials.get)
    peers[label].ask("set_batch_size", size=size)
    return f"{label}, batch {size}", peers[label]


def _least_work(architecture: Architecture, text: list[list[str]]) -> int:
    """FLOPs in matrix products, with each distinct word and each distinct prefix done once."""
    cnn, lstm = architecture.encoder, architecture.stack
    words = {word for tokens in text for word in tokens}
    windows = sum(min(len(word.encode()) + 3, cnn.max_characters_per_token) for word in words)
    nodes = sum(
        len({tuple(tokens[::way][:end]) for tokens in text for end in range(len(tokens) + 1)})
        for way in (1, -1)
    )
    gates = lstm.projection_dim * 4 * lstm.dim
    return 2 * (
        windows * cnn.embedding.dim * sum(width * count for width, count in cnn.filters)
        + len(words) * cnn.features * (2 * cnn.n_highway * cnn.features + lstm.projection_dim)
        + len(words) * 2 * gates
        + nodes * ((2 * lstm.n_layers - 1) * gates + lstm.n_layers * lstm.dim * lstm.projection_dim)
    )
