"""JSON and JSON lines, whose mistakes are reported with their place."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from elmo_tf.errors import InputError
from elmo_tf.readers import source as sources
from elmo_tf.readers.source import Line, Place, Source

Fields = tuple[Place, dict[str, Any]]

_KIND_NAMES = {str: "a string", int: "a whole number", list: "a list", dict: "an object"}
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_LINES_REMEDY = "JSON lines have one whole object on each line."
_START = re.compile(r'\{\s*("|\}|$)|\[\s*(\{\s*("|$)|$)')


def starts_json(text: str) -> bool:
    return bool(_START.match(text))


def read_json(source: Source) -> Iterator[Fields]:
    """The objects of JSON lines, of an array, or of the array that one object holds as `data`.

    Keys come in lower case. A bare string counts as an object with that `text`.
    """
    is_one_a_line = _is_one_a_line(source)
    lines = (line for line in source.lines if line.text.strip())
    for place, value in lines if is_one_a_line else _items_of_document(lines, source.name):
        try:
            if is_one_a_line:
                source.check_undamaged([value], place)
                value = _parse([Line(place, value)], _LINES_REMEDY)
            fields = _fields(value, place)
        except InputError as error:
            source.reject_row(place, error)
        else:
            yield place, fields


def _is_one_a_line(source: Source) -> bool:
    head = [line.text.strip() for line in source.head(10)]
    whole = [text[0] + text[-1] in ("{}", '""') for text in head]
    if len(head) < 2 or whole[0]:
        return len(head) != 1
    # In a file that is named as JSON lines, the first line may be the one that is bad.
    opens_a_document = head[0].startswith("[") or head[0].endswith(("[", "{"))
    may_be_bad = source.survives_bad_records and source.format == "jsonl"
    return may_be_bad and not opens_a_document and any(whole)


def _fields(value: Any, place: Place) -> dict[str, Any]:
    fields = {"text": value} if isinstance(value, str) else value
    if isinstance(fields, list) or _is_indexed(fields):
        raise InputError(
            f"{place}: each record must be an object that names its text. From pandas, write "
            "to_json(orient='records')."
        )
    return checked(fields, dict, "each record", place)


def _is_indexed(value: Any) -> bool:
    """By default pandas writes a whole table as one object, which holds nothing but objects."""
    first = next(iter(value.values()), None) if isinstance(value, dict) else None
    return isinstance(first, dict) and all(isinstance(one, dict) for one in value.values())


def _items_of_document(lines: Iterator[Line], name: str) -> Iterator[tuple[Place, Any]]:
    kept, characters, limit = [], 0, sources.MAX_DOCUMENT_CHARACTERS
    for line in lines:
        kept.append(line)
        characters += len(line.text) + 1
        if characters > limit:
            raise InputError(f"{name} has over {limit:,} characters. Save it as JSON lines.")
    document = _parse(kept, "Expected one array of objects, or one whole object on each line.")
    if isinstance(document, dict) and isinstance(document.get("data"), list):
        document = document["data"]
    if not isinstance(document, list):
        return iter([(kept[0].place, document)])
    return ((Place(name, number, "record"), item) for number, item in enumerate(document, 1))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {key.strip().lower(): value for key, value in pairs}
    if len(members) < len(pairs):
        [(key, _)] = Counter(key.strip().lower() for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key[:40]!r} twice")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _parse(lines: list[Line], remedy: str) -> Any:
    """The one value that the lines hold together."""
    place = lines[0].place
    try:
        return _DECODER.decode("\n".join([line.text for line in lines]))
    except json.JSONDecodeError as error:
        place = lines[error.lineno - 1].place
        cause = f"{error.msg.removesuffix(' at')} at character {error.colno}"
    except RecursionError:
        cause = "nested too deeply"
    except ValueError as error:
        cause = str(error).partition(";")[0]
    raise InputError(f"{place} is not valid JSON ({cause}). {remedy}")


def member(parent: Any, key: str, kind: type, place: object) -> Any:
    if key not in checked(parent, dict, f"what holds {key!r}", place):
        raise InputError(f"{place}: {key!r} is missing.")
    return checked(parent[key], kind, repr(key), place)


def checked(value: Any, kind: type, what: str, place: object) -> Any:
    if type(value) is not kind:
        is_nested = isinstance(value, list | dict)
        found = _KIND_NAMES[type(value)] if is_nested else json.dumps(value, default=repr)
        raise InputError(f"{place}: {what} must be {_KIND_NAMES[kind]}, not {found:.40}.")
    if isinstance(value, str) and not value.isascii() and (half := _HALF_CHARACTER.search(value)):
        raise InputError(f"{place}: {what} holds {half[0]!r}, which is half of a character.")
    return value
