"""What all the shards of a folder share, and how the first format's record of it is upgraded."""

import hashlib
import json
from typing import Any

import numpy as np

from elmo_tf.errors import InputError
from elmo_tf.files.json_files import check_version
from elmo_tf.integrations import storage
from elmo_tf.spec.stored_model import StoredModel

FORMAT_VERSION = 2  # In version 1, `model` leaves out the dictionaries.

ShardSettings = dict[str, Any]


def read_settings(path: str) -> ShardSettings:
    try:
        settings = dict(json.loads(storage.read_bytes(path)))
    except (ValueError, TypeError):
        settings = {}
    if not {"format_version", "model", "tokenizer"} <= settings.keys():
        raise InputError(f"{path} is damaged, or is not a pipeline's. Choose a new folder.")
    check_version(settings["format_version"], FORMAT_VERSION, path)
    return settings


def upgraded(settings: ShardSettings, model: StoredModel, digest: str) -> ShardSettings:
    """`digest` is that of `model`. It replaces the earlier kind, if that is this model's too."""
    if settings.get("format_version") != 1:
        return settings
    is_same = settings["model"] == _digest_in_version_1(model)
    return settings | {"model": digest if is_same else settings["model"], "begun_in_version": 1}


def default_tokenizer(settings: ShardSettings, model: StoredModel) -> str:
    """Under version 1, a model that has `auto` had `whitespace`. Such a folder keeps that."""
    then_and_now = settings.get("begun_in_version"), settings.get("tokenizer"), model.tokenizer
    return "whitespace" if then_and_now == (1, "whitespace", "auto") else model.tokenizer


def _digest_in_version_1(model: StoredModel) -> str:
    facts = model.architecture.as_options(), model.table_words, model.mix_layer_norm
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name in sorted(model.arrays):
        if not name.startswith("softmax/"):
            digest.update(np.ascontiguousarray(model.arrays[name]).data)
    return digest.hexdigest()[:16]
