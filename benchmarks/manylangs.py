"""A full-size ELMoForManyLangs model with random weights, against that package."""

from argparse import Namespace
from statistics import median

import numpy as np

from benchmarks import inputs
from benchmarks.harness import Worker, in_turns, print_table, ratio

PEER = "elmoformanylangs"
DICTIONARY_WORDS = 300_000


def run(flags: Namespace) -> None:
    sentences = inputs.shuffled_sentences(flags.text)
    bulk, one = sentences[:512], [next(tokens for tokens in sentences if len(tokens) == 20)]
    # The words of the other sentences, so that some of those measured are unknown.
    words = sorted({word for tokens in sentences[512:] for word in tokens})
    words += [f"word{number}" for number in range(len(words), DICTIONARY_WORDS)]
    model, python = flags.scratch / PEER, flags.peers / PEER / "bin" / "python"
    with (
        Worker("peer_manylangs", python, model=model, words=words) as peer,
        Worker("own_embedding", onednn=True, model=model, engine="tensorflow") as own,
        Worker("own_embedding", model=model, engine="onnx") as onnx,
    ):
        theirs, ours = (np.array(w.ask("vectors", sentences=bulk[:16])) for w in (peer, own))

        def seconds_at(size: int) -> float:
            peer.ask("set_batch_size", size=size)
            return peer.ask("time", sentences=bulk)

        size = min(flags.peer_batch_sizes, key=seconds_at)
        peer.ask("set_batch_size", size=size)
        workers, rows = {PEER: peer, "Embedder": own, "onnx": onnx}, []
        for text, repeats in [(bulk, 1), (one, 5)]:
            seconds = in_turns(workers, flags.rounds * repeats, "time", sentences=text)
            tokens = sum(map(len, text))
            rates = [
                f"{tokens / median(times):,.0f}: {ratio(seconds[PEER], times)}"
                for times in seconds.values()
            ]
            rows.append([f"{len(text)}, {tokens:,} tokens", *rates])
        rows.append(["Peak MiB", *(worker.ask("peak_mib") for worker in workers.values())])
    header = ["Sentences", f"{PEER}, batch {size}", "Embedder", "Embedder, onnx"]
    print_table("ELMoForManyLangs: tokens a second", header, rows)
    print(f"\nThe vectors differ by at most {np.abs(ours - theirs).max():.0e}.")
