"""The spans that IOB2 tags mark, for the task models and for a served tagger's client."""

from collections.abc import Iterable
from typing import Any


def is_iob2(tags: Iterable[str]) -> bool:
    """Whether some tags are `B-` or `I-` tags and all others are `O`."""
    inside = set(tags) - {"O"}
    return bool(inside) and all(tag.startswith(("B-", "I-")) for tag in inside)


def spans(tags: Iterable[str]) -> list[tuple[str, int, int]]:
    """`(label, first, last)` of each span. As in conlleval, a stray `I-` tag begins one."""
    found: list[tuple[str, int, int]] = []
    for position, tag in enumerate(tags):
        label = tag[2:]
        if tag.startswith("I-") and found and found[-1][::2] == (label, position - 1):
            found[-1] = label, found[-1][1], position
        elif tag.startswith(("B-", "I-")):
            found.append((label, position, position))
    return found


def spans_as_json(tokens: list[str], tags: list[str]) -> list[dict[str, Any]]:
    found = spans(tags) if is_iob2(tags) else []
    return [{"label": label, **span_as_json(tokens, first, last)} for label, first, last in found]


def span_as_json(tokens: list[str], first: int, last: int) -> dict[str, Any]:
    return {"start": first, "end": last + 1, "text": " ".join(tokens[first : last + 1])}
