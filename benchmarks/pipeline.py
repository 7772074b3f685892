"""The speed of `elmo-tf pipeline`'s workers, against `embed` on the same cores."""

import itertools
import os
import shutil
import statistics
import subprocess
import time
from argparse import Namespace
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import COMMAND, print_table, ratio
from elmo_tf.files.streams import chunks
from elmo_tf.readers.records import read_records

# Each contender's cores, command and flags.
CONTENDERS = {
    "`embed`, two cores": (2, "embed", []),
    "One worker, one core": (1, "pipeline", ["--workers", 1]),
    "Two workers, a core each": (2, "pipeline", ["--workers", 2]),
}
# The number of shards, and the tokens in each. The short run starts every worker and does no more.
SHORT, LONG = (2, 100), (4, 8192)


def run(flags: Namespace) -> None:
    name = flags.architectures[0]
    model = inputs.random_model(name, flags.scratch)
    texts = [write_text(flags.corpus[0], *size, flags.scratch) for size in (SHORT, LONG)]
    (short, few), (long, many) = texts
    rates: dict[str, list[float]] = {title: [] for title in CONTENDERS}
    start_up: dict[str, list[float]] = {title: [] for title in CONTENDERS}
    for _, title in itertools.product(range(flags.rounds), CONTENDERS):
        start_up[title].append(seconds(title, model, short, SHORT[1]))
        rates[title].append(
            (many - few) / (seconds(title, model, long, LONG[1]) - start_up[title][-1])
        )
    embed, one, _ = rates.values()
    print_table(
        f"{name}, --pooled, {many:,} tokens",
        ["", "Tokens a second", "Against one worker", "Against `embed`", "Start-up, seconds"],
        [
            [
                title,
                f"{statistics.median(rate):,.0f}",
                ratio(rate, one),
                ratio(rate, embed),
                f"{statistics.median(start_up[title]):.0f}",
            ]
            for title, rate in rates.items()
        ],
    )
    hours = 1e9 / (statistics.median(rates["Two workers, a core each"]) / 2) / 3600
    plan = [[f"{workers:,}", f"{hours / workers:,.1f}"] for workers in (1, 16, 100, 1000)]
    print_table("An estimate for a billion tokens", ["One-core workers", "Hours"], plan)
    start = time.perf_counter()
    tokens = sum(len(record.tokens) for path in flags.corpus[:5] for record in read_records(path))
    print(f"\nReading alone: {tokens / (time.perf_counter() - start):,.0f} tokens a second")


def write_text(corpus: str, shards: int, shard_tokens: int, scratch: Path) -> tuple[Path, int]:
    """A file that the pipeline cuts into just so many shards, and its number of tokens."""
    sentences = (record.tokens for record in read_records(corpus))
    groups = list(itertools.islice(chunks(sentences, shard_tokens, len, shard_tokens), shards))
    if len(groups) < shards:
        raise SystemExit(f"{corpus} needs at least {shards * shard_tokens:,} tokens.")
    kept = list(itertools.chain.from_iterable(groups))
    path = scratch / f"{shard_tokens}.txt"
    path.write_text("".join(" ".join(tokens) + "\n" for tokens in kept), "utf-8")
    return path, sum(map(len, kept))


def seconds(title: str, model: Path, text: Path, shard_tokens: int) -> float:
    count, command, flags = CONTENDERS[title]
    output = text.with_name("out.parquet" if command == "embed" else "out")
    if command == "pipeline":
        shutil.rmtree(output, ignore_errors=True)
        flags = [*flags, "--shard-tokens", shard_tokens]
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
    line = ["taskset", "-c", cores, *COMMAND, command, text, output, "--pooled", "--model", model]
    start = time.perf_counter()
    subprocess.run(list(map(str, [*line, *flags])), check=True, capture_output=True)
    return time.perf_counter() - start
