"""This checkout against an earlier one, to show that a change has cost no speed."""

import contextlib
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from benchmarks import inputs
from benchmarks.harness import CHECKOUT, Worker, in_turns, print_table, ratio


def run(flags: Namespace) -> None:
    sentences = inputs.shuffled_sentences(flags.text)
    bulk, one = sentences[:512], [next(tokens for tokens in sentences if len(tokens) == 20)]
    rows = []
    for name in flags.architectures:
        model = inputs.random_model(name, flags.scratch)
        for label, arguments in {
            "Embedder": {},
            "Embedder, tensorflow": {"engine": "tensorflow"},
            "Embedder, int8": {"precision": "int8"},
            "Keras layer": {"door": "layer"},
        }.items():
            with _both("own_embedding", flags, model=model, **arguments) as workers:
                ratios = [
                    _ratio(workers, flags.rounds * repeats, sentences=text)
                    for text, repeats in [(bulk, 1), (one, 5)]
                ]
            rows.append([name, label, *ratios])
    print_table(f"Speed against {flags.before}", ["", "", "512 sentences", "One sentence"], rows)

    corpus = flags.scratch / "regression.txt"
    corpus.write_text("\n".join(map(" ".join, sentences)), "utf-8")
    with _both("own_training", flags, corpus=corpus, vocabulary=None) as workers:
        print(f"\nTraining small: {_ratio(workers, flags.rounds, steps=2)}")


@contextlib.contextmanager
def _both(script: str, flags: Namespace, **arguments: Any) -> Iterator[dict[str, Worker]]:
    with contextlib.ExitStack() as stack:
        workers = {}
        for label, checkout in {"before": flags.before.resolve(), "now": CHECKOUT}.items():
            own = {"output": flags.scratch / label} if script == "own_training" else {}
            workers[label] = stack.enter_context(
                Worker(script, onednn=True, checkout=checkout, **arguments, **own)
            )
        yield workers


def _ratio(workers: dict[str, Worker], rounds: int, **arguments: Any) -> str:
    in_turns(workers, 1, "time", **arguments)  # The first call traces graphs.
    seconds = in_turns(workers, rounds, "time", **arguments)
    return ratio(seconds["before"], seconds["now"])
