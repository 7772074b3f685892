"""The formats that results are written in: the suffixes of each, what it holds, and its writer."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from elmo_tf.errors import InputError


class OutputFormat(NamedTuple):
    suffixes: str
    writer: str  # The method of `VectorFile` that writes vectors in it.
    is_pooled: bool = False  # It has one row for each sentence.
    is_text: bool = False  # It can go to standard output.
    separator: str = ""


FORMATS = {
    "hdf5": OutputFormat(".hdf5 .h5 .hdf", "_write_hdf5"),
    "npz": OutputFormat(".npz", "_write_npz"),
    "jsonl": OutputFormat(".jsonl", "_write_json_lines", is_text=True),
    "parquet": OutputFormat(".parquet .pq", "_write_table", is_pooled=True),
    "csv": OutputFormat(".csv", "_write_table", is_pooled=True, is_text=True, separator=","),
    "tsv": OutputFormat(".tsv", "_write_table", is_pooled=True, is_text=True, separator="\t"),
    "npy": OutputFormat(".npy", "_write_matrix", is_pooled=True),
}
TABLE_FORMATS = tuple(name for name, kind in FORMATS.items() if kind.writer == "_write_table")


def table_format(path: str, asked: str | None) -> str:
    """For results that have a row each, of which JSON lines are one form."""
    known = *TABLE_FORMATS, "jsonl"
    if (name := format_by_name(path, asked, known)) not in known:
        raise InputError(
            f"These results are rows of a table. End the name {path} in .{', .'.join(known[:-1])} "
            "or .jsonl, or give one of those as --output-format."
        )
    return name


def format_by_name(path: str, asked: str | None, known: Iterable[str] = FORMATS) -> str | None:
    """The format that was asked for, or else the one of `known` that the name ends in."""
    if path == "-":
        if asked and not (asked in FORMATS and FORMATS[asked].is_text):
            raise InputError(f"Only JSON lines, CSV and TSV go to standard output, not {asked}.")
        return asked or "jsonl"
    suffix = Path(path).suffix.lower()
    return asked or next((name for name in known if suffix in FORMATS[name].suffixes.split()), None)
