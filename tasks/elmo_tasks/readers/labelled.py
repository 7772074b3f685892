"""Checks that all labelled files share."""

import unicodedata
from collections.abc import Iterable
from typing import TypeVar

from elmo_tf.errors import InputError
from elmo_tf.files.lines import FilePath, display_name
from elmo_tf.readers.source import Place

Example = TypeVar("Example")


def at_least_one(examples: Iterable[Example], path: FilePath, hint: str = "") -> list[Example]:
    if found := list(examples):
        return found
    raise InputError(f"{display_name(path)} holds no labelled examples. {hint}".strip())


def check_spellings(labels: Iterable[tuple[Place, str]]) -> None:
    """Two spellings of one label would be learnt as two classes."""
    spellings: dict[str, str] = {}
    for place, label in labels:
        plain = unicodedata.normalize("NFKC", label).lower().removesuffix(".0").rstrip(".")
        earlier = spellings.setdefault(plain, label)
        if label != earlier:
            # An accent may be a character of its own, which looks no different.
            look_alike = len({unicodedata.normalize("NFC", one) for one in (label, earlier)}) == 1
            shown = ascii if look_alike else repr
            raise InputError(
                f"{place}: the label {shown(label[:40])} is {shown(earlier[:40])} in an earlier "
                "row. Spell each label one way."
            )
