"""TF-Serving's three calls for one model, the same over gRPC and over REST."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import prometheus_client
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, model_pb2
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse

from elmo_serving.limits import MAX_POSITIONS
from elmo_serving.server.servable import Call, Code, Refusal, Servable
from elmo_serving.server.versions import Versions
from elmo_tf.spec.arrays import Arrays

MAX_REQUESTS = 128  # Under way, on the two ports together.
MAX_RUNNING_POSITIONS = 2 * MAX_POSITIONS  # Further requests wait, as outputs take much memory.
DRAIN_SECONDS = 120
_CODES = {code.value[0]: code for code in Code}  # TensorFlow numbers its errors alike.
_ASSERTION = re.compile(r"(?m)assertion failed: \[(.*?)\]($| \[Op:)")


class Service:
    """Every failure that a caller is told of is a `Refusal`."""

    def __init__(self, name: str, versions: Versions) -> None:
        self._name, self._versions = name, versions
        self._places = threading.Semaphore(MAX_REQUESTS)
        self._turn, self._room = threading.Lock(), threading.Condition()
        self._free_positions = MAX_RUNNING_POSITIONS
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
        start, code = time.monotonic(), Code.UNKNOWN
        try:
            if not (has_place := self._places.acquire(blocking=False)):
                raise Refusal("The queue is full. Try again later.", Code.UNAVAILABLE)
            yield
            code = Code.OK
            microseconds = 1e6 * (time.monotonic() - start)
            self._latency.labels(self._name, "Predict", entrypoint).observe(microseconds)
        except Refusal as refusal:
            code = refusal.code
            raise
        except UnicodeDecodeError as error:  # TensorFlow's message quotes the caller's bytes.
            code = Code.INVALID_ARGUMENT
            raise Refusal(error.object.decode(errors="replace")[-500:]) from None
        except tf.errors.OpError as error:
            code, said = _CODES[error.error_code], _ASSERTION.search(error.message)
            raise Refusal(said[1] if said else error.message[-500:], code) from None
        finally:
            if has_place:
                self._places.release()
            self._count.labels(self._name, code.name).inc()

    def answer(self, call: Call, write: Callable[[Arrays], Any], is_wanted: Callable) -> Any:
        """Runs it once there is room. The graph merges the calls that run together."""
        rows = {name: len(array) for name, array in call.inputs.items()}
        if len(set(rows.values())) > 1:
            raise Refusal(f"Every input must have the same number of rows, not {rows}.")
        sizes = [call.servable.positions(call.signature, *one) for one in call.inputs.items()]
        positions = min(max(sizes), MAX_POSITIONS)
        with self._turn, self._room:  # In turn, or small requests could keep a large one waiting.
            self._room.wait_for(lambda: positions <= self._free_positions)
            self._free_positions -= positions
        try:
            if not is_wanted():
                raise Refusal("The caller stopped waiting.", Code.CANCELLED)
            return write(_run(call))
        finally:
            with self._room:
                self._free_positions += positions
                self._room.notify()

    def is_idle(self) -> bool:
        return self._free_positions == MAX_RUNNING_POSITIONS

    def metadata(self, model_spec: Any) -> tuple[Any, Any]:
        """The spec of the version that answers, and its SignatureDefMap."""
        servable = self.servable(model_spec)
        signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=servable.signature_defs)
        return self.spec_of(servable), signatures

    def status(self, model_spec: Any) -> Any:
        statuses = self._versions.statuses
        versions = self._asked_versions(model_spec, sorted(statuses, reverse=True))
        return GetModelStatusResponse(model_version_status=[statuses[one] for one in versions])

    def servable(self, model_spec: Any) -> Servable:
        servable = self._versions.current
        assert servable is not None
        self._asked_versions(model_spec, [servable.version])
        return servable

    def spec_of(self, servable: Servable) -> Any:
        return model_pb2.ModelSpec(name=self._name, version={"value": servable.version})

    def _asked_versions(self, spec: Any, known: list[int]) -> list[int]:
        if not spec.name:
            raise Refusal("The request names no model.")
        if spec.name != self._name:
            message = f"There is no model {spec.name!r:.80}, only {self._name!r}."
            raise Refusal(message, Code.NOT_FOUND)
        if spec.version_label:
            raise Refusal("This server has no version labels.")
        if not spec.HasField("version"):
            return known
        if (version := spec.version.value) not in known:
            raise Refusal(f"There is no version {version}, only {known}.", Code.NOT_FOUND)
        return [version]


def _run(call: Call) -> Arrays:
    declared = call.servable.signature_defs[call.signature].inputs
    inputs = {name: tf.constant(call.inputs[name], declared[name].dtype) for name in declared}
    outputs = call.servable.signatures[call.signature](**inputs)
    return {name: np.asarray(outputs[name]) for name in call.outputs}
