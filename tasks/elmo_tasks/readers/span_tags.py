"""IOB1, BIOES, BMES and BILOU tags, rewritten as IOB2."""

import re

from elmo_tf.errors import InputError
from elmo_tf.readers.source import Line

_SPAN_TAG = re.compile(r"(?i)([BIESLUM])[-_]([^-].*)")


def marks_spans(tags: set[str]) -> bool:
    """Judged by most of the distinct tags, so that a mistyped one is reported, not learnt."""
    inside = tags - {"O", "o"}
    prefixed = sum(bool(_SPAN_TAG.fullmatch(tag)) for tag in inside)
    return inside in ({"B"}, {"B", "I"}) or (prefixed > 0 and 2 * prefixed >= len(inside))


def to_iob2(tags: list[Line]) -> list[str]:
    converted, open_label = [], None
    for place, tag in tags:
        if tag in ("O", "o"):
            converted.append("O")
            open_label = None
            continue
        parts = _SPAN_TAG.fullmatch(f"{tag}-span" if tag in ("B", "I") else tag)
        if not parts:
            raise InputError(
                f"{place}: the tag {tag[:40]!r} is not O or like B-PER, as the other tags are."
            )
        prefix, label = parts[1].upper(), parts[2]
        continues = prefix in "IMEL" and label == open_label
        converted.append(f"{'I' if continues else 'B'}-{label}")
        open_label = label if prefix in "BIM" else None
    return converted
