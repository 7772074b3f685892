"""What `elmo-tf serve` and the client do beyond TF-Serving's API."""

import os
import shutil
import signal
import subprocess
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import psutil
import pytest
import requests
import tensorflow as tf
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

import elmo_serving
import elmo_tf
from elmo_serving import Client, ServerError
from elmo_serving.client import token_requests
from elmo_serving.server import Server, service
from tests.serving.waiting import wait_until
from tests.support import COMMAND, DATA, STANDARD, assert_close, read_arrays, recorded

Code = grpc.StatusCode


@pytest.fixture
def client(server):
    with Client(server.address) as connected:
        yield connected


def send(server, signature="", **inputs):
    protos = {n: v if isinstance(v, dict) else tf.make_tensor_proto(v) for n, v in inputs.items()}
    request = predict_pb2.PredictRequest(
        model_spec={"name": "elmo", "signature_name": signature}, inputs=protos
    )
    stub = prediction_service_pb2_grpc.PredictionServiceStub(grpc.insecure_channel(server.address))
    return stub.Predict.future(request, timeout=60)


def strings(shape, *values):
    dims = [{"size": size} for size in shape]
    return {"dtype": "DT_STRING", "tensor_shape": {"dim": dims}, "string_val": values}


@pytest.mark.parametrize("layers", ["all", "average", "top", 0, "mix"])
def test_the_client_gives_what_the_embedder_gives(client, export, layers):
    sentences, local = [*recorded(STANDARD)[0], "", "a\u00a0b", ["", "\0"]], elmo_tf.load(export)
    assert_close(client.embed(sentences, layers), local.embed(sentences, layers))
    assert_close(client.embed_pooled(sentences, layers), local.embed_pooled(sentences, layers))


def test_the_client_splits_jobs_and_asks_for_little(client, standard, gate, monkeypatch):
    gate.set()
    monkeypatch.setattr(token_requests, "BYTES_PER_REQUEST", 50_000)
    sentences = ["a"] * 1100 + ["b " * 100] * 200 + ["c" * 30_000] * 3
    assert_close(client.embed(sentences, "top"), standard.embed(sentences, "top"))
    calls = gate.calls
    assert max(len(call.inputs["tokens"]) for call in calls) == 128
    assert max(sum(map(len, call.inputs["tokens"].flat)) for call in calls) <= 50_000
    assert {tuple(call.outputs) for call in calls} == {
        ("lstm_outputs2", "sequence_len", "truncated")
    }


def test_only_the_average_travels(client, standard, gate):
    gate.set()
    assert_close(client.embed(["a b"]), standard.embed(["a b"]))
    assert [call.outputs for call in gate.calls] == [["average", "sequence_len", "truncated"]]


def test_the_clients_errors(client, server, gate):
    with pytest.raises(ServerError) as failure:
        Client(server.address, timeout=0.3, tokenizer="whitespace").embed(["a"])
    assert failure.value.code == Code.DEADLINE_EXCEEDED
    gate.set()
    with pytest.raises(elmo_tf.InputError, match=r"Sentence 1 has 101 tokens.* reads 100"):
        client.embed(["a", "a " * 101])
    with pytest.raises(elmo_tf.ModelError, match="Use embed"):
        client.predict(["a"])
    with pytest.raises(ServerError, match=r"NOT_FOUND.*'elmo'"):
        Client(server.address, "other").embed(["a"])
    with pytest.raises(ServerError, match=r"UNAVAILABLE|DEADLINE"):  # TLS, to a server without it.
        Client(server.address, credentials=grpc.ssl_channel_credentials(), timeout=1).embed(["a"])


def test_the_client_asks_for_metadata_once_and_sends_no_empty_axis(
    client, server, gate, monkeypatch
):
    gate.set()
    asked, metadata = [], server._service.metadata
    monkeypatch.setattr(server._service, "metadata", lambda s: asked.append(s) or metadata(s))
    for sentences in (["a b", ""], [[]], ["c"]):
        client.embed(sentences)
        client.embed_pooled(sentences)
    assert len(asked) == 1
    shapes = [call.inputs["tokens"].shape for call in gate.calls]
    assert shapes == [(1, 2), (1, 2), (1, 1), (1, 1)]  # Nor a probe for the tokenizer.


def test_one_client_follows_versions_of_every_kind(standard, tmp_path):
    with tarfile.open(DATA / "released" / "export-1.tar.gz") as archive:
        archive.extractall(tmp_path / "released", filter="data")
    elmo_serving.export(STANDARD, tmp_path / "base", tokenizer="characters", raw_text=True)
    server, text = Server(tmp_path / "base", port=0), ["né, b", ""]
    try:
        client = Client(server.address)
        assert_close(client.embed(text), standard.embed([list("né,b"), []]))
        served = send(server, "raw_text", text=text).result().outputs
        expected = server.versions.current.signatures["raw_text"](text=tf.constant(text))
        assert set(served) == set(expected)
        for name, tensor in expected.items():
            np.testing.assert_array_equal(tf.make_ndarray(served[name]), tensor)
        # It has no signature `average`, and does not name its tokenizer.
        (tmp_path / "released").rename(tmp_path / "base" / "2")
        wait_until(lambda: server.versions.current.version == 2)
        assert_close(client.embed(iter(text)), standard.embed(list(map(str.split, text))))
        # Nor has it limits of its own.
        for rows, limit in [(["a"] * 513, "512"), (["a " * 100] * 400, "32,768")]:
            assert f"limit is {limit}." in send(server, text=rows).exception().details()
    finally:
        server.stop()


def test_embed_through_a_server(cli, server, standard, tmp_path):
    (tmp_path / "in.txt").write_text("a b\n\nc\n")
    cli("embed", tmp_path / "in.txt", tmp_path / "out.h5", "--server", server.address, "--all")
    arrays = read_arrays(tmp_path / "out.h5")
    assert_close([arrays[key] for key in "012"], standard.embed(["a b", "", "c"], "all"))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"text": strings([10**12], b"a")}, "limit is 32,768"),
        ({"text": strings([500], b"a" * 10**6)}, "stands for over"),
        ({"text": ["a " * 100] * 400}, "limit is 32,768"),
        ({"text": ["a " * 2**20]}, "limit is 1,048,576"),
        ({"text": strings([1], b"a", b"b")}, "do not fit"),
        ({"text": [["a"]]}, "rank 1"),
        ({"tokens": strings([1, 10**12], b"a"), "sequence_len": [1]}, "limit is 32,768"),
        ({"tokens": [["a"]], "sequence_len": [1, 1]}, "'sequence_len': 2"),
    ],
    ids=range(8),
)
def test_a_request_past_a_limit_is_refused_before_it_runs(server, gate, inputs, message):
    failure = send(server, "tokens" * ("tokens" in inputs), **inputs).exception()
    assert (failure.code(), gate.calls) == (Code.INVALID_ARGUMENT, [])
    assert message in failure.details()


def test_too_many_bytes(server):
    assert send(server, text=["a" * 2**24]).exception().code() == Code.RESOURCE_EXHAUSTED


def test_large_requests_take_turns_and_one_given_up_does_not_run(server, gate, monkeypatch):
    monkeypatch.setattr(server._service, "_free_positions", 5)
    running = [send(server, text=[text]) for text in ("boom", "a")]
    wait_until(lambda: len(gate.calls) == 2)
    given_up = send(server, text=["b"])
    wait_until(server._service._turn.locked)
    given_up.cancel()
    large = send(server, text=["a b c"])
    wait_until(lambda: server._service._places._value == service.MAX_REQUESTS - 4)
    time.sleep(0.2)  # For the cancellation to arrive.
    assert len(gate.calls) == 2
    gate.set()
    assert [reply.code() for reply in (*running, large)] == [Code.INTERNAL, Code.OK, Code.OK]
    assert [call.inputs["text"][0] for call in gate.calls[2:]] == [b"a b c"]


def test_a_full_queue_is_unavailable_and_the_client_retries(server, client, gate, monkeypatch):
    monkeypatch.setattr(server._service, "_places", threading.Semaphore(1))
    first = send(server, text=["a"])
    wait_until(lambda: gate.calls)
    assert send(server, text=["b"]).code() == Code.UNAVAILABLE
    threading.Timer(0.3, gate.set).start()
    assert client.embed(["c"])[0].shape == (1, 16)
    assert first.code() == Code.OK


def test_versions_change_under_load_and_stopping_drains(export, standard, tmp_path, gate):
    gate.set()
    shutil.copytree(export, tmp_path / "1")
    server, done, (expected,) = Server(tmp_path, port=0), threading.Event(), standard.embed(["a b"])

    def keep_asking():
        with Client(server.address) as client:
            while not done.wait(0.02):
                assert_close(client.embed(["a b"])[0], expected)

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            shutil.copytree(export, tmp_path / "2", ignore=shutil.ignore_patterns("*.data-*"))
            statuses = lambda: server.versions.statuses  # noqa: E731
            wait_until(lambda: 2 in statuses() and statuses()[2].status.error_message)
            assert send(server, text=["a"]).result().model_spec.version.value == 1
            job = Client(server.address).embed_iter(["a " * 100] * 200)
            next(job)
            shutil.copytree(export, tmp_path / "2", dirs_exist_ok=True)
            wait_until(lambda: send(server, text=["a"]).result().model_spec.version.value == 2)
            with pytest.raises(ServerError, match="changed to version 2"):
                list(job)
        finally:
            done.set()
    assert [caller.exception() for caller in callers] == [None, None]

    gate.clear()
    gate.calls.clear()
    last = send(server, text=["a"])
    wait_until(lambda: gate.calls)
    threading.Timer(0.3, gate.set).start()
    server.stop()
    assert last.code() == Code.OK


def test_the_command_serves_the_bundled_model_on_loopback():
    with subprocess.Popen(
        [*COMMAND, "serve", "--port", "0", "--rest-port", "0"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            address = process.stderr.readline().split()[-1]
            assert address.startswith("127.0.0.1:")
            url = process.stderr.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            assert requests.get(f"{url}/v1/models/elmo").ok
            listening = psutil.Process(process.pid).net_connections()
            hosts = [one.laddr.ip for one in listening if one.status == psutil.CONN_LISTEN]
            assert [host.removeprefix("::ffff:") for host in hosts] == ["127.0.0.1"] * 2
            assert_close(Client(address).embed(["A bank ."]), elmo_tf.load().embed(["A bank ."]))
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0


def test_the_command_says_what_stops_it(cli, server, export, tmp_path):
    assert "holds no version" in cli.fails("serve", tmp_path, "--port", 0)
    assert "folder above" in cli.fails("serve", export, "--port", 0)
    port = server.address.split(":")[1]
    assert "port is taken" in cli("serve", export.parent, "--port", port, status=1).err
    assert "port is taken" in cli.fails("serve", export.parent, "--port", 0, "--rest-port", port)
    assert "Give --rest-port another" in cli.fails("serve", "--port", port, "--rest-port", port)
    for flag in ("--port", "--rest-port"):
        assert "port 0" in cli.fails("serve", "--engine", "tf-serving", flag, 0)


def test_the_other_engine_gets_our_settings(cli, export, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "--host 0.0.0.0" in cli.fails("serve", "--engine", "tf-serving")
    other = "--engine", "tf-serving", "--host", "0.0.0.0"  # The script below opens no port.
    assert "not on the PATH" in cli.fails("serve", *other)
    fake = tmp_path / "tensorflow_model_server"
    fake.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {tmp_path}/arguments\n')
    fake.chmod(0o755)
    assert "all interfaces" in cli("serve", export.parent, *other).err
    flags = dict(line.split("=") for line in (tmp_path / "arguments").read_text().splitlines())
    assert (flags["--model_base_path"], flags["--port"]) == (str(export.parent), "8500")
    assert os.path.isfile(flags["--monitoring_config_file"])
    assert not [flag for flag in flags if "batching" in flag]
    assert (flags["--grpc_max_threads"], "--rest_api_port" in flags) == ("256", False)
    cli("serve", export.parent, *other, "--rest-port", 8501)
    assert "--rest_api_port=8501" in (tmp_path / "arguments").read_text().splitlines()

    assert "holds no version" in cli.fails("serve", tmp_path / "mistyped", *other)
    assert "folder above" in cli.fails("serve", export, *other)
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "3")
    fake.write_text(f'#!/bin/sh\necho "$TF_CPP_MIN_LOG_LEVEL" > {tmp_path}/level\nexit 255\n')
    assert "status 255" in cli("serve", export.parent, *other, status=1).err
    assert ((tmp_path / "level").read_text(), flags["--max_num_load_retries"]) == ("\n", "0")


def test_health_and_reflection(server):
    with grpc.insecure_channel(server.address) as channel:
        for name in ("", "tensorflow.serving.PredictionService"):
            reply = health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(service=name), timeout=60
            )
            assert reply.status == reply.SERVING
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = descriptor_pool.DescriptorPool(database)
        services = map(pool.FindServiceByName, database.get_services())
        methods = {method.name for service in services for method in service.methods}
    assert {"Predict", "GetModelStatus", "Check"} <= methods
