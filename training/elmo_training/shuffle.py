"""A shuffle of any size that stores nothing: a Feistel network, walked until it lands in range."""

import numpy as np


def _scrambled(values: np.ndarray) -> np.ndarray:
    values = (values ^ (values >> 31)) * 0x9E3779B97F4A7C15
    return values ^ (values >> 29)


def shuffled_turns(turns: np.ndarray, size: int, seed: int) -> np.ndarray:
    """The first `size` turns are a permutation of `range(size)`, and each later epoch another."""
    epochs, places = np.divmod(turns.astype(np.uint64), size)
    keys = _scrambled(_scrambled(epochs + (seed << 32)))
    bits = (size.bit_length() + 1) // 2
    half = (1 << bits) - 1
    outside = np.ones(len(places), bool)
    while outside.any():
        left, right = places[outside] >> bits, places[outside] & half
        for turn in range(6):
            noise = _scrambled(_scrambled(keys[outside] + (turn << 40) + right))
            left, right = right, left ^ (noise & half)
        places[outside] = (left << bits) | right
        outside = places >= size
    return places
