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
from binid.systems.recorded._rows import Stretches, total

# Single lags are probed this far before and after the model's, and then as sums of so many.
_BEFORE, _AFTER, _TAILS = 2, 3, (8, 64)
# The noise's size is compared with that of so many columns, or lags of each input.
_COVARIATES = 4
# Any centre near an input's mean keeps the digits of the sums, so that of so many samples serves.
_CENTRING = 1024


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
        first, stop = model.subsets[-1][0]
        batches = len(rows) if len(rows) > 1 else batch_count(stop - first)
        self.edges = [first + (stop - first) * batch // batches for batch in range(batches + 1)]
        skip = (stop - first) // _CENTRING | 1
        windows = (u[first - delay : stop - delay : skip] for u, _, delay in model.inputs)
        self.means = [window.sum(dtype=float) / len(window) for window in windows]
        louder = [
            Lag(source, lag)
            for source, (_, _, delay) in enumerate(model.inputs)
            for lag in sorted({0, *range(delay, delay + _COVARIATES - 1)})
        ]
        self.precision = weights = model.size - 1
        covariates = len(louder) or min(_COVARIATES, weights)
        first_sums = ProbeSums(
            model.seen, point[-1], self.edges, weights, covariates, len(self.lags)
        )

        def add(sums: ProbeSums, block: Block) -> None:
            start, z, lines, _ = block
            given = self._lines(louder + self.lags, start, len(z)) if louder else lines[:covariates]
            sums.add(*block, given)

        def task(rows: Stretches) -> tuple[FloatArray, ...]:
            sums = first_sums.fresh()
            for block in model.blocks(rows, point):
                add(sums, block)
            return sums.totals

        # The tasks must share one trend.
        for block in model.blocks(rows, point):
            add(first_sums, block)
            if first_sums.has_trend:
                break
        totals, done = first_sums.totals, block.start + len(block.z)
        if rest := [(max(start, done), stop) for start, stop in rows if stop > done]:
            totals = total([totals, model.add_up(task, rest, point)])
        self.scores, self.information, in_time, neighbours = totals
        self.offset, self.middle = first_sums.shapes, first_sums.shapes + 1
        self.uneven, self.lagged = slice(weights + 1, self.offset), slice(first_sums.lags, None)
        self.bends = slice(self.middle + 1, first_sums.lags)
        self.course, self.squares, self.agreement = in_time[:, :3], in_time[:, 3:6], in_time[:, 6:]
        self.persistence = neighbours[0] / (neighbours[1] + 1e-300) ** 0.5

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
        model, point = self._model, self._point

        def task(rows: Stretches) -> tuple[FloatArray]:
            totals = np.zeros(len(self.lags))
            for start, z in model.arguments(rows, point):
                slopes = model.seen.terms(start, z, point[-1])[0]
                for source, (signal, mean) in enumerate(zip(model.inputs, self.means, strict=True)):
                    past = signal.delay + signal.taps + _AFTER
                    window = centred_window(signal, start - past, start + len(z), mean)
                    for line, (own, lag, width) in enumerate(self.lags):
                        if own == source and width == 1:
                            totals[line] += slopes.dot(window[past - lag :][: len(z)])
            return (totals,)

        totals: FloatArray = model.add_up(task, model.subsets[-1], point)[0]
        return totals
