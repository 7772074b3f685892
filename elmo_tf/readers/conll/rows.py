"""The lines of a file that has a token on each, as a stream of rows and comments.

A comment is a string. A row of no cells ends a sentence.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from elmo_tf.errors import InputError
from elmo_tf.readers.source import Line, Row, Source
from elmo_tf.readers.tables.delimited import QUOTED, QUOTING_REMEDY, filled_width

LINES_TO_JUDGE = 5000
WORD_ID = re.compile(r"[0-9]{1,9}([-.][0-9]+)?")

_GAP = re.compile(r"\t| {2,}")


class _Layout(NamedTuple):
    width: int
    numbered: bool  # Whether the first column counts the sentence's words.
    tabbed: bool


def conll_cells(text: str) -> list[str]:
    """Splits at tabs, so that a word may hold a space, or at spaces where there is no tab."""
    text = text.strip(" \t")
    cells = (cell.strip(" ") for cell in (_GAP.split(text) if "\t" in text else text.split(" ")))
    return [cell for cell in cells if cell]


def conllu_rows(lines: Iterable[Line], names: list[str]) -> Iterator[Row | str]:
    """Columns past the named ones, which some treebanks add, may vary in number."""
    form = names.index("form") if "form" in names else 0
    for place, text in lines:
        text = text.strip()
        cells = [cell.strip() for cell in text.split("\t")] if text else []
        if text.startswith("#") and (names[0] == "id" or len(cells) < len(names)):
            yield text
        elif not cells or (len(cells) >= len(names) and cells[form]):
            yield Row(place, cells)
        else:
            raise InputError(
                f"{place} is not CoNLL-U, which has {len(names)} columns between tabs: "
                f"{text[:40]!r}. For other columns of tokens, pass --input-format conll."
            )


def column_rows(source: Source) -> Iterator[Row | str]:
    head, quoting = source.head(LINES_TO_JUDGE), source.options.quoting
    layout = _layout(head)
    cells = [cell for line in head for cell in conll_cells(line.text)]
    if not quoting and any(cell[0] == '"' and not QUOTED.fullmatch(cell) for cell in cells):
        quoting = "none"  # No spreadsheet would have left this quote bare.
    if layout.tabbed and "\t" not in head[0].text.strip() and not cells[0].startswith("#"):
        raise InputError(
            f"{head[0].place} has no tab between columns, as the other lines have: "
            f"{head[0].text[:40]!r}. If it is a title, begin it with '# '."
        )
    for place, text in source.lines:
        cells = conll_cells(text) if text.strip() else []
        if cells and _is_comment(text, cells, layout):
            yield text
            continue
        if cells and len(cells) != layout.width:
            raise InputError(
                f"{place} has {len(cells)} columns where other lines have {layout.width}: "
                f"{text[:40]!r}. Each line is a token with its tag, or blank after a sentence. "
                "For a table with empty cells, pass --input-format csv."
            )
        if '"' in text and quoting != "none":
            cells = [_unquoted(cell, Line(place, text), quoting) for cell in cells]
        yield Row(place, cells if any(cells) else [])


def _layout(head: list[Line]) -> _Layout:
    """What most lines look like, so that an error names the odd one out."""
    sample = [line.text for line in head if not line.text.lstrip().startswith("#")]
    rows = [conll_cells(text) for text in sample or [line.text for line in head]]
    width = max(Counter(map(len, rows)).most_common(1), default=(0, 0))[0]
    tabs = sum("\t" in text.strip() for text in sample)
    return _Layout(width, are_numbered(rows), 2 * tabs > len(rows))


def are_numbered(rows: list[list[str]]) -> bool:
    numbers = sum(len(cells) > 2 and bool(WORD_ID.fullmatch(cells[0])) for cells in rows)
    slack = 0.1 * len(rows) + (len(rows) > 2)  # For mistakes and a header.
    return numbers > 0 and numbers >= len(rows) - slack


def _is_comment(text: str, cells: list[str], layout: _Layout) -> bool:
    if layout.numbered:
        return cells[0].startswith("#")
    # In tweets "#" and "#this" are tokens, so a comment must not look like a row.
    unlike_a_row = len(cells) != layout.width or (layout.tabbed and "\t" not in text.rstrip())
    return text.startswith("# ") and (unlike_a_row or "=" in text)


def _unquoted(cell: str, line: Line, quoting: str | None) -> str:
    inside = QUOTED.fullmatch(cell)
    if inside and quoting:
        return inside[1].replace('""', '"')
    if inside and re.search('[",;]', inside[1]):  # What spreadsheets put quotes around.
        raise InputError(f"{line.place}: {cell[:40]} may be a quoted cell. {QUOTING_REMEDY}")
    return cell


def spreadsheet_rows(rows: Iterable[Row]) -> Iterator[Row | str]:
    """A spreadsheet's rows, all as wide as its first."""
    width = 0
    for place, cells in rows:
        filled = filled_width(cells)
        width = width or filled
        if filled > width:
            raise InputError(f"{place} has {filled} columns, and the first row has {width}.")
        cells = [cell.strip() for cell in cells[:filled]]
        yield Row(place, cells + [""] * (width - filled) if filled else [])
