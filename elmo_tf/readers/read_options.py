"""What a user may say about a file. Every command passes these to the one reader."""

import dataclasses
from typing import Literal

from elmo_tf.errors import InputError
from elmo_tf.text.tokenizers import Tokenizer


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name. A column is a name, or a number from 1.

    What is left at `None` is taken from the file, which is refused if it could mean two things.
    """

    tokenizer: Tokenizer = "auto"  # For raw strings. A file's own tokens are kept.
    input_format: str = "auto"
    encoding: str = "utf-8"
    vectors_encoding: str = "utf-8"  # Of word vectors, which come from elsewhere than the text.
    text_column: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    header: int | None = None  # The header's line from 1, or 0 where there is none.
    quoting: Literal["csv", "none"] | None = None
    sheet: str | None = None  # Of a workbook: a name, or a number from 1.
    tag_scheme: Literal["io", "plain"] | None = None  # Whether bare tags such as PER mark spans.
    phrases: bool = False  # Whether a tree's subtrees are examples too.

    def __post_init__(self) -> None:
        """Python callers reach these without the command's checks."""
        if self.header is not None and not (isinstance(self.header, int) and self.header >= 0):
            raise InputError(
                f"header is a line's number from 1, or 0 for none, not {self.header!r}."
            )
        for name, known in [("quoting", ("csv", "none")), ("tag_scheme", ("io", "plain"))]:
            if (value := getattr(self, name)) not in (None, *known):
                raise InputError(f"{name} is {known[0]!r} or {known[1]!r}, not {value!r}.")

    @property
    def names_columns(self) -> bool:
        """Whether a file whose name states no format is meant as a table."""
        return bool(self.text_column or self.id_column or self.header)


FLAG_NAMES = [field.name for field in dataclasses.fields(ReadOptions)]
