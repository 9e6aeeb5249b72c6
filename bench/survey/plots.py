"""Pictures, drawn and rendered."""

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


def scanned(pixels):
    levels = np.linspace(-4, 4, 17)
    hits = np.sum(normal(20, pixels)[:, None] <= levels[:, None], axis=0)
    return binid.fit_curve(levels, hits.reshape(17, 10, -1), 20)


def case(draw, make, unit, small, usual, place=lambda figure: {"ax": figure.subplots()}):
    def prepare(size):
        result = make(size)

        def call():
            canvas = FigureCanvasAgg(Figure())
            draw(result, **place(canvas.figure))
            canvas.draw()

        return call

    return Case(draw.__name__, prepare, unit, small, usual)


def cases():
    yield case(plot.trajectory, recorded, "step", 100, 170_000)
    yield case(plot.ensemble, lambda steps: recorded(steps, 30), "step", 100, 17_000)
    yield case(plot.elimination, eliminated, "threshold", 5, 170)
    yield case(plot.curve, logged, "trial", 50, 17_000)
    yield case(plot.taps, fitted, "tap", 5, 170)
    yield case(plot.scan, scanned, "pixel", 50, 17_000, lambda figure: {"figure": figure})
    yield case(plot.bode, fitted, "tap", 5, 170, lambda figure: {"axes": figure.subplots(2)})
