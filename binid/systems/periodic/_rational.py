"""The steady response of B/A to a periodic input, as a model for the fitter of all records."""

from collections.abc import Iterator

import numpy as np

from binid._core.status import Status
from binid._core.types import FloatArray
from binid._stats.censored import TWO_SIDED, Seen
from binid._stats.links import LINKS
from binid.systems.periodic._levels import Levels
from binid.systems.recorded._record import Record
from binid.systems.recorded._rows import Stretches
from binid.systems.recorded._search import ascend, fit_each_order
from binid.systems.recorded._system_model import Orders, SystemModel


def lags_of_period(period: FloatArray, first: int, count: int) -> FloatArray:
    """A view whose row t is period[t − first], period[t − first − 1], and so on."""
    extended = np.take(period, np.arange(1 - first - count, len(period) - first), mode="wrap")
    return np.lib.stride_tricks.sliding_window_view(extended, count)[:, ::-1]


class _SteadyModel(SystemModel):
    """The record is one period. Each phase, and its level, may be multiplied by a `weight`."""

    transient = False
    weight: FloatArray | float = 1.0

    def memory(self, point: FloatArray) -> int:
        return len(self.record.levels)  # so the period is never cut into tasks

    def simulate(
        self, rows: Stretches, point: FloatArray, guide: FloatArray | None = None
    ) -> Iterator[tuple[int, FloatArray, FloatArray]]:
        stop = len(self.record.levels)
        ((b, a),), lines = self.filters(point), np.ones((self.size, stop))
        response = 1 / np.fft.rfft(a, stop)

        def fed_back(period: FloatArray, first: int, count: int) -> FloatArray:
            return lags_of_period(
                np.fft.irfft(np.fft.rfft(period) * response, stop), first, count
            ).T

        lines[self.b] = fed_back(self.record.inputs[0], 0, len(b))
        signal = b @ lines[self.b]
        if self.poles:
            lines[self.a] = fed_back(signal if guide is None else guide, 1, self.poles)
        yield 0, (signal + point[self.constant].sum()) * self.weight, lines * self.weight


def fit_rational(
    u: FloatArray, known: Levels, taps: int, poles: int, intercept: bool
) -> tuple[FloatArray, FloatArray, FloatArray, Status]:
    """Minimises the output error. Returns the weights, the output, its Jacobian and a status."""
    phases, used, orders = len(u), known.weight > 0, Orders((taps,), (0,), poles)
    seen = Seen(LINKS["normal"].code, np.int8(TWO_SIDED) * used, np.zeros(phases))
    centre = float(known.value[used].mean()) * intercept
    levels = known.value - centre
    plain, weighted = (
        _SteadyModel(Record(u[None], levels * weight, seen, 0, intercept), orders)
        for weight in (1, known.weight)
    )
    weighted.weight = known.weight
    guide = np.interp(np.arange(phases), np.flatnonzero(used), levels[used], period=phases)
    with np.errstate(all="ignore"):
        (found,) = fit_each_order(plain.varied(orders._replace(poles=0)), phases, [poles], guide)
        peak = ascend(weighted, phases, found.peak.point, final=True).peak
    ((_, output, lines),) = plain.simulate([(0, phases)], peak.point)
    peak.point[plain.constant] += centre
    return peak.point[:-1], output + centre, lines[:-1].T, peak.status
