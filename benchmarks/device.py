"""Times embedding and training on the GPU, or else the CPU. It needs no data and no peers."""

import argparse
import functools
import statistics
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import elmo_tf
from benchmarks.harness import print_table
from benchmarks.inputs import random_model
from elmo_training.batches import batches
from elmo_training.plan import Job, make_plan
from elmo_training.trainer import Trainer

# Each name's precision, and whether TF32 is on.
MODES = {"float32": ("float32", False), "TF32": ("float32", True), "bfloat16": ("bfloat16", False)}
ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.device", description=__doc__)
    parser.add_argument("--architecture", default="original")
    parser.add_argument("--sentences", type=int, default=4096, help="in each timed call")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    flags = parser.parse_args()
    device = "GPU" if tf.config.list_logical_devices("GPU") else "CPU"
    with tempfile.TemporaryDirectory() as scratch:
        rows = [_row(mode, flags, Path(scratch)) for mode in flags.modes]
    print_table(
        f"{flags.architecture} on one {device}: random weights, made-up text, medians of {ROUNDS}",
        ["", "Embedding, tokens/s", "20 tokens, ms", "Training, tokens/s", "Largest difference"],
        [[*row, f"{np.abs(vectors - rows[0][-1]).max():.0e}"] for *row, vectors in rows],
    )


def _row(mode: str, flags: argparse.Namespace, scratch: Path) -> list:
    precision, tf32 = MODES[mode]
    tf.config.experimental.enable_tensor_float_32_execution(tf32)
    elmo = elmo_tf.load(random_model(flags.architecture, scratch), precision, engine="tensorflow")
    texts = [_made_up_text(flags.sentences, seed) for seed in range(1 + ROUNDS)]
    one = [word for tokens in texts[0] for word in tokens][:20]
    elmo.embed(texts[0])
    rates = [sum(map(len, t)) / _seconds(functools.partial(elmo.embed, t)) for t in texts[1:]]
    latency = _median_seconds(lambda: elmo.embed([one]))
    training = _training_rate(flags.architecture, precision, texts[0], scratch / mode)
    figures = f"{statistics.median(rates):,.0f}", f"{1000 * latency:.1f}", f"{training:,.0f}"
    return [mode, *figures, elmo.embed([one])[0]]


def _training_rate(architecture: str, precision: str, text: list[list[str]], run: Path) -> float:
    run.mkdir()
    corpus = run.with_suffix(".txt")
    corpus.write_text("\n".join(map(" ".join, text)))
    plan = make_plan(
        Job([str(corpus)], run, architecture, {"precision": precision, "batch_size": 128}),
        devices=1,
    )
    strategy, recipe = tf.distribute.get_strategy(), plan.recipe
    trainer = Trainer(strategy, plan.model, recipe, plan.total_steps)
    width = plan.model.architecture.encoder.max_characters
    dataset = batches(plan.corpus, plan.vocabulary, recipe, width, trainer.positions())
    iterator = iter(strategy.distribute_datasets_from_function(dataset))
    step = _median_seconds(lambda: trainer.train(iterator, []))
    return recipe.batch_size * recipe.unroll_steps / step


def _made_up_text(sentences: int, seed: int) -> list[list[str]]:
    """5 to 35 words each, of a million that follow Zipf's law."""
    random = np.random.default_rng(seed)
    return [
        [f"w{int(10**power)}" for power in random.uniform(0, 6, length)]
        for length in random.integers(5, 36, sentences)
    ]


def _median_seconds(work: Callable[[], object]) -> float:
    work()  # The first call traces and compiles.
    return statistics.median(_seconds(work) for _ in range(ROUNDS))


def _seconds(work: Callable[[], object]) -> float:
    return timeit.timeit(work, number=1)


if __name__ == "__main__":
    main()
