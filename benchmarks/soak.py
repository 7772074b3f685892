"""16 clients of the bundled model, half over REST, with bad requests and a version swap."""

import collections
import functools
import itertools
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import requests

import elmo_serving
import elmo_tf
from benchmarks import inputs
from benchmarks.harness import print_table
from benchmarks.serving import served

CLIENTS, MAX_TOKENS = 16, 64
Sentences = list[list[str]]
# Past the limits on rows and on positions, and past the export's length.
BAD_REQUESTS = [["a"]] * 513, [["a"] * 40_000], [["a"] * (MAX_TOKENS + 1)]


class Refused(Exception):
    """The server said what is wrong with the request."""


def run(flags: Namespace) -> None:
    sentences = [s for s in inputs.shuffled_sentences(flags.text) if len(s) <= MAX_TOKENS]
    base, layer = flags.scratch / "soak", elmo_tf.Elmo.from_preset()
    first = elmo_serving.export(layer, base, max_tokens=MAX_TOKENS)
    layer.mixes[0].gamma.assign(2.0)  # So that a reply shows which version made it.
    second = elmo_serving.export(layer, flags.scratch / "soak-next", max_tokens=MAX_TOKENS)
    sentences, total = sentences[: flags.requests], flags.requests
    expected, memory = elmo_tf.load(first).embed(sentences, "mix"), {}

    with served(base) as (address, url, pid):

        def work(client_number: int) -> list[tuple[str, str]]:
            senders = {
                "gRPC": functools.partial(_over_grpc, elmo_serving.Client(address, batch_size=513)),
                "REST": functools.partial(_over_rest, requests.Session(), url),
            }
            outcomes = []
            for number in range(client_number, total, CLIENTS):
                if number == total // 2:
                    second.rename(base / "2")
                if number >= 0.75 * total:  # A short run could end before the swap does.
                    _wait_for_version_2(url)
                if (number + 1) % (total // 10) == 0:
                    memory[number + 1] = psutil.Process(pid).memory_info().rss >> 20
                port, index = list(senders)[number // 50 % 2], number % len(sentences)
                if number % 50 == 7:
                    outcome = _send_bad(senders[port], BAD_REQUESTS[number % 3])
                else:
                    outcome = _send_good(senders[port], sentences[index], expected[index])
                outcomes.append((port, outcome))
            return outcomes

        with ThreadPoolExecutor(CLIENTS) as pool:
            counts = collections.Counter(itertools.chain(*pool.map(work, range(CLIENTS))))
    rows = [(*outcome, count) for outcome, count in sorted(counts.items())]
    print_table("Soak: outcomes", ["Port", "Outcome", "Requests"], rows)
    print_table("Soak: the server's memory", ["After requests", "MiB"], sorted(memory.items()))


@functools.cache
def _wait_for_version_2(url: str) -> None:
    for _ in range(600):
        if requests.get(f"{url}/v1/models/elmo/versions/2/metadata", timeout=60).ok:
            return
        time.sleep(1)
    raise TimeoutError("Version 2 did not load.")


def _over_grpc(client: elmo_serving.Client, sentences: Sentences) -> np.ndarray:
    try:
        return client.embed(sentences, "mix")[0]
    except elmo_tf.ElmoError as error:
        if isinstance(error, elmo_serving.ServerError) and error.code.name != "INVALID_ARGUMENT":
            raise
        raise Refused(error) from None


def _over_rest(session: requests.Session, url: str, sentences: Sentences) -> np.ndarray:
    rows = [{"tokens": tokens, "sequence_len": len(tokens)} for tokens in sentences]
    body = {"signature_name": "tokens", "instances": rows}
    reply = session.post(f"{url}/v1/models/elmo:predict", json=body, timeout=300)
    if reply.status_code == 400:
        raise Refused(reply.json()["error"])
    reply.raise_for_status()
    row = reply.json()["predictions"][0]
    if row["truncated"]:
        raise Refused("truncated")
    return np.array(row["elmo"])


def _send_good(send: Callable, tokens: list[str], expected: np.ndarray) -> str:
    try:
        vectors = send([tokens])
    except Exception as error:
        return f"good, FAILED: {error}"
    for version in (1, 2):
        if vectors.shape == expected.shape and np.abs(vectors / version - expected).max() < 1e-4:
            return f"good, right for version {version}"
    return "good, WRONG"


def _send_bad(send: Callable, sentences: Sentences) -> str:
    try:
        send(sentences)
    except Refused:
        return "bad, refused"
    except Exception as error:
        return f"bad, FAILED: {error}"
    return "bad, ACCEPTED"
