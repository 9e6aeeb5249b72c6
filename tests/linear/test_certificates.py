"""A gap is never too small: small, degenerate problems against every candidate for a minimum."""

import itertools

import numpy as np
import pytest

from binid import Ball, Box, Huber, Pinball, Status, Truncated, empirical_risk, minimize_risk

FINISHED = ["squared", "absolute", Pinball(1e-3), Pinball(0.3), *map(Huber, (1e-6, 0.1, 50))]
LOSSES = [
    *FINISHED,
    *map(Pinball, (1e-9, 1e-6, 1 - 1e-6)),
    Truncated("absolute", 1e-3),
    Truncated(Pinball(1e-4), 0.01),
    Truncated("squared", 1e-4),
]


def degenerate(rng):
    """Rows with many zeros and ties, columns of unlike sizes, and targets that are mostly zero."""
    n, dim = rng.integers(1, 9), rng.integers(1, 4)
    X = rng.integers(-7, 8, (n, dim)) * (rng.random((n, dim)) < rng.choice([0.3, 0.6, 1]))
    X = X * 10.0 ** (rng.integers(-3, 4, dim) * rng.integers(2))
    X *= 10.0 ** (rng.integers(-3, 4, (n, 1)) * (rng.random() < 0.2))
    y = rng.integers(-9, 10, n) * (rng.random(n) < rng.choice([0.15, 0.5, 1]))
    y = y * 10.0 ** (rng.integers(-3, 7, n) * rng.integers(2))
    return X, y + X @ rng.integers(-2, 3, dim) * (rng.random() < 0.3)


def stationary_points(X, y, loss, reach):
    """The minimum over a box ±reach is one of these, for the convex losses."""
    n, dim = X.shape
    ends = [0, -1, 1] if np.isfinite(reach) else [0]
    held = np.array(list(itertools.product(ends, repeat=dim)))[:, None]
    fixed = held * np.nan_to_num(reach, posinf=0)
    plain = getattr(loss, "loss", loss)
    if isinstance(plain, Huber) and n <= 5:
        sides = np.array(list(itertools.product([-1, 0, 1], repeat=n)))
    elif plain == "squared":
        sides = np.zeros((1, n))
    else:  # each set of rows that the fit may pass through
        sides = np.array([s for s in itertools.product([0, 1], repeat=n) if n - sum(s) <= dim])
    sizes = np.maximum(abs(X).max(axis=0), 1e-9)
    loose = (held == 0)[..., None, :] * X / sizes
    inverse = np.linalg.pinv(loose * (sides == 0)[..., None])
    pull = np.einsum("...i,...ij->...j", sides * getattr(plain, "k", 0), loose)
    targets = y - fixed @ X.T + np.einsum("...j,...ji->...i", pull, inverse)
    points = fixed + np.einsum("...ji,...i->...j", inverse, targets) / sizes
    return points.reshape(-1, dim).clip(-reach, reach)


def solve_one(rng, loss, plain_risk):
    """A fit, and the lowest risk among the candidates."""
    X, y = degenerate(rng)
    reach = rng.choice([np.inf, np.inf, 0.5, 300])
    constraint = None if reach == np.inf else rng.choice([Box(-reach, reach), Ball(reach)])
    points = stationary_points(X, y, loss, reach)
    if isinstance(constraint, Ball):
        points = np.vstack([points, stationary_points(X, y, loss, np.inf)])
        points *= reach / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), reach)
    lowest = plain_risk(*(array.astype(np.longdouble) for array in (X, y, points)), loss).min()
    deficiency = rng.choice([0, 0, 0.1]) * float(lowest)
    return minimize_risk(X, y, loss=loss, constraint=constraint, deficiency=deficiency), lowest


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_a_gap_is_never_too_small(loss, plain_risk):
    rng = np.random.default_rng(0)
    for _ in range(40):
        fit, lowest = solve_one(rng, loss, plain_risk)
        assert fit.risk - fit.gap - fit.rounding <= lowest
        assert loss not in FINISHED or not fit.has(Status.UNFINISHED)


def test_an_extreme_quantile_of_mostly_zero_rows():
    X = [(2, 0, 0), (0, 2, 4), (0, 0, 0), (0, 0, 0), (0, -1, 0), (0, 0, -7), (6, 0, 0), (0, 0, 0)]
    fit = minimize_risk(X, [100] + [0] * 7, loss=Pinball(1e-6))
    assert fit.ok
    assert fit.risk == pytest.approx(1.25e-5, rel=1e-9)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("deficiency", [0, 0.01])
@pytest.mark.parametrize("loss", ["absolute", Pinball(0.3), Huber(1)], ids=str)
def test_a_wild_target_does_not_widen_the_set(loss, deficiency, noise):
    x, weights = np.arange(1.0, 52), np.r_[1e20, -1e20, np.linspace(1.99, 2.01, 201)][:, None]
    y = 2 * x + noise * np.random.default_rng(0).normal(size=51)
    mild, wild = np.r_[1e3, y[1:]], np.r_[1e36, y[1:]]
    fit = minimize_risk(x, wild, loss=loss, deficiency=deficiency)
    excess = empirical_risk(x, mild, weights, loss=loss) - minimize_risk(x, mild, loss=loss).risk
    members = fit.contains(x, wild, weights)
    assert fit.ok
    assert fit.contains(x, wild, fit.coef)
    assert members[excess < deficiency - fit.gap - 1e-9].all()
    assert not members[excess > deficiency + 1e-9].any()


def test_a_wild_target_does_not_fill_a_box():
    x, y = np.ones(9), np.r_[1e36, np.zeros(8)]
    fit = minimize_risk(x, y, constraint=Box(0, 1))
    assert fit.contains(x, y, [[0], [0.999], [1]]).tolist() == [False, False, True]


@pytest.mark.parametrize("loss", ["squared", "absolute", Huber(1)], ids=str)
def test_a_fit_proves_nothing_of_other_data(loss):
    x, y = np.arange(1.0, 52), np.random.default_rng(0).normal(size=51)
    fit = minimize_risk(x, y, loss=loss)
    for other in 9 * x, y / 100, y[::-1]:
        with pytest.raises(ValueError, match="data that was fitted"):
            fit.contains(x, other, [9])
