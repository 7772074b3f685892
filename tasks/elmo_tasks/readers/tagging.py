"""A token and its tag on each line: CoNLL columns, numbered IOB2 or CoNLL-U."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from elmo_tasks.examples import Tagged
from elmo_tasks.readers.source import (
    FilePath,
    Line,
    at_least_one,
    blocks,
    conll_cells,
    lines_of,
)
from elmo_tasks.readers.span_tags import marks_spans, to_iob2
from elmo_tasks.readers.tables import Column, Row
from elmo_tasks.readers.tokens import check_length
from elmo_tf.errors import InputError
from elmo_tf.text.lines import display_name
from elmo_tf.text.read_options import ReadOptions
from elmo_tf.text.records import read_records

_CONLLU = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_TOKEN_NAMES = ("token", "tokens", "word", "words", "form", "text")
_TAG_NAMES = ("tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "upos", "pos")
_WORD_ID = re.compile(r"[0-9]{1,9}([-.][0-9]+)?")


class _Layout(NamedTuple):
    width: int
    numbered: bool  # Whether the first column counts the sentence's words.
    tabbed: bool


def read(path: FilePath, options: ReadOptions) -> list[Tagged]:
    lines = (_without_document_mark(line) for line in lines_of(path, options))
    sentences = at_least_one(blocks(lines), path)
    layout = _layout(sentences)
    tables = at_least_one(filter(None, (_rows(lines, layout) for lines in sentences)), path)
    place, first = tables[0][0]
    has_header = all(Column(names).candidates(first) for names in (_TOKEN_NAMES, _TAG_NAMES))
    token, tag = _columns(first if has_header else None, layout, options, place)
    if has_header:
        tables = [[row for row in rows if row[1] != first] for rows in tables]
    if layout.numbered:
        tables = [_numbered_words(rows) for rows in tables]
    tables = at_least_one(filter(None, tables), path)
    tags = [[Line(place, cells[tag]) for place, cells in rows] for rows in tables]
    distinct = {tag.text for sentence in tags for tag in sentence}
    _check_plausible(distinct, tables, display_name(path))
    are_spans = marks_spans(distinct)
    if not are_spans and not has_header and not options.label_column:
        _refuse_spans_elsewhere(tables)
    return [
        Tagged(
            [cells[token] for _, cells in rows],
            to_iob2(sentence) if are_spans else [tag.text for tag in sentence],
        )
        for rows, sentence in zip(tables, tags, strict=True)
    ]


def read_raw(path: FilePath, options: ReadOptions) -> Iterator[Tagged]:
    records = read_records(path, options)
    return (Tagged(record.tokens) for record in records)


def _without_document_mark(line: Line) -> Line:
    return Line(line.place, "") if line.text.lstrip()[:10].upper() == "-DOCSTART-" else line


def _layout(sentences: list[list[Line]]) -> _Layout:
    """What most lines look like, so that an error names the odd one out."""
    lines = [line for sentence in sentences[:200] for line in sentence[:200]]
    if lines[0].text.lower().startswith("#begin document"):
        raise InputError(f"{lines[0].place} begins CoNLL-2012, which the srl and coref tasks read.")
    sample = [line for line in lines if not line.text.lstrip().startswith("#")] or lines
    rows = [conll_cells(line.text) for line in sample]
    [(width, _)] = Counter(map(len, rows)).most_common(1)
    if width < 2:
        raise InputError(
            f"{sample[0].place}: expected a token and its tag with a tab or a space between "
            f"them, not {sample[0].text[:40]!r}."
        )
    numbers = sum(bool(_WORD_ID.fullmatch(cells[0])) for cells in rows)
    slack = 0.1 * len(rows) + (len(rows) > 2)  # For mistakes and a header.
    tabs = sum("\t" in line.text.strip() for line in sample)
    return _Layout(width, width > 2 and numbers >= len(rows) - slack, 2 * tabs > len(rows))


def _rows(lines: list[Line], layout: _Layout) -> list[Row]:
    rows: list[Row] = []
    for place, text in lines:
        cells = conll_cells(text)
        if _is_comment(text, cells, layout):
            continue
        if len(cells) != layout.width:
            raise InputError(
                f"{place} has {len(cells)} columns where other lines have {layout.width}: "
                f"{text[:40]!r}. Each line is a token with its tag, or blank after a sentence."
            )
        rows.append((place, cells))
        check_length(len(rows), rows[0][0])
    return rows


def _is_comment(text: str, cells: list[str], layout: _Layout) -> bool:
    if layout.numbered:
        return cells[0].startswith("#")
    # In tweets "#" and "#this" are tokens, so a comment must not look like a row.
    unlike_a_row = len(cells) != layout.width or (layout.tabbed and "\t" not in text.rstrip())
    return text.startswith("# ") and (unlike_a_row or "=" in text)


def _columns(
    header: list[str] | None, layout: _Layout, options: ReadOptions, place: str
) -> tuple[int, int]:
    """The positions of the token and the tag."""
    if header is None and layout.numbered and layout.width == len(_CONLLU):
        header = _CONLLU
    elif header is None:
        header = [f"column {number}" for number in range(1, layout.width + 1)]
        header[1 if layout.numbered else 0] = "token"
        if not layout.numbered or layout.width <= 5:  # In wider files the third is a lemma.
            header[2 if layout.numbered else -1] = "tag"
    token = Column(_TOKEN_NAMES, "--text-column", options.text_column).position(header, place)
    tag = Column(_TAG_NAMES, "--label-column", options.label_column).position(header, place)
    if token == tag:
        raise InputError(f"{place}: one column cannot be both the token and the tag.")
    return token, tag


def _numbered_words(rows: list[Row]) -> list[Row]:
    """Multiword ranges (`1-2`) and empty nodes (`1.1`) are not words."""
    words = [row for row in rows if not re.fullmatch(r"\d+[-.]\d+", row[1][0])]
    first = 0 if words and words[0][1][0] == "0" else 1
    for expected, (place, cells) in enumerate(words, first):
        if cells[0] != str(expected):
            raise InputError(
                f"{place}: expected word {expected}, found {cells[0][:40]!r}. One blank line ends "
                "each sentence, and none stands inside it."
            )
    return words


def _refuse_spans_elsewhere(tables: list[list[Row]]) -> None:
    """Nothing else would show that words or remarks were being learnt as tags."""
    sample = [cells for rows in tables[:200] for _, cells in rows]
    for number, column in enumerate(zip(*sample, strict=True), 1):
        if "O" in column and marks_spans(set(column)):
            raise InputError(
                f"{tables[0][0][0]}: the tags seem to be in column {number}. Give the columns' "
                "numbers with --text-column and --label-column."
            )


def _check_plausible(tags: set[str], tables: list[list[Row]], name: str) -> None:
    if tags <= {"_", "-"}:
        raise InputError(f"{name} has no tags in that column. Choose another with --label-column.")
    if all(len(tag) > 2 and tag[0] == tag[-1] == '"' for tag in tags):
        raise InputError(f"{name} has quotes around its tags. Save it without quoting.")
    if len(tables) > 3 and all(len(rows) == 1 for rows in tables):
        raise InputError(
            f"{name} has a blank line after every token. Leave one only after each sentence."
        )
