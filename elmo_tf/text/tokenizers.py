"""The ways to split a string into tokens. `graph_tokenizers` has them in TensorFlow."""

import functools
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import pydantic
import re2

from elmo_tf.errors import InputError
from elmo_tf.text import splitting_rules
from elmo_tf.text.splitting_rules import CONVENTIONS, RULES, Rewrites, rules_of

FIRST_TOKENIZERS = "whitespace", "words", "prose", "characters"  # Every release knows these.
NAMES = "auto", *FIRST_TOKENIZERS

_CACHED_WORDS, _CACHED_BYTES = 2**16, 100
_WORD_AND_MARK = re.compile(rb"([A-Za-z0-9]+(?!\.)|[a-z]{4,})([.,;:!?)])")  # No abbreviation.
_JOINER = re2.compile(f"[{splitting_rules.JOINERS}]")
_RESPELLED = "``", "''", "-LRB-", "-RRB-"  # What a task's conventions make of one character.


class Token(NamedTuple):
    """A token and its place: `text == sentence[start:end]`, unless the tokenizer respelled it."""

    text: str
    start: int
    end: int


def checked_tokenizer(name: str) -> str:
    base, *conventions = str(name).split("+")
    if name in NAMES or (base in RULES and CONVENTIONS.keys() >= set(conventions)):
        return name
    *others, last = map(repr, NAMES)
    raise InputError(f"tokenizer must be {', '.join(others)} or {last}, not {name!r:.60}.")


Tokenizer = Annotated[str, pydantic.AfterValidator(checked_tokenizer)]


def as_the_original(tokenizer: Tokenizer) -> Tokenizer:
    """For what exists to give other tools' numbers. They split at spaces."""
    return "whitespace" if tokenizer == "auto" else tokenizer


def with_first_rules(tokenizer: Tokenizer) -> Tokenizer:
    """What that name means within the graph of an export that elmo-tf 0.1 made."""
    return f"{tokenizer}-0.1" if tokenizer in ("words", "prose") else tokenizer


def split(texts: Sequence[str], tokenizer: Tokenizer) -> list[list[str]]:
    if tokenizer == "whitespace":
        return [text.split() for text in texts]
    if tokenizer == "characters":
        return [list("".join(text.split())) for text in texts]
    return _splitter(tokenizer)(texts)


@functools.cache
def _splitter(tokenizer: Tokenizer) -> Callable[[Sequence[str]], list[list[str]]]:
    """Each call of RE2 costs microseconds, so texts share calls, and plain words need none."""
    rules = rules_of(tokenizer)
    find_tokens, marks = _compiled(rules.token).findall, _translation(rules.marks)

    def cleaned(text: str) -> str:
        if text.isascii() and text.isprintable():
            return text
        text = _rewritten(text.encode(), rules.cleaning).decode()
        return unicodedata.normalize("NFC", text) if rules.normalises else text

    def cut(word: bytes) -> bytes:
        if plain := _WORD_AND_MARK.fullmatch(word):
            return b" %s  %s " % plain.groups()
        return b" %s " % b"  ".join(find_tokens(word + b" "))

    cached_cut = functools.lru_cache(_CACHED_WORDS)(cut)

    def cut_words(line: bytes) -> bytes:
        return b" ".join(
            [
                w if w.isalnum() else cached_cut(w) if len(w) < _CACHED_BYTES else cut(w)
                for w in line.split()
            ]
        )

    def split_texts(texts: Sequence[str]) -> list[list[str]]:
        texts = list(map(cleaned, texts))  # They have no line breaks now.
        raw = [k for k, text in enumerate(texts) if not rules.only_if_raw or _is_raw(text.encode())]
        lines = _rewritten("\n".join(texts[k] for k in raw).encode(), rules.before).split(b"\n")
        lines = _rewritten(b"\n".join(map(cut_words, lines)), rules.after).split(b"\n")
        for k, line in zip(raw, lines, strict=False):
            line = line if line.isascii() else line.decode().translate(marks).encode()
            texts[k] = _rewritten(line, rules.conventions).decode()
        return [text.split() for text in texts]

    return split_texts


def _translation(marks: Mapping[str, str]) -> dict[int, str]:
    return {ord(mark): plain for group, plain in marks.items() for mark in group}


def _is_raw(text: bytes) -> bool:
    def has(pattern: str) -> bool:
        return _compiled(pattern).search(text) is not None

    return has(splitting_rules.SURELY_RAW) or (
        not has(splitting_rules.FREE_MARK) and has(splitting_rules.TOUCHING_MARK)
    )


@functools.cache
def _compiled(pattern: str) -> Any:
    return re2.compile(f"(?m){pattern}".encode())


def _rewritten(text: bytes, rewrites: Rewrites) -> bytes:
    for pattern, replacement in rewrites.items():
        text = _compiled(pattern).sub(replacement.encode(), text)
    return text


def locate(text: str, tokens: Sequence[str]) -> list[Token]:
    """Finds the tokens in the text that they were split from."""
    is_verbatim = "".join(tokens) == "".join(text.split())
    spelling = str.strip if is_verbatim else _bare_spelling
    parts = [spelling(character) for character in text]
    spelled, origins = "".join(parts), [at for at, part in enumerate(parts) for _ in part]
    located, position = [], 0
    for token in tokens:
        wanted = "".join(map(spelling, token))
        size = (
            1 if token in _RESPELLED and not spelled.startswith(wanted, position) else len(wanted)
        )
        start, end = origins[position], origins[position + size - 1] + 1
        while not is_verbatim and _JOINER.match(text[end : end + 1]) and _JOINER.match(token[-1]):
            end += 1
        located.append(Token(token, start, end))
        position += size
    return located


@functools.lru_cache(4096)
def _bare_spelling(character: str) -> str:
    """What is left of a character whatever the rules did, with its accents apart."""
    if re2.match(f"[{RULES['prose'].skipped}]", character):
        return ""
    return unicodedata.normalize("NFD", character).translate(_translation(RULES["prose"].marks))
