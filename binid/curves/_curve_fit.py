"""A fitted response curve, and the questions that it answers."""

import dataclasses
import math
from typing import Any, ClassVar, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from binid._core.checks import as_count, as_floats, require
from binid._core.results import Estimate, Result
from binid._core.status import ERROR, SCALE, VALUE, Status
from binid._core.types import FloatArray, Floats, RealArray
from binid._core.workers import Workers, as_workers
from binid.curves.fit._channels import REPORTED
from binid.curves.fit._curves import PLACES, Curves, in_user_units, on_axis
from binid.curves.fit._scan import DETAILS

_COUNTS = ("thresholds", "ones", "trials")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CurveFit(Result):
    """P(1) = floor + (1 − floor − lapse) · F((threshold − location) / scale), per channel.

    Attributes
    ----------
    location, scale
        An isotonic curve has its median and half the distance from its 15.9% to its 84.1% point.
        With `log`, the location is in the thresholds' units and the scale in those of their ln.
    location_stderr, scale_stderr
        From the expected information, times the root of `dispersion`; NaN for an isotonic curve.
    floor, lapse
        As given or as fitted; 0 where the data call for none.
    gap_low, gap_high
        With `Status.SEPARATED`, the levels between which the curve jumps; otherwise NaN.
    log_likelihood
        Of the single bits at the levels that were fitted, so without binomial coefficients.
    dispersion
        The factor on binomial variances; 1 unless `p_value` < 0.15 or many hits were clipped, here
        or by the counter. A staircase's log of single bits needs `p_value` < 0.001.
    model, log
        As given.
    labels
        With `by`, each channel's label; otherwise None.
    thresholds, ones, trials
        The data, clipped and summed at rising levels, after `inverted`; (levels, *channels).
        `thresholds` and `trials` are (levels,) where the channels share them. A level without
        trials only fills the array.
    """

    _summary = ("model", "location", "scale", "status")
    _roles: ClassVar = {
        "location": VALUE,
        "scale": SCALE,
        "location_stderr": ERROR,
        "scale_stderr": ERROR,
    }
    _columns = (
        *_roles,
        "floor",
        "lapse",
        "gap_low",
        "gap_high",
        "p_value",
        "dispersion",
        "log_likelihood",
    )

    location: Floats
    scale: Floats
    location_stderr: Floats
    scale_stderr: Floats
    gap_low: Floats
    gap_high: Floats
    model: str
    floor: Floats
    lapse: Floats
    thresholds: FloatArray
    ones: RealArray
    trials: RealArray
    log_likelihood: Floats = math.nan
    dispersion: Floats = math.nan
    log: bool = False
    labels: Any = None
    # As `Curves` has them.
    _details: RealArray | None = None
    _guesses: FloatArray | None = None

    @property
    def p_value(self) -> Floats:
        """Of Pearson's test over the rise, or over all levels for a `Status.MISFIT`.

        It allows for no flaw in the model, so many trials make it small on good real channels. It
        is NaN for an isotonic curve, and where the counts are too few to test.
        """
        details = self._curves.details
        statistic, freedom = (details[name].astype(float) for name in ("statistic", "freedom"))
        tail = scipy.special.chdtrc(np.maximum(freedom, 1), statistic)
        tail = np.where(freedom > 0, tail, np.nan).reshape(self._shape)
        return tail if tail.ndim else tail.item()

    @property
    def cov(self) -> FloatArray:
        """The covariance of location and scale, (*channels, 2, 2)."""
        known = self._curves.details["correlation"].reshape(self._shape)
        errors = np.stack([self.location_stderr, self.scale_stderr], axis=-1)
        cov = errors[..., np.newaxis] * errors[..., np.newaxis, :]
        cov[..., 0, 1] *= known
        cov[..., 1, 0] *= known
        return np.asarray(cov)

    def to_dict(self) -> dict[str, RealArray]:
        """Columns for a `pandas.DataFrame`: a row for each channel, in C order."""
        return ({} if self.labels is None else {"label": np.ravel(self.labels)}) | super().to_dict()

    def quantile(
        self, q: ArrayLike, *, confidence: ArrayLike = 0.95, workers: Workers = 1
    ) -> Estimate:
        """The threshold at which P(1) = floor + q · (1 − floor − lapse).

        Its interval leaves equal tails of the posterior, and is infinite on a side where the data
        cannot exclude a flat curve. A curve without overlap has no scale, so it gives an interval
        but only the median's value.

        Parameters
        ----------
        q
            In (0, 1). It broadcasts against the channels: a scalar, one value for each, or a
            column of several for all.
        confidence
            The coverage of the interval; it broadcasts likewise.
        workers
            Threads, or an executor, to share the channels among. The results do not depend on it.
        """
        q, confidence = as_floats("q", q, 0, 1), as_floats("confidence", confidence, 0, 1)
        shape, questions = self._rows(q=q, confidence=(1 - confidence) / 2)
        found = self._curves.share_out(Curves.quantiles, as_workers(workers), *questions)
        if self.log:
            with np.errstate(over="ignore"):
                found[[0, 2, 3]] = np.exp(found[[0, 2, 3]])
                found[1] *= found[0]
        missing = Status.OUT_OF_RANGE if self.model == "isotonic" else Status.UNIDENTIFIED
        return self._estimate(shape, found, confidence, missing)

    def scale_interval(self, confidence: ArrayLike = 0.95, *, workers: Workers = 1) -> Estimate:
        """The scale, with an interval that leaves equal tails of the posterior.

        It starts at 0 where the data cannot exclude a step, and is infinite where they cannot
        exclude a flat curve. An isotonic curve has none.

        Parameters
        ----------
        confidence
            The coverage of the interval. It broadcasts against the channels.
        workers
            Threads, or an executor, to share the channels among. The results do not depend on it.
        """
        confidence = as_floats("confidence", confidence, 0, 1)
        shape, questions = self._rows(confidence=(1 - confidence) / 2)
        found = self._curves.share_out(Curves.scales, as_workers(workers), *questions)
        missing = Status.UNIDENTIFIED if self.model == "isotonic" else Status.SEPARATED
        return self._estimate(shape, found, confidence, missing)

    def probability(self, thresholds: ArrayLike) -> Floats:
        """The fitted P(1), with the axes of the channels last.

        It is NaN for a channel without a curve, inside the gap of a separated one, and beyond the
        outer levels of an isotonic one.

        Parameters
        ----------
        thresholds
            A scalar, (points,) for all channels, or (points, *channels).
        """
        given = as_floats("thresholds", thresholds, 0 if self.log else -math.inf, ends="[]")
        if given.ndim > 1 and given.shape[1:] != self._shape:
            raise ValueError(
                f"thresholds must be (points,), or have a column per channel; got {given.shape}"
            )
        shape = given.shape[:1] + self._shape
        levels = on_axis(given.reshape(-1, math.prod(given.shape[1:])), self.log)
        rates = self._curves.probabilities(levels)
        return rates.reshape(shape) if shape else rates.item()

    def channel(self, index: int | tuple[int, ...]) -> Self:
        """The fit of one channel of a scan.

        Parameters
        ----------
        index
            Its place among the channels: a tuple, or a number that counts them in C order.
        """
        shape = self._shape
        places, lengths = (
            (index, shape)
            if isinstance(index, tuple)
            else ((index,), (math.prod(shape) * bool(shape),))
        )
        require("index", len(places), len(places) == len(lengths), f"of length {len(shape)}")
        row = 0
        for given, length in zip(places, lengths, strict=True):
            place = as_count("index", given, -length)
            require("index", place, place < length, f"one of the {length} channels")
            row = row * length + place % length
        at: tuple[Any, ...] = np.unravel_index(row, shape)
        fields: dict[str, Any] = {}
        for name in (field.name for field in dataclasses.fields(self)):
            if not isinstance(value := getattr(self, name), np.ndarray):
                continue
            if name in _COUNTS:
                fields[name] = value[(slice(None), *at)].copy() if value.ndim > 1 else value
            else:
                fields[name] = value[..., row : row + 1].copy() if name[0] == "_" else value[at]
        causes = {flag: np.broadcast_to(x, shape)[at] for flag, x in (self._causes or {}).items()}
        return dataclasses.replace(self, **fields, _causes=causes)

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(self.ones.shape[1:])

    @property
    def _curves(self) -> Curves:
        channels = math.prod(self._shape)
        fields: dict[str, Any] = {name: np.ravel(getattr(self, name)) for name in REPORTED}
        # A released fit may have one floor for all channels, and lacks the later fields.
        fields |= {name: x.repeat(channels) for name, x in fields.items() if len(x) < channels}
        if self.log:
            fields["location_stderr"] = fields["location_stderr"] / fields["location"]
            fields |= {name: on_axis(fields[name], True) for name in PLACES}
        for name in _COUNTS:
            counts = getattr(self, name)
            shared = counts.ndim == 1 and name != "ones"
            fields[name] = counts if shared else counts.reshape(len(counts), channels)
        return Curves(
            self.model,
            self.log,
            **fields,
            status=np.asarray(self.status, np.int64).reshape(-1),
            details=np.zeros(channels, DETAILS) if self._details is None else self._details,
            guesses=self._guesses,
        )

    def _with(self, fields: dict[str, Any], causes: dict[Status, Any] | None = None) -> Self:
        """A copy with the `fields` of other `Curves` for the same counts."""
        flat = fields | (in_user_units(fields) if self.log else {})
        return dataclasses.replace(
            self,
            **{name: flat[name].reshape(self._shape) for name in (*REPORTED, "status")},
            _details=flat["details"],
            _guesses=flat["guesses"],
            _causes=causes,
        )

    def _rows(self, **arrays: FloatArray) -> tuple[tuple[int, ...], list[FloatArray]]:
        """The shape of an answer, and the arguments as (questions, channels)."""
        shape, channels = self._shape, math.prod(self._shape)
        for name, array in arrays.items():
            try:
                shape = np.broadcast_shapes(shape, array.shape)
            except ValueError:
                shape = (-1,)
            if (
                shape[len(shape) - len(self._shape) :] != self._shape and channels > 1
            ) or -1 in shape:
                raise ValueError(
                    f"{name} must broadcast against the channels, {self._shape}, as a column of "
                    f"several values does; got shape {array.shape}"
                )
        return shape, [np.broadcast_to(x, shape).reshape(-1, channels) for x in arrays.values()]

    def _estimate(
        self, shape: tuple[int, ...], found: FloatArray, confidence: FloatArray, missing: Status
    ) -> Estimate:
        """`missing` is the flag for a value that is NaN for no reason that the fit has."""
        (value, stderr, low, high), status = found, np.asarray(self.status, np.int64).reshape(-1)
        status = status | (np.isnan(value) & (status & VALUE.voided_by == 0)) * missing.value
        n = np.broadcast_to(np.ravel(self.trials.sum(axis=0, dtype=np.int64)), value.shape)
        return Estimate(
            value=value.reshape(shape),
            low=np.fmin(low, value).reshape(shape),
            high=np.fmax(high, value).reshape(shape),
            stderr=stderr.reshape(shape),
            n=n.reshape(shape),
            status=status.reshape(shape),
            confidence=confidence.copy(),
            _causes=self._causes,
        )
