"""How long `explore` takes to answer a new sentence of 20 words, over HTTP."""

import contextlib
import json
import statistics
import subprocess
import time
import urllib.request
from argparse import Namespace
from collections.abc import Iterator

from benchmarks.harness import COMMAND, print_table
from elmo_tf.readers.records import read_records

WORDS, TARGET_MS = 20, 300


@contextlib.contextmanager
def serving(*arguments: str) -> Iterator[str]:
    """Runs the command, and gives its page's address."""
    command = [*COMMAND, "explore", "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[1]
        finally:
            process.terminate()


def _milliseconds(url: str, **question: object) -> float:
    start = time.perf_counter()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, json.dumps(question).encode()) as reply:
        json.load(reply)
    return 1000 * (time.perf_counter() - start)


def run(flags: Namespace) -> None:
    sentences = [r.tokens[:WORDS] for r in read_records(flags.text) if len(r.tokens) >= WORDS]
    rows = []
    for engine in [], ["--engine", "onnx"], ["--engine", "tensorflow"]:
        with serving(*engine) as url:
            times = [  # The page asks both after each edit.
                _milliseconds(f"{url}sentences", text=text)
                + _milliseconds(f"{url}word", text=text, sentence=0, position=WORDS // 2)
                for text in map(" ".join, sentences[: 10 * flags.rounds])
            ]
        rows.append(
            [" ".join(engine) or "No flag", f"{statistics.median(times):.0f}", f"{max(times):.0f}"]
        )
    title = f"Surprisals, then a word's substitutes and uses. The target is {TARGET_MS} ms."
    print_table(title, ["explore", "Median, ms", "Slowest, ms"], rows)
