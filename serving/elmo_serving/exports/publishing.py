"""What every export has: a numbered folder that appears whole, and a warm-up."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

from elmo_tf.errors import InputError
from elmo_tf.files.atomic import flush_to_disk, scratch_folder
from elmo_tf.loaders.export import SAVED_MODEL, newest_version

WARMUP = "assets.extra/tf_serving_warmup_requests"


def new_version(base: Path, write: Callable[[Path], None]) -> Path:
    """Has `write` make a SavedModel, and numbers it."""
    try:
        # A server picks up any folder named by a number at once, complete or not.
        with scratch_folder(base) as scratch:
            partial = scratch / "export"
            write(partial)
            flush_to_disk(partial)
            return _publish(partial, base)
    except (OSError, tf.errors.OpError) as error:
        raise InputError(
            f"Cannot export to {base}: {getattr(error, 'strerror', error)}."
        ) from error


def write_warmup(requests: Iterable[tuple[str, dict[str, Any], list[str]]], folder: Path) -> None:
    """Takes signatures, inputs and output filters. TensorFlow sets each up on its first use."""
    with tf.io.TFRecordWriter(str(folder / WARMUP)) as writer:
        for signature, inputs, outputs in requests:
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = signature
            request.output_filter.extend(outputs)
            for name, values in inputs.items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
            writer.write(log.SerializeToString())


def read_signature_defs(export: Path) -> dict[str, Any]:
    saved = saved_model_pb2.SavedModel.FromString((export / SAVED_MODEL).read_bytes())
    return {
        name: type(signature).FromString(signature.SerializeToString())  # Frees the graph.
        for name, signature in saved.meta_graphs[0].signature_def.items()
    }


def _publish(partial: Path, base: Path) -> Path:
    """Renaming onto a folder with files in it fails, so two exports at once get two versions."""
    number = int(newest_version(name.removesuffix(".tar.gz") for name in os.listdir(base)) or 0)
    while True:
        number += 1
        try:
            return partial.rename(base / str(number))
        except OSError:
            if not (base / str(number)).exists():
                raise
