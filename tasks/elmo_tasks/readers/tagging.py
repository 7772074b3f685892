"""Tokens and their tags: in columns, as in CoNLL and CoNLL-U, or as two lists in each record."""

import re
from collections import Counter
from collections.abc import Iterator

from conllu.parser import parse_dict_value

from elmo_tasks.examples import Tagged
from elmo_tasks.readers.labelled import at_least_one, check_spellings
from elmo_tasks.readers.span_tags import marks_spans, to_iob2
from elmo_tf.errors import InputError
from elmo_tf.files.lines import FilePath
from elmo_tf.readers.conll.conll2012 import is_conll2012
from elmo_tf.readers.conll.token_tables import TokenRows, TokenTable, read_token_table
from elmo_tf.readers.documents import read_passages
from elmo_tf.readers.json_values import checked
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.signs import looks_like
from elmo_tf.readers.source import Line, Source, check_length
from elmo_tf.readers.tables.binary import cell_text
from elmo_tf.readers.tables.columns import TAG_NAMES, TOKEN_LIST_NAMES, TOKEN_NAMES, Column
from elmo_tf.readers.tables.rows import holds_objects, read_columns

TaggedRows = list[tuple[list[str], list[Line]]]  # The tokens, and each tag with its place.


def read(path: FilePath, options: ReadOptions) -> list[Tagged]:
    source = Source(path, options)
    sentences = _from_lists(source) if holds_objects(source) else _from_columns(source)
    distinct = {tag.text for _, tags in at_least_one(sentences, path) for tag in tags}
    _check_plausible(distinct, sentences, source.name)
    if not marks_spans(distinct):
        if options.tag_scheme is None:
            _check_are_plain(Counter(tag.text for _, tags in sentences for tag in tags), source)
        if options.tag_scheme != "io":
            return [Tagged(tokens, [tag.text for tag in tags]) for tokens, tags in sentences]
        sentences = [(tokens, list(map(_inside, tags))) for tokens, tags in sentences]
    examples = [Tagged(tokens, to_iob2(tags)) for tokens, tags in sentences]
    check_spellings(
        (written.place, tag[2:])
        for example, (_, tags) in zip(examples, sentences, strict=True)
        for tag, written in zip(example.tags or [], tags, strict=True)
    )
    return examples


def read_raw(path: FilePath, options: ReadOptions) -> Iterator[tuple[str, Tagged]]:
    for passage in read_passages(Source(path, options)):
        text = passage.whole if isinstance(passage.whole, str) else None
        yield passage.record.key, Tagged(passage.record.tokens, text=text)


def _from_lists(source: Source) -> TaggedRows:
    options = source.options
    columns = [
        Column(TOKEN_LIST_NAMES + TOKEN_NAMES, "--text-column", options.text_column),
        Column(TAG_NAMES, "--label-column", options.label_column, "list"),
    ]
    sentences = []
    for place, _, (tokens, tags) in read_columns(source, columns):
        check_length(len(checked(tokens, list, "the tokens", place)), place)
        if len(tokens) != len(tags or []):
            raise InputError(f"{place} has {len(tokens)} tokens, and {len(tags or [])} tags.")
        names = (cell_text(tag) if type(tag) is int else tag for tag in tags or [])
        if tokens:
            own = [Line(place, checked(name, str, "each tag", place).strip()) for name in names]
            sentences.append((tokens, own))
    return sentences


def _from_columns(source: Source) -> TaggedRows:
    if is_conll2012(source):
        place = source.head(1)[0].place
        raise InputError(f"{place} begins CoNLL-2012, which the srl and coref tasks read.")
    if source.options.input_format == "auto" and source.format == "conllu":
        source.format = "conllu" if looks_like(source) == "conllu" else "conll"  # Often misnamed.
    table = read_token_table(source)
    sentences = at_least_one(table.sentences, source.path)
    place, first = sentences[0].rows[0]
    if len(table.names) < 2:
        raise InputError(
            f"{place}: expected a token and its tag with a tab or a space between them, not "
            f"{first[0][:40]!r}. For commas or semicolons, pass --input-format csv."
        )
    tags = _tags(table, sentences, source.options.label_column)
    is_by_default = not table.has_header and not source.options.label_column
    if is_by_default and not marks_spans({tag.text for own in tags for tag in own}):
        _refuse_spans_elsewhere(sentences)
    return [(table.tokens(sentence), own) for sentence, own in zip(sentences, tags, strict=True)]


def _tags(table: TokenTable, sentences: list[TokenRows], chosen: str | None) -> list[list[Line]]:
    """`misc:NER` chooses the value of `NER=...` in the column `misc`."""
    column, key = Column(TAG_NAMES, "--label-column", chosen), ""
    if chosen and ":" in chosen and not column.candidates(table.names):
        name, _, key = chosen.rpartition(":")
        column = column._replace(chosen=name)
    place = sentences[0].rows[0].place
    position = column.position(table.names, place)
    if position == table.token:
        raise InputError(f"{place}: one column cannot be both the token and the tag.")
    tags = [[Line(at, cells[position]) for at, cells in sentence.rows] for sentence in sentences]
    pairs = {tag.text: parse_dict_value(tag.text) or {} for own in tags for tag in own}
    if not key:
        for members in pairs.values():
            for name, value in members.items():
                if value and (table.names[position] == "misc" or re.match("[BI]-", value)):
                    keys = sorted({name for members in pairs.values() for name in members})
                    raise InputError(
                        f"{place}: the column holds values under the keys {keys!r:.100}. Name the "
                        f"key of the tags, as in --label-column {chosen or position + 1}:{name}."
                    )
        return tags
    values = {
        cell: next((value for name, value in members.items() if name.lower() == key.lower()), None)
        for cell, members in pairs.items()
    }
    absent = "O" if marks_spans(set(filter(None, values.values()))) else "_"
    return [[Line(at, values[cell] or absent) for at, cell in own] for own in tags]


def _inside(tag: Line) -> Line:
    return Line(tag.place, "O" if tag.text in ("O", "o", "_") else f"I-{tag.text}")


def _check_are_plain(counts: Counter[str], source: Source) -> None:
    """Where most words are outside any span, a tagger that finds none has a high accuracy."""
    [(commonest, _)] = counts.most_common(1)
    if len(counts) > 1 and commonest == "O":
        problem = "Most tags are O. If a run of one other tag is a span, pass --tag-scheme io"
    elif len(counts) > 1 and commonest == "0" and all(map(str.isdigit, counts)):
        problem = "The tags are numbers. If they stand for O, B-PER and the like, write those"
    elif len({tag.lower() for tag in counts}) < len(counts):
        problem = "Some tags differ only in letter case. Spell each one way"
    else:
        return
    raise InputError(
        f"{source.name}: {problem}. To keep the tags as they are, and score by accuracy, pass "
        "--tag-scheme plain."
    )


def _refuse_spans_elsewhere(sentences: list[TokenRows]) -> None:
    """Nothing else would show that words or remarks were being learnt as tags."""
    sample = [row.cells for sentence in sentences[:200] for row in sentence.rows]
    for number, column in enumerate(zip(*sample, strict=True), 1):
        if "O" in column and marks_spans(set(column)):
            raise InputError(
                f"{sentences[0].rows[0].place}: the tags seem to be in column {number}. Give the "
                "columns' numbers with --text-column and --label-column."
            )


def _check_plausible(distinct: set[str], sentences: TaggedRows, name: str) -> None:
    if distinct <= {"_", "-", ""}:
        raise InputError(f"{name} has no tags in that column. Choose another with --label-column.")
    if "" in distinct:
        place = next(tag.place for _, tags in sentences for tag in tags if not tag.text)
        raise InputError(f"{place}: a tag is empty. Fill it in.")
    if all(len(tag) > 2 and tag[0] == tag[-1] == '"' for tag in distinct):
        raise InputError(f"{name} has quotes around its tags. Pass --quoting csv.")
    if len(sentences) == 1 and (length := len(sentences[0][0])) > 200:
        raise InputError(
            f"{name} would be one sentence of {length:,} tokens. End each with an empty row, or "
            "name their ids' column with --id-column."
        )
    if len(sentences) > 3 and all(len(tokens) == 1 for tokens, _ in sentences):
        raise InputError(
            f"{name} has a blank line after every token. Leave one only after each sentence."
        )
