"""What tells the exports of earlier releases from today's, and what they need to run."""

import importlib
from collections.abc import Callable, Collection

from elmo_serving.exports.names import PADDED_TOKENS, TOKENIZER_PREFIX
from elmo_tf.spec.arrays import Arrays
from elmo_tf.text.tokenizers import Tokenizer

# The first exports do not name their tokenizer, but each of the three that they can have finds
# another number of tokens in this.
_PROBE = "a,b cd"
_TOKENIZER_OF_COUNT: dict[int, Tokenizer] = {2: "whitespace", 4: "words-0.1", 5: "characters"}


def checks_requests(signatures: Collection[str]) -> bool:
    """Whether the graph checks and batches its requests itself. A Keras model has no `tokens`."""
    if "tokens" in signatures:
        return PADDED_TOKENS in signatures
    return any(name.startswith(TOKENIZER_PREFIX) for name in signatures)


def probed_tokenizer(predict: Callable[..., Arrays]) -> Tokenizer:
    outputs = predict("serving_default", {"text": [_PROBE]}, ["sequence_len", "truncated"])
    return _TOKENIZER_OF_COUNT[2 if outputs["truncated"][0] else outputs["sequence_len"][0]]


def import_ops_of(saved_model: bytes) -> None:
    if b"RegexSplitWithOffsets" in saved_model:
        importlib.import_module("tensorflow_text")
