"""Exports a user's Keras model that holds `Elmo`, through Keras's own export.

Only the biLM's part of concurrent requests is merged. The user's layers see each request alone.
"""

import warnings
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from elmo_serving.exports import names
from elmo_serving.exports.checks import RowLimit, as_declared, traced
from elmo_serving.exports.keras_bilms import BiLMRuns
from elmo_serving.exports.manifests import KerasManifest
from elmo_serving.exports.plain_model import (
    SAMPLES,
    PlainModel,
    is_sentences,
    sample,
    without_cudnn,
)
from elmo_serving.exports.publishing import new_version, write_warmup
from elmo_serving.exports.signatures import Outputs, as_utf8, check_rows_are_independent
from elmo_tf.errors import ModelError
from elmo_tf.loaders.keras_weights import elmo_layers
from elmo_tf.text.graph_tokenizers import split_in_graph, split_with_offsets
from elmo_tf.text.tokenizers import Tokenizer


def export_keras_model(model: keras.Model, base: Path, limit: RowLimit) -> Path:
    layers = elmo_layers(model)
    if not layers:
        raise ModelError(f"The model {model.name} holds no Elmo layer. Use model.export() for it.")
    for layer in layers:
        check_rows_are_independent(*layer.mixes)
    tokenizer, runs = layers[0].tokenizer, BiLMRuns(model, limit)

    def write(folder: Path) -> None:
        archive = keras.export.ExportArchive()
        archive.track(model)
        for name, function in signatures.items():
            archive.add_endpoint(name, function)
        archive.write_out(str(folder), verbose=False)
        KerasManifest(tokenizer=tokenizer, max_tokens=limit.max_tokens).write(folder)
        *served, plain = signatures
        specs = signatures[plain].input_signature
        inputs = {spec.name: sample(spec, ["Yes"]).numpy() for spec in specs}
        # The client names the outputs that it wants: the model's own, or all.
        own = signatures[plain].get_concrete_function().structured_outputs
        requests = [(name, inputs, []) for name in served] + [(names.DEFAULT, inputs, list(own))]
        write_warmup(requests, folder)

    with without_cudnn(model), warnings.catch_warnings(), runs:  # Saving traces too.
        warnings.filterwarnings("ignore", "Layer .* was passed an input with a mask")
        signatures = _signatures(PlainModel(model), tokenizer, limit, runs)
        return new_version(base, write)


def _signatures(
    model: PlainModel, tokenizer: Tokenizer, limit: RowLimit, runs: BiLMRuns
) -> dict[str, Any]:
    specs, is_per_token = model.specs, model.try_outputs()
    if "truncated" in is_per_token:
        raise ModelError("An export's output `truncated` flags a cut row. Rename the model's own.")
    sample_lengths = split_in_graph(tf.constant(SAMPLES[1]), tokenizer).row_lengths().numpy()
    texts = [index for index, spec in enumerate(specs) if spec.dtype == tf.string]
    is_split_as_given = sample_lengths.tolist() in runs.lengths
    sentences = [index for index in texts if is_split_as_given and is_sentences(specs[index])]

    @traced(*specs)
    def plain(*tensors: tf.Tensor) -> Outputs:
        checked = [_limited(tensor, tokenizer, limit) for tensor in as_declared(tensors, specs)]
        fed, widths, cut = map(list, zip(*checked, strict=True))
        with runs.merging():
            outputs = model(_with_spare_row(fed, widths))
        for name, values in outputs.items():
            if is_per_token[name] and len(texts) == 1:
                values = values[:, : widths[texts[0]]]
            is_text = values.dtype == tf.string and not name.endswith("_bytes")  # Not in base 64.
            outputs[name] = (as_utf8(values) if is_text else values)[: tf.shape(fed[0])[0]]
        return outputs | ({"truncated": tf.reduce_any(cut, axis=0)} if limit.truncate else {})

    @traced(*specs)
    def with_tokens(*tensors: tf.Tensor) -> Outputs:
        outputs = plain(*tensors)
        for index in sentences:
            with tf.control_dependencies(tf.identity_n([*outputs.values()])):  # After the checks.
                text = tf.reshape(tensors[index], [-1])
            places = split_with_offsets(text, tokenizer, "UTF8_CHAR")
            rows = [ragged[:, : limit.max_tokens] for ragged in places]
            values = [*(r.to_tensor() for r in rows), tf.cast(rows[0].row_lengths(), tf.int32)]
            prefix = f"{specs[index].name}_" * (len(sentences) > 1)
            added = (prefix + key for key in ("tokens", "char_starts", "char_ends", "sequence_len"))
            outputs = dict(zip(added, values, strict=True)) | outputs
        return outputs

    signatures = {names.DEFAULT: with_tokens if sentences and any(is_per_token.values()) else plain}
    signatures |= {names.WITH_TOKENS: with_tokens} if sentences else {}
    return signatures | {names.of_tokenizer(tokenizer): plain}


def _limited(
    tensor: tf.Tensor, tokenizer: Tokenizer, limit: RowLimit
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The input once it is checked or cut, its width in tokens, and which of its rows were cut.

    Whether a row is too long is left to the biLM, as a string may be meant for another layer.
    """
    rows, longest = tf.shape(tensor)[0], limit.max_tokens
    cut = tf.zeros([rows], tf.bool)
    if is_sentences(tensor):
        text = limit.splittable(tf.reshape(tensor, [-1]))
        tokens = split_in_graph(text, tokenizer)
        if limit.truncate:
            cut, tokens = tokens.row_lengths() > longest, tokens[:, :longest]
            text = tf.where(cut, tf.strings.reduce_join(tokens, axis=1, separator=" "), text)
        width = tokens.bounding_shape(1, out_type=tf.int32)
        text = limit.sized(text, rows, width)
        return tf.reshape(text, [-1, *tensor.shape[1:]]), width, cut
    axis = tensor.shape.rank - 1 if tensor.dtype == tf.string else min(1, tensor.shape.rank - 1)
    if limit.truncate and axis and tensor.shape[axis] is None:
        before = (slice(None),) * axis
        tensor, rest = tensor[*before, :longest], tensor[*before, longest:]
        cut = tf.reduce_any(rest != tf.zeros_like(rest), list(range(1, rest.shape.rank)))
    sizes = tf.unstack(tf.shape(tensor))
    free = [size for size, fixed in zip(sizes, tensor.shape, strict=True) if fixed is None]
    return limit.sized(tensor, *free), sizes[axis], cut


def _with_spare_row(tensors: list[tf.Tensor], widths: list[tf.Tensor]) -> list[tf.Tensor]:
    """Keras's recurrent layers need a row and a step, so an empty request gets one more row."""
    empty = [tf.shape(tensors[0])[0] == 0]
    for tensor, width in zip(tensors, widths, strict=True):
        empty += [width == 0, tf.reduce_all(tensor == "")] if tensor.dtype == tf.string else []
    spare, padded = tf.cast(tf.reduce_any(empty), tf.int32), []
    for tensor in tensors:
        blank = tf.zeros([], tensor.dtype)
        more = [[0, tf.cast(size == 0, tf.int32)] for size in tf.unstack(tf.shape(tensor))[1:]]
        wide = tf.pad(tensor, [[0, 0], *more], constant_values=blank)
        filling = "a" if tensor.dtype == tf.string else blank
        rows = tf.pad(wide, [[0, spare], *[[0, 0]] * len(more)], constant_values=filling)
        padded.append(tf.ensure_shape(rows, tensor.shape))
    return padded
