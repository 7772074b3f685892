"""Questions about passages: SQuAD's JSON, or JSON lines."""

import bisect
import hashlib
import itertools
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from elmo_tasks.examples import Question, TokenSpan
from elmo_tasks.readers.labelled import at_least_one
from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.files.lines import FilePath, display_name
from elmo_tf.readers.formats import GRID_FORMATS
from elmo_tf.readers.json_values import checked, member, read_json
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.source import Source, tokenize
from elmo_tf.readers.tables.binary import cell_text
from elmo_tf.readers.tables.columns import Column
from elmo_tf.readers.tables.rows import holds_objects, read_columns, read_objects
from elmo_tf.text.tokenizers import Token, locate


class _Entry(NamedTuple):
    place: Any  # A `Place`, or a path through SQuAD's JSON.
    context: str
    fields: dict[str, Any]


def read(path: FilePath, options: ReadOptions) -> list[Question]:
    entries = at_least_one(_entries(path, options), path)
    questions = _questions(entries, options, allow_empty=False)
    examples, moved, lost = [], [], []
    for question, entry in zip(questions, entries, strict=True):
        answers = _answers(entry)
        texts = [member(answer, "text", str, entry.place) for answer in answers]
        if not answers:
            examples.append(question._replace(answers=[]))
            continue
        stated = member(answers[0], "answer_start", int, entry.place)
        start = _nearest(texts[0], entry.context, stated)
        if start is None:
            lost.append(f"{entry.place}: the answer {texts[0][:40]!r} is not in its context")
            examples.append(question._replace(answers=texts))
            continue
        if start != stated:
            moved.append(f"{entry.place}: the answer {texts[0][:40]!r} is not at its answer_start")
        span = _span(question.passage, start, start + len(texts[0]))
        examples.append(question._replace(answers=texts, span=span))
    if len(lost) == len(examples):
        raise InputError(f"{lost[0]}. An answer is a part of its context, letter for letter.")
    for faults, fate in [(moved, "moved to the nearest match"), (lost, "scored, not learnt")]:
        if faults:
            warnings.warn(f"{faults[0]}. Such answers are {fate}: {len(faults):,}.", ElmoWarning, 2)
    return examples


def read_raw(path: FilePath, options: ReadOptions) -> Iterator[tuple[str, Question]]:
    questions = _questions(list(_entries(path, options)), options, allow_empty=True)
    return ((question.id, question) for question in questions)


def split_by_article(path: FilePath, folder: FilePath, with_test: bool = True) -> dict[str, Path]:
    """Writes a sixth of the articles as test, an eighth as dev and the rest as train."""
    articles = [fields for _, fields in read_json(Source(path, ReadOptions(), may_be_json=True))]
    if len(articles) < 3 or not all("paragraphs" in article for article in articles):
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


def _entries(path: FilePath, options: ReadOptions) -> Iterator[_Entry]:
    source = Source(path, options, may_be_json=True)
    if source.format in GRID_FORMATS and not holds_objects(source):
        context = Column(("context",), "--text-column", options.text_column)
        columns = [context, Column(("question",)), Column(("id",), optional=True)]
        for place, key, (text, question, own_id) in read_columns(source, columns):
            key = key if options.id_column else own_id or key
            yield _Entry(place, text, {"question": question, _id_field(options): key})
        return
    for place, fields in read_objects(source):
        if "paragraphs" not in fields:
            yield _Entry(place, member(fields, "context", str, place), fields)
            continue
        # SQuAD is one long line, so a path through the JSON says more than a line's number would.
        article = f"{source.name}, data[{place.number - 1}]"
        for p, paragraph in enumerate(member(fields, "paragraphs", list, article)):
            where = f"{article}.paragraphs[{p}]"
            text = member(paragraph, "context", str, where)
            for q, asked in enumerate(member(paragraph, "qas", list, where)):
                yield _Entry(f"{where}.qas[{q}]", text, checked(asked, dict, "each qa", where))


def _id_field(options: ReadOptions) -> str:
    return (options.id_column or "id").strip().lower()


def _questions(
    entries: list[_Entry], options: ReadOptions, allow_empty: bool
) -> Iterator[Question]:
    contexts = {entry.context: (entry.place, entry.context) for entry in reversed(entries)}
    words = tokenize(contexts.values(), options, allow_empty)
    passages = {text: locate(text, tokens) for text, tokens in zip(contexts, words, strict=True)}
    asked = ((place, member(fields, "question", str, place)) for place, _, fields in entries)
    for number, tokens in enumerate(tokenize(asked, options, allow_empty)):
        place, context, fields = entries[number]
        key = fields.get(_id_field(options), None if options.id_column else number)
        key = cell_text(key) if type(key) in (int, float) else key
        name = checked(key, str, repr(_id_field(options)), place)
        yield Question(name, context, passages[context], tokens)


def _nearest(answer: str, context: str, stated: int) -> int | None:
    """Where the answer starts. Offsets are often off by a few, or count bytes."""
    at = max(stated, 0)
    starts = context.find(answer, at), context.rfind(answer, 0, at + len(answer))
    found = [start for start in starts if start >= 0 and answer.strip()]
    return min(found, key=lambda start: abs(start - at), default=None)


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


def _span(passage: list[Token], start: int, end: int) -> TokenSpan:
    """The tokens that overlap the characters from `start` up to `end`."""
    first = bisect.bisect_right(passage, start, key=lambda token: token.end)
    return first, bisect.bisect_left(passage, end, key=lambda token: token.start) - 1
