"""What the local server does over REST beyond TF-Serving's API."""

import contextlib
import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import requests
import tensorflow as tf
from prometheus_client.parser import text_string_to_metric_families

from elmo_serving.server import Server, rest_api, rest_json, service
from tests.serving.waiting import wait_until

HEAD = b"POST /v1/models/elmo:predict HTTP/1.1\r\nHost: a\r\n"


def post(server, body):
    data = json.dumps(body) if isinstance(body, dict) else body
    return requests.post(f"http://{server.rest_address}/v1/models/elmo:predict", data, timeout=60)


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"inputs": [""] * 32_769}, 400, "limit is 32,768"),
        ({"inputs": ["a " * 100] * 400}, 400, "limit is 32,768"),
        ({"inputs": ["a " * 2**20]}, 400, "limit is 1,048,576"),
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
    assert (reply.status_code, gate.calls) == (status, [])
    assert message in reply.json()["error"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it(server, encoding):
    reply = post(server, '{"inputs":\r\n["café noir"]}\r\n'.encode(encoding))
    assert reply.json() == post(server, {"inputs": ["café noir"]}).json()


def test_bytes_and_nan_are_written_as_tf_serving_writes_them():
    def written(in_rows, **outputs):
        return rest_json.reply(outputs, in_rows).decode().replace(" ", "").strip()

    strings = np.array([b"a\0", "é".encode()], object)
    assert written(True, x_bytes=strings) == '{"predictions":[{"b64":"YQA="},{"b64":"w6k="}]}'
    assert written(False, x=strings) == '{"outputs":["a\\u0000","é"]}'
    assert written(True, x=np.float32([0.2, np.nan])) == '{"predictions":[0.2,NaN]}'
    assert written(False, x=np.float32([[-np.inf]]), y=np.float32([[]])) == (
        '{"outputs":{"x":[[-Infinity]],"y":[[]]}}'
    )


def test_bytes_that_are_not_utf_8_leave_a_reply_valid_json(server, monkeypatch):
    text = rest_json.reply({"tokens": np.array([[b"caf\xe9", b"\xed\xa0\x80"]], object)}, True)
    assert json.loads(text.decode()) == {"predictions": [["caf\ufffd", "\ufffd" * 3]]}
    for path in (b"/v1/models/%ed%a0%80", b"/v1/models/%ff", b"/%0a"):
        with connected(server) as caller:
            caller.sendall(b"GET " + path + b" HTTP/1.1\r\nHost: a\r\n\r\n")
            assert reply_to(caller)[0] == 404
    # This op quotes its input in its error.
    monkeypatch.setattr(service, "_run", lambda call: tf.strings.to_number(call.inputs["text"]))
    reply = post(server, {"inputs": [{"b64": "/w=="}]})
    assert (reply.status_code, "convert" in json.loads(reply.content.decode())["error"]) == (
        400,
        True,
    )


def connected(server):
    return socket.create_connection(("127.0.0.1", int(server.rest_address.split(":")[1])), 60)


def upload(server, declared, sent):
    caller = connected(server)
    caller.sendall(HEAD + b"Content-Length: %d\r\n\r\n" % declared + sent)
    return caller


def reply_to(caller):
    reply = http.client.HTTPResponse(caller)
    reply.begin()
    return reply.status, json.loads(reply.read().decode())


def test_a_body_too_large_is_refused_before_its_end(server):
    with upload(server, 2**40, b"") as caller:
        assert reply_to(caller)[0] == 413
    with connected(server) as caller:  # One chunk of 400 MiB, of which 17 come.
        head = HEAD + b"Transfer-Encoding: chunked\r\n\r\n19000000\r\n"
        caller.sendall(head + b" " * 17 * 2**20)
        assert reply_to(caller)[0] == 413


def test_stalled_uploads_hold_few_bytes_and_keep_nobody_waiting(server, monkeypatch):
    monkeypatch.setattr(rest_api, "STALL_SECONDS", 600)
    monkeypatch.setattr(rest_api, "MAX_BYTES_UNDER_WAY", 100_000)
    port = server._listeners[1]
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(upload(server, 2**24, b""))
        large = [stack.enter_context(upload(server, 2**24, b" " * 30_000)) for _ in range(8)]
        assert reply_to(large[-1])[0] == 503
        assert post(server, {"inputs": ["a b"]}).json()["outputs"]["sequence_len"] == [2]
        assert port._bytes_under_way == 60_000
    wait_until(lambda: not port._bytes_under_way)
    monkeypatch.setattr(rest_api, "STALL_SECONDS", 0.1)
    with upload(server, 100, b"{") as caller:
        assert reply_to(caller)[0] == 408
    assert not port._bytes_under_way


def test_a_caller_that_does_not_read_its_reply_is_cut_off(server, monkeypatch):
    monkeypatch.setattr(rest_json, "reply", lambda *_, **__: b" " * 2**26)
    monkeypatch.setattr(rest_api, "STALL_SECONDS", 0.5)
    with upload(server, 16, b'{"inputs":["a"]}') as caller:
        assert caller.recv(12) == b"HTTP/1.1 200"
        process, address = psutil.Process(), caller.getsockname()
        wait_until(lambda: all(one.raddr != address for one in process.net_connections()))


def test_a_full_queue_a_failure_the_metrics_and_a_stop(export, gate, monkeypatch):
    monkeypatch.setattr(service, "MAX_REQUESTS", 1)
    server = Server(export.parent, port=0, rest_port=0)
    gate.set()
    assert post(server, {"inputs": ["boom"]}).status_code == 500
    gate.clear()
    with ThreadPoolExecutor(1) as pool:
        last = pool.submit(post, server, {"inputs": ["a"]})
        wait_until(lambda: len(gate.calls) == 2)
        assert post(server, {"inputs": ["b"]}).status_code == 503
        page = requests.get(f"http://{server.rest_address}/monitoring/prometheus/metrics").text
        threading.Timer(0.3, gate.set).start()
        server.stop()
        assert last.result().json()["outputs"]["sequence_len"] == [1]
    families = {family.name: family.samples for family in text_string_to_metric_families(page)}
    counts = {s.labels["status"]: s.value for s in families[":tensorflow:serving:request_count"]}
    assert counts == {"INTERNAL": 1, "UNAVAILABLE": 1}
