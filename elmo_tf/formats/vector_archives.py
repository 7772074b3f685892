"""A file of word vectors inside a zip or tar archive, as GloVe's and fastText's are published."""

import contextlib
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from elmo_tf.errors import ModelError
from elmo_tf.text.lines import FilePath, read_lines

_REMEDY = (
    "Name the encoding of its words with --vectors-encoding; latin-1 takes any byte. If the "
    "vectors are binary, save them with gensim's binary=False."
)
_NOTES = "readme", "license", "licence", "meta.", "."
_DAMAGE = OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError
_DAMAGE_OF_ARCHIVES = *_DAMAGE, zipfile.BadZipFile, tarfile.TarError


def is_archive(path: Path) -> bool:
    try:
        return path.is_file() and (zipfile.is_zipfile(path) or tarfile.is_tarfile(path))
    except _DAMAGE:
        return False  # Its reader names the fault.


def holds_only_vectors(path: Path) -> bool:
    """Whether this is a file inside an archive, or an archive of nothing but text and notes."""
    archive, inner = _split(path)
    with contextlib.suppress(*_DAMAGE_OF_ARCHIVES):
        if archive and not inner:
            names = _names(archive)
            return bool(names) and all(n.lower().endswith((".txt", ".vec")) for n in names)
    return bool(inner)


def vector_lines(path: FilePath, encoding: str) -> Iterator[tuple[int, str]]:
    """The numbered lines of a file, of an archive's only file, or of `archive.zip/file.txt`."""
    expanded = os.path.expanduser(path)
    archive, inner = _split(Path(expanded))
    if archive is None:
        yield from read_lines(expanded, encoding, _REMEDY)
        return
    try:
        names = _names(archive)
        chosen = [name for name in names if not inner or Path(name) == Path(inner)]
        if len(chosen) != 1:
            example = f", as in {archive / names[0]}" if names else ""
            raise ModelError(f"{archive} holds {names!r:.300}. Name one file after it{example}.")
        with _opened(archive, chosen[0]) as file:
            yield from read_lines(archive / chosen[0], encoding, _REMEDY, opened=file)
    except _DAMAGE_OF_ARCHIVES as error:
        raise ModelError(f"Cannot read {archive}: {error}. Fetch it again, or unpack it.") from None


def _split(path: Path) -> tuple[Path | None, str]:
    """The archive that the path names or leads through, and the rest of the path."""
    archive = next(filter(is_archive, [path, *path.parents]), None)
    return archive, "/".join(path.relative_to(archive).parts) if archive else ""


def _names(archive: Path) -> list[str]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            names = [member.filename for member in zipped.infolist() if not member.is_dir()]
    else:
        with tarfile.open(archive) as tar:
            names = [member.name for member in tar if member.isfile()]
    return [name for name in names if not PurePosixPath(name.lower()).name.startswith(_NOTES)]


@contextlib.contextmanager
def _opened(archive: Path, name: str) -> Iterator[IO[bytes] | None]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped, zipped.open(name) as file:
            yield file
    else:
        with tarfile.open(archive) as tar:
            yield tar.extractfile(next(member for member in tar if member.name == name))
