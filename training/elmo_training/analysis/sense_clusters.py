"""One word's uses, clustered and laid out in a plane, as plain data."""

import collections
import math
import random
from collections.abc import Iterable
from typing import TypedDict

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score

from elmo_tf.errors import InputError
from elmo_tf.sentence_encoder import Layers, SentenceEncoder
from elmo_tf.sentences import check_count
from elmo_training.analysis.cosine import unit
from elmo_training.analysis.neighbours import absent, check_one_layer, positions_of

MAX_CLUSTERS = 8
MAX_USES = 10_000
MIN_USES = 4
TSNE_FROM = 50  # With fewer uses, t-SNE shows more of its own noise than of them.
CONTEXT = 3  # Tokens on each side that may label a cluster.

Place = tuple[list[str], int]  # A sentence, and the word's position in it.


class Label(TypedDict):
    words: list[str]  # Typical of the cluster's contexts.
    tokens: list[str]  # The sentence nearest to its centre,
    position: int  # and the word's place there.


class Senses(TypedDict):
    word: str
    points: list[list[float]]  # x and y for each use.
    cluster: list[int]  # For each use. The largest cluster is 0.
    labels: list[Label]  # For each cluster.


def cluster_senses(
    encoder: SentenceEncoder,
    word: str,
    corpus: Iterable[list[str]],
    clusters: int | None = None,
    layer: Layers = "top",
    max_uses: int = 500,
    seed: int = 0,
) -> Senses:
    """Clusters a random sample of the uses. By default, the silhouette chooses into how many."""
    check_count("clusters", 1 if clusters is None else clusters, MAX_CLUSTERS)
    check_count("max_uses", max_uses, MAX_USES)
    check_one_layer(layer)
    places = _sample_uses(word, corpus, max_uses, seed)
    arrays = encoder.embed_iter((tokens for tokens, _ in places), layer)
    vectors = np.stack([unit(array[at]) for (_, at), array in zip(places, arrays, strict=True)])
    distinct, needed = len(np.unique(vectors.round(3), axis=0)), max(MIN_USES, clusters or 0)
    if distinct < needed or vectors.shape[1] < 2:
        raise InputError(
            f"The picture needs {needed} different vectors of {word!r}, and found {distinct}. "
            "Give more text, and a model and layer that read context."
        )
    cluster = _cluster(vectors, [clusters] if clusters else range(2, min(7, distinct)), seed)
    layout = PCA(2, random_state=seed)
    if len(places) >= TSNE_FROM:
        layout = TSNE(perplexity=min(30, len(places) / 4), max_iter=500, random_state=seed)
    contexts = [_context_words(*place) for place in places]
    labels = []
    for index in range(cluster.max() + 1):
        members = np.flatnonzero(cluster == index)
        tokens, position = places[members[np.argmax(vectors[members] @ vectors[members].mean(0))]]
        words = _typical_words([contexts[member] for member in members], contexts)
        labels.append(Label(words=words, tokens=tokens, position=position))
    points = layout.fit_transform(vectors).astype(float).round(3).tolist()
    return Senses(word=word, points=points, cluster=cluster.tolist(), labels=labels)


def _sample_uses(word: str, corpus: Iterable[list[str]], size: int, seed: int) -> list[Place]:
    """A reservoir sample, so that only the sampled sentences are held and embedded."""
    chance = random.Random(seed)
    sample: list[Place] = []
    places = ((tokens, at) for tokens in corpus for at in positions_of(word, tokens))
    for seen, place in enumerate(places):
        if seen < size:
            sample.append(place)
        elif (slot := chance.randint(0, seen)) < size:
            sample[slot] = place
    if not sample:
        raise absent(word)
    return sample


def _cluster(vectors: np.ndarray, counts: Iterable[int], seed: int) -> np.ndarray:
    tried = [KMeans(count, n_init=5, random_state=seed).fit_predict(vectors) for count in counts]
    best = tried[0]
    if len(tried) > 1:
        best = max(tried, key=lambda cluster: silhouette_score(vectors, cluster))
    rank_by_size = np.argsort(np.argsort(-np.bincount(best), kind="stable"))
    return rank_by_size[best]


def _context_words(tokens: list[str], position: int) -> list[str]:
    near = {token.lower() for token in tokens[max(0, position - CONTEXT) : position + CONTEXT + 1]}
    return sorted(word for word in near - {tokens[position].lower()} if word.isalpha())


def _typical_words(inside: list[list[str]], everywhere: list[list[str]]) -> list[str]:
    """Those that are both frequent in the cluster and rare outside it."""
    here, overall = (
        collections.Counter(word for words in contexts for word in words)
        for contexts in (inside, everywhere)
    )
    lift = {word: here[word] / len(inside) * len(everywhere) / overall[word] for word in here}
    typical = [word for word in here if here[word] > 1 and lift[word] > 1]
    return sorted(typical, key=lambda word: -math.sqrt(here[word]) * math.log(lift[word]))[:5]
