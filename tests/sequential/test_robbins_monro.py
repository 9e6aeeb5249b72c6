from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.io import wavfile

import binid


def plain_loop(signal, start, steps, quantiles, low=-np.inf, high=np.inf):
    value, values = start, []
    for sample, step, quantile in zip(signal, steps, quantiles, strict=True):
        value = np.clip(value + step * (quantile - (sample <= value)), low, high)
        values.append(value)
    return np.array(values)


def test_a_real_recording(data):
    speech = wavfile.read(data / "systems" / "speech_8k.wav")[1]
    estimator = binid.RobbinsMonro(0, gain=20000, quantile=0.9, record=True)
    result = estimator.run(binid.RecordedSensor(speech), len(speech))
    steps = 20000 / np.arange(1, len(speech) + 1)
    assert np.array_equal(
        result.history.values, plain_loop(speech, 0.0, steps, [0.9] * len(speech))
    )
    assert result.value == pytest.approx(1302.37285608758, abs=1e-11)


@given(
    channels=st.sampled_from([1, 2, 5, 40, 300, 963]),
    power=st.sampled_from([0, 0.7, 1]),
    varied=st.sets(st.sampled_from(["gain", "power", "quantile", "bounds"])),
    record=st.booleans(),
)
def test_matches_a_plain_loop(channels, power, varied, record):
    rng = np.random.default_rng(channels)
    signal, spread = rng.standard_t(2, (120, channels)), rng.uniform(0.5, 1, channels)
    gain, power, quantile, high = (
        option * (spread if name in varied else np.float64(1))
        for name, option in (("gain", 3), ("power", power), ("quantile", 0.8), ("bounds", 1.1))
    )
    result = binid.RobbinsMonro(
        0.1,
        gain=gain,
        power=power,
        quantile=quantile,
        bounds=(-0.4, high),
        channels=channels,
        record=record,
    ).run(binid.RecordedSensor(signal), 120)
    powers = np.broadcast_to(power, channels).tolist()
    steps = gain / np.array([[(t + 1.0) ** p for p in powers] for t in range(120)])
    expected = plain_loop(signal, 0.1, steps, [quantile] * 120, -0.4, high)
    assert np.array_equal(result.value, expected[-1])
    if record:
        assert np.array_equal(result.history.values, expected)
        assert np.array_equal(result.history.thresholds[1:], expected[:-1])
        assert np.array_equal(result.history.bits, signal <= result.history.thresholds)


@pytest.mark.parametrize(
    ("channels", "shape"),
    [(k, shape) for k in (5, 16) for shape in [(), (2100,), (2100, 1), (1, k), (2100, k)]],
)
def test_steps_and_quantiles_given_by_time(instruction_set, channels, shape):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(2100, channels))
    step, quantile = rng.uniform(0, 0.1, shape), rng.uniform(0.1, 0.9, shape)
    steps, quantiles = (
        np.broadcast_to(x[:, None] if x.ndim == 1 else x, signal.shape) for x in (step, quantile)
    )
    expected = plain_loop(signal, 0.0, steps, quantiles)[-1]
    result = binid.RobbinsMonro(0, channels=channels).run(
        binid.RecordedSensor(signal), 2100, step=step, quantile=quantile
    )
    assert np.array_equal(result.value, expected)
    many, one = binid.RobbinsMonro(0, channels=channels), binid.RobbinsMonro(0)
    for row, size, level in zip(signal, steps, quantiles, strict=True):
        many.tell(row <= many.ask(), step=size, quantile=level)
        one.tell(row[0] <= one.ask(), step=size[0], quantile=level[0])
    assert np.array_equal(many.ask(), expected)
    assert one.ask() == expected[0]


@pytest.mark.parametrize("channels", [1, 3, 19, 56])
@pytest.mark.parametrize("kind", ["normal", "poisson", "tiny", "huge", "varying", "masked"])
def test_a_run_leaves_the_state_of_single_steps(instruction_set, channels, kind):
    rng, unit = np.random.default_rng(channels), {"tiny": 1e-310, "huge": 1e300}.get(kind, 1)
    value = unit * rng.uniform(-1, 1, (400, channels) if kind == "varying" else channels)
    recording = np.ma.masked_greater(rng.normal(size=(400, channels)), 1.5)
    noise = stats.poisson(2, loc=-2) if kind == "poisson" else stats.norm()

    def pair():
        sensor = binid.SimulatedSensor(value, noise, scale=unit, channels=channels, rng=0)
        inverted = np.arange(channels) == 2
        estimator = binid.RobbinsMonro(
            0, gain=2 * unit, bounds=(-unit, 9 * unit), channels=channels, inverted=inverted
        )
        return estimator, binid.RecordedSensor(recording) if kind == "masked" else sensor

    (whole, sensor), (stepped, twin) = pair(), pair()
    whole.run(sensor, 3), whole.run(sensor, 397)
    for _ in range(400):
        stepped.tell(twin(stepped.ask()))
    np.testing.assert_equal(whole.state(), stepped.state())


@pytest.mark.parametrize(
    ("noise", "quantile", "offset", "unit"),
    [
        (stats.norm(), 0.5, 0, 1),
        (stats.norm(), 0.9, -1e9, 1),
        (stats.norm(), 0.5, 1e15, 1),
        (stats.norm(), 0.5, 0, 1e-306),
        (stats.norm(5e8, 1e3), 0.3, 0, 1e290),
        (stats.laplace(), 0.5, 0, 1),
        (stats.uniform(), 0.995, 0, 1),
        (stats.rv_histogram(([500, 1, 0, 500], [0, 1, 1.001, 1.002, 2]), density=False), 0.5, 0, 1),
        (stats.randint(0, 700), 0.5, 0.1, 1),
        (stats.bernoulli(0.5), 0.5, 0, 1),
    ],
)
@pytest.mark.parametrize("channels", [11, 56])
def test_small_steps_meet_the_bits_that_the_sensor_gives(
    instruction_set, channels, noise, quantile, offset, unit
):
    rng, n = np.random.default_rng(0), 3000
    value, scale = unit * (offset + rng.normal(size=channels)), unit * rng.uniform(1, 2, channels)
    start = value + scale * (noise.ppf(quantile - 0.001) + noise.ppf(quantile + 0.001)) / 2
    step, inverted = 1e-3 * unit * noise.std(), np.arange(channels) == 9
    sensor, twin = (binid.SimulatedSensor(value, noise, scale=scale, rng=0) for _ in range(2))
    estimator = binid.RobbinsMonro(
        start, gain=step, power=0, quantile=quantile, channels=channels, inverted=inverted
    )
    for _ in range(n):
        start = start + step * (quantile - (twin(start) ^ inverted))
    estimator.run(sensor, 3)
    estimator.run(sensor, n - 3)
    assert np.array_equal(estimator.ask(), start)


def test_threads_share_the_marks_and_the_result_of_many_channels():
    value = np.linspace(-20, 20, 20_001)
    one, two = (binid.RobbinsMonro(0, gain=3, channels=len(value)) for _ in range(2))
    expected = one.run(binid.SimulatedSensor(value, stats.norm(), rng=0), 300)
    found = two.run(binid.SimulatedSensor(value, stats.norm(), rng=0), 300, workers=2)
    assert 0.1 < expected.ok.mean() < 0.9
    np.testing.assert_equal(found.to_dict(), expected.to_dict())
    np.testing.assert_equal(two.state(), one.state())


@pytest.mark.parametrize("record", [False, 7])
def test_an_executor_sets_the_marks_at_the_same_steps(record):
    one, two = (binid.RobbinsMonro(0, channels=20, record=record) for _ in range(2))
    one.run(far_sensor(3), 600)
    sensor = far_sensor(3)
    with ThreadPoolExecutor(2) as executor:
        for n in 100, 156, 344:
            two.run(sensor, n, workers=executor)
    np.testing.assert_equal(two.state(), one.state())


def test_what_all_channels_share_is_saved_once():
    estimator = binid.RobbinsMonro(0, gain=[1, 2, 3], quantile=0.3, channels=3)
    state = estimator.state()
    assert [len(state[name]) for name in ("threshold", "gain", "quantile")] == [3, 3, 1]
    for each in estimator, binid.RobbinsMonro.from_state(state):
        each.tell([0, 0, 0])
        assert each.ask() == pytest.approx([0.3, 0.6, 0.9])


@pytest.mark.parametrize(
    ("noise", "at_1e3", "at_1e5"),
    [
        (stats.norm(), 0.130, 0.0052),
        (stats.laplace(scale=2), 0.639, 0.076),
        (stats.uniform(-10, 20), 2.55, 1.61),
    ],
)
def test_the_error_of_the_papers_experiment(noise, at_1e3, at_1e5):
    sensor = binid.SimulatedSensor(2**0.5, noise, rng=0)
    estimator = binid.RobbinsMonro(7, gain=2, bounds=(1, 7), channels=1000)
    for steps, expected in ((1000, at_1e3), (99_000, at_1e5)):
        error = estimator.run(sensor, steps).value - 2**0.5
        assert np.sqrt(np.mean(error**2)) == pytest.approx(expected, rel=0.1)


def test_converges_when_the_noise_scale_follows_the_past():
    rng, noise = np.random.default_rng(0), np.zeros((20_000, 50))
    for t in range(1, len(noise)):
        scale = 0.3 + 0.5 * np.minimum(np.abs(noise[t - 1]), 5) + (t // 3000) % 2
        noise[t] = scale * rng.standard_t(1 + t % 5, 50)
    estimator, sensor = binid.RobbinsMonro(-5, gain=6, channels=50), binid.RecordedSensor(2 + noise)
    early, late = (np.abs(estimator.run(sensor, n).value - 2).mean() for n in (200, 19_800))
    assert late < 0.02 < early / 2


def test_a_constant_step_tracks_a_drifting_value():
    value = np.sin(np.arange(20_000) / 2000)
    sensor = binid.SimulatedSensor(value[:, None], stats.norm(), scale=0.1, rng=0)
    result = binid.RobbinsMonro(0, gain=0.01, power=0, record=10).run(sensor, len(value))
    assert np.abs(result.history.values - value[9::10]).max() < 0.1


def test_the_status_tells_of_a_pinned_iterate():
    sensor = binid.SimulatedSensor([-0.5, 0.2, 0.5, 9.0], stats.norm(), rng=0)
    result = binid.RobbinsMonro(0, gain=3, bounds=(0, 1), channels=4).run(sensor, 10_000)
    assert result.status.tolist() == [binid.Status.AT_BOUND, 0, 0, binid.Status.AT_BOUND]
    assert result.value[3] == 1


def test_rounding_the_threshold_does_not_stall_the_iterate():
    estimator = binid.RobbinsMonro(0, gain=3, record=True)
    for sample in np.random.default_rng(0).normal(1.23, 1, 20_000):
        applied = round(estimator.ask(), 1)
        estimator.tell(sample <= applied, threshold=applied)
    result = estimator.result()
    assert result.value == pytest.approx(1.23, abs=0.06)
    assert result.history.thresholds[-1] == applied


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": (1, -1)}, "low below high"),
        ({"bounds": (1, 2)}, "start must be within"),
        ({"bounds": 3}, "pair"),
        ({"gain": -1}, "gain must be"),
        ({"power": 2}, "power must be"),
        ({"quantile": 1}, "quantile must be"),
        ({"gain": [1, 2]}, "channels="),
        ({"gain": [1, 2], "channels": 3}, r"shape \(3,\)"),
        ({"channels": 0}, "channels must be"),
        ({"channels": 10**13}, "memory"),
        ({"record": -1}, "record must be"),
        ({"inverted": 2}, "inverted must be"),
    ],
)
def test_bad_options(arguments, message):
    with pytest.raises(ValueError, match=message):
        binid.RobbinsMonro(0, **arguments)


@pytest.mark.parametrize("step", [-0.1, [0.1, np.nan, 0.1], [0.1, 0.1], np.ones((3, 2))])
def test_bad_steps(step):
    estimator = binid.RobbinsMonro(0)
    with pytest.raises(ValueError, match="step must"):
        estimator.run(lambda _: 1, 3, step=step)
    with pytest.raises(ValueError, match="step must"):
        estimator.tell(1, step=step)
    assert estimator.result().n == 0


def status_after(bits, **options):
    rule = binid.RobbinsMonro(0.0, **options)
    for bit in bits:
        rule.tell(bit)
    return rule.result().status


@pytest.mark.parametrize("quantile", [0.5, 0.1, 0.99])
@pytest.mark.parametrize("bit", [0, 1])
@pytest.mark.parametrize("n", [0, 5, 1000, 5000])
def test_a_dead_channel_is_unfinished_and_keeps_its_iterate(quantile, bit, n):
    found = binid.RobbinsMonro(0.0, bounds=(-20, 20), quantile=quantile).run(lambda _: bit, n)
    assert found.status == binid.Status.UNFINISHED
    assert found.value == pytest.approx((quantile - bit) * np.sum(1 / np.arange(1, n + 1)))
    assert "inverted" in found.reason


def test_twenty_equal_bits_are_too_many_at_the_median():
    assert status_after([1, 0] * 100 + [1] * 19) == binid.Status.OK
    assert status_after([1, 0] * 100 + [1] * 20) == binid.Status.UNFINISHED
    assert status_after([0, 1] + [0, 0, 0, 0, 0, 0, 0, 0, 0, 1] * 20) == binid.Status.UNFINISHED
    assert status_after([0, 0, 0, 0, 0, 0, 0, 0, 0, 1] * 20, quantile=0.1) == binid.Status.OK


@pytest.mark.parametrize(("value", "scale"), [(0.0, 0.3), (1.5, 1)])
def test_a_reversed_channel_is_unfinished(value, scale):
    sensor = binid.SimulatedSensor(value, stats.norm(), scale=scale, rng=0)
    rule = binid.RobbinsMonro(0.0, bounds=(-20, 20), channels=2000, inverted=True)
    assert rule.run(sensor, 1000).has(binid.Status.UNFINISHED).mean() >= 0.98


@pytest.mark.parametrize(("n", "share"), [(50, 0.97), (100, 0.99), (5000, 0.99)])
@pytest.mark.parametrize("quantile", [0.5, 0.8])
def test_healthy_channels_stay_ok(n, share, quantile):
    sensor = binid.SimulatedSensor(0.5, stats.norm(), rng=0)
    rule = binid.RobbinsMonro(0.0, gain=2.5, quantile=quantile, channels=2000)
    assert rule.run(sensor, n).ok.mean() >= share


def test_bits_are_judged_by_the_quantile_that_was_given():
    sensor = binid.SimulatedSensor(0.0, stats.norm(), rng=0)
    assert (
        binid.RobbinsMonro(1.0, gain=0.05, power=0, channels=99)
        .run(sensor, 3000, quantile=0.95)
        .ok.all()
    )
    assert not binid.RobbinsMonro(0.0).run(lambda _: 1, 3000, quantile=0.99).ok


def far_sensor(value, scale=1.0):
    return binid.SimulatedSensor(value, stats.norm(), scale=scale, rng=0)


@pytest.mark.parametrize("n", [1000, 1024, 1025, 20_000])
def test_an_iterate_that_a_small_gain_leaves_on_its_way_is_unfinished(n):
    found = binid.RobbinsMonro(0, channels=200).run(far_sensor(10, scale=10), n)
    assert found.value.max() < 6
    assert found.has(binid.Status.UNFINISHED).all()


def test_reversed_wiring_in_noise_is_unfinished():
    rule = binid.RobbinsMonro(0, bounds=(-20, 20), channels=4000, inverted=True)
    values = np.linspace(-2, 2, 4000)
    found = rule.run(far_sensor(values), 1000)
    assert found.ok.mean() <= 0.02
    # Those that pass have stayed by the value, where no wiring can be told.
    assert abs(found.value - values)[found.ok].max() < 0.5


@pytest.mark.parametrize(("gain", "power"), [(2.5, 1), (1, 0.6), (0.05, 0)])
def test_an_iterate_that_has_arrived_is_ok_whatever_its_start_and_gaps(gain, power):
    signal = np.ma.asarray(3 + np.random.default_rng(0).normal(size=(3000, 300)))
    signal[:1000, :100] = np.ma.masked
    found = binid.RobbinsMonro(0, gain=gain, power=power, channels=300).run(
        binid.RecordedSensor(signal), 3000
    )
    assert found.ok.mean() >= 0.99


def test_steps_of_the_user_are_not_taken_for_travel():
    rule, sensor = binid.RobbinsMonro(0, gain=2.5, channels=100), far_sensor(0)
    rule.run(sensor, 1100)
    assert rule.run(sensor, 100, step=0.3).ok.all()
    assert rule.run(sensor, 1).ok.all()


def test_the_verdict_on_travel_is_the_same_by_tell_and_after_saving():
    ran, told, sensor = binid.RobbinsMonro(0), binid.RobbinsMonro(0), far_sensor(10, scale=10)
    ran.run(far_sensor(10, scale=10), 600)
    for _ in range(600):
        told.tell(sensor(told.ask()))
    np.testing.assert_equal(told.state(), ran.state())
    assert binid.RobbinsMonro.from_state(told.state()).result().status == binid.Status.UNFINISHED


@pytest.mark.parametrize("n", [100, 1000, 10_000])
def test_the_default_gain_is_slow_on_unit_noise_but_healthy(n):
    assert binid.RobbinsMonro(0, channels=2000).run(far_sensor(0.5), n).ok.mean() >= 0.99
