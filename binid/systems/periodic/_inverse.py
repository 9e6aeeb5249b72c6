"""The inverse of a large Gram matrix. LAPACK's would hold the GIL, and keep Ctrl-C waiting."""

import numpy as np
import scipy

from binid._core.ranges import blocks
from binid._core.types import FloatArray
from binid._core.workers import map_tasks
from binid._stats.factors import upper_factor

# The rows in a step and in a task: more keep the products at speed, and fewer share out better.
_STRIP = 192


def invert(matrix: FloatArray, threads: int) -> bool:
    """Inverts a symmetric matrix of norm 1 or less in place; False unless it is positive definite.

    Gauss and Jordan's elimination sweeps the lower half, a strip of pivots at a time.
    """
    strips = list(blocks(0, len(matrix), _STRIP))[::-1]  # the longest first

    def eliminate(columns: FloatArray, start: int, stop: int) -> None:
        matrix[start:stop, :stop] -= columns[start:stop] @ columns[:stop].T

    def mirror(start: int, stop: int) -> None:
        matrix[start:stop, :stop] *= -1
        matrix[:start, start:stop] = matrix[start:stop, :start].T

    for start, stop in strips:
        pivots, identity = matrix[start:stop, start:stop], np.eye(stop - start)
        if (factor := upper_factor(pivots)) is None:
            return False
        # With the identity taken off, the same update serves the pivots' own rows and columns.
        columns = np.vstack(
            [matrix[start:stop, :start].T, pivots - identity, matrix[stop:, start:stop]]
        )
        columns = columns @ scipy.linalg.lapack.dtrtri(factor)[0]
        map_tasks(eliminate, [(columns, *strip) for strip in strips], threads)
        pivots -= 2 * identity
    map_tasks(mirror, strips, threads)
    return True
