import numpy as np
import pandas as pd
import pytest

import binid

SIGNAL = np.random.default_rng(0).integers(0, 100, (300, 11))
FORMS = {
    **{code: SIGNAL.astype(code) for code in ("i1", "u2", "i4", "u8", "f2", "f4", "f8", "g")},
    **{f"swapped {code}": SIGNAL.astype(f">{code}") for code in ("i2", "f4", "f8")},
    "fortran": np.asfortranarray(SIGNAL, float),
    "strided": np.repeat(SIGNAL, 2, axis=1).astype(float)[:, ::2],
    "backwards": SIGNAL[::-1].astype(float)[::-1],
    "unaligned": np.frombuffer(b"x" + SIGNAL.astype(float).tobytes(), offset=1).reshape(300, 11),
    "list": SIGNAL.tolist(),
    "objects": SIGNAL.astype(object),
    "frame": pd.DataFrame(SIGNAL),
    "nullable frame": pd.DataFrame(SIGNAL, dtype="Int64"),
}


@pytest.mark.parametrize("signal", FORMS.values(), ids=FORMS)
def test_any_form_of_array_gives_the_same_bits(instruction_set, signal):
    thresholds = np.linspace(10, 90, 11)
    assert np.array_equal(
        binid.RecordedSensor(signal).sample(thresholds, 300), thresholds >= SIGNAL
    )

    def run(samples):
        return binid.RobbinsMonro(0, gain=99, channels=11).run(binid.RecordedSensor(samples), 300)

    assert np.array_equal(run(signal).value, run(SIGNAL.astype(float)).value)


def test_calls_move_the_cursor_to_the_end():
    sensor = binid.RecordedSensor([1.0, 2.0, np.inf])
    assert [sensor(1.0), sensor(1), sensor(1e300)] == [True, False, False]
    assert (sensor.cursor, sensor.remaining) == (3, 0)
    with pytest.raises(ValueError, match="0 steps left"):
        sensor(0.0)


@pytest.mark.parametrize("channels", [1, 2, 3, 19, 64, 65, 600])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("missing", [0, 0.1])
def test_blocks_are_comparisons(instruction_set, channels, order, missing):
    rng = np.random.default_rng(0)
    samples = np.asarray(rng.choice([-np.inf, -1, 0, 1, np.inf], (777, channels)), order=order)
    signal = np.ma.MaskedArray(samples, rng.random(samples.shape) < missing)
    thresholds = np.resize([np.inf, 0, -np.inf, 0.5, -1], channels)
    sensor = binid.RecordedSensor(signal)
    blocks = [sensor.sample(thresholds, count) for count in (0, 1, 5, 770)]
    assert np.ma.vstack([*blocks, sensor(thresholds)]).tolist() == (signal <= thresholds).tolist()


@pytest.mark.parametrize("shape", [(900, 3), (900, 300)])
def test_a_nan_in_a_block_is_named(instruction_set, shape):
    signal = np.zeros(shape)
    signal[[701, 800], [2, 0]] = np.nan
    with pytest.raises(ValueError, match=r"nan at index \(701, 2\)"):
        binid.RecordedSensor(signal).sample(0, 900)


def test_a_masked_sample_gives_no_answer():
    signal = np.ma.masked_invalid([[0.0, np.nan], [2.0, 0.0]])
    assert binid.RecordedSensor(signal).sample(1, 2).tolist() == [[True, None], [False, True]]
    result = binid.RobbinsMonro(1, channels=2).run(binid.RecordedSensor(signal), 2)
    assert result.n.tolist() == [2, 1]


@pytest.mark.parametrize(
    "signal", [[], 1.0, np.zeros((2, 0, 2)), ["1"], [1j], [None], [[1], [1, 2]]]
)
def test_bad_signals(signal):
    with pytest.raises((TypeError, ValueError), match="signal must"):
        binid.RecordedSensor(signal)


def test_masks_count_at_any_depth_of_a_list():
    row = np.ma.array([1.0, 9.0], mask=[False, True])
    bits = binid.RecordedSensor([[row, [9, 1]], ([np.ma.masked, 1], row)]).sample(2, 2)
    assert bits.tolist() == [[[True, None], [False, True]], [[None, True], [True, None]]]
    with pytest.raises(ValueError, match="signal must be rectangular"):
        binid.RecordedSensor([row, [1]])
