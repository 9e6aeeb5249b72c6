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
from binid._core.types import BoolArray, FloatArray, Floats, RealArray
from binid._stats.links import LINKS
from binid.curves._isotonic import isotonic_intervals, isotonic_levels, isotonic_rates
from binid.curves._posterior import posterior_quantiles
from binid.curves._scan import DETAILS, Scan

_NO_CURVE = int(Status.REVERSED | Status.UNIDENTIFIED)
_COUNTS = ("thresholds", "ones", "trials")
# A dispersion is taken to have this many degrees of freedom at least. With fewer, Student's t would
# blow up the intervals of the short clean tables that are widened by chance.
_LEAST_FREEDOM = 3
# Of a posterior's rows, as a share of the scale: as fine as can be without rounding them together.
_FINEST_SPACING = 1e-9


def _ln(levels: Floats, log: bool) -> Floats:
    if not log:
        return levels
    with np.errstate(divide="ignore"):
        return np.log(levels)


def scan_of(
    thresholds: FloatArray,
    ones: RealArray,
    trials: RealArray,
    floor: Floats,
    lapse: Floats,
    model: str,
    log: bool,
) -> Scan:
    """Counts at rising levels, for compiled code. A logistic fit screens an isotonic one."""
    floors, lapses = np.asarray(floor).reshape(1, -1), np.asarray(lapse).reshape(1, -1)
    link = LINKS.get(model, LINKS["logistic"])
    return Scan(_ln(thresholds, log), ones, trials, floors, lapses, link)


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
        The factor on binomial variances; 1 unless `p_value` < 0.15 or many hits were clipped.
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
    # A row for each channel, in C order: its `DETAILS`; and, under a prior, its guess.
    _details: RealArray | None = None
    _guesses: FloatArray | None = None

    @property
    def p_value(self) -> Floats:
        """Of Pearson's test over the rise, or over all levels for a `Status.MISFIT`.

        It allows for no flaw in the model, so many trials make it small on good real channels. It
        is NaN for an isotonic curve, and where the counts are too few to test.
        """
        statistic, freedom = (
            self._records[name].astype(float) for name in ("statistic", "freedom")
        )
        tail = scipy.special.chdtrc(np.maximum(freedom, 1), statistic)
        tail = np.where(freedom > 0, tail, np.nan).reshape(self._shape)
        return tail if tail.ndim else tail.item()

    @property
    def cov(self) -> FloatArray:
        """The covariance of location and scale, (*channels, 2, 2)."""
        known = (
            math.nan if self._details is None else self._records["correlation"].reshape(self._shape)
        )
        errors = np.stack([self.location_stderr, self.scale_stderr], axis=-1)
        cov = errors[..., np.newaxis] * errors[..., np.newaxis, :]
        cov[..., 0, 1] *= known
        cov[..., 1, 0] *= known
        return np.asarray(cov)

    def to_dict(self) -> dict[str, RealArray]:
        """Columns for a `pandas.DataFrame`: a row for each channel, in C order."""
        return ({} if self.labels is None else {"label": np.ravel(self.labels)}) | super().to_dict()

    def quantile(self, q: ArrayLike, *, confidence: ArrayLike = 0.95) -> Estimate:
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
        """
        q, confidence = as_floats("q", q, 0, 1), as_floats("confidence", confidence, 0, 1)
        shape, (shares, risks) = self._rows(q=q, confidence=(1 - confidence) / 2)
        if self.model == "isotonic":
            value, stderr = self._isotonic_levels(shares), np.full(shares.shape, np.nan)
            ends = self._rising_ends(
                self._status & _NO_CURVE == 0, shares, -scipy.special.ndtri(risks)
            )
        else:
            value, stderr, ends = self._model_quantile(shares, risks)
        if self.log:
            with np.errstate(over="ignore"):
                value, ends = np.exp(value), np.exp(ends)
                stderr = stderr * value
        missing = Status.OUT_OF_RANGE if self.model == "isotonic" else Status.UNIDENTIFIED
        return self._estimate(shape, value, stderr, ends, confidence, missing)

    def scale_interval(self, confidence: ArrayLike = 0.95) -> Estimate:
        """The scale, with an interval that leaves equal tails of the posterior.

        It starts at 0 where the data cannot exclude a step, and is infinite where they cannot
        exclude a flat curve. An isotonic curve has none.

        Parameters
        ----------
        confidence
            The coverage of the interval. It broadcasts against the channels.
        """
        confidence = as_floats("confidence", confidence, 0, 1)
        shape, (risks,) = self._rows(confidence=(1 - confidence) / 2)
        unknown = np.full(risks.shape, np.nan)
        ends = np.array([unknown, unknown])
        if self.model != "isotonic":
            ends = self._posterior_ends(unknown, unknown, risks)
        ends = np.array([np.fmax(ends[0], 0), np.where(np.isnan(ends[1]), np.inf, ends[1])])
        value, stderr = (
            np.broadcast_to(np.ravel(x), risks.shape) for x in (self.scale, self.scale_stderr)
        )
        missing = Status.UNIDENTIFIED if self.model == "isotonic" else Status.SEPARATED
        return self._estimate(shape, value, stderr, ends, confidence, missing)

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
        shape, channels = given.shape[:1] + self._shape, len(self._status)
        given = given.reshape(-1, channels if given.ndim > 1 else 1)
        levels = _ln(given, self.log)
        if self.model == "isotonic":
            rates = isotonic_rates(self._scan(), np.broadcast_to(levels, (len(levels), channels)))
            rates = np.where(self._status & (_NO_CURVE | Status.STUCK), np.nan, rates)
        else:
            with np.errstate(over="ignore"):
                shares = LINKS[self.model].cdf((levels - self._centre) / np.ravel(self.scale))
            shares[given <= np.ravel(self.gap_low)] = 0
            shares[given >= np.ravel(self.gap_high)] = 1
            rates = self._rate(shares)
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
                fields[name] = value[row : row + 1].copy() if name[0] == "_" else value[at]
        causes = {flag: np.broadcast_to(x, shape)[at] for flag, x in (self._causes or {}).items()}
        return dataclasses.replace(self, **fields, _causes=causes)

    # Below, the channels are flat and levels are those of the curve: with `log`, their ln.

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(self.ones.shape[1:])

    @property
    def _status(self) -> RealArray:
        return np.asarray(self.status, np.int64).reshape(-1)

    @property
    def _records(self) -> RealArray:
        return np.zeros(len(self._status), DETAILS) if self._details is None else self._details

    @property
    def _centre(self) -> FloatArray:
        return np.ravel(_ln(self.location, self.log))

    @property
    def _centre_error(self) -> FloatArray:
        return np.ravel(self.location_stderr / self.location if self.log else self.location_stderr)

    def _rate(self, share: FloatArray) -> FloatArray:
        floor, lapse = np.ravel(self.floor), np.ravel(self.lapse)
        return np.asarray(floor + share * (1 - floor - lapse))

    def _scan(self, chosen: BoolArray | None = None) -> Scan:
        arrays = [self.thresholds, self.ones, self.trials, self.floor, self.lapse]
        if chosen is not None and not chosen.all():
            chosen = chosen.reshape(self._shape)
            arrays[:3] = (x[:, chosen] if x.ndim > 1 else x for x in arrays[:3])
            arrays[3:] = (x[chosen] if np.ndim(x) else x for x in arrays[3:])
        thresholds, ones, trials, floor, lapse = arrays
        return scan_of(thresholds, ones, trials, floor, lapse, self.model, self.log)

    def _rows(self, **arrays: FloatArray) -> tuple[tuple[int, ...], list[FloatArray]]:
        """The shape of an answer, and the arguments as (questions, channels)."""
        shape = self._shape
        for name, array in arrays.items():
            try:
                shape = np.broadcast_shapes(shape, array.shape)
            except ValueError:
                shape = (-1,)
            if (
                shape[len(shape) - len(self._shape) :] != self._shape and len(self._status) > 1
            ) or -1 in shape:
                raise ValueError(
                    f"{name} must broadcast against the channels; got shape {array.shape}"
                )
        channels = len(self._status)
        return shape, [np.broadcast_to(x, shape).reshape(-1, channels) for x in arrays.values()]

    def _estimate(
        self,
        shape: tuple[int, ...],
        value: FloatArray,
        stderr: FloatArray,
        ends: FloatArray,
        confidence: FloatArray,
        missing: Status,
    ) -> Estimate:
        """`missing` is the flag for a value that is NaN for no reason that the fit has."""
        status = (
            self._status | (np.isnan(value) & (self._status & VALUE.voided_by == 0)) * missing.value
        )
        n = np.broadcast_to(np.ravel(self.trials.sum(axis=0, dtype=np.int64)), value.shape)
        return Estimate(
            value=value.reshape(shape),
            low=np.fmin(ends[0], value).reshape(shape),
            high=np.fmax(ends[1], value).reshape(shape),
            stderr=stderr.reshape(shape),
            n=n.reshape(shape),
            status=status.reshape(shape),
            confidence=confidence.copy(),
            _causes=self._causes,
        )

    def _model_quantile(
        self, shares: FloatArray, risks: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        z = LINKS[self.model].quantile(shares)
        ends = self._posterior_ends(shares, z, risks)
        own, shared = self._centre_error, z * np.ravel(self.scale_stderr)
        correlation = math.nan if self._details is None else self._details["correlation"]
        along = np.where(z == 0, 0, correlation)
        stderr = np.hypot(own + along * shared, np.sqrt(1 - along**2) * shared)
        if self._guesses is not None:
            value = self._posterior(shares, z, np.zeros(z.shape), np.ones(z.shape))
            return value, stderr, np.where(np.isnan(ends), [[[-np.inf]], [[np.inf]]], ends)
        step = self._status & Status.SEPARATED != 0
        value = self._centre + np.where(step & (shares == 0.5), 0, z * np.ravel(self.scale))
        # Bits that never cross over still prove one side, by the exact test for bits that agree.
        one_sided = self._status & (Status.STUCK | Status.OUT_OF_RANGE) != 0
        one_sided &= ~self._records["left_out"].any(axis=1)
        proven = self._rising_ends(one_sided, shares, np.sqrt(-2 * np.log(risks)))
        return value, stderr, np.where(np.isnan(ends), proven, ends)

    def _posterior(
        self, shares: FloatArray, z: FloatArray, deviates: FloatArray, weights: FloatArray
    ) -> FloatArray:
        guesses = self._guesses
        if guesses is None:
            guesses = np.full((len(self._status), 9), np.nan)
            guesses[:, 0] = np.where(self._status & Status.MISFIT, np.nan, self._centre)
            guesses[:, 1], guesses[:, 2] = np.ravel(self.scale), self._centre_error
            guesses[:, 3], guesses[:, 4] = np.ravel(self.scale_stderr), self._records["correlation"]
        return posterior_quantiles(
            self._scan(), guesses, self._records, shares, z, deviates, weights
        )

    def _posterior_ends(self, shares: FloatArray, z: FloatArray, risks: FloatArray) -> FloatArray:
        """(2, questions, channels), NaN where there is no posterior."""
        deviates, weights = scipy.special.ndtri(risks), np.ones(risks.shape)
        # Flattening the likelihood this much gives the interval of Student's t.
        dispersion = np.broadcast_to(np.ravel(self.dispersion), self._status.shape)
        wide = dispersion > 1
        freedom = np.maximum(self._records["freedom"][wide], _LEAST_FREEDOM, dtype=float)
        stretch = scipy.special.stdtrit(freedom, risks[:, wide]) / deviates[:, wide]
        weights[:, wide] = 1 / dispersion[wide] / np.fmax(stretch, 1) ** 2
        if self._guesses is None:
            weights /= 1 + self._scarcity()
        shares, z, deviates, weights = (
            np.repeat(x, 2, axis=0) for x in (shares, z, deviates, weights)
        )
        deviates[1::2] *= -1
        ends = self._posterior(shares, z, deviates, weights)
        return np.array([ends[::2], ends[1::2]])

    def _scarcity(self) -> FloatArray:
        """About one over the trials on the rise, and 0 for a step.

        Intervals from 30 evenly spaced trials cover 93% unless they are lengthened by as much.
        """
        rise = (self._rate(np.ones(1)) - self._rate(np.zeros(1))) / LINKS[self.model].deviation
        share = (self._centre_error / np.ravel(self.scale) * rise) ** 2
        share *= (1 - self._records["correlation"] ** 2) * 2 / np.pi
        return np.where(np.isnan(share), 0, share)

    def _rising_ends(
        self, chosen: BoolArray, shares: FloatArray, criticals: FloatArray
    ) -> FloatArray:
        """(2, questions, channels): intervals that assume only a rise, for the chosen channels."""
        ends = np.empty((2, *shares.shape))
        ends[0], ends[1] = -np.inf, np.inf
        if chosen.any():
            scan, rates = self._scan(chosen), self._rate(shares)
            for row, (rate, critical) in enumerate(zip(rates, criticals, strict=True)):
                ends[:, row, chosen] = isotonic_intervals(scan, rate[chosen], critical[chosen]).T
        return ends

    def _isotonic_levels(self, shares: FloatArray) -> FloatArray:
        rates = np.broadcast_to(self._rate(shares), (len(shares), len(self._status)))
        levels = isotonic_levels(self._scan(), rates)
        # Shrinking the rates may move the curve out of a gap that the bits themselves leave.
        low, high = (np.ravel(_ln(end, self.log)) for end in (self.gap_low, self.gap_high))
        levels = np.where(levels < low, low, np.where(levels > high, high, levels))
        return np.where(self._status & (_NO_CURVE | Status.STUCK), np.nan, levels)

    def _with(self, *, centre: FloatArray, error: FloatArray, **flat: Any) -> Self:
        """A copy with other numbers, given for flat channels."""
        location = np.exp(centre) if self.log else centre
        flat |= {"location": location, "location_stderr": error * location if self.log else error}
        shaped = {name: x if name[0] == "_" else x.reshape(self._shape) for name, x in flat.items()}
        return dataclasses.replace(self, **shaped)

    def _made_isotonic(self) -> Self:
        lower, centre, upper = self._isotonic_levels(LINKS["normal"].cdf([[-1.0], [0.0], [1.0]]))
        status = self._status & ~int(Status.OUT_OF_RANGE)
        status[np.isnan(centre) & (status & VALUE.voided_by == 0)] |= Status.OUT_OF_RANGE
        return self._with(
            centre=centre, error=centre * np.nan, scale=upper / 2 - lower / 2, status=status
        )

    def _under_prior(self, guesses: FloatArray, status: RealArray) -> Self:
        """The same counts read through a prior, which gives an answer even without overlap.

        Estimates become the posterior's medians, and errors half its central 68%. `guesses` is as
        `posterior_quantiles` has it, with both ranges. `status` takes the place of the fit's.
        """
        # The medians and 68% ends of the location, the scale and their sum.
        z = np.repeat([0, np.nan, 1], 3)[:, np.newaxis] + np.zeros(len(guesses))
        deviates = np.tile([-1.0, 0, 1], 3)[:, np.newaxis] + np.zeros(len(guesses))
        under = dataclasses.replace(self, _guesses=guesses)
        found = under._posterior(z, z, deviates, np.ones(z.shape))
        (centre, scale, _), (own, shared, both) = found[1::3], (found[2::3] - found[::3]) / 2
        details = self._records.copy()
        # A scale that is pressed to its bound has no error, but the next grid needs a spacing.
        spacing = np.maximum(shared, _FINEST_SPACING * scale)
        correlation = ((both / own) ** 2 - 1 - (shared / own) ** 2) * own / spacing / 2
        details["correlation"] = np.where(shared < spacing, 0, np.clip(correlation, -1, 1))
        guesses = np.column_stack(
            [centre, scale, own, spacing, details["correlation"], guesses[:, 5:]]
        )
        return self._with(
            centre=centre,
            error=own,
            scale=scale,
            scale_stderr=shared,
            status=status,
            _details=details,
            _guesses=guesses,
            gap_low=centre * np.nan,
            gap_high=centre * np.nan,
        )
