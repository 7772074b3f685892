"""How the commands use GPUs and cores, and start TensorFlow quietly."""

import contextlib
import importlib.abc
import importlib.machinery
import os
import platform
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from elmo_cli.flags import Flags
from elmo_tf.engines.cores import fit_tensorflow_to_cores


def set_up_devices(flags: Flags) -> None:
    # TF32 keeps 10 of float32's 23 bits in each product, and is TensorFlow's default.
    tf32 = getattr(flags, "tf32", False)

    # These are variables so that they reach child processes: experiments, workers, TF-Serving.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if not tf32:
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    if platform.machine() in ("x86_64", "AMD64"):  # It is faster, but off without AVX-512.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    fit_tensorflow_to_cores()

    def set_up(tf: ModuleType) -> None:
        tf.config.experimental.enable_tensor_float_32_execution(tf32)
        if getattr(flags, "deterministic", False):
            tf.config.experimental.enable_op_determinism()

    _when_tensorflow_starts(set_up)


def _when_tensorflow_starts(set_up: Callable[[ModuleType], None]) -> None:
    """That is whenever a command first imports it. Many never do."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if "tensorflow" in sys.modules:
        set_up(sys.modules["tensorflow"])
        return

    class Loader(importlib.machinery.SourceFileLoader):
        def exec_module(self, tf: ModuleType) -> None:
            is_quiet = os.environ["TF_CPP_MIN_LOG_LEVEL"] != "0"
            with _without_stderr() if is_quiet else contextlib.nullcontext():
                super().exec_module(tf)
                tf.config.list_physical_devices()
            if is_quiet:
                tf.get_logger().setLevel("ERROR")
            set_up(tf)

    class Finder(importlib.abc.MetaPathFinder):
        def find_spec(self, name: str, *_: Any) -> Any:
            spec = importlib.machinery.PathFinder.find_spec(name) if name == "tensorflow" else None
            if spec and spec.origin:
                spec.loader = Loader(name, spec.origin)
            return spec

    sys.meta_path.insert(0, Finder())


@contextlib.contextmanager
def _without_stderr() -> Iterator[None]:
    """TensorFlow's native libraries write some lines before they read their log level."""
    stderr, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(nowhere)
