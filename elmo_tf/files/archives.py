"""Zip and tar archives: refused if damaged, and unpacked within limits and within their folder."""

import contextlib
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple, Self

from elmo_tf.errors import ModelError, damage_refused

MAX_UNPACKED_BYTES = 20 * 2**30
MAX_MEMBERS = 10_000

_CHUNK_BYTES = 2**20
_ZIP_ENTRY = b"PK\x01\x02"  # Begins each entry in a zip's list of files.
DAMAGE = zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError


class Member(NamedTuple):
    name: str
    is_plain: bool
    content: IO[bytes] | None  # A folder has none. It can be read until the next member is taken.


def unpack(archive: Path, folder: Path, source: object) -> None:
    """`folder` is a new one. If the archive is refused, nothing of it is left there."""
    with refusing_damage(source), contextlib.ExitStack() as on_failure:
        on_failure.callback(shutil.rmtree, folder, ignore_errors=True)
        for member in members(archive, source):
            path = PureWindowsPath(member.name)  # It knows both kinds of separator, and drives.
            if not member.is_plain or path.anchor or ".." in path.parts:
                raise ModelError(
                    f"{source} holds {member.name!r}, which is a link or lies outside the "
                    "archive. Only plain files and folders are unpacked."
                )
            if member.content is not None:
                target = folder.joinpath(*path.parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(member.content, file)
        on_failure.pop_all()


def check_whole(archive: Path, source: object) -> None:
    """For an archive that goes to a library which may read only parts, and so no checksum."""
    with refusing_damage(source):
        for member in members(archive, source):
            if member.content is not None:
                read_to_end(member.content)


def is_archive(path: Path) -> bool:
    with contextlib.suppress(ModelError), refusing_damage(path):
        return path.is_file() and (zipfile.is_zipfile(path) or tarfile.is_tarfile(path))
    return False  # Its reader names the fault.


def legible_names(path: Path) -> Iterator[str]:
    """Whatever names a file shows as an archive, even if it is damaged or too large to unpack."""
    with contextlib.suppress(OSError, *DAMAGE), zipfile.ZipFile(path) as zipped:
        yield from zipped.namelist()
    with contextlib.suppress(OSError, *DAMAGE), tarfile.open(path) as tar:
        yield from (entry.name for entry in tar)


@contextlib.contextmanager
def open_member(archive: Path, name: str) -> Iterator[IO[bytes]]:
    with refusing_damage(archive), contextlib.closing(members(archive, archive)) as inside:
        yield next(member.content for member in inside if member.content and member.name == name)


def read_to_end(file: IO[bytes]) -> None:
    """Only there is its checksum compared."""
    while file.read(_CHUNK_BYTES):
        pass


def refusing_damage(source: object) -> contextlib.AbstractContextManager[None]:
    return damage_refused(source, "zip or tar archive", *DAMAGE, RuntimeError)


def members(archive: Path, source: object) -> Generator[Member, None, None]:
    """Only once the last has been taken is it known that none is missing."""
    return (_tar_members if tarfile.is_tarfile(archive) else _zip_members)(archive, source)


class _StrictHeader(tarfile.TarInfo):
    """`tarfile` takes a header that is bad, cut short or absent for the archive's end."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise  # A block of zeros, which is the true end.
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(error) from None


def _tar_members(archive: Path, source: object) -> Generator[Member, None, None]:
    size = 0
    with _opened(archive) as file, tarfile.open(fileobj=file, tarinfo=_StrictHeader) as tar:
        for count, entry in enumerate(tar, 1):
            size += entry.size
            _check_size(count, size, source)
            content = tar.extractfile(entry) if entry.isfile() else None
            yield Member(entry.name, entry.isfile() or entry.isdir(), content)
        # A compressor's checksum comes after the padding, however long that is.
        while padding := tar.fileobj.read(_CHUNK_BYTES):
            size += len(padding)
            _check_size(0, size, source)
            if padding.count(0) < len(padding):
                raise tarfile.ReadError("the zeros were a wiped header, not the end")


def _opened(archive: Path) -> IO[bytes]:
    """Unless it is told the format, `lzma` takes the zeros after bsdtar's xz for a cut stream."""
    with archive.open("rb") as file:
        is_xz = file.read(6) == b"\xfd7zXZ\0"
    return lzma.LZMAFile(archive, format=lzma.FORMAT_XZ) if is_xz else archive.open("rb")


def _zip_members(archive: Path, source: object) -> Generator[Member, None, None]:
    with archive.open("rb") as packed, open_zip(packed, source) as zipped:
        for info in zipped.infolist():
            is_plain = not stat.S_ISLNK(info.external_attr >> 16)
            with zipped.open(info) as file:  # This compares the two copies of its name.
                yield Member(info.filename, is_plain, None if info.is_dir() else file)


def open_zip(file: IO[bytes], source: object) -> zipfile.ZipFile:
    """Unlike a tar's, its members can be read in any order."""
    zipped = zipfile.ZipFile(file)
    entries = zipped.infolist()
    _check_size(len(entries), sum(info.file_size for info in entries), source)
    # `zipfile` looks from the end, so in a broken archive it may find a zip that lay inside.
    if not entries or min(info.header_offset for info in entries) > 4:  # Past any mark.
        raise zipfile.BadZipFile("it does not begin with a file")
    if any(_ZIP_ENTRY in info.extra + info.comment for info in entries):
        raise zipfile.BadZipFile("a wrong length hides the entries that follow")
    return zipped


def _check_size(count: int, size: int, source: object) -> None:
    if count > MAX_MEMBERS or size > MAX_UNPACKED_BYTES:
        raise ModelError(
            f"{source} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB or {MAX_MEMBERS:,} files. "
            "If you trust it, unpack it yourself and name the folder."
        )
