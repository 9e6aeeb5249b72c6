"""Regression through one comparator whose threshold follows the prediction."""

import itertools
import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from binid._core.channels import as_bounds
from binid._core.checks import as_bits, as_count, as_flag, as_float, as_real_within, as_signal
from binid._core.driver import Driven
from binid._core.memory import require_room
from binid._core.seeds import Seed, draw_key
from binid._core.state import SavedState, State, pack_state
from binid._core.status import VALUE, Status
from binid._core.types import FloatArray
from binid.linear._inputs import RegressorsLike, as_regressors, require_aligned
from binid.linear._lagged import Lagged, Lags
from binid.linear._regressors import Regressors
from binid.sensors._sensor import AnySensor, as_source
from binid.sensors._source import Source
from binid.systems._system_estimate import SystemEstimate
from binid.systems.online._findings import conclude
from binid.systems.online._format1 import from_format_1
from binid.systems.online._loop import GivenBits, RegressionLoop
from binid.systems.online._misfit import Model, check_model
from binid.systems.online._rule import Rule

_KIND = "SelfTuningRegression"
# The other tallies are sums of squares or counts, which cannot be negative.
_SIGNED = {
    "scale_score",
    "followed",
    "ends_followed",
    "excess",
    "recent_power",
    "usual_power",
}
# Those that the loops take as integers.
_COUNTS = "answers", "used", "streak"
_POSITIVE = "scale", "assumed_scale", "precision", "usual_loudness"
# In seconds, at the slowest rate of rows.
_LONGEST_CHUNK = 0.1
_CONFIDENCE = 0.95
# Degrees of freedom times the variance of ln(scale). It is ½ for a sample's deviation, but here too
# small a scale also slows the weights. Fewer degrees widen the intervals of short runs.
_FREEDOM, _LEAST_FREEDOM = 1 / 3, 4
_FINEST_SCALE = 1e-14
_CAUSES = {
    Status.OUT_OF_RANGE: (
        "the signal or its noise lies beyond the bounds: widen them, or if the thresholds were "
        "given, try inverted=True"
    ),
    Status.PARTIAL: "many thresholds were clipped, so errors may be too small: widen the bounds",
    Status.UNSTEADY: "the weights have moved, or the noise is too slow to average: try drift=True",
}


class _Settings(NamedTuple):
    dim: int
    low: float
    high: float
    key: int
    known_scale: float
    intercept: bool
    inverted: bool
    drift: bool


class SelfTuningRegression(RegressionLoop, Driven):
    """Finds the weights in `bit = 1[x·coef + noise <= threshold]`, choosing each threshold.

    The threshold follows the prediction. The noise needs a median of zero and a density there;
    its shape and size, and the units of x, need not be known, and there is no gain to tune.

    Parameters
    ----------
    dim
        The number of weights. Time per sample and memory grow as its square.
    bounds
        The comparator's range (low, high). Samples predicted to lie outside it are left out, so
        clipping adds no bias.
    drift
        Whether the weights may wander, ramp or jump. The result is then of the current ones. The
        pace of the drift is learnt.
    scale
        The noise's standard deviation, if it is known. A fixed threshold needs it.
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
        drift: bool = False,
        scale: float | None = None,
        intercept: bool = False,
        inverted: bool = False,
        rng: Seed = None,
    ) -> None:
        low, high = as_bounds(bounds, None)
        settings = _Settings(
            dim=as_count("dim", dim, 1),
            low=float(low),
            high=float(high),
            key=draw_key(rng, "regression"),
            known_scale=0.0 if scale is None else as_float("scale", scale, 0),
            intercept=as_flag("intercept", intercept),
            inverted=as_flag("inverted", inverted),
            drift=as_flag("drift", drift),
        )
        width = settings.high - settings.low
        if scale is not None and not _FINEST_SCALE * width <= settings.known_scale <= width:
            raise ValueError(
                f"scale must be from {_FINEST_SCALE:g} to 1 times the width of the bounds; "
                f"got {scale!r}"
            )
        self._set_up(settings)

    def _set_up(self, settings: _Settings) -> None:
        dim, intercept = settings.dim, settings.intercept
        require_room(f"dim={dim}", 200.0 * dim * dim, "use fewer weights")
        self._bind(Rule(dim + intercept, *settings[1:]), intercept)
        self._settings, self._dim, self._intercept = settings, dim, intercept
        self._lags: tuple[Lags, Lags, int] = dim, 0, 0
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
        return self._take(self._rows(X), as_source(sensor, None), follows, progress)

    def update(
        self,
        X: RegressorsLike,
        threshold: ArrayLike,
        bits: ArrayLike,
        *,
        follows: bool = False,
        progress: bool = False,
    ) -> SystemEstimate:
        """Learn from bits at thresholds that somebody else chose, and return the result so far.

        From then on the noise is taken to be normal, and the status says if the bits refute that.

        Parameters
        ----------
        X, progress
            As for `run`.
        threshold
            The level that each sample was compared with, or one for all.
        bits
            1 where the sample was at or below its threshold. A masked bit is no answer.
        follows
            Whether this `Lagged` goes on where the last one stopped.
        """
        rows = self._rows(X)
        require_aligned(X, threshold=threshold, bits=bits)
        levels = as_real_within("threshold", threshold)
        if levels.ndim:
            levels = as_signal("threshold", levels, rows.samples)
        answers = as_signal("bits", as_bits("bits", bits), rows.samples)
        return self._take(rows, GivenBits(levels, answers), as_flag("follows", follows), progress)

    def _rows(self, X: RegressorsLike) -> Regressors:
        if isinstance(X, Lagged):  # even one too short for a row, which the next may complete
            rows = Regressors(X.u, self._intercept, X.taps, X.delay, X.output, X.poles)
        else:
            rows = as_regressors(X, self._intercept)
        if (columns := rows.dim - rows.intercept) != self._dim:
            raise ValueError(f"X must have dim={self._dim} columns; got {columns}")
        return rows

    def _take(
        self, X: Regressors, source: Source, follows: bool | None, progress: bool
    ) -> SystemEstimate:
        # A row taken singly costs several times as much as one in a batch, and may come any time.
        most = 1 + int(_LONGEST_CHUNK / self._step_seconds)
        lags = (X.input_taps, X.delay, X.poles) if X.taps else (self._dim, 0, 0)
        fits = X.taps > 0 and lags == self._lags
        with self, source:
            source._require_steps(X.samples)
            if follows is None:
                follows = 0 < source.cursor == self._line_cursor
            elif as_flag("follows", follows) and self._reader.line.size and not fits:
                rule = "taps={}, delay={} and poles={}, as the last one was".format(*self._lags)
                raise ValueError(f"with follows=True, X must be Lagged with {rule}")
            if not (follows and fits):
                self._reader.line, self._lags = np.empty((np.size(lags[0]) + 1, 0)), lags
            self._reader.feed(X)
            self._asked = False
            try:
                self._drive(source, X.samples, 1, progress, lambda steps: min(steps, most))
            finally:
                self._reader.feed(None)
            return self._result()

    def result(self) -> SystemEstimate:
        """The weights so far, with standard errors and intervals that all hold with 95%.

        The intervals rest on the model and on large-sample theory; they are no proof.
        """
        with self:
            return self._result()

    def _result(self) -> SystemEstimate:
        dim, intercept, tallies = self._dim, self._intercept, self._rule.tallies
        origin = self._reader.origin if intercept else None
        status, coef, stderr, cov, settling, doubt = conclude(self._rule, origin)
        (taps, delay, poles), causes = self._lags, {}
        if not status & VALUE.voided_by:
            model = Model(
                dim=len(coef),
                delayed=_delayed_columns(taps, delay),
                drift=self._settings.drift,
                settling=settling,
                given=bool(tallies["given"]),
                scaled=self._settings.known_scale > 0,
            )
            causes = check_model(self._rule.checks, model)
        for flag in causes:
            status |= flag
        margin = _reach(dim, doubt) * stderr[:dim]
        known = not status & VALUE.voided_by
        return SystemEstimate(
            coef=coef[:dim],
            stderr=stderr[:dim],
            cov=cov[:dim, :dim],
            low=coef[:dim] - margin if known else np.full(dim, -math.inf),
            high=coef[:dim] + margin if known else np.full(dim, math.inf),
            confidence=_CONFIDENCE,
            fitted_intercept=intercept,
            intercept=coef.item(-1) if intercept else 0.0,
            intercept_stderr=stderr.item(-1) if intercept else 0.0,
            taps=taps,
            delay=delay,
            poles=poles,
            n=int(tallies["answers"]),
            status=status,
            _causes=_CAUSES | causes,
        )

    def _arrays(self) -> dict[str, FloatArray]:
        """Views of the state that release 0.1 lacked. The bank's counts only while it is in use."""
        checks = self._rule.checks
        arrays = {
            "origin": self._reader.origin,
            "checks": checks.blocks.sums,
            "last_row": checks.previous,
        }
        return arrays | (self._rule.bank.arrays() if self._rule.tallies["banked"] else {})

    def state(self) -> State:
        """Everything needed to go on, as a flat dict fit for `numpy.savez`."""
        with self:
            return pack_state(
                _KIND,
                **self._settings._asdict(),
                **self._rule.tallies,
                **self._rule.posterior.arrays(),
                **self._arrays(),
                block_rows=self._rule.posterior.batch_means.rows,
                checked_rows=self._rule.checks.blocks.rows,
                line_samples=self._reader.line,
                line_taps=np.ravel(self._lags[0]),
                line_delay=np.ravel(self._lags[1]),
                line_poles=self._lags[2],
                line_cursor=self._line_cursor,
                asked=self._asked,
                asked_row=self._reader.asked[: self._dim],
            )

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild from `state()`, or from the file that `numpy.savez` made of it."""
        saved = SavedState(_KIND, state, from_format_1)
        dim, key, *flags = map(saved.integer, ("dim", "key", "intercept", "inverted", "drift"))
        low, high, scale = map(saved.number, ("low", "high", "known_scale"))
        row = saved.array("asked_row", np.float64, (dim,))
        saved.require(
            dim > 0 and key >= 0 and -math.inf < low < high < math.inf and 0 <= scale < math.inf,
            "a setting is out of range",
        )
        estimator = cls.__new__(cls)
        estimator._set_up(_Settings(dim, low, high, key, scale, *map(bool, flags)))
        estimator._restore_rule(saved)
        saved.require(np.isfinite(row), "'asked_row' is not finite")
        estimator._asked, estimator._reader.asked[:dim] = bool(saved.integer("asked")), row
        estimator._restore_line(saved)
        return estimator

    def _restore_rule(self, saved: SavedState) -> None:
        rule = self._rule
        for name, array in rule.posterior.arrays().items():
            array[:] = saved.array(name, np.float64, array.shape)
            saved.require(np.isfinite(array), f"{name!r} is not finite")
        tallies = {
            name: saved.integer(name) if type(blank) is int else saved.number(name)
            for name, blank in rule.tallies.items()
        }
        batched, checked = saved.integer("block_rows"), saved.integer("checked_rows", 0)
        counts = batched, checked, saved.number("bank_rows", 0), *(tallies[n] for n in _COUNTS)
        saved.require(
            all(map(math.isfinite, tallies.values()))
            and tallies["rows"] <= tallies["answers"]
            and all(0 <= count < 2**53 for count in counts)
            and all(value >= 0 or name in _SIGNED for name, value in tallies.items())
            and all(tallies[name] > 0 for name in _POSITIVE),
            "a tally is out of range",
        )
        rule.tallies = tallies
        rule.posterior.batch_means.resume(batched)
        rule.checks.blocks.resume(checked)
        for name, array in self._arrays().items():
            if name in saved:
                array[...] = saved.array(name, np.float64, array.shape)

    def _restore_line(self, saved: SavedState) -> None:
        taps = saved.array("line_taps", np.int64, (-1,)).tolist()
        delay = saved.array("line_delay", np.int64, (len(taps),)).tolist()
        poles, self._line_cursor = saved.integer("line_poles"), saved.integer("line_cursor")
        fits = taps and min(*delay, poles, min(taps) - 1) >= 0 and sum(taps) + poles == self._dim
        saved.require(bool(fits), "the lags are out of range")
        self._reader.line = saved.array("line_samples", np.float64, (len(taps) + 1, -1))
        self._lags = (tuple(taps), tuple(delay), poles) if taps[1:] else (taps[0], delay[0], poles)


def _reach(dim: int, doubt: float) -> float:
    """The standard errors within which all weights lie, given the variance of ln(scale).

    It is Wallace's approximation of Student's quantile, at Bonferroni's share of the risk.
    """
    normal = NormalDist().inv_cdf((1 - _CONFIDENCE) / 2 / dim)
    freedom = max(_FREEDOM / (doubt + 1e-9), _LEAST_FREEDOM)
    return math.sqrt(freedom * math.expm1(normal**2 / (freedom - 0.5)))


def _delayed_columns(taps: Lags, delay: Lags) -> list[int]:
    """The first column of each input that has a delay."""
    if not isinstance(taps, tuple) or not isinstance(delay, tuple):
        return [0] if delay else []
    return list(itertools.compress(itertools.accumulate(taps, initial=0), delay))
