"""The versions in a base folder: which one is served, and what became of the others."""

import functools
import gc
import logging
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2
from tensorflow_serving.apis.get_model_status_pb2 import ModelVersionStatus as Status

from elmo_serving.exports.earlier import import_ops_of
from elmo_serving.exports.manifests import nothing_to_serve, read_facts
from elmo_serving.exports.publishing import WARMUP, read_signature_defs
from elmo_tf.loaders.export import SAVED_MODEL
from elmo_tf.text.graph_tokenizers import split_in_graph, split_with_byte_offsets
from elmo_tf.text.tokenizers import Tokenizer

log = logging.getLogger("elmo_serving")


class Servable:
    """One version, loaded and warmed up."""

    def __init__(self, version: int, folder: Path) -> None:
        self.version = version
        self._tokenizer, self._raw_tokenizer, self.max_tokens, self.mergeable = read_facts(folder)
        self.signature_defs = read_signature_defs(folder)
        self.is_keras_model = "tokens" not in self.signature_defs
        import_ops_of((folder / SAVED_MODEL).read_bytes())
        self._loaded = tf.saved_model.load(str(folder))
        self.signatures = self._loaded.signatures
        for record in tf.data.TFRecordDataset(str(folder / WARMUP)).as_numpy_iterator():
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            name = request.model_spec.signature_name
            if self.signature_that_runs(name) == name:
                inputs = {key: tf.constant(tf.make_ndarray(t)) for key, t in request.inputs.items()}
                self.signatures[name](**inputs)

    def signature_that_runs(self, asked: str) -> str:
        """The server tokenises text to measure it, and the graph need not do so again."""
        is_text = not self.is_keras_model and "text" in self.signature_defs[asked].inputs
        return "tokens" if is_text else asked

    def tokenize(self, signature: str, text: np.ndarray) -> dict[str, tf.RaggedTensor]:
        """What that signature's graph would make of the text before it calls `tokens`."""
        raw_text = signature == "raw_text"
        split = _splitter(self._raw_tokenizer if raw_text else self._tokenizer, raw_text)
        return split(tf.constant(text, tf.string))


@functools.cache
def _splitter(tokenizer: Tokenizer, raw_text: bool) -> Callable[..., dict[str, tf.RaggedTensor]]:
    def split(text: tf.Tensor) -> dict[str, tf.RaggedTensor]:
        if not raw_text:
            return {"tokens": split_in_graph(text, tokenizer)}
        tokens, starts, ends = split_with_byte_offsets(text, tokenizer)
        return {"tokens": tokens, "token_starts": starts, "token_ends": ends}

    return tf.function(split, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)


class Versions:
    """Serves the highest version that loads. Requests under way keep the one that they began on."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self._failed: dict[int, list] = {}  # Tried again once their files change.
        self.current: Servable | None = None
        self.statuses: dict[int, Status] = {}
        self.poll()
        if self.current is None:
            errors = [status.status.error_message for status in self.statuses.values()]
            raise nothing_to_serve(base, " ".join(errors[:1]))

    def poll(self) -> None:
        try:
            folders = {int(p.name): p for p in self._base.iterdir() if p.name.isdecimal()}
        except OSError:
            return  # What is loaded goes on serving.
        for version in sorted((v for v in folders if v < 2**63), reverse=True):
            if self.current and version == self.current.version:
                return
            files = _file_states(folders[version])
            if self._failed.get(version) != files and self._load(version, folders[version]):
                gc.collect()  # A loaded graph is full of cycles.
                return
            self._failed[version] = files

    def _load(self, version: int, folder: Path) -> bool:
        self._set_status(version, Status.LOADING)
        try:
            servable = Servable(version, folder)
        except Exception as error:  # A damaged folder can raise nearly anything.
            reason = (str(error).strip() or type(error).__name__).splitlines()[0]
            self._set_status(version, Status.END, reason)
            log.warning("Version %d does not load: %s", version, reason)
            return False
        previous, self.current = self.current, servable
        self._set_status(version, Status.AVAILABLE)
        if previous:
            self._set_status(previous.version, Status.END)
            log.info("Now serving version %d", version)
        return True

    def _set_status(self, version: int, state: int, error: str = "") -> None:
        outcome = {"error_code": "UNKNOWN" if error else "OK", "error_message": error}
        # A new dict, as other threads may be reading the old one.
        self.statuses = self.statuses | {
            version: Status(version=version, state=state, status=outcome)
        }


def _file_states(folder: Path) -> list[tuple[Path, int, float]]:
    try:
        return sorted((p, os.path.getsize(p), os.path.getmtime(p)) for p in folder.rglob("*"))
    except OSError:
        return []
