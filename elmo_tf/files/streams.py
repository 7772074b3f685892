"""Items that come one at a time, and can be read only once."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def chunks(
    items: Iterable[Item], max_items: int, size: Callable[[Item], int], max_size: float
) -> Iterator[list[Item]]:
    """Groups items in order, within both limits. An item over `max_size` stands alone."""
    chunk: list[Item] = []
    total = 0
    for item in items:
        if chunk and total + size(item) > max_size:
            yield chunk
            chunk, total = [], 0
        chunk.append(item)
        total += size(item)
        if len(chunk) == max_items:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def peek(items: Iterable[Item], count: int) -> tuple[list[Item], Iterator[Item]]:
    """The first items, and all of them."""
    items = iter(items)
    head = list(itertools.islice(items, count))
    return head, itertools.chain(head, items)
