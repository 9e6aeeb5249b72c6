"""signal = g(B/A · f(u)) + intercept, as a model of a record."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from binid._core.ranges import BLOCK, blocks
from binid._core.types import FloatArray
from binid.systems._spline import Spline
from binid.systems.recorded._model import Block, Input, Model, Sums
from binid.systems.recorded._record import Record
from binid.systems.recorded._rows import Stretches, add_up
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
# A state falls below rounding in so many time constants, and so many more for each pole, since
# poles may coincide. The search for that time starts at so many samples.
_DECAY, _DECAY_PER_POLE, _SHORTEST_MEMORY = 40, 4, 1024
# A task is so many times longer than the samples that it needs to reach the system's state.
_LEAST_TASK = 16
# A block's lines have as many entries as the record has samples, up to this: more take memory, and
# with fewer, threads wait for the GIL. It has at least so many samples, to spread Python's cost.
_LARGEST_BLOCK, _LOWEST_BLOCK = 2**19, 1024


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
    concave. The information is Gauss and Newton's.
    """

    concave = False
    # Whether the record begins in an unknown state. If not, a subclass has its own `simulate`.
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
        self.censored, self.threads = record.censored, record.threads
        self.subsets = [[(record.first, len(record.levels))]]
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

    def memory(self, point: FloatArray) -> int:
        """So many samples after it was at rest, the system is in the right state, to rounding."""
        decay, samples = _DECAY + _DECAY_PER_POLE * self.poles, _SHORTEST_MEMORY * bool(self.poles)
        while 0 < samples < len(self.record.levels) and self.outlasts(point, samples / decay):
            samples *= 2
        return samples + self.orders.first

    def _start_for(self, sample: int, point: FloatArray) -> int:
        return max(sample - self.memory(point), 0) if sample > self.record.first else 0

    def add_up(
        self, function: Callable[[Stretches], tuple[Any, ...]], rows: Stretches, point: FloatArray
    ) -> tuple[Any, ...]:
        if self.poles and rows[-1][1] <= _LEAST_TASK * _SHORTEST_MEMORY:  # too few for two tasks
            return function(rows)
        return add_up(function, rows, self.size, self.threads, _LEAST_TASK * self.memory(point))

    def simulate(
        self, rows: Stretches, point: FloatArray, guide: FloatArray | None = None
    ) -> Iterator[tuple[int, FloatArray, FloatArray]]:
        """Blocks of the signal that cover `rows`, each with its start and its derivatives as lines.

        The last line is left for the caller. A `guide` is as in `Transfer.advance`.
        """
        entries = min(max(len(self.record.levels), BLOCK), _LARGEST_BLOCK)
        height, reached = max(entries // self.size, _LOWEST_BLOCK), -1
        for left, right in rows:
            if (start := self._start_for(left, point)) > reached:
                transfer = Transfer(
                    point, *self.orders, self.record.first - start, min(height, rows[-1][1] - start)
                )
                reached = start
                states: dict[int, FloatArray] = {}
            for start, end in blocks(reached, right, height):
                lines, inputs = np.empty((self.size, end - start)), self.record.inputs[:, start:end]
                if self.input_splines:
                    inputs = self._bend_inputs(point, inputs, lines[self.f], states)
                signal = transfer.advance(
                    inputs, lines, None if guide is None else guide[start:end]
                )
                if self.output_spline:
                    self._bend_output(self.output_spline, point, signal, lines)
                if self.intercept:
                    lines[self.constant] = 1
                    signal += point[self.constant]
                if (skipped := max(left - start, 0)) < len(signal):
                    yield start + skipped, signal[skipped:], lines[:, skipped:]
            reached = right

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

    def _residuals(
        self, rows: Stretches, point: FloatArray
    ) -> Iterator[tuple[int, FloatArray, FloatArray]]:
        for start, signal, lines in self.simulate(rows, point):
            np.subtract(self.record.levels[start : start + len(signal)], signal, out=lines[-1])
            yield start, lines[-1], lines

    def _sum_stretch(
        self, point: FloatArray, rows: Stretches
    ) -> tuple[float, FloatArray, FloatArray]:
        if self.input_splines or self.output_spline or not self.transient:
            return self.line_sums(self._residuals(rows, point), point[-1])
        record, ((first, stop),) = self.record, rows  # the same sums, with the GIL given up once
        start = self._start_for(first, point)
        transfer = Transfer(point, *self.orders, record.first - start, _LOWEST_BLOCK)
        return transfer.sums(self.seen, record.inputs, record.levels, start, first, stop)

    def sums(self, rows: Stretches, point: FloatArray, with_information: bool = True) -> Sums:
        if (outward := margin_slope(point[self.a])) is None:
            return Sums(-math.inf, np.zeros(self.size), np.zeros((self.size, self.size)))
        likelihood, score, information = self.add_up(
            functools.partial(self._sum_stretch, point), rows, point
        )
        if self.poles:
            outward *= math.sqrt(_RELUCTANCE) / point[-1]
            information[self.a, self.a] += outward * outward[:, None]
            for place in range(self.state.start, self.state.stop):
                state, weight = point[place] / _STATE_DEVIATION, 1 / (_STATE_DEVIATION * point[-1])
                likelihood -= state * state / 2
                score[place] += state * weight
                information[place, place] += weight * weight
        return Sums(likelihood, score, information)

    def admits(self, point: FloatArray) -> bool:
        return margin_slope(point[self.a]) is not None

    def prior(self, point: FloatArray) -> FloatArray:
        diagonal = np.zeros(self.size)
        diagonal[self.state] = (_STATE_DEVIATION * point[-1]) ** -2
        return diagonal

    def blocks(self, rows: Stretches, point: FloatArray) -> Iterator[Block]:
        for start, signal, lines in self.simulate(rows, point):
            z = point[-1] * (self.record.levels[start : start + len(signal)] - signal)
            yield Block(start, z, lines[:-1], signal)

    def curvature(self, point: FloatArray, information: FloatArray) -> float:
        # The last line is z over the precision, and a sample's curvature times z² is about 1.
        return float(information[-1, -1] * point[-1] ** 2) / 2

    def signal(self, stop: int, point: FloatArray) -> FloatArray:
        """The first samples of the signal."""
        return np.concatenate([signal for _, signal, _ in self.simulate([(0, stop)], point)])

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
