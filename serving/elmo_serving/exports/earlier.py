"""What tells the exports of elmo-tf 0.1 from later ones, and what they need to run."""

import importlib
from collections.abc import Callable

from elmo_tf.spec.arrays import Arrays
from elmo_tf.text.tokenizers import Tokenizer, checked_tokenizer, with_first_rules

_SECOND_RULES = "_2"  # Follows the names that meant other rules then.
# The first exports do not name their tokenizer, but each of the three that they can have finds
# another number of tokens in this.
_PROBE = "a,b cd"
_TOKENIZER_OF_COUNT: dict[int, Tokenizer] = {2: "whitespace", 4: "words-0.1", 5: "characters"}


def name_in_signature(tokenizer: Tokenizer) -> str:
    return tokenizer + _SECOND_RULES * (with_first_rules(tokenizer) != tokenizer)


def named_tokenizer(name: str) -> Tokenizer:
    return checked_tokenizer(with_first_rules(name).removesuffix(_SECOND_RULES))


def probed_tokenizer(predict: Callable[..., Arrays]) -> Tokenizer:
    outputs = predict("serving_default", {"text": [_PROBE]}, ["sequence_len", "truncated"])
    return _TOKENIZER_OF_COUNT[2 if outputs["truncated"][0] else outputs["sequence_len"][0]]


def import_ops_of(saved_model: bytes) -> None:
    if b"RegexSplitWithOffsets" in saved_model:
        importlib.import_module("tensorflow_text")
