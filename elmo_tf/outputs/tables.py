"""Results as tables, a row at a time: CSV and TSV for spreadsheets, or Parquet and JSON lines."""

import codecs
import contextlib
import csv
import io
import json
import math
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO, cast

import numpy as np

from elmo_tf.errors import InputError
from elmo_tf.files.atomic import replacing
from elmo_tf.files.paths import local_path
from elmo_tf.files.streams import chunks
from elmo_tf.outputs.checks import first_line
from elmo_tf.outputs.formats import FORMATS
from elmo_tf.outputs.model_mark import DIGEST, NAME, ModelMark
from elmo_tf.readers.documents import KeptCell

Row = Sequence[Any]
# Each column's name, with `str`, `int` or `float`, or with the shape of its float32 arrays.
# Parquet also takes `list`, for strings, and one axis of length `VARIES`.
Columns = Mapping[str, type | tuple[int, ...]]
VARIES = -1

# A row group of Parquet is held in memory until it is written.
ROWS_PER_GROUP, NUMBERS_PER_GROUP = 8192, 2**21
# Apostrophes before a formula are matched too, so that taking one off always undoes the escape.
_FORMULA = re.compile(r"'*(\s*[-+=@]|[\t\r])")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")


@contextlib.contextmanager
def text_output(path: str) -> Iterator[TextIO]:
    """UTF-8 to standard output, or to a file that appears only if the block succeeds."""
    if path == "-":
        yield cast(TextIO, codecs.getwriter("utf-8")(sys.stdout.buffer))
        return
    with (
        replacing(local_path(path)) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        yield file


def spreadsheet_writer(
    file: TextIO, separator: str, float_format: str = ".9g"
) -> Callable[[Row], None]:
    """Gives a function that writes a row, in which no string can be taken for a formula.

    Nine digits give back a float32 exactly.
    """
    # Before Python 3.11.9, csv quotes a carriage return only if its rows end in one.
    with_plain_ends = types.SimpleNamespace(write=lambda line: file.write(line[:-2] + "\n"))
    writer = csv.writer(with_plain_ends, delimiter=separator, lineterminator="\r\n")

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return format(value, float_format)
        if isinstance(value, KeptCell) and _NEGATIVE_NUMBER.fullmatch(value):
            return value  # Such as a contrast of -0.5, which must still be read as a number.
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    return lambda row: writer.writerow(map(cell, row))


def with_key(kept: Sequence[str], columns: Columns) -> Columns:
    """The key, then the input's columns that are carried through as text, then these."""
    if taken := [name for name in kept if name in ("key", *columns)]:
        raise InputError(
            f"The results have a column {taken[0]!r} of their own. Give --keep-columns the number "
            "of yours, from 1."
        )
    return {"key": str, **dict.fromkeys(kept, str), **columns}


def write_table(
    rows: Iterable[Row],
    columns: Columns,
    path: str,
    table_format: str,
    mark: ModelMark | None = None,
) -> None:
    """`None` is an empty cell. In CSV and TSV, each number of an array has a column of its own."""
    if table_format == "parquet":
        with replacing(local_path(path)) as partial:
            return write_parquet(rows, columns, partial, mark)
    with text_output(path) as file:
        if table_format == "jsonl":
            for row in rows:
                file.write(_json_line(zip(columns, row, strict=True)))
            return
        write_row = spreadsheet_writer(file, FORMATS[table_format].separator)
        write_row([name for column in columns.items() for name in _flat_names(*column)])
        for row in rows:
            write_row([cell for value in row for cell in _flat_cells(value)])


def _json_line(fields: Iterable[tuple[str, Any]]) -> str:
    def as_json(value: Any) -> str:
        if isinstance(value, np.ndarray | list):
            write_json_array(np.asarray(value), text := io.StringIO())
            return text.getvalue()
        return json.dumps(
            None if value in (math.inf, -math.inf) else value
        )  # JSON has no infinity.

    return (
        "{" + ", ".join(f"{json.dumps(name)}: {as_json(value)}" for name, value in fields) + "}\n"
    )


def write_json_array(array: np.ndarray, file: TextIO) -> None:
    """A vector at a time, with the nine digits that give back a float32 exactly."""
    file.write("[")
    if array.ndim == 1:
        file.write(",".join(map("{:.9g}".format, array.tolist())))
    else:
        for index, part in enumerate(array):
            file.write("," if index else "")
            write_json_array(part, file)
    file.write("]")


def written_columns(path: Path, kept: Sequence[str] = ()) -> str:
    """The columns' names with spaces between, or "" if `write_table` would not write them so.

    A table that pandas or a spreadsheet saved again may hold someone's work. The names
    of `kept` columns are left out.
    """
    if (line := first_line(path)).startswith(b"PAR1"):
        import pyarrow.parquet

        with path.open("rb") as file:
            table = pyarrow.parquet.ParquetFile(file)
            is_compressed = table.num_row_groups and (
                table.metadata.row_group(0).column(0).compression != "UNCOMPRESSED"
            )
            metadata = set(map(bytes.decode, table.schema_arrow.metadata or ())) - {NAME, DIGEST}
            names = [] if is_compressed or metadata else table.schema_arrow.names
    elif line.startswith(b"{"):
        fields = json.loads(line)
        names = list(fields) if _json_line(fields.items()).encode() == line else []
    elif line.endswith(b"\r\n"):
        names = []
    else:
        names = next(csv.reader([line.decode()], delimiter="\t" if b"key\t" in line[:4] else ","))
    return " ".join(name.replace(" ", "_") for name in names if name not in kept)


def _flat_names(name: str, kind: type | tuple[int, ...]) -> list[str]:
    indices = np.ndindex(kind if isinstance(kind, tuple) else ())
    return ["_".join([name, *map(str, index)]) for index in indices]


def _flat_cells(value: Any) -> list[Any]:
    return value.ravel().tolist() if isinstance(value, np.ndarray) else [value]


def write_parquet(
    rows: Iterable[Row], columns: Columns, path: Path, mark: ModelMark | None = None
) -> None:
    import pyarrow as pa  # Slow to import, and most programs never need it.
    import pyarrow.parquet

    plain_types = {
        str: pa.string(),
        int: pa.int64(),
        float: pa.float64(),
        list: pa.list_(pa.string()),
    }

    def as_column(values: Sequence[Any], kind: type | tuple[int, ...]) -> pa.Array:
        if not isinstance(kind, tuple):
            return pa.array(values, plain_types[kind])
        column = pa.array(np.concatenate([[], *values], axis=None, dtype=np.float32))
        for axis, size in reversed(list(enumerate(kind))):
            if size == VARIES:
                lengths = np.repeat([one.shape[axis] for one in values], math.prod(kind[:axis]))
                column = pa.ListArray.from_arrays(np.cumsum([0, *lengths], dtype=np.int32), column)
            else:
                column = pa.FixedSizeListArray.from_arrays(column, size)
        return column

    def numbers(row: Row) -> int:
        return sum(getattr(value, "size", 1) for value in row)

    def as_table(group: list[Row]) -> pa.Table:
        cells = ([row[index] for row in group] for index in range(len(columns)))
        arrays = list(map(as_column, cells, columns.values()))
        return pa.table(arrays, list(columns), metadata=mark or None)

    # Vectors neither repeat nor compress, and trying would take most of the time.
    plain = {"use_dictionary": False, "compression": "none"}
    # Python opens the file, as pyarrow would take some names for URLs.
    with (
        path.open("wb") as file,
        pyarrow.parquet.ParquetWriter(file, as_table([]).schema, **plain) as writer,
    ):
        for group in chunks(rows, ROWS_PER_GROUP, numbers, NUMBERS_PER_GROUP):
            writer.write_table(as_table(group))
