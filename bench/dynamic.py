"""Dynamic systems through one comparator."""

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


def built(lagged):
    """The complete rows of an FIR model, as an array."""
    return np.lib.stride_tricks.sliding_window_view(lagged.u, lagged.taps)[:, ::-1].copy()


def speed_job(taps, form):
    rng = np.random.default_rng(taps)
    lagged = binid.Lagged(rng.normal(size=SAMPLES), taps)
    y = lagged @ (rng.normal(size=taps) / taps**0.5) + rng.normal(0, 0.03, SAMPLES)
    rows, outputs, sized_rls = built(lagged), y[lagged.first :], numba_rls_of_size(taps)
    X, samples = (lagged, y) if form == "Lagged" else (rows, outputs)
    return Job(
        f"SelfTuningRegression.run, {taps} taps, 1e5 samples, {form}",
        lambda: binid.SelfTuningRegression(taps, (-5, 5), rng=0).run(
            X, binid.RecordedSensor(samples)
        ),
        {
            "numba RLS": lambda: numba_rls(rows, outputs),
            "numba RLS, size compiled in": lambda: sized_rls(rows, outputs),
        },
        target=2,
        check=lambda fit, coef: np.all(np.abs(fit.coef - coef) < 4 * fit.stderr),
        units=SAMPLES,
        unit="sample",
    )


def jobs():
    for taps in (16, 64):
        for form in ("Lagged", "array"):
            yield speed_job(taps, form)


def efficiency(noise, pole, decibels, rng, runs=100):
    """RMSE over the Cramér–Rao deviation, and over the reported standard errors."""
    X = binid.Lagged(signal.lfilter([1], [1, -pole], rng.normal(size=SAMPLES)), 16)
    rows = built(X)
    bound = np.trace(np.linalg.inv(rows.T @ rows)) / (2 * noise.pdf(0)) ** 2
    squares = np.zeros(2)
    for _ in range(runs):
        taps = rng.normal(size=16)
        y = X @ taps
        scale = y.std() * 10 ** (-decibels / 20) / np.nan_to_num(noise.std(), nan=1)
        reach = 4 * np.hypot(y.std(), scale)
        sensor = binid.SimulatedSensor(y[:, None], noise, scale=scale, rng=rng)
        fit = binid.SelfTuningRegression(16, (-reach, reach), rng=rng).run(X, sensor)
        error = fit.coef - taps
        squares += np.sum(error**2) / (bound * scale**2), np.mean((error / fit.stderr) ** 2)
    return np.sqrt(squares / runs)


def report():
    rng = np.random.default_rng(0)
    cases = [(pole, decibels) for pole in (0, 0.9) for decibels in (0, 30, 60)]
    print("RMSE over the one-bit Cramér–Rao deviation (and over the standard errors)\n")
    heads = (f"{f'AR({pole})' if pole else 'white'}, {decibels} dB" for pole, decibels in cases)
    print(f"| noise | {' | '.join(heads)} |\n{'|---' * 7}|")
    for name, noise in NOISES.items():
        cells = ("{:.2f} ({:.2f})".format(*efficiency(noise, *case, rng)) for case in cases)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
