"""TF-Serving's REST API: its paths, its HTTP statuses and its error bodies.

Bodies travel on one event loop, so a slow caller holds no thread.
"""

import asyncio
import contextlib
import re
import socket
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import prometheus_client
from aiohttp import http, web
from google.protobuf import json_format
from tensorflow_serving.apis import model_pb2

from elmo_serving.limits import MAX_REQUEST_BYTES
from elmo_serving.server import rest_json
from elmo_serving.server.servable import Code, Refusal
from elmo_serving.server.service import DRAIN_SECONDS, MAX_REQUESTS, Service

MAX_BYTES_UNDER_WAY = 4 * MAX_REQUEST_BYTES
STALL_SECONDS = 20
METRICS_PATH = "/monitoring/prometheus/metrics"  # As in monitoring.config.
_MODEL_PATH = re.compile(
    r"(?i)/v1/models(?:/(?P<name>[^/:]+))?"
    r"(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<verb>:predict|/metadata|)"
)
_HTTP_STATUS = {
    Code.INVALID_ARGUMENT: 400,
    Code.FAILED_PRECONDITION: 400,
    Code.OUT_OF_RANGE: 400,
    Code.NOT_FOUND: 404,
    Code.DEADLINE_EXCEEDED: 408,
    # Here it always means too large. TF-Serving's 429 would invite the caller to try again.
    Code.RESOURCE_EXHAUSTED: 413,
    Code.UNIMPLEMENTED: 501,
    Code.UNAVAILABLE: 503,
}


class RestServer:
    """Takes its port when it is made, and raises `OSError` if it cannot."""

    def __init__(self, service: Service, host: str, port: int) -> None:
        self._service, self._pool = service, ThreadPoolExecutor(MAX_REQUESTS)
        self._bytes_under_way = 0
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host.strip("[]"), port), family=family)
        self.port = listener.getsockname()[1]
        self._stopping: Future[None] = Future()
        serving = self._serve(listener)
        self._thread = threading.Thread(target=asyncio.run, args=[serving], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set_result(None)
        self._thread.join()

    async def _serve(self, listener: socket.socket) -> None:
        application = web.Application()
        application.router.add_route("*", "/{path:(?s:.*)}", self._answer)
        runner = web.AppRunner(
            application, auto_decompress=False, keepalive_timeout=60, shutdown_timeout=DRAIN_SECONDS
        )
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        await asyncio.wrap_future(self._stopping)
        await runner.cleanup()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        if request.path == METRICS_PATH:
            page = prometheus_client.generate_latest(self._service.metrics)
            return web.Response(text=page.decode())
        try:
            status, text = 200, await self._route(request)
        except Refusal as refusal:
            status = _HTTP_STATUS.get(refusal.code, 500)
            text = rest_json.written({"error": str(refusal)})
        reply = web.StreamResponse(status=status)
        reply.content_type, reply.content_length = "application/json", len(text)
        try:
            await reply.prepare(request)
            for start in range(0, len(text), 2**18):
                await asyncio.wait_for(reply.write(text[start : start + 2**18]), STALL_SECONDS)
        except (TimeoutError, ConnectionError):  # A caller that does not read would keep it all.
            if request.transport:
                request.transport.abort()
        return reply

    async def _route(self, request: web.Request) -> bytes:
        path = _MODEL_PATH.fullmatch(request.path)
        match path and (request.method, path["verb"].lower()):
            case "POST", ":predict":
                return await self._predict(_model_spec(path), request)
            case "GET", "":
                return rest_json.written(_as_json(self._service.status(_model_spec(path))))
            case "GET", "/metadata":
                spec, signatures = map(_as_json, self._service.metadata(_model_spec(path)))
                metadata = {"signature_def": signatures}
                return rest_json.written({"model_spec": spec, "metadata": metadata})
        is_api = request.path.lower().startswith("/v1/")
        raise Refusal(
            f"There is no {request.method:.10} {request.path!r:.200}. POST to "
            "/v1/models/NAME:predict, or GET /v1/models/NAME or /v1/models/NAME/metadata.",
            Code.INVALID_ARGUMENT if is_api else Code.NOT_FOUND,
        )

    async def _predict(self, model_spec: Any, request: web.Request) -> bytes:
        async with self._body(request) as body:
            with self._service.predicting("REST"):
                # Here, and so one at a time: parsed, a body can be 25 times as large.
                call, write = rest_json.read_request(body, self._service.servable(model_spec))
                job = self._service.answer, call, write, lambda: bool(request.transport)
                return await asyncio.wrap_future(self._pool.submit(*job))

    @contextlib.asynccontextmanager
    async def _body(self, request: web.Request) -> AsyncIterator[bytearray]:
        """Reads it, and counts it as under way until it is answered."""
        body = bytearray()
        try:
            while max(len(body), request.content_length or 0) <= MAX_REQUEST_BYTES:
                # None may outgrow the room that is left, so large ones cannot shut out small ones.
                if len(body) > MAX_BYTES_UNDER_WAY - self._bytes_under_way:
                    message = "Too many large requests are under way. Try again later."
                    raise Refusal(message, Code.UNAVAILABLE)
                if not (piece := await _next_piece(request)):
                    yield body
                    return
                body += piece
                self._bytes_under_way += len(piece)
            message = f"The body is too large: the limit is {MAX_REQUEST_BYTES:,} bytes. Split it."
            raise Refusal(message, Code.RESOURCE_EXHAUSTED)
        finally:
            self._bytes_under_way -= len(body)
            body.clear()  # A refusal's traceback may outlive the request.


async def _next_piece(request: web.Request) -> bytes:
    try:
        return await asyncio.wait_for(request.content.readany(), STALL_SECONDS)
    except TimeoutError:
        message = f"The request's body stalled for {STALL_SECONDS} seconds."
        raise Refusal(message, Code.DEADLINE_EXCEEDED) from None
    except (ConnectionError, http.HttpProcessingError, web.RequestPayloadError):
        raise Refusal("The request's body broke off.") from None


def _model_spec(path: Any) -> Any:
    version = path["version"] and {"value": int(path["version"])}
    return model_pb2.ModelSpec(name=path["name"], version=version, version_label=path["label"])


def _as_json(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
