"""Questions about passages: SQuAD's JSON, or JSON lines."""

import bisect
import hashlib
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from elmo_tasks.examples import Question, Span
from elmo_tasks.readers.json_values import checked, json_lines, member, parse
from elmo_tasks.readers.source import FilePath, Line, at_least_one, lines_of
from elmo_tasks.readers.tokens import tokenize
from elmo_tf.errors import InputError
from elmo_tf.text.lines import display_name
from elmo_tf.text.read_options import ReadOptions
from elmo_tf.text.tokenizers import Token, locate

MAX_FILE_CHARACTERS = 500_000_000  # SQuAD 2.0's training file is one line of 42 million.


class _Entry(NamedTuple):
    place: str
    context: str
    fields: dict[str, Any]


def read(path: FilePath, options: ReadOptions) -> list[Question]:
    entries = at_least_one(_entries(path, options), path)
    questions = _questions(entries, options, allow_empty=False)
    return [_answered(question, entry) for question, entry in zip(questions, entries, strict=True)]


def read_raw(path: FilePath, options: ReadOptions) -> Iterator[Question]:
    return _questions(list(_entries(path, options)), options, allow_empty=True)


def split_by_article(path: FilePath, folder: FilePath, with_test: bool = True) -> dict[str, Path]:
    """Writes a sixth of the articles as test, an eighth as dev and the rest as train."""
    articles = _articles(_lines(path, ReadOptions()), display_name(path)) or []
    if len(articles) < 3:
        raise InputError(f"{display_name(path)} must be SQuAD JSON with three articles or more.")
    # A hash shuffles the same way in every version of Python.
    articles.sort(key=lambda article: hashlib.sha256(json.dumps(article).encode()).digest())
    test = max(1, round(len(articles) / 6)) if with_test else 0
    held_out = test + max(1, round(len(articles) / 8))
    parts = {"train": articles[held_out:], "dev": articles[test:held_out], "test": articles[:test]}
    parts = {name: part for name, part in parts.items() if part}
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = {name: Path(folder, f"{name}.json") for name in parts}
    for name, part in parts.items():
        paths[name].write_text(json.dumps({"data": part}), encoding="utf-8")
    return paths


def _lines(path: FilePath, options: ReadOptions) -> list[Line]:
    lines, characters = [], 0
    for line in lines_of(path, options, MAX_FILE_CHARACTERS):
        characters += len(line.text) + 1
        if characters > MAX_FILE_CHARACTERS:
            raise InputError(f"{line.place}: the file is over {MAX_FILE_CHARACTERS:,} characters.")
        if line.text.strip():
            lines.append(line)
    return lines


def _articles(lines: list[Line], name: str) -> list[Any] | None:
    """Nothing for JSON lines, which have a whole object on the first line and more after it."""
    if not lines or (len(lines) > 1 and re.fullmatch(r"\{.*\}", lines[0].text.strip())):
        return None
    document = parse(lines, "Expected SQuAD JSON, or JSON lines with context and question.")
    if isinstance(document, dict) and "data" not in document and len(lines) == 1:
        return None
    return member(document, "data", list, name)


def _entries(path: FilePath, options: ReadOptions) -> Iterator[_Entry]:
    name, lines = display_name(path), _lines(path, options)
    articles = _articles(lines, name)
    if articles is None:
        for place, fields in json_lines(lines):
            yield _Entry(place, member(fields, "context", str, place), fields)
    # SQuAD is one long line, so a path through the JSON says more than a line's number would.
    for a, article in enumerate(articles or []):
        for p, paragraph in enumerate(member(article, "paragraphs", list, f"{name}, data[{a}]")):
            place = f"{name}, data[{a}].paragraphs[{p}]"
            context = member(paragraph, "context", str, place)
            for q, fields in enumerate(member(paragraph, "qas", list, place)):
                yield _Entry(f"{place}.qas[{q}]", context, checked(fields, dict, "each qa", place))


def _questions(
    entries: list[_Entry], options: ReadOptions, allow_empty: bool
) -> Iterator[Question]:
    contexts = {entry.context: Line(entry.place, entry.context) for entry in reversed(entries)}
    words = tokenize(contexts.values(), options, allow_empty)
    passages = {text: locate(text, tokens) for text, tokens in zip(contexts, words, strict=True)}
    asked = (Line(place, member(fields, "question", str, place)) for place, _, fields in entries)
    for number, tokens in enumerate(tokenize(asked, options, allow_empty)):
        place, context, fields = entries[number]
        key = fields.get("id", number)
        key = checked(str(key) if type(key) is int else key, str, "'id'", place)
        yield Question(key, context, passages[context], tokens)


def _answered(question: Question, entry: _Entry) -> Question:
    place, context, _ = entry
    answers = _answers(entry)
    if not answers:
        return question._replace(answers=[])
    texts = [member(answer, "text", str, place) for answer in answers]
    text, start = texts[0], member(answers[0], "answer_start", int, place)
    if start < 0 or not text.strip() or not context.startswith(text, start):
        raise InputError(
            f"{place}: the answer is {text[:40]!r}, but from character {start} the context has "
            f"{context[start : start + len(text)][:40]!r}. answer_start counts characters from 0."
        )
    return question._replace(answers=texts, span=_span(question.passage, start, start + len(text)))


def _answers(entry: _Entry) -> list[Any]:
    place, _, fields = entry
    answers = fields.get("answers")
    if fields.get("is_impossible") is True:
        return []
    if isinstance(answers, dict):  # Hugging Face's copies have a list for each field.
        texts, starts = (member(answers, key, list, place) for key in ("text", "answer_start"))
        pairs = itertools.zip_longest(texts, starts)
        return [{"text": text, "answer_start": start} for text, start in pairs]
    return member(fields, "answers", list, place)


def _span(passage: list[Token], start: int, end: int) -> Span:
    """The tokens that overlap the characters from `start` up to `end`."""
    first = bisect.bisect_right(passage, start, key=lambda token: token.end)
    return first, bisect.bisect_left(passage, end, key=lambda token: token.start) - 1
