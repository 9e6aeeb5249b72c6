import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

from binid import (
    Ball,
    Box,
    Huber,
    Lagged,
    Pinball,
    Status,
    Truncated,
    empirical_risk,
    minimize_risk,
)

CONVEX = ["squared", "absolute", Pinball(0.9), Huber(1.0), Huber(1e-3)]
TRUNCATED = [Truncated(loss, 0.05) for loss in CONVEX[:4]]
CONSTRAINTS = [None, Ball(0.8), Box(-0.2, 0.5), Box([0, -np.inf, 0.3], [np.inf, np.inf, 0.3])]


def regression(n, dim, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, dim))
    return X, X @ np.linspace(-1, 1, dim) + 0.5 + rng.standard_t(3, n)


def by_slsqp(X, y, loss, constraint):
    """Solves with an intercept, and with each residual split in a middle and two linear parts."""
    n, dim = X.shape
    middle, up, down = 0.0, getattr(loss, "q", 1), 1 - getattr(loss, "q", 0)
    if loss == "squared":
        middle, up, down = 2.0, 30, 30
    elif isinstance(loss, Huber):
        middle, up, down = 1.0, loss.k, loss.k
    scale = 1 / min(up, 1)
    linear = scale * np.r_[np.zeros(dim + 1 + n), np.full(n, up), np.full(n, down)]
    square = scale * np.r_[np.zeros(dim + 1), np.full(n, middle), np.zeros(2 * n)]
    split = np.c_[X, np.ones(n), np.eye(n) * (middle > 0), np.eye(n), -np.eye(n)]
    low, high = np.r_[np.full(dim + 1 + n, -np.inf), np.zeros(2 * n)], np.full(len(linear), np.inf)
    rules = [scipy.optimize.LinearConstraint(split, y, y)]
    if isinstance(constraint, Box):
        low[:dim], high[:dim] = constraint.low, constraint.high
    elif constraint:
        rules.append({"type": "ineq", "fun": lambda v: constraint.radius**2 - v[:dim] @ v[:dim]})
    return scipy.optimize.minimize(
        lambda v: (linear @ v + square @ v**2 / 2, linear + square * v),
        np.clip(0, low, high),
        jac=True,
        method="SLSQP",
        bounds=scipy.optimize.Bounds(low, high),
        constraints=rules,
        options={"ftol": 1e-13, "maxiter": 1000},
    ).x[: dim + 1]


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=str)
@pytest.mark.parametrize("loss", CONVEX, ids=str)
def test_against_a_general_solver(loss, constraint, plain_risk, instruction_set):
    X, y = regression(15, 3)
    with_ones = np.c_[X, np.ones(15)]
    lowest = plain_risk(with_ones, y, by_slsqp(X, y, loss, constraint), loss)
    fit = minimize_risk(X, y, loss=loss, constraint=constraint, intercept=True)
    assert fit.ok
    assert fit.contains(X, y, fit.coef)
    assert fit.risk == pytest.approx(lowest, rel=1e-8)
    assert fit.risk == pytest.approx(
        plain_risk(with_ones, y, np.r_[fit.coef, fit.intercept], loss), rel=1e-12
    )
    assert 0 <= fit.gap < 1e-11 * fit.risk


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=str)
@pytest.mark.parametrize("loss", CONVEX, ids=str)
def test_a_loose_gap_is_still_true(loss, constraint):
    for n in (200, 8000):
        X, y = regression(n, 3)
        lowest = minimize_risk(X, y, loss=loss, constraint=constraint).risk
        for deficiency in (0.3 * lowest, 1e-3 * lowest):
            fit = minimize_risk(X, y, loss=loss, constraint=constraint, deficiency=deficiency)
            assert fit.ok
            assert fit.risk - lowest - 1e-13 <= fit.gap <= deficiency


@pytest.mark.parametrize("q", [0.03, 0.5, 0.9])
@pytest.mark.parametrize("kind", ["plain", "rare feature", "sorted", "wild"])
def test_large_quantile_fits_meet_the_optimality_condition(q, kind):
    X, y = regression(30_000, 4)
    if kind == "rare feature":
        X[5:, 0] = 0
    elif kind == "sorted":
        X[:, 0] = np.linspace(0, 1, len(y))
        y *= 0.01 + X[:, 0] ** 4
    elif kind == "wild":
        y[::10] += 1e12
    fit = minimize_risk(X, y, loss=Pinball(q))
    residuals = y - X @ fit.coef
    on, off = np.split(np.argsort(abs(residuals)), [4])
    slopes = np.linalg.solve(X[on].T, -(q - (residuals[off] < 0)) @ X[off])
    assert fit.ok
    assert abs(residuals[on]).max() < 1e-8
    assert (abs(slopes - (q - 0.5)) <= 0.5 + 1e-8).all()


@pytest.mark.parametrize("loss", ["absolute", Huber(0.01)], ids=str)
def test_most_rows_fit_exactly(loss):
    X, noisy = regression(20_000, 3)
    y = np.where(np.arange(20_000) % 5, X @ [1, 2, 3], noisy)
    fit = minimize_risk(X, y, loss=loss)
    assert fit.ok
    assert_allclose(fit.coef, [1, 2, 3], atol=1e-12 if loss == "absolute" else 1e-2)


@pytest.mark.parametrize("pole", [0, 0.999])
@pytest.mark.parametrize(
    ("n", "taps", "poles", "intercept"),
    [(70, 9, 0, False), (40_000, 17, 3, True), (3000, 300, 2, True), (9000, 150, 0, False)],
)
def test_lagged_least_squares(n, taps, poles, intercept, pole, built):
    rng = np.random.default_rng(n)
    u = scipy.signal.lfilter([1], [1, -pole], rng.normal(size=n)) + 1e4 * intercept
    y = scipy.signal.lfilter(rng.normal(size=5), [1, -0.5], u) + 0.01 * rng.normal(size=n)
    X = Lagged(u, taps, delay=1, output=y, poles=poles)
    rows, targets = built(X), y[X.first :]
    if intercept:
        rows, targets = rows - rows.mean(axis=0), targets - targets.mean()
    expected = scipy.linalg.lstsq(rows, targets, lapack_driver="gelsy")[0]
    fit = minimize_risk(X, y, intercept=intercept)
    assert fit.ok
    assert_allclose(fit.coef, expected, rtol=0, atol=1e-10 * abs(expected).max())
    assert fit.risk == pytest.approx(np.mean((targets - rows @ expected) ** 2), rel=1e-10)


@pytest.mark.parametrize("loss", CONVEX[1:] + TRUNCATED[:1], ids=str)
def test_lagged_equals_its_array(loss, built):
    u, y = np.random.default_rng(0).integers(-3000, 3000, (2, 6000), dtype=np.int16)
    X = Lagged(u, 4, delay=2, output=y, poles=1)
    expected = minimize_risk(built(X), y[X.first :], loss=loss)
    assert minimize_risk(X, y, loss=loss).risk == pytest.approx(expected.risk, rel=1e-11)


def test_rows_too_many_to_hold_are_streamed(monkeypatch):
    X, y = regression(2000, 5)
    held = minimize_risk(X, y, loss="absolute")
    monkeypatch.setattr("binid.linear.solvers._design.HELD_NUMBERS", 0)
    assert_allclose(minimize_risk(X, y, loss="absolute").coef, held.coef, rtol=1e-9)


def test_thousands_of_taps():
    u, path = np.split(np.random.default_rng(0).normal(size=11_600), [10_000])
    X = Lagged(u, 1600)
    assert_allclose(minimize_risk(X, X @ path).coef, path, atol=1e-12)


def test_a_long_fir_fit_needs_little_memory():
    u, y = np.random.default_rng(0).normal(size=(2, 10**6))
    tracemalloc.start()
    minimize_risk(Lagged(u, 512), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25e6


@pytest.mark.parametrize("taps", [6, 40])
@pytest.mark.parametrize(
    ("u", "rank"), [(np.zeros(2000), 0), (np.ones(2000), 1), (np.sin(0.3 * np.arange(2000)), 2)]
)
def test_poor_excitation(u, rank, taps, built):
    X, y = Lagged(u, taps), 2 * u + np.random.default_rng(0).normal(size=2000)
    shortest = np.linalg.lstsq(built(X), y[X.first :], rcond=1e-10)[0]
    assert_allclose(minimize_risk(X, y).coef, shortest, atol=1e-12)
    for loss in CONVEX[:4]:
        fit = minimize_risk(X, y, loss=loss)
        assert (fit.status, fit.rank) == (Status.NOT_UNIQUE, rank)
        few = minimize_risk(built(X)[:, : max(rank, 1)], y[X.first :], loss=loss)
        assert fit.risk == pytest.approx(few.risk, rel=1e-10)


@pytest.mark.parametrize("constraint", [None, Ball(50), Box(-50, 50)], ids=str)
@pytest.mark.parametrize("loss", CONVEX + TRUNCATED, ids=str)
def test_fewer_rows_than_weights(loss, constraint):
    fit = minimize_risk(*regression(4, 9), loss=loss, constraint=constraint)
    assert fit.status == Status.NOT_UNIQUE
    assert fit.risk < 1e-14


@pytest.mark.parametrize("loss", [*CONVEX, *TRUNCATED, np.cosh], ids=str)
def test_timestamps(loss):
    seconds = np.arange(501.0)
    y = 0.01 * seconds + np.random.default_rng(0).normal(size=501)
    slope = minimize_risk(seconds, y, loss=loss, intercept=True).coef[0]
    for start in (1.7e9, 1.7e15):
        fit = minimize_risk(start + seconds, y, loss=loss, intercept=True)
        by_column = minimize_risk(np.c_[np.ones(501), start + seconds], y, loss=loss)
        assert_allclose([fit.coef[0], by_column.coef[1]], slope, rtol=1e-7)
        assert fit.ok == by_column.ok == (loss in CONVEX)
        assert fit.contains(start + seconds, y, fit.coef) or not fit.ok


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_scale_and_form_change_nothing(loss):
    X, y = (np.round(30 * part) for part in regression(301, 3))
    expected = minimize_risk(X, y, loss=loss).coef
    for form in (np.asfortranarray(X, np.int16), X.astype(">f4"), X.tolist()):
        assert_allclose(minimize_risk(form, y.astype(np.float32), loss=loss).coef, expected, 1e-9)
    for size in (1e-90, 1e90):
        scales = np.array([1e-20, 1, 1e20])
        assert_allclose(
            minimize_risk(X * scales, y * size, loss=loss).coef * scales / size, expected
        )


@pytest.mark.parametrize("lam", [1e-3, 0.1, 10])
@pytest.mark.parametrize("plain", CONVEX[:4], ids=str)
def test_the_truncated_gap_is_true(plain, lam):
    loss, axis = Truncated(plain, lam), np.linspace(-3, 3, 121)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=60)
        y = x * rng.choice([-2, 2], 60) + 0.1 * rng.normal(size=60)
        fit = minimize_risk(x, y, loss=loss, constraint=Box(-3, 3), intercept=True)
        risks = empirical_risk(x, y, grid[:, :1], intercept=grid[:, 1], loss=loss)
        assert fit.risk - fit.gap <= risks.min() + 1e-12
        assert fit.ok == (fit.gap < 1e-10)
        assert lam > 1e-3 or fit.gap < 0.02 * fit.risk
        nearby = fit.coef + np.array([[-1e-4], [1e-4]])
        assert (empirical_risk(x, y, nearby, intercept=fit.intercept, loss=loss) > fit.risk).all()


def test_truncation_ignores_one_wild_row():
    X, y = regression(2000, 2)
    loss = Truncated("squared", 0.1)
    clean = minimize_risk(X, y, loss=loss)
    X[7], y[7] = 1e6, 1e6
    fit = minimize_risk(X, y, loss=loss)
    assert_allclose(fit.coef, clean.coef, atol=0.01)
    assert (fit.status, fit.gap) == (Status.UNFINISHED, fit.risk)


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=str)
@pytest.mark.parametrize(("own", "loss"), [(np.square, "squared"), (np.abs, "absolute")])
def test_own_loss_is_minimised_without_a_proof(own, loss, constraint):
    X, y = regression(200, 3)
    fit = minimize_risk(X, y, loss=own, constraint=constraint)
    assert fit.risk == pytest.approx(
        minimize_risk(X, y, loss=loss, constraint=constraint).risk, 1e-5
    )
    assert (fit.gap, fit.status) == (np.inf, Status.UNFINISHED)
    assert fit.contains(X, y, fit.coef) is False


def test_contains():
    x, y = np.ones(4), [1, 2, 3, 4]
    fit = pickle.loads(pickle.dumps(minimize_risk(x, y, constraint=Box(0, 2.8), deficiency=0.25)))
    members = fit.contains(x, y, [[1.99], [2.01], [2.5], [2.8], [2.81]])
    assert members.tolist() == [False, True, True, True, False]
    assert not fit.contains(x, y, [2.5], intercept=0.01)
    with pytest.raises(ValueError, match="data that was fitted"):
        fit.contains(x[:3], y[:3], [2.5])


@pytest.mark.parametrize("loss", [*CONVEX[:4], TRUNCATED[0], np.cosh], ids=str)
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_bad_numbers_are_located(loss, bad):
    X, y = regression(900, 3)
    clean = y.copy()
    X[41, 2] = y[800] = bad
    with pytest.raises(ValueError, match=r"X must be finite.*\(41, 2\)"):
        minimize_risk(X, clean, loss=loss, intercept=True)
    with pytest.raises(ValueError, match=r"y must be finite.*800"):
        minimize_risk(clean, y, loss=loss)
    with pytest.raises(ValueError, match=r"u must be finite.*800"):
        minimize_risk(Lagged(y, 200), clean, loss=loss)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: minimize_risk([1], [1], deficiency=-1), "deficiency must be"),
        (lambda: minimize_risk([1], [1], constraint=Box([0, 0], 1)), "ends for 1 weights"),
        (lambda: minimize_risk(np.ones((1, 10_001)), [1]), "at most 10000"),
        (lambda: minimize_risk([1e200], [1]), "X must be rescaled"),
        (lambda: minimize_risk([1e-200], [1]), "X must be rescaled"),
        (lambda: minimize_risk([1, 2], [1e-200, 0]), "y must be rescaled"),
        (lambda: Box(1, 0), "low must be at most high"),
        (lambda: Ball(-1), "radius must be"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("seed", range(40))
def test_tiny_least_squares_against_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    n, dim = rng.choice([6, 50]), rng.integers(1, 6)
    X = rng.normal(size=(n, dim)) + rng.choice([0, 5, 40]) * rng.normal(size=(n, 1))
    X *= 10.0 ** rng.integers(-30, 30, dim)
    y = X @ (rng.normal(size=dim) / abs(X).max(axis=0))
    y += rng.choice([1e-6, 1e-3, 1]) * rng.normal(size=n)
    fit, exact = minimize_risk(X, y), np.vectorize(Fraction, otypes=[object])
    table = exact(np.c_[X, y])
    risk = np.square(table[:, -1] - table[:, :-1] @ exact(fit.coef)).sum() / n
    gram = table.T @ table
    while len(gram) > 1:
        gram = gram[1:, 1:] - np.outer(gram[1:, 0], gram[0, 1:]) / gram[0, 0]
    assert fit.ok
    assert abs(fit.risk - risk) <= fit.rounding
    assert risk - gram[0, 0] / n <= 1e-27 * np.mean(y**2)
    assert fit.contains(X, y, fit.coef)
