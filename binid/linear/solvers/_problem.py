"""The data of one fit, centred where an offset would cost digits, and read section by section."""

import operator
from collections.abc import Iterator

import numpy as np

from binid._core.ranges import blocks
from binid._core.types import BoolArray, FloatArray, RealArray
from binid._stats.factors import EPS
from binid._stats.whitening import LARGEST, SMALLEST, TallMatrix, shared_scales
from binid.linear._gram import gram_matrix, lagged_gram
from binid.linear._inputs import require_finite_data
from binid.linear._precise import precise_factor
from binid.linear._regressors import Regressors
from binid.linear._rows import Rows, data_section, rows_of, section_length
from binid.linear._spectra import is_long_filter
from binid.linear.solvers._offsets import large_offsets

# Sections keep their spectra or centred copies between passes, up to this many numbers in all.
_KEPT_NUMBERS = 2**21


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

    def __init__(self, X: Regressors, y: RealArray, free: BoolArray) -> None:
        self.X, self.y = X, y
        self.count, self.dim = X.samples - X.first, X.dim
        self.edges = sorted({0, X.taps, X.taps + X.poles}) if X.taps else ()
        self._offsets: FloatArray | None = None
        self._anchor, self._anchor_value, self._level = 0, 1.0, 0.0
        self._spans = list(blocks(X.first, X.samples, section_length(X)))
        self._kept: list[tuple[slice, Rows]] = []
        if X.intercept or not X.taps:
            self._centre(free)

    @property
    def centred(self) -> bool:
        """Whether solvers see other numbers than the user's."""
        return self._offsets is not None

    def _centre(self, free: BoolArray) -> None:
        X = self.X
        if (found := large_offsets(X, self.y, free)) is None:
            return
        anchor, offsets = found
        value, offsets[anchor] = offsets[anchor], 0
        if not X.intercept:
            column = X.inputs.array.reshape(X.samples, -1)[:, anchor]
            if column.min() != column.max():
                return
        if X.taps:
            offsets[: X.taps] = offsets[0]
            offsets[X.taps : X.taps + X.poles] = offsets[X.taps]
        self._offsets, self._level = offsets[:-1], offsets[-1]
        self._anchor, self._anchor_value = anchor, value

    def restore(self, coef: FloatArray) -> FloatArray:
        """The weights for the user's X and y."""
        coef = coef.copy()
        if self._offsets is not None:
            coef[self._anchor] += (self._level - self._offsets @ coef) / self._anchor_value
        return coef

    def offset_rounding(self, coef: FloatArray) -> float:
        """The rounding error that the offsets add to a prediction from the user's X."""
        if self._offsets is None:
            return 0.0
        return float(np.spacing(abs(self._offsets) @ abs(coef) + abs(self._level)))

    def rows(self, start: int, stop: int) -> Rows:
        """The centred rows of samples `start` to `stop`."""
        X, y = data_section(self.X, self.y, start, stop)
        if (offsets := self._offsets) is not None:
            inputs = np.subtract(X.inputs.array, offsets[: 1 if X.taps else X.dim - X.intercept])
            outputs = np.subtract(X.outputs.array, offsets[X.taps]) if X.poles else None
            X = Regressors(inputs, X.intercept, X.taps, X.delay, outputs, X.poles)
            y = np.subtract(y, self._level)
        return rows_of(X, y)

    def __iter__(self) -> Iterator[tuple[slice, Rows]]:
        """Each section, with its place among the complete rows."""
        if len(self._kept) == len(self._spans):
            return iter(self._kept)
        return self._read()

    def _read(self) -> Iterator[tuple[slice, Rows]]:
        X = self.X
        if self.centred:
            numbers_per_row = 4 if X.taps else X.dim + 1
        else:
            numbers_per_row = 1 if is_long_filter(X) else 0
        for index, (start, stop) in enumerate(self._spans):
            if index < len(self._kept):
                yield self._kept[index]
                continue
            part = slice(start - X.first, stop - X.first), self.rows(start, stop)
            if stop * numbers_per_row <= _KEPT_NUMBERS:
                self._kept.append(part)
            yield part

    def sections(self) -> Iterator[Rows]:
        """Each section, without its place."""
        return map(operator.itemgetter(1), self)

    def blocks(self) -> Iterator[FloatArray]:
        """All of X, in parts that must not be written to."""
        return (block for _, rows in self for _, block in rows.blocks())

    def require_usable(self) -> None:
        require_finite_data(self.X, self.y)
        require_usable_size(
            "X", np.max([abs(block).max(axis=0) for block in self.blocks()], axis=0)
        )

    def gram(self) -> FloatArray:
        return gram_matrix(self.X, self.sections())

    def squares(self, coef: FloatArray) -> float:
        return sum(float(np.square(rows.times(coef)).sum()) for _, rows in self)

    def triangle(self, norms: FloatArray, tolerance: float) -> FloatArray:
        # The QR takes n × dim² steps. A precise XᵀX of lags takes n × dim, and its factor dim³.
        long = self.X.taps >= 8 and self.count >= max(4 * self.dim, 1024)
        if long and (2 * norms > shared_scales(norms, self.edges)).all():
            # This damping moves the least singular value that counts no more than a QR would.
            gram = lagged_gram(self.X, self.sections(), precise=True)
            if (triangle := precise_factor(gram, EPS * tolerance)) is not None:
                return triangle
        return super().triangle(norms, tolerance)
