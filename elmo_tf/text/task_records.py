"""A tagger's and a classifier's records, alike from a folder and from a server."""

import itertools
from collections.abc import Sequence
from typing import Any

from elmo_tf.text.iob import spans_as_json
from elmo_tf.text.tokenizers import Token, locate


def tagged_record(
    text: str | None, tokens: list[str], tags: list[str], probabilities: Sequence[float] | None
) -> dict[str, Any]:
    """Places each span in the text or, without one, in the tokens joined by spaces.

    A span's probability stands at its first token. Earlier exports give none.
    """
    spans = spans_as_json(tokens, tags)
    located = _located(text, tokens) if spans else []
    for span in spans:
        first, last = located[span["start"]], located[span["end"] - 1]
        span |= {"char_start": first.start, "char_end": last.end}
        if probabilities is not None:
            span["probability"] = round(float(probabilities[span["start"]]), 4)
    return {"tokens": tokens, "tags": tags, "spans": spans}


def label_fields(label: str | None, labels: Sequence[str], shares: Any) -> dict[str, Any]:
    """`shares` has a probability for each of `labels`. An empty text has no label, and none."""
    if label is None:
        return dict.fromkeys(("label", "probability", "probabilities"))
    rounded = dict(zip(labels, (round(float(share), 4) for share in shares), strict=True))
    return {"label": label, "probability": rounded[label], "probabilities": rounded}


def _located(text: str | None, tokens: list[str]) -> list[Token]:
    if text not in (None, " ".join(tokens)):
        return locate(text or "", tokens)
    starts = itertools.accumulate((len(token) + 1 for token in tokens), initial=0)
    return [Token(token, at, at + len(token)) for token, at in zip(tokens, starts, strict=False)]
