"""Regression through one comparator whose threshold follows the prediction."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from binid._core.channels import as_bounds
from binid._core.checks import as_count, as_flag
from binid._core.driver import Driven
from binid._core.memory import require_room
from binid._core.seeds import Seed, draw_key
from binid._core.state import SavedState, State, pack_state
from binid.linear._inputs import RegressorsLike, as_regressors
from binid.linear._lagged import Lagged
from binid.linear._regressors import Regressors
from binid.sensors._sensor import AnySensor, as_source
from binid.systems._system_estimate import SystemEstimate
from binid.systems.online._findings import conclude
from binid.systems.online._format1 import from_format_1
from binid.systems.online._loop import RegressionLoop
from binid.systems.online._rule import Rule

_KIND = "SelfTuningRegression"
# The other tallies are sums of squares or counts, which cannot be negative.
_SIGNED = {"scale_score", "trend", "followed", "ends_followed", "excess"}
_POSITIVE = "scale", "assumed_scale", "precision", "usual_loudness"
# In seconds, at the slowest rate of rows.
_LONGEST_CHUNK = 0.1


class SelfTuningRegression(RegressionLoop, Driven):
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
        self._line, self._lags = np.empty((2, 0)), (0, 0)
        self._step_seconds = 2.5e-9 * (dim + 16) ** 2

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
        # A row taken singly costs several times as much as one in a batch, and may come any time.
        most = 1 + int(_LONGEST_CHUNK / self._step_seconds)
        with self, source:
            source._require_steps(rows.samples)
            if not self._follows(rows, source.cursor, follows):
                self._line, self._lags = np.empty((2, 0)), (rows.delay, rows.poles)
            self._feed(rows)
            try:
                self._drive(source, rows.samples, 1, progress, lambda steps: min(steps, most))
            finally:
                self._feed(None)
            return self._result()

    def _follows(self, X: Regressors, cursor: int, follows: bool | None) -> bool:
        """Whether `X` goes on from the delay line."""
        fits = X.taps > 0 and (X.delay, X.poles) == self._lags
        if follows is None:
            return fits and 0 < cursor == self._line_cursor
        if as_flag("follows", follows) and self._line.size and not fits:
            rule = "delay={} and poles={}, as the last one was".format(*self._lags)
            raise ValueError(f"with follows=True, X must be Lagged with {rule}")
        return follows and fits

    def result(self) -> SystemEstimate:
        """The weights so far, with standard errors. No interval is proven.

        `OUT_OF_RANGE` means that the noise is wider than the bounds, or that too few samples fall
        inside them to tell every weight.
        """
        with self:
            return self._result()

    def _result(self) -> SystemEstimate:
        status, coef, stderr, cov, answers = conclude(self._rule)
        return SystemEstimate(
            coef=coef[: self._dim],
            stderr=stderr[: self._dim],
            cov=cov[: self._dim, : self._dim],
            fitted_intercept=self._intercept,
            intercept=coef.item(-1) if self._intercept else 0.0,
            intercept_stderr=stderr.item(-1) if self._intercept else 0.0,
            delay=self._lags[0],
            poles=self._lags[1],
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
                **self._rule.posterior.arrays(),
                block_rows=self._rule.posterior.batch_means.rows,
                line_samples=self._line,
                line_delay=self._lags[0],
                line_poles=self._lags[1],
                line_cursor=self._line_cursor,
                asked=self._asked,
                asked_row=self._asked_row[: self._dim],
            )

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild from `state()`, or from the file that `numpy.savez` made of it."""
        saved = SavedState(_KIND, state, from_format_1)
        dim, low, high = saved.integer("dim"), saved.number("low"), saved.number("high")
        key, row = saved.integer("key"), saved.array("asked_row", np.float64, (dim,))
        saved.require(
            dim > 0 and key >= 0 and -math.inf < low < high < math.inf, "a setting is out of range"
        )
        estimator = cls.__new__(cls)
        intercept, inverted = bool(saved.integer("intercept")), bool(saved.integer("inverted"))
        estimator._set_up(dim, low, high, key, intercept, inverted)
        rule, block_rows = estimator._rule, saved.integer("block_rows")
        for name, array in rule.posterior.arrays().items():
            array[:] = saved.array(name, np.float64, array.shape)
            saved.require(np.isfinite(array), f"{name!r} is not finite")
        tallies = {name: saved.number(name) for name in rule.tallies}
        saved.require(np.isfinite([*tallies.values(), *row]), "a number is not finite")
        saved.require(
            tallies["rows"] <= tallies["answers"] < 2**53
            and 0 <= block_rows < 2**53
            and all(value >= 0 or name in _SIGNED for name, value in tallies.items())
            and all(tallies[name] > 0 for name in _POSITIVE),
            "a tally is out of range",
        )
        rule.tallies = tallies
        rule.posterior.batch_means.resume(block_rows)
        estimator._asked, estimator._asked_row[:dim] = bool(saved.integer("asked")), row
        delay, poles, cursor = map(saved.integer, ("line_delay", "line_poles", "line_cursor"))
        saved.require(delay >= 0 and 0 <= poles < dim, "the lags are out of range")
        estimator._line = saved.array("line_samples", np.float64, (2, -1))
        estimator._lags, estimator._line_cursor = (delay, poles), cursor
        return estimator
