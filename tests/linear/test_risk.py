import concurrent.futures
import ctypes
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from binid import Huber, Lagged, Pinball, Truncated, empirical_risk
from binid.linear import _sums

PLAIN = ["squared", "absolute", Huber(0.7), Pinball(0.2), np.cosh]
LOSSES = PLAIN + [Truncated(loss, 0.3) for loss in PLAIN]


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_arrays_against_numpy(loss, instruction_set, plain_risk):
    rng = np.random.default_rng(0)
    for n, dim, k in [(1, 1, 1), (7, 3, 2), (2051, 5, 13), (303, 37, 25), (40, 2, 0)]:
        X, y, coef = rng.normal(size=(n, dim)), rng.normal(size=n), rng.normal(size=(k, dim))
        level = rng.normal(size=k)
        assert_allclose(empirical_risk(X, y, coef, loss=loss), plain_risk(X, y, coef, loss), 1e-12)
        assert_allclose(
            empirical_risk(np.asfortranarray(X), y, coef, loss=loss, intercept=level),
            plain_risk(np.c_[X, np.ones(n)], y, np.c_[coef, level], loss),
            1e-12,
        )


@pytest.mark.parametrize(
    ("n", "taps", "poles", "k"),
    [
        (3000, 37, 0, 1),
        (900, 5, 2, 50),
        (70_000, 150, 0, 1),
        (70_000, 250, 0, 1),
        (2500, 700, 3, 2),
        (310, 300, 0, 1),
    ],
)
def test_lagged_against_numpy(n, taps, poles, k, instruction_set, plain_risk, built):
    rng = np.random.default_rng(n)
    u, y = rng.integers(-30_000, 30_000, (2, n), dtype=np.int16)
    X, coef = Lagged(u, taps, delay=2, output=y, poles=poles), rng.normal(size=(k, taps + poles))
    expected = plain_risk(built(X), y[X.first :] - 5.0, coef, "squared")
    assert_allclose(empirical_risk(X, y, coef, intercept=5), expected, 1e-12)


@pytest.mark.parametrize("taps", [200, 1100])
@pytest.mark.parametrize(
    ("loss", "formula"),
    [(Truncated("squared", 1), lambda r: np.log1p(r**2)), (np.tanh, np.tanh)],
    ids=["truncated", "own"],
)
def test_a_wild_input_spoils_only_the_rows_that_hold_it(taps, loss, formula):
    rng = np.random.default_rng(0)
    (u, noise), coef = rng.normal(size=(2, 20_000)), rng.normal(size=taps)
    y = np.convolve(u, coef)[: len(u)] + noise
    u[5000] = 1e36
    expected = formula(y[taps - 1 :] - np.convolve(u, coef, "valid")).mean()
    assert_allclose(empirical_risk(Lagged(u, taps), y, coef, loss=loss), expected, 1e-9)


def test_one_column_and_one_candidate_give_a_number():
    assert empirical_risk([1, 2, 3], [2, 4, 9], [2], loss="absolute") == 1.0
    assert type(empirical_risk([1, 2, 3], [2, 4, 9], 2)) is float


def test_long_sums_do_not_drift():
    x, y = np.broadcast_to(0.0, 10**8), np.broadcast_to(0.1, 10**8)
    assert empirical_risk(x, y, [1], loss="absolute") == pytest.approx(0.1, rel=1e-14, abs=0)


def test_a_near_perfect_fit_does_not_cancel():
    X = np.random.default_rng(0).integers(-99, 99, (5000, 4)).astype(float)
    y = X @ [1, 2, 3, 4] + 2.0**-30
    candidates = np.random.default_rng(1).normal(size=(100, 4))
    candidates[3] = 1, 2, 3, 4
    risks = empirical_risk(X, y, candidates)
    assert risks[3] == 2.0**-60
    assert_allclose(risks, np.mean((y - candidates @ X.T) ** 2, axis=1), 1e-13)


def test_truncation_of_huge_and_tiny_losses(instruction_set, plain_risk):
    X, loss = np.zeros((64, 1)), Truncated("squared", 1e-3)
    for size in (1e-100, 1e100):
        y = np.linspace(size, 2 * size, 64)
        assert_allclose(empirical_risk(X, y, [0], loss=loss), plain_risk(X, y, [0], loss), 1e-13)


class PicklingExecutor(concurrent.futures.ThreadPoolExecutor):
    def submit(self, *task):
        return super().submit(*pickle.loads(pickle.dumps(task)))


def test_workers_change_nothing_and_memory_stays_small():
    rng = np.random.default_rng(0)
    u, y, coef = rng.normal(size=40_000), rng.normal(size=40_000), rng.normal(size=(500, 8))
    X = Lagged(u, 6, output=y, poles=2)
    tracemalloc.start()
    alone = empirical_risk(X, y, coef, loss=Huber(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20
    with PicklingExecutor(2) as executor:
        for workers in (3, executor):
            assert_array_equal(empirical_risk(X, y, coef, loss=Huber(1), workers=workers), alone)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bad_numbers_are_located(loss, bad):
    X, clean, spoilt = np.ones((900, 3)), np.ones(900), np.ones(900)
    X[41, 2] = spoilt[800] = bad
    with pytest.raises(ValueError, match=r"X must be finite.*\(41, 2\)"):
        empirical_risk(X, clean, np.zeros((5, 3)), loss=loss)
    with pytest.raises(ValueError, match=r"y must be finite.*800"):
        empirical_risk(clean, spoilt, [1], loss=loss)
    with pytest.raises(ValueError, match=r"u must be finite.*800"):
        empirical_risk(Lagged(spoilt, 200), clean, np.zeros(200), loss=loss)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: empirical_risk([1, 2], [1], [1]), r"y must have shape \(2,\)"),
        (lambda: empirical_risk([1, 2], [1, 2], [1, 2]), r"coef must have shape \(1,\)"),
        (lambda: empirical_risk([1], [1], [1], intercept=[1, 2]), "intercept must be"),
        (lambda: empirical_risk([1], [1], [1], loss="l2"), "loss must be"),
        (lambda: empirical_risk([1], [1], [1], loss=np.sum), "one value per residual"),
        (lambda: empirical_risk([1], [1], [1], loss=lambda r: r + np.nan), "return numbers"),
        (lambda: Huber(0), "k must be"),
        (lambda: Pinball(1), "q must be"),
        (lambda: Truncated(Truncated("squared", 1), 1), "truncated already"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_sum_over_plain_pointers(plain_risk, instruction_set):
    class LossFunction(ctypes.Structure):
        _fields_ = (("kind", ctypes.c_int), ("k", ctypes.c_double), ("lam", ctypes.c_double))

    capsule, python = _sums.__pyx_capi__["loss_sum"], ctypes.pythonapi
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", python))
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", python)
    )(capsule, name(capsule))
    arguments = [LossFunction, *[np.ctypeslib.ndpointer(float)] * 3, *[ctypes.c_ssize_t] * 2]
    loss_sum = ctypes.CFUNCTYPE(ctypes.c_double, *arguments)(address)
    rng = np.random.default_rng(0)
    X, y, coef = rng.normal(size=(2501, 7)), rng.normal(size=2501), rng.normal(size=7)
    expected = 2501 * plain_risk(X, y, coef, Truncated(Huber(0.7), 0.3))
    assert_allclose(loss_sum(LossFunction(2, 0.7, 0.3), X, y, coef, 2501, 7), expected, 1e-13)


def test_an_intercept_of_true_is_not_taken_for_one():
    with pytest.raises(TypeError, match=r"fit\.intercept"):
        empirical_risk([1, 2], [1, 2], [1], intercept=True)
