"""Fitted curves with flat channels, and their quantiles and intervals."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from binid._core.ranges import blocks
from binid._core.status import VALUE, Status
from binid._core.types import BoolArray, FloatArray, Floats, IntArray, RealArray
from binid._core.workers import Workers, map_tasks
from binid._stats.links import LINKS
from binid.curves.fit._isotonic import isotonic_intervals, isotonic_levels, isotonic_rates
from binid.curves.fit._posterior import posterior_quantiles
from binid.curves.fit._scan import Scan

# The fields that are places along the axis.
PLACES = "location", "gap_low", "gap_high"
_NO_RISE = int(Status.REVERSED | Status.UNIDENTIFIED)
_NO_CURVE = _NO_RISE | int(Status.STUCK)
# A dispersion is taken to have this many degrees of freedom at least. With fewer, Student's t would
# blow up the intervals of the short clean tables that are widened by chance.
_LEAST_FREEDOM = 3
# Of a posterior's rows, as a share of the scale: as fine as can be without rounding them together.
_FINEST_SPACING = 1e-9
# A task answers for so many counts, and a channel costs as much as so many more: some 10 ms in all.
_TASK_COUNTS, _CHANNEL_COUNTS = 2**17, 50


def on_axis(levels: Floats, log: bool) -> Floats:
    """Thresholds along the axis of the curve: with `log`, their ln."""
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
    return Scan(on_axis(thresholds, log), ones, trials, floors, lapses, link)


class Curves(NamedTuple):
    """The fields of a `CurveFit` along the curve's axis, with the channels on one last axis.

    Questions and answers are (questions, channels). `thresholds` stay in the user's units; they
    and `trials` have no channels if all share them.
    """

    model: str
    log: bool
    thresholds: FloatArray
    ones: RealArray
    trials: RealArray
    location: FloatArray
    scale: FloatArray
    location_stderr: FloatArray
    scale_stderr: FloatArray
    gap_low: FloatArray
    gap_high: FloatArray
    floor: FloatArray
    lapse: FloatArray
    log_likelihood: FloatArray
    dispersion: FloatArray
    status: IntArray
    details: RealArray
    # Under a prior, as `posterior_quantiles` has them.
    guesses: FloatArray | None = None

    def take(self, channels: slice | BoolArray) -> Self:
        """Some of the channels."""
        shared = [name for name in ("thresholds", "trials") if getattr(self, name).ndim == 1]
        taken: dict[str, Any] = {
            name: x[..., channels]
            for name, x in self._asdict().items()
            if isinstance(x, np.ndarray) and name not in shared
        }
        return self._replace(**taken)

    def share_out(
        self, method: Callable[..., FloatArray], workers: Workers, *questions: FloatArray
    ) -> FloatArray:
        """`method` of blocks of the channels and of their `questions`, joined again."""
        size = _TASK_COUNTS // (_CHANNEL_COUNTS + len(self.ones)) // max(len(questions[0]), 1)
        if len(self.status) <= size:
            return method(self, *questions)
        parts = (slice(*ends) for ends in blocks(0, len(self.status), size))
        tasks = [(self.take(part), *(x[:, part] for x in questions)) for part in parts]
        return np.concatenate(map_tasks(method, tasks, workers), axis=-1)

    def probabilities(self, levels: FloatArray) -> FloatArray:
        """P(1) at `levels`, which may have one column for all channels."""
        if self.model == "isotonic":
            levels = np.broadcast_to(levels, (len(levels), len(self.status)))
            return np.where(self.status & _NO_CURVE, np.nan, isotonic_rates(self._scan(), levels))
        with np.errstate(over="ignore"):
            shares = LINKS[self.model].cdf((levels - self.location) / self.scale)
        shares[levels <= self.gap_low] = 0
        shares[levels >= self.gap_high] = 1
        return self._rate(shares)

    def quantiles(self, shares: FloatArray, risks: FloatArray) -> FloatArray:
        """Where F reaches `shares`: the value, its error, and ends that each miss with `risks`."""
        if self.model == "isotonic":
            ends = self._rising_ends(
                self.status & _NO_RISE == 0, shares, -scipy.special.ndtri(risks)
            )
            return np.array([self._isotonic_levels(shares), shares * np.nan, *ends])
        z = LINKS[self.model].quantile(shares)
        ends = self._posterior_ends(shares, z, risks)
        along, shared = np.where(z == 0, 0, self.details["correlation"]), z * self.scale_stderr
        stderr = np.hypot(self.location_stderr + along * shared, np.sqrt(1 - along**2) * shared)
        if self.guesses is None:
            step = self.status & Status.SEPARATED != 0
            value = self.location + np.where(step & (shares == 0.5), 0, z * self.scale)
        else:
            value = self._posterior(shares, z, np.zeros(z.shape), np.ones(z.shape))
        # Bits that never cross over still prove one side, by the exact test for bits that agree.
        one_sided = (self.status & (Status.STUCK | Status.OUT_OF_RANGE) != 0) & (
            self.guesses is None
        )
        one_sided &= ~self.details["left_out"].any(axis=1)
        proven = self._rising_ends(one_sided, shares, np.sqrt(-2 * np.log(risks)))
        return np.array([value, stderr, *np.where(np.isnan(ends), proven, ends)])

    def scales(self, risks: FloatArray) -> FloatArray:
        """The same four of the scale."""
        low = high = unknown = np.full(risks.shape, np.nan)
        if self.model != "isotonic":
            low, high = self._posterior_ends(unknown, unknown, risks)
        ends = np.fmax(low, 0), np.where(np.isnan(high), np.inf, high)
        return np.array(np.broadcast_arrays(self.scale, self.scale_stderr, *ends))

    def made_isotonic(self) -> tuple[FloatArray, FloatArray, IntArray]:
        """The location, scale and status of the isotonic curves of screened channels."""
        low, location, high = self._isotonic_levels(LINKS["normal"].cdf([[-1.0], [0.0], [1.0]]))
        status = self.status & ~int(Status.OUT_OF_RANGE)
        status[np.isnan(location) & (status & VALUE.voided_by == 0)] |= Status.OUT_OF_RANGE
        return location, high / 2 - low / 2, status

    def under_prior(self, guesses: FloatArray) -> Self:
        """The same counts read through a prior, which gives an answer even without overlap.

        Estimates become the posterior's medians, and errors half its central 68%. `guesses` is as
        `posterior_quantiles` has it, with both ranges.
        """
        # The medians and 68% ends of the location, the scale and their sum.
        z = np.repeat([0, np.nan, 1], 3)[:, np.newaxis] + np.zeros(len(self.status))
        deviates = np.tile([-1.0, 0, 1], 3)[:, np.newaxis] + np.zeros(len(self.status))
        found = self._replace(guesses=guesses)._posterior(z, z, deviates, np.ones(z.shape))
        (location, scale, _), (own, shared, both) = found[1::3], (found[2::3] - found[::3]) / 2
        details = self.details.copy()
        # A scale that is pressed to its bound has no error, but the next grid needs a spacing.
        spacing = np.maximum(shared, _FINEST_SPACING * scale)
        correlation = ((both / own) ** 2 - 1 - (shared / own) ** 2) * own / spacing / 2
        details["correlation"] = np.where(shared < spacing, 0, np.clip(correlation, -1, 1))
        return self._replace(
            location=location,
            scale=scale,
            location_stderr=own,
            scale_stderr=shared,
            gap_low=location * np.nan,
            gap_high=location * np.nan,
            status=np.zeros_like(self.status),
            details=details,
            guesses=np.array([location, scale, own, spacing, details["correlation"], *guesses[5:]]),
        )

    def _scan(self) -> Scan:
        counts = self.thresholds, self.ones, self.trials
        return scan_of(*counts, self.floor, self.lapse, self.model, self.log)

    def _rate(self, share: Floats) -> FloatArray:
        return np.asarray(self.floor + share * (1 - self.floor - self.lapse))

    def _posterior(
        self, shares: FloatArray, z: FloatArray, deviates: FloatArray, weights: FloatArray
    ) -> FloatArray:
        guesses = self.guesses
        if guesses is None:
            guesses = np.full((9, len(self.status)), np.nan)
            guesses[0] = np.where(self.status & Status.MISFIT, np.nan, self.location)
            guesses[1:4] = self.scale, self.location_stderr, self.scale_stderr
            guesses[4] = self.details["correlation"]
        return posterior_quantiles(
            self._scan(), guesses, self.details, shares, z, deviates, weights
        )

    def _posterior_ends(self, shares: FloatArray, z: FloatArray, risks: FloatArray) -> FloatArray:
        """(2, questions, channels), NaN where there is no posterior."""
        deviates, weights = scipy.special.ndtri(risks), np.ones(risks.shape)
        # Flattening the likelihood this much gives the interval of Student's t.
        wide = self.dispersion > 1
        freedom = np.maximum(self.details["freedom"][wide], _LEAST_FREEDOM, dtype=float)
        stretch = scipy.special.stdtrit(freedom, risks[:, wide]) / deviates[:, wide]
        weights[:, wide] = 1 / self.dispersion[wide] / np.fmax(stretch, 1) ** 2
        if self.guesses is None:
            weights /= 1 + self._scarcity()
        shares, z, deviates, weights = (
            np.repeat(x, 2, axis=0) for x in (shares, z, deviates, weights)
        )
        deviates[1::2] *= -1
        ends = self._posterior(shares, z, deviates, weights)
        return np.array([ends[::2], ends[1::2]])

    def _scarcity(self) -> FloatArray:
        """About one over the trials on the rise, and 0 for a step.

        Intervals from 30 evenly spaced trials cover 93% unless they are lengthened by as much,
        so the log-likelihood is divided by one plus this.
        """
        rise = (1 - self.floor - self.lapse) / LINKS[self.model].deviation
        share = (self.location_stderr / self.scale * rise) ** 2
        share *= (1 - self.details["correlation"] ** 2) * 2 / math.pi
        return np.where(np.isnan(share), 0, share)

    def _rising_ends(
        self, chosen: BoolArray, shares: FloatArray, criticals: FloatArray
    ) -> FloatArray:
        """(2, questions, channels): intervals that assume only a rise, for the chosen channels."""
        ends = np.empty((2, *shares.shape))
        ends[0], ends[1] = -np.inf, np.inf
        if chosen.any():
            scan, rates = self.take(chosen)._scan(), self._rate(shares)
            for row, (rate, critical) in enumerate(zip(rates, criticals, strict=True)):
                ends[:, row, chosen] = isotonic_intervals(scan, rate[chosen], critical[chosen]).T
        return ends

    def _isotonic_levels(self, shares: FloatArray) -> FloatArray:
        levels, low, high = (
            isotonic_levels(self._scan(), self._rate(shares)),
            self.gap_low,
            self.gap_high,
        )
        # Shrinking the rates may move the curve out of a gap that the bits themselves leave.
        levels = np.where(levels < low, low, np.where(levels > high, high, levels))
        return np.where(self.status & _NO_CURVE, np.nan, levels)


def in_user_units(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of curves in ln(threshold) that are others for the user."""
    with np.errstate(over="ignore", invalid="ignore"):
        found = {name: np.exp(fields[name]) for name in PLACES}
        return found | {"location_stderr": fields["location_stderr"] * found["location"]}
