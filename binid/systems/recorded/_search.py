"""Finding the highest of a system's maxima, and choosing its orders."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from binid._core.status import Status
from binid._core.types import FloatArray
from binid._core.workers import Workers, map_tasks
from binid._stats.score_tests import batch_count
from binid.systems._spline import TAILS, Spline
from binid.systems.recorded._ascent import Peak, climb, newton_step
from binid.systems.recorded._record import Record
from binid.systems.recorded._system_model import NOISELESS, Orders, OutputSpline, SystemModel
from binid.systems.recorded._transfer import margin_slope

# The search reads so many samples, or so many for each weight. Each polish reads this much more.
_HEAD, _HEAD_PER_WEIGHT, _GROWTH = 8192, 100, 16
# The long FIR has a tap for so many samples, up to a limit: more follow slower systems, with noise.
_SAMPLES_PER_TAP, _MOST_TAPS = 30, 96
# Its slow tail is a blend of decays whose time constants are these multiples of its length.
_SLOW_TAILS = 0.5, 2, 8
# Steiglitz and McBride's steps end after so many, or when one explains this share of the residual.
_STEIGLITZ_STEPS, _SETTLED = 8, 0.02
# With fewer numbers than this in a pass of the largest model, threads only queue for the GIL.
_THREAD_WORTH = 2**16


class Choices(NamedTuple):
    """The numbers to choose from: for each input, and for the poles that they share."""

    taps: Sequence[Sequence[int]]
    delays: Sequence[Sequence[int]]
    poles: Sequence[int]

    @property
    def largest(self) -> Orders:
        return Orders(tuple(map(max, self.taps)), tuple(map(max, self.delays)), max(self.poles))

    @property
    def fixed(self) -> bool:
        return all(len(numbers) == 1 for numbers in (*self.taps, *self.delays, self.poles))


class Fit(NamedTuple):
    """A model, and where its ascent ended."""

    model: SystemModel
    peak: Peak


def likeliest(*fits: Fit) -> Fit:
    return max(fits, key=lambda fit: max(-math.inf, fit.peak.likelihood))


def ascend(model: SystemModel, stop: int, point: FloatArray, final: bool = False) -> Fit:
    """Climb on the samples before `stop`, with the precision free unless the record has one."""
    free = model.size - (model.record.precision is not None)
    return Fit(model, climb(model, [(model.record.first, stop)], point, free, final))


def without_poles(model: SystemModel, stop: int) -> Fit:
    """The maximum of a model that has none, and so needs no start."""
    start = np.zeros(model.size)
    start[-1] = model.record.precision or 1
    return ascend(model, stop, start)


def head_of(record: Record, weights: int) -> int:
    """Where the samples end that the search reads. They hold their share of input and answers."""
    samples, answers = len(record.levels), record.answers()
    stop = record.first + max(_HEAD, _HEAD_PER_WEIGHT * weights)
    while 2 * stop < samples:
        head, sides = record.inputs[:, :stop], record.seen.sides[:stop]
        varied = head.std(axis=1) > record.inputs[:, :: samples // stop].std(axis=1) / 2
        enough = record.answers(stop) > min(answers, _HEAD) / 2
        if varied.all() and enough and (record.exact or sides.min() < sides.max() - 1):
            return stop
        stop *= 2
    return samples


def _is_analog(record: Record) -> bool:
    return record.exact == len(record.levels) - record.first


def _long_response(record: Record, stop: int, delay: tuple[int, ...], least: int) -> FloatArray:
    """A stand-in for the analog output: itself, or else the response of a long FIR."""
    if _is_analog(record):
        return record.levels
    answers = record.answers(stop)
    taps = max(min(answers // _SAMPLES_PER_TAP, _MOST_TAPS) // len(delay), least)
    # Smoothed copies of the inputs stand for whatever outlasts the taps.
    inputs, rates = record.inputs[:, :stop], 1 / (taps * np.array(_SLOW_TAILS))
    slow = np.vstack([scipy.signal.lfilter([rate], [1, rate - 1], inputs) for rate in rates])
    orders = Orders((taps,) * len(delay) + (1,) * len(slow), delay + (0,) * len(slow), 0)
    longer = SystemModel(dataclasses.replace(record, inputs=np.vstack([inputs, slow])), orders)
    return longer.signal(stop, without_poles(longer, stop).peak.point)


def _stabilised(feedback: FloatArray) -> FloatArray:
    """The same poles, with those outside the unit circle mirrored in it."""
    if margin_slope(feedback) is not None:
        return feedback
    poles = np.roots(np.append(1, -feedback))
    radii = np.minimum(abs(poles), 0.999 / np.maximum(abs(poles), 1))
    return np.asarray(-np.poly(radii * np.exp(1j * np.angle(poles))).real[1:])


def _steiglitz_mcbride(model: SystemModel, stop: int, guide: FloatArray) -> FloatArray:
    """Weights whose response is near the `guide`, by linear fits to signals filtered by 1/A."""
    point, free = np.zeros(model.size), model.size - 1
    used = (model.seen.sides[:stop] != 0).astype(np.float64)
    for _ in range(_STEIGLITZ_STEPS):
        gram = np.zeros((model.size, model.size))
        for start, signal, lines in model.simulate([(0, stop)], point, guide):
            block = slice(start, start + len(signal))
            np.subtract(guide[block], signal, out=lines[-1])
            gram += (lines * used[block]).dot(lines.T)
        step = newton_step(gram, gram[-1], free, 1e-12)
        if not math.isfinite(gain := step.dot(gram[-1])):
            break
        point += step
        point[model.a] = _stabilised(point[model.a])
        point[-1] = math.sqrt(stop / (gram[-1, -1] + 1e-20))
        if gain < _SETTLED * gram[-1, -1]:
            break
    return point


def fit_quickly(record: Record, orders: Orders, stop: int) -> Fit:
    """The maximum that the cheaper of the two starts of `fit_each_order` leads to."""
    if not (_is_analog(record) and orders.poles):
        base = SystemModel(record, orders._replace(poles=0))
        return polished(fit_each_order(base, stop, [orders.poles], None)[0], stop)
    model, whole = SystemModel(record, orders), stop == len(record.levels)
    fit = ascend(model, stop, _steiglitz_mcbride(model, stop, record.levels), whole)
    return fit if whole else polished(fit, stop)


def fit_each_order(
    base: SystemModel, stop: int, poles: Sequence[int], guide: FloatArray | None
) -> list[Fit]:
    """The best fit found for each number of `poles`, with the taps and delay of a `base` without.

    Each has two starts: the fit with one pole less, and Steiglitz and McBride's on the `guide`.
    """
    fit, fits = without_poles(base, stop), []
    for count in range(max(poles) + 1):
        if count:
            model = base.varied(base.orders._replace(poles=count))
            fit = ascend(model, stop, model.adopt(fit.model, fit.peak.point))
        if count in poles:
            if count and guide is not None:
                start = _steiglitz_mcbride(fit.model, stop, guide)
                start[-1] = fit.peak.point[-1]
                other = ascend(fit.model, stop, start)
                # Of two fits that explain every sample, the first is the plainer.
                fit = fit if fit.peak.status == Status.SEPARATED else likeliest(fit, other)
            fits.append(fit)
    return fits


def _fit_quietly(*arguments: Any) -> list[Fit]:
    with np.errstate(all="ignore"):  # an executor has its own setting
        return fit_each_order(*arguments)


def _penalty(model: SystemModel, stop: int) -> float:
    """Schwarz's. A state is told by a few samples however long the record, so it costs only 1."""
    weights = model.size - model.poles
    return weights * math.log(max(model.record.answers(stop), 2)) / 2 + model.poles


def _penalised(fit: Fit, stop: int) -> float:
    return max(-math.inf, fit.peak.likelihood - _penalty(fit.model, stop))  # NaN is worst


def _without_state(fit: Fit) -> float:
    """The log-likelihood if a lasting initial state is dropped after a quarter of the record.

    A slow pole's state can follow a drift, which no prediction from the input will.
    """
    (model, peak), (first, stop) = fit, fit.model.subsets[-1][0]
    if not model.never_settles(peak.point):
        return peak.likelihood
    at_rest, early = peak.point.copy(), [(first, first + (stop - first) // 4 + 1)]
    at_rest[model.state] = 0
    at_rest[model.constant] += model.lingering(peak.point)
    late = model.sums([(first, stop)], at_rest).likelihood - model.sums(early, at_rest).likelihood
    return late + model.sums(early, peak.point).likelihood


def _inflation(fit: Fit) -> float:
    """How many samples are worth one, if the slopes are an AR(1) sequence."""
    (model, peak), products, squares = fit, 0.0, 1e-300
    for block in model.blocks(model.subsets[-1], peak.point):
        slopes = model.seen.terms(block.start, block.z, peak.point[-1])[0]
        products, squares = products + slopes[1:] @ slopes[:-1], squares + slopes @ slopes
    # What is slower than a batch is drift, which the input's own changes stand out from.
    most = len(model.record.levels) / batch_count(len(model.record.levels))
    return min(max(1.0, (squares + products) / (squares - products)), most)


def choose(fits: list[Fit]) -> Fit:
    """The best of some fits to the whole record, by Schwarz's criterion for correlated noise."""
    if len(fits) == 1:
        return fits[0]
    stop = len(fits[0].model.record.levels)
    likelihoods = np.array([max(-math.inf, _without_state(fit)) for fit in fits])
    if exact := fits[0].model.record.exact:
        # Fits that leave only rounding are equally good, and the smallest wins.
        likelihoods = np.minimum(likelihoods, exact * math.log(NOISELESS))
    penalties = np.array([_penalty(fit.model, stop) for fit in fits])
    inflation = _inflation(fits[np.argmax(likelihoods - penalties)])
    return fits[int(np.argmax(likelihoods - inflation * penalties))]


def _orders_of(lags: Sequence[tuple[int, int]]) -> Orders:
    return Orders(tuple(taps for taps, _ in lags), tuple(delay for _, delay in lags), 0)


def candidates(
    record: Record, stop: int, choices: Choices, workers: Workers, progress: bool
) -> list[Fit]:
    """The likeliest linear fit of each size among the `choices`.

    One input's lags are varied at a time, from the widest model, until the best no longer changes.
    """
    pairs = list(zip(choices.taps, choices.delays, strict=True))
    options = [list(itertools.product(taps, delays)) for taps, delays in pairs]
    chosen = tuple((max(taps) + max(delays) - min(delays), min(delays)) for taps, delays in pairs)
    base, poles, guide = SystemModel(record, _orders_of(chosen)), choices.poles, None
    if max(poles):
        guide = _long_response(record, stop, base.orders.delay, max(base.orders.taps) + max(poles))
    if isinstance(workers, int) and stop * (base.size + 2 * max(poles)) < _THREAD_WORTH:
        workers = 1
    tried: dict[tuple[tuple[int, int], ...], list[Fit]] = {}
    settled = 0
    for source in itertools.cycle(range(len(options))):
        trials = [(*chosen[:source], lags, *chosen[source + 1 :]) for lags in options[source]]
        new = [trial for trial in trials if trial not in tried]
        tasks = [(base.varied(_orders_of(trial)), stop, poles, guide) for trial in new]
        tried.update(zip(new, map_tasks(_fit_quietly, tasks, workers, progress), strict=True))
        best = max(trials, key=lambda trial: max(_penalised(fit, stop) for fit in tried[trial]))
        settled, chosen = settled + 1 if best == chosen else 1, best
        if settled >= len(options):
            break
    by_size: dict[int, Fit] = {}
    for trial, fits in tried.items():
        if all(lags in allowed for lags, allowed in zip(trial, options, strict=True)):
            for fit in fits:
                by_size[fit.model.size] = likeliest(fit, by_size.get(fit.model.size, fit))
    return list(by_size.values())


def _with_input_curves(fit: Fit, stop: int, bends: int, tail: float) -> Fit:
    record = fit.model.record
    anchor = None if record.intercept else 0.0
    splines = tuple(Spline.over(signal, bends, tail, anchor) for signal in record.inputs)
    model = SystemModel(record, fit.model.orders, splines)
    return ascend(model, stop, model.adopt(fit.model, fit.peak.point))


def _with_output_curve(fit: Fit, stop: int, bends: int, tail: float) -> Fit:
    inner, point, record = fit.model, fit.peak.point, fit.model.record
    response = inner.signal(stop, point) - point[inner.constant].sum()
    used = response[record.first :]
    if not np.isfinite(used).all() or len(np.unique(used)) < bends + 2:
        return fit
    swing = np.append(np.zeros(record.first), used - used.mean())
    blocks = inner.simulate([(0, stop)], point)
    gradient = sum(lines[:-1] @ swing[at : at + len(signal)] for at, signal, lines in blocks)
    gradient = np.asarray(gradient) / (swing @ swing)
    spline = Spline.over(used, bends, tail, None if record.intercept else 0.0)
    output = OutputSpline(spline, gradient, 1 - gradient @ point[:-1])
    model = SystemModel(record, inner.orders, inner.input_splines, output)
    return ascend(model, stop, model.adopt(inner, point))


def with_curves(fit: Fit, stop: int, input_bends: int, output_bends: int) -> Fit:
    """From a linear fit to one with so many splines in each curve, on the likelier knots."""
    for bends, add in (input_bends, _with_input_curves), (output_bends, _with_output_curve):
        if bends:
            fit = likeliest(*(add(fit, stop, bends, tail) for tail in TAILS))
    return fit


def polished(fit: Fit, stop: int) -> Fit:
    """From a fit to the samples before `stop` to the maximum on all."""
    samples = len(fit.model.record.levels)
    while (stop := stop * _GROWTH) < samples / 2 and fit.peak.status != Status.SEPARATED:
        fit = ascend(fit.model, stop, fit.peak.point)
    return ascend(fit.model, samples, fit.peak.point, True)
