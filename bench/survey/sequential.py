"""Estimators that move one threshold per channel."""

import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import binid
from bench.harness import Case
from bench.inputs import normal, sensor_makers

ESTIMATORS = {
    "RobbinsMonro": lambda **options: binid.RobbinsMonro(0.3, gain=2, bounds=(-9, 9), **options),
    "SelfTuning": lambda **options: binid.SelfTuning((-9, 9), rng=0, **options),
}
BIT_FORMS = {
    "bool": lambda bits: bits,
    "float": lambda bits: bits.astype(float),
    "list": lambda bits: bits.astype(int).tolist(),
    "masked": lambda bits: np.ma.MaskedArray(bits, np.zeros_like(bits)),
}


def running(estimator, maker, channels, **options):
    def prepare(size):
        steps = max(size // (channels or 1), 1)
        make = maker(steps)
        return lambda: estimator(channels=channels, **options).run(make(), steps)

    return prepare


def scheduled(channels, **schedules):
    def prepare(size):
        steps = max(size // (channels or 1), 1)
        make = sensor_makers(channels)["recorded float64"](steps)
        given = {name: np.linspace(*ends, steps) for name, ends in schedules.items()}
        return lambda: binid.RobbinsMonro(0.3, channels=channels).run(make(), steps, **given)

    return prepare


def on_workers(estimator, workers):
    def prepare(size):
        make = sensor_makers(1100)["simulated"](0)
        return lambda: estimator(channels=1100).run(make(), size // 1100, workers=workers)

    return prepare


def conversing(estimator, form, channels, applied=False, **options):
    def prepare(steps):
        answers = list(form(normal(steps, channels) > 0))

        def call():
            tuner = estimator(channels=channels, **options)
            for bit in answers:
                level = tuner.ask()
                tuner.tell(bit, threshold=level if applied else None)

        return call

    return prepare


def after_a_run(estimator, action):
    def prepare(channels):
        tuner = estimator(channels=channels)
        tuner.run(sensor_makers(channels)["simulated"](0)(), 200)
        return lambda: action(tuner)

    return prepare


def cases():
    for label, estimator in ESTIMATORS.items():
        for channels in (None, 3, 19, 1100):
            makers, name = sensor_makers(channels), f"{label}, channels={channels}"
            for kind, maker in makers.items():
                usual = 23_000 if kind == "callable" and (channels or 1) < 19 else 350_000
                yield Case(
                    f"{name}, {kind}", running(estimator, maker, channels), "step", 100, usual
                )
            recording = running(estimator, makers["simulated"], channels, record=True)
            yield Case(f"{name}, record=True", recording, "step", 100, 350_000)
            for kind, form in BIT_FORMS.items():
                telling = conversing(estimator, form, channels)
                yield Case(f"{name}, tell {kind}", telling, "call", 3, 130)
            telling = conversing(estimator, BIT_FORMS["bool"], channels, applied=True, record=True)
            yield Case(f"{name}, tell threshold=, record=True", telling, "call", 3, 130)
        for name, action in {
            "result": lambda tuner: tuner.result(),
            "pickle": lambda tuner: pickle.loads(pickle.dumps(tuner)),
        }.items():
            yield Case(f"{label}, {name}", after_a_run(estimator, action), "channel", 1, 3100)
    for channels in (None, 1100):
        simulated = sensor_makers(channels)["simulated"]
        for label, options in (
            ("RobbinsMonro", {"power": 0.7}),
            ("RobbinsMonro", {"power": 0}),
            ("RobbinsMonro", {"quantile": 0.9}),
            ("RobbinsMonro", {"inverted": True}),
            ("SelfTuning", {"quantile": 0.9}),
            ("SelfTuning", {"resolution": 0.1}),
            ("SelfTuning", {"tolerance": 1e-4}),
            ("SelfTuning", {"floor": 0.5, "lapse": 0.02}),
        ):
            kind = ESTIMATORS[label]
            name = f"{label}, channels={channels}, {options}"
            yield Case(name, running(kind, simulated, channels, **options), "step", 100, 350_000)
        for name, ends in {"step": (0.1, 1e-4), "quantile": (0.3, 0.7)}.items():
            call = scheduled(channels, **{name: ends})
            yield Case(f"RobbinsMonro, channels={channels}, {name}=", call, "step", 100, 350_000)
    with ProcessPoolExecutor(2) as pool:
        pool.submit(int).result()  # before memory is traced, which the children would inherit
        for label, estimator in ESTIMATORS.items():
            for name, workers in {"one thread": 1, "two threads": 2, "two processes": pool}.items():
                yield Case(f"{label}, {name}", on_workers(estimator, workers), "step", 1100, 10**7)
