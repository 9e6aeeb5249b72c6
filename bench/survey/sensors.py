"""Sensors."""

import numpy as np
from scipy import stats

import binid
from bench.harness import Case
from bench.inputs import normal, sensor_makers


def sampling(maker, channels):
    def prepare(size):
        steps = size // (channels or 1)
        make, threshold = maker(steps), normal(channels) / 10
        return lambda: make().sample(threshold, steps)

    return prepare


def calling(maker, channels):
    def prepare(steps):
        make, threshold = maker(steps), np.zeros(channels) if channels else 0.0

        def call():
            sensor = make()
            for _ in range(steps):
                sensor(threshold)

        return call

    return prepare


def tabulating(noise):
    return lambda size: lambda: binid.SimulatedSensor(np.zeros(size), noise)


def cases():
    for channels in (None, 3, 19, 1100):
        for kind, maker in sensor_makers(channels).items():
            if kind not in ("callable", "low-level"):
                name = f"{kind}, channels={channels}"
                yield Case(f"sample, {name}", sampling(maker, channels), "bit", 3300, 690_000)
                if kind in ("simulated", "recorded float32", "recorded masked"):
                    yield Case(f"call, {name}", calling(maker, channels), "call", 3, 700)
    for name, noise in {
        "a named family": stats.t(3),
        "new-style": stats.Normal(),
        "a histogram": stats.rv_histogram(np.histogram(normal(1000), 30), density=False),
    }.items():
        yield Case(f"SimulatedSensor, {name}", tabulating(noise), "channel", 1, 100_000)
