import concurrent.futures
import math
import multiprocessing
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from scipy import stats

from binid import Ball, Box, Huber, Lagged, Pinball, Status, Truncated, empirical_risk
from binid.guarantees import gaussian_sample_size, simulate_failure


def gaussian_problem(truth, sd=1.0, mixing=None):
    """`generate`, and the expected squared loss."""
    truth = np.array(truth, dtype=float)
    mixing = np.eye(len(truth)) if mixing is None else np.array(mixing)

    def generate(n, rng):
        X = rng.normal(size=(n, len(truth))) @ mixing
        return X, X @ truth + sd * rng.normal(size=n)

    return generate, lambda coef: sd**2 + np.sum(((coef - truth) @ mixing.T) ** 2, axis=-1)


def recording(generate):
    samples = []
    return samples, lambda n, rng: samples.append(generate(n, rng)) or samples[-1]


def test_least_squares_follows_the_f_law():
    n = np.array([[20], [gaussian_sample_size(0.01, 0.05, 0.01, 8)]])
    epsilon = np.array([0.005, 0.01])
    problem = gaussian_problem(np.ones(8), 0.1)
    result = simulate_failure(*problem, n, epsilon, best_risk=0.01, confidence=0.999, rng=0)
    exact = stats.f.sf(epsilon / 0.01 * (n - 7) / 8, 8, n - 7)
    assert np.all((result.low < exact) & (exact < result.high))
    assert np.all(result.high - result.low < 0.11)
    assert result.ok.all()
    assert result.excess.shape == (1000, 2, 1)


def test_scalar_result_and_its_interval():
    problem = gaussian_problem([1, 2])
    result = simulate_failure(*problem, 10, 0.3, best_risk=1, trials=50, rng=0)
    interval = stats.binomtest(result.failures, 50).proportion_ci()
    assert (result.low, result.high) == pytest.approx(interval)
    assert (type(result.value), type(result.failures), result.ok) == (float, int, True)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    among_others = simulate_failure(*problem, [5, 10], 0.3, best_risk=1, trials=50, rng=0)
    np.testing.assert_array_equal(among_others.excess[:, 1], result.excess)


def test_squared_loss_finds_the_worst_point_of_the_ellipse():
    generate, risk = gaussian_problem([1, -2], mixing=[[3, 1], [0, 0.01]])
    samples, generate = recording(generate)
    result = simulate_failure(generate, risk, 6, 1, best_risk=1, deficiency=0.2, trials=30, rng=0)
    angles = np.linspace(0, 2 * np.pi, 5000)
    circle = math.sqrt(0.2) * np.array([np.cos(angles), np.sin(angles)])
    for (X, y), excess in zip(samples, result.excess, strict=True):
        ellipse = np.linalg.solve(np.linalg.cholesky(X.T @ X / 6).T, circle).T
        assert excess == pytest.approx(risk(np.linalg.lstsq(X, y)[0] + ellipse).max() - 1, rel=1e-5)
    assert result.undecided == 0


def test_without_noise_the_worst_point_lies_along_the_least_excited_direction():
    generate, risk = gaussian_problem([1, 2, 3, 4], sd=0)
    samples, generate = recording(generate)
    result = simulate_failure(generate, risk, 9, 1, best_risk=0, deficiency=0.1, trials=10, rng=0)
    expected = [0.1 / np.linalg.eigvalsh(X.T @ X / 9)[0] for X, _ in samples]
    np.testing.assert_allclose(result.excess, expected)


@pytest.mark.parametrize("loss", ["squared", "absolute", Huber(0.5), Pinball(0.3)])
@pytest.mark.parametrize("constraint", [None, Box(0.8, 1.5)])
def test_one_weight_covers_the_whole_interval(loss, constraint):
    generate, risk = gaussian_problem([1])
    samples, generate = recording(generate)
    options = {"loss": loss, "constraint": constraint, "deficiency": 0.05}
    result = simulate_failure(generate, risk, 15, 0.4, best_risk=1, trials=8, rng=0, **options)
    grid = np.linspace(*((0.8, 1.5) if constraint else (-3, 5)), 40_001)[:, None]
    for sample, excess in zip(samples, result.excess, strict=True):
        risks = empirical_risk(*sample, grid, loss=loss)
        assert excess == pytest.approx(risk(grid[risks <= risks.min() + 0.05]).max() - 1, rel=3e-3)
    assert result.undecided == 0


def test_every_median_of_an_even_sample_counts():
    def generate(n, rng):
        return np.ones(n), [-5, -1, 2, 7]

    result = simulate_failure(generate, np.abs, 4, 1.5, best_risk=0, loss="absolute", trials=1)
    assert result.excess == pytest.approx([2])


@pytest.mark.parametrize(
    ("loss", "constraint"),
    [
        ("squared", Ball(1.05)),
        ("squared", Box(-0.1, 1.1)),
        ("absolute", None),
        (Huber(1), Ball(1.05)),
        (Truncated("squared", 0.05), Box(-1, 2)),
    ],
)
def test_a_searched_set_gives_members_near_the_worst_and_an_interval_that_holds(loss, constraint):
    generate, risk = gaussian_problem([1, 0])
    samples, generate = recording(generate)
    options = {"loss": loss, "constraint": constraint, "deficiency": 0.05}
    result = simulate_failure(generate, risk, 30, 0.3, best_risk=1, trials=12, rng=0, **options)
    ends = (constraint.low, constraint.high) if isinstance(constraint, Box) else (-1.5, 2.5)
    grid = np.stack(np.meshgrid(*[np.linspace(*ends, 500)] * 2), axis=-1).reshape(-1, 2)
    if isinstance(constraint, Ball):
        grid *= np.minimum(constraint.radius / np.linalg.norm(grid, axis=1), 1)[:, None]
    worst = []
    for sample in samples:
        risks = empirical_risk(*sample, grid, loss=loss)
        worst.append(risk(grid[risks <= risks.min() + 0.05]).max() - 1)
    np.testing.assert_allclose(result.excess, worst, rtol=0.03)
    failures = np.sum(np.array(worst) > 0.3)
    assert failures <= result.failures + result.undecided
    assert result.high >= stats.binomtest(failures, 12).proportion_ci().high - 1e-9
    assert result.undecided == 0 or Status.UNFINISHED in result.status


def test_a_risk_that_is_not_quadratic_proves_nothing_about_the_ellipse():
    generate, risk = gaussian_problem([1, 0])
    options = {"best_risk": 1, "deficiency": 0.1, "trials": 5, "rng": 0}
    result = simulate_failure(generate, lambda coef: risk(coef) ** 3, 20, 1e3, **options)
    assert (result.failures, result.undecided, result.high, result.ok) == (0, 5, 1, False)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_too_few_rows_always_fail_though_the_fit_is_right(loss):
    problem = gaussian_problem([0, 0, 0], sd=0.01)
    result = simulate_failure(*problem, 2, 0.5, best_risk=1e-4, loss=loss, trials=10, rng=0)
    assert result.value == 1
    assert Status.NOT_UNIQUE in result.status


def test_intercept_equals_a_column_of_ones():
    def generate(n, rng):
        x = rng.normal(size=n)
        return x, 2 * x + 5 + rng.normal(size=n)

    def with_ones(n, rng):
        x, y = generate(n, rng)
        return np.c_[x, np.ones(n)], y

    _, risk = gaussian_problem([2, 5])
    options = {"best_risk": 1, "deficiency": 0.1, "trials": 5, "rng": 0}
    free = simulate_failure(generate, risk, 9, 1, constraint=Box(0, 2), intercept=True, **options)
    column = simulate_failure(with_ones, risk, 9, 1, constraint=Box(0, [2, 99]), **options)
    np.testing.assert_allclose(free.excess, column.excess, rtol=1e-4)


@pytest.fixture(params=["threads", "processes", "dask"])
def workers(request):
    if request.param == "threads":
        yield 3
    elif request.param == "processes":
        context = multiprocessing.get_context("spawn")
        with concurrent.futures.ProcessPoolExecutor(2, mp_context=context) as pool:
            yield pool
    else:
        cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
        with Client(**cluster, dashboard_address="127.0.0.1:0") as client:
            yield client.get_executor()


def test_every_kind_of_workers_gives_the_same_result(workers):
    threads = set()

    def generate(n, rng):
        threads.add(threading.current_thread())
        X = Lagged(rng.normal(size=n), 2)
        return X, X @ [1, 0] + rng.normal(size=n)

    def risk(coef):
        threads.add(threading.current_thread())
        return 1 + np.sum((coef - [1, 0]) ** 2)

    searched = {"loss": Huber(1), "constraint": Box(-1, [1.1, 1]), "deficiency": 0.01, "trials": 18}
    for n, options in (20, {"trials": 1100}), (20, searched), (70_000, {"trials": 15}):
        one, many = (
            simulate_failure(generate, risk, n, 0.2, best_risk=1, rng=7, workers=each, **options)
            for each in (1, workers)
        )
        np.testing.assert_array_equal(many.excess, one.excess)
        assert repr(many) == repr(one)
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"generate": None}, TypeError, "generate must be a function"),
        ({"generate": lambda n, rng: np.ones(n)}, TypeError, r"pair \(X, y\)"),
        ({"generate": lambda n, rng: (np.ones(3), np.ones(3))}, ValueError, "the 10 rows"),
        ({"risk": lambda coef: math.nan}, ValueError, r"risk\(coef\) must be finite"),
        ({"risk": lambda coef: coef}, ValueError, r"risk\(coef\) must be one number"),
        ({"best_risk": 2}, ValueError, "best_risk must be the least"),
        ({"deficiency": 0.1}, ValueError, "below epsilon"),
        ({"n": 2.5}, ValueError, "n must be a whole number"),
        ({"n": [5, 6], "epsilon": [1, 2, 3]}, ValueError, "must broadcast"),
        ({"trials": 0}, ValueError, "trials must be"),
        ({"workers": 0}, ValueError, "workers must be"),
        ({"constraint": (0, 1)}, TypeError, "constraint must be"),
    ],
)
def test_errors_name_the_cause(change, error, message):
    generate, risk = gaussian_problem([1, 2])
    arguments = {"generate": generate, "risk": risk, "n": 10, "epsilon": 0.1, "best_risk": 1}
    with pytest.raises(error, match=message):
        simulate_failure(**arguments | {"rng": 0} | change)


def test_a_study_makes_a_table_with_a_reason_for_each_row():
    generate, risk = gaussian_problem([1, 0])
    options = {"best_risk": 1, "deficiency": 0.1, "trials": 5, "rng": 0}
    study = simulate_failure(generate, lambda c: risk(c) ** 3, [[20], [30]], [0.2, 1e3], **options)
    table = pd.DataFrame(study.to_dict())
    assert table["failures"].tolist() == [5, 0, 5, 0]
    assert table["reason"].str.contains("neither found to fail").tolist() == [False, True] * 2
