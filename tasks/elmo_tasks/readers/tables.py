"""Chosen columns of CSV, TSV or JSON lines."""

import csv
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from elmo_tasks.readers.json_values import checked, json_lines
from elmo_tasks.readers.source import Line, peek
from elmo_tf.errors import InputError

Row = tuple[str, list[str]]  # A place and its cells.

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json")
_SEPARATORS = "\t;,|"
_LINES_TO_HEADER = 50
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


class Column(NamedTuple):
    usual_names: tuple[str, ...]  # The first is preferred to the rest.
    flag: str | None = None
    chosen: str | None = None  # By that flag: a name, or a number from 1.
    is_label: bool = False

    @property
    def number(self) -> int | None:
        digits = re.fullmatch("[1-9][0-9]{0,5}", self.chosen or "")
        return int(digits[0]) if digits else None

    def candidates(self, header: Sequence[str]) -> list[int]:
        """The positions in a header that may be this column."""
        if self.number:
            return [self.number - 1] if self.number <= len(header) else []
        names = [self.chosen.strip().lower()] if self.chosen else self.usual_names
        cells = [cell.strip().lower() for cell in header]
        wanted = names[:1] if names[0] in cells else names
        return [position for position, cell in enumerate(cells) if cell in wanted]

    def position(self, header: Sequence[str], place: str) -> int:
        found = self.candidates(header)
        if len(found) == 1:
            return found[0]
        remedy = (
            f"Give its name or number with {self.flag}." if self.flag else "Rename the columns."
        )
        raise InputError(
            f"{place}: expected one column {self.chosen or self.usual_names[0]!r}, and "
            f"{len(found) or 'none'} of {list(header)!r:.200} could be it. {remedy}"
        )


def read_columns(lines: Iterator[Line], columns: list[Column]) -> Iterator[Row]:
    """Each row's cells in the given columns, without the spaces around them."""
    first, lines = peek(lines)
    is_json = first.startswith(("{", "[{")) or first == "["
    rows = _json_rows(lines, columns) if is_json else _table_rows(list(lines), columns)
    for place, cells in rows if first else []:
        cells = [cell.strip() for cell in cells]
        if any(column.is_label and not cell for column, cell in zip(columns, cells, strict=True)):
            raise InputError(f"{place}: the label is empty. Fill it in, or remove the row.")
        yield place, cells


def check_spellings(rows: Iterable[Row]) -> None:
    """Two spellings of one label, in the last cell, would be learnt as two classes."""
    spellings: dict[str, str] = {}
    for place, (*_, label) in rows:
        plain = unicodedata.normalize("NFKC", label).lower().removesuffix(".0").rstrip(".")
        earlier = spellings.setdefault(plain, label)
        if label != earlier:
            raise InputError(
                f"{place}: the label {label[:40]!r} is {earlier[:40]!r} in an earlier row. "
                "Spell each label one way."
            )


def _json_rows(lines: Iterable[Line], columns: list[Column]) -> Iterator[Row]:
    for place, row in json_lines(lines):
        keys = list(row)
        chosen = [(column, keys[column.position(keys, place)]) for column in columns]
        yield place, [_json_cell(row[key], key, column, place) for column, key in chosen]


def _json_cell(value: Any, key: str, column: Column, place: str) -> str:
    if column.is_label and isinstance(value, int | float) and value == value:  # NaN is no label.
        return str(value).lower().removesuffix(".0")
    return checked(value, str, repr(key), place)


def _table_rows(lines: list[Line], columns: list[Column]) -> Iterator[Row]:
    separator, start = _layout(lines[:_LINES_TO_HEADER], columns)
    rows = [row for row in _split(lines[start:], separator) if "".join(row[1]).strip()]
    if not rows:
        return
    first_place, header = rows[0]
    positions = [column.position(header, first_place) for column in columns]
    if len(set(positions)) < len(positions):
        raise InputError(f"{first_place}: one column cannot be both the text and the label.")
    has_header = _names_a_column(header, columns)
    if not has_header and columns[-1].is_label:
        _refuse_unknown_header(rows, positions[-1])
    needed = max(*(position + 1 for position in positions), _width(header) if has_header else 0)
    for place, cells in rows:
        if len(cells) < needed or _width(cells) > len(header):
            raise InputError(
                f"{place} has {len(cells)} columns, and the first row has {len(header)}. "
                f"A text that holds {separator!r} or a line break needs double quotes around it."
            )
        if not (has_header and cells == header):  # Joined files repeat it.
            yield place, [cells[position] for position in positions]


def _layout(head: list[Line], columns: list[Column]) -> tuple[str, int]:
    """The separator and the table's first line: its header, which may be below a title."""
    best, best_fit = ("\t", 0), (0, 0, 0)
    for separator in _SEPARATORS:
        rows = [_split_loosely(line.text, separator) for line in head]
        widths = Counter(map(len, rows))
        for start, cells in enumerate(rows):
            is_header = _names_a_column(cells, columns)
            named = sum(bool(column.candidates(cells)) for column in columns) if is_header else 0
            is_first = start == 0 or not any(line.text.strip() for line in head[:start])
            if cells and (named == len(columns) or is_first):
                fit = named, widths[len(cells)] * (len(cells) > 1), -start
                if fit > best_fit:
                    best, best_fit = (separator, start), fit
                if named == len(columns):
                    break
    return best


def _split_loosely(text: str, separator: str) -> list[str]:
    return next(csv.reader([text[:100_000]], delimiter=separator, skipinitialspace=True))


def _names_a_column(cells: list[str], columns: list[Column]) -> bool:
    """Whether a row is a header. A number says nothing, so the usual names stand in for it."""
    for column in columns:
        by_name = column._replace(chosen=None) if column.number else column
        if set(by_name.candidates(cells)) & set(column.candidates(cells)):
            return True
    return False


def _refuse_unknown_header(rows: list[Row], label: int) -> None:
    counts = Counter(cells[label] for _, cells in rows if label < len(cells))
    place, first = rows[0]
    if len(counts) > 2 and [name for name, count in counts.items() if count == 1] == [first[label]]:
        raise InputError(
            f"{place} may be a header, as no other row has the label {first[label][:40]!r}. If it "
            "is, give the columns by name. If not, put a header above it."
        )


def _width(cells: list[str]) -> int:
    """Spreadsheets pad rows with empty cells."""
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _split(lines: list[Line], separator: str) -> Iterator[Row]:
    if separator == "\t":
        # Most TSV has no quoting, so a text may open with a quote that it never closes.
        rows = [(line.place, line.text.split("\t")) for line in lines if line.text.strip()]
        cells = itertools.chain.from_iterable(cells for _, cells in rows)
        stray_quote = any(cell.startswith('"') and not _QUOTED.fullmatch(cell) for cell in cells)
        if stray_quote and len({len(cells) for _, cells in rows}) == 1:
            return iter(rows)
    return _split_quoted(lines, separator)


def _split_quoted(lines: list[Line], separator: str) -> Iterator[Row]:
    texts = (line.text.rstrip(" ") + "\n" for line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
    start = 0
    try:
        for cells in reader:
            yield lines[start].place, cells
            start = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{lines[start].place} begins a row that cannot be read ({error}). Close each quote, "
            "and double the quotes inside a quoted text."
        ) from None
