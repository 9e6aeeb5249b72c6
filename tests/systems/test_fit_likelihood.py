"""The censored likelihood and a system's derivatives, against SciPy and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

from binid._stats.links import LINKS
from binid.systems.recorded._record import Record, as_samples
from binid.systems.recorded._search import ascend, with_curves
from binid.systems.recorded._system_model import Orders, SystemModel

SHAPES = {"normal": stats.norm, "logistic": stats.logistic, "gumbel": stats.gumbel_l}


def mixed_ends(y, rng):
    """Exact values, narrow and wide intervals, bits on either side, and gaps."""
    below, above = rng.choice([0, 1e-5, 0.03, 0.6, np.inf], (2, len(y)))
    return y - below, y + above


def slopes(function, point, step=1e-5):
    nudges = step * np.eye(len(point))
    return np.array([function(nudge) - function(-nudge) for nudge in nudges]) / (2 * step)


@pytest.mark.parametrize("name", SHAPES)
def test_likelihood_and_its_derivatives(instruction_set, name):
    rng, shape = np.random.default_rng(0), SHAPES[name]
    u = rng.normal(size=(1, 1003))
    low, high = mixed_ends(0.7 * u[0] + rng.normal(0, 0.5, 1003), rng)
    seen, levels = as_samples(LINKS[name].code, low, high)
    model = SystemModel(Record(u, levels, seen, 0, True), Orders((1,), (0,), 0))
    point = np.array([0.6, 0.1, 1.7])

    def plain(step):
        gain, constant, precision = model.moved(point, step)
        bottom, top = (precision * (end - gain * u[0] - constant) for end in (low, high))
        exact = low == high
        chances = np.where(
            bottom > 0, shape.sf(bottom) - shape.sf(top), shape.cdf(top) - shape.cdf(bottom)
        )
        return np.log(chances[~exact]).sum() + np.log(precision * shape.pdf(top[exact])).sum()

    sums = model.sums(model.subsets[-1], point)
    assert sums.likelihood == pytest.approx(plain(np.zeros(3)), rel=1e-9)
    assert_allclose(sums.score, slopes(plain, point, 1e-4), rtol=1e-5)
    bends = slopes(lambda step: slopes(lambda more: plain(step + more), point, 1e-3), point, 1e-3)
    assert_allclose(sums.information, -bends, rtol=1e-3, atol=0.02)


def test_an_interval_far_in_a_tail_keeps_its_digits():
    seen, _ = as_samples(0, np.full(2, -0.5), np.full(2, 0.5))
    slope, curvature = seen.terms(0, np.array([-300.0, 300.0]), 1.0)[:2]
    assert_allclose(slope, np.array([1, -1]) * (299.5 + 1 / 299.5), rtol=1e-9)
    assert_allclose(curvature, 1, rtol=1e-4)


def test_the_lines_are_the_derivatives_of_the_signal_across_blocks():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(2, 4000))
    y = np.tanh(signal.lfilter([0.3, 0.2], [1, -1.6, 0.95], u[0] ** 3 / 9 + np.roll(u[1], 5)) / 3)
    y += rng.normal(0, 0.1, 4000)
    seen, levels = as_samples(0, y, y)
    seen.sides[:7] = 0
    linear = SystemModel(Record(u, levels, seen, 7, True), Orders((2, 3), (0, 5), 2))
    start = np.array([0.1, 0, 0.1, 0, 0, 1.6, -0.95, 0.2, -0.1, 0, 2])
    fit = ascend(linear, 4000, start)
    point = fit.peak.point
    expected = signal.lfilter(point[7:9], np.r_[1, -point[5:7]], np.arange(4000) == 7) + point[9]
    for (b, a), one in zip(linear.filters(point), u, strict=True):
        expected += signal.lfilter(b, a, one)
    assert_allclose(linear.signal(4000, point), expected, atol=1e-12)

    model, peak = with_curves(fit, 4000, 2, 3)
    blocks = [lines[:-1] for _, _, lines in model.simulate([(0, 4000)], peak.point)]
    nudged = slopes(lambda step: model.signal(4000, peak.point + step), peak.point, 1e-7)
    assert len(blocks) > 1
    assert_allclose(np.hstack(blocks), nudged[:-1], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("poles", [[], [0.5], [0.99] * 3, [0.9] * 6, [0.99999]])
def test_a_record_in_pieces_equals_one_run_from_its_start(poles):
    rng, n, a = np.random.default_rng(0), 300_000, np.atleast_1d(np.poly(poles))
    u, b, order = rng.normal(size=n), np.array([0, 0, 2, 1]) * a.sum(), len(poles)
    state = 0.1 * a.sum() * np.ones(order)
    v = signal.lfilter(b, a, u) + signal.lfilter([*state, 0], a, np.arange(n) == 3) + 0.5
    y = v + rng.normal(size=n)
    seen, levels = as_samples(0, y, y)
    seen.sides[:3] = 0
    model = SystemModel(Record(u[None], levels, seen, 3, True), Orders((2,), (2,), order))
    point = np.r_[b[2:], -a[1:], state, 0.5, 1]

    sums = model.sums(model.subsets[-1], point)
    expected = stats.norm.logpdf(y - v)[3:].sum() - state @ state / 200
    assert sums.likelihood == pytest.approx(expected, abs=1e-4)
    whole = np.hstack([block.lines for block in model.blocks([(0, n)], point)])
    assert_allclose(sums.score[:2], whole[:2, 3:] @ (v - y)[3:], rtol=1e-5)
    stretches = [(3, 100), (150, 200), (100_000, 100_100), (n - 100, n)]
    for (start, stop), block in zip(stretches, model.blocks(stretches, point), strict=True):
        assert block.start == start
        assert_allclose(block.signal, v[start:stop], atol=1e-6)
