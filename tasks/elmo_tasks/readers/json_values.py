"""JSON whose mistakes are reported with their place."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from elmo_tasks.readers.source import Line
from elmo_tf.errors import InputError

_KIND_NAMES = {str: "a string", int: "a whole number", list: "a list", dict: "an object"}
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def starts_an_object(text: str) -> bool:
    return bool(re.match(r'\{\s*("|\}|$)', text))


def parse(lines: list[Line], remedy: str) -> Any:
    """The one value that the lines hold together. Its keys come in lower case."""
    place = lines[0].place
    try:
        return json.loads("\n".join(line.text for line in lines), object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        place = lines[error.lineno - 1].place
        cause = f"{error.msg.removesuffix(' at')} at character {error.colno}"
    except RecursionError:
        cause = "nested too deeply"
    except ValueError as error:
        cause = str(error).partition(";")[0]
    raise InputError(f"{place} is not valid JSON ({cause}). {remedy}")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {key.strip().lower(): value for key, value in pairs}
    if len(members) < len(pairs):
        [(key, _)] = Counter(key.strip().lower() for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key[:40]!r} twice")
    return members


def json_lines(lines: Iterable[Line]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields `(place, object)` for each line that is not blank."""
    for line in lines:
        if line.text.strip():
            value = parse([line], "JSON lines have one whole object on each line.")
            yield line.place, checked(value, dict, "each line", line.place)


def member(parent: Any, key: str, kind: type, place: str) -> Any:
    if key not in checked(parent, dict, f"what holds {key!r}", place):
        raise InputError(f"{place}: {key!r} is missing.")
    return checked(parent[key], kind, repr(key), place)


def checked(value: Any, kind: type, what: str, place: str) -> Any:
    if type(value) is not kind:
        found = _KIND_NAMES[type(value)] if isinstance(value, list | dict) else json.dumps(value)
        raise InputError(f"{place}: {what} must be {_KIND_NAMES[kind]}, not {found:.40}.")
    if isinstance(value, str) and (half := _HALF_CHARACTER.search(value)):
        raise InputError(f"{place}: {what} holds {half[0]!r}, which is half of a character.")
    return value
