"""Self-tuning estimation."""

import time

import numba
import numpy as np
from scipy import special, stats
from scipy.signal import lfilter

import binid
from bench.harness import Job, duration
from bench.robbins_monro import (
    HIGH,
    LOW,
    VALUE,
    PlainRule,
    both_near_value,
    numba_simulate,
    sfc64,
)

NOISES = {
    "Gaussian": stats.norm(),
    "Laplace": stats.laplace(),
    "uniform": stats.uniform(-1, 2),
    "Cauchy": stats.cauchy(),
    "exponential": stats.expon(),
    "log-normal": stats.lognorm(1),
    # These played no part in choosing the estimator's constants.
    "logistic": stats.logistic(),
    "Student's t₃": stats.t(3),
    "Gumbel": stats.gumbel_r(),
    "triangular": stats.triang(0.2),
}
CHANNELS = 4000
# Each rule below works on the range (0, 1), and is told nothing else about the problem.
GAIN = 1.0


@numba.njit
def kesten(signal):
    """The step shrinks only when the answer changes."""
    value, changes, previous = 0.5, 0, signal[0] <= 0.5
    for sample in signal:
        bit = sample <= value
        changes += bit != previous
        value, previous = min(max(value + GAIN / (changes + 1) * (0.5 - bit), 0), 1), bit
    return value


@numba.njit
def staircase(signal):
    """Halves its step at each of the first six reversals, and averages the later ones."""
    level, step, reversals, total, previous = 0.5, 0.25, 0, 0.0, signal[0] <= 0.5
    for sample in signal:
        bit = sample <= level
        if bit != previous:
            reversals += 1
            step, total = (step / 2, total) if reversals <= 6 else (step, total + level)
        level, previous = min(max(level + (-step if bit else step), 0), 1), bit
    return total / (reversals - 6) if reversals > 6 else level


@numba.njit
def joseph(signal):
    """Joseph (2004) for the median, with a prior sd of 1/4 and a guessed noise sd of 1/20."""
    value, variance = 0.5, 0.25**2
    for sample in signal:
        covariance = variance / np.sqrt(2 * np.pi * (variance + 0.05**2))
        value -= 4 * covariance * ((sample <= value) - 0.5)
        variance -= 4 * covariance**2
    return value


def by_channel(rule):
    return lambda signal: np.array([rule(column) for column in signal.T])


RULES = {
    "`SelfTuning`": lambda signal: (
        binid.estimate(binid.RecordedSensor(signal), (0, 1), n=len(signal), rng=0).value
    ),
    "the paper's rule": lambda signal: (
        binid.RobbinsMonro(0.5, gain=GAIN, bounds=(0, 1), channels=signal.shape[1])
        .run(binid.RecordedSensor(signal), len(signal))
        .value
    ),
    "Kesten": by_channel(kesten),
    "staircase": by_channel(staircase),
    "Joseph": by_channel(joseph),
}


def problem(noise, scale, n, quantile=0.5):
    """Values, the noise's offset that puts the quantile on them, and the Cramér–Rao deviation."""
    offset = noise.ppf(quantile)
    bound = scale * np.sqrt(quantile * (1 - quantile) / n) / noise.pdf(offset)
    return np.random.default_rng(0).uniform(0.1, 0.9, CHANNELS), scale * offset, bound


def rmse(errors):
    return np.sqrt(np.nanmean(np.square(errors)))


def score(noise, scale, n, quantile=0.5):
    """Error, width and stderr over their ideals; the shares finite, wrong and flagged."""
    values, offset, bound = problem(noise, scale, n, quantile)
    sensor = binid.SimulatedSensor(values - offset, noise, scale=scale, rng=1)
    found = binid.estimate(sensor, (0, 1), n=n, quantile=quantile, rng=2)
    error, width = rmse(found.value - values), found.high - found.low
    return (
        error / bound,
        np.median(width) / (2 * 1.96 * bound),
        np.nanmedian(found.stderr) / error,
        np.mean(np.isfinite(width)),
        np.mean((values < found.low) | (values > found.high)),
        np.mean(~found.ok),
    )


def report_accuracy():
    print("| noise | n = 100, noise ≥ 1% | n = 100, smaller | n = 1,000 | n = 10,000", end="")
    print(
        " | width at 300 | width | stderr | finite at 300 | wrong | flagged |\n" + "|---" * 11 + "|"
    )
    scales = (1e-5, 1e-3, 1e-2, 0.25)
    for name, noise in NOISES.items():
        # Noise is sized by its standard deviation, or by its scale if it has none.
        size = noise.std() if np.isfinite(noise.std()) else 1
        at = {
            n: np.array([score(noise, scale / size, n) for scale in scales])
            for n in (100, 300, 1000, 10_000)
        }
        errors = at[100][2:, 0], at[100][:2, 0], at[1000][:, 0], at[10_000][:, 0]
        late, every = np.r_[at[1000], at[10_000]], np.concatenate(list(at.values()))
        print(
            f"| {name} | {' | '.join(f'{error.max():.2f}' for error in errors)}"
            f" | {at[300][:, 1].max():.1f} | {late[:, 1].max():.1f}"
            f" | {late[:, 2].min():.2f}–{late[:, 2].max():.2f}"
            f" | {at[300][:, 3].min():.1%} | {every[:, 4].max():.1%} | {every[:, 5].max():.1%} |"
        )
    for quantile in (0.1, 0.9):
        worst = max(score(NOISES["Gaussian"], scale, 1000, quantile)[0] for scale in scales)
        print(f"\nQuantile {quantile} of Gaussian noise at n = 1,000: {worst:.2f}")


def report_rivals(n=1000):
    cases = [(name, scale) for name in ("Gaussian", "Cauchy") for scale in (1e-4, 1e-2, 0.2)]
    errors, seconds = {name: [] for name in RULES}, {name: [] for name in RULES}
    for noise_name, scale in cases:
        values, _, bound = problem(NOISES[noise_name], scale, n)
        signal = (values[:, None] + scale * NOISES[noise_name].rvs((CHANNELS, n), 3)).T
        for name, rule in RULES.items():
            started = time.perf_counter()
            found = rule(signal)
            seconds[name].append((time.perf_counter() - started) / signal.size)
            errors[name].append(f"{rmse(found - values) / bound:.3g}")
    print(
        f"\n| rule | {' | '.join(f'{name} {scale:g}' for name, scale in cases)} | time per step |"
    )
    print("|---" * (len(cases) + 2) + "|")
    for name in RULES:
        print(f"| {name} | {' | '.join(errors[name])} | {duration(min(seconds[name]))} |")


def quest(signal, scale):
    """QUEST for two choices: a flat prior on a fine grid, and trials at the posterior mean."""
    grid = np.linspace(0, 1, 401)
    posterior = np.full((signal.shape[1], len(grid)), 1 / len(grid))
    for samples in signal:
        levels = posterior @ grid
        chance = 0.5 + 0.49 * special.ndtr((levels[:, None] - grid) / scale)
        posterior *= np.where((samples <= levels)[:, None], chance, 1 - chance)
        posterior /= posterior.sum(axis=1, keepdims=True)
    return posterior @ grid


def report_two_choices():
    print("\n| noise | `SelfTuning` | QUEST, right slope | 5× too shallow | 5× too steep |")
    print("|---" * 5 + "|")
    rng = np.random.default_rng(4)
    for scale in (0.01, 0.03, 0.1, 0.2):
        values = rng.uniform(0.1, 0.9, 2000)
        signal = values + scale * rng.standard_normal((80, len(values)))
        signal[rng.random(signal.shape) < 0.5] = -np.inf
        found = [binid.estimate(binid.RecordedSensor(signal), (0, 1), floor=0.5, rng=0).value]
        found += [quest(signal, scale * factor) for factor in (1, 5, 0.2)]
        print(f"| {scale:g} | {' | '.join(f'{rmse(x - values) / scale:.2f}' for x in found)} |")


def misbehaving_noises(n, channels):
    """Each has a long-run median of 0, and is `n` steps long."""
    rng, steps = np.random.default_rng(5), np.c_[:n]
    white, (first, phase) = rng.normal(size=(n, channels)), rng.normal(size=(2, 1, channels))
    for pole in 0.3, 0.9, 0.99:
        gain = np.sqrt(1 - pole**2)
        yield f"AR(1) at {pole}", lfilter([gain], [1, -pole], white, axis=0, zi=pole * first)[0]
    for period, noise in (1000, 0), (300, 1), (1000, 1), (2000, 1), (5000, 1):
        hum = np.sqrt(2) * np.sin(2 * np.pi * (steps / period + special.ndtr(phase)))
        yield f"hum of period {period:,}" + " in as much noise" * noise, hum + noise * white


def report_misbehaviour(channels=2000):
    """The shares that are OK with an interval that misses, and OK but three errors off."""
    runs = [{"n": n} for n in (100, 200, 300, 1000, 3000)] + [{"n": 3000, "tolerance": 0.5}]
    print(
        "\n| noise | n = 100 | 200 | 300 | 1,000 | 3,000 | `tolerance=0.5` |\n" + "|---" * 7 + "|"
    )
    for name, noise in misbehaving_noises(3000, channels):
        cells = []
        for options in runs:
            found = binid.estimate(binid.RecordedSensor(noise), (-100, 100), rng=0, **options)
            wrong = (found.low > 0) | (found.high < 0), np.abs(found.value) > 3 * found.stderr
            cells.append(" / ".join(f"{100 * np.mean(found.ok & each):.0f}" for each in wrong))
        print(f"| {name} | {' | '.join(cells)} |")


def report_blindness(n=500):
    """The least share of runs that any test leaves OK and over 0.5 off, in as much noise as hum.

    By Neyman and Pearson: a test that knows the hum and its phase, sees bits at the best
    thresholds, and flags 1% of healthy channels. A tolerance of 0.5 takes about `n` steps.
    """
    print(f"\nThe best test of {n} bits misses hum that matters:")
    for period in 1000, 2000, 5000:
        hum = np.sqrt(2) * np.sin(2 * np.pi * (np.c_[:n] / period + np.arange(1000) / 1000))
        missed = special.ndtr(special.ndtri(0.99) - np.sqrt(2 / np.pi * n * hum.var(axis=0)))
        print(f"- of period {period:,} in {np.mean(missed * (abs(hum.mean(axis=0)) > 0.5)):.0%}")


def report():
    report_accuracy()
    report_misbehaviour()
    report_blindness()
    report_rivals()
    report_two_choices()


def converse(estimator, samples):
    for sample in samples:
        estimator.tell(sample <= estimator.ask())
    return estimator.ask()


def jobs():
    normal = stats.norm()

    def simulate(n, workers=1):
        sensor = binid.SimulatedSensor(VALUE, normal, rng=0)
        return binid.estimate(sensor, (LOW, HIGH), n=n, channels=4096, rng=0, workers=workers).value

    for n, target in (1000, 0.25), (10_000, 1):
        yield Job(
            f"`estimate`, 4,096 channels × {n:,} steps",
            lambda n=n: simulate(n),
            {"numba, the plain rule": lambda n=n: numba_simulate(sfc64(), 4096, n)},
            target,
            both_near_value,
            4096 * n,
            "step",
        )
    yield Job(
        "the same, `workers=2`",
        lambda: simulate(10_000, workers=2),
        {"`workers=1`": lambda: simulate(10_000)},
        1.7,
        np.array_equal,
        4096 * 10_000,
        "step",
    )
    samples = (VALUE + sfc64().standard_normal(10_000)).tolist()
    yield Job(
        "`SelfTuning`, scalar `ask` + `tell`, 10,000 steps",
        lambda: converse(binid.SelfTuning((LOW, HIGH), rng=0), samples),
        {"Python class, the plain rule": lambda: converse(PlainRule(), samples)},
        1,
        lambda ours, theirs: abs(ours - theirs) < 0.2,
        len(samples),
        "step",
    )
