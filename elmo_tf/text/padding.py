"""Lists of tokens, or of their ids, as one array."""

from collections.abc import Sequence

import numpy as np


def padded_rows(rows: Sequence[Sequence], fill: str | bytes | int, width: int = 1) -> np.ndarray:
    """As wide as the longest row, and at least `width`. Ids are int32, and tokens objects."""
    dtype = np.int32 if isinstance(fill, int) else object
    array = np.full((len(rows), max([width, *map(len, rows)])), fill, dtype)
    for target, row in zip(array, rows, strict=True):
        target[: len(row)] = row
    return array
