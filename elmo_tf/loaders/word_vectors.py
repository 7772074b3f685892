"""Static word vectors behind ELMo's interface, and their GloVe and word2vec text files."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from elmo_tf.errors import InputError, ModelError, check_count
from elmo_tf.files.paths import Handle
from elmo_tf.files.streams import chunks
from elmo_tf.loaders.vector_archives import holds_only_vectors, is_archive, vector_lines
from elmo_tf.text.sentence_encoder import Layers, SentenceEncoder, layer_indices
from elmo_tf.text.token_lists import Sentence, token_lists
from elmo_tf.text.tokenizers import Tokenizer

MAX_NUMBERS = 2_000_000_000  # 8 GB. The largest GloVe file has a third of that.
_PARTS_OF_MODELS = ".hdf5", ".h5", ".json", ".keras"
MODEL_SUFFIXES = *_PARTS_OF_MODELS, ".zip", ".tar", ".tar.gz", ".tgz"

_HEADER = re.compile(r"([0-9]{1,12}) ([0-9]{1,12})")
_LAYOUT = "Each line holds a word and then its numbers, with spaces between."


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
    """Whether this names a local file that is neither a model's archive nor a part of a model."""
    if not isinstance(handle, Handle) or str(handle).lower().endswith(_PARTS_OF_MODELS):
        return False
    path = Path(os.path.expanduser(handle))
    if os.path.isfile(path) and not is_archive(path):
        return not path.name.lower().endswith(MODEL_SUFFIXES)
    return holds_only_vectors(path)


def read_word_vectors(
    path: Handle, max_words: int | None = None, encoding: str = "utf-8"
) -> WordVectors:
    """Reads GloVe's or word2vec's text format. A repeated word keeps its first vector.

    `path` may be a zip or tar archive of one such file, or `archive.zip/file.txt`.
    """
    check_count("max_words", 1 if max_words is None else max_words)
    promised, dim, lines = _read_header(
        vector_lines(path, encoding, to_end=max_words is None), path
    )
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
