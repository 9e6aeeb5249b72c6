"""Scores, batch by batch, of the parameters that a fitted model lacks.

A *probe* is the line that one more parameter would have. A probe of the noise's size is z times a
covariate, and a probe of the signal is any other line.
"""

from typing import NamedTuple

import numpy as np

from binid._core.types import FloatArray
from binid._stats.score_tests import batch_count
from binid.systems.recorded._model import Block, Input, Model
from binid.systems.recorded._rows import Stretches
from binid.systems.recorded._sums import add_batch_sums, add_gram

# Single lags are probed this far before and after the model's, and then as sums of so many.
_BEFORE, _AFTER, _TAILS = 2, 3, (8, 64)
# The noise's size is compared with that of so many columns, or lags of each input.
_COVARIATES = 4
# Bits within this many scales of their threshold tell the noise's median. More would tell its mean.
_MIDDLE = 0.5


class Lag(NamedTuple):
    """The sum of `width` lags of an input, from `lag` on."""

    source: int
    lag: int
    width: int = 1


def _lacking_lags(model: Model) -> list[Lag]:
    lags = []
    for source, (_, taps, delay) in enumerate(model.inputs):
        end = delay + taps
        # Dividing by A spreads a tap over as many lags as there are poles.
        single = {*range(delay - _BEFORE, delay), *range(end - model.poles, end + _AFTER)}
        lags += [Lag(source, lag) for lag in sorted(single) if lag >= 0]
        lags += [Lag(source, end, width) for width in _TAILS]
    return lags


def centred_window(source: Input, start: int, stop: int, centre: float) -> FloatArray:
    """The input less `centre`, and 0 before the record and after the last sample that is used."""
    window, used = np.zeros(stop - start), len(source.signal) - source.delay
    left, right = max(start, 0), max(min(stop, used), 0)
    np.subtract(source.signal[left:right], centre, out=window[left - start : right - start])
    return window


def _trend(signal: FloatArray, z: FloatArray, curvature: FloatArray) -> tuple[float, float | None]:
    """The signal's centre, and its slope against z, unless z leaves nothing of it."""
    rows, sums = (
        np.array([np.ones(len(z)), signal - signal[curvature.argmax()], z]),
        np.zeros((3, 3)),
    )
    add_gram(rows, curvature, sums)
    (weight, level, middle), (_, signals, both), (_, _, squares) = sums.tolist()
    if not weight > 0:
        return 0, None
    signals, both = signals - level * level / weight, both - level * middle / weight
    along = both / (squares - middle * middle / weight or 1)
    centre = signal[curvature.argmax()] + level / weight
    return centre, along if along * both < 0.999 * signals else None


class Probes:
    """Sums over the `rows` of a model at `point`.

    Attributes
    ----------
    scores, information
        By batch, and in all. Both list the weights, and then the probes, whose places are
        `precision`, `uneven`, `offset`, `middle`, `bends` and `lagged`.
    course, squares
        By batch: the scores of the offset, the gain and the precision, and their squared terms.
    agreement
        By batch: the sum of z with the sign that its bit says, and with its own.
    persistence
        The correlation of successive slopes, in standard deviations.
    """

    def __init__(self, model: Model, rows: Stretches, point: FloatArray) -> None:
        self._model, self._point, self.lags = model, point, _lacking_lags(model)
        first, stop = model.samples[-1][0]
        batches = len(rows) if len(rows) > 1 else batch_count(stop - first)
        self.edges = [first + (stop - first) * batch // batches for batch in range(batches + 1)]
        self._louder = [
            Lag(source, lag)
            for source, (_, _, delay) in enumerate(model.inputs)
            for lag in sorted({0, *range(delay, delay + _COVARIATES - 1)})
        ]
        self.precision = model.size - 1
        self.offset = self.precision + 5 + (len(self._louder) or min(_COVARIATES, model.size - 1))
        self.uneven = slice(self.precision + 1, self.offset)
        self.middle, self.bends = self.offset + 1, slice(self.offset + 2, self.offset + 4)
        self.lagged = slice(self.bends.stop, self.bends.stop + len(self.lags))
        self.scores = np.zeros((batches, self.lagged.stop))
        self.information = np.zeros((self.lagged.stop,) * 2)
        in_time = np.zeros((batches, 8))
        self.course, self.squares, self.agreement = in_time[:, :3], in_time[:, 3:6], in_time[:, 6:]
        self._trend: tuple[float, float | None] = 0, None
        # Any centre near the mean keeps the digits of the sums.
        skip = (stop - first) // 1024 | 1
        self.means = [
            u[first - lag : stop - lag : skip].mean(dtype=float) for u, _, lag in model.inputs
        ]
        products = squares = 0.0
        for block in model.blocks(rows, point):
            terms = model.seen.terms(block.start, block.z, point[-1])
            self._add(block, terms, in_time)
            neighbours = terms[0, 1:] * terms[0, :-1]
            products, squares = products + neighbours.sum(), squares + neighbours.dot(neighbours)
        self.persistence = products / (squares + 1e-300) ** 0.5

    def _add(self, block: Block, terms: FloatArray, in_time: FloatArray) -> None:
        (slope, curvature, widening, shift, stiffness), start = terms, block.start
        seen, rows = self._model.seen, slice(start, start + len(slope))
        # Rows that are certain count for nothing, however large they are.
        counted = (curvature > 0) | (slope != 0)
        z = np.where(counted, block.z, 0)
        # The level of an interval is part of the answer, and a probe must not depend on that.
        reach = abs(z) if seen.half_widths is None else 0.0
        signal = np.where(counted, block.signal, 0)
        centre, along = self._trend = (
            self._trend if any(self._trend) else _trend(signal, z, curvature)
        )
        signal -= centre
        lines = np.empty((self.lagged.stop, len(z)))
        lines[: self.precision] = block.lines
        sizes = lines[self.precision : self.offset]
        sizes[0], sizes[1], sizes[2], sizes[3] = 1, signal, signal, reach
        np.abs(block.lines).sum(axis=0, out=sizes[4])
        if self._louder:
            self._fill_lags(start, sizes[5:], lines[self.lagged])
        else:
            sizes[5:] = block.lines[: len(sizes) - 5]
        np.abs(sizes[2:], out=sizes[2:])
        lines[self.offset] = 1
        lines[self.middle] = reach < _MIDDLE
        square, cube = lines[self.bends]
        np.multiply(np.multiply(signal, signal, out=square), signal, out=cube)

        sharpening, edges, scores = z * slope + widening, self.edges, self.scores
        add_batch_sums(lines[: self.precision], slope, start, edges, scores)
        add_batch_sums(sizes, sharpening, start, edges, scores[:, self.precision :])
        add_batch_sums(lines[self.offset :], slope, start, edges, scores[:, self.offset :])
        if seen.half_widths is not None:
            stiff, place = np.zeros((len(sizes),) * 2), slice(self.precision, self.offset)
            add_gram(sizes, stiffness, stiff)
            self.information[place, place] += stiff
        sizes *= z + shift
        add_gram(lines, curvature, self.information)

        series = lines[:8]
        series[0], series[2] = slope, sharpening
        series[1] = 0 if along is None else slope * signal - along * sharpening
        np.square(series[:3], out=series[3:6])
        if seen.half_widths is not None:
            series[6:] = 0
        elif seen.ones is None or seen.zeros is None:
            np.abs(np.multiply(block.z, seen.sides[rows], out=series[6]), out=series[7])
        else:
            series[6] = block.z * (seen.ones[rows] - seen.zeros[rows])
            series[7] = abs(block.z) * (seen.ones[rows] + seen.zeros[rows])
        add_batch_sums(series, np.ones(len(z)), start, edges, in_time)

    def _fill_lags(self, start: int, louder: FloatArray, lacking: FloatArray) -> None:
        count = louder.shape[1]
        for source, (signal, mean) in enumerate(zip(self._model.inputs, self.means, strict=True)):
            past = signal.delay + signal.taps + max(_TAILS)
            window = centred_window(signal, start - past, start + count, mean)
            totals = window.cumsum()
            for line, lag in zip((*louder, *lacking), self._louder + self.lags, strict=True):
                newest, oldest = past - lag.lag, past - lag.lag - lag.width
                if lag.source == source and lag.width == 1:
                    line[:] = window[newest : newest + count]
                elif lag.source == source:
                    np.subtract(totals[newest:][:count], totals[oldest:][:count], out=line)
