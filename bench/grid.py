"""Finitely many thresholds."""

import numba
import numpy as np
from scipy import signal, stats

import binid
from bench.harness import Job

PAPER, WIDE, DELTA = np.linspace(0, 2, 32), np.linspace(-10, 10, 4096), 0.05
NORMAL = stats.norm()


@numba.njit
def numba_rewards(bits):
    total = 0
    for i in range(len(bits) // 2):
        total += bits[2 * i] != bits[2 * i + 1]
    return total


@numba.njit
def numba_rewards_by_channel(bits):
    totals = np.zeros(bits.shape[1], np.int32)
    for i in range(len(bits) // 2):
        first, second = bits[2 * i], bits[2 * i + 1]
        for channel in range(len(totals)):
            totals[channel] += first[channel] != second[channel]
    return totals


def told_rewards(bits, epsilon):
    """The summed reward of each of two thresholds, when both are told the same block."""
    channels = bits.shape[1] if bits.ndim == 2 else None
    search = binid.MedianElimination([0, 1], epsilon=epsilon, delta=DELTA, channels=channels)
    search.tell(bits)
    search.tell(bits)
    return np.rint(search.result().rounds[0].rewards[0] * (len(bits) // 2))


def tell_job(name, epsilon, shape, peer, target):
    """Times `tell` alone, on a search so long that it never ends; checks on one that does."""
    pairs = binid.MedianElimination([0, 1], epsilon=epsilon, delta=DELTA).plan.repetitions[0]
    bits = np.random.default_rng(0).integers(2, size=(2 * pairs, *shape), dtype=bool)
    channels = shape[0] if shape else None
    endless = binid.MedianElimination([0, 1], epsilon=1e-6, delta=DELTA, channels=channels)
    return Job(
        name,
        lambda: endless.tell(bits),
        {"numba": lambda: peer(bits)},
        target,
        lambda _, theirs: np.array_equal(told_rewards(bits, epsilon), theirs),
        bits.size,
        "bit",
    )


def numpy_elimination(thresholds, value, repetitions):
    generator, noise = np.random.Generator(np.random.SFC64(0)), np.empty(1 << 15, np.float32)
    survivors, rewards = np.arange(len(thresholds)), np.zeros(len(thresholds))
    for pairs in repetitions:
        for arm in survivors:
            for start in range(0, 2 * pairs, len(noise)):
                block = noise[: 2 * pairs - start]
                generator.standard_normal(dtype=np.float32, out=block)
                bits = block <= np.float32(thresholds[arm] - value)
                rewards[arm] += np.count_nonzero(bits[::2] != bits[1::2])
        survivors = survivors[np.argsort(-rewards[survivors])[: (len(survivors) + 1) // 2]]
    return thresholds[survivors[0]]


def simulate(kind, thresholds, epsilon, value, seed=0, workers=1):
    channels = np.size(value) if np.ndim(value) else None
    search = kind(thresholds, epsilon=epsilon, delta=DELTA, channels=channels)
    return search.run(binid.SimulatedSensor(value, NORMAL, rng=seed), workers=workers)


def keeps_promise(thresholds, epsilon, value, chosen):
    def loss(threshold):
        return 2 * (NORMAL.cdf(threshold - value) - 0.5) ** 2

    above = np.searchsorted(thresholds, value)
    return (
        loss(chosen) <= np.minimum(loss(thresholds[above - 1]), loss(thresholds[above])) + epsilon
    )


def workers_job(name, kind, thresholds, epsilon, channels):
    values = np.random.default_rng(0).uniform(0.5, 1.5, channels)
    return Job(
        f"{name}, {channels:,} channels, `workers=2`",
        lambda: simulate(kind, thresholds, epsilon, values, workers=2).index,
        {"one worker": lambda: simulate(kind, thresholds, epsilon, values).index},
        1.7,
        np.array_equal,
        channels,
        "search",
    )


def jobs():
    yield tell_job("`tell`, blocks of 1e6 bits", 0.025, (), numba_rewards, 2)
    yield tell_job("`tell`, blocks of 6e4 bits", 0.1, (), numba_rewards, 2)
    yield tell_job("`tell`, 1,000 channels", 0.5, (1000,), numba_rewards_by_channel, 1)
    plan = binid.MedianElimination(PAPER, epsilon=0.1, delta=DELTA).plan
    yield Job(
        "median elimination, the paper's example",
        lambda: simulate(binid.MedianElimination, PAPER, 0.1, 1.0).threshold,
        {"NumPy, SFC64": lambda: numpy_elimination(PAPER, 1.0, plan.repetitions)},
        10,
        lambda ours, theirs: abs(ours - 1) < 0.04 > abs(theirs - 1),
        plan.n,
        "bit",
    )
    generator, values = np.random.default_rng(0), np.random.default_rng(1).uniform(-10, 10, 20)
    yield Job(
        "ordered search, 4,096 thresholds, set-up included",
        lambda: [
            simulate(binid.OrderedSearch, WIDE, 0.01, value, seed).threshold
            for seed, value in enumerate(values)
        ],
        {"NumPy, 100,000 normals": lambda: generator.standard_normal(100_000)},
        1,
        lambda ours, _: keeps_promise(WIDE, 0.01, values, ours).mean() >= 1 - DELTA,
        len(values),
        "search",
        peer_share=1 / len(values),
    )
    yield workers_job("median elimination", binid.MedianElimination, PAPER, 0.1, 64)
    yield workers_job("ordered search", binid.OrderedSearch, WIDE, 0.01, 4096)


def report_cost():
    """Observations of the ordered search, over 10,000 values drawn evenly within the grid."""
    print("| thresholds | ε | median elimination | ordered search: median | 99% | failures |")
    print("|---" * 6 + "|")
    million = np.linspace(-10, 10, 1_000_000)
    for grid, epsilon in [(PAPER, 0.1), (PAPER, 0.01), (WIDE, 0.01), (million, 0.01)]:
        values = np.random.default_rng(0).uniform(grid[0], grid[-1], 10_000)
        found = simulate(binid.OrderedSearch, grid, epsilon, values, seed=1)
        failures = np.count_nonzero(~keeps_promise(grid, epsilon, values, grid[found.index]))
        planned = binid.MedianElimination(grid, epsilon=epsilon, delta=DELTA).plan.n
        print(
            f"| {len(grid):,} on [{grid[0]:g}, {grid[-1]:g}] | {epsilon} | {planned:.2g}"
            f" | {np.median(found.n):,.0f} | {np.percentile(found.n, 99):,.0f} | {failures} |"
        )


def faulty_noises(steps):
    """Noises of unit variance, by name."""
    white, innovations = np.random.default_rng(0).standard_normal((2, steps))

    def autoregression(pole):
        return signal.lfilter([(1 - pole**2) ** 0.5], [1, -pole], innovations)

    def in_white(noise, share):
        return share**0.5 * noise + (1 - share) ** 0.5 * white

    yield "independent", white
    for pole in 0.5, 0.9, 0.99:
        yield f"AR({pole})", autoregression(pole)
    for pole in 0.99, 0.999:
        yield f"white, and 25% AR({pole})", in_white(autoregression(pole), 0.25)
    for period in 7, 100, 1000, 5000:
        hum = 2**0.5 * np.sin(2 * np.pi * np.arange(steps) / (period + 0.3))
        yield f"white, and 80% hum of period {period:,}", in_white(hum, 0.8)


def report_faults(channels=1000, steps=20_000):
    """The ordered searches of the wide grid that end `OK`, and `OK` with a broken promise."""
    print("| noise | ε = 0.1: `OK` | and wrong | ε = 0.01: `OK` | and wrong |")
    print("|---" * 5 + "|")
    rng = np.random.default_rng(1)
    values, starts = rng.uniform(-1, 1, channels), rng.integers(0, 2**21 - steps, channels)
    for name, noise in faulty_noises(2**21):
        samples = np.lib.stride_tricks.sliding_window_view(noise, steps)[starts].T + values
        ranked, cells = np.sort(noise), []
        for epsilon in 0.1, 0.01:
            search = binid.OrderedSearch(WIDE, epsilon=epsilon, delta=DELTA, channels=channels)
            found = search.run(binid.RecordedSensor(samples))
            chance = np.searchsorted(ranked, found.threshold - values) / len(ranked)
            cells += [found.ok, found.ok & (2 * (chance - 0.5) ** 2 > epsilon)]
        print(f"| {name} | {' | '.join(f'{cell.mean():.1%}' for cell in cells)} |")


def report():
    report_cost()
    print()
    report_faults()
