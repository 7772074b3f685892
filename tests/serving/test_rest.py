"""What the local server does over REST beyond TF-Serving's API."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from elmo_serving.server import Server, batcher, rest_json
from tests.serving.waiting import wait_until


def post(server, body):
    data = json.dumps(body) if isinstance(body, dict) else body
    return requests.post(f"http://{server.rest_address}/v1/models/elmo:predict", data, timeout=60)


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"inputs": ["a"] * 513}, 400, "limit is 512"),
        ({"inputs": ["a " * 100] * 400}, 400, "limit is 32,768"),
        ({"inputs": ["a " * 2**20]}, 400, "over 1,048,576 bytes"),
        ({"inputs": ["a" * 2**24]}, 413, "limit is 16,777,216"),
        ([b"a" * 2**23] * 3, 413, "limit is 16,777,216"),
        ({"inputs": [["a"]]}, 400, "rank 1"),
        ({"inputs": "a"}, 400, "rank 1"),
        ({"inputs": ["\ud800"]}, 400, "b64"),
        ({"inputs": ["a"], "signature_name": "\ud800"}, 400, "no signature"),
        ('{"inputs": ["café"]}'.encode("latin-1"), 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
    ],
    ids=range(11),
)
def test_it_has_the_limits_of_grpc(server, gate, body, status, message):
    reply = post(server, iter(body) if isinstance(body, list) else body)  # An iterator is chunked.
    assert (reply.status_code, gate.batches) == (status, [])
    assert message in reply.json()["error"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it(server, encoding):
    reply = post(server, '{"inputs":\r\n["café noir"]}\r\n'.encode(encoding))
    assert reply.json() == post(server, {"inputs": ["café noir"]}).json()


def test_bytes_and_nan_are_written_as_tf_serving_writes_them():
    def written(in_rows, **outputs):
        reply = rest_json.reply(outputs, in_rows)
        return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY).decode().replace(" ", "")

    strings = np.array([b"a\0", "é".encode()], object)
    assert written(True, x_bytes=strings) == '{"predictions":[{"b64":"YQA="},{"b64":"w6k="}]}'
    assert written(False, x=strings) == '{"outputs":["a\\u0000","é"]}'
    assert written(True, x=np.float32([0.2, np.nan])) == '{"predictions":[0.2,NaN]}'
    assert written(False, x=np.float32([[-np.inf]]), y=np.float32([[]])) == (
        '{"outputs":{"x":[[-Infinity]],"y":[[]]}}'
    )


def test_a_full_queue_a_failure_the_metrics_and_a_stop(export, gate, monkeypatch):
    server = Server(export.parent, port=0, rest_port=0)
    monkeypatch.setattr(batcher, "MAX_WAITING_REQUESTS", 1)
    gate.set()
    assert post(server, {"inputs": ["boom"]}).status_code == 500
    wait_until(lambda: not server._batcher._running)
    gate.clear()
    with ThreadPoolExecutor(1) as pool:
        last = pool.submit(post, server, {"inputs": ["a"]})
        wait_until(lambda: len(gate.batches) == 2)
        assert post(server, {"inputs": ["b"]}).status_code == 503
        page = requests.get(f"http://{server.rest_address}/monitoring/prometheus/metrics").text
        threading.Timer(0.3, gate.set).start()
        server.stop()
        assert last.result().json()["outputs"]["sequence_len"] == [1]
    families = {family.name: family.samples for family in text_string_to_metric_families(page)}
    counts = {s.labels["status"]: s.value for s in families[":tensorflow:serving:request_count"]}
    assert counts == {"INTERNAL": 1, "UNAVAILABLE": 1}
