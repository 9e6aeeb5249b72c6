"""Cutting ranges into blocks."""

import itertools
from collections.abc import Iterator

# Doubles in a block that stays in the second-level cache.
BLOCK = 2**15


def blocks(start: int, stop: int, length: int) -> Iterator[tuple[int, int]]:
    """A range in blocks of `length`, or of one if that is zero."""
    length = max(length, 1)
    return ((begin, min(begin + length, stop)) for begin in range(start, stop, length))


def split(length: int, count: int) -> list[slice]:
    """A range in at most `count` nearly equal slices, none empty."""
    count = min(count, length)
    edges = [length * i // count for i in range(count + 1)]
    return list(itertools.starmap(slice, itertools.pairwise(edges)))
