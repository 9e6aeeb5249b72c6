"""One fixed threshold."""

import numpy as np
from scipy import stats

import binid
from bench.harness import Case
from bench.inputs import normal

NOISES = {"normal": stats.norm(), "Laplace": stats.laplace(), "new-style": stats.Normal()}


def inverting(noise, trials, dtype, workers=1):
    def prepare(channels):
        rng = np.random.default_rng(0)
        counts = trials(rng, channels)
        ones = rng.binomial(counts, rng.uniform(0.1, 0.9, channels)).astype(dtype)
        return lambda: binid.fixed_threshold(0.3, ones, counts, noise=noise, workers=workers)

    return prepare


def bounding(noise):
    def prepare(channels):
        values = normal(channels)
        return lambda: binid.cramer_rao(0.3, values, 700, noise=noise)

    return prepare


def cases():
    for name, noise in NOISES.items():
        for kind, trials in {
            "700 trials": lambda rng, channels: 700,
            "a million trials": lambda rng, channels: 10**6,
            "own trials": lambda rng, channels: rng.integers(300, 3000, channels),
        }.items():
            yield Case(
                f"fixed_threshold, {name}, {kind}",
                inverting(noise, trials, int),
                "channel",
                3,
                13_000,
            )
        yield Case(f"cramer_rao, {name}", bounding(noise), "channel", 3, 130_000)
    for dtype in ("int16", "float32"):
        prepare = inverting(NOISES["normal"], lambda rng, channels: 700, dtype)
        yield Case(f"fixed_threshold, {dtype}", prepare, "channel", 3, 130_000)
    prepare = inverting(NOISES["normal"], lambda rng, channels: 700, int, workers=2)
    yield Case("fixed_threshold, 2 workers", prepare, "channel", 3, 130_000)
