"""Which of the reading options each format uses. One that has no effect is a mistake."""

from collections.abc import Iterable

from elmo_tf.errors import InputError
from elmo_tf.files.lines import FilePath
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.source import format_of

_COLUMNS = {"text_column", "id_column", "label_column", "tag_scheme"}
_DELIMITED = {*_COLUMNS, "encoding", "header", "quoting"}
_USED = {
    "auto": {*_DELIMITED, "phrases"},  # A table, or trees, under a name that states no format.
    "text": {"encoding"},
    "fasta": {"encoding"},
    "csv": _DELIMITED,
    "tsv": _DELIMITED,
    "conll": _DELIMITED,
    "conllu": {*_COLUMNS, "encoding", "header"},
    "json": {*_COLUMNS, "encoding"},
    "jsonl": {*_COLUMNS, "encoding"},
    "fasttext": {*_COLUMNS, "encoding"},
    "excel": {*_COLUMNS, "header", "sheet"},
    "parquet": _COLUMNS,
}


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
