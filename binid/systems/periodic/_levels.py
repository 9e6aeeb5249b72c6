"""The output at each phase of a period, and how its errors carry over to a linear function."""

import dataclasses
import math
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import require, split_mask
from binid._core.results import Estimate
from binid._core.status import Status
from binid._core.types import FloatArray


@dataclasses.dataclass(frozen=True)
class Levels:
    """Numbers are in multiples of `unit`. A failed phase has a weight of 0, and 0 throughout."""

    unit: float
    value: FloatArray
    weight: FloatArray
    # None unless every phase that is used has one.
    stderr: FloatArray | None
    interval: tuple[FloatArray, FloatArray] | None
    confidence: float
    status: Status
    n: int

    @classmethod
    def parse(cls, levels: Estimate | ArrayLike, phases: int) -> Self:
        """From an `Estimate` with a channel per phase, or from plain values."""
        given, mask = split_mask("levels", levels.value if isinstance(levels, Estimate) else levels)
        value = np.atleast_1d(
            np.where(False if mask is None else mask, np.nan, given.astype(float))
        )
        if value.shape not in ((phases,), (phases, 1)):
            raise ValueError(
                f"levels must have shape ({phases},), with one entry per sample of u; "
                f"got shape {value.shape}"
            )
        value = value.ravel()
        require("levels", value, ~np.isinf(value), "finite, or NaN for a failed phase")
        used = ~np.isnan(value)
        if isinstance(levels, Estimate):
            used &= (np.asarray(levels.status) & Status.AT_BOUND) == 0
        unit = float(np.abs(value[used]).max(initial=0)) or 1.0
        value, weight = np.where(used, value, 0) / unit, used.astype(float)
        status = Status.OK if used.all() else Status.PARTIAL
        if not isinstance(levels, Estimate) or not used.any():
            return cls(unit, value, weight, None, None, 1.0, status, 0)

        stderr, low, high = (
            np.where(used, field, 0) / unit for field in (levels.stderr, levels.low, levels.high)
        )
        has_stderr, has_interval = np.isfinite(stderr).all(), np.isfinite([low, high]).all()
        # Standard errors are estimates too, so only those that stand out lower a phase's weight.
        if has_stderr and (usual := 2 * np.median(stderr[used])) > 0:
            weight *= usual / np.maximum(stderr, usual)
        # Bonferroni's bound, over all phases since the data chose which ones failed.
        risk = math.fsum(np.broadcast_to(1 - levels.confidence, phases))
        flags = np.bitwise_or.reduce(np.where(used, levels.status, 0))
        return cls(
            unit,
            value,
            weight,
            stderr if has_stderr else None,
            ((high + low) / 2, (high - low) / 2) if has_interval else None,
            max(1 - risk, 0.0),
            status | Status(int(flags)),
            int(np.sum(levels.n, where=used if np.ndim(levels.n) else True)),
        )

    def carry(
        self, matrix: FloatArray, times: Callable[[FloatArray, FloatArray], FloatArray] = np.matmul
    ) -> FloatArray:
        """`matrix` times the levels, as rows: value, variance, and an interval's centre and radius.

        Without standard errors, the variance is for levels whose own is 1.
        """
        variance = self.weight if self.stderr is None else self.stderr**2
        centre, radius = self.interval or (self.value, self.weight)
        return np.array(
            [
                times(matrix, self.value),
                times(matrix**2, variance),
                times(matrix, centre),
                times(np.abs(matrix), radius),
            ]
        )
