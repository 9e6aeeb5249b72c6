"""XᵀX, from the sections of its complete rows."""

import functools
import itertools
import operator
from collections.abc import Iterator

import numpy as np

from binid._core.types import FloatArray
from binid.linear._precise import add_precise_sums, extend_diagonals
from binid.linear._products import plain_gram
from binid.linear._regressors import Regressors
from binid.linear._rows import Rows


def gram_matrix(X: Regressors, sections: Iterator[Rows]) -> FloatArray:
    """A new C-ordered XᵀX."""
    if X.taps:
        return lagged_gram(X, sections)
    grams = (plain_gram(block) for rows in sections for _, block in rows.blocks())
    return functools.reduce(operator.iadd, grams)


def lagged_gram(X: Regressors, sections: Iterator[Rows], precise: bool = False) -> FloatArray:
    """Sums the first row for each signal. The others differ from it only by the record's ends."""
    edges = sorted({0, X.taps, X.taps + X.poles} - {X.dim})
    first_rows, first = np.zeros((len(edges), 2, X.dim)), next(sections)
    head, sections = first.row(0), itertools.chain([first], sections)
    for rows in sections:
        for edge, sums in zip(edges, first_rows, strict=True):
            if precise:
                add_precise_sums(rows.X, rows.column(edge), None, sums)
            else:
                sums[0] += rows.weighted_sum(rows.column(edge)) if edge else rows.autocorrelation()
    return extend_diagonals(first_rows, head, rows.row(rows.count - 1), edges, precise)
