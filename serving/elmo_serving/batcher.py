"""Merges concurrent calls. One sentence costs nearly as much as many: both read all the weights."""

import threading
import time

import grpc
import numpy as np
import tensorflow as tf

from elmo_serving.limits import MAX_POSITIONS, MAX_ROWS, MAX_WAITING_REQUESTS
from elmo_serving.validation import Call, Refusal

# Waiting for more calls may take this share of the last batch's time, up to a limit.
GATHER_SHARE, MAX_GATHER_SECONDS = 0.25, 0.15
_PER_ROW_OUTPUTS = "default", "sequence_len", "truncated", "label", "probability"


class Batcher:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[Call] = []
        self._running = 0
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="batcher", daemon=True)
        self._thread.start()

    def submit(self, call: Call) -> None:
        """The outputs arrive in `call.result`."""
        with self._changed:
            self._waiting = [other for other in self._waiting if not other.result.cancelled()]
            if len(self._waiting) + self._running >= MAX_WAITING_REQUESTS:
                raise Refusal("The queue is full. Try again later.", grpc.StatusCode.UNAVAILABLE)
            self._waiting.append(call)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _work(self) -> None:
        patience = 0.0
        while batch := self._next_batch(patience):
            start = time.monotonic()
            _answer([call for call in batch if call.result.set_running_or_notify_cancel()])
            patience = min(MAX_GATHER_SECONDS, GATHER_SHARE * (time.monotonic() - start))
            del batch  # It would keep a replaced version in memory.

    def _next_batch(self, patience: float) -> list[Call]:
        with self._changed:
            # Callers who were just answered are likely to call again; a lone caller never waits.
            expected, self._running = self._running + len(self._waiting), 0
            self._changed.wait_for(lambda: self._waiting or self._closed)
            self._changed.wait_for(lambda: len(self._waiting) >= expected, patience)
            batch: list[Call] = []
            for call in self._waiting:
                if not batch or _fits(call, batch):
                    batch.append(call)
            self._waiting = [call for call in self._waiting if call not in batch]
            self._running = len(batch)
            return batch


def _fits(call: Call, batch: list[Call]) -> bool:
    if (call.servable, call.signature) != (batch[0].servable, batch[0].signature):
        return False
    rows = sum(other.rows for other in (call, *batch))
    width = max(other.width for other in (call, *batch))
    return rows <= MAX_ROWS and rows * width <= MAX_POSITIONS


def _answer(batch: list[Call]) -> None:
    try:
        results = _run(batch) if batch else []
    except Exception as error:
        if len(batch) == 1:
            batch[0].result.set_exception(error)
        else:
            for call in batch:  # Alone, so that only the one at fault fails.
                _answer([call])
    else:
        for call, result in zip(batch, results, strict=True):
            call.result.set_result(result)


def _run(batch: list[Call]) -> list[dict[str, np.ndarray]]:
    width = max(call.width for call in batch)
    inputs = {
        name: tf.constant(np.concatenate([_aligned(call, name, width) for call in batch]))
        for name in batch[0].inputs
    }
    function = batch[0].servable.signatures[batch[0].signature]
    outputs = {name: np.asarray(tensor) for name, tensor in function(**inputs).items()}
    results, start = [], 0
    for call in batch:
        own = {name: array[start : start + call.rows] for name, array in outputs.items()}
        if "sequence_len" in call.inputs:
            own["truncated"] = own["sequence_len"] != call.inputs["sequence_len"]
        results.append(
            {n: own[n] if n in _PER_ROW_OUTPUTS else own[n][:, : call.width] for n in call.outputs}
        )
        start += call.rows
    return results


def _aligned(call: Call, name: str, width: int) -> np.ndarray:
    """An input as it goes into a batch of that width."""
    array = call.inputs[name]
    if name == "sequence_len":
        return np.minimum(array, call.width)  # More would reach into the padding.
    if name == "tokens":
        padding = np.full((call.rows, width - call.width), b"", object)
        return np.concatenate([array[:, : call.width], padding], axis=1)
    return array
