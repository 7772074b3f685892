"""The documents, sentences and words of CoNLL-2012 files, which hold roles and coreference."""

import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from elmo_tasks.readers.source import FilePath, Line, conll_cells, lines_of, suffix_of
from elmo_tasks.readers.tables import Row
from elmo_tasks.readers.tokens import check_length, unescape
from elmo_tf.errors import InputError
from elmo_tf.text.read_options import ReadOptions

Sentence = list[Row]

_DOCUMENT, _PART, _NUMBER, _WORD = range(4)
_BOUNDARY = re.compile(r"(?i)\s*#\s*(begin|end) document")


def read_documents(path: FilePath, options: ReadOptions) -> Iterator[tuple[str, list[Sentence]]]:
    """The name and the sentences of each part of a document, in a file or a folder."""
    for file in _files(Path(path)) if Path(path).is_dir() else [path]:
        document: list[Sentence] = []
        for sentence in _sentences(lines_of(file, options)):
            if document and (not sentence or _name(sentence) != _name(document[0])):
                yield _name(document[0]), document
                document = []
            if sentence:
                document.append(_checked(sentence))


def words(sentence: Sentence) -> list[str]:
    """In transcribed speech, OntoNotes puts a slash before a sentence's last mark."""
    forms = (cells[_WORD] for _, cells in sentence)
    return [form[1:] if form in ("/.", "/?", "/-") else unescape(form) for form in forms]


def _files(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.rglob("[!.]*") if suffix_of(file).endswith("conll"))
    if not files:
        raise InputError(f"{folder} holds no files whose names end in _conll or .conll.")
    # OntoNotes has each document twice, once with automatic parses.
    return [file for file in files if "gold_conll" in file.name] or files


def _name(sentence: Sentence) -> str:
    cells = sentence[0][1]
    return f"{cells[_DOCUMENT]}_{cells[_PART]}"


def _sentences(lines: Iterator[Line]) -> Iterator[Sentence]:
    """An empty sentence follows the last of a document."""
    sentence: Sentence = []
    unended = None
    for place, text in lines:
        boundary = _BOUNDARY.match(text)
        if sentence and (boundary or not text.strip()):
            yield sentence
            sentence = []
        if boundary:
            unended = place if boundary[1].lower() == "begin" else None
            yield []
        elif text.strip() and not text.lstrip().startswith("#"):
            cells = conll_cells(text)
            if len(cells) <= _WORD + 1:
                raise InputError(
                    f"{place} is not CoNLL-2012, which has a document, its part, a word's number, "
                    f"the word and its labels between spaces or tabs: {text[:40]!r}."
                )
            sentence.append((place, cells))
            check_length(len(sentence), sentence[0][0])
    if unended:
        raise InputError(f"{unended} begins a document with no '#end document'. Is it cut short?")
    yield from [sentence, []]


def _checked(sentence: Sentence) -> Sentence:
    widest = max(len(cells) for _, cells in sentence)
    for _, cells in sentence:
        if len(cells) == widest - 1 and cells[-1] == "_":  # LitBank leaves the last cell empty.
            cells.append("-")
    width = statistics.mode(len(cells) for _, cells in sentence)
    first = 1 if sentence[0][1][_NUMBER] == "1" else 0
    for expected, (place, cells) in enumerate(sentence, first):
        if cells[_NUMBER] != str(expected):
            raise InputError(
                f"{place}: expected word {expected} in the third column, found "
                f"{cells[_NUMBER][:40]!r}. In CoNLL-2012 one blank line ends each sentence."
            )
        if len(cells) != width:
            raise InputError(f"{place} has {len(cells)} columns, and its sentence has {width}.")
        if cells[_WORD] == "[WORD]":
            raise InputError(f"{place}: the words are masked. Fill them in with skeleton2conll.")
    return sentence
