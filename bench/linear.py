"""Risk and its minimisation."""

import itertools
import tracemalloc

import numba
import numpy as np
import pyqreg
import scipy

import binid
from bench.harness import Job

# The input is white noise, or that through one pole: a spectrum that spans 46 dB.
COLOURS = {"white": 0.0, "coloured": 0.99}


def coloured(noise, pole):
    return scipy.signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], noise)


def echo(taps, pole, n=10**6, noise=0.01):
    rng = np.random.default_rng(taps)
    u = coloured(rng.normal(size=n), pole)
    path = rng.normal(size=taps) * np.exp(-4 * np.arange(taps) / taps)
    path /= np.linalg.norm(path)
    return u, scipy.signal.oaconvolve(u, path)[:n] + noise * rng.normal(size=n), path


def regression(n, dim, pole):
    rng = np.random.default_rng(dim)
    X, coef = coloured(rng.normal(size=(n, dim)), pole), rng.normal(size=dim)
    return X, X @ coef + rng.standard_t(3, size=n), coef


def close(tolerance):
    return lambda ours, theirs: np.max(abs(ours - theirs)) <= tolerance * np.max(abs(theirs))


def toeplitz_fit(u, y, taps):
    length = scipy.fft.next_fast_len(len(u) + taps, real=True)
    spectrum = scipy.fft.rfft(u, length)
    auto = scipy.fft.irfft(spectrum.real**2 + spectrum.imag**2, length)[:taps]
    cross = scipy.fft.irfft(scipy.fft.rfft(y, length) * spectrum.conj(), length)[:taps]
    return scipy.linalg.solve_toeplitz(auto, cross)


def fir_fit(taps, colour):
    u, y, _ = echo(taps, COLOURS[colour])
    return Job(
        f"FIR least squares, 1e6 × {taps}, {colour}",
        lambda: binid.minimize_risk(binid.Lagged(u, taps), y).coef,
        {"FFT + solve_toeplitz (inexact)": lambda: toeplitz_fit(u, y, taps)},
        3,
        close(0.05),
    )


def toeplitz_blocks_fit(u, y, taps):
    length = scipy.fft.next_fast_len(len(y) + taps, real=True)
    spectra, target = scipy.fft.rfft(u.T, length), scipy.fft.rfft(y, length)
    blocks = {}
    for i, j in itertools.combinations_with_replacement(range(len(spectra)), 2):
        lags = scipy.fft.irfft(spectra[i] * spectra[j].conj(), length)
        blocks[i, j] = scipy.linalg.toeplitz(lags[-np.arange(taps)], lags[:taps])
        blocks[j, i] = blocks[i, j].T
    gram = np.block([[blocks[i, j] for j in range(len(spectra))] for i in range(len(spectra))])
    cross = scipy.fft.irfft(target * spectra.conj(), length)[:, :taps]
    return scipy.linalg.solve(gram, cross.ravel(), assume_a="pos")


def two_input_fit(taps):
    u, y, _ = echo(taps, 0)
    other = np.random.default_rng(0).normal(size=len(u)) + 0.5 * np.roll(u, 3)
    u, y = np.c_[u, other], y + 0.3 * other
    return Job(
        f"FIR least squares, 1e6 × {taps}, two inputs",
        lambda: binid.minimize_risk(binid.Lagged(u, taps), y).coef,
        {"FFT + block Toeplitz (inexact)": lambda: toeplitz_blocks_fit(u, y, taps)},
        2,
        close(0.05),
    )


def masked_fit():
    X, y, _ = regression(100_000, 40, 0)
    kept = np.random.default_rng(0).random(len(y)) > 0.1
    masked = np.ma.MaskedArray(y, ~kept)
    return Job(
        "least squares, 100,000 × 40, a tenth masked",
        lambda: binid.minimize_risk(X, masked).coef,
        {"lstsq": lambda: np.linalg.lstsq(X[kept], y[kept])[0]},
        2,
        close(1e-12),
    )


def array_fit(n, dim):
    X, y, _ = regression(n, dim, 0)
    return Job(
        f"least squares, {n:,} × {dim}",
        lambda: binid.minimize_risk(X, y).coef,
        {"lstsq": lambda: np.linalg.lstsq(X, y)[0]},
        1 if n < 1000 else 2,
        close(1e-12),
    )


def fir_risk(taps):
    u, y, path = echo(taps, 0)

    def by(convolve):
        residuals = y[taps - 1 :] - convolve(u, path, "valid")
        return residuals @ residuals / len(residuals)

    return Job(
        f"risk of one FIR candidate, 1e6 × {taps}",
        lambda: binid.empirical_risk(binid.Lagged(u, taps), y, path),
        {"np.convolve": lambda: by(np.convolve), "oaconvolve": lambda: by(scipy.signal.oaconvolve)},
        2 if taps <= 100 else 1.3,
        close(1e-11),
    )


@numba.njit(fastmath=True)
def add_absolute(predictions, y, sums):
    for i in range(len(y)):
        for c in range(len(sums)):
            sums[c] += abs(y[i] - predictions[i, c])


@numba.njit(fastmath=True)
def add_huber(predictions, y, sums):
    for i in range(len(y)):
        for c in range(len(sums)):
            size = abs(y[i] - predictions[i, c])
            slope = min(size, 1.0)
            sums[c] += slope * (size - 0.5 * slope)


def many_risks(name, loss, add):
    X, y, coef = regression(10**5, 32, 0)
    candidates = coef + 0.1 * np.random.default_rng(0).normal(size=(1000, 32))

    def blocked(rows=250):
        weights = np.ascontiguousarray(candidates.T)
        sums, predictions = np.zeros(1000), np.empty((rows, 1000))
        for start in range(0, len(y), rows):
            np.matmul(X[start : start + rows], weights, out=predictions)
            add(predictions, y[start : start + rows], sums)
        return sums / len(y)

    return Job(
        f"{name} risk, 1e5 × 32, 1,000 candidates",
        lambda: binid.empirical_risk(X, y, candidates, loss=loss),
        {"blocked GEMM + numba": blocked},
        1.3,
        close(1e-11),
    )


@numba.njit(fastmath=True)
def squared_risk(X, y, coef):
    total = 0.0
    for i in range(len(y)):
        residual = y[i]
        for j in range(len(coef)):
            residual -= X[i, j] * coef[j]
        total += residual * residual
    return total / len(y)


def one_risk():
    X, y, coef = regression(10**6, 16, 0)
    return Job(
        "risk of one candidate, 1e6 × 16",
        lambda: binid.empirical_risk(X, y, coef),
        {"numba": lambda: squared_risk(X, y, coef)},
        0.95,
        close(1e-11),
    )


def quantile_fit(name, loss, q, colour):
    X, y, _ = regression(10**5, 16, COLOURS[colour])
    # The fit alone, with its data prepared and without standard errors.
    model = pyqreg.QuantReg(y, X)
    return Job(
        f"{name} fit, 1e5 × 16, {colour}",
        lambda: binid.minimize_risk(X, y, loss=loss).coef,
        {
            "pyqreg2": lambda: model.fit_ipm(q),
            "pyqreg2, preprocessed": lambda: model.fit_preproc_ipm(q, np.random.default_rng(0)),
        },
        2,
        close(1e-4),
    )


def huber_fit(colour, k=1.345):
    X, y, _ = regression(10**5, 16, COLOURS[colour])

    def risk_and_gradient(coef):
        residuals = y - X @ coef
        slopes = np.clip(residuals, -k, k)
        return (slopes @ residuals - slopes @ slopes / 2) / len(y), -(slopes @ X) / len(y)

    def quasi_newton():
        # It stops when the risk no longer falls, at about seven digits of the weights.
        options = {"ftol": 1e-15, "gtol": 1e-10, "maxcor": 30}
        return scipy.optimize.minimize(
            risk_and_gradient, np.zeros(16), jac=True, method="L-BFGS-B", options=options
        ).x

    return Job(
        f"Huber fit, 1e5 × 16, {colour}",
        lambda: binid.minimize_risk(X, y, loss=binid.Huber(k)).coef,
        {"SciPy L-BFGS": quasi_newton},
        2,
        close(1e-6),
    )


def two_threads(name, call):
    return Job(f"{name}, workers=2", lambda: call(2), {"workers=1": lambda: call(1)}, 1.7, close(0))


def threaded_jobs():
    def fit(name, X, y, **options):
        return two_threads(name, lambda w: binid.minimize_risk(X, y, workers=w, **options).coef)

    X, y, _ = regression(200_000, 200, 0)
    yield fit("least-squares fit, 200,000 × 200", X, y)
    yield fit("Huber fit, 200,000 × 200", X, y, loss=binid.Huber(1.345))
    X, y, coef = regression(5_000_000, 16, 0)
    yield fit("absolute fit, 5e6 × 16", X, y, loss="absolute")
    yield fit(
        "pinball 0.9 fit in a ball, 5e6 × 16",
        X,
        y,
        loss=binid.Pinball(0.9),
        constraint=binid.Ball(2),
    )
    yield fit("truncated fit, 5e6 × 16", X, y, loss=binid.Truncated("squared", 0.1))
    masked = np.ma.masked_where(np.random.default_rng(0).random(len(y)) < 0.1, y)
    yield fit("Huber fit, 5e6 × 16, a tenth masked", X, masked, loss=binid.Huber(1.345))
    candidates = np.linspace(0.5, 1.5, 200)[:, None] * coef
    yield two_threads(
        "absolute risk, 5e6 × 16, 200 candidates",
        lambda w: binid.empirical_risk(X, y, candidates, loss="absolute", workers=w),
    )
    u, output, _ = echo(512, 0, 20_000_000)
    yield fit("FIR least squares, 2e7 × 512", binid.Lagged(u, 512), output)


def jobs():
    for colour in COLOURS:
        yield from (fir_fit(taps, colour) for taps in (64, 512))
    yield from (two_input_fit(taps) for taps in (64, 512))
    yield from (array_fit(*size) for size in ((50, 5), (2000, 12), (100_000, 40)))
    yield masked_fit()
    yield from (fir_risk(taps) for taps in (16, 100, 160, 256, 512))
    yield many_risks("absolute", "absolute", add_absolute)
    yield many_risks("Huber", binid.Huber(1), add_huber)
    yield one_risk()
    for colour in COLOURS:
        yield quantile_fit("absolute", "absolute", 0.5, colour)
        yield quantile_fit("pinball 0.9", binid.Pinball(0.9), 0.9, colour)
        yield huber_fit(colour)
    yield from threaded_jobs()


def report():
    print("| FIR fit | largest difference from lstsq, relative | extra memory |\n|---|---|---|")
    for colour, pole in COLOURS.items():
        for n, taps in ((10**6, 64), (50_000, 512)):
            u, y, _ = echo(taps, pole, n)
            tracemalloc.start()
            coef = binid.minimize_risk(binid.Lagged(u, taps), y).coef
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            rows = np.lib.stride_tricks.sliding_window_view(u, taps)[:, ::-1]
            exact = np.linalg.lstsq(rows, y[taps - 1 :])[0]
            difference = abs(coef - exact).max() / abs(exact).max()
            print(f"| {n:,} × {taps}, {colour} | {difference:.0e} | {peak / 1e6:.1f} MB |")
