"""The formats of users' files: the suffixes of each, the options that it uses, and its reader."""

import pkgutil
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from elmo_tf.errors import InputError
from elmo_tf.files.lines import FilePath
from elmo_tf.readers.read_options import ReadOptions


class InputFormat(NamedTuple):
    suffixes: str
    options: set[str]
    # What its reader gives: sentences with their keys, rows of strings, or records of named values.
    holds: Literal["texts", "rows", "objects"]
    reader: str  # In this package. It is given by name, as readers need the formats in turn.

    @property
    def read(self) -> Callable[..., Any]:
        return pkgutil.resolve_name(f"{__package__}.{self.reader}")


_TEXT, _COLUMNS = {"encoding"}, {"text_column", "id_column", "label_column", "tag_scheme"}
_FIELDS = _TEXT | _COLUMNS
_DELIMITED, _SHEETS = {*_FIELDS, "header", "quoting"}, {*_COLUMNS, "header", "sheet"}
_GRID, _JSON, _CONLL = "tables.grids:read_grid", "json_values:read_json", "records:conll_texts"
FORMATS = {
    "text": InputFormat("", _TEXT, "texts", "records:line_texts"),
    "csv": InputFormat(".csv", _DELIMITED, "rows", _GRID),
    "tsv": InputFormat(".tsv .tab", _DELIMITED, "rows", _GRID),
    "json": InputFormat(".json", _FIELDS, "objects", _JSON),
    "jsonl": InputFormat(".jsonl .ndjson", _FIELDS, "objects", _JSON),
    "excel": InputFormat(".xlsx .xlsm .xlsb .xls .ods", _SHEETS, "rows", _GRID),
    "parquet": InputFormat(".parquet .pq", _COLUMNS, "objects", "tables.binary:read_parquet"),
    "fasttext": InputFormat("", _FIELDS, "objects", "tables.rows:read_fasttext"),
    "conll": InputFormat(".conll .conllx .iob .iob2 .bio", _DELIMITED, "texts", _CONLL),
    "conllu": InputFormat(".conllu .conllup", {*_FIELDS, "header"}, "texts", _CONLL),
    "fasta": InputFormat(".fasta .fa .faa .fas .fna .fsa", _TEXT, "texts", "fasta:read_fasta"),
}
GRID_FORMATS = tuple(name for name, kind in FORMATS.items() if kind.holds == "rows")
OBJECT_FORMATS = tuple(name for name, kind in FORMATS.items() if kind.holds == "objects")
# Under a name that states no format, a file may be a table, or trees.
_USED = {"auto": {*_DELIMITED, "phrases"}} | {name: kind.options for name, kind in FORMATS.items()}


def format_of(path: FilePath, input_format: str = "auto") -> str:
    """The format asked for or, for `"auto"`, the one that the file's name states, if any."""
    if input_format in FORMATS:
        return input_format
    if input_format != "auto":
        raise InputError(f"The format is auto, {', '.join(FORMATS)}, not {input_format!r}.")
    suffix = Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", Path(path).name.lower())).suffix
    if suffix.endswith("_conll"):  # As in OntoNotes' .v4_gold_conll.
        return "conll"
    return next((name for name in FORMATS if suffix in FORMATS[name].suffixes.split()), "auto")


def check_options_apply(
    options: ReadOptions, paths: Iterable[FilePath], has_parts: bool = False
) -> None:
    """Refuses an option that the user gave, and that none of a command's files would use.

    Records that `has_parts`, such as a label or a second text, are never read as whole lines.
    """
    formats = sorted({_read_as(path, options, has_parts) for path in paths})
    unused = set.union(*_USED.values()).difference(*(_USED[name] for name in formats))
    for name in sorted(unused if formats else []):
        if getattr(options, name) != getattr(ReadOptions, name):
            read_as = " or ".join(formats).replace("auto", "text")
            raise InputError(
                f"--{name.replace('_', '-')} has no effect on a file that is read as {read_as}. "
                "Leave it out, or name another format with --input-format."
            )


def _read_as(path: FilePath, options: ReadOptions, has_parts: bool) -> str:
    name = format_of(path, options.input_format)
    if name == "conll" and format_of(path) == "excel":
        return "excel"
    if name in ("auto", "text"):
        return "auto" if has_parts or (name == "auto" and options.names_columns) else "text"
    return name
