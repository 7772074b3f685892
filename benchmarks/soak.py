"""16 clients of the bundled model, half over REST, with a version swap.

Beside them come bad requests, large bodies and stalled uploads.
"""

import collections
import functools
import http.client
import itertools
import threading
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

CLIENTS, MAX_TOKENS, STALLED_UPLOADS, WARM_REQUESTS = 16, 64, 144, 300
PREDICT, MIB = "/v1/models/elmo:predict", 2**20
Sentences = list[list[str]]
# Past the limit on rows times the longest row, and past the export's length.
BAD_REQUESTS = [["a"] * 40_000], [["a"] * (MAX_TOKENS + 1)]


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
        server, done = psutil.Process(pid), threading.Event()
        cold = server.memory_info().rss // MIB
        # oneDNN keeps a kernel for each shape that it has seen, up to a limit, whatever else comes.
        with elmo_serving.Client(address) as client, ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(lambda tokens: client.embed([tokens], "mix"), sentences[:WARM_REQUESTS]))
        memory[0] = server.memory_info().rss // MIB

        def work(client_number: int) -> list[tuple[str, str]]:
            senders = {
                "gRPC": functools.partial(_over_grpc, elmo_serving.Client(address)),
                "REST": functools.partial(_over_rest, requests.Session(), url),
            }
            outcomes = []
            for number in range(client_number, total, CLIENTS):
                if number == total // 2:
                    second.rename(base / "2")
                if number >= 0.75 * total:  # A short run could end before the swap does.
                    _wait_for_version_2(url)
                if number and number % (total // 10) == 0:
                    memory[number] = server.memory_info().rss // MIB
                port, index = list(senders)[number // 50 % 2], number % len(sentences)
                if number % 50 == 7:
                    outcome = _send_bad(senders[port], BAD_REQUESTS[number // 100 % 2])
                else:
                    outcome = _send_good(senders[port], sentences[index], expected[index])
                outcomes.append((port, outcome))
            return outcomes

        with ThreadPoolExecutor(CLIENTS + 3) as pool:
            nuisances = [pool.submit(one, url, done) for one in (_stall, _send_large, _send_large)]
            try:
                counts = collections.Counter(itertools.chain(*pool.map(work, range(CLIENTS))))
            finally:
                done.set()
        counts.update(("REST", outcome) for one in nuisances for outcome in one.result())
        time.sleep(3)  # An idle server gives back what it has freed.
        memory[total] = server.memory_info().rss // MIB
    rows = [(*outcome, count) for outcome, count in sorted(counts.items())]
    print_table("Soak: outcomes", ["Port", "Outcome", "Requests"], rows)
    rows = [(n, mib, f"{mib / memory[0]:.2f}x", f"{mib / cold:.2f}x") for n, mib in memory.items()]
    columns = ["After requests", "MiB", f"Against {WARM_REQUESTS} good ones first", "Against none"]
    print_table("Soak: the server's memory", columns, sorted(rows))


def _stall(url: str, done: threading.Event) -> list[str]:
    """Uploads that stop after a byte, or one in twelve after 15 MiB, until they are refused."""
    outcomes: list[str] = []
    while not done.is_set():
        callers = [http.client.HTTPConnection(url.split("/")[-1]) for _ in range(STALLED_UPLOADS)]
        for number, caller in enumerate(callers):
            body = b" " * (1 if number % 12 else 15 * MIB)
            caller.request("POST", PREDICT, body, {"Content-Length": str(16 * MIB)})
        for caller in callers:
            outcomes.append(f"stalled, refused with {caller.getresponse().status}")
            caller.close()
    return outcomes


def _send_large(url: str, done: threading.Event) -> list[str]:
    bodies = {
        "15 MiB of text": b'{"inputs": ["%s"]}' % (b"a " * (15 * MIB // 2)),
        "15 MiB of rows": b'{"inputs": [%s""]}' % (b'"ab",' * (3 * MIB)),
        "100 MiB": b" " * (100 * MIB),
    }
    outcomes: list[str] = []
    while not done.wait(5):
        chunked = {"400 MiB in chunks": itertools.repeat(b" " * MIB, 400)}
        for name, body in (bodies | chunked).items():
            try:
                status = requests.post(url + PREDICT, body, timeout=300).status_code
                outcomes.append(f"{name}, refused with {status}")
            except requests.ConnectionError:
                outcomes.append(f"{name}, NO REPLY")
    return outcomes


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
    reply = session.post(url + PREDICT, json=body, timeout=300)
    if reply.status_code == 400:
        raise Refused(reply.json()["error"])
    reply.raise_for_status()
    return np.array(reply.json()["predictions"][0]["elmo"])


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
