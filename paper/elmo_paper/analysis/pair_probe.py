"""Minimal pairs: does the model find the acceptable one of two sentences the likelier?"""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from elmo_paper.analysis import AnyEncoder, open_encoder
from elmo_tf.embedder import Embedder
from elmo_tf.errors import InputError, ModelError
from elmo_tf.files.paths import Handle
from elmo_tf.readers.formats import check_options_apply
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.source import Source, tokenize
from elmo_tf.readers.tables.columns import Column
from elmo_tf.readers.tables.rows import read_columns
from elmo_tf.scoring import checked_direction

GOOD_NAMES = "sentence_good", "good_sentence good grammatical acceptable correct"
BAD_NAMES = "sentence_bad", "bad_sentence bad ungrammatical unacceptable incorrect wrong"
GROUP_NAMES = "uid", "group", "paradigm", "phenomenon", "condition", "category"
Z_95 = 1.959964


def probe_pairs(
    model: AnyEncoder,
    *files: Handle,
    direction: str = "forward",
    closed_vocabulary: bool = False,
    good_column: str | None = None,
    bad_column: str | None = None,
    group_column: str | None = None,
    reading: ReadOptions | None = None,
) -> dict[str, Any]:
    """Does what `elmo-tf probe pairs` does. Sentences are compared by whole log-probabilities."""
    directions, embedder = checked_direction(direction), open_encoder(model)
    if not isinstance(embedder, Embedder):
        raise ModelError("Word vectors cannot score sentences. Name a model that has a softmax.")
    options = dataclasses.replace(reading or ReadOptions(), tokenizer=embedder.tokenizer)
    check_options_apply(options, files, has_parts=True)
    columns = [
        Column(GOOD_NAMES, "--good-column", good_column),
        Column(BAD_NAMES, "--bad-column", bad_column),
        Column(GROUP_NAMES, "--group-column", group_column, "kept", optional=not group_column),
    ]
    pairs, to_score = itertools.tee(_read_pairs(files, columns, options))
    sentences = (tokens for good, bad, _ in to_score for tokens in (good, bad))
    scores = embedder.score_iter(sentences, closed_vocabulary)
    totals = (sum(score[index] for index in directions) for score in scores)
    overall = collections.Counter[str]()
    groups: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    scored = zip(pairs, totals, totals, strict=True)
    for (good, bad, group), of_good, of_bad in tqdm(scored, unit=" pairs", delay=10, disable=None):
        is_tie = good == bad or of_good == of_bad  # Rounding must not part equal sentences.
        outcome = "ties" if is_tie else "right" if of_good > of_bad else "wrong"
        overall[outcome] += 1
        if group is not None:
            groups[group][outcome] += 1
    if not overall:
        raise InputError("There are no pairs. Give a table with two sentences in each row.")
    by_group = {name: _summary(outcomes) for name, outcomes in groups.items()}
    return _summary(overall) | {"direction": direction, "groups": by_group}


def _read_pairs(
    files: tuple[Handle, ...], columns: list[Column], options: ReadOptions
) -> Iterator[tuple[list[str], list[str], str | None]]:
    rows, to_split = itertools.tee(
        row for path in files for row in read_columns(Source(path, options), columns)
    )
    texts = ((row.place, text) for row in to_split for text in row.cells[:2])
    sentences = tokenize(texts, options, allow_empty=False)
    return zip(sentences, sentences, (row.cells[2] for row in rows), strict=True)


def _summary(outcomes: collections.Counter[str]) -> dict[str, Any]:
    """In percent, with Wilson's 95% interval, which holds near 0 and 100 too."""
    right, pairs = outcomes["right"], outcomes.total()
    centre = right + Z_95**2 / 2
    margin = Z_95 * math.sqrt(right * (pairs - right) / pairs + Z_95**2 / 4)
    interval = [round(100 * (centre + way * margin) / (pairs + Z_95**2), 2) for way in (-1, 1)]
    accuracy = 100 * right / pairs
    return {"accuracy": accuracy, "interval": interval, "pairs": pairs, "ties": outcomes["ties"]}
