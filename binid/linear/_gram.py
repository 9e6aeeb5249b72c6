"""XᵀX, from the blocks of its rows."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from binid._core.types import FloatArray
from binid.linear._dataset import Dataset
from binid.linear._precise import extend_diagonals, precise_sums, precise_total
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
    signals = range(len(edges))
    if precise:
        terms = each(lambda rows: [precise_sums(rows.X, rows.column(s), None)[1] for s in signals])
        first_rows = np.array([precise_total(sums) for sums in zip(*terms, strict=True)])
    else:
        terms = each(lambda rows: np.array([rows.weighted_sum(rows.column(s)) for s in signals]))
        first_rows = np.zeros((len(edges), 2, X.dim))
        first_rows[:, 0] = summed(terms)
    ends = X.take([row for start, stop in data.runs for row in (start, stop - 1)])
    return extend_diagonals(first_rows, ends if offsets is None else ends - offsets, edges, precise)
