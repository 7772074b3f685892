"""Stock TF-Serving's command line, and its bounds. Both follow from config/batching.config."""

import importlib.resources
import math
import re
import shutil
from pathlib import Path
from typing import Any

from elmo_serving.limits import MAX_REPLY_BYTES
from elmo_tf.errors import InputError

SETTINGS = importlib.resources.files("elmo_serving.config")
_BATCHING = (SETTINGS / "batching.config").read_text()
# tensorflow-serving-api does not ship this file's message, so protobuf cannot parse it.
_NUMBERS = {name: int(n) for name, n in re.findall(r"(?m)^(\w+) { value: (\d+) }", _BATCHING)}

MAX_BATCH_SIZE = _NUMBERS["max_batch_size"]
BATCH_THREADS = _NUMBERS["num_batch_threads"]
# A request holds a thread while it waits in a batch, and by default there are only four for each
# core. This many let one-row requests fill every batch that can run.
REQUEST_THREADS = MAX_BATCH_SIZE * BATCH_THREADS
_BYTES_PER_ROW_FRAMING = 64  # A reply's names and shapes, spread over a full batch's rows.


def find_binary() -> str:
    binary = shutil.which("tensorflow_model_server")
    if binary is None:
        raise InputError(
            "tensorflow_model_server is not on the PATH. Install TF-Serving, use its Docker image, "
            "or leave out --engine."
        )
    return binary


def tuning_flags(settings: object) -> list[str]:
    """The flags of every deployment, given the folder of configs. The Dockerfile has these."""
    return [
        "--enable_batching=true",
        f"--batching_parameters_file={settings}/batching.config",
        f"--monitoring_config_file={settings}/monitoring.config",
        f"--grpc_max_threads={REQUEST_THREADS}",
        f"--rest_api_num_threads={REQUEST_THREADS}",
    ]


def arguments(base: Path, model_name: str, port: int, rest_port: int | None = None) -> list[str]:
    return [
        f"--port={port}",
        *([f"--rest_api_port={rest_port}"] if rest_port else []),
        f"--model_name={model_name}",
        f"--model_base_path={base.resolve()}",
        *tuning_flags(SETTINGS),
    ]


def max_tokens_that_fit(signature: Any) -> float:
    """The longest row at which a full batch of a SignatureDef's outputs fits in one reply.

    TF-Serving pads a merged batch to its longest row, and each caller gets its rows at that length.
    """
    bytes_per_token, bytes_per_row = 0, _BYTES_PER_ROW_FRAMING
    for output in signature.outputs.values():
        sizes = [dim.size for dim in output.tensor_shape.dim[1:]]
        size = 4 * math.prod(size for size in sizes if size >= 0)  # As float32.
        if -1 in sizes:
            bytes_per_token += size
        else:
            bytes_per_row += size
    room = MAX_REPLY_BYTES // MAX_BATCH_SIZE - bytes_per_row
    return room // bytes_per_token if bytes_per_token else math.inf
