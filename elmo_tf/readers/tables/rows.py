"""Chosen columns of a table, in whichever format it was saved."""

import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.files.streams import peek
from elmo_tf.readers.formats import FORMATS, GRID_FORMATS, OBJECT_FORMATS
from elmo_tf.readers.json_values import Fields, checked, starts_json
from elmo_tf.readers.signs import FASTTEXT_LABEL, FASTTEXT_LINE, NUMBER, holds_tokens
from elmo_tf.readers.source import Place, Row, Source
from elmo_tf.readers.tables.binary import cell_text, read_parquet
from elmo_tf.readers.tables.columns import TEXT_NAMES, TOKEN_LIST_NAMES, TOKEN_NAMES, Column
from elmo_tf.readers.tables.delimited import filled_width, fits

_ROWS_TO_JUDGE_HEADER = 1000
_PRINTED_LIST = re.compile(r"""(?s)\[(['"].*['"])?\]""")
_NO_TOKEN = re.compile(r"^\s*$|[\t\n]")

Values = tuple[Place, list[Any]]


class TableRow(NamedTuple):
    place: Place
    key: str  # From the id column, or else the row's number from 0.
    cells: list[Any]  # Strings or lists of them, and None for an optional column that is absent.


def read_columns(source: Source, columns: Sequence[Column]) -> Iterator[TableRow]:
    """Streams each row's cells in the given columns. A wholly empty row is no row."""
    id_column = source.options.id_column
    if id_column:
        columns = [*columns, Column(("id",), "--id-column", id_column, "id")]
    if source.format == "parquet":
        rows = _parquet_values(source, columns)
    elif holds_objects(source):
        rows = _object_values(source, columns)
    else:
        rows = _grid_values(source, columns)
    required = [(n, column) for n, column in enumerate(columns) if column.kind in ("label", "id")]
    for place, cells in rows:
        number = source.number_row(place)
        if empty := [column.kind for position, column in required if not cells[position]]:
            remedy = "remove the row" if empty[0] == "label" else "leave out --id-column"
            message = f"{place}: the {empty[0]} is empty. Fill it in, or {remedy}."
            source.reject(place, InputError(message))
        else:
            yield TableRow(place, cells.pop() if id_column else str(number), cells)


def text_column(source: Source) -> Column:
    names = TEXT_NAMES + TOKEN_LIST_NAMES if holds_objects(source) else TEXT_NAMES
    return Column(names, "--text-column", source.options.text_column)


def holds_objects(source: Source) -> bool:
    """Unless the user named a format, the content counts for more than a name such as .csv."""
    if source.options.input_format == "auto" and source.format in ("auto", "csv", "tsv"):
        first = source.first_text()
        return starts_json(first) or bool(FASTTEXT_LINE.match(first))
    return source.format in OBJECT_FORMATS


def read_objects(source: Source) -> Iterator[Fields]:
    if source.format != "parquet" and FASTTEXT_LINE.match(source.first_text()):
        return read_fasttext(source)
    return FORMATS[source.format if source.format in OBJECT_FORMATS else "json"].read(source)


def read_fasttext(source: Source) -> Iterator[Fields]:
    for place, line in source.lines:
        if words := line.split():
            labels = [w.removeprefix(FASTTEXT_LABEL) for w in words if w.startswith(FASTTEXT_LABEL)]
            text = " ".join(word for word in words if not word.startswith(FASTTEXT_LABEL))
            yield place, {"label": labels if len(labels) > 1 else "".join(labels), "text": text}


def _positions(
    columns: Sequence[Column], header: Sequence[str], place: object, otherwise: str = ""
) -> list[int | None]:
    positions = [
        None if c.optional and not c.candidates(header) else c.position(header, place, otherwise)
        for c in columns
    ]
    found = zip(positions, columns, strict=True)
    taken = [n for n, column in found if n is not None and column.kind not in ("id", "kept")]
    if len(set(taken)) < len(taken):
        raise InputError(
            f"{place}: one column cannot be both the text and the label, or two texts."
        )
    return positions


def _parquet_values(source: Source, columns: Sequence[Column]) -> Iterator[Values]:
    keys: list[str | None] = []

    def choose(names: list[str]) -> list[str]:
        chosen = [None if n is None else names[n] for n in _positions(columns, names, source.name)]
        keys.extend(name and name.strip().lower() for name in chosen)
        return [name for name in chosen if name is not None]

    for place, fields in read_parquet(source, choose):
        try:
            yield place, _values(fields, keys, columns, place)
        except InputError as error:
            source.reject_row(place, error)


def _object_values(source: Source, columns: Sequence[Column]) -> Iterator[Values]:
    names: list[str] | None = None
    keys: list[str | None] = [None] * len(columns)
    for place, fields in read_objects(source):
        try:
            if (own := list(fields)) != names:
                # A number means a key of the first record, in whatever order later ones have it.
                columns = [
                    c._replace(chosen=key) if c.number and key else c
                    for c, key in zip(columns, keys, strict=True)
                ]
                keys = [None if n is None else own[n] for n in _positions(columns, own, place)]
                names = own
            yield place, _values(fields, keys, columns, place)
        except InputError as error:
            source.reject_row(place, error)


def _values(
    fields: dict[str, Any], keys: list[str | None], columns: Sequence[Column], place: Place
) -> list[Any]:
    return [_value(fields, key, column, place) for key, column in zip(keys, columns, strict=True)]


def _value(fields: dict[str, Any], key: str | None, column: Column, place: Place) -> Any:
    if key is None:
        return None
    value = fields[key]
    if column.kind == "list":
        return None if value is None else checked(value, list, repr(key), place)
    if column.kind == "text" and isinstance(value, list):
        return _tokens(value, key, place)
    # pandas writes NaN for an empty cell.
    if value is None or (value != value and column.kind != "label"):
        return ""
    if column.kind != "text" and value == value and not isinstance(value, list | dict | bytes):
        value = cell_text(value)
    checked(value, str, repr(key), place)
    return value.strip() if column.kind == "label" else value


def _tokens(values: list[Any], key: str, place: Place) -> list[str]:
    for token in values:
        if _NO_TOKEN.search(checked(token, str, "each token", place)):
            raise InputError(f"{place}: the token {token[:40]!r} is empty, or holds a tab or line.")
    phrases = sum(" " in token for token in values)
    if key not in ("tokens", "words") and phrases > max(1, len(values) / 2):
        raise InputError(
            f"{place}: {key!r} lists texts, not one text's tokens. Give each text a record."
        )
    return values


def _grid_values(source: Source, columns: Sequence[Column]) -> Iterator[Values]:
    kind = FORMATS[source.format if source.format in GRID_FORMATS else "csv"]
    rows, has_header = kind.read(source, columns)
    # In a table of one column, programs write an empty cell as "" to keep it a row.
    kept = (
        r for r in rows if filled_width(r.cells) or (r.cells == [""] and r.place.unit == "line")
    )
    head, rows = peek(kept, _ROWS_TO_JUDGE_HEADER)
    if not head:
        return
    first = head[0].cells
    labelled = any(column.kind == "label" for column in columns)
    otherwise = ", or pass --input-format text if it is no table" * (len(columns) == 1)
    has_tokens = not labelled and holds_tokens(head)
    if has_tokens and source.options.input_format == "auto":
        raise InputError(
            f"{source.name} seems to have a token in each row. Pass --input-format conll to read "
            f"its sentences, or --input-format {source.format.replace('auto', 'csv')} if each row "
            "is a text."
        )
    is_of_words = len(first) > 1 and all(len("_".join(row.cells).split()) == 1 for row in head)
    if has_tokens or (not labelled and (is_of_words or Column(TOKEN_NAMES).candidates(first))):
        otherwise = ", or pass --input-format conll if each row is a token"
    if len(first) == len(columns) == 1 and not columns[0].chosen:
        columns = [columns[0]._replace(chosen="1")]
    positions = _positions(columns, first, head[0].place, otherwise)
    if has_header:
        next(rows)
    elif source.options.header is None and not _resembles_later_rows(head):
        place = head[0].place
        raise InputError(
            f"{place} may be a header: {first!r:.100}. Pass --header {place.number} if it is, or "
            "--header none if it is not."
        )
    _refuse_printed_lists(head[1:], positions[0] or 0)
    names = [cell.strip() for cell in first] if has_header else None
    warned = False
    for place, cells in rows:
        try:
            source.check_undamaged(cells, place)
            _refuse_returns(place, cells[positions[0] or 0 :][:1])
            if len(cells) != len(first):
                _check_width(Row(place, cells), first)
        except InputError as error:
            source.reject_row(place, error)
            continue
        written = cells + [""] * (len(first) - len(cells))
        cells = [cell.strip() for cell in written]
        if cells == names:  # Joined files repeat it. It is no example, but it may be a text.
            fate = "left out" if labelled else "kept as records"
            if not warned:
                warnings.warn(f"{place} equals the header. Such rows are {fate}.", ElmoWarning, 2)
            warned = True
            if labelled:
                continue
        # A text keeps its spaces, as offsets count them.
        chosen = zip(
            positions, (written if c.kind == "text" else cells for c in columns), strict=True
        )
        yield place, [None if position is None else row[position] for position, row in chosen]


def _refuse_printed_lists(rows: list[Row], position: int) -> None:
    """pandas and Hugging Face write a list of tokens into a cell as Python prints it."""
    cells = [cell for row in rows for cell in row.cells[position : position + 1] if cell]
    if cells and all(map(_PRINTED_LIST.fullmatch, cells)):
        raise InputError(
            f"{rows[0].place}: the texts are printed lists, such as {cells[0][:40]!r}. Save the "
            "table as JSON lines or Parquet, which keep lists."
        )


def _refuse_returns(place: Place, texts: list[str]) -> None:
    """A source keeps them only where the file's own offsets point into the text."""
    if place.unit == "line" and any("\r\n" in text for text in texts):
        raise InputError(
            f"{place}: the text has a Windows line break, which some programs count as one "
            "character and some as two. Save the table as JSON lines or Parquet from the program "
            "that counted the offsets."
        )


def _check_width(row: Row, first: list[str]) -> None:
    if not fits(row.cells, first):
        raise InputError(
            f"{row.place} has {len(row.cells)} columns, and the first row has {len(first)}. A text "
            "that holds the separator or a line break needs double quotes around it "
            "(--quoting csv)."
        )


def _resembles_later_rows(rows: list[Row]) -> bool:
    """Whether the first row is surely data: it has a number above numbers, or a cell that recurs.

    It is not if it has a word above numbers, or a number above words.
    """
    first, *later = (row.cells for row in rows)
    later = [cells for cells in later if cells != first]
    resembles = False
    for position, cell in enumerate(map(str.strip, first)):
        below = {cells[position].strip() for cells in later if position < len(cells)} - {""}
        is_number = bool(NUMBER.fullmatch(cell))
        if cell and below and all(bool(NUMBER.fullmatch(one)) != is_number for one in below):
            return False
        resembles |= is_number or cell in below
    return resembles
