"""The lines of a user's file."""

import codecs
import io
import itertools
import os
import re
from collections.abc import Iterator
from typing import IO, Any

from xopen import xopen

from elmo_tf.errors import InputError

FilePath = str | os.PathLike

MAX_LINE_CHARACTERS = 10_000_000

# Undecodable bytes arrive as surrogates. NUL is what UTF-16 looks like when read as UTF-8.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LONG_LINE = "\ud800"  # Stands for a line that was too long to keep. No byte decodes to it.
_REMEDY = (
    "Name the file's encoding with --encoding, such as cp1252 or utf-16. Pass --input-format if it "
    "is excel or parquet, and unpack it if it is a zip."
)


def display_name(path: str | os.PathLike) -> str:
    return "standard input" if path == "-" else str(path)


def read_lines(
    path: str | os.PathLike,
    encoding: str = "utf-8",
    remedy: str = _REMEDY,
    max_characters: int | None = None,
    opened: IO[bytes] | None = None,
    keep_damaged: bool = False,
    name: str | None = None,
    keep_returns: bool = False,
) -> Iterator[tuple[int, str]]:
    """Yields `(number from 1, line)` of a plain or compressed file, or of stdin for `-`.

    With a file that is already `opened`, such as one in an archive, `path` only names it. With
    `keep_damaged`, a line that is not text is passed on, for `check_undamaged` to refuse later.
    With `keep_returns`, a line keeps the carriage return that it ends in.
    """
    name, number = name or display_name(path), 0
    limit = max_characters or MAX_LINE_CHARACTERS
    try:
        with opened or xopen(path, "rb", threads=0) as binary:
            codec, newline = codecs.lookup(encoding).name, "" if keep_returns else None
            file = io.TextIOWrapper(binary, codec, "surrogateescape", newline)
            mark = codecs.BOM_UTF8.decode(file.encoding, "replace")
            misread_mark = () if file.encoding.startswith("utf") else mark
            for number in itertools.count(1):
                line = file.readline(limit + 1)
                if not line:
                    return
                line = line.removesuffix("\n")
                if number == 1 and line.startswith(misread_mark):
                    raise InputError(f"{name} is marked as UTF-8, not {encoding}.")
                if _NOT_TEXT.search(line):
                    # NUL in the first line shows that the whole file is something else.
                    if not keep_damaged or (number == 1 and "\0" in line):
                        raise UnicodeError
                    line = line.replace("\0", "\udc00")
                if len(line) > limit:
                    if not keep_damaged:
                        raise _too_long(f"{name}, line {number}", limit)
                    while line and not line.endswith("\n"):
                        line = file.readline(limit)
                    line = _LONG_LINE
                # Joined files have a byte order mark at the start of each part.
                yield number, line.removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(f"{name}, line {number} is not {encoding} text. {remedy}") from None
    except LookupError:
        raise InputError(f"There is no text encoding {encoding!r}. Try utf-8 or cp1252.") from None
    except InputError:
        raise
    except Exception as error:  # Each decompressor that xopen may choose has its own class.
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name}: {reason}.") from None


def check_readable(*paths: Any) -> None:
    """Reports a missing file before slow work. It reads nothing, as a pipe is read only once."""
    for path in filter(None, paths):
        if path != "-" and not os.access(path, os.R_OK):
            next(read_lines(path), None)  # Fails, and says why.


def check_undamaged(text: str, place: object, encoding: str) -> None:
    if not text.isascii() and _SURROGATE.search(text):
        if _LONG_LINE in text:
            raise _too_long(place, MAX_LINE_CHARACTERS)
        raise InputError(f"{place} is not {encoding} text. {_REMEDY}")


def _too_long(place: object, limit: int) -> InputError:
    return InputError(
        f"{place} has over {limit:,} characters. Put each sentence on a line of its own, or pass "
        "--input-format json."
    )
