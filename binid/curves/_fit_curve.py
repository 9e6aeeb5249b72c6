"""Response curves: the probability of a one as the threshold rises."""

import dataclasses
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import scipy
from numpy.typing import ArrayLike

from binid._core.channels import per_channel
from binid._core.checks import as_choice, as_count, as_flag, as_floats, require
from binid._core.results import Estimate, Result
from binid._core.status import Status
from binid._core.types import FloatArray, Floats, RealArray
from binid._stats.links import LINKS
from binid.curves._counts import pool_counts
from binid.curves._isotonic import isotonic_intervals, isotonic_levels, isotonic_rates
from binid.curves._maximum import fit_channels
from binid.curves._profile import profile_intervals
from binid.curves._scan import Scan

_REPORTED = ("location", "scale", "location_stderr", "scale_stderr", "gap_low", "gap_high")
_NO_CURVE = int(Status.REVERSED | Status.UNIDENTIFIED)
_NO_VALUE = int(_NO_CURVE | Status.STUCK | Status.OUT_OF_RANGE)
_STEP = int(Status.STUCK | Status.SEPARATED)

# The value, its interval and its standard error.
_Quantile: TypeAlias = tuple[FloatArray, FloatArray, FloatArray, FloatArray]


def _as_option(name: str, value: ArrayLike, ones: RealArray) -> FloatArray:
    """A probability, for all channels or for each."""
    channels = ones.shape[1] if ones.ndim == 2 else 1
    return per_channel(name, as_floats(name, value, 0, 1, "[)"), channels).copy()


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CurveFit(Result):
    """P(1) = floor + (1 − floor − lapse) · F((threshold − location) / scale), per channel.

    Attributes
    ----------
    location, scale
        An isotonic curve has its median and half the distance from its 15.9% to its 84.1% point.
    location_stderr, scale_stderr
        From the expected information; NaN for an isotonic curve.
    gap_low, gap_high
        With `Status.SEPARATED`, the levels between which the curve jumps; otherwise NaN.
    model, floor, lapse
        As given.
    thresholds, ones, trials
        The data, summed at rising levels, after `inverted`. `thresholds` and `trials` are
        (levels,) where the channels share them. A level without trials only fills the array.
    """

    _summary = ("model", "location", "scale", "status")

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

    def quantile(self, q: ArrayLike, *, confidence: ArrayLike = 0.95) -> Estimate:
        """The threshold at which P(1) = floor + q · (1 − floor − lapse).

        Its interval spans the thresholds that a likelihood-ratio test, corrected for few trials,
        does not reject. It is infinite on a side where the data cannot exclude a flat curve. A
        curve without overlap has no scale, so the normal and logistic models give an interval but
        only the median's value.

        Parameters
        ----------
        q
            In (0, 1). It broadcasts against the channels: a scalar, one value for each, or a
            column of several for all.
        confidence
            The coverage of the interval; it broadcasts likewise.
        """
        q, confidence = as_floats("q", q, 0, 1), as_floats("confidence", confidence, 0, 1)
        shape = self.ones.shape[1:]
        for name, array in (("q", q), ("confidence", confidence)):
            try:
                shape = np.broadcast_shapes(shape, array.shape)
            except ValueError:
                raise ValueError(
                    f"{name} must broadcast against {shape}; got shape {array.shape}"
                ) from None
        scan = self._scan()
        shares, risks = (
            np.broadcast_to(array, shape).reshape(-1, scan.channels)
            for array in (q, (1 - confidence) / 2)
        )
        value, low, high, stderr = answers = np.empty((4, *shares.shape))
        isotonic = self.model == "isotonic"
        answer = self._isotonic_quantile if isotonic else self._profile_quantile
        for row in range(len(shares)):
            answers[:, row] = answer(scan, shares[row], risks[row])
        reason = Status.OUT_OF_RANGE if isotonic else Status.UNIDENTIFIED
        unexplained = np.isnan(value) & (self.status & _NO_VALUE == 0)
        status = np.int64(self.status) | unexplained * reason.value
        n = np.broadcast_to(self.trials.sum(axis=0, dtype=np.int64), value.shape)
        fields = {"value": value, "low": low, "high": high, "stderr": stderr, "n": n}
        return Estimate(**_shaped(shape, status=status, **fields), confidence=confidence.copy())

    def _profile_quantile(self, scan: Scan, q: FloatArray, risk: FloatArray) -> _Quantile:
        z = LINKS[self.model].quantile(q)
        value = self.location + np.where(z == 0, 0, z * self.scale)
        scale = np.where(self.status & _STEP, 0, self.scale)
        criticals = -scipy.special.ndtri(risk), np.sqrt(-2 * np.log(risk))
        questions = np.column_stack([value, scale, z, self._rate(q), *criticals])
        low, high, stderr = profile_intervals(scan, questions).T
        return value, low, high, stderr

    def _isotonic_quantile(self, scan: Scan, q: FloatArray, risk: FloatArray) -> _Quantile:
        value = self._isotonic_levels(q[np.newaxis])[0]
        low, high = isotonic_intervals(scan, self._rate(q), -scipy.special.ndtri(risk)).T
        low = np.where(self.status & _NO_CURVE, -np.inf, np.fmin(low, value))
        high = np.where(self.status & _NO_CURVE, np.inf, np.fmax(high, value))
        return value, low, high, np.full(scan.channels, np.nan)

    def probability(self, thresholds: ArrayLike) -> Floats:
        """The fitted P(1), with an axis of channels last if the fit has one.

        It is NaN for a channel without a curve, inside the gap of a separated one, and beyond the
        outer levels of an isotonic one.

        Parameters
        ----------
        thresholds
            A scalar, (points,) for all channels, or (points, channels).
        """
        levels = as_floats("thresholds", thresholds, ends="[]")
        scan = self._scan()
        if levels.ndim > 1 and levels.shape[1:] != self.ones.shape[1:]:
            raise ValueError(
                f"thresholds must be (points,), or have a column per channel; got {levels.shape}"
            )
        shape = levels.shape[:1] + self.ones.shape[1:]
        levels = levels.reshape(-1, 1) if levels.ndim < 2 else levels
        if self.model == "isotonic":
            rates = isotonic_rates(scan, np.broadcast_to(levels, (len(levels), scan.channels)))
            rates = np.where(self.status & (_NO_CURVE | Status.STUCK), np.nan, rates)
        else:
            with np.errstate(over="ignore"):
                shares = LINKS[self.model].cdf((levels - self.location) / self.scale)
            shares[levels <= self.gap_low] = 0
            shares[levels >= self.gap_high] = 1
            rates = self._rate(shares)
        return rates.reshape(shape) if shape else rates.item()

    def channel(self, index: int) -> Self:
        """The fit of one channel of a scan.

        Parameters
        ----------
        index
            Its column in `ones`.
        """
        channels = self.ones.shape[1] if self.ones.ndim == 2 else 0
        index = as_count("index", index, -channels)
        require("index", index, index < channels, f"one of the {channels} channels")
        fields = {
            name: value[..., index].copy()
            for name, value in vars(self).items()
            if name != "reason"
            and np.ndim(value) == (2 if name in ("thresholds", "ones", "trials") else 1)
        }
        return dataclasses.replace(self, **fields)

    def _rate(self, share: FloatArray) -> FloatArray:
        return np.asarray(self.floor + share * (1 - self.floor - self.lapse))

    def _scan(self) -> Scan:
        return _scan(self.thresholds, self.ones, self.trials, self.floor, self.lapse, self.model)

    def _isotonic_levels(self, q: FloatArray) -> FloatArray:
        scan = self._scan()
        levels = isotonic_levels(scan, np.broadcast_to(self._rate(q), (len(q), scan.channels)))
        # Shrinking the rates may move the curve out of a gap that the bits themselves leave.
        levels = np.where(levels < self.gap_low, self.gap_low, levels)
        levels = np.where(levels > self.gap_high, self.gap_high, levels)
        return np.where(self.status & (_NO_CURVE | Status.STUCK), np.nan, levels)

    def _made_isotonic(self) -> Self:
        shares = scipy.special.ndtr(np.arange(-1.0, 2.0))
        lower, location, upper = self._isotonic_levels(shares[:, np.newaxis])
        status = np.array(self.status, np.int64, ndmin=1)
        status &= ~int(Status.OUT_OF_RANGE | Status.UNFINISHED)
        status[np.isnan(location) & (status & (_NO_CURVE | Status.STUCK) == 0)] |= (
            Status.OUT_OF_RANGE
        )
        fields = _shaped(
            self.ones.shape[1:],
            status=status,
            location=location,
            scale=np.where(status == 0, upper / 2 - lower / 2, np.nan),
            location_stderr=np.full_like(location, np.nan),
            scale_stderr=np.full_like(location, np.nan),
        )
        return dataclasses.replace(self, **fields)


def _shaped(shape: tuple[int, ...], **fields: RealArray) -> dict[str, Any]:
    return {name: values.reshape(shape) for name, values in fields.items()}


def _scan(
    levels: FloatArray, ones: RealArray, trials: RealArray, floor: Floats, lapse: Floats, model: str
) -> Scan:
    # The logistic fit also screens the channels of an isotonic one.
    floors, lapses = np.array(floor, ndmin=2), np.array(lapse, ndmin=2)
    return Scan(levels, ones, trials, floors, lapses, LINKS.get(model, LINKS["logistic"]))


def fit_curve(
    thresholds: ArrayLike,
    ones: ArrayLike,
    trials: ArrayLike = 1,
    *,
    model: Literal["normal", "logistic", "isotonic"] = "normal",
    floor: ArrayLike = 0.0,
    lapse: ArrayLike = 0.0,
    inverted: bool = False,
) -> CurveFit:
    """Fit a response curve to each channel of a trial log or of k-of-n counts.

    The normal and logistic models are fitted by maximum likelihood, until Newton's step is below
    2e-7 of the scale. A channel without a curve gets a `Status` and NaN, and disturbs no other.

    Parameters
    ----------
    thresholds
        (points,) or (points, channels), in any order; levels may repeat.
    ones
        The bits, or the counts of ones: (points,) or (points, channels). A point that is masked
        here, in `thresholds` or in `trials` is left out.
    trials
        The trials behind each count: a scalar, (points,), (1, channels) or (points, channels).
    model
        The shape of F. "isotonic" is centred isotonic regression, which assumes only that the
        curve rises.
    floor, lapse
        The known probabilities of a one far below the location (0.5 in a two-choice task) and of
        a zero far above it, both after `inverted`; scalars or one value per channel.
    inverted
        Whether `ones` counts signals above the threshold, so that it falls as that rises.

    Examples
    --------
    >>> fit = fit_curve([1, 2, 3, 4], [1, 6, 14, 19], 20)
    >>> round(fit.location, 3), round(fit.quantile(0.9).value, 1)
    (2.5, 3.7)
    """
    as_choice("model", model, ("normal", "logistic", "isotonic"))
    levels, ones, trials = pool_counts(thresholds, ones, trials, as_flag("inverted", inverted))
    floor, lapse = _as_option("floor", floor, ones), _as_option("lapse", lapse, ones)
    require("floor + lapse", floor + lapse, floor + lapse < 1, "below 1")
    status, reports = fit_channels(
        _scan(levels, ones, trials, floor, lapse, model), model == "isotonic"
    )
    fit = CurveFit(
        **_shaped(ones.shape[1:], status=status, **dict(zip(_REPORTED, reports.T, strict=True))),
        model=model,
        floor=floor,
        lapse=lapse,
        thresholds=levels,
        ones=ones,
        trials=trials,
    )
    return fit._made_isotonic() if model == "isotonic" else fit
