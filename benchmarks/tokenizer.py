"""What the tokenizer `auto` costs `embed --pooled` on raw text, with the bundled model."""

import re
import statistics
import time
from argparse import Namespace

from xopen import xopen

import elmo_tf
from benchmarks.harness import print_table
from elmo_tf.text import tokenizers


def run(flags: Namespace) -> None:
    with xopen(flags.text, encoding="utf-8") as file:
        texts = re.findall("(?m)^# text = (.*)", file.read())
    rows = []
    for engine in "tensorflow", "onnx":
        model, shares = elmo_tf.load(engine=engine), []
        model.embed_pooled(texts)
        for _ in range(flags.rounds):
            tokenizers._splitter.cache_clear()  # Neither side has seen a word before.
            model._engine.word_cache.clear()
            start = time.perf_counter()
            tokens = tokenizers.split(texts, "auto")
            split = time.perf_counter()
            model.embed_pooled(tokens)
            shares.append((split - start) / (time.perf_counter() - start))
        rows.append(
            [engine, f"{statistics.median(shares):.1%} ({min(shares):.1%}-{max(shares):.1%})"]
        )
    title = f"Share of the time of {len(texts):,} raw sentences, without start-up"
    print_table(title, ["Engine", "Splitting"], rows)
