"""Pictures, drawn and rendered."""

from functools import partial

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import stats

import binid
from bench.harness import Case
from bench.inputs import normal
from binid import plot


def recorded(steps, channels=None):
    sensor = binid.SimulatedSensor(0.3, stats.norm(), rng=0)
    return binid.SelfTuning((-9, 9), channels=channels, record=True, rng=0).run(sensor, steps)


def eliminated(count):
    search = binid.MedianElimination(np.linspace(-2, 2, count), epsilon=0.9, delta=0.3)
    return search.run(binid.SimulatedSensor(0.3, stats.norm(), rng=0))


def logged(trials):
    levels, noise = normal(2, trials)
    return binid.fit_curve(levels, noise <= levels)


def fitted(taps):
    u, y = normal(2, 4 * taps)
    return binid.minimize_risk(binid.Lagged(u, taps), y)


def fitted_to_bits(taps):
    u, thresholds, noise = normal(3, 40 * taps)
    return binid.fit_binary(binid.Lagged(u, taps), thresholds, u + noise <= thresholds)


def dosed(trials):
    levels, noise = normal(2, trials)
    return binid.fit_curve(np.exp(levels), noise <= levels, log=True)


def scanned(pixels, shape=(10, -1)):
    levels = np.linspace(-4, 4, 17)
    hits = np.sum(normal(20, pixels)[:, None] <= levels[:, None], axis=0)
    return binid.fit_curve(levels, hits.reshape(17, *shape), 20)


def place(draw, figure):
    if draw is plot.scan:
        return {"figure": figure}
    return {"axes": figure.subplots(2)} if draw is plot.bode else {"ax": figure.subplots()}


def case(draw, make, unit, small, usual, variant="", **options):
    def prepare(size):
        result = make(size)

        def call():
            canvas = FigureCanvasAgg(Figure())
            draw(result, **options, **place(draw, canvas.figure))
            canvas.draw()

        return call

    return Case(f"{draw.__name__} {variant}".strip(), prepare, unit, small, usual)


def cases():
    yield case(plot.trajectory, recorded, "step", 100, 170_000)
    thirty = partial(recorded, channels=30)
    yield case(plot.trajectory, thirty, "step", 100, 17_000, "of a channel", channel=7, truth=0.3)
    yield case(plot.ensemble, thirty, "step", 100, 17_000)
    yield case(plot.ensemble, thirty, "step", 100, 17_000, "of errors", truth=np.full(30, 0.3))
    yield case(plot.ensemble, partial(recorded, 100), "channel", 10, 17_000, "of many channels")
    yield case(plot.elimination, eliminated, "threshold", 5, 170)
    yield case(plot.curve, logged, "trial", 50, 17_000)
    yield case(plot.curve, dosed, "trial", 50, 17_000, "in log dose", bins=100, confidence=0.9)
    yield case(plot.taps, fitted, "tap", 5, 170)
    yield case(plot.taps, fitted_to_bits, "tap", 5, 100, "with bars", confidence=0.9)
    yield case(plot.scan, scanned, "pixel", 50, 17_000)
    yield case(plot.scan, partial(scanned, shape=(-1,)), "pixel", 50, 17_000, "of one axis")
    yield case(plot.bode, fitted, "tap", 5, 170)
    yield case(plot.bode, fitted_to_bits, "tap", 5, 100, "with bands", fs=8000, confidence=0.9)
