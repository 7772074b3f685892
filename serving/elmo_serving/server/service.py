"""TF-Serving's three calls for one model, the same over gRPC and over REST."""

import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

import grpc
import prometheus_client
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, get_model_status_pb2

from elmo_serving.server.batcher import Batcher
from elmo_serving.server.validation import Call, Refusal, checked_call
from elmo_serving.server.versions import Servable, Versions

_CODES = {code.value[0]: code for code in grpc.StatusCode}  # TensorFlow numbers its errors alike.


class Service:
    """Every failure that a caller is told of is a `Refusal`."""

    def __init__(self, name: str, versions: Versions, batcher: Batcher) -> None:
        self._name, self._versions, self._batcher = name, versions, batcher
        # TF-Serving's names, labels and buckets, so that one dashboard reads either server.
        self.metrics = prometheus_client.CollectorRegistry()
        self._count = prometheus_client.Gauge(  # A Counter would have `_total` added to its name.
            ":tensorflow:serving:request_count",
            "Predict requests so far.",
            ["model_name", "status"],
            registry=self.metrics,
        )
        self._latency = prometheus_client.Histogram(
            ":tensorflow:serving:request_latency",
            "Microseconds from a Predict request to its successful reply.",
            ["model_name", "API", "entrypoint"],
            buckets=[10 * 1.8**power for power in range(33)],
            registry=self.metrics,
        )
        prometheus_client.ProcessCollector(registry=self.metrics)

    @contextlib.contextmanager
    def predicting(self, entrypoint: str) -> Iterator[None]:
        """Surrounds a whole Predict request, from its decoding to its reply, and counts it."""
        start, code = time.monotonic(), grpc.StatusCode.UNKNOWN
        try:
            yield
            code = grpc.StatusCode.OK
            microseconds = 1e6 * (time.monotonic() - start)
            self._latency.labels(self._name, "Predict", entrypoint).observe(microseconds)
        except Refusal as refusal:
            code = refusal.code
            raise
        except CancelledError:
            code = grpc.StatusCode.CANCELLED
            raise Refusal("The caller stopped waiting.", code) from None
        except tf.errors.OpError as error:
            code = _CODES[error.error_code]
            raise Refusal(error.message[-500:], code) from None
        finally:
            self._count.labels(self._name, code.name).inc()

    def submit(self, request: Any, servable: Servable) -> Call:
        """Queues a PredictRequest. The outputs arrive in the call's `result`."""
        call = checked_call(request, servable)
        self._batcher.submit(call)
        return call

    def metadata(self, model_spec: Any) -> tuple[dict[str, Any], Any]:
        """The spec of the version that answers, and its SignatureDefMap."""
        servable = self.servable(model_spec)
        signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=servable.signature_defs)
        return self.spec_of(servable), signatures

    def status(self, model_spec: Any) -> Any:
        statuses = self._versions.statuses
        asked = self._asked_version(model_spec, list(statuses))
        versions = sorted(statuses, reverse=True) if asked is None else [asked]
        return get_model_status_pb2.GetModelStatusResponse(
            model_version_status=[statuses[version] for version in versions]
        )

    def servable(self, model_spec: Any) -> Servable:
        servable = self._versions.current
        assert servable is not None
        self._asked_version(model_spec, [servable.version])
        return servable

    def spec_of(self, servable: Servable) -> dict[str, Any]:
        return {"name": self._name, "version": {"value": servable.version}}

    def _asked_version(self, spec: Any, known: list[int]) -> int | None:
        if not spec.name:
            raise Refusal("The request names no model.")
        if spec.name != self._name:
            message = f"There is no model {spec.name!r:.80}, only {self._name!r}."
            raise Refusal(message, grpc.StatusCode.NOT_FOUND)
        if spec.version_label:
            raise Refusal("This server has no version labels.")
        if spec.HasField("version") and spec.version.value not in known:
            message = f"There is no version {spec.version.value}, only {known}."
            raise Refusal(message, grpc.StatusCode.NOT_FOUND)
        return spec.version.value if spec.HasField("version") else None
