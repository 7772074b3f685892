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
CONTENDERS = {
    "Embedder": {},
    "Embedder, oneDNN off": {"onednn": False},
    "Embedder, bfloat16": {"precision": "bfloat16"},
    "Embedder, onnx": {"engine": "onnx"},
    "Embedder, int8": {"engine": "onnx", "precision": "int8"},
    "Keras layer": {"door": "layer"},
}


def run(flags: Namespace) -> None:
    for name in flags.architectures:
        with contextlib.ExitStack() as stack:
            speeds = _compare(name, flags, stack)
        if flags.chart and name == flags.architectures[0]:
            from benchmarks.chart import draw

            draw(speeds, name, flags.chart)


def _compare(
    name: str, flags: Namespace, stack: contextlib.ExitStack
) -> dict[str, dict[str, float]]:
    model, sentences = (
        inputs.random_model(name, flags.scratch),
        inputs.shuffled_sentences(flags.text),
    )
    bulk, one = sentences[:512], [next(tokens for tokens in sentences if len(tokens) == 20)]
    export = elmo_serving.export(model, flags.scratch / f"{name}-export")
    python = flags.peers / PEER / "bin" / "python"
    peers = {
        f"{PEER}, oneDNN {'on' if onednn else 'off'}": stack.enter_context(
            Worker("peer_embedding", python, onednn, model=model)
        )
        for onednn in (False, True)
    }
    settings = CONTENDERS | {"Exported graph": {"door": "export", "model": export}}
    own = {
        label: stack.enter_context(
            Worker("own_embedding", **{"model": model, "onednn": True, **arguments})
        )
        for label, arguments in settings.items()
    }
    vectors = {
        label: np.array(w.ask("vectors", sentences=bulk[:16])) for label, w in (peers | own).items()
    }
    limits = {n: _matmul_limits()[settings[n].get("precision", "float32")] for n in own}

    speeds = {}
    for title, text, sizes, repeats in [
        ("512 sentences", bulk, flags.peer_batch_sizes, 1),
        ("One sentence", one, (1,), 5),
        ("8 proteins", inputs.proteins(8, 100), (8,), 1),
    ]:
        label, peer = _best_peer(peers, text, sizes)
        seconds = in_turns({label: peer} | own, flags.rounds * repeats, "time", sentences=text)
        tokens, work = (
            sum(map(len, text)),
            _least_work(Architecture.from_options(read_config(name)), text),
        )
        print_table(
            f"{name}: {title}, {tokens:,} tokens",
            ["", "Tokens/s", f"Against {PEER}", "Against the Embedder", "Share of matmul rate"],
            [
                [
                    contender,
                    f"{tokens / median(times):,.0f}",
                    ratio(seconds[label], times),
                    ratio(seconds["Embedder"], times),
                    f"{work / median(times) / limits[contender]:.0%}" if contender in own else "",
                ]
                for contender, times in seconds.items()
            ],
        )
        drawn = {
            PEER: label,
            "elmo-tf": "Embedder",
            **{f"elmo-tf, {p}": f"Embedder, {p}" for p in ("onnx", "int8")},
        }
        speeds[title] = {shown: tokens / median(seconds[key]) for shown, key in drawn.items()}

    _compare_warm_cache(name, own["Embedder"], [bulk, one], sentences[512:], flags.rounds)

    expected = next(iter(vectors.values()))
    print_table(
        f"{name}: memory and accuracy",
        ["", "Peak MiB", f"Largest difference from {PEER}"],
        [
            [label, worker.ask("peak_mib"), f"{np.abs(vectors[label] - expected).max():.0e}"]
            for label, worker in (peers | own).items()
        ],
    )
    return speeds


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
    title = f"{name}: the Embedder, with the words of {len(other):,} other sentences cached"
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
