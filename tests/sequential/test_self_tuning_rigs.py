"""On a rig that misbehaves, or with too few answers, `SelfTuning` is right or else not `OK`."""

import collections
import re

import numpy as np
import pytest
import scipy.signal
from scipy import stats
from scipy.io import wavfile

import binid
from binid import Status
from binid._core.state import pack_state

CHANNELS = 400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def values(rng):
    return rng.uniform(0.2, 0.8, CHANNELS)


def replay(signal, bounds=(0, 1), **options):
    return binid.estimate(binid.RecordedSensor(signal), bounds, n=len(signal), rng=1, **options)


def autoregression(rng, pole, n):
    shocks, first = rng.normal(size=(n, CHANNELS)), rng.normal(size=(1, CHANNELS))
    gain = np.sqrt(1 - pole**2)
    return scipy.signal.lfilter([gain], [1, -pole], shocks, axis=0, zi=pole * first)[0]


def hum(rng, period, n):
    return np.sqrt(2) * np.sin(2 * np.pi * (np.c_[:n] / period + rng.random(CHANNELS)))


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def ok_but_off(result, values):
    return np.mean(result.ok & (np.abs(result.value - values) > 3 * result.stderr))


SLOW_NOISES = {
    "AR(0.99)": lambda rng, n: autoregression(rng, 0.99, n),
    "AR(0.999)": lambda rng, n: autoregression(rng, 0.999, n),
    "hum": lambda rng, n: hum(rng, 2000, n),
    "hum in noise": lambda rng, n: hum(rng, 600, n) + 0.3 * rng.normal(size=(n, CHANNELS)),
}


@pytest.mark.parametrize("noise", SLOW_NOISES.values(), ids=SLOW_NOISES)
@pytest.mark.parametrize("n", [60, 200, 1500])
def test_a_tolerance_is_not_met_by_slow_noise(rng, noise, n):
    result = replay(noise(rng, n), (-100, 100), tolerance=0.5)
    assert np.mean(result.ok & ((result.low > 0) | (result.high < 0))) <= 0.05


def test_a_hint_of_hum_puts_off_the_stop(rng):
    noise = rng.normal(size=(1500, 5 * CHANNELS))
    assert replay(noise, (-100, 100), tolerance=3).n.max() <= 320
    noise += np.hstack([hum(rng, 1000, 1500) for _ in range(5)])
    result = replay(noise, (-100, 100), tolerance=0.5)
    assert np.mean(result.ok & ((result.low > 0) | (result.high < 0))) <= 0.05


def test_a_noiseless_channel_meets_its_tolerance_within_320_answers(values):
    tuner = binid.SelfTuning((0, 1), tolerance=1e-3, channels=CHANNELS, rng=0)
    early = tuner.run(lambda levels: values <= levels, 255)
    assert (early.status == Status.UNFINISHED).all()
    assert "n=256" in early.reason[0]
    result = tuner.run(lambda levels: values <= levels)
    assert result.ok.all()
    assert result.n.max() <= 320


@pytest.mark.parametrize("noise", [stats.norm(), stats.uniform()], ids=["normal", "uniform"])
@pytest.mark.parametrize("quantile", [0.02, 0.9, 0.99, 0.999])
def test_a_quantile_is_unfinished_until_the_answers_that_its_reason_names(noise, quantile):
    channels = 100 if quantile == 0.999 else CHANNELS
    tuner = binid.SelfTuning((-20, 20), quantile=quantile, channels=channels, rng=0)
    sensor = binid.SimulatedSensor(np.zeros(channels), noise, rng=0)
    needed = int(re.search(r"n=(\d+)", tuner.run(sensor, 20).reason[0])[1])
    assert not tuner.run(sensor, needed - 21).ok.any()
    result = tuner.run(sensor, 1)
    assert result.ok.mean() >= 0.95
    assert ok_but_off(result, noise.ppf(quantile)) <= 0.05


def test_each_channel_has_its_own_need():
    sensor = binid.SimulatedSensor(0.0, stats.norm(), channels=(2, 2), rng=0)
    quantile, lapse = [[0.5, 0.99], [0.9, 0.9]], [[0, 0], [0, 0.3]]
    result = binid.estimate(sensor, (-9, 9), n=500, quantile=quantile, lapse=lapse, rng=0)
    needs = [re.findall(r"n=(\d+)", reason) for reason in result.reason.flat]
    assert needs[:3] == [[], ["5000"], []]
    assert int(needs[3][0]) > 1000  # lapses hide the few zeros that mark the quantile


@pytest.mark.parametrize("bit", [0, 1])
@pytest.mark.parametrize(
    "options", [{}, {"quantile": 0.9}, {"quantile": 0.01}, {"floor": 0.5}, {"resolution": 0.1}]
)
def test_a_dead_channel_is_never_ok(bit, options):
    tuner = binid.SelfTuning((0.5, 1.1), channels=8, rng=0, **options)
    for _ in range(300):
        tuner.tell(np.full(8, bit))
        assert not tuner.result().ok.any()


@pytest.mark.parametrize(("n", "limit"), [(100, 0.1), (200, 0.05)])
def test_coin_flips_are_seldom_ok(rng, n, limit):
    assert replay(rng.choice([-9.0, 9.0], (n, 4000))).ok.mean() <= limit


@pytest.mark.parametrize("n", [100, 1000, 10_000])
def test_a_death_in_the_last_forty_steps_is_not_ok(rng, values, n):
    signal = values + 0.01 * rng.normal(size=(n, CHANNELS))
    signal[-40:] = np.inf
    assert replay(signal).ok.mean() <= 0.01


@pytest.mark.parametrize("pole", [0, 0.9])
def test_a_death_is_stuck_and_a_jump_or_dropout_unsteady(rng, values, pole):
    signal = values + 0.001 * autoregression(rng, pole, 1000)
    signal[500:] += 0.05
    assert np.mean(replay(signal).status == Status.UNSTEADY) >= 0.95
    signal[500:] = np.inf
    assert np.mean(replay(signal).status == Status.STUCK) >= 0.99
    signal[800:] = signal[:200]
    assert np.mean(replay(signal).status == Status.UNSTEADY) >= 0.95


@pytest.mark.parametrize("hysteresis", [1, 5, 50])
def test_a_schmitt_trigger_is_unsteady_and_keeps_its_value(rng, values, hysteresis):
    tuner, bits = binid.SelfTuning((0, 1), channels=CHANNELS, rng=0), np.zeros(CHANNELS, bool)
    for step in range(1, 1001):
        noise = rng.normal(size=CHANNELS) - np.where(bits, hysteresis, -hysteresis)
        bits = values + 0.002 * noise <= tuner.ask()
        tuner.tell(bits)
        if step in (300, 1000):
            result = tuner.result()
            assert np.mean(result.status == Status.UNSTEADY) >= 0.99
            assert np.mean(np.abs(result.value - values) <= 0.002 * (hysteresis + 2)) >= 0.95


@pytest.mark.parametrize(
    ("outstanding", "together", "offset", "scale", "prompt_until"),
    [
        (2, 1, 0, 1e-4, 0),
        (6, 1, 0, 0.01, 0),
        (16, 1, 0, 1e-4, 0),
        (16, 1, 0.03, 0.01, 0),
        (11, 1, -0.1, 1e-3, 0),
        (16, 1, 0, 0.01, 200),
        (8, 8, 0, 1e-3, 0),
        (16, 16, 0.03, 0.01, 0),
    ],
)
def test_answers_may_come_late(rng, values, outstanding, together, offset, scale, prompt_until):
    tuner, queue = binid.SelfTuning((0, 1), channels=CHANNELS, rng=0), collections.deque()
    for step in range(1000):
        while step % together == 0 and len(queue) < (outstanding if step >= prompt_until else 1):
            queue.append(tuner.ask() + offset)
        level = queue.popleft()
        tuner.tell(values + scale * rng.normal(size=CHANNELS) <= level, threshold=level)
    result = tuner.result()
    assert rmse(result.value - values) <= 1.35 * scale * 1.2533 / 1000**0.5
    assert result.ok.mean() >= 0.98


@pytest.mark.parametrize("noise", [0, 0.05, 0.3])
def test_a_coarse_converter_shows_in_the_levels_applied(rng, values, noise):
    tuner, codes = binid.SelfTuning((0, 100), channels=CHANNELS, rng=0), 100 * values
    for _ in range(1500):
        level = tuner.ask().round()
        tuner.tell(codes + noise * rng.normal(size=CHANNELS) <= level, threshold=level)
    result = tuner.result()
    assert result.ok.mean() >= 0.7
    assert ok_but_off(result, codes) <= 0.01
    assert np.nanmedian(result.stderr) <= 12**-0.5
    for _ in range(500):  # a jump must show even if the rig rests on the code below the value
        level = tuner.ask().round()
        tuner.tell(codes + 5 + noise * rng.normal(size=CHANNELS) <= level, threshold=level)
    assert tuner.result().ok.mean() <= 0.01


@pytest.mark.parametrize(
    ("mean", "n", "flagged"), [(0, 4000, 0.01), (0.2, 1000, 0.11), (0.2, 20_000, 0.11)]
)
def test_a_quantised_signal_is_found_at_its_step(rng, mean, n, flagged):
    result = replay(rng.normal(mean, 0.3, (n, CHANNELS)).round(), (-50, 70))
    assert np.mean(~result.ok) <= flagged
    assert np.mean((result.low > 0) | (result.high < 0)) <= 0.05
    assert mean or ok_but_off(result, 0) <= 0.01


@pytest.mark.parametrize("step", [5, 80, 300])
def test_one_level_far_outside_the_range_does_no_harm(rng, values, step):
    tuner = binid.SelfTuning((0, 1), channels=CHANNELS, rng=0)
    wild = rng.choice([-1, 1], CHANNELS) * np.logspace(3, 300, CHANNELS)
    for now in range(600):
        level = wild if now == step else tuner.ask()
        tuner.tell(values + 0.01 * rng.normal(size=CHANNELS) <= level, threshold=level)
    result = tuner.result()
    assert result.ok.mean() >= 0.98
    assert rmse(result.value - values) <= 1.3 * 0.01 * 1.2533 / 600**0.5


def test_a_gain_error_is_made_up_for_at_once(rng, values):
    tuner = binid.SelfTuning((0, 1), channels=CHANNELS, rng=0)
    for _ in range(100):
        level = 1.02 * tuner.ask()
        tuner.tell(values + 1e-4 * rng.normal(size=CHANNELS) <= level, threshold=level)
    assert rmse(tuner.result().value - values) <= 1.7 * 1e-4 * 1.2533 / 10


@pytest.mark.parametrize("scale", [0.02, 0.1])
def test_two_choices_never_get_worse_with_more_trials(rng, scale):
    values, chance = rng.uniform(0.1, 0.9, 4000), rng.random((200, 4000))
    signal = values + scale * rng.normal(size=chance.shape)
    signal[chance < 0.5], signal[chance > 0.98] = -np.inf, np.inf
    history = replay(signal, floor=0.5, lapse=0.02, record=True).history
    errors = np.sqrt(np.mean((history.values[50:] - values) ** 2, axis=1))
    assert np.all(errors <= 1.1 * np.minimum.accumulate(errors))


def test_a_drift_of_one_deviation_is_unsteady(rng, values):
    signal = values + 0.01 * (rng.normal(size=(1000, CHANNELS)) + np.c_[:1000] / 1000)
    assert np.mean(replay(signal).status == Status.UNSTEADY) >= 0.9


@pytest.mark.parametrize(("pole", "n"), [(0.3, 300), (0.3, 500), (0.5, 200)])
def test_correlation_too_weak_to_flag_widens_the_standard_error(rng, pole, n):
    result = replay(0.37 + 0.01 * np.hstack([autoregression(rng, pole, n) for _ in range(10)]))
    assert result.ok.mean() > 0.3
    assert (
        np.quantile(np.abs(result.value - 0.37)[result.ok] / result.stderr[result.ok], 0.68) <= 1.2
    )


def test_speech_is_unsteady_in_order_and_right_when_shuffled(rng, data):
    speech = wavfile.read(data / "systems" / "speech_8k.wav")[1] / 32768
    signal = speech[: len(speech) // 40 * 40].reshape(40, -1).T
    signal = np.tile(signal, 25)  # each stretch under several sets of probes
    result, own = replay(signal, (-1, 1), quantile=0.9), np.quantile(signal, 0.9, axis=0)
    correlation = np.array([np.corrcoef(bits[1:], bits[:-1])[0, 1] for bits in (signal <= own).T])
    assert not result.ok[correlation > 0.5].any()
    # A hiss is nearly white, and may pass with the quantile of its own stretch.
    assert result.ok.mean() <= 0.01
    assert not np.any(result.ok & ((result.low > own) | (result.high < own)))
    shuffled = rng.choice(speech, (2000, CHANNELS))
    result, level = replay(shuffled, (-1, 1), quantile=0.9), np.quantile(speech, 0.9)
    assert result.ok.mean() >= 0.98
    assert np.mean((result.low > level) | (result.high < level)) <= 0.05
    assert ok_but_off(result, level) <= 0.05


def test_a_state_that_stopped_under_a_smaller_need_keeps_its_result():
    tuner = binid.SelfTuning((0, 1), tolerance=1e-3, rng=0)
    assert tuner.run(lambda level: level >= 0.3, 100).status == Status.UNFINISHED
    state = {name: x for name, x in tuner.state().items() if name not in ("kind", "checksum")}
    stopped = binid.SelfTuning.from_state(pack_state("SelfTuning", **state | {"finished": [1.0]}))
    assert stopped.done
    assert stopped.result().ok
