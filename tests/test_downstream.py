"""Another Cython package builds on binid.cython_api and gets binid's own results."""

import importlib.machinery
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import binid

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="would need Visual Studio")


@pytest.fixture(scope="module")
def downstream(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downstream")
    shutil.copytree(Path(__file__).with_name("downstream_package"), folder, dirs_exist_ok=True)
    # binid is imported before the move, in case it is only built in the current folder.
    build = f"import binid, os, runpy; os.chdir({str(folder)!r}); runpy.run_path('setup.py')"
    subprocess.run([sys.executable, "-c", build, "build_ext", "--inplace"], check=True)
    spec = importlib.machinery.PathFinder.find_spec("downstream", [str(folder)])
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(("quantile", "high"), [(0.5, 5.0), (0.2, 5.0), (0.5, 1.0)])
def test_update_retraces_robbins_monro(downstream, quantile, high):
    signal = np.random.default_rng(0).normal(1.5, 1, 5000)
    estimator = binid.RobbinsMonro(-2.0, gain=4.0, quantile=quantile, bounds=(-2.0, high))
    expected = estimator.run(binid.RecordedSensor(signal), len(signal)).value
    assert downstream.track(signal.ctypes.data, len(signal), 4.0, quantile, -2.0, high) == expected


@pytest.mark.parametrize("pairs", [0, 1, 17, 100_003])
def test_rewards_are_the_pairs_that_differ(downstream, instruction_set, pairs):
    bits = np.random.default_rng(1).random((pairs, 2)) < 0.3
    assert downstream.rewards(bits.ctypes.data, pairs) == np.sum(bits[:, 0] != bits[:, 1])


@pytest.mark.parametrize("lam", [0.0, 0.8])
@pytest.mark.parametrize(("rows", "dim"), [(1, 1), (2500, 7)])
def test_loss_sums_give_the_empirical_risk(downstream, instruction_set, rows, dim, lam):
    rng = np.random.default_rng(2)
    X, y, coef = rng.normal(size=(rows, dim)), rng.normal(size=rows), rng.normal(size=dim)
    losses = ["squared", "absolute", binid.Huber(1.3), binid.Pinball(0.2)]
    if lam:
        losses = [binid.Truncated(loss, lam) for loss in losses]
    sums = downstream.loss_sums(
        X.ctypes.data, y.ctypes.data, coef.ctypes.data, rows, dim, 1.3, 0.2, lam
    )
    expected = [rows * binid.empirical_risk(X, y, coef, loss=loss) for loss in losses]
    np.testing.assert_allclose(sums, expected, rtol=1e-12)
