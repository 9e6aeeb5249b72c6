"""Confidence regions and sample sizes."""

import functools
import math

import numpy as np
from scipy import signal, stats
from scipy.optimize import brentq
from scipy.special import fdtri, lambertw
from statsmodels.datasets import randhie

import binid
from bench.harness import Job
from binid import Ball, Lagged, guarantees

METHODS = ("erm", "truncated", "published")
PROBLEMS = 100_000
PEER_PROBLEMS = 2_000


def solve_with_brentq(epsilon, beta, rho, dim, method):
    """One problem in plain floats: ξ in closed form, a tight bracket, and logs throughout."""
    a2 = (epsilon / (2 * rho)) ** 2
    rate = a2 / -float(lambertw(-4 * a2 * math.exp(-4), -1).real)
    h = dim + 1
    factor, stretch = (8, 2 * math.e / h) if method == "published" else (4, 4 * math.e / h)
    offset, log, exp = math.log(factor / beta), math.log, math.exp

    def published(n):
        return offset + h * log(stretch * n) - n * rate

    def erm(n):
        return log(exp(offset + h * log(stretch * n) - n * rate) + 1 / (beta * (1 + n * a2)))

    def truncated(n):
        return offset + h * log(stretch * n) - n * rate - log(1 - exp(-n * a2 / 2) / beta)

    # The larger root of y − ln y = c lies between c + ln c and 1.2 times that.
    c = log(stretch * h / rate) + offset / h
    low = h / rate * (c + log(c))
    if method == "erm":
        low = max(low, 0.999 * (1 / beta - 1) / a2)
    excess = {"erm": erm, "truncated": truncated, "published": published}[method]
    return math.ceil(brentq(excess, low, 1.3 * low, xtol=1e-3))


def loop_with_brentq(problems, method):
    return [solve_with_brentq(*problem, method) for problem in problems]


def agree(ours, theirs):
    theirs = np.atleast_1d(theirs)
    return np.allclose(np.atleast_1d(ours)[: len(theirs)], theirs, rtol=1e-12, atol=1)


def region_with_numpy(X, y, block, rng):
    """The box and the risk bound from per-block Gram matrices, with every step batched."""
    n, dim = X.shape
    rows = X.reshape(-1, block, dim)
    grams, moments = rows.mT @ rows, (y.reshape(-1, 1, block) @ rows)[:, 0]
    inverse = np.linalg.inv(np.linalg.cholesky(grams.sum(axis=0)))
    coef = inverse.T @ (inverse @ moments.sum(axis=0))
    signs = 2.0 * np.random.default_rng(rng).integers(0, 2, (99, len(rows))) - 1
    signed = (signs @ grams.reshape(len(rows), -1)).reshape(-1, dim, dim)
    values, vectors = np.linalg.eigh(inverse @ signed @ inverse.T)
    scores = ((signs @ (moments - grams @ coef) @ inverse.T)[:, None] @ vectors)[:, 0]
    curvatures = 1 - values**2
    centres, radii = -values * scores / curvatures, np.vecdot(scores, scores / curvatures)
    axes = inverse.T @ vectors
    middles = (axes @ centres[..., None])[..., 0]
    halves = np.sqrt(radii[:, None] * (axes**2 @ (1 / curvatures)[..., None])[..., 0])
    below, above = np.sort([halves - middles, halves + middles], axis=1)[:, -5]

    # The farthest point of each ellipsoid, by Newton's method on the secular equation.
    squares = radii[:, None] / curvatures
    slopes, gaps = centres**2 * squares, squares.max(axis=1, keepdims=True) - squares
    shifts = (np.sqrt(slopes) - gaps).max(axis=1, keepdims=True)
    for _ in range(5):
        terms = slopes / (shifts + gaps) ** 2
        total = terms.sum(axis=1, keepdims=True)
        shifts += (
            (np.sqrt(total) - 1) * total / (terms / (shifts + gaps)).sum(axis=1, keepdims=True)
        )
    reach = (centres**2 + slopes / (shifts + gaps)).sum(axis=1) + shifts[:, 0] + squares.max(axis=1)
    return coef, coef - below, coef + above, np.sort(reach)[-5] / n


def alike(ours, theirs):
    """The two draw different signs, so their regions agree only roughly."""
    coef, low, high, excess_risk = theirs
    sizes = np.mean(ours.high - ours.low) / np.mean(high - low), ours.excess_risk / excess_risk
    return ours.ok and np.allclose(ours.coef, coef) and np.allclose(sizes, 1, atol=0.25)


def jobs():
    yield from region_jobs()
    yield from sample_size_jobs()
    yield from workers_jobs()


def workers_jobs():
    """Each takes about a second on one thread."""
    u, y = np.random.default_rng(0).normal(size=(2, 10**7))
    epsilon = np.linspace(0.01, 0.2, 150_000)

    def generate(n, rng):
        return rng.normal(size=(n, 8)), rng.normal(size=n)

    def study(workers):
        options = {"best_risk": 0, "loss": "absolute", "trials": 80, "rng": 0, "workers": workers}
        return guarantees.simulate_failure(
            generate, lambda coef: coef @ coef, 50_000, 0.1, **options
        ).excess

    def region(n, taps, workers):
        return guarantees.confidence_region(Lagged(u[:n], taps), y[:n], rng=0, workers=workers).high

    for name, call in {
        "confidence_region, 2e5 × 300 taps": functools.partial(region, 200_000, 300),
        "confidence_region, 1e7 × 48 taps": functools.partial(region, len(u), 48),
        "dominating_function, 1e7 × 256 taps": functools.partial(
            guarantees.dominating_function, Lagged(u, 256), y, constraint=binid.Box(-1, 2)
        ),
        "moment, 1e7 × 256 taps": functools.partial(
            guarantees.moment, Lagged(u, 256), y, constraint=Ball(1)
        ),
        "gaussian_sample_size, 150,000 problems": functools.partial(
            guarantees.gaussian_sample_size, epsilon, 0.03, 2.5, 7
        ),
        "simulate_failure, absolute loss, 50,000 × 8": study,
    }.items():
        two, one = (functools.partial(call, workers=count) for count in (2, 1))
        yield Job(f"{name}, workers=2", two, {"workers=1": one}, target=1.7, check=np.array_equal)


def region_jobs():
    rng = np.random.default_rng(0)
    for n, dim, block, target in ((1000, 8, 25, 2), (1_000_000, 32, 2000, 1)):
        X = rng.standard_normal((n, dim))
        y = X.sum(axis=1) + rng.standard_normal(n)
        yield Job(
            f"confidence_region, {n:,} × {dim}",
            functools.partial(guarantees.confidence_region, X, y, rng=0),
            {"batched NumPy": functools.partial(region_with_numpy, X, y, block, 0)},
            target=target,
            check=alike,
        )


def sample_size_jobs():
    rng = np.random.default_rng(0)
    epsilon = 10 ** rng.uniform(-3, 0, PROBLEMS)
    beta = 10 ** rng.uniform(-6, -1, PROBLEMS)
    rho = 10 ** rng.uniform(0, 1, PROBLEMS)
    dim = np.rint(2 ** rng.uniform(0, 8, PROBLEMS)).astype(int)
    columns = epsilon, beta, rho, dim
    rows = list(zip(*(column[:PEER_PROBLEMS].tolist() for column in columns), strict=True))
    for method in METHODS:
        solve = functools.partial(guarantees.sample_complexity, method=method)
        yield Job(
            f"sample_complexity, 100,000 problems, {method}",
            functools.partial(solve, *columns),
            {"brentq loop": functools.partial(loop_with_brentq, rows, method)},
            target=30,
            check=agree,
            units=PROBLEMS,
            unit="problem",
            peer_share=PEER_PROBLEMS / PROBLEMS,
        )
        yield Job(
            f"sample_complexity, one problem, {method}",
            functools.partial(solve, 0.1, 0.05, 1.0, 8),
            {"brentq": functools.partial(solve_with_brentq, 0.1, 0.05, 1.0, 8, method)},
            target=1,
            check=agree,
        )


def autoregressive(rng, pole, n):
    start = [pole * rng.normal()]
    return signal.lfilter([math.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=n), zi=start)[0]


def following_x(rng):
    X = rng.normal(size=(25, 3))
    return X, X[:, 0] ** 2 * rng.normal(size=25)


def coloured(pole, n, rng):
    return Lagged(autoregressive(rng, pole, n), 8), autoregressive(rng, pole, n)


@functools.cache
def doctor_visits():
    """The RAND health insurance experiment's 20,190 rows, and the residuals of their fit."""
    data = randhie.load_pandas()
    X, y = np.c_[data.exog, np.ones(len(data.endog))], data.endog.to_numpy()
    return X, y - X @ np.linalg.lstsq(X, y)[0]


def resampled_visits(n, columns, rng):
    X, residuals = doctor_visits()
    rows = rng.integers(len(X), size=n)
    return X[rows, -columns:], residuals[rows]


# Each draws X and the noise.
SAMPLES = {
    "25 × 3, Cauchy noise": lambda rng: (rng.normal(size=(25, 3)), rng.standard_cauchy(25)),
    "25 × 3, noise that follows x": following_x,
    "1,000 × 8, Gaussian": lambda rng: (rng.normal(size=(1000, 8)), rng.normal(size=1000)),
    "8 taps, AR(0.9) input and noise, n = 2,000": functools.partial(coloured, 0.9, 2000),
    "the same, n = 200": functools.partial(coloured, 0.9, 200),
    "the same with AR(0.5), n = 100": functools.partial(coloured, 0.5, 100),
    "a mean of 100 rows, log-normal noise": lambda rng: (
        np.ones((100, 1)),
        rng.lognormal(size=100) - math.exp(0.5),
    ),
    "the same, with a logarithm twice as wide": lambda rng: (
        np.ones((100, 1)),
        rng.lognormal(sigma=2, size=100) - math.exp(2),
    ),
    "doctor visits, 1,000 × 10": functools.partial(resampled_visits, 1000, 10),
    "doctor visits, a mean of 100 residuals": functools.partial(resampled_visits, 100, 1),
}


def compare_with_ellipsoid(X, noise, rng):
    """For true weights of 0: whether the F ellipsoid and the region miss them, and their widths."""
    region = guarantees.confidence_region(X, noise, rng=rng)
    rows, y = np.asarray(X)[-region.n :], noise[-region.n :]
    n, dim = rows.shape
    fitted = rows @ region.coef
    radius = dim * fdtri(dim, n - dim, 0.95) * np.sum((y - fitted) ** 2) / (n - dim)
    widths = 2 * np.sqrt(radius * np.linalg.inv(rows.T @ rows).diagonal())
    wrong = region.ok and not region.contains(np.zeros(dim))
    return fitted @ fitted > radius, wrong, region.ok, np.mean((region.high - region.low) / widths)


def report():
    report_regions()
    report_sample_sizes()
    report_margins()
    report_bits()


def report_regions(trials=4000):
    rng = np.random.default_rng(0)
    print("| sample | F ellipsoid wrong | region `OK` and wrong | flagged | width |")
    print("|---" * 5 + "|")
    for name, draw in SAMPLES.items():
        outcomes = np.array([compare_with_ellipsoid(*draw(rng), rng) for _ in range(trials)])
        missed, wrong, ok, _ = outcomes.mean(axis=0)
        width = np.median(outcomes[outcomes[:, 2] == 1, 3])
        print(f"| {name} | {missed:.1%} | {wrong:.1%} | {1 - ok:.1%} | {width:.2f} |")


def report_margins(trials=1000):
    """One weight in [−1, 1] and y = 0 make M = x², so that ρ² is the fourth moment of x."""
    rng = np.random.default_rng(0)
    print("\nSamples in which moment(confidence=0.95) reaches ρ\n")
    print("| x | n = 100 | n = 10,000 |\n|---|---|---|")
    for name, x in (("Gaussian", stats.norm()), ("Student's t₅", stats.t(5))):
        shares, rho = [], math.sqrt(x.moment(4))
        for n in (100, 10_000):
            options = {"y": np.zeros(n), "constraint": Ball(1), "confidence": 0.95}
            found = [guarantees.moment(X, **options) for X in x.rvs((trials, n), random_state=rng)]
            shares.append(f"{np.mean(np.array(found) >= rho):.0%}")
        print(f"| {name} | {' | '.join(shares)} |")


def report_bits(channels=400):
    """Unit Gaussian noise, and a range of 100 deviations."""
    values = np.linspace(20, 80, channels)
    print("\n| tolerance | Cramér–Rao bits | within it after 1.3 times those | bits to prove it |")
    print("|---" * 4 + "|")
    for tolerance in (0.2, 0.1, 0.05):
        least = (1.96 / tolerance) ** 2 * binid.cramer_rao(0, 0, 1, noise=stats.norm())
        sensors = [binid.SimulatedSensor(values, stats.norm(), rng=0) for _ in range(2)]
        budget = binid.estimate(sensors[0], (0, 100), n=round(1.3 * least), rng=0)
        proof = binid.estimate(sensors[1], (0, 100), tolerance=tolerance, rng=0)
        within = np.mean(abs(budget.value - values) <= tolerance)
        print(f"| {tolerance} | {least:.0f} | {within:.0%} | {np.median(proof.n):.0f} |")


def report_sample_sizes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 8))
    y = X @ np.full(8, 0.25) + 0.1 * rng.normal(size=len(X))
    rho = guarantees.moment(X, y, constraint=Ball(1), confidence=0.95)
    print(f"\nGaussian least squares, 8 weights, noise deviation 0.1, ε = 0.01, ρ = {rho:.3g}\n")
    print(f"| β | exact | least squares | {' | '.join(METHODS)} |\n" + "|---" * 6 + "|")
    for beta in (0.05, 1e-3, 1e-6, 1e-9):
        exact = guarantees.gaussian_sample_size(0.01, beta, 0.1**2, 8)
        proven = guarantees.least_squares_sample_size(0.01, beta, 0.1**2, 8)
        bounds = [guarantees.sample_complexity(0.01, beta, rho, 8, method=name) for name in METHODS]
        cells = " | ".join(f"{size:.1e}" for size in (proven, *bounds))
        print(f"| {beta:g} | {exact} | {cells} |")
