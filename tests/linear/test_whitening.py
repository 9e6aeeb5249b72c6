import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from binid._stats.whitening import TallMatrix, find_whitening


class Held(TallMatrix):
    def __init__(self, X):
        self.X, (self.count, self.dim) = X, X.shape

    def blocks(self):
        return np.array_split(self.X, 3)

    def require_usable(self):
        assert np.isfinite(self.X).all()


@pytest.mark.parametrize("size", [1, 1e-200, 1e200])
@pytest.mark.parametrize("dim", [4, 40])
@pytest.mark.parametrize("apart", [1, 1e-9, 0])
def test_columns_come_out_orthonormal(apart, dim, size):
    X = np.random.default_rng(0).normal(size=(500, dim))
    X[:, 1] = X[:, 0] + apart * X[:, 1]
    X *= size * np.logspace(0, 5, dim)
    with np.errstate(all="ignore"):
        whitening = find_whitening(Held(X))
    Z = X @ whitening.inverse
    assert whitening.rank == dim - (apart == 0)
    assert_allclose(Z.T @ Z, np.eye(whitening.rank), atol=100 * whitening.error)
    assert_allclose(Z @ whitening.factor / whitening.norms, X / whitening.norms, atol=1e-7)
    assert_array_equal(whitening.free, (np.arange(dim) < 2) & (apart == 0))
