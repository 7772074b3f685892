"""One word's uses, clustered and laid out in a plane, as plain data."""

import collections
import itertools
import math
import random
from collections.abc import Iterable
from typing import TypedDict

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from elmo_paper.analysis import normalised
from elmo_paper.analysis.neighbours import Use, check_one_layer, word_not_found
from elmo_tf.errors import InputError, check_count
from elmo_tf.text.sentence_encoder import Layers, SentenceEncoder

MAX_CLUSTERS = 8
MAX_USES = 10_000
TSNE_FROM = 50  # With fewer uses, t-SNE shows more of its own noise than of them.
EXAMPLES = 2
PHRASES = 3

Occurrence = tuple[list[str], int]  # A sentence, and the word's position in it.


class ClusterLabel(TypedDict):
    phrases: list[str]  # Pairs of words that are typical of the cluster.
    examples: list[Use]  # Those nearest to its centre.


class Senses(TypedDict):
    word: str
    points: list[list[float]]  # x and y for each use.
    cluster: list[int]  # For each use. The largest cluster is 0.
    labels: list[ClusterLabel]  # For each cluster.


def cluster_senses(
    encoder: SentenceEncoder,
    word: str,
    corpus: Iterable[list[str]],
    clusters: int = 5,
    layer: Layers = "top",
    max_uses: int = 500,
    seed: int = 0,
) -> Senses:
    """Clusters a random sample of the uses, by k-means on vectors of length 1.

    Letter case must match, or "bank" and "Bank" would fall apart by their spelling alone.
    """
    check_count("clusters", clusters, MAX_CLUSTERS)
    check_count("max_uses", max_uses, MAX_USES)
    check_one_layer(layer)
    occurrences = _sample_uses(word, corpus, max_uses, seed)
    arrays = encoder.embed_iter((tokens for tokens, _ in occurrences), layer)
    vectors = np.stack(
        [normalised(array[at]) for (_, at), array in zip(occurrences, arrays, strict=True)]
    )
    return senses_of(word, occurrences, vectors, clusters, seed)


def senses_of(
    word: str, occurrences: list[Occurrence], vectors: np.ndarray, clusters: int, seed: int = 0
) -> Senses:
    """Clusters these uses by their vectors, which have length 1."""
    distinct, needed = len(np.unique(vectors.round(3), axis=0)), max(2, clusters)
    if distinct < needed or vectors.shape[1] < 2:
        raise InputError(
            f"The picture needs {needed} different vectors of {word!r}, and found {distinct}. "
            "Give more text or fewer --clusters, and a model and layer that read context."
        )
    return describe_groups(word, occurrences, vectors, _cluster(vectors, clusters, seed), seed)


def describe_groups(
    word: str,
    occurrences: list[Occurrence],
    vectors: np.ndarray,
    cluster: np.ndarray,
    seed: int,
    merits: np.ndarray | None = None,
) -> Senses:
    """Lays the uses out, and labels each group. Its examples are central, or have most `merits`."""
    layout = PCA(2, random_state=seed)
    if len(occurrences) >= TSNE_FROM:
        layout = TSNE(perplexity=min(30, len(occurrences) / 4), max_iter=500, random_state=seed)
    contexts = [_phrases(*occurrence) for occurrence in occurrences]
    labels = []
    for index in range(cluster.max() + 1):
        members = np.flatnonzero(cluster == index)
        cosines = (vectors @ normalised(vectors[members].mean(0))).tolist()
        merit = cosines if merits is None else merits.tolist()
        best = sorted(members, key=merit.__getitem__, reverse=True)[:EXAMPLES]
        examples = [
            Use(tokens=occurrences[i][0], position=occurrences[i][1], cosine=cosines[i])
            for i in best
        ]
        phrases = _typical([contexts[member] for member in members], contexts)
        labels.append(ClusterLabel(phrases=phrases, examples=examples))
    points = layout.fit_transform(vectors).astype(float).round(3).tolist()
    return Senses(word=word, points=points, cluster=cluster.tolist(), labels=labels)


def _sample_uses(word: str, corpus: Iterable[list[str]], size: int, seed: int) -> list[Occurrence]:
    """A reservoir sample, so that only the sampled sentences are held and embedded."""
    generator = random.Random(seed)
    sample: list[Occurrence] = []
    occurrences = (
        (tokens, at) for tokens in corpus for at, token in enumerate(tokens) if token == word
    )
    for seen, occurrence in enumerate(occurrences):
        if seen < size:
            sample.append(occurrence)
        elif (slot := generator.randint(0, seen)) < size:
            sample[slot] = occurrence
    if not sample:
        raise word_not_found(word)
    return sample


def _cluster(vectors: np.ndarray, count: int, seed: int) -> np.ndarray:
    cluster = KMeans(count, n_init=20, random_state=seed).fit_predict(vectors)
    rank_by_size = np.argsort(np.argsort(-np.bincount(cluster), kind="stable"))
    return rank_by_size[cluster]


def _phrases(tokens: list[str], position: int) -> list[str]:
    """The word with the one before it, and with the one after it."""
    pairs = [tokens[at : at + 2] for at in (position - 1, position) if 0 <= at < len(tokens) - 1]
    return [" ".join(pair).lower() for pair in pairs if all(token[:1].isalnum() for token in pair)]


def _typical(inside: list[list[str]], everywhere: list[list[str]]) -> list[str]:
    """The phrases that are both frequent in a cluster and rare outside it."""
    here, overall = (collections.Counter(itertools.chain(*uses)) for uses in (inside, everywhere))
    lift = {text: here[text] / len(inside) * len(everywhere) / overall[text] for text in here}
    typical = [text for text in here if here[text] > 1 and lift[text] > 1]
    return sorted(typical, key=lambda text: -here[text] * math.log(lift[text]))[:PHRASES]
