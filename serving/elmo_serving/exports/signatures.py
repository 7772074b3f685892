"""The ways in to an exported biLM or task: strings in, in stock ops only."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from elmo_serving.exports import names
from elmo_serving.exports.checks import RowLimit, as_declared, provided, traced
from elmo_tf.errors import ModelError
from elmo_tf.layers.scalar_mix import ScalarMix
from elmo_tf.text.graph_tokenizers import split_in_graph, split_with_offsets
from elmo_tf.text.tokenizers import Tokenizer

Outputs = dict[str, tf.Tensor]

TEXT = tf.TensorSpec([None], tf.string, "text")
_TOKENS = tf.TensorSpec([None, None], tf.string, "tokens")
_SEQUENCE_LEN = tf.TensorSpec([None], tf.int32, "sequence_len")


class Root(tf.Module):
    """The saved object. It holds no Keras object, or TF-Serving would restore the wrong handles."""

    variables: Any = None  # These hide tf.Module's properties, so that they can be set.
    trainable_variables: Any = None


def check_rows_are_independent(*mixes: ScalarMix) -> None:
    if any(mix.layer_norm == "batch" for mix in mixes):
        raise ModelError(
            "A mix with layer_norm='batch' cannot be exported: a row's vectors would depend on "
            "the other rows. Train it with layer_norm=True."
        )


def as_utf8(strings: tf.Tensor) -> tf.Tensor:
    """TF-Serving writes a string into its JSON as it is."""
    return tf.strings.unicode_transcode(strings, "UTF-8", "UTF-8")


class Signatures(NamedTuple):
    """Makes signatures of `run`, a function of checked `[B, T]` tokens and their mask."""

    run: Callable[[tf.Tensor, tf.Tensor], Outputs]
    limit: RowLimit

    def usual(self, tokenizer: Tokenizer) -> dict[str, Any]:
        @traced(TEXT)
        def of_text(text: tf.Tensor) -> Outputs:
            return self._of_ragged(split_in_graph(self._checked(text), tokenizer))

        @traced(_TOKENS)
        def of_padded_tokens(tokens: tf.Tensor) -> Outputs:
            (tokens,) = as_declared([tokens], [_TOKENS])
            ends = tf.where(tokens == "", 0, tf.range(tf.shape(tokens)[1]) + 1)
            return self._of_dense(tokens, tf.maximum(tf.reduce_max(ends, axis=1), 0), tokens != "")

        return {
            names.DEFAULT: of_text,
            "default": of_text,
            names.of_tokenizer(tokenizer): of_text,
            "tokens": self.of_tokens(),
            names.PADDED_TOKENS: of_padded_tokens,
        }

    def of_tokens(self) -> Any:
        @traced(_TOKENS, _SEQUENCE_LEN)
        def of_tokens(tokens: tf.Tensor, sequence_len: tf.Tensor) -> Outputs:
            tokens, lengths = as_declared([tokens, sequence_len], [_TOKENS, _SEQUENCE_LEN])
            if not self.limit.truncate:
                width = tf.shape(tokens)[1]
                fit = tf.reduce_all((lengths >= 0) & (lengths <= width))
                message = "Each sequence_len must be from 0 to {}, the length of a row of tokens."
                lengths = provided(fit, lengths, message, width)
            return self._of_dense(tokens, lengths, tf.ones_like(tokens, tf.bool))

        return of_tokens

    def with_places(
        self, text: tf.Tensor, tokenizer: Tokenizer, unit: str
    ) -> tuple[Outputs, list[tf.Tensor]]:
        """The outputs, and the `[B, T]` tokens, starts and ends."""
        places = split_with_offsets(self._checked(text), tokenizer, unit)
        with tf.control_dependencies([rows.values for rows in places]):
            outputs = self._of_ragged(places[0])
        width = tf.maximum(tf.reduce_max(outputs["sequence_len"]), 0)
        return outputs, [rows.to_tensor(shape=[-1, width]) for rows in places]

    def _checked(self, text: tf.Tensor) -> tf.Tensor:
        return self.limit.splittable(*as_declared([text], [TEXT]))

    def _of_ragged(self, tokens: tf.RaggedTensor) -> Outputs:
        lengths = tf.cast(tokens.row_lengths(), tf.int32)
        width = self.limit.width(lengths)  # Before padding takes the memory.
        mask = tf.sequence_mask(lengths, width)
        return self._outputs(tokens.to_tensor(shape=[-1, width]), mask, lengths > width)

    def _of_dense(self, tokens: tf.Tensor, lengths: tf.Tensor, real: tf.Tensor) -> Outputs:
        width = self.limit.width(lengths, tf.shape(tokens)[1])
        mask = tf.sequence_mask(lengths, width) & real[:, :width]
        return self._outputs(tokens[:, :width], mask, (lengths > width) | (lengths < 0))

    def _outputs(self, tokens: tf.Tensor, mask: tf.Tensor, truncated: tf.Tensor) -> Outputs:
        lengths = tf.math.count_nonzero(mask, axis=1, dtype=tf.int32)
        return self.run(tokens, mask) | {"sequence_len": lengths, "truncated": truncated}


def warmup_requests(
    signatures: dict[str, Any], filters: list[tuple[str, list[str]]]
) -> list[tuple[str, dict[str, Any], list[str]]]:
    """A request for all the outputs of each signature, and one for each of the client's filters."""
    samples = {
        "text": ["The bank rose .", "Yes"],
        "tokens": [["It", "rose"], ["Yes", ""]],
        "sequence_len": [2, 1],
    }
    # The tokenizer's is there for its name.
    whole = [name for name in signatures if not name.startswith(names.TOKENIZER_PREFIX)]
    return [
        (name, {spec.name: samples[spec.name] for spec in signatures[name].input_signature}, asked)
        for name, asked in [(n, []) for n in whole] + [(n, o + names.KEPT) for n, o in filters]
    ]
