import numpy as np
import pytest
from scipy import stats

import binid

NORMAL = stats.Normal()
TRANSFORMED = {
    "truncated": stats.truncate(NORMAL, -1, 2),
    "shifted": 2 * NORMAL + 1,
    "mirrored": -stats.exp(NORMAL) + 2,
    "folded": stats.abs(NORMAL),
    "exponential": stats.exp(NORMAL),
    "order": stats.order_statistic(NORMAL, r=2, n=5),
    "cubed": NORMAL**3,  # its density has a pole at the median
    "mixed": stats.Mixture([NORMAL, stats.truncate(NORMAL, 0, 1)]),
}


@pytest.mark.parametrize("noise", TRANSFORMED.values(), ids=TRANSFORMED)
def test_transformed_distributions_serve_as_noise(noise):
    found = binid.fixed_threshold(1, [30, 99_999], [100, 100_000], noise=noise)
    assert noise.cdf(1 - found.value) == pytest.approx([0.3, 0.99999])
    sensor = binid.SimulatedSensor(0.0, noise, rng=0)
    assert np.mean(sensor.sample(0.5, 40_000)) == pytest.approx(noise.cdf(0.5), abs=0.01)


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="this SciPy has no such distribution")
def test_new_style_discrete_noise_is_told_apart():
    noise = stats.Binomial(n=5, p=0.3)
    with pytest.raises(ValueError, match="continuous"):
        binid.fixed_threshold(1, 30, 100, noise=noise)
