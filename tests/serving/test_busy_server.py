"""The client before a server that refuses as TF-Serving does when it runs out of threads."""

import collections
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from tensorflow_serving.apis import prediction_service_pb2_grpc as prediction

from elmo_serving import Client, ServerError
from elmo_serving.client import connection
from tests.support import STANDARD, assert_close, recorded

Code = grpc.StatusCode


@contextlib.contextmanager
def proxy(server, before=lambda context: None, **settings):
    """Yields the address of a grpcio server with these settings, which passes calls on."""

    class Forwarder(prediction.PredictionServiceServicer):
        def Predict(self, request, context):
            before(context)
            return stub.Predict(request)

        def GetModelMetadata(self, request, context):
            return stub.GetModelMetadata(request)

    with grpc.insecure_channel(server.address) as channel:
        stub = prediction.PredictionServiceStub(channel)
        front = grpc.server(ThreadPoolExecutor(16), **settings)
        prediction.add_PredictionServiceServicer_to_server(Forwarder(), front)
        port = front.add_insecure_port("127.0.0.1:0")
        front.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            front.stop(0).wait()


@pytest.fixture
def failures(monkeypatch):
    """Counts the failed attempts of every client, by their status."""
    counts, is_busy = collections.Counter(), connection._is_busy
    monkeypatch.setattr(
        connection, "_is_busy", lambda code, text: counts.update([code]) or is_busy(code, text)
    )
    return counts


def test_48_threads_through_a_server_that_admits_8(server, failures):
    sentences, layers = recorded(STANDARD)

    def work(thread):
        with Client(address) as client:
            for index in ((thread + call) % len(sentences) for call in range(4)):
                assert_close(client.embed([sentences[index]], "all")[0], layers[index])

    with (
        proxy(server, lambda _: time.sleep(0.02), maximum_concurrent_rpcs=8) as address,
        ThreadPoolExecutor(48) as pool,
    ):
        list(pool.map(work, range(48)))
    assert list(failures) == [Code.RESOURCE_EXHAUSTED]


def test_a_message_too_large_is_not_sent_again(server, failures):
    with (
        proxy(server, options=[("grpc.max_receive_message_length", 1000)]) as address,
        pytest.raises(ServerError, match="larger than max"),
    ):
        Client(address).embed([["a" * 2000]])
    assert failures == {Code.RESOURCE_EXHAUSTED: 1}


@pytest.mark.parametrize(
    ("code", "details", "is_busy"),
    [
        (Code.RESOURCE_EXHAUSTED, "Server Threadpool Exhausted", True),
        (Code.RESOURCE_EXHAUSTED, "Run() timeout exceeded while waiting in batching queue", True),
        (Code.UNAVAILABLE, "The batch scheduling queue to which this task was sent is full", True),
        (Code.RESOURCE_EXHAUSTED, "OOM when allocating tensor with shape[128,2048,1024]", False),
        (Code.UNAVAILABLE, "failed to connect to all addresses", False),
    ],
)
def test_which_refusals_are_worth_waiting_for(code, details, is_busy):
    assert connection._is_busy(code, details) == is_busy


def test_retries_end_at_the_deadline(server, failures):
    def refuse(context):
        context.abort(Code.RESOURCE_EXHAUSTED, "Server Threadpool Exhausted")

    with proxy(server, refuse) as address, pytest.raises(ServerError) as failure:
        Client(address, timeout=1).embed(["a"])
    assert failure.value.code in (Code.RESOURCE_EXHAUSTED, Code.DEADLINE_EXCEEDED)
    assert 1 < failures.total() < 50
