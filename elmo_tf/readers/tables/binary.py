"""Excel workbooks and Parquet files. Their libraries are imported only when one is met."""

import contextlib
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from xopen import xopen

from elmo_tf.errors import InputError
from elmo_tf.readers.source import Place, Row, Source
from elmo_tf.readers.tables.columns import Column
from elmo_tf.readers.tables.sheet_extent import check_extent

MAX_WORKBOOK_BYTES = 2 * 2**30  # Unpacked. A sheet is read whole.
PARQUET_BATCH_ROWS = 1024


def cell_text(value: Any) -> str:
    """Spreadsheets and pandas store whole numbers as floats, and 7 must not become `7.0`."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def read_worksheets(source: Source) -> dict[str, list[Row]]:
    """By name: the sheet that the user chose, or else each visible one that holds anything."""
    import python_calamine as calamine

    with _opened(source, "a workbook") as file:
        size = file.seek(0, os.SEEK_END)
        if book := zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None:
            size = sum(member.file_size for member in book.infolist())
        if size > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{source.name} unpacks to over {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV."
            )
        file.seek(0)
        workbook = calamine.CalamineWorkbook.from_filelike(file)
        names, chosen = workbook.sheet_names, str(source.options.sheet or "")
        if chosen in names:  # Sheets are often named by year.
            wanted = [chosen]
        elif chosen:
            wanted = [names[number] for number in Column((), chosen=chosen).candidates(names)]
        else:
            wanted = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
                and sheet.typ == calamine.SheetTypeEnum.WorkSheet
            ]
        if not wanted:
            raise InputError(
                f"{source.name} has the sheets {names!r:.200}. Choose one with --sheet."
            )
        sheets = {}
        for name in wanted:
            if book:
                check_extent(book, name, source.name)
            # With the empty area, so that rows and columns have the numbers that the user sees.
            values = workbook.get_sheet_by_name(name).to_python(False)
            sheets[name] = list(_rows(values, source.name))
    return {name: rows for name, rows in sheets.items() if rows}


def _rows(sheet: list[list[Any]], file_name: str) -> Iterator[Row]:
    """Of several empty rows, only the first, which may end a sentence."""
    was_empty = False
    for number, values in enumerate(sheet, 1):
        is_empty = values.count("") == len(values)
        if not (is_empty and was_empty):
            yield Row(Place(file_name, number, "row"), list(map(cell_text, values)))
        was_empty = is_empty


def read_parquet(
    source: Source, choose: Callable[[list[str]], list[str]] = list
) -> Iterator[tuple[Place, dict[str, Any]]]:
    """Each row, with its keys in lower case. Only the columns that `choose` keeps are read."""
    import pyarrow.parquet

    with _opened(source, "Parquet") as file:
        # Without a buffer's size, a whole row group would be loaded at once.
        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        names = list(dict.fromkeys(choose(parquet.schema_arrow.names)))
        keys, number = [name.strip().lower() for name in names], 0
        for batch in parquet.iter_batches(PARQUET_BATCH_ROWS, columns=names, use_threads=False):
            for values in _rows_of(batch, names):
                number += 1
                place = Place(source.name, number, "row")
                if values is None:
                    source.reject_row(place, InputError(f"{place} is not utf-8 text. Mend it."))
                else:
                    yield place, dict(zip(keys, values, strict=True))


def _rows_of(batch: Any, names: list[str]) -> list[tuple[Any, ...] | None]:
    """`None` for a row that is not UTF-8. Parquet asks for that, but not every writer checks."""
    try:
        return list(zip(*(batch.column(name).to_pylist() for name in names), strict=True))
    except UnicodeDecodeError:
        if len(batch) == 1:
            return [None]
        return [row for n in range(len(batch)) for row in _rows_of(batch.slice(n, 1), names)]


@contextlib.contextmanager
def _opened(source: Source, kind: str) -> Iterator[IO[bytes]]:
    """Both formats are read from their end, so a pipe or a compressed file is copied first."""
    try:
        with xopen(source.path, "rb", threads=0) as file, tempfile.TemporaryFile() as copy:
            is_compressed = str(source.path).lower().endswith((".gz", ".bz2", ".xz", ".zst"))
            if os.path.isfile(source.path) and not is_compressed:
                yield file
            else:
                shutil.copyfileobj(file, copy)
                yield copy
    except InputError:
        raise
    except Exception as error:  # Each library and each decompressor has its own classes.
        reason = getattr(error, "strerror", None) or str(error).strip(" .\n")
        raise InputError(f"Cannot read {source.name} as {kind}: {reason}.") from None
