"""10,000 requests from 16 clients to the bundled model, with bad ones and a version swap."""

import collections
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

import elmo_serving
import elmo_tf
from benchmarks import inputs
from benchmarks.harness import print_table
from benchmarks.serving import served

REQUESTS, CLIENTS = 10_000, 16
BAD_REQUESTS = (
    [["a"]] * 513,
    [["a"] * 40_000],
    [["a"] * 65],
)  # Rows, positions, the export's length.


def run(flags: Namespace) -> None:
    sentences = [tokens for tokens in inputs.shuffled_sentences(flags.text) if len(tokens) <= 64]
    base, layer = flags.scratch / "soak", elmo_tf.Elmo.from_preset()
    first = elmo_serving.export(layer, base, max_tokens=64)
    layer.mixes[0].gamma.assign(2.0)  # So that a reply shows which version made it.
    second = elmo_serving.export(layer, flags.scratch / "soak-next", max_tokens=64)
    expected, memory = elmo_tf.load(first).embed(sentences, "mix"), {}

    with served(base) as (address, pid):

        def work(client_number: int) -> list[str]:
            client, outcomes = elmo_serving.Client(address, batch_size=513), []
            for number in range(client_number, REQUESTS, CLIENTS):
                if number == REQUESTS // 2:
                    second.rename(base / "2")
                if number % 1000 == 999:
                    memory[number + 1] = psutil.Process(pid).memory_info().rss >> 20
                index = number % len(sentences)
                if number % 50 == 7:
                    outcomes.append(_send_bad(client, BAD_REQUESTS[number % 3]))
                else:
                    outcomes.append(_send_good(client, sentences[index], expected[index]))
            return outcomes

        with ThreadPoolExecutor(CLIENTS) as pool:
            counts = collections.Counter(sum(pool.map(work, range(CLIENTS)), []))  # noqa: RUF017
    print_table("Soak: outcomes", ["", "Requests"], sorted(counts.items()))
    print_table("Soak: the server's memory", ["After requests", "MiB"], sorted(memory.items()))


def _send_good(client: elmo_serving.Client, tokens: list[str], expected: np.ndarray) -> str:
    try:
        (vectors,) = client.embed([tokens], "mix")
    except elmo_tf.ElmoError as error:
        return f"good, FAILED: {error}"
    for version in (1, 2):
        if np.abs(vectors / version - expected).max() < 1e-4:
            return f"good, right for version {version}"
    return "good, WRONG"


def _send_bad(client: elmo_serving.Client, sentences: list[list[str]]) -> str:
    try:
        client.embed(sentences)
    except elmo_tf.ElmoError:
        return "bad, refused"
    return "bad, ACCEPTED"
