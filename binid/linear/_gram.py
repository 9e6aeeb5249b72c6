"""XᵀX, from the blocks of its rows."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from binid._core.types import FloatArray
from binid.linear._dataset import Dataset
from binid.linear._precise import add_precise_sums, extend_diagonals
from binid.linear._products import plain_gram
from binid.linear._rows import Rows, summed

# Gives a function's result for each block of rows.
Mapper: TypeAlias = Callable[[Callable[[Rows], Any]], Iterable[Any]]


def gram_matrix(
    data: Dataset, each: Mapper, offsets: FloatArray | None = None, precise: bool = False
) -> FloatArray:
    """A new XᵀX, from `each` block of `data` less the columns' `offsets`.

    Of lags, only the first row for each signal is summed, and may be `precise`. The others differ
    from it only by the ends of the runs.
    """
    X = data.X
    if not (X.taps and data.runs):
        return summed(each(lambda rows: summed(plain_gram(block) for _, block in rows.blocks())))
    edges = list(X.edges if X.intercept else X.edges[:-1])
    first_rows = np.zeros((len(edges), 2, X.dim))
    if precise:
        for rows in each(lambda rows: rows):
            for signal, sums in enumerate(first_rows):
                add_precise_sums(rows.X, rows.column(signal), None, sums)
    else:
        first_rows[:, 0] = summed(
            each(lambda rows: np.array([rows.correlation(signal) for signal in range(len(edges))]))
        )
    ends = X.take([row for start, stop in data.runs for row in (start, stop - 1)])
    return extend_diagonals(first_rows, ends if offsets is None else ends - offsets, edges, precise)
