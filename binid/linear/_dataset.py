"""The rows of X and y that count: those that are complete, and hold nothing masked."""

from collections.abc import Iterator
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.ranges import blocks
from binid._core.types import BoolArray, IntArray, RealArray
from binid.linear._inputs import RegressorsLike, as_regressors, require_aligned, require_finite_data
from binid.linear._lagged import Lagged, as_gapped_signal
from binid.linear._regressors import Regressors
from binid.linear._rows import Rows, block_length, built_length, cut, rows_of

# Rows are used in place if the mean run between masked ones has so many numbers, and so many
# rows. Shorter runs would cost more in calls than copying the rows together does.
_RUN_NUMBERS, _RUN_ROWS = 2**14, 64
_PICKS = np.arange(33)

# A block of rows: how many come before it, and its samples.
Range: TypeAlias = tuple[int, slice | IntArray]


class Dataset:
    """`count` rows. `kept` marks them among the samples, or is None for all complete rows.

    `runs` has the start and the stop of each stretch of them. It is None if they are too scattered
    to be used in place.
    """

    def __init__(self, X: Regressors, y: RealArray, kept: BoolArray | None = None) -> None:
        self.X, self.y, self.kept = X, y, kept
        self.count = X.samples - X.first
        self.runs: list[tuple[int, int]] | None = [(X.first, X.samples)]
        self._index: IntArray | None = None
        if kept is not None:
            self.count = int(np.count_nonzero(kept))
            ends = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
            scattered = len(ends) * max(_RUN_NUMBERS // X.dim, _RUN_ROWS) > self.count
            self.runs = None if scattered else [(start, stop) for start, stop in ends.tolist()]

    @classmethod
    def checked(cls, X: RegressorsLike, y: ArrayLike, intercept: bool = False) -> Self:
        """From a user's arguments, which are not copied and not scanned."""
        regressors = as_regressors(X, intercept)
        targets, masked = as_gapped_signal("y", y, regressors.samples)
        if targets is not y:
            require_aligned(X, y=y)
        gaps = X._gaps if isinstance(X, Lagged) else None
        if masked is None and gaps is None:
            return cls(regressors, targets)
        kept = np.ones(len(targets), bool) if masked is None else ~masked
        kept[: regressors.first] = False
        if gaps is not None:
            so_far, poles = np.append(0, gaps[:-1].cumsum()), regressors.poles
            kept[poles:] &= so_far[poles:] == so_far[:-poles]
        if not kept.any():
            raise ValueError("y must leave a complete row that holds nothing masked; got none")
        return cls(regressors, targets, kept)

    def between(self, start: int, stop: int) -> "Dataset":
        """A view of the rows from `start` to `stop`."""
        X, y, kept = cut(self.X, start, stop), self.y[start - self.X.first : stop], self.kept
        if kept is not None:
            kept = np.concatenate([np.zeros(X.first, bool), kept[start:stop]])
        return Dataset(X, y, kept)

    def index(self) -> IntArray:
        """The sample of each row."""
        if self._index is None:
            X, kept = self.X, self.kept
            self._index = np.arange(X.first, X.samples) if kept is None else kept.nonzero()[0]
        return self._index

    def picks(self) -> IntArray:
        """The samples of a few evenly spaced rows, which tell what is typical."""
        rows: IntArray = _PICKS * self.count // len(_PICKS)
        return self.X.first + rows if self.kept is None else self.index()[rows]

    def ranges(self, length: int | None = None) -> Iterator[Range]:
        """Blocks of at most `length` complete rows; by default, a cache's worth."""
        if self.runs is None:
            index = self.index()
            for start, stop in blocks(0, self.count, length or built_length(self.X)):
                yield start, index[start:stop]
        before = 0
        for run in self.runs or ():
            for start, stop in blocks(*run, length or block_length(self.X)):
                yield before, slice(start, stop)
                before += stop - start

    def block(self, samples: slice | IntArray) -> tuple[Regressors, RealArray]:
        """X and y for the samples of one of the `ranges`."""
        X = self.X
        if not isinstance(samples, slice):
            return Regressors(X.take(samples)), self.y[samples]
        return cut(X, samples.start, samples.stop), self.y[samples.start - X.first : samples.stop]

    def blocks(self, length: int | None = None) -> Iterator[tuple[Regressors, RealArray]]:
        """X and y for each of the `ranges`."""
        return (self.block(samples) for _, samples in self.ranges(length))

    def __iter__(self) -> Iterator[Rows]:
        return (rows_of(X, y) for X, y in self.blocks())

    def require_finite(self) -> None:
        """Raise for the first NaN or infinity in these rows, with its position."""
        X, runs = self.X, self.runs
        if runs is None:
            # Zero weights turn just the rows that are not finite into NaN.
            finite = np.isfinite(X.times(np.zeros(X.dim), 0, X.samples)) & np.isfinite(self.y)
            runs = [(row, row + 1) for row in self.index()[~finite[self.kept]][:1]]
        for run in runs:
            require_finite_data(X, self.y, *run)
