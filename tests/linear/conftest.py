import numpy as np
import pytest
import scipy

from binid import Huber, Pinball, Truncated


def plain_values(loss, r):
    if isinstance(loss, Truncated):
        return np.log1p(loss.lam * plain_values(loss.loss, r)) / loss.lam
    if isinstance(loss, Huber):
        return np.where(abs(r) <= loss.k, r**2 / 2, loss.k * (abs(r) - loss.k / 2))
    if isinstance(loss, Pinball):
        return r * (loss.q - (r < 0))
    return {"squared": np.square, "absolute": np.abs}.get(loss, loss)(r)


@pytest.fixture(scope="session")
def plain_risk():
    """The NumPy twin of `empirical_risk`."""
    return lambda X, y, coef, loss: plain_values(loss, y - coef @ X.T).mean(axis=-1)


@pytest.fixture(scope="session")
def built():
    """The complete rows of a `Lagged`, by indexing."""

    def build(lagged):
        time = np.arange(lagged.first, lagged.shape[0])[:, None]
        u = lagged.u.reshape(lagged.shape[0], -1).T
        lags = zip(u, np.atleast_1d(lagged.taps), np.atleast_1d(lagged.delay), strict=True)
        columns = [signal[time - delay - np.arange(taps)] for signal, taps, delay in lags]
        if lagged.poles:
            columns.append(lagged.output[time - 1 - np.arange(lagged.poles)])
        return np.hstack(columns).astype(float)

    return build


@pytest.fixture(scope="session")
def table(data):
    """Reads a CSV file of the reference systems."""
    return lambda name: np.genfromtxt(
        data / "systems" / f"{name}.csv", delimiter=",", names=True, dtype=None, encoding="ascii"
    )


@pytest.fixture(scope="session")
def speech(data):
    """Ten seconds of int16 speech at 8 kHz."""
    return scipy.io.wavfile.read(data / "systems" / "speech_8k.wav")[1]


@pytest.fixture(scope="session")
def line_paths(table):
    """The G.168 echo paths by name."""
    rows = table("g168_echo_paths")
    taps = rows["coefficient"] * rows["gain"]
    return {name: taps[rows["model"] == name] for name in np.unique(rows["model"])}
