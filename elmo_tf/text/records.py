"""Sentences from lines of text, CoNLL-U and FASTA. Every command reads through here."""

import itertools
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.text.lines import display_name, read_lines
from elmo_tf.text.read_options import ReadOptions
from elmo_tf.text.sentences import MAX_SENTENCE_TOKENS, chunks
from elmo_tf.text.tokenizers import Tokenizer, split

Lines = Iterable[tuple[int, str]]

_FORMAT_OF_SUFFIX = {".conllu": "conllu"} | dict.fromkeys(
    [".fasta", ".fa", ".faa", ".fas", ".fna", ".fsa"], "fasta"
)
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")
_RESIDUES = re.compile(r"[A-Z*.-]*")
_SIGNS = {
    "conllu": re.compile(r"(?m)^1(\t[^\t\n]+){9}$"),
    # Mail quotes with '>' too, so past the first line only capitals or a long run will do.
    "fasta": re.compile(r"(?m)\A>.*\n[A-Za-z*-]+$|^>\S.*\n([A-Z*-]{5}[A-Z *-]*|[a-z*-]{25,})$"),
}


class Record(NamedTuple):
    key: str  # The user's id, or else the record's number from 0.
    line: int  # Where it begins in the file, from 1.
    text: str
    tokens: list[str]


def format_of(path: str | os.PathLike, text_format: str = "auto") -> str:
    """The format asked for or, for `"auto"`, the one that the file's name states, if any."""
    if text_format != "auto":
        return text_format
    name = re.sub(r"\.(gz|bz2|xz)$", "", Path(path).name.lower())
    return _FORMAT_OF_SUFFIX.get(Path(name).suffix, "auto")


def read_records(
    path: str | os.PathLike, options: ReadOptions | None = None, unique_keys: bool = True
) -> Iterator[Record]:
    """Streams a file's sentences. The tokenizer applies to lines of text only.

    To keep FASTA keys unique, all of them must be remembered.
    """
    options = options or ReadOptions()
    name, lines = display_name(path), read_lines(path, options.encoding)
    text_format, tokenizer = format_of(path, options.input_format), options.tokenizer
    if text_format == "conllu":
        records = _read_conllu(lines, name)
    elif text_format == "fasta":
        records = _read_fasta(lines, name, unique_keys)
    else:
        records = _read_text(_if_plain(lines, name) if text_format == "auto" else lines, tokenizer)
    for record in records:
        _check_length(len(record.tokens), name, record.line)
        yield record


def _check_length(tokens: int, name: str, line: int) -> None:
    if tokens > MAX_SENTENCE_TOKENS:
        raise InputError(
            f"{name}, line {line}: a sentence may have at most {MAX_SENTENCE_TOKENS:,} tokens. "
            "Split it."
        )


def _if_plain(lines: Iterator[tuple[int, str]], name: str) -> Lines:
    """Refuses to read as sentences what looks like another format under a neutral name."""
    head = list(itertools.islice(lines, 100))
    content = "\n".join(line[:200].strip() for _, line in head if line.strip())
    looks_like = next((kind for kind, sign in _SIGNS.items() if sign.search(content)), None)
    if looks_like:
        raise InputError(
            f"{name} looks like {looks_like}, but its name does not say so. Pass --input-format "
            f"{looks_like}, or --input-format text if each line is a sentence."
        )
    return itertools.chain(head, lines)


def _read_text(lines: Lines, tokenizer: Tokenizer) -> Iterator[Record]:
    for chunk in chunks(lines, 256, lambda line: len(line[1]), 100_000):
        sentences = split([line for _, line in chunk], tokenizer)
        for (number, line), tokens in zip(chunk, sentences, strict=True):
            yield Record(str(number - 1), number, line.strip(), tokens)


def _read_conllu(lines: Lines, name: str) -> Iterator[Record]:
    """Reads the words' forms. Multiword ranges (`1-2`) and empty nodes (`1.1`) are not words."""
    keys, first_line = itertools.count(), 0
    forms: list[str] = []
    for number, line in itertools.chain(lines, [(0, "")]):
        line = line.strip()
        if not line and forms:
            yield Record(str(next(keys)), first_line, " ".join(forms), forms)
            forms = []
        if not line or line.startswith("#"):
            continue
        columns = line.split("\t")
        if len(columns) != 10 or not _CONLLU_ID.fullmatch(columns[0]) or not columns[1].strip():
            raise InputError(
                f"{name}, line {number} is not CoNLL-U, which has a word's number, its form and "
                f"eight more columns between tabs: {line[:40]!r}."
            )
        if columns[0].isdigit():
            if columns[0] != str(len(forms) + 1):
                raise InputError(
                    f"{name}, line {number}: expected word {len(forms) + 1}, found {columns[0]}. "
                    "In CoNLL-U one blank line ends each sentence, and none stands inside it."
                )
            first_line = first_line if forms else number
            forms.append(columns[1].strip())
            _check_length(len(forms), name, first_line)


def _read_fasta(lines: Lines, name: str, unique_keys: bool) -> Iterator[Record]:
    """Reads a token for each residue, in upper case, without a final `*`."""
    uses = {".": 1, "sentence_to_index": 1}  # HDF5 files cannot give these names to a record.
    key, first_line = None, 0
    residues: list[str] = []
    for number, line in itertools.chain(lines, [(0, ">")]):
        line = line.strip()
        if line.startswith(">"):
            if key is not None:
                residues = residues[:-1] if residues[-1:] == ["*"] else residues
                yield Record(key, first_line, "".join(residues), residues)
            if number:
                key = _unique_key(line[1:], uses if unique_keys else {}, f"{name}, line {number}")
                first_line, residues = number, []
        elif line and not line.startswith(";"):
            letters = "".join(line.split()).upper()
            if key is None or not _RESIDUES.fullmatch(letters):
                expected = "a header that starts with '>'" if key is None else "residue letters"
                raise InputError(f"{name}, line {number}: expected {expected}, not {line[:40]!r}.")
            residues.extend(letters)
            _check_length(len(residues), name, first_line)


def _unique_key(header: str, uses: dict[str, int], place: str) -> str:
    if not header.split():
        raise InputError(f"{place}: the FASTA header has no id after '>'.")
    key = wanted = header.split()[0].replace("/", "_")  # In HDF5, '/' would start a group.
    while key in uses:
        uses[wanted] += 1
        key = f"{wanted}#{uses[wanted]}"
    if key != wanted:
        warnings.warn(f"{place}: the id {wanted} is taken, so this is {key}.", ElmoWarning, 2)
    uses[key] = 1
    return key
