"""The command line that starts stock TF-Serving with this project's settings."""

import importlib.resources
import shutil
from pathlib import Path

from elmo_tf.errors import InputError


def find_binary() -> str:
    binary = shutil.which("tensorflow_model_server")
    if binary is None:
        raise InputError(
            "tensorflow_model_server is not on the PATH. Install TF-Serving, use its Docker image, "
            "or leave out --engine."
        )
    return binary


def arguments(base: Path, model_name: str, port: int) -> list[str]:
    settings = importlib.resources.files("elmo_serving.config")
    return [
        f"--port={port}",
        f"--model_name={model_name}",
        f"--model_base_path={base.resolve()}",
        "--enable_batching=true",
        f"--batching_parameters_file={settings / 'batching.config'}",
    ]
