"""Response curves and fixed thresholds."""

import functools
from collections.abc import Callable, Iterator

import numpy as np
import scipy.optimize
import scipy.special
import scipy.stats

import binid
from bench.harness import Job


def scan(channels: int, dirty: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Levels, counts of 100 trials and true locations. Dirty channels have three faults in turn."""
    rng = np.random.default_rng(0)
    levels = np.linspace(-5, 5, 50)
    location, scale = rng.normal(0, 0.7, channels), rng.uniform(0.3, 1, channels)
    rates = scipy.special.ndtr((levels[:, None] - location) / scale)
    if dirty:
        rates[:, ::3] = 0.01 + 0.99 * rates[:, ::3]
        rates[:, 1::3] *= 0.95
        rates[-1, 2::3] = 0
    return levels, rng.binomial(100, rates), location


def curve_job(channels: int, peer_channels: int, target: float, dirty: bool = False) -> Job:
    levels, ones, location = scan(channels, dirty)

    def curve(x, location, scale):
        return scipy.special.ndtr((x - location) / scale)

    def loop():
        fits = []
        for rates in ones[:, :peer_channels].T / 100:
            start = levels[np.argmax(rates >= 0.5)], 0.6
            fits.append(scipy.optimize.curve_fit(curve, levels, rates, start)[0])
        return np.array(fits)

    def agree(ours, theirs):
        # Least squares is another estimator, and dirt biases it; ours must be no further off.
        truth = location[:peer_channels]
        own, other = ours.location[:peer_channels] - truth, theirs[:, 0] - truth
        usable = ours.status & ~binid.Status.PARTIAL == 0
        return usable.mean() > 0.99 and np.nanmean(own**2) < np.mean(other**2) + 1e-3 / len(own)

    return Job(
        f"fit_curve, {channels:,} × 50 levels{', all dirty' * dirty}",
        lambda: binid.fit_curve(levels, ones, 100),
        {"a loop of curve_fit": loop},
        target=target,
        check=agree,
        units=channels,
        unit="curve",
        peer_share=peer_channels / channels,
    )


def interval_job(channels: int) -> Job:
    levels, ones, location = scan(channels)
    fit = binid.fit_curve(levels, ones, 100)
    return Job(
        f"CurveFit.quantile, {channels:,} × 50 levels",
        lambda: fit.quantile(0.5),
        {"fit_curve of the same scan": lambda: binid.fit_curve(levels, ones, 100)},
        target=0.1,
        check=lambda ours, _: 0.94 < np.mean((ours.low < location) & (location < ours.high)) < 0.97,
        units=channels,
        unit="curve",
    )


def workers_job(name: str, call: Callable, units: int, unit: str) -> Job:
    def same(ours, theirs):
        field = "location" if isinstance(ours, binid.CurveFit) else "high"
        return np.array_equal(getattr(ours, field), getattr(theirs, field), equal_nan=True)

    peers = {"1 worker": lambda: call(workers=1)}
    return Job(f"{name}, 2 workers", lambda: call(workers=2), peers, 1.7, same, units, unit)


def workers_jobs() -> Iterator[Job]:
    rng, normal = np.random.default_rng(0), scipy.stats.norm()
    for channels, dirty in (10**5, False), (20_000, True):
        call = functools.partial(binid.fit_curve, *scan(channels, dirty)[:2], 100)
        name = f"fit_curve, {channels:,} × 50 levels{', all dirty' * dirty}"
        yield workers_job(name, call, channels, "curve")
    doses, labels = np.tile(np.linspace(-3, 3, 9), 10**5), np.repeat(np.arange(10**5), 9)
    ones = rng.binomial(20, normal.cdf(doses))
    call = functools.partial(binid.fit_curve, doses, ones, 20, by=labels)
    yield workers_job("fit_curve, 100,000 labels × 9 levels", call, 10**5, "curve")
    levels = rng.uniform(-3, 3, 4 * 10**6).round(1)
    call = functools.partial(binid.fit_curve, levels, rng.normal(size=len(levels)) <= levels)
    yield workers_job("fit_curve, a log of 4e6 bits at 61 levels", call, len(levels), "trial")
    fit = binid.fit_curve(*scan(20_000)[:2], 100)
    for method in fit.quantile, fit.scale_interval:
        name = f"CurveFit.{method.__name__}, 20,000 × 50 levels"
        yield workers_job(name, functools.partial(method, 0.9), 20_000, "curve")
    for kind, trials in ("shared", 1000), ("own", rng.integers(1000, 10**6, 10**6)):
        ones = rng.binomial(trials, rng.uniform(0.1, 0.9, 10**6))
        call = functools.partial(binid.fixed_threshold, 0, ones, trials, noise=normal)
        name = f"fixed_threshold, 1,000,000 channels, {kind} trials"
        yield workers_job(name, call, 10**6, "channel")


def fixed_threshold_job(channels: int, family: str = "norm") -> Job:
    rng = np.random.default_rng(0)
    noise, trials = getattr(scipy.stats, family)(0, 2), 1000
    ones = rng.binomial(trials, noise.cdf(rng.uniform(-3, 3, channels)))

    def arrays():
        low = scipy.stats.beta.ppf(0.025, ones, trials - ones + 1)
        high = scipy.stats.beta.ppf(0.975, ones + 1, trials - ones)
        return -noise.ppf([ones / trials, high, low])

    return Job(
        f"fixed_threshold, {channels:,} channels, {family}",
        lambda: binid.fixed_threshold(0, ones, trials, noise=noise),
        {"beta.ppf and ppf": arrays},
        target=2 if channels >= 10**6 else 1,
        check=lambda ours, theirs: np.allclose([ours.value, ours.low, ours.high], theirs),
        units=channels,
        unit="channel",
    )


def jobs() -> Iterator[Job]:
    yield curve_job(10**5, 500, 80)
    yield curve_job(100, 100, 1)
    yield curve_job(1, 1, 1)
    yield curve_job(3000, 300, 3, dirty=True)
    yield interval_job(10**4)
    yield fixed_threshold_job(10**6)
    yield fixed_threshold_job(100)
    yield fixed_threshold_job(100, "laplace")
    yield from workers_jobs()


def designs(rng: np.random.Generator, curves: int) -> Iterator[tuple[str, tuple, np.ndarray]]:
    """Names, the arguments of `fit_curve` and the true locations, for normal curves of scale 1."""
    for points, trials in ((50, 100), (7, 10), (30, 1)):
        levels, location = np.linspace(-3, 3, points), rng.uniform(-0.5, 0.5, curves)
        ones = rng.binomial(trials, scipy.special.ndtr(levels[:, None] - location))
        yield f"{points} levels × {trials}", (levels, ones, trials), location
    for trials in (30, 100):
        location = rng.uniform(-3, 3, curves)
        sensor = binid.SimulatedSensor(location, scipy.stats.norm(), rng=rng)
        log = binid.estimate(sensor, (-10, 10), n=trials, record=True, rng=rng).history
        yield f"a search of {trials}", (log.thresholds, log.bits), location


def staircases(trials: int, step: float, curves: int) -> tuple[np.ndarray, np.ndarray]:
    """Logs that go down after a one and up after a zero, by `step` deviations; 0 is coin flips."""
    rng = np.random.default_rng(0)
    levels, bits = np.zeros((trials + 1, curves)), np.zeros((trials, curves), bool)
    offsets = rng.uniform(-1, 1, curves) * (step > 0)
    for i in range(trials):
        bits[i] = rng.normal(size=curves) <= step * levels[i] + offsets
        levels[i + 1] = levels[i] + 1 - 2 * bits[i]
    return levels[:-1], bits


def report() -> None:
    """How often the truth lies below and above the 95% intervals; and which staircases pass."""
    print("| design | `OK` | median | 99.9% point | scale | isotonic median |\n" + "|---" * 6 + "|")
    for name, arguments, location in designs(np.random.default_rng(0), 4000):
        fit = binid.fit_curve(*arguments)
        answers = (
            (fit.quantile(0.5), location),
            (fit.quantile(0.999), location + scipy.special.ndtri(0.999)),
            (fit.scale_interval(), 1),
            (binid.fit_curve(*arguments, model="isotonic").quantile(0.5), location),
        )
        cells = (
            f"{np.mean(truth < found.low):.1%}, {np.mean(truth > found.high):.1%}"
            for found, truth in answers
        )
        print(f"| {name} | {fit.ok.mean():.1%} | {' | '.join(cells)} |")
    print("\n| `OK` staircases | coin flips | steps of 0.5σ | 1σ | 1.5σ |\n" + "|---" * 5 + "|")
    for trials in 30, 50, 100:
        fits = (binid.fit_curve(*staircases(trials, step, 4000)) for step in (0, 0.5, 1, 1.5))
        print(f"| {trials} trials | {' | '.join(f'{fit.ok.mean():.1%}' for fit in fits)} |")
