"""Each task's usual measures, from 0 to 100. `score` is the main one."""

import re
import string
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from seqscore.scoring import score_label_sequences

from elmo_tasks.examples import TokenSpan
from elmo_tf.text.iob import is_iob2, spans

MAX_DENSE_LABELS = 100  # A confusion matrix of more leaves out its zeros.
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def accuracy(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, float]:
    right = sum(label == guess for label, guess in zip(gold, predicted, strict=True))
    return dict.fromkeys(["score", "accuracy"], _percent(right, len(gold)))


def tagging(gold: list[list[str]], predicted: list[list[str]]) -> dict[str, float]:
    """F1 over whole spans where the tags mark spans, else the share of right tags."""
    if list(map(len, gold)) != list(map(len, predicted)):
        raise ValueError("Each token needs one gold tag and one predicted tag.")
    gold_tags, predicted_tags = _flat(gold), _flat(predicted)
    scores = accuracy(gold_tags, predicted_tags)
    if is_iob2(gold_tags) or is_iob2(predicted_tags):
        found, _ = score_label_sequences(
            *map(_only_spans, (predicted, gold)), "BIO", repair="conlleval"
        )
        shares = {"f1": found.f1, "precision": found.precision, "recall": found.recall}
        scores |= {name: 100 * share for name, share in (shares | {"score": found.f1}).items()}
    return scores


def _only_spans(sentences: list[list[str]]) -> list[list[str]]:
    """A tag of another scheme, which seqscore would refuse, is in no span."""
    return [[t if t.startswith(("B-", "I-")) else "O" for t in tags] for tags in sentences if tags]


def srl(gold: list[list[str]], predicted: list[list[str]]) -> dict[str, float]:
    """F1 over arguments, given one list of tags for each predicate."""
    wanted, found = _located(_arguments, gold), _located(_arguments, predicted)
    scores = _f1(len(wanted & found), len(wanted), len(found))
    return {"score": scores["f1"]} | scores


def _arguments(tags: list[str]) -> set[tuple[str, tuple[TokenSpan, ...]]]:
    """As in srl-eval.pl, `C-X` continues the latest `X`, or begins one if there is none."""
    arguments: list[tuple[str, list[TokenSpan]]] = []
    latest: dict[str, list[TokenSpan]] = {}
    for label, first, last in spans(tags):
        role = label.removeprefix("C-")
        if role == label or role not in latest:
            latest[role] = []
            arguments.append((role, latest[role]))
        latest[role].append((first, last))
    return {(role, tuple(pieces)) for role, pieces in arguments if role != "V"}


def squad(gold: list[list[str]], predicted: list[str]) -> dict[str, float]:
    """Each prediction against the closest gold answer. With none, only "" is right."""
    exact, overlap = 0, 0.0
    for answers, prediction in zip(gold, predicted, strict=True):
        guess = _answer_words(prediction)
        references = [words for words in map(_answer_words, answers) if words] or [[]]
        exact += guess in references
        overlap += max(_word_f1(words, guess) for words in references)
    f1 = _percent(overlap, len(gold))
    return {"score": f1, "f1": f1, "exact_match": _percent(exact, len(gold))}


def _answer_words(answer: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", answer.lower().translate(_NO_PUNCTUATION)).split()


def _word_f1(gold: list[str], guess: list[str]) -> float:
    shared = (Counter(gold) & Counter(guess)).total()
    return 2 * shared / (len(gold) + len(guess)) if gold or guess else 1.0


def coref(
    gold: list[list[list[TokenSpan]]], predicted: list[list[list[TokenSpan]]]
) -> dict[str, float]:
    """The CoNLL score of documents' clusters, as Pradhan et al. (2014) define its parts."""
    totals = np.zeros((3, 2, 2))  # [measure, recall or precision, numerator or denominator]
    for key, response in zip(gold, predicted, strict=True):
        shared = _shared_mentions(key, response)
        key_sizes = np.array([len(cluster) for cluster in key])
        response_sizes = np.array([len(cluster) for cluster in response])
        similarity = 2 * shared / np.add.outer(key_sizes, response_sizes)
        aligned = similarity[linear_sum_assignment(similarity, maximize=True)].sum()
        for side, (overlap, sizes) in enumerate([(shared, key_sizes), (shared.T, response_sizes)]):
            totals[:, side] += [
                (np.maximum(overlap - 1, 0).sum(), (sizes - 1).sum()),  # MUC counts links,
                (((overlap**2).sum(axis=1) / sizes).sum(), sizes.sum()),  # B-cubed mentions
                (aligned, len(sizes)),  # and CEAF-e clusters.
            ]
    scores = {
        name: _harmonic_mean(_percent(*recall), _percent(*precision))
        for name, (recall, precision) in zip(["muc", "b_cubed", "ceaf_e"], totals, strict=True)
    }
    return {"score": sum(scores.values()) / 3} | scores


def _shared_mentions(key: list[list[TokenSpan]], response: list[list[TokenSpan]]) -> np.ndarray:
    """`[key clusters, response clusters]`: how many mentions the two have in common."""
    column_of = {mention: column for column, cluster in enumerate(response) for mention in cluster}
    shared = np.zeros((len(key), len(response)))
    for row, cluster in enumerate(key):
        for mention in column_of.keys() & cluster:
            shared[row, column_of[mention]] += 1
    return shared


def by_label(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, Any]:
    """Each label's scores, and a confusion matrix."""
    items = ({(label, at) for at, label in enumerate(labels)} for labels in (gold, predicted))
    return _by_class(*items) | _confusion(gold, predicted)


def by_tag(gold: list[list[str]], predicted: list[list[str]]) -> dict[str, Any]:
    """Scores for each type of span, or else for each tag. The confusion matrix is of tags."""
    gold_tags, predicted_tags = _flat(gold), _flat(predicted)
    if not (is_iob2(gold_tags) or is_iob2(predicted_tags)):
        return by_label(gold_tags, predicted_tags)
    classes = _by_class(_located(spans, gold), _located(spans, predicted))
    return classes | _confusion(gold_tags, predicted_tags)


def by_role(gold: list[list[str]], predicted: list[list[str]]) -> dict[str, Any]:
    classes = _by_class(_located(_arguments, gold), _located(_arguments, predicted))
    return classes | _confusion(_flat(gold), _flat(predicted))


def _by_class(gold: set[tuple], predicted: set[tuple]) -> dict[str, Any]:
    """An item is its class, followed by its place."""
    right, wanted, found = (
        Counter(item[0] for item in items) for items in (gold & predicted, gold, predicted)
    )
    classes = {
        name: _f1(right[name], wanted[name], found[name]) | {"support": wanted[name]}
        for name in sorted(wanted | found)
    }
    macro_f1 = sum(scores["f1"] for scores in classes.values()) / max(1, len(classes))
    return {"macro_f1": macro_f1, "classes": classes}


def _confusion(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, Any]:
    """`confusion[gold label][predicted label]` is a count."""
    labels = sorted({*gold, *predicted})
    zeros = dict.fromkeys(labels if len(labels) <= MAX_DENSE_LABELS else [], 0)
    matrix = {label: dict(zeros) for label in labels}
    for (label, guess), count in Counter(zip(gold, predicted, strict=True)).items():
        matrix[label][guess] = count
    return {"confusion": matrix}


def _located(find: Callable[[list[str]], Iterable[tuple]], rows: list[list[str]]) -> set[tuple]:
    """What `find` gives for each row of tags, followed by the row's number."""
    return {(*item, number) for number, tags in enumerate(rows) for item in find(tags)}


def _flat(rows: list[list[str]]) -> list[str]:
    return [tag for tags in rows for tag in tags]


def _f1(right: int, wanted: int, found: int) -> dict[str, float]:
    precision, recall = _percent(right, found), _percent(right, wanted)
    return {"precision": precision, "recall": recall, "f1": _harmonic_mean(precision, recall)}


def _percent(part: float, whole: float) -> float:
    return float(100 * part / whole) if whole else 0.0


def _harmonic_mean(first: float, second: float) -> float:
    return 2 * first * second / (first + second) if first + second else 0.0
