"""Recorded bits."""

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

REGRESSIONS = {"1e6 × 16": (10**6, 16), "1e5 × 64": (10**5, 64), "1,000 × 8": (1000, 8)}


def curve_job(channels: int, peer_channels: int) -> Job:
    rng = np.random.default_rng(0)
    levels, trials = np.linspace(-5, 5, 50), 100
    location, scale = rng.normal(0, 0.7, channels), rng.uniform(0.3, 1, channels)
    ones = rng.binomial(trials, scipy.special.ndtr((levels[:, None] - location) / scale))

    def curve(x, location, scale):
        return scipy.special.ndtr((x - location) / scale)

    def loop():
        fits = []
        for rates in ones[:, :peer_channels].T / trials:
            start = levels[np.argmax(rates >= 0.5)], 0.6
            fits.append(scipy.optimize.curve_fit(curve, levels, rates, start)[0])
        return np.array(fits)

    def agree(ours, theirs):
        # Least squares is another estimator, so the two differ by a part of their error.
        miss = np.abs(ours.location[:peer_channels] - theirs[:, 0])
        return ours.ok.all() and np.all(miss < 3 * ours.location_stderr[:peer_channels])

    return Job(
        f"fit_curve, {channels:,} × 50 levels",
        lambda: binid.fit_curve(levels, ones, trials),
        {"a loop of curve_fit": loop},
        target=100 if channels >= 10**5 else 1,
        check=agree,
        units=channels,
        unit="curve",
        peer_share=peer_channels / channels,
    )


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
    yield curve_job(10**5, 500)
    yield curve_job(100, 100)
    yield curve_job(1, 1)
    for model in ("normal", "logistic"):
        for size in REGRESSIONS:
            yield regression_job(model, size)
    yield fixed_threshold_job(10**6)
    yield fixed_threshold_job(100)
    yield fixed_threshold_job(100, "laplace")


def report() -> None:
    """How often the 95% intervals of `quantile` hold the truth, over 10,000 normal curves."""
    rng = np.random.default_rng(0)
    print("| levels × trials | model | median | 90% point | status OK |\n" + "|---" * 5 + "|")
    for points, trials in ((50, 100), (7, 10), (30, 1)):
        levels, location = np.linspace(-3, 3, points), rng.uniform(-0.5, 0.5, 10_000)
        ones = rng.binomial(trials, scipy.special.ndtr(levels[:, None] - location))
        for model in ("normal", "isotonic"):
            fit, cells = binid.fit_curve(levels, ones, trials, model=model), []
            for q in (0.5, 0.9):
                truth, found = location + scipy.special.ndtri(q), fit.quantile(q)
                cells.append(f"{np.mean((found.low <= truth) & (truth <= found.high)):.1%}")
            print(f"| {points} × {trials} | {model} | {' | '.join(cells)} | {fit.ok.mean():.1%} |")
