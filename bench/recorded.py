"""Systems from records."""

import functools
from collections.abc import Iterator

import numpy as np
import scipy.optimize
import scipy.signal
import scipy.special
import scipy.stats
import statsmodels.api
from sklearn.linear_model import LogisticRegression

import binid
from bench.harness import Job
from binid.systems.recorded._between import Between
from binid.systems.recorded._fit_system import fit_system

SYSTEM, START = np.array([0.3, 0.2, 1.2, -0.5]), np.array([0.1, 0.1, 0.5, 0.0, 0.0])
REGRESSIONS = {"1e6 × 16": (10**6, 16), "1e5 × 64": (10**5, 64), "1,000 × 8": (1000, 8)}


@functools.cache
def coloured_rows(n: int, dim: int) -> np.ndarray:
    u = scipy.signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=n + dim - 1))
    return np.lib.stride_tricks.sliding_window_view(u / u.std(), dim)[:, ::-1].copy()


def regression_job(model: str, size: str) -> Job:
    rng = np.random.default_rng(1)
    n, dim = REGRESSIONS[size]
    X = coloured_rows(n, dim)
    signal = X @ rng.normal(size=dim)
    bits = 2 * signal / signal.std() + getattr(rng, model)(size=n) <= 0
    above = (~bits).astype(float)

    def scikit(solver, tol):
        fit = LogisticRegression(
            C=np.inf, fit_intercept=False, solver=solver, tol=tol, max_iter=999
        )
        return fit.fit(X, above).coef_[0]

    # Each solver has the loosest tolerance, in decades, that passes the check on all sizes.
    peers = {
        "normal": {
            "statsmodels Probit": lambda: statsmodels.api.Probit(above, X).fit(disp=0).params
        },
        "logistic": {
            "scikit-learn newton-cholesky": lambda: scikit("newton-cholesky", 1e-5),
            "scikit-learn lbfgs": lambda: scikit("lbfgs", 1e-6),
        },
    }
    return Job(
        f"fit_binary, {model}, {size}",
        lambda: binid.fit_binary(X, 0, bits, model=model, scale=1),
        peers[model],
        target=1 if n < 10**5 else {"normal": 15, "logistic": 3}[model],
        check=lambda ours, theirs: np.all(np.abs(ours.coef - theirs) < 0.01 * ours.stderr),
    )


def fed_back(coef: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The response of two taps and two poles, and the input and the response over A."""
    a = [1, -coef[2], -coef[3]]
    response = scipy.signal.lfilter(coef[:2], a, u)
    return response, scipy.signal.lfilter([1], a, u), scipy.signal.lfilter([1], a, response)


def system_record(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(2)
    u = rng.normal(size=n)
    return u, fed_back(SYSTEM, u)[0] + rng.normal(0, 0.3, n), rng.uniform(-2.5, 2.5, n)


def agrees(ours: binid.SystemEstimate, theirs: np.ndarray) -> bool:
    # The peers start from rest, where binid fits the initial state.
    return ours.ok and np.all(np.abs(ours.coef - theirs[:4]) < 0.5 * ours.stderr)


def bits_job(n: int) -> Job:
    u, y, dither = system_record(n)
    bits = y <= dither
    signs = 2.0 * bits - 1

    def loss(point):
        response, w, v = fed_back(point, u)
        precision = np.exp(-point[4])
        z = signs * (dither - response) * precision
        logs = scipy.special.log_ndtr(z)
        ratios = np.exp(-z * z / 2 - logs) / np.sqrt(2 * np.pi)
        e = ratios * signs * precision
        slopes = e @ w, e[1:] @ w[:-1], e[1:] @ v[:-1], e[2:] @ v[:-2], ratios @ z
        return -logs.mean(), np.array(slopes) / n

    def lbfgs():
        with np.errstate(all="ignore"):
            return scipy.optimize.minimize(loss, START, jac=True, method="L-BFGS-B").x

    return Job(
        f"fit_system, 2 taps and 2 poles, {n:,} bits",
        lambda: fit_system(u, Between.from_bits(dither, bits), 2, poles=2),
        {"SciPy L-BFGS, exact gradient": lbfgs},
        target=10 if n >= 10**6 else 1,
        check=agrees,
    )


def analog_job(n: int) -> Job:
    u, y, _ = system_record(n)

    def jacobian(coef):
        _, w, v = fed_back(coef, u)
        columns = np.zeros((4, n))
        columns[0], columns[1, 1:], columns[2, 1:], columns[3, 2:] = w, w[:-1], v[:-1], v[:-2]
        return columns.T

    def residual(coef):
        return scipy.signal.lfilter(coef[:2], [1, -coef[2], -coef[3]], u) - y

    def least_squares(method):
        rows = np.array([u[2:], u[1:-1], y[1:-1], y[:-2]])
        arx = np.linalg.solve(rows @ rows.T, rows @ y[2:])
        return scipy.optimize.least_squares(residual, arx, jacobian, method=method).x

    return Job(
        f"fit_system, 2 taps and 2 poles, {n:,} analog samples",
        lambda: fit_system(u, y, 2, poles=2),
        {
            f"least_squares, {name}": functools.partial(least_squares, name)
            for name in ("trf", "lm")
        },
        target=4 if n >= 10**6 else 1,
        check=agrees,
    )


def jobs() -> Iterator[Job]:
    for model in ("normal", "logistic"):
        for size in REGRESSIONS:
            yield regression_job(model, size)
    for n in (10**6, 1000):
        yield bits_job(n)
        yield analog_job(n)
