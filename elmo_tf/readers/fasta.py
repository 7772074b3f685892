"""Protein and nucleotide sequences."""

import re
import warnings
from collections.abc import Iterator

from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.readers.source import Line, Place, Source, check_length

_RESIDUES = re.compile(r"[A-Z*.-]*")
_SEQUENCE = re.compile(r"[A-Z][A-Z*-]{4,}|[a-z][a-z*-]{24,}")


def read_fasta(source: Source) -> Iterator[tuple[Place, str, list[str]]]:
    """Each sequence's place, id and residues, in upper case and without a final `*`."""
    lines = (Line(place, text.strip()) for place, text in source.lines)
    lines = (line for line in lines if line.text and not line.text.startswith(";"))
    header = _first_header(lines, source)
    while header:
        residues: list[str] = []
        following = None
        for line in lines:
            if line.text.startswith(">"):
                following = line
                break
            letters = "".join(line.text.split()).upper()
            if not _RESIDUES.fullmatch(letters):
                raise InputError(f"{line.place}: expected residue letters, not {line.text[:40]!r}.")
            residues.extend(letters)
            check_length(len(residues), header.place)
        yield header.place, _id(header), residues[:-1] if residues[-1:] == ["*"] else residues
        header = following


def _first_header(lines: Iterator[Line], source: Source) -> Line | None:
    """What stands above it may be a remark or a sequence, so only the user's word skips it."""
    first = header = next(lines, None)
    while header and not header.text.startswith(">") and not _SEQUENCE.fullmatch(header.text):
        header = next(lines, None)
    if first is None or first.text.startswith(">"):
        return first
    problem = f"{first.place}: expected a header that starts with '>', not {first.text[:40]!r}."
    if header is None or not header.text.startswith(">"):
        raise InputError(f"{problem} Put one above each sequence, and ';' before each remark.")
    if source.options.input_format != "fasta":
        raise InputError(f"{problem} Pass --input-format fasta to skip all before the first.")
    warnings.warn(f"{problem} All before line {header.place.number} is skipped.", ElmoWarning, 2)
    return header


def _id(header: Line) -> str:
    if words := header.text[1:].split():
        return words[0]
    raise InputError(f"{header.place}: the FASTA header has no id after '>'.")
