"""TensorFlow 1 Hub modules."""

import hashlib
import os
from pathlib import Path

from elmo_tf.loaders.export import BESIDE_GRAPH, SAVED_MODEL, holds_export
from elmo_tf.loaders.model_format import ModelFormat, Wanted
from elmo_tf.spec.stored_model import StoredModel

MARK = "tfhub_module.pb"


def in_hub_cache(url: str) -> Path | None:
    """Where tensorflow-hub has already unpacked this address. It is only ever read."""
    if hub := os.environ.get("TFHUB_CACHE_DIR"):
        name = hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()
        folder = Path(hub).expanduser() / name
        return folder if holds_export(folder) else None
    return None


def _read(folder: Path, source: object, wanted: Wanted) -> StoredModel:
    from elmo_tf.loaders.hub.module import read_hub_module  # It imports TensorFlow.

    return read_hub_module(folder, source, wanted.shapes_only)


FORMAT = ModelFormat("a Hub module", _read, (MARK,), (SAVED_MODEL, *BESIDE_GRAPH))
