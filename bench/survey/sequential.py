"""Estimators that move one threshold per channel."""

import pickle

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
            ("SelfTuning", {"quantile": 0.9}),
            ("SelfTuning", {"resolution": 0.1}),
            ("SelfTuning", {"tolerance": 1e-4}),
            ("SelfTuning", {"floor": 0.5, "lapse": 0.02}),
        ):
            kind = ESTIMATORS[label]
            name = f"{label}, channels={channels}, {options}"
            yield Case(name, running(kind, simulated, channels, **options), "step", 100, 350_000)
