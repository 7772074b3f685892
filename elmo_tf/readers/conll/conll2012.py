"""The documents, sentences and words of CoNLL-2012 files, which hold roles and coreference."""

import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from elmo_tf.errors import InputError
from elmo_tf.files.lines import FilePath
from elmo_tf.readers.conll.rows import conll_cells
from elmo_tf.readers.formats import format_of
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.source import Line, Row, Source, check_length

WordRows = list[Row]

_DOCUMENT, _PART, _NUMBER, _WORD = range(4)
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_BOUNDARY = re.compile(r"(?i)\s*#\s*(begin|end) document")


def is_conll2012(source: Source) -> bool:
    """By its first line or, where that was cut off, by OntoNotes' names."""
    if {source.format, format_of(source.path)} & {"csv", "excel"}:
        return False
    return bool(_BOUNDARY.match(source.first_text())) or "gold_conll" in source.name


def read_documents(path: FilePath, options: ReadOptions) -> Iterator[tuple[str, list[WordRows]]]:
    """The name and the sentences of each part of a document, in a file or a folder."""
    for file in _files(Path(path)) if Path(path).is_dir() else [path]:
        yield from documents_of(Source(file, options))


def documents_of(source: Source) -> Iterator[tuple[str, list[WordRows]]]:
    document: list[WordRows] = []
    for sentence in _sentences(source.lines):
        if document and (not sentence or _name(sentence) != _name(document[0])):
            yield _name(document[0]), document
            document = []
        if sentence:
            document.append(_checked(sentence))


def unescape(word: str) -> str:
    """Undoes the Penn Treebank's escapes, which the language model has never seen."""
    for escape, bracket in _BRACKETS.items():
        word = word.replace(escape, bracket)
    return word.replace("\\/", "/").replace("\\*", "*")


def words(sentence: WordRows) -> list[str]:
    """In transcribed speech, OntoNotes puts a slash before a sentence's last mark."""
    forms = (cells[_WORD] for _, cells in sentence)
    return [form[1:] if form in ("/.", "/?", "/-") else unescape(form) for form in forms]


def _files(folder: Path) -> list[Path]:
    files = sorted(
        file
        for file in folder.rglob("[!.]*")
        if "conll" in file.name.lower() and format_of(file) == "conll"
    )
    if not files:
        raise InputError(f"{folder} holds no files whose names end in _conll or .conll.")
    # OntoNotes has each document twice, once with automatic parses.
    return [file for file in files if "gold_conll" in file.name] or files


def _name(sentence: WordRows) -> str:
    cells = sentence[0][1]
    return f"{cells[_DOCUMENT]}_{cells[_PART]}"


def _sentences(lines: Iterator[Line]) -> Iterator[WordRows]:
    """An empty sentence follows the last of a document."""
    sentence: WordRows = []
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
            sentence.append(Row(place, cells))
            check_length(len(sentence), sentence[0][0])
    if unended:
        raise InputError(f"{unended} begins a document with no '#end document'. Is it cut short?")
    yield from [sentence, []]


def _checked(sentence: WordRows) -> WordRows:
    widest = max(len(cells) for _, cells in sentence)
    for _, cells in sentence:
        if len(cells) == widest - 1 and cells[-1] == "_":  # LitBank leaves the last cell empty.
            cells.append("-")
    width = statistics.mode(len(cells) for _, cells in sentence)
    previous = -1
    for place, cells in sentence:
        # Published files skip a number where a word was removed, so numbers need only rise.
        number = cells[_NUMBER]
        if not re.fullmatch("[0-9]{1,9}", number) or int(number) <= previous:
            raise InputError(
                f"{place}: expected word {previous + 1} in the third column, found "
                f"{number[:40]!r}. In CoNLL-2012 one blank line ends each sentence."
            )
        previous = int(number)
        if len(cells) != width:
            raise InputError(f"{place} has {len(cells)} columns, and its sentence has {width}.")
        if cells[_WORD] == "[WORD]":
            raise InputError(f"{place}: the words are masked. Fill them in with skeleton2conll.")
    return sentence
