"""The stochastic approximation."""

import numba
import numpy as np
from scipy import stats

import binid
from bench.harness import Job
from bench.inputs import masked

VALUE, START, GAIN, LOW, HIGH = 2**0.5, 7.0, 4.0, -7.0, 7.0


@numba.njit(inline="always")
def moved(iterate, step, sample):
    return min(max(iterate + step * (0.5 - (sample <= iterate)), LOW), HIGH)


@numba.njit
def numba_simulate(generator, channels, steps):
    iterates = np.full(channels, START)
    for t in range(steps):
        step = GAIN / (t + 1)
        for c in range(channels):
            iterates[c] = moved(iterates[c], step, VALUE + generator.standard_normal())
    return iterates


@numba.njit
def numba_simulate_one(generator, steps):
    iterate = START
    for t in range(steps):
        iterate = moved(iterate, GAIN / (t + 1), VALUE + generator.standard_normal())
    return iterate


@numba.njit
def numba_replay(signal):
    iterates = np.full(signal.shape[1], START)
    for t in range(len(signal)):
        step = GAIN / (t + 1)
        for c in range(len(iterates)):
            iterates[c] = moved(iterates[c], step, signal[t, c])
    return iterates


@numba.njit
def numba_replay_one(signal):
    iterate = START
    for t in range(len(signal)):
        iterate = moved(iterate, GAIN / (t + 1), signal[t])
    return iterate


@numba.njit
def numba_replay_gaps(signal, gaps):
    iterates, counts = np.full(signal.shape[1], START), np.zeros(signal.shape[1])
    for t in range(len(signal)):
        for c in range(len(iterates)):
            counts[c] += not gaps[t, c]
            after = moved(iterates[c], GAIN / max(counts[c], 1), signal[t, c])
            iterates[c] = iterates[c] if gaps[t, c] else after
    return iterates


def python_loop(sensor, steps):
    iterate = START
    for t in range(steps):
        iterate += GAIN / (t + 1) * (0.5 - sensor(iterate))
        iterate = LOW if iterate < LOW else HIGH if iterate > HIGH else iterate
    return iterate


class PlainRule:
    """The rule as a minimal Python class."""

    __slots__ = ("gain", "high", "low", "n", "quantile", "value")

    def __init__(self):
        self.value, self.gain, self.quantile, self.n = START, GAIN, 0.5, 0
        self.low, self.high = LOW, HIGH

    def ask(self):
        return self.value

    def tell(self, bit):
        self.n += 1
        value = self.value + self.gain / self.n * (self.quantile - bit)
        self.value = self.low if value < self.low else self.high if value > self.high else value


def converse(estimator, bits):
    """`ask` and `tell` once for each bit."""
    for bit in bits:
        estimator.ask()
        estimator.tell(bit)
    return estimator.ask()


def estimator(channels=None):
    return binid.RobbinsMonro(START, gain=GAIN, bounds=(LOW, HIGH), channels=channels)


def simulate(noise, channels, steps, workers=1):
    sensor = binid.SimulatedSensor(VALUE, noise, rng=0)
    return estimator(channels).run(sensor, steps, workers=workers).value


def sfc64():
    return np.random.Generator(np.random.SFC64(0))


def both_near_value(ours, theirs):
    return abs(np.median(ours) - VALUE) < 0.02 > abs(np.median(theirs) - VALUE)


def jobs():
    normal, wide = stats.norm(), {"units": 4096 * 4000, "unit": "step"}
    yield Job(
        "simulate 4,096 channels × 4,000 steps",
        lambda: simulate(normal, 4096, 4000),
        {"numba, SFC64": lambda: numba_simulate(sfc64(), 4096, 4000)},
        7,
        both_near_value,
        **wide,
    )
    gaussian = {"binid, Gaussian": lambda: simulate(normal, 4096, 4000)}
    for name, noise in {
        "Student's t": stats.t(2),
        "Laplace (new-style)": stats.make_distribution(stats.laplace)(),
        "Poisson": stats.poisson(4, loc=-4),
    }.items():
        yield Job(
            f"the same, {name} noise",
            lambda noise=noise: simulate(noise, 4096, 4000),
            gaussian,
            0.67,
            both_near_value,
            **wide,
        )
    yield Job(
        "the same, `workers=2`",
        lambda: simulate(normal, 4096, 4000, workers=2),
        gaussian,
        1.7,
        np.array_equal,
        **wide,
    )
    yield Job(
        "simulate 1,000,000 channels × 1,000 steps, `workers=2`",
        lambda: simulate(normal, 10**6, 1000, workers=2),
        {"1 worker": lambda: simulate(normal, 10**6, 1000)},
        1.7,
        np.array_equal,
        10**9,
        "step",
    )
    long = {"units": 4_000_000, "unit": "step"}
    yield Job(
        "simulate one channel",
        lambda: simulate(normal, None, 4_000_000),
        {"numba, SFC64": lambda: numba_simulate_one(sfc64(), 4_000_000)},
        2,
        both_near_value,
        **long,
    )
    signal = VALUE + sfc64().standard_normal((4000, 4096))
    single = signal.ravel()[:4_000_000]
    yield Job(
        "replay one channel",
        lambda: estimator().run(binid.RecordedSensor(single), len(single)).value,
        {"numba": lambda: numba_replay_one(single)},
        2,
        np.array_equal,
        **long,
    )
    yield Job(
        "replay 4,096 channels",
        lambda: estimator(4096).run(binid.RecordedSensor(signal), len(signal)).value,
        {"numba": lambda: numba_replay(signal)},
        0.9,
        np.array_equal,
        **wide,
    )
    gappy = masked(single.reshape(-1, 16))
    yield Job(
        "replay 16 channels, 1% masked",
        lambda: estimator(16).run(binid.RecordedSensor(gappy), len(gappy)).value,
        {"numba": lambda: numba_replay_gaps(gappy.data, gappy.mask)},
        1,
        np.array_equal,
        **long,
    )
    samples = single[:100_000].tolist()

    def rig():
        left = iter(samples)
        return lambda threshold: next(left) <= threshold

    yield Job(
        "a sensor in Python",
        lambda: estimator().run(rig(), len(samples)).value,
        {"Python loop": lambda: python_loop(rig(), len(samples))},
        1,
        np.array_equal,
        len(samples),
        "step",
    )
    bits = (single[:100_000] <= VALUE).tolist()
    yield Job(
        "scalar `ask` + `tell`",
        lambda: converse(estimator(), bits),
        {"Python class": lambda: converse(PlainRule(), bits)},
        3,
        np.array_equal,
        len(bits),
        "step",
    )
