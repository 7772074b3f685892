"""CSV, TSV and worksheets, in which the header has to be found."""

import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.files.streams import peek
from elmo_tf.readers.source import Place, Row, Source, stop_reading
from elmo_tf.readers.tables.binary import read_worksheets
from elmo_tf.readers.tables.columns import Column
from elmo_tf.readers.tables.delimited import (
    ONE_COLUMN,
    SEPARATORS,
    filled_width,
    split_loosely,
    split_rows,
)

ROWS_TO_HEADER = 50


class _Fit(NamedTuple):
    """How well a row would do as the table's first. Of two, the greater is the better."""

    named: int  # How many of the wanted columns it names.
    drops_no_rows: bool  # Whether all that stands above it is surely a title.
    by_first_name: bool  # A title may be `Review`, above a header that has `text`.
    earliness: int
    rows_as_wide: int


def read_grid(source: Source, columns: Sequence[Column]) -> tuple[Iterator[Row], bool]:
    """The table's rows from its first, empty ones too, and whether that is known as a header."""
    options = source.options
    count = max(ROWS_TO_HEADER, options.header or 0)
    if source.format == "excel":
        head, rows = peek(_worksheet(source, columns, count), count)
        start, fit = _first_row([row for row in head if filled_width(row.cells)], columns, source)
        rows = itertools.dropwhile(lambda row: row.place.number < start, rows)
    else:
        separator, start, fit = _separator(source, columns, count)
        lines = itertools.dropwhile(lambda line: line.place.number < start, source.lines)
        is_tsv = separator == "\t" or (separator == ONE_COLUMN and source.format == "tsv")
        quoting = options.quoting or (None if is_tsv else "csv")

        def reject(place: Place, error: InputError) -> None:
            # Without its first row, a table would take the second for its header.
            (source.reject_row if place.number > start else stop_reading)(place, error)

        rows = split_rows(lines, separator, quoting, reject)
    if not fit.drops_no_rows:
        raise InputError(
            f"{source.name}: row {start} may be the header, or a row like those above it. Give "
            f"the header's line, as in --header {start}, or pass --header none."
        )
    return rows, fit.named > 0 if options.header is None else options.header > 0


def _worksheet(source: Source, columns: Sequence[Column], count: int) -> list[Row]:
    """Of several sheets, the only one that has the columns. Another may hold notes."""
    sheets = read_worksheets(source)
    if len(sheets) < 2:
        return next(iter(sheets.values()), [])
    fitting = [
        name
        for name, rows in sheets.items()
        if any(column.is_named_by(row.cells) for row in rows[:count] for column in columns)
    ]
    problem = f"{source.name} has the sheets {list(sheets)!r:.200}"
    if len(fitting) != 1:
        raise InputError(f"{problem}. Choose one with --sheet.")
    warnings.warn(f"{problem}. Only {fitting[0]!r} is read; --sheet chooses.", ElmoWarning, 2)
    return sheets[fitting[0]]


def _separator(source: Source, columns: Sequence[Column], count: int) -> tuple[str, int, _Fit]:
    """The separator under which the first row fits best, with that row's line and its fit."""
    head, separators = source.head(count), [*SEPARATORS]
    if head and (declared := re.fullmatch(r'(?i)"?sep=([^"])"?[\t;,| \r]*', head[0].text)):
        head, separators = head[1:], [declared[1]]  # A line that Excel reads, and does not show.
        source.lines = itertools.dropwhile(lambda line: not line.text.strip(), source.lines)
        next(source.lines)
    choices = []
    for separator in separators:
        rows = [Row(place, split_loosely(text, separator)) for place, text in head]
        start, fit = _first_row([row for row in rows if filled_width(row.cells)], columns, source)
        choices.append((separator if fit.rows_as_wide else ONE_COLUMN, start, fit))
    return max(choices, key=lambda choice: choice[2])


def _first_row(rows: list[Row], columns: Sequence[Column], source: Source) -> tuple[int, _Fit]:
    """The line on which the table begins, which may be below a title."""
    header = source.options.header
    if header:
        rows = [row for row in rows if row.place.number >= header]
        if not rows:
            raise InputError(f"{source.name} has nothing from line {header} on. Check --header.")
    first_names = [column.name for column in columns if not column.optional]
    starts = []
    for index, (place, cells) in enumerate(rows if header is None else rows[:1]):
        named = [column for column in columns if column.is_named_by(cells)]
        if index and not (named and all(c.candidates(cells) for c in columns if not c.optional)):
            continue
        names = [cell.strip().lower() for cell in cells if cell.strip()]
        is_sure = len(named) > 1 or "id" in names or any(c.chosen and not c.number for c in named)
        is_widest = all(_filled(above.cells) < len(names) for above in rows[:index])
        as_wide = sum(len(row.cells) == len(cells) > 1 for row in rows)
        by_first_name = any(name in names for name in first_names)
        fit = _Fit(len(named), is_sure or is_widest, by_first_name, -place.number, as_wide)
        starts.append((place.number, fit))
    return max(starts, key=lambda start: start[1], default=(1, _Fit(-1, True, False, 0, 0)))


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
