"""Predicates and their arguments, from CoNLL-2012."""

import re
import warnings
from collections.abc import Iterator

from elmo_tasks.examples import Propositions
from elmo_tasks.readers.labelled import at_least_one
from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.files.lines import FilePath
from elmo_tf.readers.conll.conll2012 import WordRows, read_documents, words
from elmo_tf.readers.json_values import checked
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.records import records_of
from elmo_tf.readers.source import Place, Source, tokenize
from elmo_tf.readers.tables.columns import TEXT_NAMES, TOKEN_LIST_NAMES, Column
from elmo_tf.readers.tables.rows import TableRow, holds_objects, read_columns

_FIRST_PREDICATE_COLUMN = 11
_BRACKETS = re.compile(r"((?:\([^()*]+)*+)\*(\)*)")


def read(path: FilePath, options: ReadOptions) -> list[Propositions]:
    sentences = (sentence for _, part in read_documents(path, options) for sentence in part)
    examples = [Propositions(words(sentence), _roles(sentence)) for sentence in sentences]
    hint = "In CoNLL-2012 each predicate has a column, from the twelfth to the last but one."
    at_least_one((example for example in examples if example.roles), path, hint)
    return examples


def read_raw(path: FilePath, options: ReadOptions) -> Iterator[tuple[str, Propositions]]:
    source = Source(path, options)
    if not holds_objects(source):
        return ((record.key, Propositions(record.tokens)) for record in records_of(source))
    # Positions count tokens, so a record's own tokens are preferred to its text.
    text = Column(TOKEN_LIST_NAMES + TEXT_NAMES, "--text-column", options.text_column)
    predicates = Column(("predicates",), kind="list", optional=True)
    return ((row.key, _requested(row, options)) for row in read_columns(source, [text, predicates]))


def _roles(sentence: WordRows) -> dict[int, list[str]]:
    place, cells = sentence[0]
    if len(cells) > _FIRST_PREDICATE_COLUMN and any("*" in row[-1] for _, row in sentence):
        raise InputError(f"{place}: the last column must be coreference. Add one that holds '-'.")
    roles: dict[int, list[str]] = {}
    for column in range(_FIRST_PREDICATE_COLUMN, len(cells) - 1):
        tags = _tags(sentence, column)
        position = tags.index("B-V") if "B-V" in tags else None
        if position is None or position in roles:
            message = f"{place}: column {column + 1} has no (V*) of its own, and is left out."
            warnings.warn(message, ElmoWarning, stacklevel=2)
        else:
            roles[position] = tags
    return roles


def _tags(sentence: WordRows, column: int) -> list[str]:
    """IOB2 from brackets. Where they nest, the inner span wins and the outer one continues."""
    tags: list[str] = []
    unclosed: list[tuple[str, Place]] = []  # Each open span's label and place.
    prefix = "B-"
    for place, cells in sentence:
        brackets = _BRACKETS.fullmatch(cells[column])
        if brackets and brackets[1]:
            unclosed += [(label.upper(), place) for label in brackets[1].split("(")[1:]]
            prefix = "B-"
        if not brackets or len(brackets[2]) > len(unclosed):
            raise InputError(
                f"{place}: column {column + 1} has {cells[column][:40]!r}. Expected *, a span's "
                "start such as (ARG0*, or the end *) of a span that has started."
            )
        tags.append(prefix + unclosed[-1][0] if unclosed else "O")
        del unclosed[len(unclosed) - len(brackets[2]) :]
        prefix = "B-" if brackets[2] else "I-"
        if brackets[2] and unclosed:
            label, start = unclosed.pop()
            unclosed.append(("C-" + label.removeprefix("C-"), start))
    if unclosed:
        raise InputError(f"{unclosed[-1][1]}: the span in column {column + 1} is never closed.")
    return tags


def _requested(row: TableRow, options: ReadOptions) -> Propositions:
    place, _, (text, positions) = row
    [tokens] = tokenize([(place, text)], options)
    if positions is None:
        return Propositions(tokens)
    for position in positions:
        if not 0 <= checked(position, int, "each predicate", place) < len(tokens):
            raise InputError(
                f"{place}: there is no token {position} among {len(tokens)}, counted from 0."
            )
    return Propositions(tokens, {position: [] for position in positions})
