"""A file's lines, each with the place that an error about it names."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from elmo_tf.errors import InputError
from elmo_tf.text.lines import display_name, read_lines
from elmo_tf.text.read_options import ReadOptions

FilePath = str | os.PathLike
Example = TypeVar("Example")


class Line(NamedTuple):
    place: str  # Such as "train.txt, line 3".
    text: str


def lines_of(path: FilePath, options: ReadOptions, limit: int | None = None) -> Iterator[Line]:
    name = display_name(path)
    for number, text in read_lines(path, options.encoding, max_characters=limit):
        yield Line(f"{name}, line {number}", text)


def suffix_of(path: FilePath) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz)$", "", Path(path).name.lower())).suffix


def peek(lines: Iterator[Line]) -> tuple[str, Iterator[Line]]:
    """The first text that is not blank, and all the lines. Stdin cannot be opened twice."""
    ahead, lines = itertools.tee(lines)
    return next((line.text.strip() for line in ahead if line.text.strip()), ""), lines


def blocks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """The runs of lines between blank ones."""
    for is_blank, run in itertools.groupby(lines, lambda line: not line.text.strip()):
        if not is_blank:
            yield list(run)


def conll_cells(text: str) -> list[str]:
    """Splits at tabs, so that a word may hold a space, or at spaces where there is no tab."""
    text = text.strip(" \t")
    cells = (cell.strip(" ") for cell in text.split("\t" if "\t" in text else " "))
    return [cell for cell in cells if cell]


def at_least_one(examples: Iterable[Example], path: FilePath) -> list[Example]:
    if found := list(examples):
        return found
    raise InputError(f"{display_name(path)} holds no labelled examples.")
