"""An example of each task. One that is only to be predicted for has no labels."""

from typing import NamedTuple

import numpy as np

from elmo_tf.text.tokenizers import Token

TokenSpan = tuple[int, int]  # The first token and the last.


class Tagged(NamedTuple):
    tokens: list[str]
    tags: list[str] | None = None  # Spans are in IOB2.
    text: str | None = None  # What the tokens were split from, where that is to be predicted for.
    probabilities: list[float] | None = None  # In a prediction, each span's, at its first token.


class Labelled(NamedTuple):
    tokens: list[str]
    label: str | None = None
    probabilities: np.ndarray | None = None  # In a prediction, one for each of the labels.


class Pair(NamedTuple):
    premise: list[str]
    hypothesis: list[str]
    label: str | None = None
    probabilities: np.ndarray | None = None  # In a prediction, one for each of the labels.


class Question(NamedTuple):
    id: str
    context: str
    passage: list[Token]  # The tokens of the context.
    question: list[str]
    answers: list[str] | None = None  # None of them, where the context holds no answer.
    span: TokenSpan | None = None  # Of the first answer.


def answered(question: Question, first: int, last: int) -> Question:
    tokens = question.passage
    answer = question.context[tokens[first].start : tokens[last].end] if tokens else ""
    return question._replace(answers=[answer], span=(first, last))


class Propositions(NamedTuple):
    tokens: list[str]
    roles: dict[int, list[str]] | None = None  # For each predicate's position, tags in IOB2.


class Document(NamedTuple):
    name: str
    sentences: list[list[str]]
    clusters: list[list[TokenSpan]] | None = None  # Tokens are counted through the whole document.
