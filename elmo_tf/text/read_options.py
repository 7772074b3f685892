"""What a user may say about a file. Every command passes these to the one reader."""

import dataclasses

from elmo_tf.text.tokenizers import Tokenizer


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name. A column is a name, or a number from 1."""

    tokenizer: Tokenizer = "whitespace"  # For raw strings. A file's own tokens are kept.
    input_format: str = "auto"
    encoding: str = "utf-8"
    text_column: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    phrases: bool = False  # Whether a tree's subtrees are examples too.
