"""signal = g(B/A · f(u)) + intercept, as a model of a record."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import scipy

from binid._core.ranges import BLOCK, blocks
from binid._core.types import FloatArray
from binid.systems._spline import Spline
from binid.systems.recorded._model import Block, Input, Model, Sums
from binid.systems.recorded._record import Record
from binid.systems.recorded._rows import Stretches
from binid.systems.recorded._sums import add_line_sums
from binid.systems.recorded._transfer import Transfer, margin_slope

# The prior deviation of the initial state, in the record's unit. It only keeps the first few bits
# from sending the state to infinity.
_STATE_DEVIATION = 10
# The last step in standard errors, of a final fit and of one that only starts another.
_TOLERANCE, _ROUGH = 0.02, 0.5
# Steps that take a pole towards the unit circle are held back, as by so much information on the
# log of its distance. The others then go on at full length.
_RELUCTANCE = 0.05
# A record of fewer time constants than this cannot tell a pole from a drift.
_FORGETTING = 4
# The ascent ends at the first of these precisions. From the second on, the noise may be rounding.
_MOST_PRECISION, NOISELESS = 1e12, 1e9


class Orders(NamedTuple):
    """The lags of each input, and the poles that they share."""

    taps: tuple[int, ...]
    delay: tuple[int, ...]
    poles: int

    @property
    def first(self) -> int:
        """The first sample whose lags all lie in the record."""
        return max(map(sum, zip(self.taps, self.delay, strict=True))) - 1


class OutputSpline(NamedTuple):
    """Splines whose knots widen with the linear block's response, as `offset` + `gradient` · point.

    Were they fixed, the fit could trade that block's gain for their place.
    """

    spline: Spline
    gradient: FloatArray
    offset: float

    def width(self, point: FloatArray) -> float:
        return self.offset + float(self.gradient.dot(point[: len(self.gradient)]))


class SystemModel(Model):
    """A point holds, at these slices: `b`, `a`, `state`, `constant`, `f` and `g`.

    A step moves the products of precision and weight, in which the likelihood of a linear model is
    concave. The information is Gauss and Newton's. Sums always begin at the record's first row.
    """

    concave = False
    # Whether the record begins in an unknown state.
    transient = True

    def __init__(
        self,
        record: Record,
        orders: Orders,
        input_splines: tuple[Spline, ...] = (),
        output_spline: OutputSpline | None = None,
    ) -> None:
        self.record, self.orders, self.poles = record, orders, orders.poles
        self.input_splines, self.output_spline = input_splines, output_spline
        self.seen, self.intercept = record.seen, record.intercept
        self.censored = record.censored
        self.samples = [[(record.first, len(record.levels))]]
        self.inputs = list(map(Input, record.inputs, orders.taps, orders.delay))
        counts = (
            sum(orders.taps),
            orders.poles,
            orders.poles * self.transient,
            record.intercept,
            sum(len(spline.slopes) for spline in input_splines),
            len(output_spline.spline.slopes) if output_spline else 0,
        )
        edges = [0, *itertools.accumulate(counts)]
        self.slices = list(map(slice, edges, edges[1:]))
        self.b, self.a, self.state, self.constant, self.f, self.g = self.slices
        self.size = edges[-1] + 1

    def varied(self, orders: Orders) -> Self:
        """The linear system of these orders, on the same record."""
        return type(self)(self.record, orders)

    def adopt(self, other: "SystemModel", point: FloatArray) -> FloatArray:
        """The `point` of a model with the same taps, and no more of anything else."""
        own = np.zeros(self.size)
        for here, there in zip(self.slices, other.slices, strict=True):
            own[here.start : here.start + there.stop - there.start] = point[there]
        own[-1] = point[-1]
        return own

    def filters(self, point: FloatArray) -> list[tuple[FloatArray, FloatArray]]:
        a, filters, start = np.concatenate([[1], -point[self.a]]), [], 0
        for taps, delay in zip(*self.orders[:2], strict=True):
            filters.append((np.concatenate([np.zeros(delay), point[start : start + taps]]), a))
            start += taps
        return filters

    def simulate(
        self, stop: int, point: FloatArray, guide: FloatArray | None = None
    ) -> Iterator[tuple[int, FloatArray, FloatArray]]:
        """Blocks of the signal from sample 0, each with its start and its derivatives as lines.

        The last line is left for the caller. A `guide` is as in `Transfer.advance`.
        """
        height = min(max(BLOCK // self.size, 1024), stop)
        transfer = Transfer(point, *self.orders, self.record.first, height)
        states: dict[int, FloatArray] = {}
        for start, end in blocks(0, stop, height):
            lines, inputs = np.empty((self.size, end - start)), self.record.inputs[:, start:end]
            if self.input_splines:
                inputs = self._bend_inputs(point, inputs, lines[self.f], states)
            signal = transfer.advance(inputs, lines, None if guide is None else guide[start:end])
            if self.output_spline:
                self._bend_output(self.output_spline, point, signal, lines)
            if self.intercept:
                lines[self.constant] = 1
                signal += point[self.constant]
            yield start, signal, lines

    def _bend_output(
        self, output: OutputSpline, point: FloatArray, signal: FloatArray, lines: FloatArray
    ) -> None:
        """Applies g to the signal and its derivatives, in place."""
        width, weights, inner = output.width(point), point[self.g], lines[: self.g.start]
        x = signal / width
        bases, slope = output.spline.basis(x), output.spline.slope(x, weights)
        bend, lines[self.constant], lines[self.g] = weights @ bases, 0, width * bases
        inner *= slope
        inner += output.gradient[:, None] * (bend - x * (slope - 1))
        signal += width * bend

    def _bend_inputs(
        self, point: FloatArray, inputs: FloatArray, out: FloatArray, states: dict[int, FloatArray]
    ) -> FloatArray:
        """f of each input. `out` receives the response to each spline, from these `states`."""
        bent = inputs.copy()
        weights = point[self.f].reshape(len(inputs), -1)
        lines = out.reshape(*weights.shape, -1)
        for i, (b, a) in enumerate(self.filters(point)):
            bases = self.input_splines[i].basis(inputs[i])
            bent[i] += weights[i] @ bases
            state = states.get(i, np.zeros((len(bases), max(len(a), len(b) - 1))))
            lines[i], states[i] = scipy.signal.lfilter(b, np.append(a, 0), bases, zi=state)
        return bent

    def sums(
        self,
        rows: Stretches,
        point: FloatArray,
        with_information: bool = True,
        guide: FloatArray | None = None,
    ) -> Sums:
        precision, likelihood = point[-1], 0.0
        score, information = np.zeros(self.size), np.zeros((self.size, self.size))
        if self.poles:
            if (outward := margin_slope(point[self.a])) is None:
                return Sums(-math.inf, score, information)
            information[self.a, self.a] = _RELUCTANCE / precision**2 * outward * outward[:, None]
            state = point[self.state] / _STATE_DEVIATION
            likelihood -= state.dot(state) / 2
            score[self.state] = state / (_STATE_DEVIATION * precision)
            information.flat[:: self.size + 1] += self.prior(point)
        for start, signal, lines in self.simulate(rows[-1][1], point, guide):
            np.subtract(self.record.levels[start : start + len(signal)], signal, out=lines[-1])
            likelihood += add_line_sums(self.seen, start, lines, precision, score, information)
        return Sums(likelihood, score, information)

    def admits(self, point: FloatArray) -> bool:
        return margin_slope(point[self.a]) is not None

    def prior(self, point: FloatArray) -> FloatArray:
        diagonal = np.zeros(self.size)
        diagonal[self.state] = (_STATE_DEVIATION * point[-1]) ** -2
        return diagonal

    def blocks(self, rows: Stretches, point: FloatArray) -> Iterator[Block]:
        for start, signal, lines in self.simulate(rows[-1][1], point):
            for left, right in rows:
                kept = slice(max(left - start, 0), min(right - start, len(signal)))
                if kept.start < kept.stop:
                    z = point[-1] * (self.record.levels[start:][kept] - signal[kept])
                    yield Block(start + kept.start, z, lines[:-1, kept], signal[kept])

    def curvature(self, point: FloatArray, information: FloatArray) -> float:
        # The last line is z over the precision, and a sample's curvature times z² is about 1.
        return float(information[-1, -1] * point[-1] ** 2) / 2

    def signal(self, stop: int, point: FloatArray) -> FloatArray:
        """The first samples of the signal."""
        return np.concatenate([signal for _, signal, _ in self.simulate(stop, point)])

    def outlasts(self, point: FloatArray, samples: float) -> bool:
        """Whether some pole's time constant is longer than so many samples."""
        outwards = (1 + 1 / samples) ** np.arange(1, self.poles + 1)
        return margin_slope(point[self.a] * outwards) is None

    def never_settles(self, point: FloatArray) -> bool:
        """Whether the initial state lasts through much of the record."""
        return self.outlasts(point, len(self.record.levels) / _FORGETTING)

    def lingering(self, point: FloatArray) -> float:
        """What the intercept owes to the initial state, in the record's second half.

        A slow pole's state can stand in for the intercept, and a prediction has no state.
        """
        samples = len(self.record.levels)
        if not (self.intercept and self.never_settles(point)):
            return 0.0
        at_rest = point.copy()
        at_rest[self.state] = 0
        transient = self.signal(samples, point) - self.signal(samples, at_rest)
        return float(transient[samples // 2 :].mean())

    def moved(self, point: FloatArray, step: FloatArray) -> FloatArray:
        precision = point[-1] + step[-1]
        moved: FloatArray = point - step / precision
        moved[-1] = precision
        return moved

    def measure(self, point: FloatArray, step: FloatArray, gain: float) -> tuple[float, float]:
        # Exact values without noise would double the precision for ever.
        size = abs(point[-1]) * math.sqrt(len(self.record.levels))
        return math.sqrt(abs(gain)) * (point[-1] < _MOST_PRECISION), size

    def tolerance(self, count: int, final: bool) -> float:
        return _TOLERANCE if final else _ROUGH

    def perfect(self, point: FloatArray, free: int) -> float:
        return math.inf if self.record.exact else -0.5

    def relative(self, point: FloatArray, steps: FloatArray) -> FloatArray:
        relative = steps.copy()
        relative[-1] /= point[-1]
        return relative
