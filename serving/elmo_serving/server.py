"""A small server with TF-Serving's gRPC API, for a laptop or CI."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import tensorflow as tf
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from elmo_serving.batcher import Batcher
from elmo_serving.limits import MAX_REQUEST_BYTES, MAX_WAITING_REQUESTS
from elmo_serving.validation import Refusal, checked_call
from elmo_serving.versions import Servable, Versions
from elmo_tf.errors import InputError

POLL_SECONDS = 1.0
DRAIN_SECONDS = 120.0


def _refusals_as_status(method: Callable[..., Any]) -> Callable[..., Any]:
    def handle(service: "_Service", request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return method(service, request, context)
        except Refusal as refusal:
            code, details = refusal.code, str(refusal)
        except CancelledError:
            code, details = grpc.StatusCode.CANCELLED, "The caller stopped waiting."
        except tf.errors.OpError as error:
            code, details = grpc.StatusCode.INTERNAL, error.message[-500:]
        context.abort(code, details)

    return handle


class _Service(
    prediction_service_pb2_grpc.PredictionServiceServicer,
    model_service_pb2_grpc.ModelServiceServicer,
):
    def __init__(self, name: str, versions: Versions, batcher: Batcher) -> None:
        self._name, self._versions, self._batcher = name, versions, batcher

    @_refusals_as_status
    def Predict(self, request: Any, context: grpc.ServicerContext) -> Any:
        call = checked_call(request, self._servable(request.model_spec))
        self._batcher.submit(call)
        if not context.add_callback(call.result.cancel):
            call.result.cancel()
        reply = predict_pb2.PredictResponse(model_spec=self._spec(call.servable))
        reply.model_spec.signature_name = call.signature
        for name, array in call.result.result().items():
            reply.outputs[name].CopyFrom(tf.make_tensor_proto(array))
        return reply

    @_refusals_as_status
    def GetModelMetadata(self, request: Any, context: grpc.ServicerContext) -> Any:
        if set(request.metadata_field) != {"signature_def"}:
            raise Refusal("metadata_field must be ['signature_def'].")
        servable = self._servable(request.model_spec)
        reply = get_model_metadata_pb2.GetModelMetadataResponse(model_spec=self._spec(servable))
        signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=servable.signature_defs)
        reply.metadata["signature_def"].Pack(signatures)
        return reply

    @_refusals_as_status
    def GetModelStatus(self, request: Any, context: grpc.ServicerContext) -> Any:
        statuses = self._versions.statuses
        asked = self._asked_version(request.model_spec, list(statuses))
        versions = sorted(statuses, reverse=True) if asked is None else [asked]
        return get_model_status_pb2.GetModelStatusResponse(
            model_version_status=[statuses[version] for version in versions]
        )

    def _servable(self, spec: Any) -> Servable:
        servable = self._versions.current
        assert servable is not None
        self._asked_version(spec, [servable.version])
        return servable

    def _asked_version(self, spec: Any, known: list[int]) -> int | None:
        if not spec.name:
            raise Refusal("model_spec.name is empty.")
        if spec.name != self._name:
            message = f"There is no model {spec.name!r:.80}, only {self._name!r}."
            raise Refusal(message, grpc.StatusCode.NOT_FOUND)
        if spec.version_label:
            raise Refusal("This server has no version labels.")
        if spec.HasField("version") and spec.version.value not in known:
            message = f"There is no version {spec.version.value}, only {known}."
            raise Refusal(message, grpc.StatusCode.NOT_FOUND)
        return spec.version.value if spec.HasField("version") else None

    def _spec(self, servable: Servable) -> dict[str, Any]:
        return {"name": self._name, "version": {"value": servable.version}}


class Server:
    """Serves from the moment that it is made until `stop`."""

    def __init__(
        self, base: Path, model_name: str = "elmo", host: str = "127.0.0.1", port: int = 8500
    ) -> None:
        # More threads than the queue holds, so that a full queue is refused at once.
        self._server = grpc.server(
            ThreadPoolExecutor(MAX_WAITING_REQUESTS + 16),
            options=[
                ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
                ("grpc.so_reuseport", 0),
            ],
        )
        self.versions = Versions(base)
        host = f"[{host}]" if ":" in host and not host.startswith("[") else host
        try:
            self.address = f"{host}:{self._server.add_insecure_port(f'{host}:{port}')}"
        except RuntimeError:
            raise InputError(
                f"Cannot listen on {host}:{port}: the port is taken, or the host is not local."
            ) from None
        self._batcher = Batcher()
        service = _Service(model_name, self.versions, self._batcher)
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(service, self._server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(service, self._server)
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="versions", daemon=True)
        self._watcher.start()
        self._server.start()

    def _watch(self) -> None:
        while not self._stopping.wait(POLL_SECONDS):
            self.versions.poll()

    def stop(self) -> None:
        """Takes no new requests, and answers those that it has."""
        self._stopping.set()
        self._server.stop(DRAIN_SECONDS).wait()
        self._batcher.close()
        self._watcher.join()
