import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

from binid import Lagged, minimize_risk


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("name", "digits"),
    [
        ("norris", 12),
        ("pontius", 11),
        ("longley", 10),
        ("filip", 7),
        ("wampler1", 9),
        ("wampler4", 7),
    ],
)
def test_nist(name, digits, intercept, table, instruction_set):
    rows, certified = table(f"nist_{name}"), table("nist_certified")
    expected = certified["estimate"][certified["dataset"] == name]
    if name == "longley":
        X = np.column_stack([np.ones(len(rows))] + [rows[f"x{j}"] for j in range(1, 7)])
    else:
        X = rows["x"][:, None].astype(float) ** np.arange(len(expected))
    fit = minimize_risk(X[:, int(intercept) :], rows["y"], intercept=intercept)
    found = np.r_[fit.intercept, fit.coef] if intercept else fit.coef
    assert_allclose(found, expected, rtol=10.0**-digits)
    assert fit.ok


@pytest.mark.parametrize(
    ("name", "rows", "taps", "expected"),
    [
        ("hair_dryer", 300, 2, [0.066617882, 0.044481877, 1.273738748, -0.393546077]),
        (
            "gas_furnace",
            None,
            3,
            [-0.486601196, -0.182746569, 0.389761477, 1.469952837, -0.561139466],
        ),
    ],
)
def test_arx_records(name, rows, taps, expected, table):
    u, y = (signal - signal.mean() for signal in (table(name)[key][:rows] for key in "uy"))
    fit = minimize_risk(Lagged(u, taps, delay=3, output=y, poles=2), y)
    assert_allclose(fit.coef, expected, rtol=0, atol=1e-9)


def test_line_echo_paths(speech, line_paths, built):
    u, noise = speech[:24_000], 1e-3 * np.random.default_rng(0).normal(size=24_000)
    for path in line_paths.values():
        y = scipy.signal.lfilter(path, 1, u / 32768) + noise
        X = Lagged(u, len(path))
        fit = minimize_risk(X, y)
        assert fit.ok
        assert np.linalg.norm(fit.coef * 32768 - path) < 0.02 * np.linalg.norm(path)
    assert_allclose(fit.coef, np.linalg.lstsq(built(X), y[X.first :])[0], rtol=0, atol=1e-15)


def test_living_room(speech, data):
    response = scipy.io.wavfile.read(data / "systems" / "rir_living_room.wav")[1]
    path = scipy.signal.resample_poly(response.astype(float), 80, 441)[:2000]
    fit = minimize_risk(Lagged(speech, 2000), scipy.signal.oaconvolve(speech, path)[: len(speech)])
    assert fit.ok
    assert np.linalg.norm(fit.coef - path) < 1e-9 * np.linalg.norm(path)
