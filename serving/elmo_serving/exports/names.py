"""The signatures and outputs on which an export and its client agree."""

from collections.abc import Collection

from elmo_tf.text.tokenizers import Tokenizer, checked_tokenizer, with_first_rules

DEFAULT = "serving_default"
PADDED_TOKENS = "padded_tokens"
WITH_TOKENS = "with_tokens"  # Of a Keras model on sentences.
# The client's default. It is a signature of its own, so that the others' replies do not grow.
AVERAGE = "average"
# TF-Serving's only metadata is the signature map, so a signature's name tells the tokenizer.
TOKENIZER_PREFIX = "tokenizer_"
_SECOND_RULES = "_2"  # Follows the names that meant other rules in elmo-tf 0.1.
KEPT = ["sequence_len", "truncated"]  # How much of each row was read.


def of_tokenizer(tokenizer: Tokenizer) -> str:
    return TOKENIZER_PREFIX + tokenizer + _SECOND_RULES * (with_first_rules(tokenizer) != tokenizer)


def tokenizer_in(signature: str) -> Tokenizer:
    name = with_first_rules(signature.removeprefix(TOKENIZER_PREFIX))
    return checked_tokenizer(name.removesuffix(_SECOND_RULES))


def layer_output(index: int) -> str:
    return f"lstm_outputs{index}" if index else "word_emb"


def task_outputs(offered: Collection[str]) -> list[str]:
    """Those that make a record. Earlier exports lack some."""
    wanted = "tags", "span_probabilities", "label", "probability", "probabilities"
    return [name for name in wanted if name in offered]
