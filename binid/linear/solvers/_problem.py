"""The data of one fit, centred where an offset would cost digits, and read block by block."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from binid._core.ranges import blocks
from binid._core.types import BoolArray, FloatArray, RealArray
from binid._stats.factors import EPS, block_triangle, qr_triangle
from binid._stats.whitening import LARGEST, SMALLEST, TallMatrix, shared_scales
from binid.linear._dataset import Dataset, Range
from binid.linear._gram import gram_matrix
from binid.linear._long_filters import is_long_filter
from binid.linear._precise import precise_factor
from binid.linear._rows import Rows, built_length, rows_of
from binid.linear.solvers._passes import Passes

# Blocks keep their spectra or copies between passes, up to this many numbers in all.
_KEPT_NUMBERS = 2**21
# An offset is taken out from this many times the spread, where it starts to cost digits.
_LARGE_OFFSET = 30
# An array is read in blocks of so many numbers, with its y. They leave the second-level cache for
# the third, but take fewer calls, and threads wait less often for the GIL.
_ARRAY_BLOCK = 2**20
# Threads factorise parts of a block apart, each this many times as tall as its triangle at least.
_TALL = 8
# From so many taps and rows, and four rows a weight, a precise XᵀX is quicker than a QR.
_PRECISE_TAPS, _PRECISE_ROWS = 8, 1024
# What is this many times its like is wild, and must not set the scale to which a fit is exact.
WILD = 1e3

T = TypeVar("T")


def typical_size(values: RealArray) -> float:
    """The median size of a few evenly spaced values, or 0 if there are none."""
    sizes = abs(values[:: len(values) // 64 + 1])
    sizes.sort()
    return sizes.item(len(sizes) // 2) if len(sizes) else 0.0


def require_usable_size(name: str, sizes: FloatArray) -> None:
    """Refuse columns whose squares would overflow or vanish."""
    if (unusable := (sizes > LARGEST) | ((sizes > 0) & (sizes < SMALLEST))).any():
        raise ValueError(
            f"{name} must be rescaled, so that the largest entry of each column is between"
            f" {SMALLEST:g} and {LARGEST:g}; got {sizes[unusable][0]:g}"
        )


class Problem(TallMatrix):
    """X and y. If a constant column has a free weight, it absorbs the offsets of the others.

    Solvers see the centred data, and `restore` turns their weights into those of X.
    """

    def __init__(self, data: Dataset, free: BoolArray, passes: Passes) -> None:
        self.data, self.X, self.passes = data, data.X, passes
        self.count, self.dim, self.edges = data.count, data.X.dim, data.X.edges
        self._offsets: FloatArray | None = None
        self._anchor, self._anchor_value, self._y_offset = 0, 1.0, 0.0
        self._kept: list[Rows] | None = None
        if self.X.intercept or not self.X.taps:
            self._centre(free)
        if data.runs is None or self.centred:
            per_row = 2 * len(self.edges) if self.edges and data.runs else self.dim + 1
        else:
            per_row = is_long_filter(self.X) * (len(self.edges) - 1)
        if self.count * per_row <= _KEPT_NUMBERS:
            self._kept = list(self)

    @property
    def centred(self) -> bool:
        """Whether solvers see other numbers than the user's."""
        return self._offsets is not None

    @functools.cached_property
    def level(self) -> float:
        """The typical size of a y that is neither zero nor wild, even if most are one of those."""

        def of_block(rows: Rows) -> float:
            y = rows.y[rows.y != 0]
            return min(typical_size(y), WILD * abs(y).min()) if len(y) else math.inf

        return min(self.map(of_block))

    def _centre(self, free: BoolArray) -> None:
        X, kept, picks = self.X, self.data.kept, self.data.picks()
        table = np.empty((len(picks), X.dim + 1))
        table[:, :-1], table[:, -1] = X.take(picks), self.data.y[picks]
        table.sort(axis=0)
        lowest, lower, offsets, upper, highest = table[:: len(picks) // 4]
        constant = ((lowest == highest) & (lowest != 0))[:-1] & free
        if not np.count_nonzero(constant):
            return
        anchor = int(constant.nonzero()[0][-1])
        value, offsets[anchor] = offsets[anchor], 0
        large = abs(offsets) > _LARGE_OFFSET * (upper - lower)
        if not (np.count_nonzero(large) and np.isfinite(table).all()):
            return
        if not X.intercept:
            column = X.inputs.array.reshape(X.samples, -1)[:, anchor]
            if np.any(column != value, where=True if kept is None else kept):
                return
        for start, stop in itertools.pairwise(self.edges):
            offsets[start:stop] = offsets[start]
        # Of y the least in size, since most may be wild.
        self._y_offset = min(self.map(lambda rows: rows.y[abs(rows.y).argmin()]), key=abs)
        self._offsets = offsets[:-1]
        self._anchor, self._anchor_value = anchor, value

    def restore(self, coef: FloatArray) -> FloatArray:
        """The weights for the user's X and y."""
        coef = coef.copy()
        if self._offsets is not None:
            coef[self._anchor] += (self._y_offset - self._offsets @ coef) / self._anchor_value
        return coef

    def offset_rounding(self, coef: FloatArray) -> float:
        """The rounding error that the offsets add to a prediction from the user's X."""
        if self._offsets is None:
            return 0.0
        return float(np.spacing(abs(self._offsets) @ abs(coef) + abs(self._y_offset)))

    def __iter__(self) -> Iterator[Rows]:
        """Each block of centred rows."""
        return map(self._read, self._ranges()) if self._kept is None else iter(self._kept)

    def map(self, function: Callable[[Rows], T]) -> Iterator[T]:
        """One pass: `function` of each block of centred rows, in their order."""
        if self._kept is None:
            return self.passes.map(lambda block: function(self._read(block)), self._ranges())
        return self.passes.map(function, self._kept)

    def _ranges(self) -> Iterator[Range]:
        if self.X.taps and self.data.runs:
            return self.data.ranges()
        return self.data.ranges(max(_ARRAY_BLOCK // (self.dim + 1), built_length(self.X)))

    def _read(self, block: Range) -> Rows:
        before, samples = block
        X, y = self.data.block(samples)
        if (offsets := self._offsets) is not None:
            firsts = offsets[list(X.edges[:-1])] if X.taps else offsets[: X.dim - X.intercept]
            inputs = np.subtract(X.inputs.array, firsts[: len(firsts) - bool(X.poles)])
            X = X.over(inputs, np.subtract(X.outputs.array, firsts[-1]) if X.poles else None)
            y = np.subtract(y, self._y_offset)
        return rows_of(X, y, before)

    def per_row(self, function: Callable[[Rows], FloatArray]) -> FloatArray:
        """The numbers that `function` gives for the rows of each block, as one vector."""
        values = np.empty(self.count)
        list(self.map(lambda rows: np.copyto(values[rows.place], function(rows))))
        return values

    def blocks(self) -> Iterator[FloatArray]:
        """All of X, in arrays that must not be written to."""
        return (block for rows in self for _, block in rows.blocks())

    def require_usable(self) -> None:
        self.data.require_finite()
        sizes = [abs(block).max(axis=0) for block in self.blocks()]
        require_usable_size("X", np.max(sizes, axis=0))

    def gram(self, precise: bool = False) -> FloatArray:
        return gram_matrix(self.data, self.map, self._offsets, precise)

    def squares(self, coef: FloatArray) -> float:
        return sum(self.map(lambda rows: float(np.square(rows.times(coef)).sum())))

    def triangle(self, norms: FloatArray, tolerance: float) -> FloatArray:
        # The QR takes n × dim² steps. A precise XᵀX of lags takes n × dim, and its factor dim³.
        long = self.X.taps >= _PRECISE_TAPS and self.count >= max(4 * self.dim, _PRECISE_ROWS)
        if long and self.data.runs and (2 * norms > shared_scales(norms, self.edges)).all():
            # This damping moves the least singular value that counts no more than a QR would.
            triangle = precise_factor(self.gram(precise=True), EPS * tolerance)
            if triangle is not None:
                return triangle
        if (self.X.taps and self.data.runs) or _TALL * self.dim**2 > _ARRAY_BLOCK:
            return super().triangle(norms, tolerance)

        def of_block(rows: Rows) -> FloatArray:
            parts = blocks(0, rows.count, max(built_length(rows.X), _TALL * self.dim))
            triangles = [block_triangle(rows.X.block(*ends)) for ends in parts]
            return block_triangle(np.concatenate(triangles))

        return qr_triangle(self.map(of_block), self.dim)
