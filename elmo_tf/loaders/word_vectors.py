"""Static word vectors behind ELMo's interface, and their GloVe and word2vec text files."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np
from xopen import xopen

from elmo_tf.errors import InputError, ModelError, check_count, damage_refused
from elmo_tf.files.archives import is_archive, members, open_member, read_to_end, refusing_damage
from elmo_tf.files.lines import read_lines
from elmo_tf.files.paths import Handle
from elmo_tf.files.streams import chunks
from elmo_tf.loaders import keras_file, model_folder
from elmo_tf.loaders.formats import format_of_file
from elmo_tf.text.sentence_encoder import Layers, SentenceEncoder, layer_indices
from elmo_tf.text.token_lists import Sentence, token_lists
from elmo_tf.text.tokenizers import Tokenizer

MAX_NUMBERS = 2_000_000_000  # 8 GB. The largest GloVe file has a third of that.
MODEL_SUFFIXES = *model_folder.SUFFIXES, keras_file.SUFFIX, ".zip", ".tar", ".tar.gz", ".tgz"

_HEADER = re.compile(r"([0-9]{1,12}) ([0-9]{1,12})")
_LAYOUT = "Each line holds a word and then its numbers, with spaces between."
_REMEDY = (
    "Name the encoding of its words with --vectors-encoding; latin-1 takes any byte. If the "
    "vectors are binary, save them with gensim's binary=False."
)
_NOTES = "readme", "license", "licence", "meta.", "."


class WordVectors(SentenceEncoder):
    """One layer. A token is looked up as written, then in lower case, and is else zeros."""

    tokenizer: Tokenizer = "auto"

    def __init__(self, words: Iterable[str], matrix: np.ndarray) -> None:
        self.words = list(words)
        self.matrix = np.asarray(matrix, np.float32)
        if self.matrix.ndim != 2 or len(self.matrix) != len(self.words) or not self.matrix.size:
            raise InputError(
                f"Expected some words and a row of numbers for each, not {len(self.words)} words "
                f"and shape {self.matrix.shape}."
            )
        self._rows: dict[str, int] = {}
        for row, word in enumerate(self.words):
            self._rows.setdefault(_as_one_field(word), row)

    @property
    def dim(self) -> int:
        return self.matrix.shape[1]

    @property
    def num_layers(self) -> int:
        return 1

    def row_of(self, token: str) -> int:
        """The token's row of `matrix`, or -1."""
        token = _as_one_field(token)
        return self._rows.get(token, self._rows.get(token.lower(), -1))

    def embed_iter(
        self, sentences: Iterable[Sentence], layers: Layers = "average"
    ) -> Iterator[np.ndarray]:
        layer_indices(layers, 1)
        arrays = map(self._look_up, token_lists(sentences, self.tokenizer))
        return (array[None] if layers == "all" else array for array in arrays)

    def _look_up(self, tokens: list[str]) -> np.ndarray:
        rows = np.fromiter(map(self.row_of, tokens), np.int64)
        vectors = self.matrix[rows]
        vectors[rows < 0] = 0
        return vectors


def _as_one_field(word: str) -> str:
    """A treebank's word may hold spaces, as in `10 000`. No-break ones survive in a file."""
    return word.replace(" ", "\xa0")


def holds_word_vectors(handle: Handle | None) -> bool:
    """Whether this names a local file that is neither a model's archive nor a part of a model.

    Of archives, that is a file inside one, or one of nothing but text and notes.
    """
    if not isinstance(handle, Handle):
        return False
    path = Path(os.path.expanduser(handle))
    if path.name.lower().endswith(model_folder.SUFFIXES) or format_of_file(path.name):
        return False
    archive, inner = _split(path)
    if archive is None:
        return os.path.isfile(path) and not path.name.lower().endswith(MODEL_SUFFIXES)
    with contextlib.suppress(ModelError):
        if not inner and (names := _names(archive)):
            return all(name.lower().endswith((".txt", ".vec")) for name in names)
    return bool(inner)


def read_word_vectors(
    path: Handle, max_words: int | None = None, encoding: str = "utf-8"
) -> WordVectors:
    """Reads GloVe's or word2vec's text format. A repeated word keeps its first vector.

    `path` may be a zip or tar archive of one such file, or `archive.zip/file.txt`.
    """
    check_count("max_words", 1 if max_words is None else max_words)
    promised, dim, lines = _read_header(_vector_lines(path, encoding, max_words is None), path)
    words: dict[str, None] = {}
    table = bytearray()  # It grows in place, where joining arrays would double the memory.
    rows_read = 0
    rows = (_split_row(path, number, line, dim, promised is not None) for number, line in lines)
    for chunk in chunks(rows, min(1024, max_words or 1024), lambda _: dim, 1_000_000):
        rows_read += len(chunk)
        for (_, word, _), vector in zip(chunk, _parse_numbers(path, chunk), strict=True):
            if word and word not in words and len(words) != max_words:
                words[word] = None
                table += vector.data
        if len(words) == max_words:
            break
        if max(len(words), min(promised or 0, max_words or MAX_NUMBERS)) * dim > MAX_NUMBERS:
            raise ModelError(f"{path} has over {MAX_NUMBERS:,} numbers. Keep only its first lines.")
    else:
        if promised not in (None, rows_read):
            raise ModelError(
                f"{path} has {rows_read:,} words, but its first line promises {promised:,}. If it "
                "was shortened on purpose, remove that line."
            )
    return WordVectors(words, np.frombuffer(table, np.float32).reshape(-1, dim))


def _vector_lines(path: Handle, encoding: str, to_end: bool) -> Iterator[tuple[int, str]]:
    """The numbered lines of a file, of an archive's only file, or of `archive.zip/file.txt`.

    A checksum comes last. So unless the caller reads `to_end`, it is looked at beforehand.
    """
    expanded = os.path.expanduser(path)
    archive, inner = _split(Path(expanded))
    if archive is None:
        if not to_end and expanded.lower().endswith((".gz", ".bz2", ".xz")):
            faults = damage_refused(path, "compressed file", Exception)  # Each codec has its own.
            with faults, xopen(expanded, "rb", threads=0) as file:
                read_to_end(file)
        yield from read_lines(expanded, encoding, _REMEDY)
        return
    names = _names(archive)
    chosen = [name for name in names if not inner or Path(name) == Path(inner)]
    if len(chosen) != 1:
        example = f", as in {archive / names[0]}" if names else ""
        raise ModelError(f"{archive} holds {names!r:.300}. Name one file after it{example}.")
    if not to_end:
        with open_member(archive, chosen[0]) as file:
            read_to_end(file)
    with open_member(archive, chosen[0]) as file:
        yield from read_lines(archive / chosen[0], encoding, _REMEDY, opened=file)


def _split(path: Path) -> tuple[Path | None, str]:
    """The archive that the path names or leads through, and the rest of the path."""
    archive = next(filter(is_archive, [path, *path.parents]), None)
    return archive, "/".join(path.relative_to(archive).parts) if archive else ""


def _names(archive: Path) -> list[str]:
    with refusing_damage(archive):
        names = [member.name for member in members(archive, archive) if member.content]
    return [name for name in names if not PurePosixPath(name.lower()).name.startswith(_NOTES)]


def _read_header(
    raw_lines: Iterable[tuple[int, str]], path: Handle
) -> tuple[int | None, int, Iterator[tuple[int, str]]]:
    """The number of rows if the file states it, the numbers in a row, and the rows' lines."""
    lines = (
        (number, re.sub("[ \t]+", " ", line) if "\t" in line or "  " in line else line)
        for number, raw in raw_lines
        if (line := raw.rstrip(" \t"))  # Other white space can be a word.
    )
    first = next(lines, None)
    header = _HEADER.fullmatch(first[1].lstrip(" ")) if first else None
    first = next(lines, None) if header else first
    if first is None:
        raise ModelError(f"{path} holds no word vectors. {_LAYOUT}")
    ending = itertools.takewhile(_is_number, reversed(first[1].lstrip(" ").split(" ")[1:]))
    dim = int(header[2]) if header else len(list(ending))
    if not dim:
        raise ModelError(f"{path}, line {first[0]} is no word vector: {first[1][:40]!r}. {_LAYOUT}")
    return int(header[1]) if header else None, dim, itertools.chain([first], lines)


def _split_row(
    path: Handle, number: int, line: str, dim: int, dim_is_stated: bool
) -> tuple[int, str, str]:
    """A word may hold spaces, as ". . ." does in GloVe 840B, or be a space, which no token is."""
    *parts, numbers = line.split(" ", max(0, line.count(" ") + 1 - dim))
    word = " ".join(parts).strip(" ")
    # Only a header can tell "route 9" from "route" with a number too many.
    last = word.rpartition(" ")[2]
    too_long = " " in word and _is_number(last) and not (dim_is_stated and last.isdigit())
    if not parts or too_long:
        raise ModelError(
            f"{path}, line {number}: expected a word and {dim} numbers, not "
            f"{line.count(' ') + 1} fields: {line[:40]!r}."
        )
    return number, word, numbers


def _parse_numbers(path: Handle, rows: list[tuple[int, str, str]]) -> np.ndarray:
    try:
        matrix = np.loadtxt([row[2] for row in rows], np.float32, None, " ", ndmin=2)
        if np.isfinite(matrix).all():
            return matrix
    except ValueError:
        pass
    if len(rows) > 1:  # Find the line at fault.
        return np.concatenate([_parse_numbers(path, [row]) for row in rows])
    number, word, numbers = rows[0]
    raise ModelError(
        f"{path}, line {number}: after {word[:40]!r}, expected only finite numbers such as -0.25, "
        f"not {numbers[:40]!r}."
    )


def _is_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))  # A decimal comma must not pass for a part of the word.
    except ValueError:
        return False
    return True
