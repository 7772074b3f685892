"""A token on each line, and a blank line after each sentence: CoNLL columns, CoNLL-U and Plus."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import conllu.parser

from elmo_tf.errors import InputError
from elmo_tf.files.streams import peek
from elmo_tf.readers.conll.rows import (
    LINES_TO_JUDGE,
    WORD_ID,
    are_numbered,
    column_rows,
    conllu_rows,
    spreadsheet_rows,
)
from elmo_tf.readers.formats import format_of
from elmo_tf.readers.source import Line, Row, Source, check_length
from elmo_tf.readers.tables.columns import TAG_NAMES, TOKEN_NAMES, Column
from elmo_tf.readers.tables.delimited import QUOTED
from elmo_tf.readers.tables.grids import read_grid

CONLLU_COLUMNS = list(conllu.parser.DEFAULT_FIELDS)

_MORE_THAN_A_TOKEN = re.compile(r" |.(###|[/_|])[A-Z][A-Z$-]{0,9}$")  # A phrase, or `owls/NNS`.
_SENTENCE_NUMBER = re.compile(r"(?i)sent(ence)?[ _.-]?(#|id|idx|index|no|nr|num|number)?")


class TokenRows(NamedTuple):
    rows: list[Row]  # Of its words.
    comments: list[str]


class TokenTable(NamedTuple):
    names: list[str]  # The file's own, or else those that its layout implies.
    has_header: bool
    sentences: Iterator[TokenRows]
    token: int  # The position of the tokens' column.

    def tokens(self, sentence: TokenRows) -> list[str]:
        for place, cells in sentence.rows:
            if not cells[self.token]:
                raise InputError(f"{place}: the token is empty. Fill it in, or remove the row.")
        return [cells[self.token] for _, cells in sentence.rows]

    def id_of(self, sentence: TokenRows, name: str) -> str | None:
        """From a comment such as `# sent_id = 7`, or a column that has one value in a sentence."""
        for comment in sentence.comments:
            key, value = conllu.parser.parse_pair_value(comment.strip()[1:])
            if key.lower() == name.strip().lower():
                return value
        for position in Column((), chosen=name).candidates(self.names):
            values = {cells[position] for _, cells in sentence.rows} - {""}
            if len(values) == 1 and self.names[position] != "id":  # That one numbers the words.
                return values.pop()
        return None


def read_token_table(source: Source) -> TokenTable:
    options = source.options
    wanted = [
        Column(TOKEN_NAMES, chosen=options.text_column),
        Column(TAG_NAMES, chosen=(options.label_column or "").partition(":")[0]),
    ]
    if _is_spreadsheet(source):
        grid, has_header = read_grid(source, wanted)
        return _with_names(spreadsheet_rows(grid), has_header, source)
    source.lines = (
        Line(place, "" if text.lstrip()[:10].upper() == "-DOCSTART-" else text)
        for place, text in source.lines
        if place.number >= (options.header or 1)
    )
    declared = conllu.parser.parse_pair_value(source.first_text().removeprefix("#"))
    if source.format == "conllu" or declared[0] == "global.columns":
        own = (declared[1] or "").lower().split() if declared[0] == "global.columns" else []
        names = own or CONLLU_COLUMNS
        sentences = _sentences(conllu_rows(source.lines, names), names[0] == "id")
        return TokenTable(names, True, sentences, _token_position(names, source))
    head, rows = peek(column_rows(source), LINES_TO_JUDGE)
    first = next((row.cells for row in head if isinstance(row, Row) and row.cells), [])
    has_header = all(column.is_named_by(first) for column in wanted) or any(
        column.is_named_by(first) for column in wanted if column.chosen and not column.number
    )
    return _with_names(rows, has_header if options.header is None else options.header > 0, source)


def _is_spreadsheet(source: Source) -> bool:
    """`--input-format conll` says that rows are tokens, and the name how they were saved."""
    if source.format == "conll" and format_of(source.path) in ("csv", "excel"):
        source.format = format_of(source.path)
    if source.format == "conll":
        # A file may keep its name when it is saved with commas.
        starts = (line.text.strip()[:200] for line in source.head(100))
        joined = [bool(re.fullmatch(r"\S+[,;|]\S+", text)) for text in starts]
        source.format = "csv" if 2 * sum(joined) > len(joined) else "conll"
    if source.format == "csv" and source.options.input_format != "csv":
        # Columns between tabs or spaces are often named .csv too.
        separated = [bool(re.search("[,;|]", line.text)) for line in source.head(100)]
        return 2 * sum(separated) > len(separated)
    return source.format in ("csv", "excel")


def _with_names(rows: Iterator[Row | str], has_header: bool, source: Source) -> TokenTable:
    head, rows = peek(rows, LINES_TO_JUDGE)
    sample = [row.cells for row in head if isinstance(row, Row) and row.cells]
    if not sample:
        return TokenTable(["token", "tag"], False, iter([]), 0)
    names, numbered = sample[0], are_numbered(sample)
    if has_header:
        # Joined files repeat the header.
        rows = (row for row in rows if isinstance(row, str) or row.cells != sample[0])
        if found := _sentence_columns(names, source.options.id_column):
            rows, numbered = _ended_at_each_change(rows, found[0]), False
    elif numbered and len(names) == len(CONLLU_COLUMNS):
        names = CONLLU_COLUMNS
    else:
        names = [f"column {number}" for number in range(1, len(names) + 1)]
        if not numbered or len(names) <= 5:  # In wider files the third is a lemma.
            names[2 if numbered else -1] = "tag"
        names[1 if numbered else 0] = "token"
    token = _token_position(names, source)
    if not source.options.text_column and (words := sample[has_header:]):
        _check_are_tokens([cells[token] for cells in words], token, head[0], source)
    return TokenTable(names, has_header, _sentences(rows, numbered), token)


def _sentence_columns(names: list[str], id_column: str | None) -> list[int]:
    """Those whose value changes with the sentence. One named `id` numbers the words."""
    usual = [number for number, name in enumerate(names) if _SENTENCE_NUMBER.fullmatch(name)]
    chosen = Column((), chosen=id_column).candidates(names)
    return usual or [number for number in chosen if names[number].lower() != "id"]


def _token_position(names: list[str], source: Source) -> int:
    return Column(TOKEN_NAMES, "--text-column", source.options.text_column).position(
        names, source.name
    )


def _check_are_tokens(cells: list[str], position: int, first: Row | str, source: Source) -> None:
    """Nothing else would show that the column of the tokens holds something else."""
    place = first.place if isinstance(first, Row) else source.name
    if "O" in cells and all(re.fullmatch(r"O|[BIES]-.+", cell) for cell in cells):
        raise InputError(
            f"{place}: the tags seem to be in column {position + 1}. Give the columns' numbers "
            "with --text-column and --label-column."
        )
    if all(map(QUOTED.fullmatch, cells)):
        raise InputError(f"{place} has quotes around its tags or tokens. Pass --quoting csv.")
    if 2 * sum(bool(_MORE_THAN_A_TOKEN.search(cell)) for cell in cells) > len(cells):
        raise InputError(
            f"{place}: most lines begin with more than a token, as in {cells[0][:40]!r}. Put each "
            "token on a line of its own, with a tab before its tag, or save lists as JSON lines. "
            f"If these are the tokens, pass --text-column {position + 1}."
        )


def _ended_at_each_change(rows: Iterable[Row | str], position: int) -> Iterator[Row | str]:
    """Spreadsheets number their sentences in a column: on each row, or on a sentence's first."""
    current = ""
    for row in rows:
        if isinstance(row, Row) and row.cells and row.cells[position] not in ("", current):
            current = row.cells[position]
            yield Row(row.place, [])
        yield row


def _sentences(rows: Iterable[Row | str], numbered: bool) -> Iterator[TokenRows]:
    sentence = TokenRows([], [])
    for row in itertools.chain(rows, [None]):
        if isinstance(row, str):
            sentence.comments.append(row)
        elif row and row.cells:
            if not numbered or _is_next_word(row, sentence.rows):
                sentence.rows.append(row)
                check_length(len(sentence.rows), sentence.rows[0].place)
        elif sentence.rows:
            yield sentence
            sentence = TokenRows([], [])


def _is_next_word(row: Row, words: list[Row]) -> bool:
    """Multiword ranges (`1-2`) and empty nodes (`1.1`) are not words. Numbers begin at 0 or 1."""
    number = row.cells[0]
    expected = int(words[-1].cells[0]) + 1 if words else int(number != "0")
    if number == str(expected):
        return True
    if WORD_ID.fullmatch(number) and not number.isdigit():
        return False
    raise InputError(
        f"{row.place}: expected word {expected}, found {number[:40]!r}. One blank line ends each "
        "sentence, and none stands inside it. If a column numbers sentences, head it sentence_id."
    )
