"""One-bit regression as a concave likelihood in well-conditioned coordinates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from binid._core.checks import require_finite
from binid._core.types import FloatArray, RealArray
from binid.linear._inputs import require_finite_rows
from binid.linear._products import plain_gram
from binid.linear._regressors import Regressors
from binid.systems.recorded._outliers import HUGE, huge_rows
from binid.systems.recorded._rows import Stretches, WhiteRows, block_height, blocks_of
from binid.systems.recorded._sums import add_bit_sums

# A sample has this share of the rows above it, in this many stretches.
_THINNING, _STRETCHES = 16, 32


class Sums(NamedTuple):
    """The log-likelihood at a point, its gradient and, if asked for, the observed information."""

    likelihood: float
    score: FloatArray
    information: FloatArray | None


def _samples(X: Regressors) -> list[Stretches]:
    """Ever larger parts of the rows, spread evenly; the last is all of them."""
    count = X.samples - X.first
    samples, length = [[(X.first, X.samples)]], count // (_THINNING * _STRETCHES)
    while length * _STRETCHES >= max(40 * X.dim, 2000):
        starts = (X.first + count * stretch // _STRETCHES for stretch in range(_STRETCHES))
        samples.insert(0, [(start, start + length) for start in starts])
        length //= _THINNING
    return samples


class BitModel:
    """P(1) = F(z), with z = x · (whitening.matrix @ point[:-1]) + point[-1] · dither.

    The thresholds are X @ `offset` + `spread` · `dither`: a part that the weights can absorb, and
    a rest of unit size, which alone tells the scale. Without such a rest `spread` is 0. So
    scale = spread / point[-1], and coef = offset − scale · whitening.matrix @ point[:-1].

    `signs` is 1 for a one, −1 for a zero and 0 for no answer. `spiky` hints at huge rows.
    """

    def __init__(
        self, X: Regressors, thresholds: RealArray, signs: NDArray[np.int8], logistic: bool
    ) -> None:
        self.X, self.signs, self.logistic = X, signs, logistic
        self.samples = _samples(X)
        self.whitening = WhiteRows(X, signs, self.samples[0])
        if self.whitening.delicate and len(self.samples) > 1:
            self.whitening = WhiteRows(X, signs, self.samples[-1])
        self.size = self.whitening.matrix.shape[1] + 1
        # Whether each row is transformed before it is summed, which is slower and more accurate.
        self.delicate = self.whitening.delicate
        self.offset = np.zeros(X.dim)
        self.dither = np.zeros(X.samples)
        self.spread = self._split(thresholds)

    def _split(self, thresholds: RealArray) -> float:
        X, whitening = self.X, self.whitening
        varied = np.any(thresholds[X.first :] if thresholds.strides[0] else thresholds[0])
        for _ in range(2 if varied else 0):  # the second round removes the rounding of the first
            self.offset += whitening.matrix @ self._projection(thresholds)
        # Without thresholds the pass only inspects the rows, for which any weights serve.
        weights = self.offset if varied else 1 / whitening.sizes
        sizes = []
        for start, stop in blocks_of(self.samples[-1], 4 * block_height(X)):
            rest = self._rest(thresholds, weights, start, stop)
            if varied:
                self.dither[start:stop] = rest
            sizes.append(float(np.abs(rest).max()))
            if not sizes[-1] < np.inf:
                require_finite("threshold", thresholds, X.first)
                require_finite_rows(X)
                raise ValueError("X and threshold must be far enough below 1e308 to be summed")
        largest = max(sizes)
        self.spiky = largest > HUGE * sorted(sizes)[(len(sizes) - 1) // 2] or (
            # The weights cancel a huge row that they were fitted to.
            len(self.samples) > 1 and len(huge_rows(X, thresholds, self.signs, self.samples[0])) > 0
        )
        if not varied or largest <= 1e-13 * (np.abs(self.offset) @ whitening.sizes):
            self.dither = np.zeros(X.samples)
            return 0.0
        self.dither /= largest
        size = float(np.sqrt(self.dither @ self.dither / np.count_nonzero(self.signs[X.first :])))
        self.dither /= size
        return largest * size

    def _rest(self, thresholds: RealArray, coef: FloatArray, start: int, stop: int) -> FloatArray:
        rest: FloatArray = self.X.times(-coef, start, stop)
        rest += thresholds[start:stop]
        answered = self.signs[start:stop]
        return rest if answered.all() else rest * np.abs(answered)

    def _projection(self, thresholds: RealArray) -> FloatArray:
        total, matrix = np.zeros(self.size - 1), self.whitening.matrix
        for start, stop in blocks_of(self.whitening.rows, block_height(self.X)):
            rest = self._rest(thresholds, self.offset, start, stop) / self.whitening.count
            if self.delicate:
                total += rest @ (self.X.block(start, stop) @ matrix)
            else:
                total += self.X.weighted_sum(rest, start, stop) @ matrix
        return total

    def sums(self, rows: Stretches, point: FloatArray, with_information: bool) -> Sums:
        """The likelihood of the bits in `rows`, with derivatives in `point`."""
        matrix, delicate = self.whitening.matrix, self.delicate
        weights = point if delicate else np.concatenate([matrix @ point[:-1], point[-1:]])
        height = block_height(self.X) * (1 if with_information or delicate else 16)
        likelihood, score = 0.0, np.zeros(len(weights))
        gram = np.zeros((len(weights),) * 2) if with_information else None
        roots = np.empty((min(height, self.X.samples), len(weights))) if with_information else None
        for start, stop in blocks_of(rows, height):
            X, row = self.X, start
            if delicate:
                X, row = Regressors(X.block(start, stop) @ matrix), 0
            dither, signs = self.dither[start:stop], self.signs[start:stop]
            part, kept = add_bit_sums(X, row, dither, signs, self.logistic, weights, score, roots)
            likelihood += part
            if gram is not None and roots is not None:
                gram += plain_gram(roots[:kept])
        if not delicate:
            score[:-1] = score[:-1] @ matrix
            if gram is not None:
                gram[:-1] = matrix.T @ gram[:-1]
                gram[:, :-1] = gram[:, :-1] @ matrix
        return Sums(likelihood, score, gram)
