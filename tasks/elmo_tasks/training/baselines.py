"""What each task's score is without a model: the least that a trained one must beat."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from elmo_tasks.examples import TokenSpan, answered

LONGEST_MENTION = 3


def _most_common(counts: Counter) -> Any:
    return counts.most_common(1)[0][0]


def _tagging(train: list[Any], examples: list[Any]) -> list[Any]:
    """Each word's most frequent tag."""
    tags_of: dict[str, Counter] = defaultdict(Counter)
    for example in train:
        for token, tag in zip(example.tokens, example.tags, strict=True):
            tags_of[token][tag] += 1
    usual = _most_common(Counter(tag for example in train for tag in example.tags))
    tag_of = {token: _most_common(counts) for token, counts in tags_of.items()}
    return [e._replace(tags=[tag_of.get(token, usual) for token in e.tokens]) for e in examples]


def _one_label(train: list[Any], examples: list[Any]) -> list[Any]:
    """The most frequent label."""
    usual = _most_common(Counter(example.label for example in train))
    return [example._replace(label=usual) for example in examples]


def _qa(train: list[Any], examples: list[Any]) -> list[Any]:
    """The sentence that shares the most words with the question."""

    def answer(example: Any) -> Any:
        words = [token.text.lower() for token in example.passage]
        asked = {word.lower() for word in example.question}
        ends = [at + 1 for at, word in enumerate(words[:-1]) if word in (".", "?", "!")]
        sentences = itertools.pairwise([0, *ends, len(words)])
        start, end = max(sentences, key=lambda span: len(asked.intersection(words[slice(*span)])))
        return answered(example, start, end - 1)

    return list(map(answer, examples))


def _srl(train: list[Any], examples: list[Any]) -> list[Any]:
    """The word before the predicate is ARG0, and the word after it ARG1."""
    tag_at = {-1: "B-ARG0", 0: "B-V", 1: "B-ARG1"}
    return [
        e._replace(
            roles={p: [tag_at.get(at - p, "O") for at in range(len(e.tokens))] for p in e.roles}
        )
        for e in examples
    ]


def _coref(train: list[Any], examples: list[Any]) -> list[Any]:
    """Short phrases that were mostly mentions in training are mentions, and equal ones corefer."""

    def phrases(document: Any) -> Iterator[tuple[TokenSpan, tuple[str, ...]]]:
        words = [token.lower() for sentence in document.sentences for token in sentence]
        for first in range(len(words)):
            for last in range(first, min(first + LONGEST_MENTION, len(words))):
                yield (first, last), tuple(words[first : last + 1])

    smallest = min((len(one) for document in train for one in document.clusters), default=1)
    votes: Counter[tuple[str, ...]] = Counter()
    for document in train:
        mentions = set(itertools.chain(*document.clusters))
        for span, phrase in phrases(document):
            votes[phrase] += 1 if span in mentions else -1

    def clusters(document: Any) -> list[list[TokenSpan]]:
        spans_of = defaultdict(list)
        for span, phrase in phrases(document):
            if votes[phrase] > 0:
                spans_of[phrase].append(span)
        return [spans for spans in spans_of.values() if len(spans) >= min(smallest, 2)]

    return [document._replace(clusters=clusters(document)) for document in examples]


BASELINES: dict[str, Callable[[list[Any], list[Any]], list[Any]]] = {
    "tagging": _tagging,
    "classification": _one_label,
    "entailment": _one_label,
    "qa": _qa,
    "srl": _srl,
    "coref": _coref,
}
