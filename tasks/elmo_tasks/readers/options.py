"""What a user may say about a task's files."""

from dataclasses import dataclass

from elmo_tf.text.tokenizers import Tokenizer


@dataclass(frozen=True)
class ReadOptions:
    tokenizer: Tokenizer = "words"  # For raw strings. A file's own tokens are kept.
    encoding: str = "utf-8"
    text_column: str | None = None  # A name, or a number from 1.
    label_column: str | None = None
    phrases: bool = False  # Whether a tree's subtrees are examples too.
    text_format: str = "auto"  # Of the sentences to tag.
