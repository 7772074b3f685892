"""The biLM as ONNX graphs, written straight from a model's arrays. None of it needs TensorFlow."""

import os

from elmo_tf.errors import ModelError
from elmo_tf.spec.architecture import Architecture

# ONNX Runtime would otherwise report to its makers. It reads this as it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def unknown_parts(architecture: Architecture) -> list[str]:
    from elmo_tf.engines.onnx.encoders import ENCODERS
    from elmo_tf.engines.onnx.stacks import STACKS

    return sorted({architecture.encoder_key, architecture.stack_key}.difference(ENCODERS, STACKS))


def check_known(architecture: Architecture) -> None:
    for key in unknown_parts(architecture):
        raise ModelError(
            f"This model's {key} has no ONNX form. Run it on the engine tensorflow, in float32 or "
            "bfloat16."
        )
