"""Whether a record refutes the model that was fitted to it, and how large the errors are."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from binid._core.status import Status
from binid._core.types import FloatArray
from binid._stats.links import LINKS
from binid._stats.score_tests import batch_count, chance_of, sandwich_root, t_values, worst_windows
from binid.systems.recorded._ascent import Peak, inverse_root
from binid.systems.recorded._model import Model
from binid.systems.recorded._probes import Probes, centred_window
from binid.systems.recorded._rows import Stretches, count_of, spread

# The chance that one kind of test refutes a right model.
_FALSE_ALARM = 0.002
# Below this chance the noise is not taken as even and white, nor is a sample of the rows enough.
_DOUBT = 0.01
# A fault that noise of another shape could feign must move the signal by this share of the scale.
_LEAST_EFFECT = 0.1
# A given scale matters if it is off by this share, and any fault of the noise if it moves a weight
# by so many standard errors.
_LEAST_RESCALING, _LEAST_BIAS = 0.25, 1.5
# A stretch is dead where the bits agree with z by less than this share of what the others do.
_DEAD = 0.25
# A sample of the rows serves if its curvatures sum to this: a fault of a tenth of the scale then
# stands four standard deviations out. It must spare so many rows to be worth its many blocks.
_TELLING, _LEAST_SPARED = 1600, 30_000
# Bits must be worth so many analog samples for each parameter. With fewer, the estimated scale is
# too small, and so are the errors.
_LEAST_WORTH = 2.5
_VARIANCES = {link.code: link.deviation**2 for link in LINKS.values()}
# Distant lags are looked for in the first so many samples, up to this lag and this lead.
_HEAD, _FARTHEST, _LEAD = 2**13, 2**10, 32


class Finding(NamedTuple):
    """A test: the `chance` of such data under the model, and what a cure would `gain`."""

    chance: float
    gain: float
    matters: bool
    cause: str
    status: Status = Status.MISFIT
    level: float = _FALSE_ALARM


_TOO_FEW = Finding(
    1,
    0,
    True,
    "too few samples lie near their thresholds for error bars: record more, or fit fewer weights",
    Status.UNFINISHED,
)


class Examination(NamedTuple):
    """The worst `fault`, if any, and the errors where the information does not give them.

    Their covariance is `root` times its transpose, in the coordinates of `Model.relative`.
    """

    p_value: float = math.nan
    fault: Finding | None = None
    root: FloatArray | None = None
    freedom: float = math.inf


class _Tests:
    """Score tests of the probes, each less the part that the fitted parameters can take up."""

    def __init__(self, model: Model, rows: Stretches, point: FloatArray, free: int) -> None:
        self.model, self.free = model, free
        self.probes = probes = Probes(model, rows, point)
        self.batches, whole = len(probes.scores), probes.information
        own = whole[: model.size, : model.size].copy()
        own.flat[:: model.size + 1] += (prior := model.prior(point))
        # The weights that are reported: not the precision, nor a state.
        self.weights = np.flatnonzero(prior[:-1] == 0)
        self.root = inverse_root(own, free)[:free]
        self.loadings = self.root.T @ whole[:free]
        white = probes.scores[:, :free] @ self.root
        self.imbalance = white.sum(axis=0)
        self.influences = (white - self.imbalance / self.batches) @ self.root.T
        self.errors = np.sqrt((self.root * self.root).sum(axis=1))
        self.bias = np.zeros((1, free))
        scores = probes.scores - white @ self.loadings
        information = whole - self.loadings.T @ self.loadings
        # How many analog samples these are worth.
        self.worth = whole[probes.offset, probes.offset] * _VARIANCES[model.seen.link]
        least = 1e-9 * whole.diagonal()
        # Every other probe could stand in for a missing offset, so each is freed of that too.
        level = information[probes.offset].copy()
        self.lacks_offset = level[probes.offset] > least[probes.offset]
        if self.lacks_offset:
            level /= math.sqrt(level[probes.offset])
            self.offset_scores = scores[:, probes.offset : probes.middle + 1] / level[probes.offset]
            self.median_offset = self.offset_scores[:, 1].sum() / level[probes.middle]
            scores = scores - self.offset_scores[:, :1] * level
            information -= level * level[:, None]
        self.information, self.kept = information, information.diagonal() > least
        self.totals = scores.sum(axis=0) * self.kept
        self.gains = self.totals**2 / np.where(self.kept, information.diagonal(), 1)
        # Batches that happen to scatter less than the information says are not believed.
        self.t = np.minimum(abs(t_values(scores)), np.sqrt(self.gains))

    def _strongest(self, place: slice) -> tuple[float, int]:
        """The chance of the largest t among some probes, and which of them would gain most."""
        t = self.t[place]
        return chance_of(t.max(), self.batches, len(t)), int(self.gains[place].argmax())

    def _is_large(self, gain: float) -> bool:
        return bool(gain > _LEAST_EFFECT**2 * self.worth)

    def _bias(self, place: slice) -> tuple[float, float, FloatArray]:
        """What fitting some probes would gain, the largest move in errors, and all the moves."""
        information = self.information[place, place] * self.kept[place] * self.kept[place, None]
        information.flat[:: len(information) + 1] *= 1 + 1e-6
        information.flat[:: len(information) + 1] += ~self.kept[place]
        fitted = scipy.linalg.lapack.dposv(information, self.totals[place])[1]
        moves = self.root @ (self.loadings[:, place] @ fitted)
        largest = abs(moves / self.errors)[self.weights].max()
        return float(fitted @ self.totals[place]), float(largest), moves

    def offset(self) -> Finding:
        # Skewed noise has a mean or a median of zero, and an offset moves both.
        mean, median = t_values(self.offset_scores).tolist()
        t = min(abs(mean), abs(median)) if mean * median > 0 else 0
        gain = self.offset_scores[:, 0].sum() ** 2
        cause = "the signal has an offset that the model lacks: pass intercept=True"
        matters = self._is_large(gain) and abs(self.median_offset) > _LEAST_EFFECT
        return Finding(chance_of(t, self.batches), gain, matters, cause)

    def lags(self) -> Finding:
        chance, best = self._strongest(self.probes.lagged)
        source, lag, _ = self.probes.lags[best]
        gain = self.gains[self.probes.lagged][best]
        return Finding(chance, gain, True, _lag_cause(self.model, source, lag))

    def bends(self) -> Finding:
        chance, best = self._strongest(self.probes.bends)
        gain = self.gains[self.probes.bends][best]
        cause = "the response is curved: add a nonlinear term, such as fit_system's output_curve"
        return Finding(chance, gain, self._is_large(gain), cause)

    def given_scale(self) -> Finding:
        place = self.probes.precision
        gain, bias, _ = self._bias(slice(place, place + 1))
        rescaling = gain / (abs(self.totals[place]) or 1)
        cause = (
            f"the noise is {'smaller' if self.totals[place] > 0 else 'larger'} than the given "
            "scale: leave scale out, and check that the bits follow the thresholds"
        )
        matters = rescaling > _LEAST_RESCALING or bias > _LEAST_BIAS
        return Finding(chance_of(self.t[place], self.batches), gain, matters, cause)

    def uneven(self) -> Finding:
        chance, gain, matters = self._strongest(self.probes.uneven)[0], 0.0, False
        if chance < _DOUBT:
            gain, bias, moves = self._bias(self.probes.uneven)
            if self.model.censored:
                self.bias[0, self.weights] = moves[self.weights]
            # Weighing the rows anew moves the weights by chance too, the more the less even it is.
            matters = self.model.censored and bias > _LEAST_BIAS + 1.5 * math.sqrt(
                gain / self.worth
            )
        cause = (
            "the noise is uneven, or far from the model's shape, and that biases the weights: "
            "dither the thresholds over the whole signal, or try model='logistic'"
        )
        return Finding(chance, gain, matters, cause, level=_DOUBT)

    def changes(self) -> Iterator[Finding]:
        probes = self.probes
        windows = worst_windows(probes.course, probes.squares)
        for score, (start, stop) in enumerate(zip(windows.starts, windows.stops, strict=True)):
            chance = chance_of(windows.t[score], self.batches - 1, 3 * windows.tried)
            gain, matters = windows.contrast[score] ** 2, False
            if chance < _DOUBT:
                # Of a window and the rest, the shorter is the one to name, if it is in one piece.
                if 2 * (stop - start) > self.batches and (start == 0 or stop == self.batches):
                    start, stop = (0, start) if start else (stop, self.batches)
                if score < 2:
                    matters = gain > _LEAST_EFFECT**2 * probes.squares[start:stop, 0].sum()
                else:  # louder noise is no fault, unless it drowns everything
                    inside = probes.agreement[start:stop].sum(axis=0)
                    outside = probes.agreement.sum(axis=0) - inside
                    matters = inside[0] * outside[1] < _DEAD * outside[0] * inside[1]
            cause = (
                f"samples {probes.edges[start]} to {probes.edges[stop]} disagree with the others, "
                "as when a channel dies or the system drifts: mask them, or fit them apart"
            )
            yield Finding(chance, gain, matters, cause)

    def slow_noise(self) -> Finding:
        """Batches that follow each other leave even the sandwich too small."""
        centred = self.influences[:, self.weights]
        follow = (centred[1:] * centred[:-1]).sum(axis=0) / (centred * centred).sum(axis=0)
        r = max(float(np.fmax.reduce(follow)) + 1 / self.batches, 0)  # centring lowers it so
        t = r * math.sqrt(self.batches / max(1 - r * r, 1e-3))
        cause = "the noise is correlated over a large part of the record: record for longer"
        chance = chance_of(t, self.batches, len(follow))
        return Finding(chance, 0, r > 0.4, cause, Status.UNSTEADY)

    def scatters_as_foreseen(self) -> bool:
        """Whether the batches vary as the information says that they should."""
        ratios = (self.influences**2).sum(axis=0) * self.batches / self.errors**2
        worst = max(ratios[self.weights].max(), ratios[-1])
        chance = scipy.special.chdtrc(self.batches - 1, worst) * self.free
        return bool(chance > _DOUBT / 2 and abs(self.probes.persistence) < 3)

    def speaks_for_all(self, share: float) -> bool:
        """Whether tests on this `share` of the rows are likely to have missed nothing."""
        # All rows together have no score left, so a fair sample of them has little.
        scores = [self.imbalance]
        # A missing tap matters however small it is.
        if self.probes.lags:
            place = self.probes.lagged
            variances = np.where(self.kept, self.information.diagonal(), np.inf)[place] / share
            scores.append(self.probes.lag_totals() / np.sqrt(variances))
        sizes = abs(np.concatenate(scores))
        return bool(2 * len(sizes) * scipy.special.ndtr(-sizes.max()) > _DOUBT)

    def findings(self) -> Iterator[Finding]:
        if self.lacks_offset:
            yield self.offset()
        if self.probes.lags:
            yield self.lags()
        if self.free < self.model.size:
            yield self.given_scale()
        yield from (self.bends(), *self.changes(), self.slow_noise())


def _lag_cause(model: Model, source: int, lag: int) -> str:
    name = f"input {source}" if len(model.inputs) > 1 else "the input"
    early = lag < model.inputs[source].delay
    cure = "shorten the delay" if early else "add taps or poles, or lengthen the delay"
    cure = "the records are misaligned, or the input is fed back" if lag < 0 else cure
    return f"what is left unexplained follows {name} at lag {lag}: {cure}"


def _input_probes(model: Model, point: FloatArray, means: list[float]) -> Iterator[Finding]:
    """For each input: the lag that the slopes follow most, and the response to its powers."""
    first, stop = model.samples[-1][0]
    stop = min(stop, first + _HEAD)
    head = model.blocks([(first, stop)], point)
    slopes = np.concatenate([model.seen.terms(b.start, b.z, point[-1])[0] for b in head])
    count, weight = stop - first, slopes.dot(slopes)
    slopes -= slopes.sum() / count
    batches, past = batch_count(count), min(count // 4, _FARTHEST)
    size, edges = (
        scipy.fft.next_fast_len(count + past + _LEAD, True),
        np.arange(batches) * count // batches,
    )
    for source, (b, a) in enumerate(model.filters(point)):
        signals, b = np.zeros((6, size)), b[:size]
        u, square, cube = signals[:3, : past + count]
        u[:] = centred_window(model.inputs[source], first - past, stop, means[source])
        u -= u.sum() / len(u)
        u /= abs(u).max() or 1
        np.multiply(np.square(u, out=square), u, out=cube)
        cube -= u * (cube.dot(u) / (square.sum() or 1))
        square -= u * (square.dot(u) / (square.sum() or 1)) + square.sum() / len(u)
        signals[3, :count], signals[4, : len(b)], signals[5, : len(a)] = slopes, b, a[:size]
        spectra = scipy.fft.rfft(signals)
        spectra[0] *= spectra[3].conj()
        spectra[1:3] *= spectra[4] / spectra[5]
        filtered = scipy.fft.irfft(spectra[:3], size)
        place = int(abs(filtered[0, : past + _LEAD]).argmax())
        lines = filtered[:, past : past + count]
        lines[0] = signals[0, place : place + count]
        sums = np.add.reduceat(lines * slopes, edges, axis=1)
        gains = sums.sum(axis=1) ** 2 / ((lines * lines).sum(axis=1) * weight / count + 1e-300)
        t, gain = np.minimum(abs(t_values(sums.T)), np.sqrt(gains)), gains[1:].max()
        cause = _lag_cause(model, source, past - place)
        yield Finding(chance_of(t[0], batches, (past + _LEAD) * len(means)), gains[0], True, cause)
        cause = "the input acts through a curve: try fit_system's input_curve"
        large = gain > _LEAST_EFFECT**2 * weight
        yield Finding(chance_of(t[1:].max(), batches, 2 * len(means)), gain, large, cause)


def examine(model: Model, peak: Peak, free: int) -> Examination:
    """Test a fit on enough of the rows to show a fault, and on all if that leaves any doubt."""
    rows = model.samples[-1]
    if count_of(rows) < 3:
        return Examination(fault=_TOO_FEW)
    telling = _TELLING / (model.curvature(peak.point, peak.information) or 1)
    needed = max(telling * count_of(rows), 100 * model.size, 4096)
    sample = spread(*rows[0], int(needed)) if 2 * needed + _LEAST_SPARED < count_of(rows) else rows
    return _examine(model, peak.point, free, sample)


def _examine(model: Model, point: FloatArray, free: int, sample: Stretches) -> Examination:
    tests, rows = _Tests(model, sample, point, free), model.samples[-1]
    uneven = tests.uneven()
    findings = [uneven, *tests.findings()]
    if model.inputs:
        findings += _input_probes(model, point, tests.probes.means)
    plain = uneven.chance >= _DOUBT and tests.scatters_as_foreseen()
    scarce = model.censored and free == model.size and tests.worth < _LEAST_WORTH * free
    if sample is not rows:
        calm = plain and not scarce and all(each.chance >= _DOUBT / 2 for each in findings)
        if not (calm and tests.speaks_for_all(count_of(sample) / count_of(rows))):
            return _examine(model, point, free, rows)
    faults = (found for found in findings if found.chance < found.level and found.matters)
    fault = max(faults, key=lambda found: found.gain, default=_TOO_FEW if scarce else None)
    p_value = min(each.chance / each.level for each in findings) * sum(f.level for f in findings)
    found = Examination(min(p_value, 1.0), fault)
    if plain:
        return found
    root, freedom = sandwich_root(tests.influences)
    # A bias too small for a fault still counts as error.
    padded = np.zeros((model.size, len(root) + 1))
    padded[:free] = np.concatenate([root, tests.bias]).T
    return found._replace(root=padded, freedom=freedom)
