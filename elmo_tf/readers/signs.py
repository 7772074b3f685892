"""What a file's first lines show of its format, where its name says nothing."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from elmo_tf.readers.json_values import starts_json
from elmo_tf.readers.source import Row, Source
from elmo_tf.readers.tables.columns import LABEL_NAMES, TEXT_NAMES
from elmo_tf.readers.tables.delimited import SEPARATORS, split_loosely

FASTTEXT_LABEL = "__label__"
FASTTEXT_LINE = re.compile(rf"{FASTTEXT_LABEL}|.*\s{FASTTEXT_LABEL}[\w.-]+$")
NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")

_SIGNS = {
    "conllu": re.compile(r"(?m)^1(\t[^\t\n]+){9}(\t.*)?$|\A# *global\.columns *="),
    "conll": re.compile(r"(?i)\A(-DOCSTART-|#begin document)"),
    # Mail quotes with '>' too, so past the first line only capitals or a long run will do.
    "fasta": re.compile(r"(?m)\A>.*\n[A-Za-z*-]+$|^>\S.*\n([A-Z*-]{5}[A-Z *-]*|[a-z*-]{25,})$"),
}
_HEADER_NAMES = {"id", "token", "premise", "sentence1", *" ".join(TEXT_NAMES + LABEL_NAMES).split()}
_SPAN_TAG = re.compile(r"O|[BIESLU]-\S+")
_LABEL = re.compile(r"[-+]?\w+([-./]\w+)*")
_INSIDE_A_WORD = re.compile(r"(?<=\d),(?=\d{3}\b(?!,\S))|(?<=\d),(?=\d{3},\d{3}\b)|@,@|&#?\w+;")
_BEFORE_A_SPACE = re.compile(r"""[,;|](?=["'”’»]*(\s|$))""")


def looks_like(source: Source) -> str | None:
    """The format whose sign the first lines show, if any."""
    lines = source.head(100)
    head = [text.strip() for _, text in lines]
    content = "".join(f"{text[:200]}\n" for text in head if not text.startswith(";"))
    if kind := next((kind for kind, sign in _SIGNS.items() if sign.search(content)), None):
        return kind
    if head and FASTTEXT_LINE.match(head[0]):
        return "fasttext"
    if head and starts_json(head[0]):
        return "jsonl" if head[0].endswith("}") else "json"
    for gap in (None, *SEPARATORS):
        if holds_tokens([Row(place, text.split(gap, 4)) for place, text in lines]):
            return "conll"
    for separator in SEPARATORS:
        if _has_header([text for _, text in lines], separator) or _has_columns(head, separator):
            return "tsv" if separator == "\t" else "csv"
    return "csv" if len(head) > 1 and head[0].lower() in ("text", '"text"') else None


def holds_tokens(rows: Sequence[Row]) -> bool:
    """Whether rows that are not blank are words with tags of spans, or in runs with other tags."""
    width = max(Counter(len(cells) for _, cells in rows).most_common(1), default=(0, 0))[0]
    words = [
        Row(place, [cell.strip() for cell in cells])
        for place, cells in rows
        if len(cells) == width and all(len(cell.split()) < 2 for cell in cells)
    ]
    other = sum(not cells[0].startswith("#") for _, cells in rows) - len(words)
    if width < 2 or len(words) < 2 or other > 1 + len(words) / 10:  # One may be a title.
        return False
    runs = 1 + sum(b.place.number > a.place.number + 1 for a, b in itertools.pairwise(words))
    for column in list(zip(*(cells for _, cells in words), strict=True))[1:]:
        tags = [tag for tag in column[1:] if tag]  # The first may be a header.
        if "O" in tags and all(map(_SPAN_TAG.fullmatch, tags)) and {*column} - {"O", ""}:
            return True
        if 1 < runs <= len(words) / 2 and "".join(tags).isupper():
            return True
    return False


def _has_header(lines: list[str], separator: str) -> bool:
    """One of the first lines has usual names of columns."""
    for line, below in itertools.pairwise(lines[:5]):
        names = [cell.strip().lower() for cell in split_loosely(line, separator)]
        # In prose, such as "Well, text, she said", a space follows each comma, and a phrase too.
        most_words = 1 if f"{separator} " in line else 4
        if len(names) > 1 and all(len(name.split()) <= most_words for name in names):
            known = len(_HEADER_NAMES.intersection(names))
            if known > 1 or (known and len(split_loosely(below, separator)) == len(names)):
                return True
    return False


def _has_columns(lines: list[str], separator: str) -> bool:
    """Most lines have the separator where prose would not, or beside a label or a number."""
    lines = list(dict.fromkeys(_INSIDE_A_WORD.sub("", line[:100_000]) for line in lines))
    most = max(2, len(lines) // 2 + 1)
    if separator == "\t":
        return sum("\t" in line for line in lines) >= most
    widths = Counter(len(split_loosely(_BEFORE_A_SPACE.sub("", line), separator)) for line in lines)
    if any(width > 1 and count >= most for width, count in widths.items()):
        return True
    # In tokenised text a space stands before each comma too.
    rows = [split_loosely(line, separator) for line in lines if not re.match("[^,]* , ", line)]
    if len(rows) > 2 and all(_LABEL.fullmatch(cell.strip()) for cell in rows[0]):
        rows, most = rows[1:], max(2, most - 1)  # A header.
    for position in (0, -1):
        cells = (row[position].strip() for row in rows if len(row) > 1)
        labels = list(filter(_LABEL.fullmatch, cells))
        numbers = sum(bool(NUMBER.fullmatch(label)) for label in labels)
        if numbers >= most or (len(labels) >= most and 1 < len({*labels}) <= (len(labels) + 1) / 2):
            return True
    return False
