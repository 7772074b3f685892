"""TF-Serving's gRPC API, with the standard health and reflection services beside it."""

import contextlib
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np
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

from elmo_serving.limits import MAX_REPLY_BYTES, MAX_REQUEST_BYTES
from elmo_serving.server.servable import Call, Code, Refusal, Servable
from elmo_serving.server.service import DRAIN_SECONDS, MAX_REQUESTS, Service
from elmo_tf.spec.arrays import Arrays

_SERVICES = (  # Reflection knows only the descriptors that have been imported.
    prediction_service_pb2.DESCRIPTOR.services_by_name["PredictionService"].full_name,
    model_service_pb2.DESCRIPTOR.services_by_name["ModelService"].full_name,
)


class GrpcServer:
    """Takes its port when it is made, and raises `RuntimeError` if it cannot."""

    def __init__(self, service: Service, host: str, port: int) -> None:
        options = [("grpc.max_receive_message_length", MAX_REQUEST_BYTES), ("grpc.so_reuseport", 0)]
        pool = ThreadPoolExecutor(MAX_REQUESTS + 16)  # So that a full queue is refused at once.
        self._server = server = grpc.server(pool, options=options)
        servicer, self._health = _Servicer(service), health.HealthServicer()
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(servicer, server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(servicer, server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        for name in _SERVICES:
            self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        names = *_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME
        reflection.enable_server_reflection(names, server)
        self.port = server.add_insecure_port(f"{host}:{port}")
        server.start()

    def stop(self) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(DRAIN_SECONDS).wait()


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
            call = _read_request(request, self._service.servable(request.model_spec))
            reply = self._service.answer(call, _reply, context.is_active)
            reply.model_spec.CopyFrom(self._service.spec_of(call.servable))
            reply.model_spec.signature_name = call.signature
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


def _read_request(request: Any, servable: Servable) -> Call:
    name, signature = servable.signature(request.model_spec.signature_name)
    takes, gives = sorted(signature.inputs), sorted(signature.outputs)
    if sorted(request.inputs) != takes:
        raise Refusal(f"{name} takes {takes}, not {sorted(request.inputs)!r:.200}.")
    outputs = list(request.output_filter or gives)
    if len(set(outputs) & set(gives)) != len(outputs):
        raise Refusal(f"output_filter takes each of {gives} once, not {outputs!r:.200}.")
    inputs = {n: _array(n, request.inputs[n], signature.inputs[n], servable) for n in takes}
    return Call(servable, name, inputs, outputs)


def _array(name: str, proto: Any, expected: Any, servable: Servable) -> np.ndarray:
    shape, dtype = [dim.size for dim in proto.tensor_shape.dim], tf.as_dtype(expected.dtype)
    if proto.dtype != expected.dtype:
        raise Refusal(f"{name} must be a tensor of type {dtype.name}.")
    servable.check_shape(name, shape, expected)
    # A tensor with too few values repeats its last, so a small message can stand for a large one.
    repeats = math.prod(shape) - len(proto.string_val)
    each = len(proto.string_val[-1]) if proto.string_val else dtype.size
    if repeats * each > MAX_REQUEST_BYTES:
        raise Refusal(f"{name} stands for over {MAX_REQUEST_BYTES:,} bytes. Split the request.")
    try:
        if repeats < 0 or len(proto.int_val) > math.prod(shape):
            raise ValueError
        return tf.io.parse_tensor(proto.SerializeToString(), dtype).numpy()
    except (ValueError, tf.errors.InvalidArgumentError):
        raise Refusal(f"The values of {name} do not fit its shape {shape}.") from None


def _reply(outputs: Arrays) -> Any:
    if sum(array.nbytes for array in outputs.values()) > MAX_REPLY_BYTES:
        message = "The reply is too large for gRPC. Ask for fewer outputs with output_filter."
        raise Refusal(message, Code.RESOURCE_EXHAUSTED)
    reply = predict_pb2.PredictResponse()
    for name, array in outputs.items():
        reply.outputs[name].CopyFrom(tf.make_tensor_proto(array))
    return reply
