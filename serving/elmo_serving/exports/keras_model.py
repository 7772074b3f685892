"""Exports a user's Keras model that holds `Elmo`, through Keras's own export."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from elmo_serving.exports.manifests import KerasManifest
from elmo_serving.exports.publishing import new_version, write_warmup
from elmo_serving.exports.signatures import check_rows_are_independent
from elmo_tf.errors import ElmoWarning, ModelError
from elmo_tf.loaders.keras_weights import elmo_layers, layers_within
from elmo_tf.text.graph_tokenizers import split_in_graph
from elmo_tf.text.tokenizers import Tokenizer

SIGNATURE = "serving_default"
_SAMPLE = ["The", "bank", "rose", "."]


def export_keras_model(model: keras.Model, base: Path, max_tokens: int | None) -> Path:
    layers = elmo_layers(model)
    if not layers:
        raise ModelError(f"The model {model.name} holds no Elmo layer. Use model.export() for it.")
    for layer in layers:
        check_rows_are_independent(*layer.mixes)
    tokenizer = layers[0].tokenizer
    serve, specs = _serving_function(model, tokenizer, max_tokens)
    alone = {spec.name: _sample(spec, [2]) for spec in specs}
    beside_longer = {spec.name: _sample(spec, [2, 4]) for spec in specs}

    def write(folder: Path) -> None:
        archive = keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint(SIGNATURE, serve)
        archive.write_out(str(folder), verbose=False)
        KerasManifest(tokenizer=tokenizer, max_tokens=max_tokens, mergeable=mergeable).write(folder)
        write_warmup({SIGNATURE: beside_longer}, folder)

    with _without_cudnn(model), warnings.catch_warnings():
        # Keras said so when the model was built, and `_check_outputs` finds whether it matters.
        warnings.filterwarnings("ignore", "Layer .* was passed an input with a mask")
        mergeable = _check_outputs(serve, alone, beside_longer, model.name)
        return new_version(base, write, max_tokens)


@contextlib.contextmanager
def _without_cudnn(model: keras.Model) -> Iterator[None]:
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


def _serving_function(
    model: keras.Model, tokenizer: Tokenizer, max_tokens: int | None
) -> tuple[Any, list[tf.TensorSpec]]:
    """The model in inference mode, from dense inputs by name to outputs by name."""
    declared = _declared_inputs(model)
    inputs = keras.tree.flatten(declared)
    names = [one.name for one in inputs]
    if isinstance(declared, dict):  # Its keys are what the model is called with.
        names = list(_flat(declared))
    specs = [
        tf.TensorSpec((None, *one.shape[1:]), one.dtype, name)
        for one, name in zip(inputs, names, strict=True)
    ]

    def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        fed = [_cut(tensor, tokenizer, max_tokens) if max_tokens else tensor for tensor in tensors]
        fed = [
            tf.RaggedTensor.from_tensor(tensor, padding="") if one.ragged else tensor
            for one, tensor in zip(inputs, fed, strict=True)
        ]
        outputs = model(keras.tree.pack_sequence_as(declared, fed), training=False)
        if not isinstance(outputs, dict):  # Named as Keras's own export names them.
            outputs = {f"output_{n}": one for n, one in enumerate(keras.tree.flatten(outputs))}
        return {name: _plain(output) for name, output in _flat(outputs).items()}

    return tf.function(serve, input_signature=specs, autograph=False), specs


def _declared_inputs(model: keras.Model) -> Any:
    try:
        return model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    except AttributeError:  # A subclass of Model declares none.
        return keras.Input((), dtype="string", name="text")


def _cut(tensor: tf.Tensor, tokenizer: Tokenizer, max_tokens: int) -> tf.Tensor:
    """Shortens the rows of an input of sentences, tokens or character ids."""
    if tensor.shape.rank > 1 and tensor.shape[1] is None:
        return tensor[:, :max_tokens]
    if tensor.dtype != tf.string or tuple(tensor.shape[1:]) not in ((), (1,)):
        return tensor
    text = tf.reshape(tensor, [-1])
    tokens = split_in_graph(text, tokenizer)
    beginning = tf.strings.reduce_join(tokens[:, :max_tokens], axis=1, separator=" ")
    text = tf.where(tokens.row_lengths() > max_tokens, beginning, text)
    return text if tensor.shape.rank == 1 else text[:, None]


def _flat(outputs: dict[str, Any]) -> dict[str, Any]:
    """A signature's outputs cannot nest, so `{"a": [x, y]}` becomes `a_0` and `a_1`."""
    return {"_".join(map(str, path)): one for path, one in keras.tree.flatten_with_path(outputs)}


def _plain(output: Any) -> tf.Tensor:
    """As TF-Serving can batch it and write it as JSON."""
    output = output.to_tensor() if isinstance(output, tf.RaggedTensor) else output
    return tf.cast(output, tf.float32) if output.dtype in (tf.float16, tf.bfloat16) else output


def _sample(spec: tf.TensorSpec, lengths: list[int]) -> np.ndarray:
    """Rows for an input, with that many tokens each."""
    shape = [len(lengths), *(size or max(lengths) for size in spec.shape[1:])]
    if spec.dtype != tf.string:
        return np.zeros(shape, spec.dtype.as_numpy_dtype)
    if tuple(spec.shape[1:]) in ((), (1,)):
        return np.array([" ".join(_SAMPLE[:length]) for length in lengths], object).reshape(shape)
    rows = np.full(shape, "", object)
    for row, length in zip(rows, lengths, strict=True):
        for position, token in enumerate(_SAMPLE[: min(length, len(row))]):
            row[position] = token
    return rows


def _check_outputs(serve: Any, alone: dict, beside_longer: dict, name: str) -> bool:
    """Tries the model, and says whether a server may merge callers' rows with no harm."""
    try:
        single, pair = (serve(*map(tf.constant, rows.values())) for rows in (alone, beside_longer))
    except Exception as error:  # The user's own code can raise anything.
        lines = str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").strip().splitlines()
        raise ModelError(
            f"The model {name} fails on sample inputs for {list(alone)}: {' '.join(lines):.300} "
            "If it takes other inputs, build it from keras.Input, so that it declares them."
        ) from error
    for key in single:
        if (single[key].shape[:1], pair[key].shape[:1]) != ([1], [2]):
            raise ModelError(
                f"The output {key} of {name} has no row for each input, and TF-Serving needs one "
                "to batch requests. Give it the batch as its first axis."
            )

    specs = serve.input_signature
    if any(None in spec.shape.as_list()[1:] for spec in specs):
        warnings.warn(
            f"TF-Serving pads a merged batch with each request's first value, which {name} would "
            "read as more tokens. Call it with elmo_serving.Client, which prevents that, or give "
            "it an input of whole sentences.",
            ElmoWarning,
            stacklevel=4,
        )
        return False
    if changed := [key for key in single if not _starts_alike(single[key], pair[key])]:
        warnings.warn(
            f"The output {changed[0]} of {name} changes with a batch's padding, so on TF-Serving "
            "it will depend on other callers' requests. Hand Elmo's mask to each layer that pools "
            "or recurs.",
            ElmoWarning,
            stacklevel=4,
        )
    return not changed and all(single[key].shape[1:] == pair[key].shape[1:] for key in single)


def _starts_alike(single: tf.Tensor, pair: tf.Tensor) -> bool:
    first = pair[tuple(map(slice, single.shape))]
    if single.dtype.is_floating:
        return np.allclose(single, first, rtol=1e-3, atol=1e-4, equal_nan=True)
    return np.array_equal(single, first)
