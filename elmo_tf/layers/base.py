"""What all our layers ask of Keras: TensorFlow's backend, and the workarounds for text."""

from typing import Any

import keras

from elmo_tf.errors import ModelError
from elmo_tf.layers.keras_workarounds import (
    let_fit_take_distributed_strings,
    let_subclasses_export_on_strings,
    let_subclasses_load_on_strings,
    let_time_distributed_fold,
    shape_if_sequential_asks,
)


def require_tensorflow() -> None:
    if (backend := keras.backend.backend()) != "tensorflow":
        raise ModelError(
            f"ELMo's layers need Keras's TensorFlow backend, not {backend}. Set the environment "
            "variable KERAS_BACKEND=tensorflow before Keras is imported."
        )


class Layer(keras.layers.Layer):
    def __init__(self, **kwargs: Any) -> None:
        require_tensorflow()
        super().__init__(**kwargs)
        let_fit_take_distributed_strings()
        let_subclasses_load_on_strings(_holds_ours)
        let_subclasses_export_on_strings(_reads_text)
        let_time_distributed_fold(_holds_ours)

    def dtype_of_input(self, shape: tuple[int | None, ...]) -> str | None:
        """What an input of this shape holds, if that is not floats."""
        return None

    @property
    def compute_dtype(self) -> str:
        shape = shape_if_sequential_asks()
        return (shape and self.dtype_of_input(shape)) or super().compute_dtype


def _holds_ours(layer: keras.layers.Layer) -> bool:
    return any(isinstance(inner, Layer) for inner in layers_within(layer))


def _reads_text(model: keras.Model, shape: tuple[int | None, ...]) -> bool:
    ours = (inner for inner in layers_within(model) if isinstance(inner, Layer))
    return len(shape) < 3 and any(inner.dtype_of_input(shape) == "string" for inner in ours)


def layers_within(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """It and those in it, parents first. Only a model lists its layers: this reads attributes."""
    found: dict[int, keras.layers.Layer] = {}
    waiting = [layer]
    while waiting:
        item = waiting.pop()
        if isinstance(item, keras.layers.Layer) and id(item) not in found:
            found[id(item)] = item
            for value in vars(item).values():
                values = value.values() if isinstance(value, dict) else [value]
                waiting += value if isinstance(value, list | tuple) else values
    return list(found.values())
