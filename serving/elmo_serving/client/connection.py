"""A channel to one served model: its two calls, repeated while the server is busy."""

import json
import math
import random
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import grpc
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_service_pb2_grpc

from elmo_serving.limits import MAX_REQUEST_BYTES
from elmo_tf.errors import ElmoError, InputError
from elmo_tf.spec.arrays import Arrays

# Neither call changes anything, so both are safe to repeat. gRPC itself tries a server that it
# cannot reach for a few seconds only, so that a mistyped address soon fails.
_RETRY_POLICY = {
    "maxAttempts": 5,
    "initialBackoff": "0.2s",
    "maxBackoff": "4s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.per_rpc_retry_buffer_size", MAX_REQUEST_BYTES),
    (
        "grpc.service_config",
        json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": _RETRY_POLICY}]}),
    ),
]
FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.05, 2.0
_jitter = random.Random()  # Of its own, so that retries leave a seeded program's draws alone.


class ServerError(ElmoError):
    """A call failed. `code` is its `grpc.StatusCode`."""

    def __init__(self, message: str, code: grpc.StatusCode = grpc.StatusCode.UNKNOWN) -> None:
        super().__init__(message)
        self.code = code


class Connection:
    def __init__(
        self,
        address: str,
        model_name: str,
        version: int | None,
        timeout: float | None,
        credentials: grpc.ChannelCredentials | None,
    ) -> None:
        if address.lower().startswith(("http://", "https://")):
            raise InputError(f"Give the server's gRPC address as HOST:PORT, not {address}.")
        self.address, self.model_name, self._timeout = address, model_name, timeout
        self._model = {"name": model_name} | (
            {} if version is None else {"version": {"value": version}}
        )
        self._channel = (
            grpc.secure_channel(address, credentials, _CHANNEL_OPTIONS)
            if credentials
            else grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        )
        self._stub = prediction_service_pb2_grpc.PredictionServiceStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def signatures(self) -> tuple[dict[str, Any], int]:
        """The model's SignatureDefs by name, and the version that has them."""
        request = get_model_metadata_pb2.GetModelMetadataRequest(
            model_spec=self._model, metadata_field=["signature_def"]
        )
        reply = self._call(self._stub.GetModelMetadata, request)
        signatures = get_model_metadata_pb2.SignatureDefMap()
        reply.metadata["signature_def"].Unpack(signatures)
        return dict(signatures.signature_def), reply.model_spec.version.value

    def predict(
        self, signature: str, inputs: Mapping[str, Any], outputs: Sequence[str]
    ) -> tuple[Arrays, int]:
        """The named outputs, and the version that gave them."""
        request = predict_pb2.PredictRequest(
            model_spec={**self._model, "signature_name": signature},
            inputs={name: tf.make_tensor_proto(values) for name, values in inputs.items()},
            output_filter=outputs,
        )
        reply = self._call(self._stub.Predict, request)
        arrays = {name: tf.make_ndarray(reply.outputs[name]) for name in outputs}
        return arrays, reply.model_spec.version.value

    def _call(self, method: Callable[..., Any], request: Any) -> Any:
        deadline = time.monotonic() + (math.inf if self._timeout is None else self._timeout)
        backoff = FIRST_BACKOFF_SECONDS
        while True:
            try:
                remaining = None if self._timeout is None else deadline - time.monotonic()
                return method(request, timeout=remaining)
            except grpc.RpcError as error:
                code, details = error.code(), error.details() or ""
            time_left = deadline - time.monotonic()
            if not _is_busy(code, details) or time_left < FIRST_BACKOFF_SECONDS:
                raise ServerError(
                    f"The call to {self.address} failed, {code.name}: {details}", code
                )
            # A random share of the backoff, so that callers who were refused together spread out.
            time.sleep(_jitter.uniform(0, min(backoff, time_left / 2)))
            backoff = min(2 * backoff, MAX_BACKOFF_SECONDS)


def _is_busy(code: grpc.StatusCode, details: str) -> bool:
    """Whether waiting may help. Only its text tells a busy server from a message too large."""
    if re.search(r"(execution|Function) was cancelled|Missing 0-th output.*BatchFunction", details):
        return True  # Another caller's deadline has ended their batch.
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
        return not re.search(r"larger than max|too large|size exceeds|\bOOM\b", details)
    return code == grpc.StatusCode.UNAVAILABLE and bool(re.search(r"queue.* is full", details))
