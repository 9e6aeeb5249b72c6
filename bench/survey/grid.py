"""Finitely many thresholds."""

import pickle

import numpy as np

import binid
from bench.harness import Case
from bench.inputs import normal, sensor_makers

GRID = np.linspace(-2, 2, 7)
BIT_FORMS = {
    "bool": lambda bits: bits,
    "Fortran": np.asfortranarray,
    "int64": lambda bits: bits.astype(np.int64),
    "float32": lambda bits: bits.astype(np.float32),
    "masked": lambda bits: np.ma.MaskedArray(bits, abs(normal(*bits.shape)) < 0.01),
}


def eliminating(maker, channels):
    """Median elimination whose plan has about the given number of bits."""

    def prepare(size):
        unit = binid.MedianElimination([-1, 1], epsilon=1, delta=0.9).plan.n * (channels or 1)
        promise = {"epsilon": min((unit / size) ** 0.5, 1), "delta": 0.9, "channels": channels}
        make = maker(2 * binid.MedianElimination([-1, 1], **promise).plan.n)
        return lambda: binid.MedianElimination([-1, 1], **promise).run(make())

    return prepare


def searching(kind, workers=1):
    def prepare(channels):
        make = sensor_makers(channels)[kind](1500)
        promise = {"epsilon": 0.05, "delta": 0.05, "channels": channels}
        return lambda: binid.OrderedSearch(GRID, **promise).run(make(), workers=workers)

    return prepare


def telling(form, channels):
    def prepare(size):
        bits = form(normal(size // (channels or 1), channels) > 0)
        promise = {"epsilon": 1e-4, "delta": 0.05, "channels": channels}
        search = binid.MedianElimination(GRID, **promise)
        return lambda: search.tell(bits)

    return prepare


def cases():
    for channels in (None, 3, 19, 1100):
        for kind, maker in sensor_makers(channels).items():
            usual = 23_000 if kind == "callable" and (channels or 1) < 19 else 690_000
            name = f"MedianElimination, channels={channels}, {kind}"
            yield Case(name, eliminating(maker, channels), "bit", 500, usual)
        for kind, form in BIT_FORMS.items():
            name = f"tell, channels={channels}, {kind}"
            yield Case(name, telling(form, channels), "bit", 3300, 690_000)
    for kind in sensor_makers(1):
        yield Case(f"OrderedSearch, {kind}", searching(kind), "channel", 1, 310)
    yield Case("OrderedSearch, two workers", searching("simulated", 2), "channel", 1, 310)
    for search in (binid.OrderedSearch, binid.MedianElimination):

        def saving(levels, search=search):
            grid = np.linspace(-2, 2, levels)
            return lambda: pickle.loads(pickle.dumps(search(grid, epsilon=0.1, delta=0.05)))

        yield Case(f"{search.__name__}, set up and pickle", saving, "threshold", 5, 31_000)
