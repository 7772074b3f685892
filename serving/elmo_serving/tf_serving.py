"""Stock TF-Serving's command line. Its own batching stays off: one bad request can crash that."""

import importlib.resources
from pathlib import Path


def shared_flags(configs: object) -> list[str]:
    """Those of every deployment, given the folder of configs. The Dockerfile has these."""
    return [
        f"--monitoring_config_file={configs}/monitoring.config",
        # A request holds a thread while it waits in a batch, and the default is four for each core.
        "--grpc_max_threads=256",
        "--rest_api_num_threads=256",
        "--rest_api_timeout_in_ms=120000",  # The default is 30 s, the wait in a queue included.
    ]


def arguments(base: Path, model_name: str, port: int, rest_port: int | None = None) -> list[str]:
    return [
        f"--port={port}",
        *([f"--rest_api_port={rest_port}"] if rest_port else []),
        f"--model_name={model_name}",
        f"--model_base_path={base.resolve()}",
        "--max_num_load_retries=0",  # Or it would try a damaged export for five minutes.
        *shared_flags(importlib.resources.files("elmo_serving.config")),
    ]
