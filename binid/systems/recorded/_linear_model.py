"""One-bit regression as a concave likelihood in well-conditioned coordinates."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from binid._core.checks import require_finite
from binid._core.ranges import BLOCK
from binid._core.status import Status
from binid._core.types import FloatArray, RealArray
from binid._stats.censored import Seen
from binid.linear._inputs import require_finite_rows
from binid.linear._lagged import transfer_function
from binid.linear._regressors import Regressors
from binid.systems.recorded._ascent import Peak, climb, inverse_root
from binid.systems.recorded._model import Block, Input, Model, Sums
from binid.systems.recorded._outliers import HUGE, huge_rows
from binid.systems.recorded._rows import (
    Stretches,
    WhiteRows,
    add_up,
    block_height,
    blocks_of,
    row_count,
    spread,
)
from binid.systems.recorded._sums import row_sums

# A subset has this share of the rows above it. With fewer rows than these, in all and for each
# weight, it would start the next too badly to pay.
_THINNING, _FEWEST_ROWS, _ROWS_PER_WEIGHT = 16, 2000, 40
# The last Newton step, as the RMS change of z. The estimate is then off by about its square.
# A single row that runs away must still count as a step, from this change of its own z on.
_TOLERANCE, _RUNAWAY = 1e-4, 0.05
# Enough for a fit that only starts another.
_ROUGH = 2e-2
# Where the noise is known to be small, each fit starts one with so many times less.
_SHARPENING = 4
# A direction is flat if moving by the point's size along it costs less log-likelihood than this.
_FLAT = 1e-5
# The examination adds dozens of lines to a block, which should still fit the cache.
_HIGHEST_BLOCK = 2048
# A block of which only X @ weights is held. Shorter ones leave threads waiting for the GIL.
_LONGEST_VECTOR = BLOCK // 2
# The lines of all rows are kept if they have no more entries than fit the cache.
_MOST_KEPT = BLOCK // 2


def _subsets(X: Regressors) -> list[Stretches]:
    """Ever larger shares of the rows; the last is all of them."""
    subsets, count = [[(X.first, X.samples)]], X.samples - X.first
    while (count := count // _THINNING) >= max(_ROWS_PER_WEIGHT * X.dim, _FEWEST_ROWS):
        subsets.insert(0, spread(X.first, X.samples, count))
    return subsets


class LinearModel(Model):
    """P(1) = F(z), with z = x · (whitening.matrix @ point[:-1]) + point[-1] · dither.

    The thresholds are X @ `offset` + `spread` · `dither`: a part that the weights can absorb, and
    a rest of unit size, which alone tells the scale. Without such a rest `spread` is 0. So
    scale = spread / point[-1], and coef = offset − scale · whitening.matrix @ point[:-1].

    `scale` is the given one, if any. `spiky` hints at huge rows.
    """

    concave = True
    _kept: Sequence[tuple[int, FloatArray]] = ()

    def __init__(
        self,
        X: Regressors,
        thresholds: RealArray,
        seen: Seen,
        scale: float | None,
        threads: int,
    ) -> None:
        self.X, self.seen, self.scale, self.threads = X, seen, scale, threads
        self.sides = sides = seen.sides
        self.inputs = [Input(*signal) for signal in X.signals()]
        self.subsets = _subsets(X)
        self.whitening = WhiteRows(X, sides, self.subsets[0], threads)
        if self.whitening.delicate and len(self.subsets) > 1:
            self.whitening = WhiteRows(X, sides, self.subsets[-1], threads)
        self.size = self.whitening.matrix.shape[1] + 1
        self.offset = np.zeros(X.dim)
        self.dither = np.zeros(X.samples)
        self.spread = self._split(thresholds)
        # Whitening each row before it is summed is more accurate, but slower unless they are kept.
        few = row_count(self.subsets[-1]) * self.size <= _MOST_KEPT
        self._kept = list(self._lines(self.subsets[-1])) if few else ()
        self._whitens_rows = few or self.whitening.delicate

    def _split(self, thresholds: RealArray) -> float:
        X, whitening = self.X, self.whitening
        varied = bool(thresholds[-1] or (thresholds.strides[0] and thresholds[X.first :].any()))
        for _ in range(2 if varied else 0):  # the second round removes the rounding of the first
            self.offset += whitening.matrix @ self._projection(thresholds)
        # Without thresholds the pass only inspects the rows, for which any weights serve.
        weights = self.offset if varied else 1 / whitening.sizes

        def task(rows: Stretches) -> tuple[list[float]]:
            sizes = []
            for start, stop in blocks_of(rows, _LONGEST_VECTOR):
                rest = self._rest(thresholds, weights, start, stop)
                if varied:
                    self.dither[start:stop] = rest
                sizes.append(float(np.abs(rest).max()))
            return (sizes,)

        (sizes,) = add_up(task, self.subsets[-1], self.size, self.threads, _LONGEST_VECTOR)
        if not all(map(math.isfinite, sizes)):
            require_finite("threshold", thresholds, X.first)
            require_finite_rows(X)
            raise ValueError("X and threshold must be far enough below 1e308 to be summed")
        largest = max(sizes)
        self.spiky = largest > HUGE * sorted(sizes)[(len(sizes) - 1) // 2] or (
            # The weights cancel a huge row that they were fitted to.
            len(self.subsets) > 1 and len(huge_rows(X, thresholds, self.sides, self.subsets[0])) > 0
        )
        if not varied or largest <= 1e-13 * (np.abs(self.offset) @ whitening.sizes):
            self.dither = np.zeros(X.samples)
            return 0.0
        self.dither /= largest
        size = float(np.sqrt(self.dither @ self.dither / np.count_nonzero(self.sides[X.first :])))
        self.dither /= size
        return float(largest * size)

    def _rest(self, thresholds: RealArray, coef: FloatArray, start: int, stop: int) -> FloatArray:
        rest: FloatArray = self.X.times(-coef, start, stop)
        rest += thresholds[start:stop]
        answered = self.sides[start:stop]
        return rest if np.count_nonzero(answered) == len(rest) else rest * (answered != 0)

    def _projection(self, thresholds: RealArray) -> FloatArray:
        total, matrix = np.zeros(self.size - 1), self.whitening.matrix
        for start, stop in blocks_of(self.whitening.rows, block_height(self.X)):
            rest = self._rest(thresholds, self.offset, start, stop) / self.whitening.count
            if self.whitening.delicate:
                total += rest @ (self.X.block(start, stop) @ matrix)
            else:
                total += self.X.weighted_sum(rest, start, stop) @ matrix
        return total

    @functools.cached_property
    def _basis(self) -> FloatArray:
        """From a point to the weights of X and of the dither."""
        basis = np.zeros((self.X.dim + 1, self.size))
        basis[:-1, :-1], basis[-1, -1] = self.whitening.matrix, 1
        return basis

    def _lines(self, rows: Stretches) -> Iterator[tuple[int, FloatArray]]:
        """The start of each block, and its lines with the dither as the last."""
        if self._kept and rows == self.subsets[-1]:
            yield from self._kept
            return
        for start, stop in blocks_of(rows, min(block_height(self.X), _HIGHEST_BLOCK)):
            lines = np.empty((self.size, stop - start))
            self.whitening.matrix.T.dot(self.X.block(start, stop).T, lines[:-1])
            lines[-1] = self.dither[start:stop]
            yield start, lines

    def sums(self, rows: Stretches, point: FloatArray, with_information: bool) -> Sums:
        def white(rows: Stretches) -> tuple[float, FloatArray, FloatArray]:
            blocks = self._kept or self._lines(rows)
            return self.line_sums(((start, point.dot(lines), lines) for start, lines in blocks), 1)

        if self._whitens_rows:
            return Sums(*white(rows) if self._kept else self.add_up(white, rows, point))
        basis = self._basis
        task = functools.partial(
            row_sums, self.seen, self.X, self.dither, basis.dot(point), with_information
        )
        likelihood, score, *gram = self.add_up(task, rows, point)
        return Sums(likelihood, score.dot(basis), basis.T.dot(*gram).dot(basis) if gram else None)

    def scale_at(self, point: FloatArray) -> float:
        """The noise's scale."""
        return self.scale or self.spread / point[-1]

    def coef_at(self, point: FloatArray) -> FloatArray:
        """The weights of the columns of X."""
        weights = self.whitening.matrix.dot(point[:-1])
        coef: FloatArray = self.offset - self.scale_at(point) * weights
        return coef

    def blocks(self, rows: Stretches, point: FloatArray) -> Iterator[Block]:
        coef = self.coef_at(point) / self.scale_at(point)
        for start, lines in self._lines(rows):
            signal = self.X.times(coef, start, start + lines.shape[1])
            yield Block(start, point.dot(lines), lines[:-1], signal)

    def arguments(self, rows: Stretches, point: FloatArray) -> Iterator[tuple[int, FloatArray]]:
        weights = self.whitening.matrix @ point[:-1]
        for start, stop in blocks_of(rows, _LONGEST_VECTOR):
            yield start, self.X.times(weights, start, stop) + point[-1] * self.dither[start:stop]

    def filters(self, point: FloatArray) -> list[tuple[FloatArray, FloatArray]]:
        coef = self.coef_at(point)[: self.X.taps] / self.scale_at(point)
        b, a = transfer_function(coef, self.X.input_taps, self.X.delay)
        return [(numerator, a) for numerator in np.atleast_2d(b)]

    def moved(self, point: FloatArray, step: FloatArray) -> FloatArray:
        return point + step

    def measure(self, point: FloatArray, step: FloatArray, gain: float) -> tuple[float, float]:
        return math.sqrt(step.dot(step)), math.sqrt(point.dot(point))

    def tolerance(self, count: int, final: bool) -> float:
        return min(_TOLERANCE, _RUNAWAY / math.sqrt(count)) if final else _ROUGH

    def perfect(self, point: FloatArray, free: int) -> float:
        # One bit on the wrong side costs log 2. Without any, larger weights always do better.
        return -0.5 if free == self.size or point[-1] == 0 else -1e-9

    def relative(self, point: FloatArray, steps: FloatArray) -> FloatArray:
        change = steps[-1] / (point[-1] or 1)
        relative: FloatArray = steps - point[:, None] * change
        relative[-1] = change
        return relative

    def curvature(self, point: FloatArray, information: FloatArray) -> float:
        return float(information.trace()) / self.size

    def maximize(self, precision: float | None) -> Peak:
        """The maximum with point[-1] held at `precision`, or free if that is None.

        Each subset of the rows gives the next a start and a guess of the information.
        """
        free = self.size - (precision is not None)
        peak = None
        for rows in self.subsets:
            final, count = rows is self.subsets[-1], row_count(rows)
            # Weights that ran away on a few of the rows would start the others badly.
            if peak is not None and peak.status == Status.SEPARATED and peak.likelihood <= -0.5:
                peak = None
            if peak is not None:
                guess = peak.information * count if peak.status == Status.OK else None
                peak = climb(self, rows, peak.point, free, final, guess)
            if peak is None or peak.status == Status.UNFINISHED:
                peak = climb(self, rows, self._cold_start(rows, precision), free, final)
            if not final:
                peak = peak._replace(information=peak.information / count)
        assert peak is not None
        return peak if peak.status == Status.SEPARATED else self._confirm(peak, free)

    def _cold_start(self, rows: Stretches, precision: float | None) -> FloatArray:
        """Zero; or, where the noise is known to be small, the fits for ever smaller noise."""
        point = np.zeros(self.size)
        if precision:
            stages = max(math.floor(math.log(precision, _SHARPENING)), 0)
            point[-1] = precision / _SHARPENING**stages
            for _ in range(stages):
                point = _SHARPENING * climb(self, rows, point, self.size - 1, False).point
        return point

    def _confirm(self, peak: Peak, free: int) -> Peak:
        """An ascent also ends where a direction has no curvature left, or none above rounding."""
        root = inverse_root(peak.information, free)
        least = 1 / np.vdot(root, root)  # about the smallest eigenvalue
        rounding = 1e-14 * peak.information[:free, :free].trace()
        # Rounding in the raw sums can pass for curvature, so anything near it is summed again.
        if not self._whitens_rows and least < 100 * rounding * self.whitening.condition:
            self._whitens_rows = True
            return self._confirm(climb(self, self.subsets[-1], peak.point, free, True), free)
        if least < max(rounding, _FLAT / (1 + peak.point.dot(peak.point))):
            return peak._replace(status=Status.SEPARATED)
        return peak
