"""TF-Serving's REST API: its paths, its HTTP statuses and its error bodies."""

import re
import threading
from typing import Any

import cheroot.wsgi
import grpc
import orjson
import prometheus_client
from google.protobuf import json_format
from tensorflow_serving.apis import model_pb2
from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException

from elmo_serving.limits import MAX_REQUEST_BYTES, THREADS_PER_PORT
from elmo_serving.server import rest_json
from elmo_serving.server.service import Service
from elmo_serving.server.validation import Refusal

METRICS_PATH = "/monitoring/prometheus/metrics"  # As in monitoring.config.
_MODEL_PATH = re.compile(
    r"(?i)/v1/models(?:/(?P<name>[^/:]+))?"
    r"(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<verb>:predict|/metadata|)"
)
_HTTP_STATUS = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.FAILED_PRECONDITION: 400,
    grpc.StatusCode.OUT_OF_RANGE: 400,
    grpc.StatusCode.NOT_FOUND: 404,
    # Here it always means too large. TF-Serving's 429 would invite the caller to try again.
    grpc.StatusCode.RESOURCE_EXHAUSTED: 413,
    grpc.StatusCode.UNIMPLEMENTED: 501,
    grpc.StatusCode.UNAVAILABLE: 503,
}


class RestServer:
    """Takes its port when it is made, and raises `OSError` if it cannot."""

    def __init__(self, service: Service, host: str, port: int) -> None:
        self._service = service
        self._server = cheroot.wsgi.Server(
            (host.strip("[]"), port),
            Request.application(self._answer),
            numthreads=THREADS_PER_PORT,
            request_queue_size=1024,  # Connections that arrive at once.
            timeout=60,
        )
        self._server.keep_alive_conn_limit = 512
        self._server.max_request_header_size = 2**16
        self._server.prepare()
        self.port = self._server.bind_addr[1]
        self._thread = threading.Thread(target=self._server.serve, name="rest", daemon=True)
        self._thread.start()

    def stop(self, drain_seconds: float) -> None:
        self._server.shutdown_timeout = drain_seconds
        self._server.stop()
        self._thread.join()

    def _answer(self, request: Request) -> Response:
        if request.path == METRICS_PATH:
            page = prometheus_client.generate_latest(self._service.metrics)
            return Response(page, content_type="text/plain; version=0.0.4; charset=utf-8")
        try:
            status, body = 200, self._route(request, _body(request))
        except Refusal as refusal:
            status, body = _HTTP_STATUS.get(refusal.code, 500), {"error": str(refusal)}
        text = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)
        return Response(text, status, content_type="application/json")

    def _route(self, request: Request, body: bytes) -> dict[str, Any]:
        path = _MODEL_PATH.fullmatch(request.path)
        match path and (request.method, path["verb"].lower()):
            case "POST", ":predict":
                return self._predict(_model_spec(path), body)
            case "GET", "":
                return _as_json(self._service.status(_model_spec(path)))
            case "GET", "/metadata":
                spec, signatures = self._service.metadata(_model_spec(path))
                return {
                    "model_spec": _as_json(model_pb2.ModelSpec(**spec)),
                    "metadata": {"signature_def": _as_json(signatures)},
                }
        is_api = request.path.lower().startswith("/v1/")
        raise Refusal(
            f"There is no {request.method:.10} {request.path!r:.200}. POST to "
            "/v1/models/NAME:predict, or GET /v1/models/NAME or /v1/models/NAME/metadata.",
            grpc.StatusCode.INVALID_ARGUMENT if is_api else grpc.StatusCode.NOT_FOUND,
        )

    def _predict(self, model_spec: Any, body: bytes) -> dict[str, Any]:
        with self._service.predicting("REST"):
            servable = self._service.servable(model_spec)
            request, in_rows = rest_json.read_request(body, servable)
            outputs = self._service.submit(request, servable).result.result()
            return rest_json.reply(outputs, in_rows)


def _body(request: Request) -> bytes:
    pieces, size = [], 0
    try:
        # To its end even past the limit: a caller that is cut off cannot read why.
        while piece := request.stream.read(2**20):
            size += len(piece)
            if size <= MAX_REQUEST_BYTES:
                pieces.append(piece)
    except (HTTPException, ValueError):
        raise Refusal("The request's body broke off.") from None
    if size > MAX_REQUEST_BYTES:
        raise Refusal(
            f"The request has {size:,} bytes, and the limit is {MAX_REQUEST_BYTES:,}. Split it.",
            grpc.StatusCode.RESOURCE_EXHAUSTED,
        )
    return b"".join(pieces)


def _model_spec(path: Any) -> Any:
    version = path["version"] and {"value": int(path["version"])}
    return model_pb2.ModelSpec(name=path["name"], version=version, version_label=path["label"])


def _as_json(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
