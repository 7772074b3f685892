"""The engines, the number formats that each can run in, and what "auto" chooses."""

import ctypes
import functools
import os
import timeit
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from elmo_tf.engines.cores import fit_tensorflow_to_cores
from elmo_tf.engines.engine import Engine
from elmo_tf.engines.onnx import check_known, unknown_parts
from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.forks import tensorflow_can_run
from elmo_tf.spec.stored_model import Model, StoredModel

ENGINES = {"tensorflow": ("float32", "bfloat16"), "onnx": ("float32", "int8")}
PRECISIONS = "float32", "bfloat16", "int8"


def checked_precision(precision: str, known: tuple[str, ...] = PRECISIONS) -> str:
    if precision not in known:
        raise InputError(f"precision must be one of {', '.join(known)}, not {precision!r}.")
    return precision


def checked_engine(engine: str | None, precision: str) -> str:
    able = [name for name, known in ENGINES.items() if checked_precision(precision) in known]
    if engine in (None, "auto", *able):
        return engine or "auto"
    if engine not in list(ENGINES):
        raise InputError(f"engine must be auto, {' or '.join(ENGINES)}, not {engine!r}.")
    raise InputError(
        f"The engine {engine} runs in {' or '.join(ENGINES[engine])}, not in {precision}. Leave "
        f"out the engine, or choose {able[0]}."
    )


class Choice(NamedTuple):
    engine: str
    reason: str


def choose_engine(model: Model, engine: str, precision: str) -> Choice:
    if engine != "auto":
        return Choice(engine, "it was asked for")
    if precision != "float32":
        return Choice(_engine_with(precision), f"only it has {precision}")
    if not isinstance(model, StoredModel):
        return Choice("tensorflow", "the model has layers of your own")
    if parts := unknown_parts(model.architecture):
        return Choice("tensorflow", f"the model's {parts[0]} has no ONNX form")
    if not _may_have_a_gpu():
        return Choice("onnx", "it is the faster on a CPU, and there is no GPU")
    if not tensorflow_can_run():
        return Choice("onnx", "TensorFlow cannot run in this forked process")
    if not _visible_gpus():
        return Choice("onnx", "it is the faster on a CPU, and TensorFlow finds no GPU")
    return Choice("tensorflow", "there is a GPU")


def _engine_with(precision: str) -> str:
    return next(name for name, known in ENGINES.items() if precision in known)


def _may_have_a_gpu() -> bool:
    """Without importing TensorFlow, which finds none unless NVIDIA's driver loads."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _visible_gpus() -> list[Any]:
    import tensorflow as tf

    return tf.config.get_visible_devices("GPU")


def check_can_run(model: Model, engine: str, precision: str) -> None:
    if not isinstance(model, StoredModel):
        if engine == "onnx" or precision != "float32":
            raise InputError(
                "A layer of your own runs as it was made. Leave out precision and engine."
            )
        return
    _ = model.table_words  # Fails now if they are missing.
    if engine == "onnx" or precision == "int8":
        check_known(model.architecture)


def start_engine(model: Any, engine: str, precision: str) -> Engine:
    """An engine is imported only here, as each takes long to."""
    if engine == "tensorflow":
        fit_tensorflow_to_cores()
    warn_if_slower(precision)
    if engine == "onnx":
        from elmo_tf.engines.onnx.engine import OnnxEngine

        return OnnxEngine(model, precision)
    from elmo_tf.engines.tensorflow.engine import tensorflow_engine

    return tensorflow_engine(model, precision)


def warn_if_slower(precision: str) -> None:
    if precision != "float32" and (device := _device_that_is_slower(precision)):
        warnings.warn(
            f"This {device} runs {precision} slower than float32, which is also more exact.",
            ElmoWarning,
            stacklevel=5,
        )


def _device_that_is_slower(precision: str) -> str | None:
    engine = _engine_with(precision)
    if engine == "tensorflow" and (gpu := _gpu_in_use()) is not None:
        # Timing a small product there would time its launch. bfloat16 came with Ampere, 8.0.
        return "GPU" if gpu.get("compute_capability", (8, 0)) < (8, 0) else None
    # Measured, since it depends on the processor's instructions and on oneDNN being on.
    is_slower = _product_seconds(engine, precision) > _product_seconds(engine, "float32")
    return "machine" if is_slower else None


def _gpu_in_use() -> dict | None:
    """TensorFlow's details of the first GPU, unless ops run on the CPU here."""
    import tensorflow as tf

    if "GPU" not in tf.add(1.0, 1.0).device:
        return None
    return tf.config.experimental.get_device_details(_visible_gpus()[0])


@functools.cache
def _product_seconds(engine: str, precision: str) -> float:
    inputs, kernel = np.ones((256, 512), np.float32), np.ones((512, 2048), np.float32)
    product = _onnx_product if engine == "onnx" else _tensorflow_product
    return min(timeit.repeat(product(inputs, kernel, precision), number=1, repeat=8))


def _tensorflow_product(inputs: np.ndarray, kernel: np.ndarray, precision: str) -> Callable:
    import tensorflow as tf

    left, right = tf.cast(inputs, precision), tf.cast(kernel, precision)
    return lambda: float((left @ right)[0, 0])


def _onnx_product(inputs: np.ndarray, kernel: np.ndarray, precision: str) -> Callable:
    from elmo_tf.engines.onnx.sessions import product_session

    return functools.partial(product_session(kernel, precision).run, None, {"inputs": inputs})
