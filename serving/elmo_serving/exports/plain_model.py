"""A user's Keras model of any style, as a function of dense tensors by name."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from elmo_tf.errors import ModelError
from elmo_tf.layers.base import layers_within

# Every tokenizer finds two tokens in the first. A model that changes its text before Elmo splits it
# is likely to find other tokens in the second.
SAMPLES = ["a b"], ["a b", "Lee's bank, (I hear) rose!"]


class PlainModel:
    """The model in inference mode. Its `specs` are its inputs, with any number of rows."""

    def __init__(self, model: keras.Model) -> None:
        self._model, self._declared = model, _declared_inputs(model)
        self._inputs = keras.tree.flatten(self._declared)
        names = [one.name for one in self._inputs]
        if isinstance(self._declared, dict):  # Its keys are what the model is called with.
            names = list(_flat(self._declared))
        self.specs = [
            tf.TensorSpec((None, *one.shape[1:]), one.dtype, name)
            for one, name in zip(self._inputs, names, strict=True)
        ]

    def __call__(self, tensors: list[tf.Tensor]) -> dict[str, tf.Tensor]:
        fed = [
            tf.RaggedTensor.from_tensor(tensor, padding="") if one.ragged else tensor
            for one, tensor in zip(self._inputs, tensors, strict=True)
        ]
        outputs = self._model(keras.tree.pack_sequence_as(self._declared, fed), training=False)
        if not isinstance(outputs, dict):  # Named as Keras's own export names them.
            outputs = {f"output_{n}": one for n, one in enumerate(keras.tree.flatten(outputs))}
        return {name: _dense(output) for name, output in _flat(outputs).items()}

    def try_outputs(self) -> dict[str, bool]:
        """Runs the samples, and says of each output whether its second axis is that of tokens."""
        name = self._model.name
        try:
            one, two = (self([sample(spec, texts) for spec in self.specs]) for texts in SAMPLES)
        except Exception as error:  # The user's own code can raise anything.
            lines = str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").strip().splitlines()
            raise ModelError(
                f"The model {name} fails on sample inputs for {[s.name for s in self.specs]}: "
                f"{' '.join(lines):.300} If it takes other inputs, declare them with keras.Input, "
                "and export keras.Model(inputs, model(inputs))."
            ) from error
        for key in one:
            if (one[key].shape[:1], two[key].shape[:1]) != ([1], [2]):
                raise ModelError(
                    f"The output {key} of {name} has no row for each input, and a server's reply "
                    "needs one. Give it the batch as its first axis."
                )
        return {key: one[key].shape[1:2] == [2] != two[key].shape[1:2] for key in one}


def _declared_inputs(model: keras.Model) -> Any:
    """A `keras.Input`, or a list or a dict of them."""
    if inputs := getattr(model, "inputs", None):
        if not isinstance(model, keras.Sequential):
            return model.input
        # Without an Input, it has made one with the sizes of its first batch.
        is_made = inputs[0].shape[0] is not None and inputs[0].dtype in ("string", "int32")
        return _like(inputs[0].shape) if is_made else inputs[0]
    # A subclass declares none, but Keras notes the shapes that it was built on.
    shapes = (model.get_build_config() or {}).get("input_shape") or (None,)
    if isinstance(shapes, dict):
        return {name: _like(shape, name) for name, shape in shapes.items()}
    if isinstance(shapes[0], list | tuple):
        return [_like(shape, f"input_{number}") for number, shape in enumerate(shapes)]
    return _like(shapes)


def _like(shape: Any, name: str | None = None) -> Any:
    """The input of `Elmo` that has such a shape."""
    if name == "sequence_len":
        return keras.Input((), dtype="int32", name=name)
    if len(shape) > 2:
        return keras.Input((None, *shape[2:]), dtype="int32", name=name or "character_ids")
    if tuple(shape[1:]) in ((), (1,)):
        return keras.Input(shape[1:], dtype="string", name=name or "text")
    return keras.Input((None,), dtype="string", name=name or "tokens")


def is_sentences(spec: Any) -> bool:
    return spec.dtype == tf.string and tuple(spec.shape[1:]) in ((), (1,))


def sample(spec: tf.TensorSpec, texts: list[str]) -> tf.Tensor:
    rows = [text.split() for text in texts]
    shape = [len(rows), *(size or max(map(len, rows)) for size in spec.shape[1:])]
    if is_sentences(spec):
        return tf.constant(texts, shape=shape)
    if spec.dtype != tf.string:
        return tf.zeros(shape, spec.dtype)
    return tf.constant([np.resize(np.array(row, object), shape[1:]).tolist() for row in rows])


def _flat(outputs: dict[str, Any]) -> dict[str, Any]:
    """A signature's outputs cannot nest, so `{"a": [x, y]}` becomes `a_0` and `a_1`."""
    return {"_".join(map(str, path)): one for path, one in keras.tree.flatten_with_path(outputs)}


def _dense(output: Any) -> tf.Tensor:
    output = output.to_tensor() if isinstance(output, tf.RaggedTensor) else output
    return tf.cast(output, tf.float32) if output.dtype in (tf.float16, tf.bfloat16) else output


@contextlib.contextmanager
def without_cudnn(model: keras.Model) -> Iterator[None]:
    """Beside a GPU, Keras would trace cuDNN's op, which needs one and fails on an empty row."""
    kinds = keras.layers.LSTM, keras.layers.GRU
    before = [(one, one.use_cudnn) for one in layers_within(model) if isinstance(one, kinds)]
    for layer, _ in before:
        layer.use_cudnn = False
    try:
        yield
    finally:
        for layer, setting in before:
            layer.use_cudnn = setting
