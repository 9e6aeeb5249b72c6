"""Sample complexity."""

import functools
import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import lambertw

from bench.harness import Job
from binid import Ball, guarantees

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


def jobs():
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


def report():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 8))
    y = X @ np.full(8, 0.25) + 0.1 * rng.normal(size=len(X))
    rho = guarantees.moment(X, y, constraint=Ball(1), confidence=0.95)
    print(f"Gaussian least squares, 8 weights, noise deviation 0.1, ε = 0.01, ρ = {rho:.3g}\n")
    print(f"| β | exact | {' | '.join(METHODS)} | erm / exact |\n" + "|---" * 6 + "|")
    for beta in (0.05, 1e-3, 1e-6, 1e-9):
        exact = guarantees.gaussian_sample_size(0.01, beta, 0.1**2, 8)
        bounds = [guarantees.sample_complexity(0.01, beta, rho, 8, method=name) for name in METHODS]
        cells = " | ".join(f"{size:.1e}" for size in (*bounds, bounds[0] / exact))
        print(f"| {beta:g} | {exact} | {cells} |")
