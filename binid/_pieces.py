"""Cutting ranges and matrices into pieces."""

import itertools
from collections.abc import Iterator

# Doubles in a piece that stays in the second-level cache.
BLOCK = 2**15


def spans(start: int, stop: int, length: int) -> Iterator[tuple[int, int]]:
    """A range in pieces of `length`, or of one if that is zero."""
    length = max(length, 1)
    return ((begin, min(begin + length, stop)) for begin in range(start, stop, length))


def split(length: int, count: int) -> list[slice]:
    """A range in at most `count` nearly equal pieces, none empty."""
    count = min(count, length)
    edges = [length * i // count for i in range(count + 1)]
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


def tiles(rows: int, columns: int) -> Iterator[tuple[slice, slice]]:
    """A matrix in pieces that are quick to visit in either memory order."""
    height = min(rows, max(256, 2 * BLOCK // max(columns, 1)))
    for left, right in spans(0, columns, 2 * BLOCK // height):
        for top, bottom in spans(0, rows, height):
            yield slice(top, bottom), slice(left, right)
