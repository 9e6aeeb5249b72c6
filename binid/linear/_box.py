"""Least squares inside a box."""

import numpy as np
import scipy

from binid._typing import BoolArray, FloatArray
from binid.linear._factors import EPS
from binid.linear._region import Region


class BoxRegion(Region):
    """An active-set method that binds and frees many weights at a time."""

    def __init__(self, low: FloatArray, high: FloatArray) -> None:
        super().__init__(np.isinf(low) & np.isinf(high))
        self._low, self._high = low, high

    def project(self, coef: FloatArray) -> FloatArray:
        return np.minimum(np.maximum(coef, self._low), self._high)

    def holds(self, coefs: FloatArray) -> BoolArray:
        return np.asarray((self.project(coefs) == coefs).all(axis=-1))

    def support(self, directions: FloatArray) -> FloatArray:
        corner = np.where(directions > 0, self._high, self._low)
        reach: FloatArray = np.vecdot(
            directions, np.where(self.free | (directions == 0), 0, corner)
        )
        return reach

    def slack(self, normal: FloatArray, coef: FloatArray) -> float:
        corner = np.where(normal > 0, self._high, np.where(normal < 0, self._low, coef))
        return float(normal @ (corner - coef))

    def _least_squares(
        self, model: FloatArray, target: FloatArray, coef: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        norms = np.linalg.norm(model, axis=0)
        norms[norms == 0] = 1
        low, high = (self._low - coef) * norms, (self._high - coef) * norms
        scaled = _bounded_least_squares(model / norms, target, low, high)
        change = scaled / norms
        at_low, at_high = scaled <= low, scaled >= high
        new = np.where(at_low, self._low, np.where(at_high, self._high, coef + change))
        slope = (target - model @ change) @ model
        pressing = np.where(slope > 0, at_high, at_low)
        return self.project(new), change, np.where(pressing, slope, 0)


def _bounded_least_squares(
    model: FloatArray, target: FloatArray, low: FloatArray, high: FloatArray
) -> FloatArray:
    """Minimises |model @ x − target| between `low` ≤ 0 and `high` ≥ 0. Columns have length 1."""
    x, residual = np.zeros(len(low)), target
    loose = (low < 0) & (high > 0)
    for _ in range(10 * len(x) + 10):
        # Descend to the minimum over the loose weights, binding those that meet an end.
        while loose.any():
            move = np.zeros(len(x))
            move[loose] = _shortest_solution(model[:, loose], residual)
            ends = np.where(move > 0, high, low)
            room = np.where(move != 0, (ends - x) / move, np.inf)
            if (share := room.min()) >= 1:
                x = np.clip(x + move, low, high)
                residual = target - model @ x
                break
            clipped = np.clip(x + move, low, high)
            stopped = np.where(room <= share, ends, np.clip(x + share * move, low, high))
            options = [(point, target - model @ point) for point in (stopped, clipped)]
            clip = share > 0 and options[1][1] @ options[1][1] < options[0][1] @ options[0][1]
            x, residual = options[bool(clip)]
            loose &= room > (1 if clip else share)
        slope = residual @ model
        noise = 4 * EPS * (abs(target) + abs(model) @ abs(x)) @ abs(model)
        eager = ~loose & (abs(slope) > noise) & np.where(slope > 0, x < high, x > low)
        if not eager.any():
            break
        loose |= eager
    return x


def _shortest_solution(matrix: FloatArray, target: FloatArray) -> FloatArray:
    solution: FloatArray = scipy.linalg.lstsq(
        matrix, target, 1e-14, check_finite=False, lapack_driver="gelsy"
    )[0]
    return solution
