"""One digest of all that a model's vectors depend on, to tell whether stored ones are its own."""

import hashlib
import json

import numpy as np
from pydantic_core import to_json

from elmo_tf.spec.arrays import MIX
from elmo_tf.spec.stored_model import StoredModel


def model_hash(model: StoredModel, precision: str, with_mix: bool = False) -> "hashlib._Hash":
    """The same wherever the model is stored. Files hold it, so the bytes hashed must not change.

    The layers do not depend on the mix, so their cache stays valid while one is trained.
    """
    digest = hashlib.sha256(f"{precision} ".encode() + to_json(model.architecture.as_options()))
    for name in sorted(model.arrays):  # The start state is among them.
        if not name.startswith("softmax/") and (with_mix or name not in MIX):
            digest.update(np.ascontiguousarray(model.arrays[name]).data)
    if model.architecture.encoder.reads_words:
        digest.update(json.dumps(model.table_words).encode())
    if model.encoder_data:
        digest.update(model.encoder_data.to_json())
    if with_mix and model.mix_layer_norm:
        digest.update(b"layer norm")
    return digest
