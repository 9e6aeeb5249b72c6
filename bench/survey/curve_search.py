"""Adaptive search for a response curve."""

import pickle

import numpy as np

from bench.harness import Case
from bench.inputs import masked, normal, sensor_makers
from binid import CurveSearch

BOUNDS = -30, 30
OPTIONS = {
    "two choices": {"floor": 0.5, "lapse": 0.02},
    "a tail, gumbel": {"quantile": 0.01, "model": "gumbel"},
    "logistic, 4,096 levels": {"levels": np.linspace(*BOUNDS, 4096), "model": "logistic"},
    "max_step": {"start": 5, "max_step": 1},
}


def running(maker, channels, trials, workers=1, **options):
    def prepare(size):
        trips = max(size // (channels or 1), 1)
        make = maker(trips * trials)
        return lambda: CurveSearch(BOUNDS, channels=channels, **options).run(
            make(), trips, trials=trials, workers=workers
        )

    return prepare


def telling(form, channels):
    def prepare(size):
        signal = form(normal(max(size // (channels or 1), 1), channels))

        def call():
            search = CurveSearch(BOUNDS, channels=channels)
            for row in signal:
                search.tell(row <= search.ask())

        return call

    return prepare


def after(call):
    def prepare(channels):
        search = CurveSearch(BOUNDS, channels=channels)
        search.run(sensor_makers(channels)["simulated"](45)(), 45)
        return lambda: call(search)

    return prepare


def cases():
    for channels in (None, 70):
        makers = sensor_makers(channels)
        for kind in ("simulated", "recorded int16", "recorded masked", "callable", "low-level"):
            for trials in (1, 130):
                name = f"run, channels={channels}, {kind}, {trials} a trip"
                yield Case(name, running(makers[kind], channels, trials), "trip", 20, 700)
        for kind, form in {"arrays": np.asarray, "masked": masked}.items():
            yield Case(
                f"ask and tell, channels={channels}, {kind}",
                telling(form, channels),
                "trip",
                20,
                700,
            )
    for kind, options in OPTIONS.items():
        maker = sensor_makers(7)["simulated"]
        yield Case(f"run, {kind}", running(maker, 7, 1, **options), "trip", 70, 700)
    yield Case("result", after(CurveSearch.result), "channel", 1, 90)
    yield Case("result, 2 workers", after(lambda x: x.result(workers=2)), "channel", 1, 90)
    maker = sensor_makers(700)["simulated"]
    yield Case("run, channels=700, 2 workers", running(maker, 700, 1, 2), "trip", 700, 7000)
    # Each has other trials than the last, or it would have nothing to choose.
    twice = after(lambda search: [search.ask(trials, workers=2) for trials in (1, 2)])
    yield Case("ask twice, 2 workers", twice, "channel", 1, 90)
    yield Case("pickle", after(lambda search: pickle.loads(pickle.dumps(search))), "channel", 1, 90)
