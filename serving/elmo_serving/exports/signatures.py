"""The exported graph: strings in, TF Hub's ELMo outputs out, in stock ops only.

TF-Serving fails a merged batch as a whole, so nothing here asserts. A row that is too long is cut
and flagged instead. Every input and output has the batch as its first axis, as its batcher needs.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from elmo_serving.exports.earlier import name_in_signature
from elmo_serving.exports.manifests import raw_tokenizer
from elmo_tf.bilm import BiLM, padded
from elmo_tf.errors import ModelError
from elmo_tf.layers.scalar_mix import ScalarMix
from elmo_tf.text.graph_tokenizers import split_in_graph, split_with_byte_offsets
from elmo_tf.text.tokenizers import Tokenizer

Outputs = dict[str, tf.Tensor]

# The client's default. It is a signature of its own, so that the others' replies do not grow.
AVERAGE = "average"
# TF-Serving's only metadata is the signature map, so a signature's name tells the tokenizer.
TOKENIZER_PREFIX = "tokenizer_"

_TEXT = tf.TensorSpec([None], tf.string, "text")
_TOKENS = tf.TensorSpec([None, None], tf.string, "tokens")
_SEQUENCE_LEN = tf.TensorSpec([None], tf.int32, "sequence_len")


def layer_output(index: int) -> str:
    return f"lstm_outputs{index}" if index else "word_emb"


class Root(tf.Module):
    """The saved object. It holds no Keras object, or TF-Serving would restore the wrong handles."""

    variables: Any = None  # These hide tf.Module's properties, so that they can be set.
    trainable_variables: Any = None


def _traced(*inputs: tf.TensorSpec) -> Callable[[Callable[..., Any]], Any]:
    return tf.function(input_signature=inputs, autograph=False)


def check_rows_are_independent(*mixes: ScalarMix) -> None:
    if any(mix.layer_norm == "batch" for mix in mixes):
        raise ModelError(
            "A mix with layer_norm='batch' cannot be exported: a caller's vectors would depend on "
            "other callers' requests. Train it with layer_norm=True."
        )


def clipped_lengths(
    tokens: tf.Tensor, sequence_len: tf.Tensor, max_tokens: int
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The tokens to keep of each row, the outputs' width, and which rows were cut."""
    rows, width = tf.shape(tokens)[0], tf.minimum(tf.shape(tokens)[1], max_tokens)
    asked = tf.pad(sequence_len, [[0, rows]], constant_values=-1)[:rows]
    lengths = tf.clip_by_value(asked, 0, width)
    return lengths, width, lengths != asked


def text_signatures(
    run: Callable[[tf.Tensor, tf.Tensor], Outputs],
    tokenizer: Tokenizer,
    max_tokens: int,
    raw_text: bool = False,
) -> dict[str, Any]:
    """The ways in to a function of `tokens` and `sequence_len`."""
    from_tokens = _traced(_TOKENS, _SEQUENCE_LEN)(run)

    def dense(rows: tf.RaggedTensor) -> tf.Tensor:
        return rows[:, :max_tokens].to_tensor()

    def from_ragged(tokens: tf.RaggedTensor) -> Outputs:
        return from_tokens(dense(tokens), tf.cast(tokens.row_lengths(), tf.int32))

    @_traced(_TEXT)
    def from_text(text: tf.Tensor) -> Outputs:
        return from_ragged(split_in_graph(text, tokenizer))

    @_traced(_TEXT)
    def from_raw_text(text: tf.Tensor) -> Outputs:
        tokens, starts, ends = split_with_byte_offsets(text, raw_tokenizer(tokenizer))
        places = {"tokens": tokens, "token_starts": starts, "token_ends": ends}
        return from_ragged(tokens) | {name: dense(rows) for name, rows in places.items()}

    signatures = {"serving_default": from_text, "default": from_text, "tokens": from_tokens}
    signatures[TOKENIZER_PREFIX + name_in_signature(tokenizer)] = from_text
    return signatures | ({"raw_text": from_raw_text} if raw_text else {})


def build_graph(
    bilm: BiLM, mix: ScalarMix, tokenizer: Tokenizer, max_tokens: int, raw_text: bool
) -> tuple[Root, dict[str, Any]]:
    """Returns the object to save and its signatures. They reach the layers by closure."""

    @_traced(_TOKENS, _SEQUENCE_LEN)
    def run(tokens: tf.Tensor, sequence_len: tf.Tensor) -> tuple[list, tf.Tensor, Outputs]:
        """Each layer's `[all tokens, dim]`, their `[B, T]` mask, and how much was kept."""
        lengths, width, truncated = clipped_lengths(tokens, sequence_len, max_tokens)
        # By length, not by value: TF-Serving's batcher pads with the request's first token.
        mask = tf.sequence_mask(lengths, width)
        sentences = tf.RaggedTensor.from_row_lengths(
            tf.gather_nd(tokens, tf.where(mask)), tf.cast(lengths, tf.int64), validate=False
        )
        layers = [tf.stop_gradient(layer) for layer in bilm.run(sentences).layers]
        return layers, mask, {"sequence_len": lengths, "truncated": truncated}

    def every_output(tokens: tf.Tensor, sequence_len: tf.Tensor) -> Outputs:
        layers, mask, outputs = run(tokens, sequence_len)
        if mix.layer_norm:  # It works within each sentence, so it needs them in rows.
            mixed = mix([padded(layer, mask) for layer in layers], mask=mask)
        else:
            mixed = padded(mix(layers), mask)
        # The token's vector once; or both, where each direction has its own.
        layers = [layers[0][:, : bilm.token_encoder.projection_dim], *layers[1:]]
        counts = tf.cast(tf.maximum(outputs["sequence_len"], 1), tf.float32)
        return {
            **{layer_output(index): padded(layer, mask) for index, layer in enumerate(layers)},
            "elmo": mixed,
            "default": tf.reduce_sum(mixed, 1) / counts[:, None],
            **outputs,
        }

    @_traced(_TOKENS, _SEQUENCE_LEN)
    def average(tokens: tf.Tensor, sequence_len: tf.Tensor) -> Outputs:
        layers, mask, outputs = run(tokens, sequence_len)
        return {AVERAGE: padded(tf.add_n(layers) / len(layers), mask), **outputs}

    signatures = text_signatures(every_output, tokenizer, max_tokens, raw_text)
    signatures[AVERAGE] = average
    from_text = signatures["default"]
    root = Root()
    root.variables = [variable.value for variable in (*mix.weights, *bilm.weights)]
    root.trainable_variables = [variable.value for variable in mix.weights]
    root.regularization_losses = [_traced()(lambda: mix.losses[0])] if mix.l2 else []
    call = tf.function(lambda text, training=False: from_text(text)["default"], autograph=False)
    for training in (False, True):
        call.get_concrete_function(_TEXT, training)
    root.__call__ = call
    return root, signatures


def sample_requests(signatures: dict[str, Any]) -> dict[str, dict[str, list]]:
    """Inputs for each signature, to warm it up with."""
    samples: dict[str, list] = {
        "text": ["The bank rose .", "Yes"],
        "tokens": [["It", "rose"], ["Yes", ""]],
        "sequence_len": [2, 1],
    }
    return {
        name: {spec.name: samples[spec.name] for spec in function.input_signature}
        for name, function in signatures.items()
        if not name.startswith(TOKENIZER_PREFIX)  # It is there for its name.
    }
