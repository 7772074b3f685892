"""TF-Serving's gRPC API, with the standard health and reflection services beside it."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import tensorflow as tf
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    model_service_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2,
    prediction_service_pb2_grpc,
)

from elmo_serving.limits import MAX_REPLY_BYTES, MAX_REQUEST_BYTES, THREADS_PER_PORT
from elmo_serving.server.service import Service
from elmo_serving.server.validation import Refusal

_SERVICES = (  # Reflection knows only the descriptors that have been imported.
    prediction_service_pb2.DESCRIPTOR.services_by_name["PredictionService"].full_name,
    model_service_pb2.DESCRIPTOR.services_by_name["ModelService"].full_name,
)


class GrpcServer:
    """Takes its port when it is made, and raises `OSError` if it cannot."""

    def __init__(self, service: Service, host: str, port: int) -> None:
        self._server = server = grpc.server(
            ThreadPoolExecutor(THREADS_PER_PORT),
            options=[
                ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
                ("grpc.so_reuseport", 0),
            ],
        )
        servicer, self._health = _Servicer(service), health.HealthServicer()
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(servicer, server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(servicer, server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        for name in _SERVICES:
            self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        names = *_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME
        reflection.enable_server_reflection(names, server)
        try:
            self.port = server.add_insecure_port(f"{host}:{port}")
        except RuntimeError as error:
            raise OSError(str(error)) from None
        server.start()

    def stop(self, drain_seconds: float) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(drain_seconds).wait()


@contextlib.contextmanager
def _refusals_as_status(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        context.abort(refusal.code, str(refusal))


class _Servicer(
    prediction_service_pb2_grpc.PredictionServiceServicer,
    model_service_pb2_grpc.ModelServiceServicer,
):
    def __init__(self, service: Service) -> None:
        self._service = service

    def Predict(self, request: Any, context: grpc.ServicerContext) -> Any:
        with _refusals_as_status(context), self._service.predicting("GRPC"):
            call = self._service.submit(request, self._service.servable(request.model_spec))
            if not context.add_callback(call.result.cancel):
                call.result.cancel()
            outputs = call.result.result()
            if sum(array.nbytes for array in outputs.values()) > MAX_REPLY_BYTES:
                raise Refusal(
                    "The reply is too large for gRPC. Ask for fewer outputs with output_filter.",
                    grpc.StatusCode.RESOURCE_EXHAUSTED,
                )
            reply = predict_pb2.PredictResponse(model_spec=self._service.spec_of(call.servable))
            reply.model_spec.signature_name = call.signature
            for name, array in outputs.items():
                reply.outputs[name].CopyFrom(tf.make_tensor_proto(array))
            return reply

    def GetModelMetadata(self, request: Any, context: grpc.ServicerContext) -> Any:
        with _refusals_as_status(context):
            if set(request.metadata_field) != {"signature_def"}:
                raise Refusal("metadata_field must be ['signature_def'].")
            model_spec, signatures = self._service.metadata(request.model_spec)
            reply = get_model_metadata_pb2.GetModelMetadataResponse(model_spec=model_spec)
            reply.metadata["signature_def"].Pack(signatures)
            return reply

    def GetModelStatus(self, request: Any, context: grpc.ServicerContext) -> Any:
        with _refusals_as_status(context):
            return self._service.status(request.model_spec)
