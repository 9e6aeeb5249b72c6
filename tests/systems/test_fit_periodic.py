import collections
import dataclasses

import numpy as np
import pytest
from scipy import optimize, signal, stats

import binid
from binid import Estimate, PeriodicSensor, Status, fit_periodic, periodic_input

TAPS = np.array([0.5, -0.3, 0.2, 0.1])


def design(u, taps, delay=0):
    return np.column_stack([np.roll(u, delay + lag) for lag in range(taps)])


def steady(b, a, u):
    return signal.lfilter(b, a, np.tile(u, 200))[-len(u) :]


def estimate(value, stderr, status=0):
    value, stderr, status = map(np.array, np.broadcast_arrays(value, stderr, status))
    return Estimate(
        value=value,
        low=value - 3 * stderr,
        high=value + 4 * stderr,
        stderr=stderr,
        n=np.full(len(value), 10),
        confidence=0.999,
        status=status,
    )


@pytest.mark.parametrize("taps", [1, 2, 4, 5, 64, 100])
def test_the_input_is_well_conditioned(taps):
    u = periodic_input(taps, amplitude=0.5)
    assert set(u) == {-0.5, 0.5}
    assert len(u) < 4 * taps
    assert np.linalg.cond(design(u, taps)) <= 2**0.5 + 1e-12


@pytest.mark.parametrize(
    ("phases", "taps", "offset", "intercept"),
    [(8, 8, 0, False), (7, 7, 1, False), (20, 5, 0, False), (20, 5, 1, True), (20, 5, 1e5, True)],
)
def test_against_the_pseudo_inverse(phases, taps, offset, intercept):
    rng = np.random.default_rng(0)
    u, stderr = rng.normal(size=phases) + offset, rng.uniform(0.1, 0.15, phases)
    levels = rng.normal(0, stderr)
    inverse = np.linalg.pinv(np.c_[design(u, taps, 3), np.ones((phases, int(intercept)))])[:taps]
    fit = fit_periodic(u, estimate(levels, stderr), taps, delay=3, intercept=intercept)
    ends = inverse * (levels - 3 * stderr), inverse * (levels + 4 * stderr)
    np.testing.assert_allclose(fit.coef, inverse @ levels, atol=1e-8)
    np.testing.assert_allclose(fit.stderr, np.sqrt(inverse**2 @ stderr**2), atol=1e-8)
    np.testing.assert_allclose(fit.low, np.minimum(*ends).sum(axis=1), atol=1e-8)
    np.testing.assert_allclose(fit.high, np.maximum(*ends).sum(axis=1), atol=1e-8)
    assert fit.confidence == pytest.approx(1 - 0.001 * phases)
    assert (fit.n, fit.ok) == (10 * phases, True)


def test_plain_levels_get_standard_errors_from_their_scatter():
    u = periodic_input(16)
    X = design(u, 4)
    levels = X @ TAPS + np.random.default_rng(1).normal(0, 0.01, len(u))
    coef, squares, *_ = np.linalg.lstsq(X, levels)
    fit = fit_periodic((1e-200 * u).tolist(), 1e-190 * levels, 4)
    np.testing.assert_allclose(fit.coef, 1e10 * coef)
    variance = np.diag(np.linalg.inv(X.T @ X)) * squares / (len(u) - 4)
    np.testing.assert_allclose(fit.stderr, 1e10 * np.sqrt(variance))
    assert np.isinf([fit.low, fit.high]).all()


def test_a_poorly_known_phase_counts_less():
    u = periodic_input(4)
    levels, stderr = design(u, 4) @ TAPS, np.full(7, 1e-3)
    levels[2], stderr[2] = 5, 10
    fit = fit_periodic(u, estimate(levels, stderr), 4)
    np.testing.assert_allclose(fit.coef, TAPS, atol=1e-5)
    assert fit.stderr.max() < 1e-3


def test_intervals_from_fixed_thresholds_hold_together():
    u, rng, noise = periodic_input(4), np.random.default_rng(2), stats.norm()
    scores, held = [], []
    for _ in range(150):
        ones = rng.binomial(2000, noise.cdf(-design(u, 4) @ TAPS))
        fit = fit_periodic(u, binid.fixed_threshold(0, ones, 2000, noise=noise, confidence=0.99), 4)
        scores.append((fit.coef - TAPS) / fit.stderr)
        held.append(np.all((fit.low < TAPS) & (fit.high > TAPS) & (fit.high - fit.low < 0.5)))
    assert np.mean(held) >= fit.confidence == pytest.approx(0.93)
    assert 0.9 < np.std(scores) < 1.1


@pytest.mark.parametrize("lacking", [None, "stderr", "interval"])
def test_too_few_taps_are_flagged(lacking):
    u, rng = periodic_input(4), np.random.default_rng(6)
    voided = {"stderr": {"stderr": np.nan}, "interval": {"low": -np.inf, "high": np.inf}}
    for _ in range(50):
        stderr = rng.uniform(0.001, 0.01, 7)
        levels = estimate(rng.normal(design(u, 4) @ TAPS, stderr), stderr)
        levels = dataclasses.replace(levels, **voided.get(lacking, {}))
        short = fit_periodic(u, levels, 3)
        assert fit_periodic(u, levels, 4).ok
        assert short.status == Status.MISFIT
        assert np.isfinite(short.coef).all()
        assert np.isnan(short.stderr).all()
        assert np.isinf(short.low).all()


def test_one_faint_echo_beyond_the_taps_is_flagged():
    u = periodic_input(200)
    levels = np.random.default_rng(7).normal(design(u, 4) @ TAPS, 0.1)
    assert fit_periodic(u, estimate(levels, 0.1), 4).ok
    echo = 0.04 * np.roll(u, 300)
    assert fit_periodic(u, estimate(levels + echo, 0.1), 4).status == Status.MISFIT


def test_an_offset_does_not_hide_too_few_taps():
    u = periodic_input(4)
    levels = estimate(1e9 + design(u, 4) @ TAPS, 0.003)
    assert fit_periodic(u, levels, 4, intercept=True).ok
    assert fit_periodic(u, levels, 3, intercept=True).status == Status.MISFIT


def test_columns_serve_as_periods():
    u = periodic_input(4)
    np.testing.assert_allclose(fit_periodic(u[:, None], design(u, 4) @ TAPS[:, None], 4).coef, TAPS)


def test_too_few_poles_are_flagged():
    u = periodic_input(16)
    levels = estimate(steady([0.2, 0.1], [1, -1.2, 0.6], u), 0.01)
    assert fit_periodic(u, levels, 2, poles=2).ok
    assert fit_periodic(u, levels, 2, poles=1).status == Status.MISFIT


def test_failed_phases():
    u = periodic_input(4)
    levels = design(u, 4) @ TAPS
    failed = np.arange(7) == 2
    for given in (
        np.where(failed, np.nan, levels),
        np.ma.masked_array(levels + failed, failed),
        estimate(np.where(failed, np.nan, levels), 0.1, failed * Status.STUCK),
        estimate(levels + failed, 0.1, failed * Status.AT_BOUND),
    ):
        fit = fit_periodic(u, given, 4)
        assert fit.status == Status.PARTIAL
        np.testing.assert_allclose(fit.coef, TAPS)
    for kept in (0, 3):
        fit = fit_periodic(u, estimate(np.where(np.arange(7) < kept, levels, np.nan), 0.1), 4)
        assert fit.status == Status.PARTIAL | Status.UNIDENTIFIED
        assert np.isnan(fit.coef).all()
        assert np.isinf(fit.low).all()


@pytest.mark.parametrize(
    ("u", "levels", "message"),
    [
        ([1, -1, 1], np.zeros(3), "period of at least 4"),
        ([1, 2, -4, 1], np.zeros(4), "mean is zero"),
        (np.sin(np.arange(16) * np.pi / 8) + 1, np.zeros(16), "excites 3"),
        (np.zeros(8), np.zeros(8), "excites 0"),
        ([], [], "no samples"),
        ([1, 2, np.nan, 4], np.zeros(4), "u must be finite"),
        ([1, 0, 0, 0], np.zeros(5), "levels must have shape"),
        ([1, 0, 0, 0], [0, 0, np.inf, 0], "levels must be finite"),
    ],
)
def test_refusals_name_the_cause(u, levels, message):
    with pytest.raises(ValueError, match=message):
        fit_periodic(u, levels, 4)


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("offset", [0, 3])
def test_a_rational_model_is_recovered(order, offset):
    (b, a), u = signal.butter(order, 0.2), periodic_input(32)
    b = np.r_[0, b]
    levels = steady(b, a, u) + offset
    levels[[5, 20, 21]] = np.nan
    fit = fit_periodic(u, levels, order + 1, poles=order, delay=1, intercept=bool(offset))
    assert fit.status == Status.PARTIAL
    np.testing.assert_allclose(
        np.r_[*fit.to_ba(), fit.intercept], np.r_[b, a, 0, offset], atol=1e-8
    )


def test_a_rational_fit_matches_curve_fit():
    u, truth = periodic_input(32), [0.2, 0.1, 1.2, -0.6]

    def model(_, *coef):
        return steady(coef[:2], [1, -coef[2], -coef[3]], u)

    levels, stderr = (
        model(u, *truth) + np.random.default_rng(3).normal(0, 0.2, 63),
        np.full(63, 0.2),
    )
    coef, covariance = optimize.curve_fit(model, u, levels, truth, stderr, absolute_sigma=True)
    fit = fit_periodic(u, estimate(levels, stderr), 2, poles=2)
    np.testing.assert_allclose(fit.coef, coef, atol=1e-5)
    np.testing.assert_allclose(fit.stderr, np.sqrt(np.diag(covariance)), rtol=1e-3)
    assert np.isinf(fit.high).all()


def test_too_many_poles():
    u = periodic_input(16)
    assert fit_periodic(u, steady([1], [1, -0.5], u), 2, poles=2).status & Status.NOT_UNIQUE


class Rig:
    def __init__(self, noise):
        self.line, self.noise = collections.deque([9.0] * 4, 4), iter(noise)

    def __call__(self, sample, threshold):
        self.line.appendleft(sample)
        return TAPS @ self.line + next(self.noise) <= threshold


def test_from_a_rig_to_taps():
    u = periodic_input(4)
    sensor = PeriodicSensor(Rig(np.random.default_rng(4).normal(0, 0.1, 10_000)), u)
    levels = binid.RobbinsMonro(0, gain=1, channels=len(u)).run(sensor, 1000)
    np.testing.assert_allclose(fit_periodic(u, levels, 4).coef, TAPS, atol=0.01)


def test_self_tuning_levels_give_joint_intervals():
    u = periodic_input(4)
    y = np.tile(design(u, 4) @ TAPS, (4000, 1)) + np.random.default_rng(5).laplace(
        0, 0.1, (4000, 7)
    )
    y[:, 3] = 100
    phases = binid.SelfTuning((-2, 2), channels=7, confidence=1 - 0.05 / 7, rng=0)
    fit = fit_periodic(u, phases.run(binid.RecordedSensor(y), 4000), 4)
    assert fit.status == Status.PARTIAL
    assert fit.confidence == pytest.approx(0.95)
    assert np.all((fit.low < TAPS) & (fit.high > TAPS) & (fit.high - fit.low < 0.15))
    assert np.all(np.abs(fit.coef - TAPS) < 4 * fit.stderr)


def test_the_rig_settles_at_the_start_and_after_an_error():
    u, rig = periodic_input(4), Rig(np.zeros(7 * 3 + 2))
    levels, sensor = design(u, 4) @ TAPS, PeriodicSensor(rig, u)
    assert sensor(levels + 1e-9).all()
    assert not sensor(levels - 1e-9).any()
    with pytest.raises(StopIteration):
        sensor(0)
    rig.noise = iter(np.zeros(14))
    rig.line.extend([9.0] * 4)
    assert sensor(levels + 1e-9).all()
    with pytest.raises(ValueError, match="channels=7"):
        sensor(np.zeros(3))


def test_a_rig_may_give_no_answer():
    sensor = PeriodicSensor(lambda sample, _: True if sample > 0 else np.ma.masked, [1, -1])
    assert sensor(0).tolist() == [True, None]


def test_estimate_finds_the_phases_and_the_fit_shows_its_confidence():
    u = binid.periodic_input(2)
    noise = np.random.default_rng(0).normal
    sensor = binid.PeriodicSensor(lambda sample, level: noise(0.5 * sample, 0.1) <= level, u)
    levels = binid.estimate(sensor, (-2, 2), rng=0)
    np.testing.assert_allclose(levels.value, 0.5 * u, atol=0.02)
    assert "confidence=0.85" in repr(binid.fit_periodic(u, levels, 2))


def test_threads_change_nothing():
    u = periodic_input(300)
    levels = np.random.default_rng(0).normal(size=len(u))
    one, two = (fit_periodic(u, levels, 300, intercept=True, workers=count) for count in (1, 2))
    np.testing.assert_array_equal([two.coef, two.stderr], [one.coef, one.stderr])
    rows = np.column_stack([*(np.roll(u, lag) for lag in range(300)), np.ones(len(u))])
    np.testing.assert_allclose(two.coef, np.linalg.lstsq(rows, levels)[0][:-1], atol=1e-10)
