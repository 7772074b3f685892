"""The cells of CSV and TSV."""

import contextlib
import csv
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from elmo_tf.errors import InputError
from elmo_tf.files.lines import MAX_LINE_CHARACTERS
from elmo_tf.readers.source import Line, Place, Reject, Row, first_lines, stop_reading

SEPARATORS = "\t;,|"
ONE_COLUMN = "\0"  # A separator that no text holds.
QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
QUOTING_REMEDY = (
    "Pass --quoting csv if quotes enclose cells, as a spreadsheet writes them, or --quoting none "
    "if they are part of the text."
)

_LINES_TO_JUDGE_QUOTES = 10_000
_LINES_OF_A_BROKEN_ROW = 100


def split_loosely(text: str, separator: str) -> list[str]:
    """One line's cells, good enough to find the header and the separator."""
    return next(csv.reader([text[:100_000]], delimiter=separator, skipinitialspace=True))


def filled_width(cells: Sequence[str]) -> int:
    """Spreadsheets pad rows with empty cells."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def fits(cells: Sequence[str], first: Sequence[str]) -> bool:
    """Only empty cells may be missing or extra. Any other difference shifts the columns."""
    needed = filled_width(first)
    return len(cells) >= needed and (len(cells) <= len(first) or filled_width(cells) <= needed)


def split_rows(
    lines: Iterator[Line], separator: str, quoting: str | None, reject: Reject = stop_reading
) -> Iterator[Row]:
    """A blank line is a row of no cells. With no `quoting`, the quotes in the file decide."""
    above: list[list[str]] = []  # The first two rows.
    for line in lines:
        cells = line.text.split(separator) if line.text.strip() else []
        if quoting != "none" and '"' in line.text and any(map(_opens_a_quote, cells)):
            rest, ahead = itertools.tee(itertools.chain([line], lines))
            sample = [] if quoting else first_lines(ahead, _LINES_TO_JUDGE_QUOTES)
            del ahead  # It would hold on to every line.
            if (quoting or _quoting_of(sample, separator, above)) == "csv":
                yield from _split_quoted(rest, separator, reject)
            else:
                yield from split_rows(rest, separator, "none")
            return
        if len(above) < 2 and filled_width(cells):
            above.append(cells)
        yield Row(line.place, cells)


def _opens_a_quote(cell: str) -> bool:
    return cell.lstrip(" ").startswith('"')


def _quoting_of(sample: list[Line], separator: str, above: list[list[str]]) -> str:
    """Spreadsheets quote TSV, and most programs do not: there a quote may never close."""
    rows = [cells for line in sample if filled_width(cells := line.text.split(separator))]
    quoted = [cell.strip() for cells in rows for cell in cells if _opens_a_quote(cell)]
    if all(map(QUOTED.fullmatch, quoted)):
        return _quoting_of_whole_cells(quoted, [*above[1:], *rows], sample[0].place)
    unreadable: list[Place] = []
    as_csv = _split_quoted(sample, separator, lambda place, _: unreadable.append(place))
    joined = [row.cells for row in as_csv if filled_width(row.cells)]
    # A row that fits neither way is a mistake of its own, and settles nothing.
    faults, csv_faults = (
        sum(not fits(cells, (above or way)[0]) for cells in way) for way in (rows, joined)
    )
    if faults == csv_faults + len(unreadable):
        raise InputError(f"{sample[0].place}: a quote may span several lines. {QUOTING_REMEDY}")
    return "csv" if faults > csv_faults + len(unreadable) else "none"


def _quoting_of_whole_cells(quoted: list[str], rows: list[list[str]], place: Place) -> str:
    """Programs quote a whole column, or each cell with a quote, or as Excel does, with a comma."""
    bare = "".join(cell for cells in rows for cell in cells if not _opens_a_quote(cell))
    columns = itertools.zip_longest(*rows, fillvalue="")
    if any('""' in cell for cell in quoted) or any(
        any(map(_opens_a_quote, column)) and all(map(_opens_a_quote, filter(str.strip, column)))
        for column in columns
    ):
        return "csv"
    if '"' in bare:
        return "none"
    if any(mark not in bare and all(mark in cell for cell in quoted) for mark in ",;"):
        return "csv"
    raise InputError(f"{place}: {quoted[0][:40]} may be a quoted cell. {QUOTING_REMEDY}")


def _split_quoted(
    lines: Iterable[Line], separator: str, reject: Reject = stop_reading
) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines, again = iter(lines), deque[Line]()
    taken: list[Line] = []  # The row's lines.

    def texts() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            ends_inside_quotes = (len(taken) > 1) != (line.text.count('"') % 2 == 1)
            yield (line.text if ends_inside_quotes else line.text.rstrip(" \r")) + "\n"

    while True:
        try:
            for cells in csv.reader(
                texts(), delimiter=separator, skipinitialspace=True, strict=True
            ):
                yield Row(taken[0].place, _with_spaces(cells, taken, separator))
                taken.clear()
            return
        except csv.Error as error:
            # A quote that was left open took in these lines, which may be rows of their own.
            again.extendleft(reversed(taken[1:]))
            again.extend(itertools.islice(lines, max(0, _LINES_OF_A_BROKEN_ROW - len(again))))
            more = _lines_to_closing_quote(taken[0], again, separator)
            reject(taken[0].place, _unreadable_row(taken[0].place, more, error))
            for _ in range(more):
                again.popleft()
            taken.clear()


def _with_spaces(cells: list[str], lines: list[Line], separator: str) -> list[str]:
    """Spaces are skipped to find a quote behind them. An unquoted text's offsets count them."""
    text = "\n".join(line.text for line in lines)
    if not text.startswith(" ") and f"{separator} " not in text:
        return cells
    with contextlib.suppress(csv.Error):
        spaced = next(csv.reader([text.rstrip(" \r")], delimiter=separator))
        if len(spaced) == len(cells):
            return [s if s.lstrip(" ") == c else c for s, c in zip(spaced, cells, strict=True)]
    return cells


def _lines_to_closing_quote(first: Line, later: Iterable[Line], separator: str) -> int:
    """How many later lines a broken row has. If its quote never closes, it has none."""
    if first.text.count('"') % 2:
        for count, (_, text) in enumerate(itertools.islice(later, _LINES_OF_A_BROKEN_ROW), 1):
            if text.count('"') % 2:
                cells = [cell.strip() for cell in text.split(separator)]
                quoted = [cell for cell in cells if '"' in cell]
                closes = not _opens_a_quote(quoted[0]) and any(c.endswith('"') for c in quoted)
                return count if closes or cells[0] == '"' else 0
    return 0


def _unreadable_row(place: Place, more_lines: int, error: csv.Error) -> InputError:
    cause = "text follows a closing quote" if "expected after" in str(error) else error
    end = f", up to line {place.number + more_lines}," if more_lines else ""
    return InputError(
        f"{place} begins a row{end} that cannot be read ({cause}). Close each quote and double "
        "those inside a quoted text, or pass --quoting none if quotes are part of the text."
    )
