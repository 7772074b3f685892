"""Protein and nucleotide sequences."""

import itertools
import re
import warnings
from collections.abc import Iterator

from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.text.source import Line, Place, Source, check_length

_RESIDUES = re.compile(r"[A-Z*.-]*")


def read_fasta(source: Source, unique_keys: bool) -> Iterator[tuple[Place, str, list[str]]]:
    """Each sequence's place, id and residues, in upper case and without a final `*`."""
    uses = {".": 1, "sentence_to_index": 1}  # HDF5 files cannot give these names to a record.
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
        key = _unique_key(header, uses if unique_keys else {})
        yield header.place, key, residues[:-1] if residues[-1:] == ["*"] else residues
        header = following


def _first_header(lines: Iterator[Line], source: Source) -> Line | None:
    """What stands above it may be a remark or a sequence, so only the user's word skips it."""
    first = next(lines, None)
    if first is None or first.text.startswith(">"):
        return first
    problem = f"{first.place}: expected a header that starts with '>', not {first.text[:40]!r}."
    header = next(itertools.dropwhile(lambda line: not line.text.startswith(">"), lines), None)
    if header is None:
        raise InputError(f"{problem} Put one above each sequence.")
    if source.options.input_format != "fasta":
        raise InputError(f"{problem} Pass --input-format fasta to skip all before the first.")
    warnings.warn(f"{problem} All before line {header.place.number} is skipped.", ElmoWarning, 2)
    return header


def _unique_key(header: Line, uses: dict[str, int]) -> str:
    place, words = header.place, header.text[1:].split()
    if not words:
        raise InputError(f"{place}: the FASTA header has no id after '>'.")
    key = wanted = words[0].replace("/", "_")  # In HDF5, '/' would start a group.
    while key in uses:
        uses[wanted] += 1
        key = f"{wanted}#{uses[wanted]}"
    if key != wanted:
        warnings.warn(f"{place}: the id {wanted} is taken, so this is {key}.", ElmoWarning, 2)
    uses[key] = 1
    return key
