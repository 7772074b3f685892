"""The columns that a command wants, and the names under which they are found without a flag."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from elmo_tf.errors import InputError

# Groups of names, from the most preferred down. Two columns of one group are ambiguous.
TEXT_NAMES = ("text", "sentence review tweet comment message content document")
LABEL_NAMES = ("label", "class category sentiment target intent topic")
TOKEN_NAMES = ("token", "tokens word words form text")
TAG_NAMES = ("tag", "tags label labels ner ner_tag ner_tags upos pos")
# Only JSON and Parquet can hold a list in a cell.
TOKEN_LIST_NAMES = ("tokens words",)


class Column(NamedTuple):
    usual_names: tuple[str, ...]
    flag: str | None = None
    chosen: str | None = None  # By that flag: a name, or a number from 1.
    kind: Literal["text", "label", "id", "list", "kept"] = (
        "text"  # A kept one may be any other too.
    )
    optional: bool = False

    @property
    def number(self) -> int | None:
        digits = re.fullmatch("[1-9][0-9]{0,5}", self.chosen or "")
        return int(digits[0]) if digits else None

    @property
    def name(self) -> str:
        return self.chosen or self.usual_names[0].split()[0]

    def candidates(self, header: Sequence[str]) -> list[int]:
        """The positions in a header that may be this column."""
        if self.number:
            return [self.number - 1] if self.number <= len(header) else []
        groups = (
            [[self.chosen.strip().lower()]] if self.chosen else map(str.split, self.usual_names)
        )
        cells = [cell.strip().lower() for cell in header]
        found = ([n for n, cell in enumerate(cells) if cell in names] for names in groups)
        return next(filter(None, found), [])

    def is_named_by(self, header: Sequence[str]) -> bool:
        """A number cannot show that a row is a header, so the usual names stand in for it."""
        by_name = self._replace(chosen=None) if self.number else self
        return bool(set(by_name.candidates(header)) & set(self.candidates(header)))

    def position(self, header: Sequence[str], place: object, otherwise: str = "") -> int:
        found = self.candidates(header)
        if len(found) == 1:
            return found[0]
        remedy = f"Give its name or number with {self.flag}" if self.flag else "Rename the columns"
        raise InputError(
            f"{place}: expected one column {self.name!r}, and {len(found) or 'none'} of "
            f"{list(header)!r:.200} could be it. {remedy}{otherwise}."
        )
