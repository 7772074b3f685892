"""Word vectors in word2vec's text format."""

import re
from pathlib import Path

from xopen import xopen

from elmo_tf.errors import InputError
from elmo_tf.files.atomic import replacing
from elmo_tf.files.paths import Handle, local_path
from elmo_tf.loaders.word_vectors import _HEADER, WordVectors, _as_one_field
from elmo_tf.outputs.checks import MAX_FIRST_LINE_BYTES, OutputKind


def write_word_vectors(vectors: WordVectors, path: Handle) -> None:
    """Writes word2vec's text format, compressed if the name ends in `.gz`, `.bz2` or `.xz`."""
    for word in vectors.words:
        if not word or re.search("[\0\t\r\n]", word):
            raise InputError(f"A file of word vectors cannot hold the word {word!r:.40}.")
    target = local_path(path)
    compression = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}.get(
        Path(path).suffix.lower()
    )
    row_format = "%s" + " %.6g" * vectors.dim + "\n"
    with (
        replacing(target) as partial,
        xopen(partial, "wb", threads=0, format=compression) as file,
    ):
        file.write(f"{len(vectors.words)} {vectors.dim}\n".encode())
        for word, vector in zip(vectors.words, vectors.matrix, strict=True):
            file.write((row_format % (_as_one_field(word), *vector.tolist())).encode())


def _has_our_digits(path: Path) -> bool:
    """GloVe writes no header. Others end a row in a space, pad with zeros or round otherwise."""
    with xopen(path, "rb", threads=0) as file:
        header, *rows = (file.readline(MAX_FIRST_LINE_BYTES).decode() for _ in range(100))
    numbers = [number for row in rows for number in row.removesuffix("\n").split(" ")[1:]]
    return (
        bool(_HEADER.fullmatch(header.removesuffix("\n")))
        and all(number == f"{float(number):.6g}" for number in numbers)
        and any(number != f"{float(number):.5g}" for number in numbers)
    )


WORD_VECTORS = OutputKind("vectors", _has_our_digits)
