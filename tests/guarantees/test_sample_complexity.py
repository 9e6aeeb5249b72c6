import csv
import decimal
import itertools
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from binid.guarantees import (
    accuracy,
    convergence_rate,
    failure_probability,
    growth_bound,
    sample_complexity,
    xi,
)

METHODS = ["erm", "truncated", "published"]
each_method = pytest.mark.parametrize("method", METHODS)


def read_columns(path):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([float(row[name]) for row in rows]) for name in rows[0]}


def decimal_bound(n, epsilon, rho, dim, deficiency, method):
    """The three bounds in 50 digits, with ξ by iterating eq. (15)."""
    with decimal.localcontext(prec=50):
        a = (Decimal(epsilon) - Decimal(deficiency)) / (2 * Decimal(rho))
        root, h = Decimal(1), Decimal(dim + 1)
        for _ in range(50):
            root = (1 - (a / root).ln() / 2).sqrt()
        factor, points = (8, 2 * n) if method == "published" else (4, 4 * n)
        uniform = factor * (h * ((points / h).ln() + 1) - n * (a / root) ** 2 / 4).exp()
        optimum = {"erm": 1 / (1 + n * a * a), "truncated": (-n * a * a / 2).exp(), "published": 0}
        return uniform + optimum[method]


def random_problems(count, smallest_ratio=1e-4, smallest_beta=1e-6):
    rng = np.random.default_rng(1)
    rho = 10 ** rng.uniform(-3, 3, count)
    margin = 1.999 * rho * smallest_ratio ** rng.random(count)
    deficiency = margin * rng.choice([0, 0.5, 3], count)
    beta = 0.999 * smallest_beta ** rng.random(count)
    return margin + deficiency, beta, rho, np.rint(2 ** rng.uniform(0, 10, count)), deficiency


def test_xi_and_rate_match_the_reference(data):
    table = read_columns(data / "reference" / "xi.csv")
    for function, name in ((xi, "xi"), (convergence_rate, "rate")):
        values = function(table["epsilon"], table["rho"], deficiency=table["deficiency"])
        np.testing.assert_allclose(values, table[name], rtol=2e-15)


def test_published_sample_complexity_matches_the_reference(data):
    table = read_columns(data / "reference" / "sample_complexity.csv")
    expected = table.pop("n")
    errors = np.abs(sample_complexity(**table, method="published") - expected)
    assert np.all(errors <= (expected > 1e13))


def test_xi_solves_its_equation_even_where_the_ratio_underflows():
    epsilon = np.geomspace(1e-300, 2, 3000)[:, None]
    rho = np.array([1, 1e300])
    root = xi(epsilon, rho)
    log_ratio = np.log(epsilon) - np.log(2 * rho * root)
    np.testing.assert_allclose(root**2, 1 - log_ratio / 2, rtol=2e-15)
    assert root.min() == 1


@each_method
def test_bound_and_count_match_decimal_arithmetic(method):
    for epsilon, beta, rho, dim, deficiency in zip(*random_problems(25, 1e-3), strict=True):
        options = {"deficiency": deficiency, "method": method}
        n = sample_complexity(epsilon, beta, rho, dim, **options)
        at, before = (decimal_bound(m, epsilon, rho, dim, deficiency, method) for m in (n, n - 1))
        assert at <= beta < before
        ours = failure_probability(n, epsilon, rho, dim, **options)
        assert ours == pytest.approx(float(at), rel=1e-10, abs=0)


@each_method
@pytest.mark.parametrize("extremes", [(0.3, 1e-3), (1e-4, 1e-6), (1e-30, 1e-30), (0.01, 1e-323)])
def test_count_is_the_first_that_passes(method, extremes):
    problems = np.array(random_problems(50_000, *extremes))
    n = sample_complexity(*problems[:4], deficiency=problems[4], method=method).astype(float)
    (epsilon, beta, rho, dim, deficiency), n = problems[:, n < np.inf], n[n < np.inf]
    assert len(n) > 45_000
    before = np.minimum(n - 1, np.nextafter(n, 0))
    bound = failure_probability(
        [n, before], epsilon, rho, dim, deficiency=deficiency, method=method
    )
    assert np.all(bound[0] <= beta)
    assert np.all(bound[1] > beta)


@each_method
def test_accuracy_inverts_sample_complexity(method):
    epsilon, beta, rho, dim, deficiency = random_problems(10_000, 1e-3)
    options = {"deficiency": deficiency, "method": method}
    n = sample_complexity(epsilon, beta, rho, dim, **options)
    reached = accuracy(n, beta, rho, dim, **options)
    assert np.all(reached <= epsilon)
    assert np.all(accuracy(n - 1, beta, rho, dim, **options) > epsilon)
    np.testing.assert_array_equal(sample_complexity(reached, beta, rho, dim, **options), n)


@each_method
@given(
    n=st.floats(1, 1e308),
    beta=st.floats(5e-324, 1, exclude_max=True),
    rho=st.floats(1e-300, 1e308),
    dim=st.integers(1, 10**18),
    deficiency=st.floats(0, 1e308),
)
def test_accuracy_keeps_its_promise_at_any_scale(method, n, beta, rho, dim, deficiency):
    options = {"deficiency": deficiency, "method": method}
    epsilon = accuracy(n, beta, rho, dim, **options)
    assert epsilon == math.inf or failure_probability(n, epsilon, rho, dim, **options) <= beta


# The way in which each function moves when an argument rises.
DIRECTIONS = {
    xi: {"epsilon": -1, "rho": 1, "deficiency": 1},
    convergence_rate: {"epsilon": 1, "rho": -1, "deficiency": -1},
    growth_bound: {"n": 1, "dim": 1},
    failure_probability: {"n": -1, "epsilon": -1, "rho": 1, "dim": 1, "deficiency": 1},
    sample_complexity: {"epsilon": -1, "beta": -1, "rho": 1, "dim": 1, "deficiency": 1},
    accuracy: {"n": -1, "beta": -1, "rho": 1, "dim": 1, "deficiency": 1},
}


@given(
    epsilon=st.floats(0.01, 1),
    beta=st.floats(1e-9, 0.9),
    rho=st.floats(1, 100),
    dim=st.integers(1, 300),
    share=st.floats(0, 0.9),
    method=st.sampled_from(METHODS),
)
def test_monotone_in_every_argument(epsilon, beta, rho, dim, share, method):
    point = {"epsilon": epsilon, "beta": beta, "rho": rho, "dim": dim}
    point["deficiency"] = share * epsilon
    point["n"] = float(sample_complexity(**point, method=method))
    sweeps = {
        "n": np.geomspace(1, 100 * point["n"], 300),
        "epsilon": np.geomspace(0.95 * epsilon, 2, 100),
        "beta": np.geomspace(1e-12, 0.999, 100),
        "rho": np.geomspace(0.5, 1000, 100),
        "dim": np.arange(1, 400),
        "deficiency": np.linspace(0, 0.99 * epsilon, 100),
    }
    for function, directions in DIRECTIONS.items():
        fixed = {name: point[name] for name in directions}
        options = {"method": method} if len(directions) == 5 else {}
        for name, direction in directions.items():
            values = direction * function(**fixed | {name: sweeps[name]}, **options)
            assert np.all(values[1:] >= values[:-1]), (function.__name__, name)


@each_method
def test_too_few_rows_prove_nothing(method):
    assert np.all(failure_probability(np.arange(1, 2000), 2.0, 1.0, 512, method=method) == 1)
    assert accuracy(100, 0.05, 1.0, 512, method=method) == math.inf


def test_growth_bound_has_the_stated_forms():
    assert growth_bound(1000, 9) == pytest.approx(10 * (math.log(200) + 1))
    assert growth_bound(1000, 9, two_sided=False) == pytest.approx(10 * (math.log(100) + 1))
    assert growth_bound(1000, vc_dim=10) == growth_bound(1000, 9, two_sided=False)
    np.testing.assert_allclose(growth_bound([1, 10, 11], 9), np.log(2) * np.array([1, 10, 11]))
    assert growth_bound(1e308, 1) == pytest.approx(2 * (math.log(1e308) + 1))


def test_squared_loss_splits_rows_in_more_ways_than_a_monotone_loss_can():
    rng = np.random.default_rng(0)
    n = 40
    x, y = rng.normal(size=(2, n))
    i, j = np.triu_indices(n, 1)
    # The order of the |residuals| changes only at these slopes.
    ties = np.sort(np.r_[(y[i] - y[j]) / (x[i] - x[j]), (y[i] + y[j]) / (x[i] + x[j])])
    orders = np.argsort(np.abs(y - np.outer((ties[1:] + ties[:-1]) / 2, x)))
    splits = len(np.unique(np.cumsum(2**orders, axis=1)))
    assert sum(math.comb(n, k) for k in range(3)) < splits <= math.exp(growth_bound(n, 1))


@each_method
def test_vc_dim_and_growth_replace_dim(method):
    def growth(n):
        return growth_bound(n, vc_dim=7)

    epsilon = np.array([2, 0.3, 1e-3])
    n = sample_complexity(epsilon, 0.01, 1, vc_dim=7, method=method)
    assert np.array_equal(n, sample_complexity(epsilon, 0.01, 1, growth=growth, method=method))
    for function, second in ((failure_probability, epsilon), (accuracy, 0.01)):
        own = function(n, second, 1, growth=growth, method=method)
        np.testing.assert_allclose(own, function(n, second, 1, vc_dim=7, method=method))
    with_dim = sample_complexity(epsilon, 0.01, 1, 6, method=method)
    assert np.all(n == with_dim if method == "published" else n < with_dim)


def test_count_lies_past_the_last_jump_of_a_growth_function():
    def growth(n):
        return 3.0 if n < 5000 else 200.0

    bound = failure_probability(np.arange(1, 6000), 1.0, 1.0, growth=growth)
    assert bound[1000] < 0.05
    assert sample_complexity(1.0, 0.05, 1.0, growth=growth) == np.flatnonzero(bound > 0.05)[-1] + 2


@pytest.mark.parametrize("share", [0.1, 0.999999])
def test_linear_growth_lowers_the_rate(share):
    rate = convergence_rate(0.5, 1)
    options = {"growth": lambda n: share * rate * n / 2}
    assert convergence_rate(0.5, 1, **options) == pytest.approx((1 - share) * rate, abs=1e-17)
    n = sample_complexity(0.5, 0.05, 1, method="published", **options)
    assert n == pytest.approx(math.log(160) / ((1 - share) * rate), rel=1e-8, abs=1)


def test_growth_functions_of_every_speed():
    def polynomial(n):
        return math.log(n**6 + 1)

    assert convergence_rate(0.1, 1, growth=polynomial) == convergence_rate(0.1, 1)
    assert convergence_rate(0.1, 1, growth=lambda n: n**0.9) == convergence_rate(0.1, 1)
    assert 1e25 < sample_complexity(1e-12, 0.05, 1, growth=polynomial) < 1e32
    assert convergence_rate(0.1, 1, growth=lambda n: n * math.log(2)) < 0
    assert sample_complexity(0.1, 0.05, 1, growth=lambda n: n * math.log(2)) == math.inf
    assert failure_probability(10, 0.1, 1, growth=lambda n: math.inf) == 1


@each_method
def test_counts_past_int64_are_not_wrapped(method):
    epsilon = [0.1, 1e-12, 1e-200]
    small, large, beyond = (sample_complexity(e, 0.05, 1, 8, method=method) for e in epsilon)
    assert type(large) is int
    assert 2**63 < large < beyond == math.inf
    assert failure_probability(large, 1e-12, 1, 8, method=method) <= 0.05
    assert sample_complexity(epsilon, 0.05, 1, 8, method=method).tolist() == [small, large, beyond]


def test_scalars_give_plain_numbers():
    assert type(sample_complexity(np.float32(0.5), np.array(0.05), 1, np.int16(3))) is int
    assert type(sample_complexity(0.5, 0.05, 1, growth=np.log)) is int
    values = [xi(1, 1), convergence_rate(1, 1), growth_bound(5, 1), accuracy(1e6, 0.1, 1, 1)]
    assert {type(value) for value in [*values, failure_probability(9, 1, 1, 1)]} == {float}


def test_broadcasts_over_any_container_and_layout():
    epsilon = np.array([[0.5], [0.25], [0.125]], dtype=">f4")[::-1]
    dim = pd.Series([1, 127], dtype="int8")
    counts = sample_complexity(epsilon, 0.05, [[[1]], [[2]]], dim)
    assert (counts.shape, counts.dtype) == ((2, 3, 2), np.int64)
    for i, j, k in itertools.product(range(2), range(3), range(2)):
        assert counts[i, j, k] == sample_complexity(epsilon[j, 0], 0.05, i + 1, dim[k])
    assert sample_complexity(np.empty((0, 3)), 0.05, 1, 1).shape == (0, 3)
    strided = np.linspace(0.1, 1, 60_000).reshape(3, -1).T[::-2]
    np.testing.assert_array_equal(xi(strided, 1).ravel(), xi(strided.ravel().tolist(), 1))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"deficiency": 0.1}, ValueError, "deficiency must be below epsilon; got 0.1"),
        ({"deficiency": [0, 0.2]}, ValueError, "below epsilon; got 0.2 at index 1"),
        ({"deficiency": -1}, ValueError, r"deficiency must be in \[0, inf\)"),
        ({"epsilon": 2.5}, ValueError, r"epsilon - deficiency must be at most 2 \* rho; got 2.5"),
        ({"epsilon": math.nan}, ValueError, "epsilon must be in"),
        ({"epsilon": "0.1"}, TypeError, "epsilon must be real numbers"),
        ({"beta": 0}, ValueError, r"beta must be in \(0, 1\)"),
        ({"beta": 1.0}, ValueError, r"beta must be in \(0, 1\)"),
        ({"rho": math.inf}, ValueError, "rho must be in"),
        ({"dim": 2.5}, ValueError, "dim must be a whole number"),
        ({"dim": 0}, ValueError, "dim must be in"),
        ({"dim": None}, TypeError, "exactly one of dim, vc_dim and growth"),
        ({"vc_dim": 3}, TypeError, "exactly one of dim, vc_dim and growth"),
        ({"dim": None, "growth": 3}, TypeError, "growth must be a function"),
        ({"dim": None, "growth": lambda n: -1}, ValueError, r"growth\(.*\) must be in \[0"),
        ({"method": "paper"}, ValueError, "method must be one of"),
        ({"beta": [0.1, 0.2], "dim": [1, 2, 3]}, ValueError, r"beta \(2,\), dim \(3,\)"),
        ({"epsilon": [0.1, 0.2], "rho": [1, 2, 3]}, ValueError, r"epsilon \(2,\), rho \(3,\)"),
    ],
)
def test_errors_name_the_condition(change, error, message):
    with pytest.raises(error, match=message):
        sample_complexity(**{"epsilon": 0.1, "beta": 0.05, "rho": 1.0, "dim": 3} | change)
