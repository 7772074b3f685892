"""The order of work for a batch of sentences, with no step spent on padding. Both engines use it.

The sentences form a prefix tree. At time step t there is one node for each sentence that is still
running, but sentences that begin alike have the same state, so they share nodes until they differ.
"""

import itertools
import operator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

Array = TypeVar("Array")


class PrefixTree(NamedTuple, Generic[Array]):
    words: Array  # [nodes] the word that each node reads
    parents: Array  # [nodes] the row of the step before, or of the start state, that it follows
    is_last: Array  # [nodes] whether a sentence's final state is wanted from it
    step_splits: Array  # [T + 1] step t has the nodes step_splits[t] to step_splits[t + 1]
    node_of_token: Array  # [tokens], sentence after sentence
    steps: Array  # [tokens] each one's place in its sentence


def prefix_tree(sentences: list[list[int]], share_prefixes: bool) -> PrefixTree[np.ndarray]:
    """Takes sentences of word numbers. None may be empty.

    With `share_prefixes` all start from row 0 of the state, and no final state is wanted. Without,
    each starts from a row of its own.
    """
    lengths = np.array([len(sentence) for sentence in sentences])
    words = np.fromiter(itertools.chain.from_iterable(sentences), np.int64)
    sentence_of = np.repeat(np.arange(len(sentences)), lengths)
    steps = np.arange(len(words)) - (np.cumsum(lengths) - lengths)[sentence_of]

    # In sorted order, a sentence shares with the one before it all that it shares with any before.
    ranks, shared = np.arange(len(sentences)), np.zeros(len(sentences), int)
    if share_prefixes:
        order = sorted(range(len(sentences)), key=sentences.__getitem__)
        ranks[order] = ranks.copy()
        for before, own in itertools.pairwise(order):
            pairs = zip(sentences[before], sentences[own], strict=False)
            shared[own] = sum(itertools.takewhile(bool, itertools.starmap(operator.eq, pairs)))

    by_step = np.lexsort([ranks[sentence_of], steps])
    is_new = (steps >= shared[sentence_of])[by_step]
    node_of_token = np.empty_like(words)
    node_of_token[by_step] = np.cumsum(is_new) - 1
    tokens = by_step[is_new]  # The first at each node.
    step_splits = np.concatenate([[0], np.cumsum(np.bincount(steps[tokens]))])
    roots = 0 if share_prefixes else sentence_of[tokens]
    before_it = node_of_token[tokens - 1] - step_splits[steps[tokens] - 1]
    is_last = (steps == lengths[sentence_of] - 1) & (not share_prefixes)
    parents = np.where(steps[tokens] > 0, before_it, roots)
    return PrefixTree(words[tokens], parents, is_last[tokens], step_splits, node_of_token, steps)
