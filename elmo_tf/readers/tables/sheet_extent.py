"""Finds a stray cell before a sheet is loaded, which takes memory for every cell up to it."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from elmo_tf.errors import InputError

FREE_CELLS = 4_000_000  # About 130 MB.
MAX_CELLS_PER_FILLED = 20

# A cell that has only a style is empty, and is not loaded.
_FILLED = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>\s*<(?!/)""")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Cell = tuple[int, int]  # Its row and its column, from 1.


def check_extent(book: zipfile.ZipFile, sheet: str, file_name: str) -> None:
    is_ods = "content.xml" in book.namelist()
    filled, lowest, rightmost = 0, (0, 0), (0, 0)
    for count, cell in _ods_cells(book, sheet) if is_ods else _xlsx_cells(book, sheet):
        filled += count
        lowest = max(lowest, cell)
        rightmost = cell if cell[1] >= rightmost[1] else rightmost
    if lowest[0] * rightmost[1] > max(FREE_CELLS, MAX_CELLS_PER_FILLED * filled):
        names = " and ".join(dict.fromkeys(map(_name, [lowest, rightmost])))
        raise InputError(
            f"{file_name}: the sheet {sheet!r} has {filled:,} filled cells, yet reaches to "
            f"{names}. Delete the stray cell, which may hold only a space, or copy the table to a "
            "new file."
        )


def _xlsx_cells(book: zipfile.ZipFile, sheet: str) -> Iterator[tuple[int, Cell]]:
    """Parsing the XML would take longer than loading it."""
    columns: dict[bytes, int] = {}
    for member in _xlsx_members(book, sheet):
        with book.open(member) as file:
            rest = b""
            while block := file.read(2**20):
                text = rest + block
                found = list(_FILLED.finditer(text))
                rest = text[max(found[-1].end() if found else 0, len(text) - 1000) :]
                for letters, row in map(re.Match.groups, found):
                    if letters not in columns:
                        digits = enumerate(reversed(letters))
                        columns[letters] = sum((code - 64) * 26**n for n, code in digits)
                    yield 1, (int(row), columns[letters])


def _xlsx_members(book: zipfile.ZipFile, sheet: str) -> list[str]:
    """The sheet's own, or none in Excel's binary format."""
    if "xl/workbook.xml" not in book.namelist():
        return []
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    ids = {value for one in sheets if one.get("name") == sheet for value in _ids(one)}
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    targets = (link.attrib["Target"] for link in links if link.get("Id") in ids)
    paths = {posixpath.normpath(posixpath.join("/xl", target))[1:].lower() for target in targets}
    return [name for name in book.namelist() if name.lower() in paths]


def _ids(element: ElementTree.Element) -> list[str]:
    return [value for name, value in element.items() if name.endswith("}id")]


def _ods_cells(book: zipfile.ZipFile, sheet: str) -> Iterator[tuple[int, Cell]]:
    """A row or a cell may stand for many that are alike. Each gives its count, and its last."""
    is_wanted, row = False, 0
    with book.open("content.xml") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                is_wanted, row = element.get(f"{_TABLE}name") == sheet, 0
            elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
                rows, column = int(element.get(f"{_TABLE}number-rows-repeated", 1)), 0
                row += rows
                for cell in element if is_wanted else []:
                    columns = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                    column += columns
                    if any(name.endswith("}value-type") for name in cell.attrib):
                        yield rows * columns, (row, column)
                element.clear()


def _name(cell: Cell) -> str:
    (row, column), letters = cell, ""
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(65 + letter) + letters
    return f"{letters}{row}"
