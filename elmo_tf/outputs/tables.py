"""Results as tables, a row at a time: CSV and TSV for spreadsheets, and Parquet for programs."""

import codecs
import contextlib
import csv
import math
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO, cast

import numpy as np

from elmo_tf.files.atomic import replacing
from elmo_tf.files.paths import local_path
from elmo_tf.files.streams import chunks
from elmo_tf.outputs.checks import first_line
from elmo_tf.outputs.formats import FORMATS

Row = Sequence[Any]
# Each column's name, with `str`, `int` or `float`, or with the shape of its float32 arrays.
# Parquet also takes `list`, for strings, and one axis of length `VARIES`.
Columns = Mapping[str, type | tuple[int, ...]]
VARIES = -1

# A row group of Parquet is held in memory until it is written.
ROWS_PER_GROUP, NUMBERS_PER_GROUP = 8192, 2**21
# Apostrophes before a formula are matched too, so that taking one off always undoes the escape.
_FORMULA = re.compile(r"'*(\s*[-+=@]|[\t\r])")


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
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    return lambda row: writer.writerow(map(cell, row))


def write_table(rows: Iterable[Row], columns: Columns, path: str, table_format: str) -> None:
    """`None` is an empty cell. In CSV and TSV, each number of an array has a column of its own."""
    if not (separator := FORMATS[table_format].separator):
        with replacing(local_path(path)) as partial:
            return write_parquet(rows, columns, partial)
    with text_output(path) as file:
        write_row = spreadsheet_writer(file, separator)
        write_row([name for column in columns.items() for name in _flat_names(*column)])
        for row in rows:
            write_row([cell for value in row for cell in _flat_cells(value)])


def written_columns(path: Path) -> str:
    """The columns' names with spaces between, or "" if `write_table` would not write them so.

    A table that pandas or a spreadsheet saved again may hold someone's work.
    """
    if (line := first_line(path)).startswith(b"PAR1"):
        import pyarrow.parquet

        with path.open("rb") as file:
            table = pyarrow.parquet.ParquetFile(file)
            is_compressed = table.num_row_groups and (
                table.metadata.row_group(0).column(0).compression != "UNCOMPRESSED"
            )
            names = [] if is_compressed or table.schema_arrow.metadata else table.schema_arrow.names
    elif line.endswith(b"\r\n"):
        names = []
    else:
        names = next(csv.reader([line.decode()], delimiter="\t" if b"key\t" in line[:4] else ","))
    return " ".join(name.replace(" ", "_") for name in names)


def _flat_names(name: str, kind: type | tuple[int, ...]) -> list[str]:
    indices = np.ndindex(kind if isinstance(kind, tuple) else ())
    return ["_".join([name, *map(str, index)]) for index in indices]


def _flat_cells(value: Any) -> list[Any]:
    return value.ravel().tolist() if isinstance(value, np.ndarray) else [value]


def write_parquet(rows: Iterable[Row], columns: Columns, path: Path) -> None:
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
        return pa.table(list(map(as_column, cells, columns.values())), list(columns))

    # Vectors neither repeat nor compress, and trying would take most of the time.
    plain = {"use_dictionary": False, "compression": "none"}
    # Python opens the file, as pyarrow would take some names for URLs.
    with (
        path.open("wb") as file,
        pyarrow.parquet.ParquetWriter(file, as_table([]).schema, **plain) as writer,
    ):
        for group in chunks(rows, ROWS_PER_GROUP, numbers, NUMBERS_PER_GROUP):
            writer.write_table(as_table(group))
