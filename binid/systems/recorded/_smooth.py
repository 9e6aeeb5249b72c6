"""Taps under a prior that they decay and follow each other, by expectation propagation.

Each sample's likelihood is replaced by a Gaussian *site*, which gives the posterior of its signal
the right mean and variance. Laplace's method would let the scale collapse on short records.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy

from binid._core.types import FloatArray
from binid._stats.censored import Seen
from binid.systems.recorded._ascent import ridged_factor
from binid.systems.recorded._rows import Stretches
from binid.systems.recorded._system_model import SystemModel

_MOST_ROUNDS = 60
# How fast the steps shorten from round to round. Whole steps of all sites at once may oscillate.
_DAMPING = 0.2
# The rounds end when the taps move by less than this share of their errors, and the spread that
# each sample is foretold with by a tenth of that share.
_TOLERANCE = 0.03
# Each round tunes the prior only roughly, and changes the log of the scale by at most this.
_TUNING: Any = {"maxiter": 6, "gtol": 0.03, "ftol": 0}
_LONGEST_RESCALING = 0.5
# An input's correlation is taken from so many samples for each tap.
_SAMPLES_PER_TAP = 100
# The intercept's prior deviation and the least scale, in the record's unit.
_FLAT, _LEAST_SCALE = 100.0, 1e-6
# Of each input's prior: the log of its size, the log of its decay over all taps, the power of the
# lag by which it first rises, and the inverse tanh of the correlation between neighbours.
_START = -1.0, 1.0, 0.0, 0.5
_BOUNDS = (-15.0, 15.0), (-4.0, 5.0), (-3.0, 12.0), (-3.0, 4.0)


class Smoothed(NamedTuple):
    """The posterior mean as a point, and how well each sample is foretold by the others.

    `response` is how many standard deviations the bits follow their thresholds by, and `share` the
    part of the foretold variance that is noise.
    """

    point: FloatArray
    response: float
    share: float
    converged: bool


def _kernel_root(
    taps: int, log_size: float, log_decay: float, rise: float, closeness: float
) -> FloatArray:
    """L, where L Lᵀ is the diagonal-correlated kernel: an AR(1) sequence in a falling envelope."""
    lags, correlation = np.arange(taps), math.tanh(closeness)
    root: FloatArray = scipy.linalg.toeplitz(correlation**lags, np.zeros(taps))
    root[:, 1:] *= math.sqrt(1 - correlation**2)
    envelope = rise * np.log1p(lags) - math.exp(log_decay) / taps * lags
    root *= np.exp(log_size + envelope - envelope.max())[:, None]
    return root


class _Prior:
    """The weights are `root` times standard normal numbers."""

    def __init__(self, model: SystemModel) -> None:
        self._taps, self._intercept = model.orders.taps, model.intercept
        self._settings = np.tile(_START, len(self._taps))

    def root(self, settings: FloatArray) -> FloatArray:
        roots = map(_kernel_root, self._taps, *settings.reshape(-1, len(_START)).T)
        return np.asarray(
            scipy.linalg.block_diag(*roots, *[np.full((1, 1), _FLAT)] * self._intercept)
        )

    def posterior(
        self, settings: FloatArray, gram: FloatArray, sums: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The prior's root, the inverse factor of the whitened posterior, and its mean."""
        root = self.root(settings)
        factor = ridged_factor(np.eye(len(root)) + root.T @ gram @ root)
        inverse = scipy.linalg.lapack.dtrtri(factor)[0]
        return root, inverse, inverse @ (sums @ root @ inverse)

    def tuned(self, gram: FloatArray, sums: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The posterior's mean and root, under the settings that the sites make likeliest."""

        def loss(settings: FloatArray) -> tuple[float, FloatArray]:
            root, inverse, white = self.posterior(settings, gram, sums)
            evidence = np.log(inverse.diagonal()).sum() + sums @ root @ white / 2
            pushes = (
                np.outer(sums - gram @ (root @ white), white) - gram @ root @ inverse @ inverse.T
            )
            nudges = 1e-6 * np.eye(len(settings))
            slopes = [
                np.vdot(pushes, self.root(settings + nudge) - root) / 1e-6 for nudge in nudges
            ]
            return -evidence, -np.array(slopes)

        self._settings = scipy.optimize.minimize(
            loss,
            self._settings,
            jac=True,
            method="L-BFGS-B",
            bounds=_BOUNDS * len(self._taps),
            options=_TUNING,
        ).x
        root, inverse, white = self.posterior(self._settings, gram, sums)
        return root @ white, root @ inverse


def _unseen_variance(model: SystemModel, moments: FloatArray) -> FloatArray:
    """What the input before the record adds to each sample, given the taps' second `moments`."""
    variance, start = np.zeros(len(model.record.levels)), 0
    for u, taps, delay in model.inputs:
        head = u[: _SAMPLES_PER_TAP * taps]
        products = np.correlate(np.append(head, np.zeros(taps - 1)), head) / len(head)
        terms = moments[start : start + taps, start : start + taps] * scipy.linalg.toeplitz(
            products
        )
        tails = terms[::-1, ::-1].cumsum(axis=0).cumsum(axis=1).diagonal()[::-1]
        variance[: delay + taps - 1] += np.append(np.full(delay, tails[0]), tails)[1:]
        start += taps
    return np.maximum(variance, 0)


class _Sites:
    """Each is exp(linear · s − quadratic · s² / 2), for its sample's signal s.

    `update` sums them into `gram` and `sums`, and collects what the samples say of the scale.
    """

    def __init__(self, model: SystemModel, deviation: float) -> None:
        self._model, self._deviation = model, deviation
        self._quadratic, self._linear = np.zeros((2, len(model.record.levels)))

    def update(self, mean: FloatArray, root: FloatArray, scale: float, share: float) -> None:
        """Moves each site by a `share` of the way, given the taps' posterior."""
        unseen = _unseen_variance(self._model, np.outer(mean, mean) + root @ root.T)
        task = functools.partial(self._move, mean, root, scale, share, unseen)
        self.gram, self.sums, totals = self._model.add_up(task, self._model.subsets[-1], mean)
        # Newton's step in the log of the scale, on the chance of each sample given the others.
        self.rescaling, self.noise_share = -totals[0] / totals[1], totals[1] / totals[2]
        self.response = (totals[3] + totals[4]) / math.sqrt(totals[4] or 1)

    def _move(
        self,
        mean: FloatArray,
        root: FloatArray,
        scale: float,
        share: float,
        unseen: FloatArray,
        rows: Stretches,
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        model, record, seen = self._model, self._model.record, self._model.seen
        gram, sums, totals = np.zeros((len(mean),) * 2), np.zeros(len(mean)), np.zeros(5)
        for start, _, lines in model.simulate(rows, np.zeros(model.size)):
            block, lines = slice(start, start + lines.shape[1]), lines[:-1]
            quadratic, linear = self._quadratic[block], self._linear[block]
            # The cavity: what the other samples say of this one's signal.
            variance = np.square(root.T @ lines).sum(axis=0)
            left = np.maximum(1 - quadratic * variance, 1e-6)
            centre, variance = (mean @ lines - variance * linear) / left, variance / left
            precision = (scale * scale + (variance + unseen[block]) / self._deviation**2) ** -0.5
            z, noise = precision * (record.levels[block] - centre), (scale * precision) ** 2
            widths = None if seen.half_widths is None else seen.half_widths[block] * precision
            terms = Seen(seen.link, seen.sides[block], widths).terms(0, z, 1.0)
            slope, curvature, widening, shift, stiffness = terms
            bend = curvature * precision**2
            rest = np.maximum(1 - bend * variance, noise)
            quadratic += share * (bend / rest - quadratic)
            linear += share * ((bend * centre - slope * precision) / rest - linear)
            weighted = lines * np.sqrt(quadratic)
            gram += weighted @ weighted.T
            sums += lines @ linear
            firmness, ruler = (
                curvature * (z + shift) ** 2 + stiffness,
                precision * record.levels[block],
            )
            totals[:3] += noise @ (z * slope + widening), noise @ firmness, firmness.sum()
            totals[3:] += slope @ ruler, curvature @ ruler**2
        return gram, sums, totals


def fit_smoothly(model: SystemModel, deviation: float) -> Smoothed:
    """The posterior of a linear FIR `model`, whose link has that standard `deviation`."""
    prior, sites, given = _Prior(model), _Sites(model, deviation), model.record.precision
    dim, scale, change = model.size - 1, 1 / (given or 2), math.inf
    mean, root = np.zeros(dim), np.eye(dim) / math.sqrt(dim)
    for turn in range(_MOST_ROUNDS):
        share = 1 / (1 + _DAMPING * math.sqrt(turn))
        sites.update(mean, root, scale, share)
        step = 0.0
        if turn and not given:
            step = min(share * sites.rescaling, _LONGEST_RESCALING)
            step = max(step, -_LONGEST_RESCALING, math.log(_LEAST_SCALE / scale))
        before, scale = mean, scale * math.exp(step)
        mean, root = prior.tuned(sites.gram, sites.sums)
        moved = math.sqrt(abs((mean - before) @ sites.gram @ (mean - before)) / dim)
        if (change := max(moved, 10 * abs(step) * sites.noise_share)) < _TOLERANCE and turn:
            break
    converged = change < 10 * _TOLERANCE
    return Smoothed(np.append(mean, 1 / scale), sites.response, sites.noise_share, converged)
