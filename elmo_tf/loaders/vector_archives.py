"""A file of word vectors inside a zip or tar archive, as GloVe's and fastText's are published."""

import contextlib
import os
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from xopen import xopen

from elmo_tf.errors import ModelError
from elmo_tf.files.archives import members, read_to_end, refusing_damage
from elmo_tf.files.lines import FilePath, read_lines

_REMEDY = (
    "Name the encoding of its words with --vectors-encoding; latin-1 takes any byte. If the "
    "vectors are binary, save them with gensim's binary=False."
)
_NOTES = "readme", "license", "licence", "meta.", "."


def is_archive(path: Path) -> bool:
    with contextlib.suppress(ModelError), refusing_damage(path):
        return path.is_file() and (zipfile.is_zipfile(path) or tarfile.is_tarfile(path))
    return False  # Its reader names the fault.


def holds_only_vectors(path: Path) -> bool:
    """Whether this is a file inside an archive, or an archive of nothing but text and notes."""
    archive, inner = _split(path)
    with contextlib.suppress(ModelError):
        if archive and not inner:
            names = _names(archive)
            return bool(names) and all(n.lower().endswith((".txt", ".vec")) for n in names)
    return bool(inner)


def vector_lines(path: FilePath, encoding: str, to_end: bool = False) -> Iterator[tuple[int, str]]:
    """The numbered lines of a file, of an archive's only file, or of `archive.zip/file.txt`.

    A checksum comes last. So unless the caller reads `to_end`, it is looked at beforehand.
    """
    expanded = os.path.expanduser(path)
    archive, inner = _split(Path(expanded))
    if archive is None:
        if not to_end and expanded.lower().endswith((".gz", ".bz2", ".xz")):
            _check_compressed(expanded)
        yield from read_lines(expanded, encoding, _REMEDY)
        return
    names = _names(archive)
    chosen = [name for name in names if not inner or Path(name) == Path(inner)]
    if len(chosen) != 1:
        example = f", as in {archive / names[0]}" if names else ""
        raise ModelError(f"{archive} holds {names!r:.300}. Name one file after it{example}.")
    if not to_end:
        with _opened(archive, chosen[0]) as file:
            read_to_end(file)
    with _opened(archive, chosen[0]) as file:
        yield from read_lines(archive / chosen[0], encoding, _REMEDY, opened=file)


def _check_compressed(path: str) -> None:
    try:
        with xopen(path, "rb", threads=0) as file:
            read_to_end(file)
    except Exception as error:  # Each decompressor that xopen may choose has its own class.
        reason = getattr(error, "strerror", None) or error
        raise ModelError(f"Cannot read {path}: {reason}. Fetch it again.") from None


def _split(path: Path) -> tuple[Path | None, str]:
    """The archive that the path names or leads through, and the rest of the path."""
    archive = next(filter(is_archive, [path, *path.parents]), None)
    return archive, "/".join(path.relative_to(archive).parts) if archive else ""


def _names(archive: Path) -> list[str]:
    with refusing_damage(archive):
        names = [member.name for member in members(archive, archive) if member.content]
    return [name for name in names if not PurePosixPath(name.lower()).name.startswith(_NOTES)]


@contextlib.contextmanager
def _opened(archive: Path, name: str) -> Iterator[IO[bytes]]:
    with refusing_damage(archive), contextlib.closing(members(archive, archive)) as inside:
        yield next(member.content for member in inside if member.content and member.name == name)
