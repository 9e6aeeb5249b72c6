"""Dynamic systems and drifting values through one comparator."""

import itertools

import numba
import numpy as np
from scipy import signal, stats

import binid
from bench.harness import Job

SAMPLES = 100_000
NOISES = {
    "Gaussian": stats.norm(),
    "Laplace": stats.laplace(),
    "uniform": stats.uniform(-1, 2),
    "Cauchy": stats.cauchy(),
}


@numba.njit(fastmath=True)
def numba_rls(X, y):
    dim = X.shape[1]
    coef, gain, covariance = np.zeros(dim), np.empty(dim), 1e4 * np.eye(dim)
    for t in range(len(y)):
        x, error, total = X[t], y[t], 1.0
        for i in range(dim):
            product = 0.0
            for j in range(dim):
                product += covariance[i, j] * x[j]
            gain[i] = product
        for i in range(dim):
            error -= coef[i] * x[i]
            total += gain[i] * x[i]
        inverse = 1 / total
        for i in range(dim):
            step = gain[i] * inverse
            coef[i] += step * error
            for j in range(dim):
                covariance[i, j] -= step * gain[j]
    return coef


def numba_rls_of_size(dim):
    """The size is a constant, and one pass updates the covariance and applies it to a row."""

    @numba.njit(fastmath=True)
    def rls(X, y):
        coef, gain, last = np.zeros(dim), np.zeros(dim), np.zeros(dim)
        covariance, inverse = 1e4 * np.eye(dim).ravel(), 0.0
        for t in range(len(y)):
            x, error, total = X[t], y[t], 1.0
            for i in range(dim):
                last[i], gain[i] = gain[i], 0.0
            for i in range(dim):
                step, value = last[i] * inverse, x[i]
                for j in range(dim):
                    entry = covariance[i * dim + j] - step * last[j]
                    covariance[i * dim + j] = entry
                    gain[j] += entry * value
            for i in range(dim):
                error -= coef[i] * x[i]
                total += gain[i] * x[i]
            inverse = 1 / total
            for i in range(dim):
                coef[i] += gain[i] * inverse * error
        return coef

    return rls


@numba.njit(fastmath=True)
def told_regression(X, y, noise, drift, prior):
    """The sign-of-innovations Kalman filter, told the deviations: its weights after each row."""
    dim = X.shape[1]
    coef, covariance, path = np.zeros(dim), prior**2 * np.eye(dim), np.empty(X.shape)
    for t in range(len(y)):
        covariance += drift**2 * np.eye(dim)
        gain = (covariance * X[t]).sum(axis=1)
        gain *= np.sqrt(2 / np.pi / (noise**2 + (gain * X[t]).sum()))
        coef += gain if y[t] > (coef * X[t]).sum() else -gain
        covariance -= np.outer(gain, gain)
        path[t] = coef
    return path


@numba.njit(fastmath=True, error_model="numpy")
def told_step(value, variance, sample, noise, drift):
    variance += drift**2
    gain = variance * np.sqrt(2 / np.pi / (noise**2 + variance))
    return value + (gain if sample > value else -gain), variance - gain**2


@numba.njit(fastmath=True, error_model="numpy")
def told_by_channel(y, noise, drift):
    """The same filter for one value in each row of `y`."""
    values = np.empty(len(y))
    for channel in range(len(y)):
        value, variance = 0.0, 1 / 3
        for sample in y[channel]:
            value, variance = told_step(value, variance, sample, noise[channel], drift[channel])
        values[channel] = value
    return values


@numba.njit(fastmath=True, error_model="numpy")
def told_by_step(y, noise, drift):
    """And in each column, which the compiler turns into vectors."""
    values, variances = np.zeros(y.shape[1]), np.full(y.shape[1], 1 / 3)
    for t in range(len(y)):
        for i in range(y.shape[1]):
            values[i], variances[i] = told_step(
                values[i], variances[i], y[t, i], noise[i], drift[i]
            )
    return values


def built(lagged):
    """The complete rows of an FIR model, as an array."""
    return np.lib.stride_tricks.sliding_window_view(lagged.u, lagged.taps)[:, ::-1].copy()


def speed_job(taps, form, drift=False):
    rng = np.random.default_rng(taps)
    lagged = binid.Lagged(rng.normal(size=SAMPLES), taps)
    y = lagged @ (rng.normal(size=taps) / taps**0.5) + rng.normal(0, 0.03, SAMPLES)
    rows, outputs, sized_rls = built(lagged), y[lagged.first :], numba_rls_of_size(taps)
    X, samples = (lagged, y) if form == "Lagged" else (rows, outputs)
    return Job(
        f"SelfTuningRegression.run, {taps} taps, 1e5 samples, {form}{', drift=True' * drift}",
        lambda: binid.SelfTuningRegression(taps, (-5, 5), drift=drift, rng=0).run(
            X, binid.RecordedSensor(samples)
        ),
        {
            "numba RLS": lambda: numba_rls(rows, outputs),
            "numba RLS, size compiled in": lambda: sized_rls(rows, outputs),
        },
        target=1 / 25 if drift else 2,
        check=lambda fit, coef: np.all(np.abs(fit.coef - coef) < 4 * fit.stderr),
        units=SAMPLES,
        unit="sample",
    )


def tracker_job(by_step, channels=2048, steps=1000):
    rng, noise, drift = np.random.default_rng(0), np.full(channels, 0.01), np.full(channels, 1e-3)
    y = rng.normal(0, drift, (steps, channels)).cumsum(axis=0)
    y += rng.normal(0, noise, y.shape)
    told, samples = (told_by_step, y) if by_step else (told_by_channel, y.T.copy())
    layout = "in vectors" if by_step else "channel by channel"
    return Job(
        f"Tracker.run, {channels:,} channels × {steps:,} steps",
        lambda: binid.Tracker((-1, 1), channels=channels, rng=0).run(
            binid.RecordedSensor(y), steps
        ),
        {f"numba, one filter told noise and drift, {layout}": lambda: told(samples, noise, drift)},
        target=0.1,
        check=lambda found, values: np.median(np.abs(found.value - values) / found.stderr) < 1.5,
        units=y.size,
        unit="step",
    )


def tracker_workers_job(channels=2048, steps=1000):
    def track(workers):
        sensor = binid.SimulatedSensor(np.linspace(-0.5, 0.5, channels), stats.norm(0, 0.01), rng=0)
        tracker = binid.Tracker((-1, 1), channels=channels, rng=0)
        return tracker.run(sensor, steps, workers=workers).value

    return Job(
        f"Tracker.run, {channels:,} channels × {steps:,} steps, `workers=2`",
        lambda: track(2),
        {"one worker": lambda: track(1)},
        target=1.7,
        check=np.array_equal,
        units=channels * steps,
        unit="step",
    )


def jobs():
    for taps in (16, 64):
        for form in ("Lagged", "array"):
            yield speed_job(taps, form)
        yield speed_job(taps, "Lagged", drift=True)
    yield tracker_job(by_step=False)
    yield tracker_job(by_step=True)
    yield tracker_workers_job()


def efficiency(noise, pole, decibels, rng, runs=100):
    """RMSE over the Cramér–Rao deviation, and over the reported standard errors."""
    X = binid.Lagged(signal.lfilter([1], [1, -pole], rng.normal(size=SAMPLES)), 16)
    rows = built(X)
    bound = np.trace(np.linalg.inv(rows.T @ rows)) / (2 * noise.pdf(0)) ** 2
    squares = []
    for _ in range(runs):
        taps = rng.normal(size=16)
        y = X @ taps
        scale = y.std() * 10 ** (-decibels / 20) / np.nan_to_num(noise.std(), nan=1)
        reach = 4 * np.hypot(y.std(), scale)
        sensor = binid.SimulatedSensor(y[:, None], noise, scale=scale, rng=rng)
        fit = binid.SelfTuningRegression(16, (-reach, reach), rng=rng).run(X, sensor)
        error = fit.coef - taps
        squares.append([np.sum(error**2) / (bound * scale**2), np.mean((error / fit.stderr) ** 2)])
    return np.sqrt(np.nanmean(squares, axis=0))


def long_runs(rng):
    cases = [(pole, decibels) for pole in (0, 0.9) for decibels in (0, 30, 60)]
    print("RMSE over the one-bit Cramér–Rao deviation (and over the standard errors)\n")
    heads = (f"{f'AR({pole})' if pole else 'white'}, {decibels} dB" for pole, decibels in cases)
    print(f"| noise | {' | '.join(heads)} |\n{'|---' * 7}|")
    for name, noise in NOISES.items():
        cells = ("{:.2f} ({:.2f})".format(*efficiency(noise, *case, rng)) for case in cases)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def table(title, heads, rows):
    print(f"\n{title}\n\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for cells in rows:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def system(rng, dim, n, pole=0.0):
    """Rows of unit variance, and weights whose output has a deviation of 1/4."""
    u = signal.lfilter([(1 - pole**2) ** 0.5], [1, -pole], rng.normal(size=n + dim + 49))
    X, coef = built(binid.Lagged(u[50:], dim)), rng.normal(size=dim)
    return X, coef / (4 * np.std(X @ coef))


def opening(rng, dim, pole, decibels, bits=(25, 50, 200)):
    """Error over the told filter's, after so many bits a weight, with columns in any units."""
    noise, ends, errors = 10 ** (-decibels / 20) / 4, dim * np.array(bits), []
    for _ in range(800 // dim):
        (X, coef), units = system(rng, dim, ends[-1], pole), 10 ** rng.uniform(-6, 6, dim)
        y = X @ coef + rng.normal(0, noise, len(X))
        estimator, sensor = (
            binid.SelfTuningRegression(dim, (-1, 1), rng=rng),
            binid.RecordedSensor(y),
        )
        ours = [estimator.run(rows, sensor).coef * units for rows in np.split(X * units, ends[:-1])]
        errors.append([ours, told_regression(X, y, noise, 0.0, dim**-0.5)[ends - 1]] - coef)
    sizes = np.linalg.norm(errors, axis=3)
    pairs = np.divide(*np.sqrt(np.mean(sizes**2, axis=0))), np.divide(*np.median(sizes, axis=0))
    return [f"{mean:.2f} ({median:.2f})" for mean, median in zip(*pairs, strict=True)]


THRESHOLDS = {
    "fixed, with `scale`": lambda rng, n: np.zeros(n),
    "dithered": lambda rng, n: rng.uniform(-1, 1, n),
    "3 bits, at random": lambda rng, n: rng.integers(8, size=n) / 3.5 - 1,
    "`ask` rounded to 3 bits": None,
}


def given_thresholds(rng, kind, decibels, dim=8, n=4000, runs=40):
    """Error over that of `fit_binary` on the same bits, and how often all intervals hold."""
    noise, errors, held = 10 ** (-decibels / 20) / 4, [], []
    scale = noise if "fixed" in kind else None
    for _ in range(runs):
        X, coef = system(rng, dim, n)
        y = X @ coef + rng.normal(0, noise, n)
        estimator = binid.SelfTuningRegression(dim, (-1, 1), scale=scale, rng=rng)
        if THRESHOLDS[kind]:
            levels = THRESHOLDS[kind](rng, n)
            estimator.update(X, levels, y <= levels)
        else:
            levels = np.empty(n)
            for t in range(n):
                levels[t] = round((estimator.ask(X[t]) + 1) * 3.5) / 3.5 - 1
                estimator.tell(y[t] <= levels[t], threshold=levels[t])
        fit = estimator.result()
        errors.append([fit.coef, binid.fit_binary(X, levels, y <= levels, scale=scale).coef] - coef)
        held.append(fit.ok and np.all((fit.low <= coef) & (coef <= fit.high)))
    return f"{rms(np.array(errors)[:, 0]) / rms(np.array(errors)[:, 1]):.2f} ({np.mean(held):.0%})"


def walking_weights(rng, dim, pole, pace, n=6000, runs=12, noise=0.01):
    """Error over the told filter's in the last two thirds, and how often all intervals hold."""
    ends, errors, held = np.arange(n // 3, n + 1, 100), [], []
    for _ in range(runs):
        X, coef = system(rng, dim, n, pole)
        path = coef / 2 + rng.normal(0, pace * noise, X.shape).cumsum(axis=0)
        y = np.sum(X * path, axis=1) + rng.normal(0, noise, n)
        estimator = binid.SelfTuningRegression(dim, (-2, 2), drift=True, rng=rng)
        sensor, told = (
            binid.RecordedSensor(y),
            told_regression(X, y, noise, pace * noise, dim**-0.5),
        )
        for rows, end in zip(np.split(X, ends[:-1]), ends - 1, strict=True):
            fit = estimator.run(rows, sensor)
            errors.append([fit.coef, told[end]] - path[end])
            held.append(fit.ok and np.all((fit.low <= path[end]) & (path[end] <= fit.high)))
    return f"{rms(np.array(errors)[:, 0]) / rms(np.array(errors)[:, 1]):.2f} ({np.mean(held):.0%})"


STEPS = np.arange(4000.0)[:, None]
# For a range of (0, 1), given the noise and a walk of unit steps. Jumps come at step 2,000.
MOTIONS = {
    "still": lambda noise, walk: 0 * walk,
    "walk of 0.01 noise deviations a step": lambda noise, walk: 0.01 * noise * walk,
    "walk of 0.1 noise deviations": lambda noise, walk: 0.1 * noise * walk,
    "walk of 0.001 of the range": lambda noise, walk: 1e-3 * walk,
    "ramp of 0.002 noise deviations": lambda noise, walk: 0.002 * noise * STEPS,
    "ramp over 0.2 of the range": lambda noise, walk: 5e-5 * STEPS,
    "sine of 5 noise deviations, period 1,250": lambda noise, walk: 5 * noise * np.sin(STEPS / 200),
    "sine of 0.15 of the range": lambda noise, walk: 0.15 * np.sin(STEPS / 200),
    "jump of 10 noise deviations": lambda noise, walk: 10 * noise * (STEPS >= 2000),
    "jump of 0.25 of the range": lambda noise, walk: 0.25 * (STEPS >= 2000),
}


def tracking(rng, motion, noise, channels=32):
    """Error over that of the best constant step, or the Cramér–Rao bound if the value is still,
    and how often the interval holds. After a jump: from the jump on, and from 100 steps later."""
    walk, start = rng.normal(size=(len(STEPS), channels)).cumsum(axis=0), rng.uniform(0.4, 0.6)
    value = start + MOTIONS[motion](noise, walk)
    y = value + rng.normal(0, noise, walk.shape)

    def history(kind, *arguments, **options):
        estimator = kind(*arguments, channels=channels, record=True, **options)
        return estimator.run(binid.RecordedSensor(y), len(y)).history

    ours = history(binid.Tracker, (0, 1), rng=rng)
    gains = noise * 1.4 ** np.arange(-14, 26)
    peers = [history(binid.RobbinsMonro, start, gain=gain, power=0).values for gain in gains]
    if motion == "still":  # a falling step at best reaches the Cramér–Rao bound
        peers = [value + noise * np.sqrt(np.pi / 2 / (STEPS + 1))]
    ratios = (
        rms((ours.values - value)[first:]) / min(rms((peer - value)[first:]) for peer in peers)
        for first in ((2000, 2100) if "jump" in motion else (1000,))
    )
    held = np.mean(((ours.low <= value) & (value <= ours.high))[1000:])
    return f"{', '.join(f'{ratio:.2f}' for ratio in ratios)} ({held:.0%})"


def short_and_drifting_runs(rng):
    table(
        "RMSE (and median error) over the told filter's",
        ["weights", "input", "dB", "25 bits a weight", "50", "200"],
        (
            [dim, f"AR({pole})" if pole else "white", decibels, *opening(rng, dim, pole, decibels)]
            for dim, pole, decibels in itertools.product((4, 16), (0, 0.9), (0, 30, 60))
        ),
    )
    table(
        "RMSE over fit_binary's (and runs that are OK with all intervals holding)",
        ["thresholds", "0 dB", "10 dB", "25 dB"],
        ([kind, *(given_thresholds(rng, kind, dB) for dB in (0, 10, 25))] for kind in THRESHOLDS),
    )
    paces = 0.0, 0.003, 0.03, 0.1
    table(
        "drift=True: RMSE over the told filter's (and results OK with all intervals holding)",
        ["weights", "input", *(f"step of {pace:g} noise deviations" for pace in paces)],
        (
            [dim, f"AR({pole})" if pole else "white"]
            + [walking_weights(rng, dim, pole, pace) for pace in paces]
            for dim, pole in itertools.product((4, 16), (0, 0.9))
        ),
    )
    noises = 2e-5, 5e-4, 0.01
    table(
        "Tracker: RMSE over the best RobbinsMonro's (and coverage)",
        ["value", *(f"noise of {noise:g}" for noise in noises)],
        ([motion, *(tracking(rng, motion, noise) for noise in noises)] for motion in MOTIONS),
    )


def report():
    long_runs(np.random.default_rng(0))
    short_and_drifting_runs(np.random.default_rng(0))
