"""Scores, batch by batch, of the parameters that a fitted model lacks.

A *probe* is the line that one more parameter would have. A probe of the noise's size is z times a
covariate, and a probe of the signal is any other line.
"""

from typing import NamedTuple

import numpy as np

from binid._core.types import FloatArray
from binid._stats.score_tests import batch_count
from binid.systems.recorded._model import Block, Input, Model
from binid.systems.recorded._probe_sums import ProbeSums
from binid.systems.recorded._rows import Stretches
from binid.systems.recorded._sums import add_gram

# Single lags are probed this far before and after the model's, and then as sums of so many.
_BEFORE, _AFTER, _TAILS = 2, 3, (8, 64)
# The noise's size is compared with that of so many columns, or lags of each input.
_COVARIATES = 4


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


def _trend(model: Model, block: Block, precision: float) -> tuple[float, float, bool]:
    """The signal's centre, its slope against z, and whether z leaves anything of it."""
    curvature = model.seen.terms(block.start, block.z, precision)[1]
    rows, sums = np.empty((3, len(curvature))), np.zeros((3, 3))
    near = block.signal[curvature.argmax()]
    rows[0], rows[1], rows[2] = 1, block.signal - near, block.z
    add_gram(rows, curvature, sums)
    (weight, level, middle), (_, signals, both), (_, _, squares) = sums.tolist()
    if not weight > 0:
        return 0, 0, False
    signals, both = signals - level * level / weight, both - level * middle / weight
    along = both / (squares - middle * middle / weight or 1)
    return near + level / weight, along, along * both < 0.999 * signals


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
        # Any centre near the mean keeps the digits of the sums.
        skip = (stop - first) // 1024 | 1
        windows = (u[first - delay : stop - delay : skip] for u, _, delay in model.inputs)
        self.means = [window.sum(dtype=float) / len(window) for window in windows]
        louder = [
            Lag(source, lag)
            for source, (_, _, delay) in enumerate(model.inputs)
            for lag in sorted({0, *range(delay, delay + _COVARIATES - 1)})
        ]
        self.precision = weights = model.size - 1
        covariates, trend = len(louder) or min(_COVARIATES, weights), (0.0, 0.0, False)
        sums = ProbeSums(model.seen, point[-1], self.edges, weights, covariates, len(self.lags))
        for block in model.blocks(rows, point):
            trend = trend if any(trend) else _trend(model, block, point[-1])
            start, z, lines, signal = block
            given = self._lines(louder + self.lags, start, len(z)) if louder else lines[:covariates]
            sums.add(start, z, lines, signal, given, *trend)
        self.scores, self.information = sums.scores, sums.information
        self.uneven, self.offset, self.middle = (
            slice(weights + 1, sums.shapes),
            sums.shapes,
            sums.shapes + 1,
        )
        self.bends, self.lagged = slice(sums.shapes + 2, sums.lags), slice(sums.lags, None)
        in_time = sums.in_time
        self.course, self.squares, self.agreement = in_time[:, :3], in_time[:, 3:6], in_time[:, 6:]
        self.persistence = sums.neighbours / (sums.neighbour_squares + 1e-300) ** 0.5

    def _lines(self, lags: list[Lag], start: int, count: int) -> FloatArray:
        lines = np.empty((len(lags), count))
        for source, (signal, mean) in enumerate(zip(self._model.inputs, self.means, strict=True)):
            past = signal.delay + signal.taps + max(_TAILS)
            window = centred_window(signal, start - past, start + count, mean)
            totals = window.cumsum()
            for line, (own, lag, width) in enumerate(lags):
                newest = slice(past - lag, past - lag + count)
                if own == source and width == 1:
                    lines[line] = window[newest]
                elif own == source:
                    np.subtract(
                        totals[newest], totals[past - lag - width :][:count], out=lines[line]
                    )
        return lines

    def lag_totals(self) -> FloatArray:
        """The scores of the single `lags` over all rows, however few the sums cover; else 0."""
        model, totals = self._model, np.zeros(len(self.lags))
        for start, z in model.arguments(self._point):
            slopes = model.seen.terms(start, z, self._point[-1])[0]
            for source, (signal, mean) in enumerate(zip(model.inputs, self.means, strict=True)):
                past = signal.delay + signal.taps + _AFTER
                window = centred_window(signal, start - past, start + len(z), mean)
                for line, (own, lag, width) in enumerate(self.lags):
                    if own == source and width == 1:
                        totals[line] += slopes.dot(window[past - lag :][: len(z)])
        return totals
