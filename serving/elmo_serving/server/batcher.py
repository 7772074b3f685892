"""Merges concurrent calls. One sentence costs nearly as much as many: both use all the weights."""

import threading
import time
from typing import Any

import grpc
import numpy as np
import tensorflow as tf

from elmo_serving.limits import MAX_POSITIONS, MAX_ROWS, MAX_WAITING_REQUESTS
from elmo_serving.server.validation import Call, Refusal
from elmo_serving.tf_serving import MAX_BATCH_SIZE
from elmo_tf.spec.arrays import Arrays

# Waiting for more calls may take this share of the last batch's time, up to a limit.
GATHER_SHARE, MAX_GATHER_SECONDS = 0.25, 0.15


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
            self._changed.wait_for(lambda: self._all_have_come(expected), patience)
            batch: list[Call] = []
            for call in self._waiting:
                if not batch or _fits(call, batch):
                    batch.append(call)
            self._waiting = [call for call in self._waiting if call not in batch]
            self._running = len(batch)
            return batch

    def _all_have_come(self, expected: int) -> bool:
        rows = [call.rows for call in self._waiting]
        # A client cuts a large job into full requests. As one batch they share words and steps.
        is_part_of_a_job = rows[-1:] == [MAX_BATCH_SIZE]
        return sum(rows) >= MAX_ROWS or (len(rows) >= expected and not is_part_of_a_job)


def _fits(call: Call, batch: list[Call]) -> bool:
    if (call.servable, call.signature) != (batch[0].servable, batch[0].signature):
        return False
    if not call.servable.mergeable:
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


def _run(batch: list[Call]) -> list[Arrays]:
    servable = batch[0].servable
    signature = servable.signature_that_runs(batch[0].signature)
    width = max(call.width for call in batch)
    feeds = [call.inputs if servable.is_keras_model else _widened(call, width) for call in batch]
    inputs = {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}
    dtypes = {name: info.dtype for name, info in servable.signature_defs[signature].inputs.items()}
    outputs = servable.signatures[signature](
        **{name: tf.constant(array, dtypes[name]) for name, array in inputs.items()}
    )
    ends = np.cumsum([call.rows for call in batch])[:-1]
    parts = {name: np.split(np.asarray(tensor), ends) for name, tensor in outputs.items()}
    return [
        _as_if_alone(call, {name: rows[index] for name, rows in parts.items()})
        for index, call in enumerate(batch)
    ]


def _widened(call: Call, width: int) -> Arrays:
    """A call's tokens as they go into a batch of that width."""
    padding = np.full((call.rows, width - call.width), b"", object)
    return {
        "tokens": np.concatenate([call.inputs["tokens"][:, : call.width], padding], axis=1),
        "sequence_len": np.minimum(call.inputs["sequence_len"], call.width),  # Not into padding.
    }


def _as_if_alone(call: Call, outputs: Arrays) -> Arrays:
    """Undoes `_widened`, and adds what the tokenizer gave."""
    if call.servable.is_keras_model:
        return {name: outputs[name] for name in call.outputs}
    outputs["truncated"] = outputs["sequence_len"] != call.inputs["sequence_len"]
    outputs, declared = call.inputs | outputs, call.servable.signature_defs[call.signature].outputs
    return {
        name: outputs[name][:, : call.width] if _has_tokens_axis(declared[name]) else outputs[name]
        for name in call.outputs
    }


def _has_tokens_axis(output: Any) -> bool:
    return any(dim.size < 0 for dim in output.tensor_shape.dim[1:2])
