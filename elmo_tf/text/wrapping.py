"""Tells the line breaks that only wrap a text from those that its writer meant."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

MAX_WIDTH = 200  # No program wraps lines at more characters.

_FULL = 0.7  # Of the width. Indents and proportional fonts leave a wrapped line this short.
_FINISHED = re.compile(r"""[.!?…。！？؟۔।॥።][\s"'“”‘’«»)\]」』]*$""")
_BULLET = re.compile(r"\s*([-*+•·]|#+)\s")
NUMBERED = re.compile(r"\s*\(?(\d{1,2}|[a-z])[.)]\s")


class Layout(NamedTuple):
    width: int
    is_wrapped: bool
    keeps_lines_apart: bool  # Whether there are enough lines to be sure that it is not wrapped.
    has_capitals: bool

    def continues(self, line: str, below: str) -> bool:
        """Whether a sentence may run on from one line to the next."""
        if not line.strip() or not below.strip() or line.startswith("#"):
            return False
        is_full = _is_full(line, below, self.width) and not self.keeps_lines_apart
        if _BULLET.match(below):
            return False
        if NUMBERED.match(below):  # It may also be the end of "see Figure 3."
            return is_full and not (NUMBERED.match(line) or line.rstrip()[-1] in ".:;")
        if self.keeps_lines_apart and (_is_finished(line) or not self.has_capitals):
            return False
        return is_full or _initial(below).islower() or line.rstrip().endswith(",")


def layout_of(lines: Sequence[str]) -> Layout:
    """Text is wrapped if many of its lines stop at one width, in the middle of a sentence."""
    filled = [line for line in lines if line.strip()]
    lengths = sorted(len(line.rstrip()) for line in filled) or [0]
    width = min(lengths[len(lengths) * 9 // 10], MAX_WIDTH)
    pairs = [pair for pair in itertools.pairwise(lines) if all(map(str.strip, pair))]
    cut = [(line, below) for line, below in pairs if not _is_finished(line) and _goes_on(below)]
    has_capitals = any(map(_is_capitalised, filled))
    # Separate texts in small letters seem to be cut too, but given enough, their lengths vary.
    enough = 1 if has_capitals or not any(map(str.islower, filled)) else 8
    wraps = sum(_is_full(*pair, width) for pair in cut)
    is_wrapped = wraps >= max(enough, 0.75 * len(cut), len(pairs) / 5)
    is_wrapped &= any(map(_is_finished, filled))
    long = sum(len(line) > _FULL * width for line, _ in pairs)
    is_sure = long >= 3 and (wraps < long / 4 or not has_capitals)
    return Layout(width, is_wrapped, is_sure and not is_wrapped, has_capitals)


def _is_finished(line: str) -> bool:
    return bool(_FINISHED.search(line.rstrip()[-10:]))


def _is_full(line: str, below: str, width: int) -> bool:
    """Whether the next word would hardly have fitted."""
    length = len(line.rstrip())
    return length <= MAX_WIDTH and length + 1 + len(below.split(None, 1)[0]) > _FULL * width


def _initial(line: str) -> str:
    return line.lstrip(" \t\"'“‘„«([¿¡")[:1]


def _is_capitalised(line: str) -> bool:
    return _initial(line).isupper()


def _goes_on(line: str) -> bool:
    """Whether it begins with a small letter, or with one of a script that has no capitals."""
    return _initial(line).isalpha() and not (_is_capitalised(line) or line.startswith("http"))
