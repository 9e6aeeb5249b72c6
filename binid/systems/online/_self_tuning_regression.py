"""Regression through one comparator whose threshold follows the prediction."""

import math
import time
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from binid._core.channels import as_bounds
from binid._core.checks import as_count, as_flag
from binid._core.memory import require_room
from binid._core.seeds import Seed, draw_key
from binid._core.state import Resumable, SavedState, State, pack_state
from binid._core.workers import Report, progress_bar
from binid.linear._inputs import RegressorsLike, as_regressors, require_finite_rows
from binid.linear._lagged import Lagged
from binid.linear._regressors import Regressors
from binid.sensors._sensor import AnySensor, as_source
from binid.sensors._source import Source
from binid.systems._system_estimate import SystemEstimate
from binid.systems.online._delay_line import DelayLine
from binid.systems.online._findings import conclude
from binid.systems.online._loop import RegressionLoop
from binid.systems.online._rule import Rule

_KIND = "SelfTuningRegression"
# The other tallies are sums of squares or counts, which cannot be negative.
_SIGNED = {"score", "trend", "followed", "ends_followed", "excess"}
_POSITIVE = "scale", "assumed_scale", "precision", "usual_loudness"


class SelfTuningRegression(RegressionLoop, Resumable):
    """Finds the weights in `bit = 1[x·coef + noise <= threshold]`, choosing each threshold.

    The threshold follows the prediction. The noise needs a median of zero and a density there;
    its shape and size, and the units of x, need not be known, and there is no gain to tune.

    Parameters
    ----------
    dim
        The number of weights. Time per sample and memory grow as its square.
    bounds
        The comparator's range (low, high). Samples predicted to lie outside it are left out.
    intercept
        Whether to fit a constant too, such as the comparator's offset.
    inverted
        Whether the sensor gives 1 for a signal above the threshold.
    rng
        A seed or a `numpy.random.Generator`, for the side of the prediction that is probed.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = binid.Lagged(rng.normal(size=20_000), 2)
    >>> sensor = binid.RecordedSensor(X @ [0.5, -0.3] + rng.laplace(0, 0.1, 20_000))
    >>> binid.SelfTuningRegression(2, (-3, 3), rng=0).run(X, sensor).coef.round(2)
    array([ 0.5, -0.3])
    """

    def __init__(
        self,
        dim: int,
        bounds: tuple[float, float],
        *,
        intercept: bool = False,
        inverted: bool = False,
        rng: Seed = None,
    ) -> None:
        low, high = as_bounds(bounds, None)
        self._set_up(
            as_count("dim", dim, 1),
            float(low),
            float(high),
            draw_key(rng, "regression"),
            as_flag("intercept", intercept),
            as_flag("inverted", inverted),
        )

    def _set_up(
        self, dim: int, low: float, high: float, key: int, intercept: bool, inverted: bool
    ) -> None:
        require_room(f"dim={dim}", 64.0 * dim * dim, "use fewer weights")
        self._bind(Rule(dim + intercept, low, high, key, inverted), intercept)
        self._settings = dim, low, high, key, intercept, inverted
        self._dim, self._intercept = dim, intercept
        self._line = DelayLine()
        self._unproven = np.full(dim, -math.inf), np.full(dim, math.inf)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self._dim}, n={self._rule.tallies['answers']:.0f})"

    def run(
        self,
        X: RegressorsLike,
        sensor: AnySensor,
        *,
        follows: bool | None = None,
        progress: bool = False,
    ) -> SystemEstimate:
        """Take one step of `sensor` for each sample of `X`, and return the result so far.

        Parameters
        ----------
        X
            An (n, dim) array or `Lagged`. Samples without a complete row take their step, and
            their bits are left out.
        sensor
            A callable from a threshold to a bit, a `scipy.LowLevelCallable` or a built-in sensor.
        follows
            Whether this `Lagged` goes on where the last one stopped, which then completes its
            first rows. By default it does if a built-in sensor's cursor is where that run left it.
        progress
            Whether to show a progress bar, which needs tqdm.
        """
        if isinstance(X, Lagged):  # even one too short for a row, which the next may complete
            rows = Regressors(X.u, self._intercept, X.taps, X.delay, X.output, X.poles)
        else:
            rows = as_regressors(X, self._intercept)
        if (columns := rows.dim - rows.intercept) != self._dim:
            raise ValueError(f"X must have dim={self._dim} columns; got {columns}")
        source = as_source(sensor, None)
        with self, source, progress_bar(progress, rows.samples) as report:
            source._require_steps(rows.samples)
            line, start = self._line.before(rows, source, follows), source.cursor
            try:
                if rows.first:
                    self._drive(line.seam(rows), line.samples.shape[1], source, report)
                self._drive(rows, rows.first, source, report)
            finally:
                self._line = line.after(rows, source.cursor - start, source)
            return self._result()

    def _drive(self, X: Regressors, row: int, source: Source, report: Report) -> None:
        # A row taken singly costs several times as much as one in a batch, and may come any time.
        most = 1 + 5 * 10**7 // (X.dim + 16) ** 2
        slab = 1 + most // 4 if source._replayable else 1
        while row < X.samples:
            slab, started = min(slab, X.samples - row), time.perf_counter()
            if not self._advance(X, source, row, row + slab):
                require_finite_rows(X)
            row += slab
            report(row)
            slab = min(1 + int(slab * min(0.03 / (time.perf_counter() - started + 1e-9), 8)), most)

    def result(self) -> SystemEstimate:
        """The weights so far, with standard errors. No interval is proven.

        `OUT_OF_RANGE` means that the noise is wider than the bounds, or that too few samples fall
        inside them to tell every weight.
        """
        with self:
            return self._result()

    def _result(self) -> SystemEstimate:
        status, coef, stderr, answers = conclude(self._rule)
        return SystemEstimate(
            coef=coef[: self._dim],
            stderr=stderr[: self._dim],
            low=self._unproven[0].copy(),
            high=self._unproven[1].copy(),
            confidence=1.0,
            intercept=coef.item(-1) if self._intercept else 0.0,
            intercept_stderr=stderr.item(-1) if self._intercept else 0.0,
            delay=self._line.delay,
            poles=self._line.poles,
            n=answers,
            status=status,
        )

    def state(self) -> State:
        """Everything needed to go on, as a flat dict fit for `numpy.savez`."""
        names = "dim", "low", "high", "key", "intercept", "inverted"
        with self:
            return pack_state(
                _KIND,
                **dict(zip(names, self._settings, strict=True)),
                **self._rule.tallies,
                **self._line.fields(),
                **self._rule.belief.scatter.fields(),
                belief=self._rule.belief.cells,
                asked=self._asked,
                asked_row=self._asked_row[: self._dim],
            )

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild from `state()`, or from the file that `numpy.savez` made of it."""
        saved = SavedState(_KIND, state)
        dim, low, high = saved.integer("dim"), saved.number("low"), saved.number("high")
        key, row = saved.integer("key"), saved.array("asked_row", np.float64, (dim,))
        saved.require(
            dim > 0 and key >= 0 and -math.inf < low < high < math.inf, "a setting is out of range"
        )
        estimator = cls.__new__(cls)
        intercept, inverted = bool(saved.integer("intercept")), bool(saved.integer("inverted"))
        estimator._set_up(dim, low, high, key, intercept, inverted)
        rule, cells = estimator._rule, estimator._rule.belief.cells
        cells[:] = saved.array("belief", np.float64, cells.shape)
        tallies = {name: saved.number(name) for name in rule.tallies}
        saved.require(np.isfinite(np.r_[*tallies.values(), row, cells]), "a number is not finite")
        saved.require(
            tallies["rows"] <= tallies["answers"] < 2**53
            and all(value >= 0 or name in _SIGNED for name, value in tallies.items())
            and all(tallies[name] > 0 for name in _POSITIVE),
            "a tally is out of range",
        )
        rule.tallies = tallies
        if "scatter" in state:
            rule.belief.scatter.restore(saved)
        estimator._asked, estimator._asked_row[:dim] = bool(saved.integer("asked")), row
        estimator._line = DelayLine.from_saved(saved, dim)
        return estimator
