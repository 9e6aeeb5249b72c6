import copy

import numpy as np
import pytest
import scipy.signal
from scipy import stats

import binid
from binid import Status

CHANNELS = 1000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def values(rng):
    return rng.uniform(0.1, 0.9, CHANNELS)


def replay(signal, **options):
    return binid.estimate(binid.RecordedSensor(signal), (0, 1), n=len(signal), rng=1, **options)


def misses(result, values):
    return (values < result.low) | (values > result.high)


def rmse(errors):
    return np.sqrt(np.nanmean(errors**2))


@pytest.mark.parametrize(
    ("noise", "scale", "limits"),
    [
        (stats.norm(), 0.25, (1.3, 1.15, 1.1)),
        (stats.norm(), 0.01, (1.3, 1.15, 1.1)),
        (stats.norm(), 1e-5, (2, 1.15, 1.1)),
        (stats.laplace(), 0.05, (1.7, 1.3, 1.15)),
        (stats.uniform(-1, 2), 0.01, (1.7, 1.3, 1.15)),
        (stats.cauchy(), 1e-5, (2.5, 1.3, 1.15)),
        (stats.gumbel_r(), 0.01, (1.7, 1.3, 1.15)),
    ],
)
def test_accurate_tight_and_honest_about_its_error(rng, noise, scale, limits):
    values, median = rng.uniform(0.1, 0.9, 4000), noise.median()
    sensor = binid.SimulatedSensor(values - scale * median, noise, scale=scale, rng=0)
    tuner = binid.SelfTuning((0, 1), channels=len(values), rng=0)
    for n, limit in zip((100, 1000, 10_000), limits, strict=True):
        result = tuner.run(sensor, n - sensor.cursor)
        bound, error = scale / (2 * noise.pdf(median) * n**0.5), rmse(result.value - values)
        assert error <= limit * bound
        assert np.mean(~result.ok) <= 0.01
        assert np.nanmedian(result.stderr) >= 0.85 * error
        if n >= 1000:
            assert np.median(result.high - result.low) <= 4.5 * 2 * 1.96 * bound
            assert np.nanmedian(result.stderr) == pytest.approx(error, rel=0.2)


@pytest.mark.parametrize("scale", [1e-5, 0.01, 0.2])
def test_the_interval_is_tight_and_healthy_channels_stay_ok(rng, scale):
    sensor = binid.SimulatedSensor(rng.uniform(0.1, 0.9, 2000), stats.norm(), scale=scale, rng=0)
    tuner = binid.SelfTuning((0, 1), channels=2000, rng=0)
    assert tuner.run(sensor, 50).ok.mean() >= 0.97
    for n, widths in (100, np.inf), (300, 6), (1000, 3.8):
        result = tuner.run(sensor, n - sensor.cursor)
        assert result.ok.mean() >= 0.99
        assert np.median(result.high - result.low) <= widths * 2 * 1.96 * scale * 1.2533 / n**0.5


@pytest.mark.parametrize("scale", [1e-4, 0.1])
def test_no_channel_is_sure_of_itself_too_early(rng, scale):
    values = rng.uniform(0.1, 0.9, 4000)
    sensor = binid.SimulatedSensor(values, stats.norm(), scale=scale, rng=0)
    tuner = binid.SelfTuning((0, 1), channels=4000, rng=0)
    for n in (30, 60, 100, 150, 200, 300):
        result = tuner.run(sensor, n - sensor.cursor)
        assert np.mean(np.abs(result.value - values) > 5 * result.stderr) < 0.005


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_other_quantiles(values, quantile):
    z = stats.norm.ppf(quantile)
    sensor = binid.SimulatedSensor(values, stats.norm(), scale=0.01, rng=0)
    result = binid.estimate(sensor, (0, 1), quantile=quantile, rng=0)
    bound = 0.01 * np.sqrt(0.09 / 1000) / stats.norm.pdf(z)
    assert rmse(result.value - values - 0.01 * z) <= 1.3 * bound
    assert misses(result, values + 0.01 * z).mean() <= 0.05


def test_the_interval_keeps_narrowing_in_a_long_run():
    sensor = binid.SimulatedSensor(np.zeros(16), stats.norm(), rng=0)
    result = binid.estimate(sensor, (-9, 9), n=4_000_000, rng=0)
    assert np.median(result.high - result.low) <= 5 * 2 * 1.96 * 1.2533 / 2000
    assert result.ok.mean() > 0.9


def test_a_two_choice_task_with_lapses(rng, values):
    signal, chance = values + 0.05 * rng.normal(size=(1500, CHANNELS)), rng.random((1500, CHANNELS))
    signal[chance < 0.5], signal[chance > 0.97] = -np.inf, np.inf
    assert rmse(replay(signal[:80], floor=0.5, lapse=0.03).value - values) < 0.5 * 0.05
    result = replay(signal, floor=0.5, lapse=0.03)
    assert misses(result, values).mean() <= 0.05
    assert np.isfinite(result.high - result.low).mean() > 0.9


def scale_follows_the_past(rng, shape):
    noise = rng.normal(size=shape)
    for t in range(1, len(noise)):
        noise[t] *= np.sqrt(0.2 + 0.8 * np.minimum(noise[t - 1] ** 2, 100))
    return noise


HEALTHY = {
    "skewed": lambda rng, shape: rng.lognormal(size=shape) - 1,
    "very heavy": lambda rng, shape: rng.standard_t(0.7, shape),
    "two atoms": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
    "atom at zero": lambda rng, shape: rng.normal(size=shape).round(),
    "bursts": lambda rng, shape: rng.normal(size=shape) * 9 ** (np.c_[: shape[0]] // 70 % 2),
    "fading": lambda rng, shape: rng.normal(size=shape) * 0.995 ** np.c_[: shape[0]],
    "follows the past": scale_follows_the_past,
}


@pytest.mark.parametrize("noise", HEALTHY.values(), ids=HEALTHY)
def test_the_interval_holds_at_all_times(rng, values, noise):
    signal = values + 0.01 * noise(rng, (1000, CHANNELS))
    result = replay(signal, record=True)
    assert misses(result.history, values).any(axis=0).mean() <= 0.05
    assert np.isfinite(result.history.high[299] - result.history.low[299]).mean() >= 0.95
    # Noise with a gap at its median has no single value to settle on.
    assert np.mean(~result.ok) <= (0.02 if noise is HEALTHY["two atoms"] else 0.01)


def test_the_interval_is_not_valid_by_sheer_width(rng, values):
    """Two atoms make every bet on the true value fair, so Ville's bound is nearly in play."""
    signal = values + 0.01 * rng.choice([-1.0, 1.0], (3000, CHANNELS))
    result = replay(signal, confidence=0.5, record=3000)
    assert 0.02 < misses(result.history, values).mean() <= 0.5


def test_the_whole_of_a_gap_is_held_at_twice_the_risk(rng, values):
    signal = values + 0.01 * rng.choice([-1.0, 1.0], (1000, CHANNELS))
    history = replay(signal, confidence=0.8, record=1000).history
    lost = [misses(history, values + end) for end in (-0.01, 0.01)]
    assert max(np.mean(lost[0]), np.mean(lost[1])) <= 0.2
    assert 0 < np.mean(lost[0] | lost[1]) <= 0.4


def autoregression(pole):
    def noise(rng, n):
        shocks = rng.normal(size=(n + 500, CHANNELS)) * np.sqrt(1 - pole**2)
        return scipy.signal.lfilter([1], [1, -pole], shocks, axis=0)[500:]

    return noise


def hum(periods, amplitude):
    def noise(rng, n):
        phase = np.c_[:n] * periods / n + rng.random(CHANNELS)
        return rng.normal(size=(n, CHANNELS)) + amplitude * np.sin(2 * np.pi * phase)

    return noise


def jump(share):
    return lambda rng, n: rng.normal(size=(n, CHANNELS)) - 2.0 * (np.c_[:n] < share * n)


@pytest.mark.parametrize("n", [300, 700, 3000])
@pytest.mark.parametrize(
    ("noise", "visible"),
    [
        (autoregression(0.3), False),
        (autoregression(0.9), True),
        (autoregression(0.99), True),
        (hum(1, 0.5), False),
        (hum(1.3, 0.3), False),
        (hum(1, 2), True),
        (hum(9, 2), True),
        (jump(0.15), False),
        (jump(0.3), False),
        (jump(0.6), True),
    ],
)
def test_never_confidently_wrong(rng, values, noise, visible, n):
    result = replay(values + 0.01 * noise(rng, n))
    assert np.mean(result.ok & misses(result, values)) <= 0.05
    assert not visible or result.ok.mean() < 0.05


def test_faulty_channels_get_nan_and_spare_the_others(rng):
    noise = rng.normal(size=(500, 7))
    signal = [0.4, 9, -9, 0.4, 1.05, 0.5, 0.4] + noise * [0.01, 0, 0, 0.01, 0.05, 1e6, 0.01]
    signal[300:, 6] = np.inf
    result = replay(signal, inverted=np.arange(7) == 3)
    assert [Status(code).name for code in result.status.tolist()] == [
        *("OK", "STUCK", "STUCK", "REVERSED", "OUT_OF_RANGE", "UNIDENTIFIED", "STUCK")
    ]
    assert np.isnan(result.value[1:]).all()
    assert (result.low[1], result.high[1]) == (1, np.inf)
    assert result.value[0] == replay(signal[:, 0]).value
    assert np.isnan(binid.SelfTuning((0, 1)).result().value)


def test_no_noise_converges_geometrically(values):
    signal = np.broadcast_to(values, (300, CHANNELS))
    for n, error in ((20, 1e-3), (40, 1e-5), (60, 1e-8), (80, 1e-10), (300, 1e-14)):
        assert np.median(np.abs(replay(signal[:n]).value - values)) < error
    result = replay(signal)
    assert np.median(result.high - result.low) < 1e-13
    assert not misses(result, values).any()


@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-9), (-5e200, 1e201), (1e9, 1)])
def test_units_do_not_matter(rng, values, offset, unit):
    signal = values + 0.05 * rng.normal(size=(400, CHANNELS))
    sensor = binid.RecordedSensor(offset + unit * signal)
    moved, plain = binid.estimate(sensor, (offset, offset + unit), rng=1), replay(signal)
    for name in ("value", "low", "high"):
        same = np.isclose((getattr(moved, name) - offset) / unit, getattr(plain, name), atol=1e-5)
        assert same.mean() > 0.98  # rounding flips a rare bit


@pytest.mark.parametrize("tolerance", [0.01, 0.002])
def test_stopping_at_a_tolerance_is_sound(values, tolerance):
    sensor = binid.SimulatedSensor(values, stats.laplace(), scale=0.01, rng=0)
    result = binid.estimate(sensor, (0, 1), tolerance=tolerance, rng=0)
    assert result.ok.mean() >= 0.99
    assert np.mean(np.abs(result.value - values) > tolerance) <= 0.05


def test_each_channel_stops_at_its_tolerance():
    sensor = binid.SimulatedSensor([0.3, 0.3, 0.3, 7], stats.norm(), scale=[0, 0.01, 0.3, 0], rng=0)
    result = binid.estimate(sensor, (0, 1), tolerance=0.003, rng=0)
    assert result.status.tolist() == [0, 0, Status.UNFINISHED, Status.STUCK | Status.UNFINISHED]
    assert 256 <= result.n[0] <= 320 < result.n[1] < 5000
    assert (result.n[2], sensor.cursor) == (100_000, 100_000)
    assert result.n[3] < 200
    assert np.all(np.maximum(result.high - result.value, result.value - result.low)[:2] <= 0.003)


@pytest.mark.parametrize("noise", [0, 0.02, 0.3, 4])
def test_thresholds_are_codes_and_the_interval_stays_honest(rng, noise):
    values = rng.uniform(30, 220, 500)
    values[:50] = values[:50].round()
    sensor = binid.SimulatedSensor(values, stats.norm(), scale=noise, rng=0)
    result = binid.estimate(sensor, (0, 255.5), resolution=1, record=True, rng=0)
    assert np.isin(result.history.thresholds, np.arange(256)).all()
    assert misses(result, values).mean() <= 0.05
    assert np.median(result.high - result.low) <= max(1, noise)
    assert result.ok.mean() >= 0.99
    assert rmse(result.value - values) < 1.3 * rmse(result.stderr[result.ok])


@pytest.mark.parametrize("distort", [lambda x, _: x.round(2), lambda x, jitter: x + 0.03 + jitter])
def test_the_level_really_applied_is_what_counts(rng, distort):
    values, tuner = rng.uniform(0.2, 0.8, 300), binid.SelfTuning((0, 1), channels=300, rng=0)
    for _ in range(1500):
        applied = distort(tuner.ask(), 0.005 * rng.normal(size=300))
        tuner.tell(values + 0.05 * rng.normal(size=300) <= applied, threshold=applied)
    result = tuner.result()
    assert rmse(result.value - values) < 2.5 * 0.05 * 1.2533 / 1500**0.5
    assert misses(result, values).mean() <= 0.05


def test_state_is_small_and_constant():
    tuner, sizes = binid.SelfTuning((0, 1), channels=100, rng=0), []
    for _ in range(2):
        tuner.run(binid.SimulatedSensor(0.5, stats.norm(), rng=0), 5000)
        sizes.append(sum(np.asarray(entry).nbytes for entry in tuner.state().values()))
    assert sizes[0] == sizes[1] < 100 * 2000


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": (0, np.inf)},
        {"bounds": (1, 1)},
        {"bounds": (-1e308, 1e308)},
        {"quantile": 0},
        {"confidence": 95},
        {"tolerance": 0},
        {"resolution": 2},
        {"tolerance": 0.04, "resolution": 0.1},
        {"floor": 0.6, "lapse": 0.4},
        {"lapse": [0, 0.1]},
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        binid.SelfTuning(**{"bounds": (0, 1)} | options)


def test_under_correlated_noise_the_value_still_converges(rng, values):
    signal = values + 0.01 * autoregression(0.95)(rng, 8000)
    early, late = replay(signal[:500]), replay(signal)
    assert (late.status == Status.UNSTEADY).mean() > 0.99
    assert rmse(late.value - values) < min(0.002, rmse(early.value - values) / 2)


def test_the_state_names_each_number_once_and_rightly():
    tuner = binid.SelfTuning((2, 6), quantile=0.4, floor=0.25, rng=0)
    found = tuner.run(binid.SimulatedSensor(3.0, stats.norm(), scale=0.1, rng=0), 1000)
    state = tuner.state()
    columns = np.sort(np.r_[*tuner._record.values()])
    assert np.array_equal(columns, np.arange(tuner._field_count - len(tuner._fields)))
    assert (state["low"], state["high"], state["target"]) == (2, 6, 0.25 + 0.4 * 0.75)
    assert state["trials"] + state["probe_trials"].sum() == 1000
    assert tuner.ask() in state["probe_asked"]
    assert state["cell_edges"][0, [0, int(state["cells"][0])]].tolist() == [found.low, found.high]
    assert state["log_goal"] == pytest.approx(np.log(20))
    assert np.log2(state["top_scale"]) % 1 == 0


def test_an_unfinished_block_of_the_opening_counts(rng, values):
    signal = values + 0.01 * rng.normal(size=(128, CHANNELS))
    history = replay(signal, record=True).history
    assert len(np.unique(history.thresholds[80:, 0])) < 24  # so the probes are held
    moves = np.diff(history.values[80:], axis=0)
    assert np.mean(np.sign(moves) == np.where(history.bits[81:], -1, 1)) > 0.95


def test_workers_that_set_up_and_judge_the_channels_change_nothing(rng):
    quantile = rng.uniform(0.1, 0.9, 17_001)
    sensor = binid.SimulatedSensor(0.0, stats.norm(), channels=len(quantile), rng=0)
    alone, shared = (
        binid.estimate(copy.copy(sensor), (-9, 9), n=30, quantile=quantile, rng=0, workers=workers)
        for workers in (1, 2)
    )
    assert 0 < alone.ok.mean() < 1
    np.testing.assert_equal(shared.to_dict(), alone.to_dict())
    assert (shared.reason == alone.reason).all()
