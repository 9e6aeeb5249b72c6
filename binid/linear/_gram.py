"""XᵀX, from the blocks of its rows."""

import functools
import operator
from collections.abc import Iterable

import numpy as np

from binid._core.types import FloatArray
from binid.linear._dataset import Dataset
from binid.linear._precise import add_precise_sums, extend_diagonals
from binid.linear._products import plain_gram
from binid.linear._rows import Rows


def gram_matrix(
    data: Dataset, blocks: Iterable[Rows], offsets: FloatArray | None = None, precise: bool = False
) -> FloatArray:
    """A new XᵀX, from the `blocks` of `data` less the columns' `offsets`.

    Of lags, only the first row for each signal is summed, and may be `precise`. The others differ
    from it only by the ends of the runs.
    """
    X = data.X
    if not (X.taps and data.runs):
        grams = (plain_gram(block) for rows in blocks for _, block in rows.blocks())
        return functools.reduce(operator.iadd, grams)
    edges = list(X.edges if X.intercept else X.edges[:-1])
    first_rows = np.zeros((len(edges), 2, X.dim))
    for rows in blocks:
        for signal, sums in enumerate(first_rows):
            if precise:
                add_precise_sums(rows.X, rows.column(signal), None, sums)
            else:
                sums[0] += rows.correlation(signal)
    ends = X.take([row for start, stop in data.runs for row in (start, stop - 1)])
    return extend_diagonals(first_rows, ends if offsets is None else ends - offsets, edges, precise)
