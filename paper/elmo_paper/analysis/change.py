"""Which words two corpora use differently.

A word's `distance` is the cosine distance between its mean vectors in the two (Kutuzov and
Giulianelli 2020). A mean of few uses is far from any other by chance, so words are ranked by their
`change`: how many standard deviations the distance lies above those of random splits of the uses.
"""

import contextlib
import dataclasses
import functools
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from elmo_paper.analysis import AnyEncoder, open_encoder
from elmo_paper.analysis.corpus import Corpus
from elmo_paper.analysis.use_samples import Counts, Finder, Place, UseSamples, count_words
from elmo_tf.embedder import Embedder
from elmo_tf.errors import ElmoWarning, InputError, check_count
from elmo_tf.files.paths import Handle
from elmo_tf.readers.formats import check_options_apply
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.text.sentence_encoder import layer_indices
from elmo_tf.text.spans import WordFinder
from elmo_tf.text.tokenizers import locate

SIDES = "a", "b"
PERMUTATIONS = 999
MAX_USES = 2000  # The test's time grows with the square of this.
EXAMPLES = 2
EXAMPLE_TOKENS = 100  # On each side of the word.
_ROUNDING = 1e-6  # Distances that differ by less are equal.


class Example(TypedDict):
    text: str
    start: int  # The word's place in `text`, in characters.
    end: int
    file: str
    line: int


class Change(TypedDict):
    word: str
    change: float
    distance: float
    p_value: float
    counts: dict[str, int]  # For each side, as are the examples.
    examples: dict[str, list[Example]]


def compare(
    a: Handle | Sequence[Handle],
    b: Handle | Sequence[Handle],
    *,
    model: AnyEncoder = None,
    words: Sequence[str] | None = None,
    word: str | None = None,
    picture: Handle | None = None,
    overwrite: bool = False,
    reading: ReadOptions | None = None,
    language: str | None = None,
    layer: int = -1,
    min_count: int = 10,
    max_uses: int = 100,
    max_words: int = 20_000,
    seed: int = 0,
) -> dict[str, Any]:
    """Does what `elmo-tf compare` does, and returns what its `--json` prints."""
    check_count("min_count", min_count)
    check_count("max_uses", max_uses, MAX_USES)
    check_count("max_words", max_words)
    if isinstance(words, str):
        raise InputError(f"words is a list, not one string. Write [{words[:40]!r}] for one word.")
    encoder = open_encoder(model)
    if not isinstance(encoder, Embedder) or layer_indices(layer, encoder.num_layers) == [0]:
        raise InputError(
            "Layer 0 and static vectors are the same in every context, so they show no change. "
            "Use a biLM, and leave out --layer."
        )
    options = dataclasses.replace(reading or ReadOptions(), tokenizer=encoder.tokenizer)
    corpora = [Corpus(paths, options, language) for paths in (a, b)]
    files = [path for corpus in corpora for path in corpus.paths]
    check_options_apply(options, files)
    target = checked_picture(picture, files, overwrite) if picture else None

    listed = None if words is None and word is None else [*(words or []), *filter(None, [word])]
    find: Finder = _every_token if listed is None else WordFinder(listed, encoder.tokenizer).find
    counts = [count_words(corpus, find) for corpus in corpora]
    tested = _words_to_test([word], counts, min_count, 1) if word else []  # Never left out.
    tested = list(dict.fromkeys(tested + _words_to_test(listed, counts, min_count, max_words)))

    with contextlib.ExitStack() as stack:
        samples = []
        for corpus, own in zip(corpora, counts, strict=True):
            scratch = stack.enter_context(tempfile.TemporaryFile())
            sentences = {each: own.sentences[each] for each in tested}
            samples.append(UseSamples(sentences, max_uses, seed, encoder.dim, scratch))
            samples[-1].fill(corpus, find, encoder, layer)
        # Words with as many uses follow each other, and share their random splits.
        tested.sort(key=lambda each: sum(min(max_uses, own.sentences[each]) for own in counts))
        changes = [_change(each, samples, counts, seed) for each in tested]
        changes.sort(key=lambda change: (-change["change"], change["word"]))
        if target:
            _draw(word or changes[0]["word"], samples, corpora, seed, target)
    return {"a": corpora[0].name, "b": corpora[1].name, "words": changes}


def checked_picture(picture: Handle, inputs: Sequence[Handle | None], overwrite: bool) -> Path:
    from elmo_paper.analysis.sense_picture import PICTURE, picture_format  # With the extra `paper`.

    target = PICTURE._replace(command="compare").checked(picture, inputs, overwrite)
    picture_format(target)
    return target


def _every_token(tokens: list[str]) -> Iterator[tuple[str, slice]]:
    return ((token, slice(at, at + 1)) for at, token in enumerate(tokens))


def _words_to_test(
    listed: list[str] | None, counts: list[Counts], min_count: int, max_words: int
) -> list[str]:
    """Those listed, or else all but marks, that enough sentences of each corpus hold."""
    a, b = (own.sentences for own in counts)
    words = [each for each in a if any(map(str.isalnum, each))] if listed is None else listed
    least = {each: min(a[each], b[each]) for each in words}
    tested = sorted((each for each in least if least[each] >= min_count), key=lambda w: -least[w])
    rare = [
        f"{each!r:.40} ({a[each]} and {b[each]})"
        for each in listed or []
        if least[each] < min_count
    ]
    named = ", ".join(rare[:5]) + (f" and {len(rare) - 5:,} more" if rare[5:] else "")
    too_few = f"A word needs {min_count} sentences in each corpus, and these have too few: {named}."
    remedy = "Give more text, lower --min-count, or split whole documents with --split-sentences."
    if not tested:
        cause = too_few if rare else f"No word is in {min_count} sentences of each corpus."
        raise InputError(f"{cause} {remedy}")
    if rare:
        warnings.warn(f"{too_few} They are left out.", ElmoWarning, 3)
    if len(tested) > max_words:
        message = f"Only the {max_words:,} most frequent of {len(tested):,} words are tested."
        warnings.warn(f"{message} Raise --max-words for more.", ElmoWarning, 3)
    return tested[:max_words]


def _change(word: str, samples: list[UseSamples], counts: list[Counts], seed: int) -> Change:
    a, b = (sample.vectors(word) for sample in samples)
    distance, change, p_value = permutation_test(a, b, seed)
    examples = [
        [_example(place) for place in sample.places(word, _most_unlike(own, other))]
        for sample, own, other in zip(samples, (a, b), (b, a), strict=True)
    ]
    return Change(
        word=word,
        change=round(change, 3),
        distance=round(distance, 6),
        p_value=p_value,
        counts={side: own.uses[word] for side, own in zip(SIDES, counts, strict=True)},
        examples=dict(zip(SIDES, examples, strict=True)),
    )


def permutation_test(a: np.ndarray, b: np.ndarray, seed: int = 0) -> tuple[float, float, float]:
    """The distance between two sets of vectors, their change, and its p-value."""
    vectors = np.concatenate([a, b], dtype=np.float64)
    # The sums of a split's two parts meet only in dot products, which those of the uses give.
    products = vectors @ vectors.T
    in_a = (_shuffles(len(vectors), seed) < len(a)).astype(float)  # [splits, uses]
    a_a = np.einsum("su,su->s", in_a @ products, in_a)
    a_b = in_a @ products.sum(1) - a_a
    b_b = products.sum() - a_a - 2 * a_b
    distances = np.maximum(0, 1 - a_b / np.sqrt(np.maximum(a_a * b_b, 1e-12)))
    distance, by_chance = distances[0], distances[1:]
    change = (distance - by_chance.mean()) / by_chance.std() if np.ptp(by_chance) > _ROUNDING else 0
    return float(distance), float(change), float(np.mean(distances >= distance - _ROUNDING))


@functools.lru_cache(1)
def _shuffles(size: int, seed: int) -> np.ndarray:
    """Rows of the numbers below `size`: the first in order, and the rest at random."""
    rows = np.tile(np.arange(size), (1 + PERMUTATIONS, 1))
    np.random.default_rng(seed).permuted(rows[1:], axis=1, out=rows[1:])
    return rows


def _most_unlike(own: np.ndarray, other: np.ndarray) -> list[int]:
    """The uses that lie farthest on their own corpus's side."""
    return np.argsort(own @ (other.mean(0) - own.mean(0)), kind="stable")[:EXAMPLES].tolist()


def _example(place: Place) -> Example:
    """The sentence as it was written, or of a very long one the tokens around the word."""
    file, record, span = place
    first = max(0, span.start - EXAMPLE_TOKENS)
    tokens = record.tokens[first : span.stop + EXAMPLE_TOKENS]
    text = record.text if len(tokens) == len(record.tokens) else " ".join(tokens)
    word = locate(text, tokens)[span.start - first : span.stop - first]
    return Example(text=text, start=word[0].start, end=word[-1].end, file=file, line=record.line)


def _draw(
    word: str, samples: list[UseSamples], corpora: list[Corpus], seed: int, target: Path
) -> None:
    from elmo_paper.analysis.sense_clusters import describe_groups
    from elmo_paper.analysis.sense_picture import draw_senses, save_picture

    a, b = (sample.vectors(word) for sample in samples)
    uses = []
    for sample, own in zip(samples, (a, b), strict=True):
        for _, record, span in sample.places(word, range(len(own))):
            tokens = record.tokens  # A phrase becomes one of them.
            whole = [*tokens[: span.start], " ".join(tokens[span]), *tokens[span.stop :]]
            uses.append((whole, span.start))
    vectors, sides = np.concatenate([a, b]), np.repeat([0, 1], [len(a), len(b)])
    towards_a = vectors @ (a.mean(0) - b.mean(0))
    groups = describe_groups(word, uses, vectors, sides, seed, towards_a * (1 - 2 * sides))
    save_picture(draw_senses(groups, [corpus.name for corpus in corpora]), target)
    print(f"Wrote {target}", file=sys.stderr)
