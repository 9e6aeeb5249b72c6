"""A seeded job for each kernel family of csrc/, to compare one processor with another.

Usage: kernel_jobs.py save FILE
       kernel_jobs.py compare FILE EXPECTED-INSTRUCTION-SET
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from scipy import stats

import binid

# Odd sizes, so that the last vector of every loop is partly empty.
CHANNELS, STEPS, ROWS, TAPS = 11, 1501, 3001, 19
VALUES = np.arange(CHANNELS) / 8 - 0.5


def simulated():
    return binid.SimulatedSensor(VALUES, stats.laplace(), rng=0)


def system(rng):
    """An input, its weights and the noisy output."""
    u, noise = rng.normal(size=(2, ROWS))
    weights = rng.normal(size=TAPS) / 4
    return u, weights, np.convolve(u, weights)[:ROWS] + noise


def run_and_tell(estimator):
    """The history of a run and then of single answers."""
    sensor = simulated()
    estimator.run(sensor, STEPS)
    for _ in range(50):
        estimator.tell(sensor(estimator.ask()))
    history = estimator.result().history
    return history.thresholds, history.bits


def noise(rng):
    yield simulated().sample(np.zeros(CHANNELS), STEPS)
    yield binid.SimulatedSensor(0.0, stats.cauchy(), rng=0).sample(0.3, 100_003)


def compare(rng):
    signal = np.ma.masked_greater(rng.normal(size=(STEPS, CHANNELS)), 2)
    for samples in signal.data, signal:
        yield np.ma.filled(binid.RecordedSensor(samples).sample(VALUES, STEPS).astype(int), -1)


def binomial(rng):
    trials = 3 ** np.arange(1, 2 * CHANNELS)
    found = binid.fixed_threshold(0, trials // 3, trials, noise=stats.norm())
    yield from (found.low, found.high)


def convert(rng):
    samples = rng.integers(0, 100, (STEPS, CHANNELS))
    for dtype in "f8", "f4", "f2", ">f8", "i8", "i4", "i2", ">i2", "i1", "u1", "u8":
        for order in "CF":
            sensor = binid.RecordedSensor(samples.astype(dtype, order))
            yield binid.RobbinsMonro(40, gain=99, channels=CHANNELS).run(sensor, STEPS).value


def robbins_monro(rng):
    options = {"gain": 3, "bounds": (-0.4, 2), "channels": CHANNELS}
    yield binid.RobbinsMonro(0, **options).run(simulated(), 20 * STEPS).value
    yield from run_and_tell(binid.RobbinsMonro(0, record=True, **options))
    alike = binid.SimulatedSensor(0.2, stats.laplace(), rng=0)
    yield binid.RobbinsMonro(0, channels=4 * CHANNELS).run(alike, STEPS).value


def self_tuning(rng):
    for quantile in 0.5, 0.9:
        options = {"quantile": quantile, "channels": CHANNELS, "rng": 1}
        found = binid.SelfTuning((-9, 9), **options).run(simulated(), STEPS)
        yield from (found.value, found.low, found.high)
        yield from run_and_tell(binid.SelfTuning((-9, 9), record=True, **options))


def opening(rng):
    found = binid.estimate(simulated(), (-9, 9), n=100, floor=0.25, rng=1)
    yield from (found.value, found.stderr)


def posterior(rng):
    u, _, y = system(rng)
    estimator = binid.SelfTuningRegression(TAPS, (-9, 9), intercept=True, rng=1)
    estimator.run(binid.Lagged(u, TAPS), binid.RecordedSensor(y))
    yield [estimator.ask(row) for row in rng.random((20, TAPS))]


def kalman(rng):
    u, _, y = system(rng)
    estimator = binid.SelfTuningRegression(TAPS, (-9, 9), drift=True, intercept=True, rng=1)
    estimator.run(binid.Lagged(u[:600], TAPS), binid.RecordedSensor(y[:600]))
    yield [estimator.ask(row) for row in rng.random((20, TAPS))]
    yield from run_and_tell(binid.Tracker((-9, 9), channels=CHANNELS, record=True, rng=1))


def search(rng):
    for trials in 1, 50:
        found = binid.CurveSearch(levels=np.arange(-512, 513) / 64, channels=CHANNELS)
        yield found.run(simulated(), 30, trials=trials).thresholds


def tally(rng):
    grid = np.arange(-8, 9) / 4
    search = binid.MedianElimination(grid, epsilon=0.9, delta=0.5, channels=CHANNELS)
    for _ in range(5):
        thresholds, count = search.ask()
        search.tell(rng.random((min(count, 301), CHANNELS)) < 0.5 + thresholds / 5)
    yield from (played.rewards for played in search.run(simulated()).rounds)
    found = binid.OrderedSearch(grid, epsilon=0.01, delta=0.05, channels=CHANNELS).run(simulated())
    yield from (found.index, found.n)


def response(rng):
    levels = np.arange(-9, 10) / 4
    ones = rng.binomial(40, np.clip(0.5 + (levels[:, np.newaxis] - VALUES) / 3, 0.02, 0.98))
    for model in "normal", "logistic", "gumbel":
        for lapse in None, 0, 0.02:
            curve = binid.fit_curve(levels, ones, 40, model=model, lapse=lapse)
            yield from (curve.location, curve.scale, curve.quantile(0.9).high)


def censored(rng):
    u, _, y = system(rng)
    thresholds, edges = rng.normal(size=ROWS), np.arange(-2, 3)
    for seen in y, binid.Between.from_codes(np.searchsorted(edges, y), edges):
        yield binid.fit_system(u, seen, TAPS).coef
    for model in "normal", "logistic":
        fit = binid.fit_binary(binid.Lagged(u, TAPS), thresholds, y <= thresholds, model=model)
        yield from (fit.coef, fit.stderr)


def products(rng):
    u, weights, y = system(rng)
    for taps in TAPS, 300:
        yield binid.Lagged(u, taps) @ np.resize(weights, taps)
        yield binid.minimize_risk(binid.Lagged(u, taps), y).coef
    for order in "CF":
        X = np.asarray(rng.normal(size=(ROWS, 7)), order=order)
        yield binid.minimize_risk(X, y, loss=binid.Huber(1)).risk


def precise(rng):
    u = np.convolve(rng.normal(size=ROWS), np.hanning(9) ** 4)
    y = np.convolve(u, rng.normal(size=TAPS))[: len(u)] + rng.normal(size=len(u))
    yield binid.minimize_risk(binid.Lagged(u, TAPS), y).risk


def risk(rng):
    X, y, candidates = rng.normal(size=(ROWS, 7)), rng.normal(size=ROWS), rng.normal(size=(29, 7))
    for loss in "squared", "absolute", binid.Huber(1), binid.Pinball(0.2):
        for form in loss, binid.Truncated(loss, 0.5):
            yield binid.empirical_risk(X, y, candidates, loss=form)
            yield binid.empirical_risk(X, y, candidates[0], loss=form)


def adaptive(rng):
    u, _, y = system(rng)
    for adapter in binid.NLMS(TAPS), binid.LMS(TAPS, step=0.01):
        yield adapter.update(u, y, adapt=rng.random(ROWS) < 0.9)
        yield adapter.coef


# The difference allowed, relative to an array's largest entry. Thresholds and bits are identical.
TOLERANCES = {
    noise: 0,
    compare: 0,
    convert: 0,
    robbins_monro: 0,
    self_tuning: 0,
    opening: 0,
    posterior: 0,
    kalman: 0,
    search: 0,
    tally: 0,
    binomial: 1e-11,
    response: 1e-9,
    censored: 1e-9,
    products: 1e-11,
    precise: 1e-11,
    risk: 1e-13,
    adaptive: 1e-11,
}


def results_of(job):
    return [np.array(result, np.float64, ndmin=1) for result in job(np.random.default_rng(0))]


def difference(found, expected):
    """The largest relative difference; NaN if one has a NaN where the other has none."""
    differ = (found != expected) & ~(np.isnan(found) & np.isnan(expected))
    size = np.max(abs(expected), where=np.isfinite(expected), initial=sys.float_info.min)
    return np.max(abs(found[differ] - expected[differ]), initial=0) / size


def agrees(saved, instruction_set):
    assert binid.instruction_set() == instruction_set, binid.instruction_set()
    families = {path.parent.name for path in Path(__file__).parents[1].glob("csrc/*/body.h")}
    missing = families - {job.__name__ for job in TOLERANCES}
    assert not missing, f"these kernel families have no job: {sorted(missing)}"
    agreed = True
    for job, tolerance in TOLERANCES.items():
        pairs = zip(results_of(job), saved[job.__name__], strict=True)
        worst = np.max([difference(*pair) for pair in pairs])
        verdict = "ok" if worst <= tolerance else f"FAILED: over {tolerance:g}"
        print(f"{instruction_set:9} {job.__name__:14} {worst:<8.2g} {verdict}", flush=True)
        agreed &= worst <= tolerance
    return agreed


if __name__ == "__main__":
    action, file, *rest = sys.argv[1:]
    if action == "save":
        Path(file).write_bytes(pickle.dumps({job.__name__: results_of(job) for job in TOLERANCES}))
    elif not agrees(pickle.loads(Path(file).read_bytes()), *rest):
        sys.exit(1)
